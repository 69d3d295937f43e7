//! The derive's input, and its `#[key_part(..)]` attributes.

use syn::meta::ParseNestedMeta;
use syn::{Attribute, Data, DeriveInput, Error, Expr, Fields, Ident, Member, Path, Result, Type, parse_quote};

pub struct Model<'a> {
    pub krate: Path,
    pub by_serde: bool,
    /// A struct is one variant with no name.
    pub variants: Vec<Variant<'a>>,
}

pub struct Variant<'a> {
    pub name: Option<&'a Ident>,
    /// Without the ignored ones.
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    pub keying: Keying,
}

pub enum Keying {
    Plain,
    Serde,
    With(Expr),
}

impl<'a> Model<'a> {
    pub fn new(input: &'a DeriveInput) -> Result<Self> {
        let (mut krate, mut by_serde) = (parse_quote!(::repeat_submit), false);
        for_each_option(&input.attrs, |option| {
            if option.path.is_ident("crate") {
                krate = option.value()?.call(Path::parse_mod_style)?;
            } else if option.path.is_ident("serde") {
                by_serde = true;
            } else {
                return Err(option.error("on a type, expected `serde` or `crate = path`"));
            }
            Ok(())
        })?;
        let variants = match &input.data {
            Data::Struct(data) => vec![Variant::new(None, &data.fields, by_serde)?],
            Data::Enum(data) => {
                let read = |variant: &'a syn::Variant| {
                    for_each_option(&variant.attrs, |option| Err(option.error("put this on the variant's fields")))?;
                    Variant::new(Some(&variant.ident), &variant.fields, by_serde)
                };
                data.variants.iter().map(read).collect::<Result<_>>()?
            }
            Data::Union(data) => {
                return Err(Error::new(data.union_token.span, "implement `KeyPart` by hand for a union"));
            }
        };
        Ok(Self { krate, by_serde, variants })
    }
}

impl<'a> Variant<'a> {
    fn new(name: Option<&'a Ident>, all: &'a Fields, by_serde: bool) -> Result<Self> {
        let mut fields = Vec::new();
        for (member, field) in all.members().zip(all) {
            fields.extend(keying(&field.attrs, by_serde)?.map(|keying| Field { member, ty: &field.ty, keying }));
        }
        Ok(Self { name, fields })
    }
}

/// Returns `None` for an ignored field.
fn keying(attributes: &[Attribute], by_serde: bool) -> Result<Option<Keying>> {
    let mut keying = Some(Keying::Plain);
    for_each_option(attributes, |option| {
        if by_serde {
            return Err(option.error("the whole type is keyed by serde; move `#[key_part(serde)]` to its fields"));
        }
        if !matches!(keying, Some(Keying::Plain)) {
            return Err(option.error("a field takes only one of `ignore`, `with` and `serde`"));
        }
        keying = match option.path.get_ident().map(Ident::to_string).as_deref() {
            Some("ignore") => None,
            Some("serde") => Some(Keying::Serde),
            Some("with") => Some(Keying::With(option.value()?.parse()?)),
            _ => return Err(option.error("on a field, expected `ignore`, `with = function` or `serde`")),
        };
        Ok(())
    })?;
    Ok(keying)
}

fn for_each_option(attributes: &[Attribute], mut read: impl FnMut(ParseNestedMeta) -> Result<()>) -> Result<()> {
    let mut ours = attributes.iter().filter(|attribute| attribute.path().is_ident("key_part"));
    ours.try_for_each(|attribute| attribute.parse_nested_meta(&mut read))
}
