//! What stands between the attribute's parentheses.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, ExprLit, Ident, Lit, LitBool, LitInt, Path, Result, Token};

const NAMES: [&str; 16] = [
    "interval_ms",
    "ignore",
    "key",
    "scope",
    "name",
    "message",
    "guard",
    "on_error",
    "on_interrupt",
    "on_reject",
    "detach",
    "wait_ms",
    "replay",
    "idempotency_key",
    "token",
    "crate",
];

#[derive(Default)]
pub struct Options {
    pub interval_ms: Option<Expr>,
    pub ignore: Vec<Ignored>,
    pub key: Option<Vec<Expr>>,
    pub scope: Option<Expr>,
    pub name: Option<Expr>,
    pub message: Option<Expr>,
    pub guard: Option<Expr>,
    /// A variant of `Policy`.
    pub on_error: Option<Ident>,
    pub on_interrupt: Option<Ident>,
    pub on_reject: Option<Expr>,
    pub detach: Option<bool>,
    pub wait_ms: Option<Expr>,
    pub replay: bool,
    pub idempotency_key: Option<Expr>,
    pub token: Option<Expr>,
    krate: Option<Path>,
    /// The options' own names, for errors to point at.
    given: Vec<Ident>,
}

pub struct Ignored {
    pub name: String,
    pub span: Span,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options = Self::default();
        while !input.is_empty() {
            if options.given.is_empty() && input.peek(LitInt) {
                options.given.push(Ident::new("interval_ms", input.span()));
                options.interval_ms = Some(input.parse()?);
            } else {
                options.parse_one(input)?;
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

impl Options {
    fn parse_one(&mut self, input: ParseStream) -> Result<()> {
        let name = Ident::parse_any(input)
            .map_err(|error| Error::new(error.span(), "expected an option, such as `interval_ms = 5000`"))?;
        if self.given.contains(&name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice; remove one")));
        }
        let value = || {
            let missing = |_| Error::new(name.span(), format!("`{name}` needs a value: `{name} = ...`"));
            input.parse::<Token![=]>().map_err(missing).map(|_| input)
        };
        let expression = || value()?.parse().map(Some);
        let flag = || if input.peek(Token![=]) { value()?.parse().map(|flag: LitBool| flag.value) } else { Ok(true) };
        match name.to_string().as_str() {
            "interval_ms" => self.interval_ms = expression()?,
            "ignore" => self.ignore = list(&name, value()?)?.iter().map(ignored).collect::<Result<_>>()?,
            "key" => self.key = Some(list(&name, value()?)?),
            "scope" => self.scope = expression()?,
            "name" => self.name = expression()?,
            "message" => self.message = expression()?,
            "guard" => self.guard = expression()?,
            "on_error" => self.on_error = Some(policy(value()?)?),
            "on_interrupt" => self.on_interrupt = Some(policy(value()?)?),
            "on_reject" => self.on_reject = expression()?,
            "detach" => self.detach = Some(flag()?),
            "wait_ms" => self.wait_ms = expression()?,
            "replay" => self.replay = flag()?,
            "idempotency_key" => self.idempotency_key = expression()?,
            "token" => self.token = expression()?,
            "crate" => self.krate = Some(value()?.call(Path::parse_mod_style)?),
            _ => return Err(unknown(&name)),
        }
        self.given.push(name);
        Ok(())
    }

    /// An error that points at the name of an option.
    pub fn error_at(&self, option: &str, message: &str) -> Error {
        Error::new(self.given.iter().find(|name| *name == option).map_or_else(Span::call_site, Ident::span), message)
    }

    pub fn krate(&self) -> TokenStream {
        self.krate.as_ref().map_or_else(|| quote!(::repeat_submit), Path::to_token_stream)
    }

    pub fn ignores(&self, name: &Ident) -> bool {
        self.ignore.iter().any(|ignored| name.unraw() == ignored.name)
    }

    /// Whether any option's expression may use the variable `name`.
    pub fn mention(&self, name: &Ident) -> bool {
        let call = [&self.interval_ms, &self.scope, &self.name, &self.guard, &self.wait_ms];
        let rest = [&self.idempotency_key, &self.token, &self.message, &self.on_reject];
        let mut expressions = call.into_iter().chain(rest).flatten().chain(self.key.iter().flatten());
        expressions.any(|expression| mentions(expression.to_token_stream(), &name.unraw().to_string()))
    }
}

fn mentions(tokens: TokenStream, name: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident.unraw() == name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        // A format string captures variables too.
        TokenTree::Literal(text) => text.to_string().contains(&format!("{{{name}")),
        TokenTree::Punct(_) => false,
    })
}

/// Looks through the invisible groups that `macro_rules!` fragments arrive in.
pub fn ungrouped(mut expression: &Expr) -> &Expr {
    while let Expr::Group(group) = expression {
        expression = &group.expr;
    }
    expression
}

fn list(name: &Ident, input: ParseStream) -> Result<Vec<Expr>> {
    match ungrouped(&input.parse()?) {
        Expr::Array(array) => Ok(array.elems.iter().cloned().collect()),
        other => Err(Error::new_spanned(other, format!("`{name}` takes a list: `{name} = [a, b]`"))),
    }
}

fn ignored(entry: &Expr) -> Result<Ignored> {
    const FIELD: &str = "`ignore` takes whole arguments; to leave out a field, mark it `#[key_part(ignore)]`, \
                         or list what counts in `key = [..]`";
    let (name, span) = match ungrouped(entry) {
        Expr::Path(path) if let Some(ident) = path.path.get_ident() => (ident.to_string(), ident.span()),
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) if !text.value().contains('.') => (text.value(), text.span()),
        Expr::Field(_) | Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) => return Err(Error::new_spanned(entry, FIELD)),
        _ => return Err(Error::new_spanned(entry, "expected the name of an argument")),
    };
    Ok(Ignored { name: name.trim_start_matches("r#").to_owned(), span })
}

fn policy(input: ParseStream) -> Result<Ident> {
    let span = input.span();
    match input.parse::<Ident>() {
        Ok(word) if word == "hold" => Ok(Ident::new("Hold", span)),
        Ok(word) if word == "release" => Ok(Ident::new("Release", span)),
        _ => Err(Error::new(span, "expected `hold` or `release`")),
    }
}

fn unknown(name: &Ident) -> Error {
    let likeness = |known: &str| strsim::jaro_winkler(known, &name.to_string());
    let nearest = NAMES.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let help = match nearest.filter(|nearest| likeness(nearest) > 0.75) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the options are {}", NAMES.join(", ")),
    };
    Error::new(name.span(), format!("unknown option `{name}`; {help}"))
}
