//! The template's arm for a call that is refused. It comes before the body is built, so `message`, `on_reject` and
//! `on_replay` can still use the arguments.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Pat};

use super::claim::borrowed;
use super::expand::{MAY_BE_HANDLER, Template};
use super::output::Conversion;
use super::values::ungrouped;
use crate::{generated_at, hygienic};

impl Template<'_> {
    pub fn refusal(&self) -> TokenStream {
        let options = self.options;
        let mut before = TokenStream::new();
        if options.message.is_some() || options.on_reject.is_some() || options.on_replay.is_some() {
            before.extend(self.peeks(|_, name| options.mention(name)));
        }
        if options.replays() {
            before.extend(self.replay());
        }
        if let Some(message) = &options.message {
            let text = borrowed(message);
            let text = match ungrouped(message) {
                Expr::Lit(literal) => literal.to_token_stream(),
                _ => hygienic!(::std::string::ToString::to_string(#text)),
            };
            before.extend(hygienic!(let __rejection = __rejection.with_message(#text);));
        }
        self.refuse_after(before)
    }

    /// For a result that could not be recorded in its transaction. The body has taken the arguments by then, so
    /// `on_reject` can use only those that are `Copy`.
    pub fn late_refusal(&self) -> TokenStream {
        self.refuse_after(TokenStream::new())
    }

    fn refuse_after(&self, mut before: TokenStream) -> TokenStream {
        let (options, krate) = (self.options, &self.krate);
        let rejection = noted("noting_response", Span::mixed_site());
        let value = match (&options.on_reject, &self.output.conversion) {
            (None, _) => {
                let refuse = self.on_return_type("refuse");
                let rejection = noted("noting", refuse.span());
                quote_spanned!(refuse.span()=> __returns.#refuse(#rejection))
            }
            (Some(on_reject), None) => {
                hygienic!(__returns.refuse_with(#rejection, #on_reject))
            }
            (Some(on_reject), Some(Conversion { apply, .. })) => {
                before.extend(hygienic! {
                    let __value = #krate::__private::returns().refuse_with(#rejection, #on_reject);
                    __returns.suggest_for(&__value).if_open();
                });
                apply.clone()
            }
        };
        if before.is_empty() { hygienic!(return #value) } else { hygienic!({ #before return #value; }) }
    }

    fn replay(&self) -> TokenStream {
        let codec = self.codec();
        let (restore, value) = match &self.options.on_replay {
            None => (self.on_return_type("restore"), hygienic!(__value)),
            Some(on_replay) => {
                let method = if needs_argument_type(on_replay) { "pass_to_closure" } else { "pass_to" };
                let method = Ident::new(method, generated_at(on_replay.span()));
                (self.on_return_type("restore_value"), hygienic!(__value.#method(#on_replay)))
            }
        };
        let note = MAY_BE_HANDLER.then(|| hygienic!(__kind.note_replay();));
        hygienic! {
            if let ::core::option::Option::Some(__value) = #codec.#restore(&__rejection) {
                #note
                return #value;
            }
        }
    }
}

/// The rejection, passed through the `method` that tells the layer of a handler's refusal.
fn noted(method: &str, span: Span) -> TokenStream {
    let method = Ident::new(method, span);
    if MAY_BE_HANDLER { quote_spanned!(span=> __kind.#method(__rejection)) } else { quote_spanned!(span=> __rejection) }
}

/// Whether this is a closure that does not state its argument's type.
fn needs_argument_type(function: &Expr) -> bool {
    matches!(ungrouped(function), Expr::Closure(closure) if !matches!(closure.inputs.first(), Some(Pat::Type(_))))
}
