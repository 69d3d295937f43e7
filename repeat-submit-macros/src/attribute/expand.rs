//! The one template. Options fill its slots, and nothing here can fail. Only `transaction` has an ending of its own.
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
//!     let __returns = returns::<R>();
//!     let __kind = __returns.for_role::<fn(Order)>().kind();
//!     __kind.keyed_by::<fn(Order)>().must_say_who_is_asking();
//!     let __claim = Call::here(|| ()).argument(&order).claim();
//!     let __permit = match __claim.await {
//!         Ok(__permit) => __permit,
//!         Err(__rejection) => return __returns.refuse(__kind.noting(__rejection)),
//!     };
//!     let __body = async move {
//!         if let Some(__value) = None::<R> { return __value; }
//!         let db = db;
//!         let order = order;
//!         match () { () => { STATEMENTS } }
//!     };
//!     let __judge = __returns.keep_send(__returns.judge());
//!     __permit.run(__body, __judge).await
//! }
//! ```

use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, Type};

use super::argument::{Argument, Binds};
use super::function::Function;
use super::options::Options;
use super::output::{Conversion, Output, is_nameable};
use super::values::Flag;
use crate::{generated_at, hygienic};

/// No handler has more arguments, and the core's search takes no more.
const MAX_EXTRACTORS: usize = 16;

/// With no framework enabled, no function is a handler. The lines that ask are then left out, since each adds to the
/// compile time.
pub const MAY_BE_HANDLER: bool = cfg!(any(feature = "http", test));

