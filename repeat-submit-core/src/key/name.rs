//! Tells functions apart.

use std::any::type_name;
use std::borrow::Cow;

/// The path of the function in which the closure `F` was written, with its type and const arguments.
///
/// `module_path!()` would not tell `Orders::create` from `Refunds::create`, nor `delete::<User>` from `delete::<Post>`.
#[inline]
pub(crate) fn enclosing<F>() -> &'static str {
    let mut name = type_name::<F>();
    // One for the closure, and one for each `async` block around it.
    while let Some(outer) = name.strip_suffix("::{{closure}}") {
        name = outer;
    }
    name
}

/// Removes erased lifetimes, which only some compilers print.
pub(crate) fn portable(name: &str) -> Cow<'_, str> {
    if name.contains('\'') {
        let spellings = [("'_, ", ""), ("<'_>", ""), ("&'_ ", "&"), (" + '_", "")];
        spellings.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to)).into()
    } else {
        name.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_of<F>(_: F) -> String {
        portable(enclosing::<F>()).replace("repeat_submit_core::key::name::tests::", "")
    }

    struct Borrowed<'a, 'b, T, const C: char>(std::marker::PhantomData<(&'a T, &'b T)>);

    impl<T, const C: char> Borrowed<'_, '_, T, C> {
        fn method<U>(_: U) -> String {
            name_of(|| ())
        }
    }

    trait Action {
        fn provided() -> String {
            name_of(|| ())
        }
    }

    impl Action for std::fmt::Arguments<'_> {}

    #[test]
    fn the_spelling_is_pinned() {
        assert_eq!(Borrowed::<u8, '_'>::method(""), "Borrowed<u8, '_'>::method<&str>");
        assert_eq!(<std::fmt::Arguments>::provided(), "<core::fmt::Arguments as Action>::provided");
    }
}
