//! The one template. Options fill its slots, and nothing here can fail.
//!
//! ```text
//! #[repeat_submit(ignore = [db])]
//! async fn place(db: &Db, order: Order) -> R { STATEMENTS }
//! ```
//!
//! becomes, with the paths left out,
//!
//! ```text
//! async fn place(db: &Db, order: Order) -> R {
//!     let __ret = returns::<R>();
//!     let __claim = Call::here(|| ()).key(&order).claim();
//!     let __permit = match __claim.await {
//!         Ok(__permit) => __permit,
//!         Err(__rejection) => return __ret.refuse(__rejection),
//!     };
//!     let __body = async move {
//!         if let Some(__value) = __ret.hint() { return __value; }
//!         let db = db;
//!         let order = order;
//!         match () { () => { STATEMENTS } }
//!     };
//!     __permit.run(__body, __ret.keep_send(__ret.outcome())).await
//! }
//! ```

use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Expr, ExprReference, Ident, Token};

use super::argument::{Argument, allow_underscores};
use super::function::Function;
use super::options::{Options, ungrouped};
use super::output::{Conversion, Output, is_nameable};
use crate::{generated_at, hygienic};

pub fn function(options: &Options, function: &Function) -> TokenStream {
    let krate = options.krate();
    let template = Template { output: Output::new(&function.output, &krate), options, function, krate };
    let Function { attributes, visibility, signature, inner_attributes, .. } = function;

    let (ret, claim, refusal, body, judge) =
        (template.ret(), template.claim(), template.refusal(), template.body(), template.judge());
    // actix-web's response builder is also a future, which clippy takes for a forgotten await.
    let allow = template.output.is_responder.then(|| hygienic!(#[allow(clippy::async_yields_async)]));
    let run = template.detached(hygienic! {
        let __permit = match __claim.await {
            ::core::result::Result::Ok(__permit) => __permit,
            ::core::result::Result::Err(__rejection) => #refusal,
        };
        #allow
        let __body = #body;
        __permit.run(__body, __ret.keep_send(#judge)).await
    });
    let mut statements = hygienic! {
        let __ret = #ret;
        #claim
        #run
    };
    if function.is_boxed {
        statements = hygienic!(::std::boxed::Box::pin(async move { #statements }));
    }
    let block = template.in_braces(&hygienic!(#(#inner_attributes)* #statements));
    hygienic!(#(#attributes)* #visibility #signature #block)
}

struct Template<'a> {
    options: &'a Options,
    function: &'a Function,
    output: Output,
    krate: TokenStream,
}

impl Template<'_> {
    fn ret(&self) -> TokenStream {
        let (krate, written) = (&self.krate, &self.output.written);
        match &self.output.conversion {
            None => hygienic!(#krate::__private::returns::<#written>()),
            Some(Conversion { sample, apply }) => hygienic!(#krate::__private::converted(|__value: #sample| #apply)),
        }
    }

    /// A statement of its own: a reference to an argument that is not `Sync` must not live across an await.
    fn claim(&self) -> TokenStream {
        let (options, krate) = (self.options, &self.krate);
        let mut call = match &options.name {
            None => hygienic!(#krate::Call::here(|| ())),
            Some(name) => hygienic!(#krate::Call::named(#name)),
        };
        let mut set = |method: &str, value: Option<TokenStream>| {
            if let Some(value) = value {
                let method = Ident::new(method, generated_at(value.span()));
                call.extend(hygienic!(.#method(#value)));
            }
        };
        let policy = |variant: &Ident| hygienic!(#krate::Policy::#variant);
        set("guard", options.guard.as_ref().map(borrowed));
        set("interval_ms", options.interval_ms.as_ref().map(Expr::to_token_stream));
        set("wait_ms", options.wait_ms.as_ref().map(Expr::to_token_stream));
        set("on_error", options.on_error.as_ref().map(policy));
        set("on_interrupt", options.on_interrupt.as_ref().map(policy));
        set("scope", options.scope.as_ref().map(borrowed));
        set("idempotency_key", options.idempotency_key.as_ref().map(borrowed));
        set("token", options.token.as_ref().map(borrowed));
        set("replay", options.replay.then(TokenStream::new));
        for part in self.key_parts() {
            set("key", Some(part));
        }

        let peeks = self.peeks(|argument, name| options.mention(name) || !argument.discards && self.is_keyed(name));
        let claim = if peeks.is_empty() { hygienic!(#call.claim()) } else { hygienic!({ #peeks #call.claim() }) };
        let names = self.function.arguments.iter().flat_map(|argument| &argument.names);
        let allow = allow_underscores(names.filter(|name| self.is_keyed(name)));
        hygienic!(#allow let __claim = #claim;)
    }

    fn key_parts(&self) -> Vec<TokenStream> {
        if let Some(parts) = &self.options.key {
            return parts.iter().map(borrowed).collect();
        }
        let mut parts = Vec::new();
        for argument in &self.function.arguments {
            let keyed = argument.names.iter().filter(|name| self.is_keyed(name));
            match &argument.whole {
                Some((whole, _)) if argument.discards => {
                    let is_ignored = !argument.names.is_empty() && keyed.count() == 0;
                    parts.extend((!is_ignored).then(|| key_part(whole, &argument.cfg)));
                }
                _ => parts.extend(keyed.map(|name| key_part(name, &argument.cfg))),
            }
        }
        parts
    }

    fn is_keyed(&self, name: &Ident) -> bool {
        self.options.key.is_none() && !self.options.ignores(name)
    }

    fn peeks(&self, wanted: impl Fn(&Argument, &Ident) -> bool) -> TokenStream {
        self.function.arguments.iter().filter_map(|argument| argument.peek(|name| wanted(argument, name))).collect()
    }

    /// Comes before the body is built, so `message` and `on_reject` can still use the arguments.
    fn refusal(&self) -> TokenStream {
        let (options, krate) = (self.options, &self.krate);
        let mut before = TokenStream::new();
        if options.replay {
            let codec = self.on_return_type("replay");
            before.extend(hygienic! {
                if let ::core::option::Option::Some(__value) = #codec().restore(&__rejection) {
                    return __value;
                }
            });
        }
        if options.message.is_some() || options.on_reject.is_some() {
            before.extend(self.peeks(|_, name| options.mention(name)));
        }
        if let Some(message) = &options.message {
            let text = borrowed(message);
            let text = match ungrouped(message) {
                Expr::Lit(literal) => literal.to_token_stream(),
                _ => hygienic!(::std::string::ToString::to_string(#text)),
            };
            before.extend(hygienic!(let __rejection = __rejection.with_message(#text);));
        }
        let value = match (&options.on_reject, &self.output.conversion) {
            (None, _) => {
                let refuse = self.on_return_type("refuse");
                hygienic!(#refuse(__rejection))
            }
            (Some(on_reject), None) => hygienic!(__ret.refuse_with(__rejection, #on_reject)),
            (Some(on_reject), Some(Conversion { apply, .. })) => {
                before.extend(hygienic! {
                    let __value = #krate::__private::returns().refuse_with(__rejection, #on_reject);
                    __ret.suggest_for(&__value).if_open();
                });
                apply.clone()
            }
        };
        if before.is_empty() { hygienic!(return #value) } else { hygienic!({ #before return #value; }) }
    }

    fn body(&self) -> TokenStream {
        let (krate, written) = (&self.krate, &self.output.written);
        let mut rebindings = TokenStream::new();
        for Argument { rebinding, names, cfg, .. } in &self.function.arguments {
            rebindings.extend(rebinding.clone());
            // An argument that is there for an option is not unused.
            for name in names.iter().filter(|name| !rebinding.is_empty() && self.options.mention(name)) {
                rebindings.extend(hygienic!(#(#cfg)* let _ = &#name;));
            }
        }
        let probe = match self.output.conversion {
            None => hygienic!(__ret),
            Some(_) => hygienic!(#krate::__private::returns::<#written>()),
        };
        let statements = self.in_braces(&self.function.statements);
        // The `match` drops the last expression's temporaries before the arguments, in edition 2021 too.
        let block = self.in_braces(&hygienic! {
            if let ::core::option::Option::Some(__value) = #probe.hint() {
                return __value;
            }
            #rebindings
            match () { () => #statements }
        });
        match &self.output.conversion {
            None => hygienic!(async move #block),
            Some(Conversion { apply, .. }) => hygienic!(#krate::__private::map(async move #block, |__value| #apply)),
        }
    }

    fn judge(&self) -> TokenStream {
        let codec = self.on_return_type("replay");
        if self.options.replay { hygienic!(#codec().saving(__ret.outcome())) } else { hygienic!(__ret.outcome()) }
    }

    /// Wraps the claim and the body, so that both survive the caller. Unless `detach` says, the arguments' types decide.
    fn detached(&self, run: TokenStream) -> TokenStream {
        let (krate, arguments) = (&self.krate, &self.function.arguments);
        let decision = match self.options.detach {
            Some(true) => hygienic!(let __detach = #krate::__private::Detach::default();),
            None if !arguments.is_empty() && arguments.iter().all(|argument| !argument.is_borrowed) => {
                let votes = arguments.iter().filter_map(|Argument { ty, cfg, .. }| {
                    // An `impl Trait` has no name to ask about.
                    let ty = ty.as_ref().filter(|ty| is_nameable(ty))?;
                    Some(hygienic!(#(#cfg)* let __detach = __detach.or(#krate::__private::argument::<#ty>().detaches());))
                });
                hygienic!(let __detach = #krate::__private::InPlace; #(#votes)*)
            }
            _ => return run,
        };
        hygienic!(#decision __detach.for_claim(&__claim).run(async move { #run }).await)
    }

    /// A method of `__ret` whose unmet bounds are shown at the return type.
    fn on_return_type(&self, method: &str) -> TokenStream {
        let is_written = !matches!(self.function.signature.output, syn::ReturnType::Default);
        let span = if is_written { self.function.output.span() } else { self.function.signature.ident.span() };
        let method = Ident::new(method, generated_at(span));
        quote_spanned!(method.span()=> __ret.#method)
    }

    /// Uses the user's own braces, which coverage and the `dead_code` lint look for.
    fn in_braces(&self, statements: &TokenStream) -> TokenStream {
        let mut block = TokenStream::new();
        self.function.braces.surround(&mut block, |inside| statements.to_tokens(inside));
        block
    }
}

fn key_part(name: &Ident, cfg: &[Attribute]) -> TokenStream {
    let span = generated_at(name.span());
    // A tuple of one is keyed like its element, and an empty one adds nothing.
    if cfg.is_empty() { quote_spanned!(span=> &#name) } else { quote_spanned!(span=> &(#(#cfg)* &#name,)) }
}

/// `&expression`, in parentheses if it needs them.
fn borrowed(expression: &Expr) -> TokenStream {
    let and_token = Token![&](generated_at(expression.span()));
    ExprReference { attrs: Vec::new(), and_token, mutability: None, expr: Box::new(expression.clone()) }
        .to_token_stream()
}
