//! The annotated function. Its body stays opaque tokens, so a half-typed one does not make it vanish from the editor.

use proc_macro2::TokenStream;
use syn::parse::{Parse, ParseStream};
use syn::token::Brace;
use syn::{Attribute, Error, Result, ReturnType, Signature, Token, Type, Visibility, braced, parse_quote};

use super::argument::Argument;
use super::async_trait;

pub struct Function {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    /// With the types as written. Only the arguments' patterns may differ.
    pub signature: Signature,
    pub arguments: Vec<Argument>,
    /// What the body evaluates to.
    pub output: Type,
    pub braces: Brace,
    pub inner_attributes: Vec<Attribute>,
    pub statements: TokenStream,
    /// Whether `#[async_trait]` has already turned it into a plain function that returns a boxed future.
    pub is_boxed: bool,
}

impl Parse for Function {
    fn parse(input: ParseStream) -> Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        let start = input.span();
        let mut signature: Signature =
            input.parse().map_err(|_| Error::new(start, "`#[repeat_submit]` goes on an `async fn`"))?;
        if input.peek(Token![;]) {
            let message = "there is no body to guard; put `#[repeat_submit]` on each implementation of this method";
            return Err(Error::new(signature.ident.span(), message));
        }
        let body;
        let braces = braced!(body in input);
        let inner_attributes = body.call(Attribute::parse_inner)?;
        let statements = body.parse()?;

        let is_boxed = signature.asyncness.is_none();
        let (arguments, output, statements) = if is_boxed {
            let message = "only an `async fn` can be guarded; add `async`, or claim a `Call` by hand";
            async_trait::unbox(&mut signature, statements).ok_or(Error::new(signature.fn_token.span, message))?
        } else {
            let output = match &signature.output {
                ReturnType::Default => parse_quote!(()),
                ReturnType::Type(_, output) => (**output).clone(),
            };
            let inputs = signature.inputs.iter_mut().enumerate();
            (inputs.map(|(index, input)| Argument::new(index, input, &signature.ident)).collect(), output, statements)
        };
        Ok(Self {
            attributes,
            visibility,
            signature,
            arguments,
            output,
            braces,
            inner_attributes,
            statements,
            is_boxed,
        })
    }
}
