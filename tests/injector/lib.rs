//! Imitates macros that rewrite a function before `#[repeat_submit]` sees it.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Adds a first argument, as async-graphql adds `_: &Context<'_>` to a resolver: `#[inject("_: &Context<'_>")]`.
///
/// # Panics
///
/// If the string is not Rust.
#[proc_macro_attribute]
pub fn inject(argument: TokenStream, function: TokenStream) -> TokenStream {
    let mut tokens: Vec<_> = function.into_iter().collect();
    for token in &mut tokens {
        if let TokenTree::Group(written) = token
            && written.delimiter() == Delimiter::Parenthesis
        {
            let mut arguments: TokenStream = format!("{},", argument.to_string().trim_matches('"')).parse().unwrap();
            arguments.extend(written.stream());
            *written = Group::new(Delimiter::Parenthesis, arguments);
            break;
        }
    }
    tokens.into_iter().collect()
}

/// Prints the function and parses it again, which makes all of its tokens this macro's.
///
/// # Panics
///
/// If the printed function does not parse.
#[proc_macro_attribute]
pub fn reprint(_: TokenStream, function: TokenStream) -> TokenStream {
    function.to_string().parse().unwrap()
}
