//! The attribute and the derive of `repeat-submit`. Depend on that crate, which re-exports and documents them.

mod attribute;
mod derive;

use proc_macro::TokenStream;

#[expect(missing_docs, reason = "the manual is on the re-export, where its examples can run")]
#[proc_macro_attribute]
pub fn repeat_submit(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute::repeat_submit(options.into(), item.into()).into()
}

#[expect(missing_docs, reason = "the manual is on the re-export, where its examples can run")]
#[proc_macro_derive(KeyPart, attributes(key_part))]
pub fn key_part(item: TokenStream) -> TokenStream {
    derive::key_part(item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// A span for generated code that errors show at `span`, and that lints know to be a macro's.
fn generated_at(span: proc_macro2::Span) -> proc_macro2::Span {
    proc_macro2::Span::mixed_site().located_at(span)
}

/// `quote!` with local variables that the user's code cannot name.
macro_rules! hygienic {
    ($($tokens:tt)*) => { quote::quote_spanned!(proc_macro2::Span::mixed_site()=> $($tokens)*) };
}
use hygienic;