pub fn function(options: &Options, function: &Function) -> TokenStream {
    let krate = options.krate();
    let template = Template { output: Output::new(&function.output, &krate), options, function, krate };
    let Function { attributes, visibility, signature, inner_attributes, .. } = function;

    let (returns, kind, claim) = (template.returns(), MAY_BE_HANDLER.then(|| template.kind()), template.claim());
    let rest = template.in_transaction().unwrap_or_else(|| template.under_permit());
    let mut statements = hygienic! {
        let __returns = #returns;
        #kind
        #claim
        #rest
    };
    if function.is_boxed {
        statements = hygienic!(::std::boxed::Box::pin(async move { #statements }));
    }
    let block = template.in_braces(&hygienic!(#(#inner_attributes)* #statements));
    hygienic!(#(#attributes)* #visibility #signature #block)
}

pub struct Template<'a> {
    pub options: &'a Options,
    pub function: &'a Function,
    pub output: Output,
    pub krate: TokenStream,
}

impl Template<'_> {
    /// Everything from the claim on.
    fn under_permit(&self) -> TokenStream {
        let (refusal, body, judge, run) = (self.refusal(), self.body(), self.judge(), self.run());
        // actix-web's response builder is also a future, which clippy takes for a forgotten await.
        let allow = self.output.is_responder.then(|| hygienic!(#[allow(clippy::async_yields_async)]));
        self.detached(hygienic! {
            let __permit = match __claim.await {
                ::core::result::Result::Ok(__permit) => __permit,
                ::core::result::Result::Err(__rejection) => #refusal,
            };
            #allow
            let __body = #body;
            let __judge = __returns.keep_send(#judge);
            #run.await
        })
    }

    fn returns(&self) -> TokenStream {
        let (krate, written) = (&self.krate, &self.output.written);
        match &self.output.conversion {
            None => hygienic!(#krate::__private::returns::<#written>()),
            Some(Conversion { sample, function, .. }) => {
                hygienic!(#krate::__private::returns::<#sample>().converted(#function))
            }
        }
    }

    pub fn peeks(&self, wanted: impl Fn(&Argument, &Ident) -> bool) -> TokenStream {
        self.function.arguments.iter().filter_map(|argument| argument.peek(|name| wanted(argument, name))).collect()
    }

    pub fn body(&self) -> TokenStream {
        let written = &self.output.written;
        let mut rebindings = TokenStream::new();
        for Argument { rebinding, names, cfg, .. } in &self.function.arguments {
            rebindings.extend(rebinding.clone());
            // An argument that is there for an option is not unused.
            for name in names.iter().filter(|name| !rebinding.is_empty() && self.options.mention(name)) {
                rebindings.extend(hygienic!(#(#cfg)* let _ = &#name;));
            }
        }
        rebindings.extend(self.options.key_id.as_ref().map(|id| hygienic!(let #id = __key_id;)));
        let none = match self.output.conversion {
            // Through the probe, which so learns from the body what each `_` stands for.
            None if !self.output.is_known => hygienic!(__returns.hint()),
            _ => hygienic!(::core::option::Option::None::<#written>),
        };
        // A bare `impl Trait` has no coercions to restore.
        let hint = (!matches!(written, Type::Infer(_))).then(|| {
            hygienic! {
                if let ::core::option::Option::Some(__value) = #none {
                    return __value;
                }
            }
        });
        let statements = self.in_braces(&self.function.statements);
        // The `match` drops the last expression's temporaries before the arguments, in edition 2021 too.
        let block = self.in_braces(&hygienic!(#hint #rebindings match () { () => #statements }));
        hygienic!(async move #block)
    }

    /// Asks what kind of function this is and, unless the options settle it, whether its key says who is asking.
    fn kind(&self) -> TokenStream {
        // Neither a borrowed argument nor an `impl Trait` is an extractor, and neither can be named here.
        let named = |Argument { ty, cfg, is_borrowed, .. }: &Argument| {
            ty.as_ref().filter(|ty| !is_borrowed && is_nameable(ty)).map(|ty| hygienic!(#(#cfg)* #ty))
        };
        let arguments = &self.function.arguments;
        let types: Vec<_> = arguments.iter().filter_map(named).take(MAX_EXTRACTORS).collect();
        let (krate, signature) = (&self.krate, &self.function.signature);
        let is_generic = signature.generics.type_params().next().is_some()
            || arguments.iter().any(|argument| !argument.is_borrowed && named(argument).is_none());
        let returns = match (is_generic, self.output.is_known) {
            (false, true) => hygienic!(__returns),
            // A nested `impl Trait` is most likely a response.
            (false, false) => hygienic!(#krate::__private::returns::<()>()),
            // Returning a response does not make a handler of a generic function, whose types may not be `Send`.
            (true, _) => hygienic!(#krate::__private::returns::<::core::primitive::bool>()),
        };
        let search = if self.kind_decides_detach() { hygienic!(taking) } else { hygienic!(for_role) };
        let mut kind = hygienic!(let __kind = #returns.#search::<fn(#(#types),*)>().kind(););

        // An injected argument may be left out of the key, so it cannot be relied on to say who is asking.
        let is_keyed = |argument: &&Argument| {
            argument.binds != Binds::Injected
                && (argument.names.is_empty() || argument.names.iter().any(|name| self.is_keyed(name)))
        };
        if self.options.scope.is_none()
            && self.options.key.is_none()
            && (1..=MAX_EXTRACTORS).contains(&arguments.len())
            && let Some(keyed) = arguments.iter().filter(is_keyed).map(named).collect::<Option<Vec<_>>>()
        {
            let check = Ident::new("must_say_who_is_asking", generated_at(signature.ident.span()));
            kind.extend(hygienic!(__kind.keyed_by::<fn(#(#keyed),*)>().#check();));
        }
        kind
    }

    pub fn judge(&self) -> TokenStream {
        let codec = self.codec();
        if self.options.replays() { hygienic!(#codec.saving(__returns.judge())) } else { hygienic!(__returns.judge()) }
    }

    fn run(&self) -> TokenStream {
        let is_failure = self.options.is_failure.iter();
        match &self.output.conversion {
            None => hygienic!(__permit.run(__body, __judge) #(.failing_if(#is_failure))*),
            Some(Conversion { function, .. }) => {
                hygienic!(__permit.run_converted(__body, #function, __judge) #(.failing_if(#is_failure))*)
            }
        }
    }

    /// Wraps the claim and the body, so that both survive the caller. Unless `detach` says, the function's kind decides.
    fn detached(&self, rest: TokenStream) -> TokenStream {
        let krate = &self.krate;
        let detach = match self.options.detach {
            Some(Flag::On) => hygienic!(#krate::__private::detach(&__claim)),
            _ if self.kind_decides_detach() => hygienic!(__kind.detach(&__claim)),
            _ => return rest,
        };
        hygienic!(let __detach = #detach; let __call = async move { #rest }; __detach.run(__call).await)
    }

    fn kind_decides_detach(&self) -> bool {
        let arguments = &self.function.arguments;
        MAY_BE_HANDLER
            && self.options.detach.is_none()
            && !arguments.is_empty()
            && arguments.iter().all(|argument| !argument.is_borrowed)
    }

    pub fn codec(&self) -> TokenStream {
        let (success, codec) = (self.on_return_type("success"), self.on_return_type("codec"));
        quote_spanned!(codec.span()=> __returns.#success().#codec())
    }

    /// A method whose unmet bounds are shown at the return type.
    pub fn on_return_type(&self, method: &str) -> Ident {
        let is_written = !matches!(self.function.signature.output, syn::ReturnType::Default);
        let span = if is_written { self.function.output.span() } else { self.function.signature.ident.span() };
        Ident::new(method, generated_at(span))
    }

    /// Uses the user's own braces, which coverage and the `dead_code` lint look for.
    fn in_braces(&self, statements: &TokenStream) -> TokenStream {
        let mut block = TokenStream::new();
        self.function.braces.surround(&mut block, |inside| statements.to_tokens(inside));
        block
    }
}
