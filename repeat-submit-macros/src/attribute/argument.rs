//! One argument: the names that it binds, and how it gets from the signature into the body.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, FieldPat, FnArg, Ident, Lifetime, Pat, PatIdent, Type, TypeReference, parse_quote};

use crate::{generated_at, hygienic};

pub struct Argument {
    /// `#[cfg]` reaches a macro unevaluated, so all code that names the argument repeats it.
    pub cfg: Vec<Attribute>,
    /// `None` for `self` and `&self`.
    pub ty: Option<Type>,
    pub is_borrowed: bool,
    pub names: Vec<Ident>,
    pub binds: Binds,
    /// Set if the signature binds the whole value to a name of ours, and the body applies the pattern.
    pub whole: Option<(Ident, Pat)>,
    /// Moves it into the body, which drops it when the unguarded function would.
    pub rebinding: TokenStream,
}

/// What an argument's names hold of its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binds {
    /// All of it.
    All,
    /// All that is inside a wrapper, as in `Json(order)`.
    Content,
    /// Not all of it: the pattern has a `_` or a `..`.
    Less,
    /// Nothing: it is a `_` that another macro has added, as async-graphql does for a resolver's context. The user can
    /// neither name it in `ignore` nor use it in the body.
    Injected,
}

impl Argument {
    /// Reads an argument, and leaves in the signature a pattern that only moves it into variables.
    pub fn new(index: usize, argument: &mut FnArg, function: &Ident) -> Self {
        let typed = match argument {
            FnArg::Typed(typed) => typed,
            FnArg::Receiver(receiver) => {
                let name = Ident::from(receiver.self_token);
                let ty = receiver.colon_token.map(|_| (*receiver.ty).clone());
                let is_borrowed = receiver.reference.is_some() || ty.as_ref().is_some_and(borrows);
                // `self` cannot be rebound, but naming it makes the block capture all of it.
                let rebinding = if ty.is_none() && is_borrowed { quote!() } else { hygienic!(let _ = &#name;) };
                return Self {
                    cfg: vec![],
                    ty,
                    is_borrowed,
                    names: vec![name],
                    binds: Binds::All,
                    whole: None,
                    rebinding,
                };
            }
        };
        let having = |name| typed.attrs.iter().filter(move |attribute| attribute.path().is_ident(name));
        let cfg: Vec<_> = having("cfg").cloned().collect();
        let attributes: TokenStream = having("cfg").chain(having("allow")).map(ToTokens::to_token_stream).collect();

        let pattern = (*typed.pat).clone();
        let is_injected = is_injected(&pattern, function);
        let shape = Shape::of(&mut typed.pat);
        let (whole, rebinding) = if shape.discards || shape.bindings.iter().any(|binding| binding.by_ref.is_some()) {
            let name = format_ident!("__arg{index}", span = generated_at(pattern.span()));
            *typed.pat = parse_quote!(#name);
            let rebinding = hygienic!(#attributes let mut #name = #name; #attributes let #pattern = #name;);
            (Some((name, pattern)), rebinding)
        } else {
            let rebind = |binding: &PatIdent| {
                let (name, allow) = (&binding.ident, allow_underscores([&binding.ident]));
                hygienic!(#attributes #allow let #binding = #name;)
            };
            (None, shape.bindings.iter().map(rebind).collect())
        };
        Self {
            cfg,
            is_borrowed: borrows(&typed.ty),
            ty: Some((*typed.ty).clone()),
            names: shape.names(),
            binds: if is_injected { Binds::Injected } else { shape.binds() },
            whole,
            rebinding,
        }
    }

    /// Notes that the body already matches this argument, a plain name, against `pattern`.
    pub fn matched_against(&mut self, pattern: Pat) {
        let shape = Shape::of(&mut pattern.clone());
        self.whole = self.names.pop().map(|name| (name, pattern));
        self.names = shape.names();
        self.binds = shape.binds();
    }

    /// Whether the names leave out some of the value.
    pub fn discards(&self) -> bool {
        matches!(self.binds, Binds::Less | Binds::Injected)
    }

    /// Binds references to the `wanted` names before the body, if the signature does not bind them.
    pub fn peek(&self, wanted: impl Fn(&Ident) -> bool) -> Option<TokenStream> {
        let (name, pattern) = self.whole.as_ref().filter(|_| self.names.iter().any(&wanted))?;
        let (cfg, mut pattern) = (&self.cfg, pattern.clone());
        Peek(&wanted).visit_pat_mut(&mut pattern);
        // A name may be wanted only by mistake, or somewhere else, and must not be reported as unused.
        let uses = self.names.iter().filter(|name| wanted(name));
        Some(hygienic!(#(#cfg)* let #pattern = &#name; #(#cfg)* let _ = (#(#uses,)*);))
    }
}

/// The key and the body use arguments that their author marked as unused.
pub fn allow_underscores<'a>(names: impl IntoIterator<Item = &'a Ident>) -> Option<TokenStream> {
    let is_marked = |name: &Ident| name.to_string().strip_prefix('_').is_some_and(|rest| !rest.starts_with('_'));
    names
        .into_iter()
        .any(is_marked)
        .then(|| quote!(#[allow(clippy::used_underscore_binding, clippy::no_effect_underscore_binding)]))
}

/// A token that a procedural macro has made points at that macro's call, where the source has some other text. If the
/// function's name does too, the macro has rewritten all of it, and the user's own `_` would look the same.
fn is_injected(pattern: &Pat, function: &Ident) -> bool {
    let Pat::Wild(wild) = pattern else { return false };
    wild.underscore_token.span.source_text().is_some_and(|text| text != "_")
        && function.span().source_text().is_some_and(|text| *function == text)
}

/// Whether a reference or a lifetime is written in the type, other than a `'static` one.
fn borrows(ty: &Type) -> bool {
    struct Borrows(bool);

    impl VisitMut for Borrows {
        fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
            self.0 |= reference.lifetime.is_none();
            visit_mut::visit_type_reference_mut(self, reference);
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            self.0 |= lifetime.ident != "static";
        }
    }

    let mut borrows = Borrows(false);
    borrows.visit_type_mut(&mut ty.clone());
    borrows.0
}

#[derive(Default)]
struct Shape {
    bindings: Vec<PatIdent>,
    discards: bool,
    unwraps: bool,
}

impl Shape {
    /// Also takes `mut` off the bindings: it belongs on the body's copies.
    fn of(pattern: &mut Pat) -> Self {
        let mut shape = Self::default();
        shape.visit_pat_mut(pattern);
        shape
    }

    fn binds(&self) -> Binds {
        match self {
            Self { discards: true, .. } => Binds::Less,
            Self { unwraps: true, .. } => Binds::Content,
            _ => Binds::All,
        }
    }

    fn names(&self) -> Vec<Ident> {
        self.bindings.iter().map(|binding| binding.ident.clone()).collect()
    }
}

impl VisitMut for Shape {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        match pattern {
            Pat::Ident(binding) => {
                self.bindings.push(binding.clone());
                self.discards |= binding.subpat.is_some();
                binding.mutability = None;
            }
            Pat::Struct(fields) => self.discards |= fields.rest.is_some(),
            Pat::TupleStruct(_) => self.unwraps = true,
            Pat::Paren(_) | Pat::Reference(_) | Pat::Slice(_) | Pat::Tuple(_) => {}
            // Also whatever we do not know: keying the whole argument is always safe.
            _ => self.discards = true,
        }
        visit_mut::visit_pat_mut(self, pattern);
    }
}

/// Rewrites a pattern to match a reference to the value, and to bind only the names that the function accepts.
struct Peek<F>(F);

impl<F: Fn(&Ident) -> bool> VisitMut for Peek<F> {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        visit_mut::visit_pat_mut(self, pattern);
        match pattern {
            Pat::Reference(reference) => *pattern = (*reference.pat).clone(),
            Pat::Ident(binding) if self.0(&binding.ident) => (binding.by_ref, binding.mutability) = (None, None),
            Pat::Ident(binding) => {
                *pattern = binding.subpat.take().map_or_else(|| parse_quote!(_), |(_, inner)| *inner);
            }
            _ => {}
        }
    }

    fn visit_field_pat_mut(&mut self, field: &mut FieldPat) {
        self.visit_pat_mut(&mut field.pat);
        if !matches!(*field.pat, Pat::Ident(_)) {
            field.colon_token = Some(syn::Token![:](Span::call_site()));
        }
    }
}
