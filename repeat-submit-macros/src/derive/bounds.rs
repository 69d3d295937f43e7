//! The `where` clause of a generic type's impl.
//!
//! It bounds the type parameters that keyed fields use, and not the fields' types, which would never resolve for a
//! recursive type.

use syn::visit_mut::{self, VisitMut};
use syn::{Generics, Type, TypePath, WherePredicate, parse_quote};

use super::model::{Field, Keying, Model};

pub fn required(generics: &Generics, model: &Model) -> Generics {
    let krate = &model.krate;
    let serializes = |ty: &Type| parse_quote!(for<'__key> #krate::Serde<&'__key #ty>: #krate::KeyPart);
    let mut bounds: Vec<WherePredicate> = Vec::new();
    if model.by_serde {
        bounds.extend(generics.type_params().next().map(|_| serializes(&parse_quote!(Self))));
    } else {
        for Field { ty, keying, .. } in model.variants.iter().flat_map(|variant| &variant.fields) {
            let mut used = Parameters { generics, found: Vec::new() };
            used.visit_type_mut(&mut (*ty).clone());
            match keying {
                Keying::Plain => bounds.extend(used.found.iter().map(|path| parse_quote!(#path: #krate::KeyPart))),
                Keying::Serde => bounds.extend(used.found.first().map(|_| serializes(ty))),
                Keying::With(_) => {}
            }
        }
    }
    let mut generics = generics.clone();
    generics.make_where_clause().predicates.extend(bounds);
    generics
}

/// Collects each `T`, `T::Id` and `<T as Entity>::Id` in a type.
struct Parameters<'a> {
    generics: &'a Generics,
    found: Vec<TypePath>,
}

impl VisitMut for Parameters<'_> {
    fn visit_type_path_mut(&mut self, ty: &mut TypePath) {
        let root = match ty.qself.as_ref().map(|qualified| &*qualified.ty) {
            Some(Type::Path(qualified)) => qualified.path.segments.first(),
            _ => ty.path.segments.first(),
        };
        if root.is_some_and(|root| self.generics.type_params().any(|parameter| parameter.ident == root.ident)) {
            self.found.push(ty.clone());
        } else if ty.path.segments.last().is_some_and(|last| last.ident != "PhantomData") {
            visit_mut::visit_type_path_mut(self, ty);
        }
    }
}
