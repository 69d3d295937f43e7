//! The template's line that describes the call and computes its key.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprReference, Ident, Token};

use super::argument::{Argument, Binds, allow_underscores};
use super::expand::Template;
use super::options::Options;
use super::values::Policy;
use crate::{generated_at, hygienic};

impl Template<'_> {
    /// A statement of its own: a reference to an argument that is not `Sync` must not live across an await.
    pub fn claim(&self) -> TokenStream {
        // Without `..`, so that a new option must be given a place.
        #[rustfmt::skip]
        let Options {
            name, guard, interval_ms, wait_ms, on_error, on_interrupt, scope, idempotency_key, token, subject, key_id,
            // Used below, through methods.
            replay: _, key: _, ignore: _, krate: _, given: _,
            // Used in other lines of the template.
            message: _, on_reject: _, on_replay: _, is_failure: _, detach: _, transaction: _,
        } = self.options;
        let (options, krate) = (self.options, &self.krate);
        let mut call = match name {
            None => hygienic!(#krate::Call::here(|| ())),
            Some(name) => hygienic!(#krate::Call::named(#name)),
        };
        let mut set = |method: &str, value: Option<TokenStream>| {
            if let Some(value) = value {
                let method = Ident::new(method, generated_at(value.span()));
                call.extend(hygienic!(.#method(#value)));
            }
        };
        let policy = |Policy(variant): &Policy| hygienic!(#krate::Policy::#variant);
        set("guard", guard.as_ref().map(borrowed));
        set("interval_ms", interval_ms.as_ref().map(Expr::to_token_stream));
        set("wait_ms", wait_ms.as_ref().map(Expr::to_token_stream));
        set("on_error", on_error.as_ref().map(policy));
        set("on_interrupt", on_interrupt.as_ref().map(policy));
        set("scope", scope.as_ref().map(borrowed));
        set("idempotency_key", idempotency_key.as_ref().map(borrowed));
        set("token", token.as_ref().map(borrowed));
        set("subject", subject.as_ref().map(borrowed));
        set("replay", options.replays().then(TokenStream::new));
        let method = if options.key.is_some() { "key" } else { "argument" };
        for part in self.key_parts() {
            set(method, Some(part));
        }

        let peeks = self.peeks(|argument, name| options.mention(name) || !argument.discards() && self.is_keyed(name));
        let (variables, claim) = match key_id {
            None => (hygienic!(__claim), hygienic!(#call.claim())),
            Some(_) => (hygienic!((__claim, __key_id)), hygienic!(#call.claim_with_key_id())),
        };
        let claim = if peeks.is_empty() { claim } else { hygienic!({ #peeks #claim }) };
        let names = self.function.arguments.iter().flat_map(|argument| &argument.names);
        let allow = allow_underscores(names.filter(|name| self.is_keyed(name)));
        hygienic!(#allow let #variables = #claim;)
    }

    fn key_parts(&self) -> Vec<TokenStream> {
        if let Some(parts) = &self.options.key {
            return parts.iter().map(borrowed).collect();
        }
        let mut parts = Vec::new();
        for argument in &self.function.arguments {
            let keyed = argument.names.iter().filter(|name| self.is_keyed(name));
            match &argument.whole {
                Some((whole, _)) if argument.discards() => {
                    let is_ignored = !argument.names.is_empty() && keyed.count() == 0;
                    parts.extend((!is_ignored).then(|| self.key_part(argument, whole)));
                }
                _ => parts.extend(keyed.map(|name| self.key_part(argument, name))),
            }
        }
        // Only `key = []` says that a call without an idempotency key has no identity.
        if parts.is_empty() && self.options.idempotency_key.is_some() {
            parts.push(hygienic!(&()));
        }
        parts
    }

    /// A reference to what the variable `name` of this argument puts into the key.
    fn key_part(&self, argument: &Argument, name: &Ident) -> TokenStream {
        let (span, cfg) = (generated_at(name.span()), &argument.cfg);
        // Errors underline a part from its first token to its last, so the crate's path must lie at the name too.
        let krate = self.krate.clone().into_iter().map(|mut token| {
            token.set_span(token.span().located_at(span));
            token
        });
        let private = quote_spanned!(span=> #(#krate)*::__private);
        let part = match argument.binds {
            Binds::All => quote_spanned!(span=> &#name),
            Binds::Content => quote_spanned!(span=> #private::variable(&#name).part()),
            Binds::Less => quote_spanned!(span=> &#private::whole(&#name)),
            Binds::Injected => quote_spanned!(span=> #private::variable(&#name).part_or_nothing()),
        };
        // A tuple of one is keyed like its element, and an empty one adds nothing.
        if cfg.is_empty() { part } else { quote_spanned!(span=> &(#(#cfg)* #part,)) }
    }

    pub fn is_keyed(&self, name: &Ident) -> bool {
        self.options.key.is_none() && !self.options.ignores(name)
    }
}

/// `&expression`, in parentheses if it needs them.
pub fn borrowed(expression: &Expr) -> TokenStream {
    let and_token = Token![&](generated_at(expression.span()));
    ExprReference { attrs: Vec::new(), and_token, mutability: None, expr: Box::new(expression.clone()) }
        .to_token_stream()
}
