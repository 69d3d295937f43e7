//! The kinds of value that an option can have.

use proc_macro2::Span;
use syn::parse::ParseStream;
use syn::{Error, Expr, ExprLit, Ident, Lit, LitBool, Path, Result, Token};

pub trait Value: Sized {
    /// Reads what follows the option's `name`.
    fn parse(name: &Ident, input: ParseStream) -> Result<Self>;

    /// The expressions in it, which may use the function's arguments.
    fn expressions(&self) -> &[Expr] {
        &[]
    }
}

impl Value for Expr {
    fn parse(name: &Ident, input: ParseStream) -> Result<Self> {
        after_equals(name, input)?.parse()
    }

    fn expressions(&self) -> &[Expr] {
        std::slice::from_ref(self)
    }
}

impl Value for Vec<Expr> {
    fn parse(name: &Ident, input: ParseStream) -> Result<Self> {
        match ungrouped(&Value::parse(name, input)?) {
            Expr::Array(array) => Ok(array.elems.iter().cloned().collect()),
            other => Err(Error::new_spanned(other, format!("`{name}` takes a list: `{name} = [a, b]`"))),
        }
    }

    fn expressions(&self) -> &[Expr] {
        self
    }
}

impl Value for Path {
    fn parse(name: &Ident, input: ParseStream) -> Result<Self> {
        after_equals(name, input)?.call(Self::parse_mod_style)
    }
}

pub struct ArgumentName(pub Ident);

impl Value for ArgumentName {
    fn parse(name: &Ident, input: ParseStream) -> Result<Self> {
        ident(&Value::parse(name, input)?, &format!("`{name}` takes the name of an argument")).map(Self)
    }
}

impl Value for Ident {
    fn parse(name: &Ident, input: ParseStream) -> Result<Self> {
        ident(&Value::parse(name, input)?, &format!("`{name}` takes the name of a new variable: `{name} = id`"))
    }
}

/// `name`, `name = true` or `name = false`.
#[derive(Clone, Copy, PartialEq)]
pub enum Flag {
    On,
    Off,
}

impl Value for Flag {
    fn parse(name: &Ident, input: ParseStream) -> Result<Self> {
        let is_on = !input.peek(Token![=]) || after_equals(name, input)?.parse::<LitBool>()?.value;
        Ok(if is_on { Self::On } else { Self::Off })
    }
}

/// The name of a variant of the core's `Policy`.
pub struct Policy(pub Ident);

impl Value for Policy {
    fn parse(name: &Ident, input: ParseStream) -> Result<Self> {
        let span = after_equals(name, input)?.span();
        match input.parse::<Ident>() {
            Ok(word) if word == "hold" => Ok(Self(Ident::new("Hold", span))),
            Ok(word) if word == "release" => Ok(Self(Ident::new("Release", span))),
            _ => Err(Error::new(span, "expected `hold` or `release`")),
        }
    }
}

/// An argument that `ignore` names.
pub struct Ignored {
    pub name: String,
    pub span: Span,
}

impl Value for Vec<Ignored> {
    fn parse(name: &Ident, input: ParseStream) -> Result<Self> {
        Vec::<Expr>::parse(name, input)?.iter().map(ignored).collect()
    }
}

fn ignored(entry: &Expr) -> Result<Ignored> {
    const FIELD: &str = "`ignore` takes whole arguments; to leave out a field, mark it `#[key_part(ignore)]`, \
                         or list what counts in `key = [..]`";
    let (name, span) = match ungrouped(entry) {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) if !text.value().contains('.') => (text.value(), text.span()),
        Expr::Field(_) | Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) => return Err(Error::new_spanned(entry, FIELD)),
        _ => ident(entry, "expected the name of an argument").map(|ident| (ident.to_string(), ident.span()))?,
    };
    Ok(Ignored { name: name.trim_start_matches("r#").to_owned(), span })
}

/// The identifier that `expression` consists of, or else an error with `message`.
fn ident(expression: &Expr, message: &str) -> Result<Ident> {
    let ident = match ungrouped(expression) {
        Expr::Path(path) => path.path.get_ident(),
        _ => None,
    };
    ident.cloned().ok_or_else(|| Error::new_spanned(expression, message))
}

fn after_equals<'a>(name: &Ident, input: ParseStream<'a>) -> Result<ParseStream<'a>> {
    let missing = |_| Error::new(name.span(), format!("`{name}` needs a value: `{name} = ...`"));
    input.parse::<Token![=]>().map_err(missing).map(|_| input)
}

/// Looks through the invisible groups that `macro_rules!` fragments arrive in.
pub fn ungrouped(mut expression: &Expr) -> &Expr {
    while let Expr::Group(group) = expression {
        expression = &group.expr;
    }
    expression
}
