//! `#[derive(KeyPart)]`: a struct writes its fields in order, and an enum its variant's name first.
//!
//! ```text
//! impl KeyPart for Order {
//!     fn write_key(&self, __key: &mut KeyWriter) {
//!         match *self {
//!             Self { sku: ref __field0, .. } => KeyPart::write_key(__field0, __key),
//!         }
//!     }
//! }
//! ```

mod bounds;
mod model;

use proc_macro2::TokenStream;
use quote::{format_ident, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{DeriveInput, Expr, Result};

use self::model::{Field, Keying, Model, Variant};
use crate::{generated_at, hygienic};

pub fn key_part(item: TokenStream) -> Result<TokenStream> {
    let input: DeriveInput = syn::parse2(item)?;
    let model = Model::new(&input)?;
    let (name, krate) = (&input.ident, &model.krate);
    let generics = bounds::required(&input.generics, &model);
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();

    let arms = model.variants.iter().map(|variant| arm(variant, krate));
    let body = if model.by_serde {
        hygienic!(#krate::KeyPart::write_key(&#krate::Serde(self), __key);)
    } else {
        hygienic!(match *self { #(#arms)* })
    };
    Ok(hygienic! {
        #[automatically_derived]
        impl #impl_generics #krate::KeyPart for #name #type_generics #where_clause {
            #[inline]
            fn write_key(&self, __key: &mut #krate::KeyWriter) {
                #body
            }
        }
    })
}

fn arm(variant: &Variant, krate: &syn::Path) -> TokenStream {
    let (mut bindings, mut writes) = (Vec::new(), Vec::new());
    for (index, Field { member, ty, keying }) in variant.fields.iter().enumerate() {
        let span = generated_at(ty.span());
        let field = format_ident!("__field{index}", span = span);
        let part = match keying {
            Keying::Plain => quote_spanned!(span=> #field),
            Keying::Serde => quote_spanned!(span=> &#krate::Serde(#field)),
            Keying::With(with @ Expr::Closure(_)) => quote_spanned!(span=> &#krate::__private::apply(#with, #field)),
            // Called directly, so that `&String` coerces to `&str`.
            Keying::With(with) => quote_spanned!(span=> &(#with)(#field)),
        };
        bindings.push(hygienic!(#member: ref #field));
        writes.push(hygienic!(#krate::KeyPart::write_key(#part, __key);));
    }
    let (path, label) = variant.name.map(|name| (name, name.unraw().to_string())).unzip();
    let (path, label) = (path.iter(), label.iter());
    hygienic!(Self #(::#path)* { #(#bindings,)* .. } => { #(__key.variant(#label);)* #(#writes)* })
}
