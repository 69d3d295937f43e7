//! What an argument puts into the key when its pattern is more than a name.

use std::ops::Deref;

use crate::key::{KeyPart, KeyWriter};

/// A [`KeyPart`] under another name, so that the error can explain patterns.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of the key",
    label = "a pattern with `_` or `..` puts its whole argument in the key, and this one is no `KeyPart`",
    note = "if the type, or one inside it, is yours, add `#[derive(KeyPart)]` to that",
    note = "if it is another crate's, enable that crate's feature of `repeat-submit` (`axum-extra` for axum-extra 0.12, \
            `axum-extra-0-10` for 0.10, ...)",
    note = "or replace any `ignore` with a list of all the names that count, and say who is asking: \
            `key = [order], scope = user.id`",
    note = "if it is shared state, give it a name such as `_db`, and leave it out: `ignore = [_db]`"
)]
pub trait WholeArgument: KeyPart {}

#[diagnostic::do_not_recommend]
impl<T: KeyPart> WholeArgument for T {}

/// For an argument whose pattern discards some of it.
#[inline]
pub fn whole<T: WholeArgument>(argument: &T) -> Whole<'_, T> {
    Whole(argument, T::write_key)
}

/// It holds the function, and so needs no bound of its own, which would repeat the error.
pub struct Whole<'a, T>(&'a T, fn(&T, &mut KeyWriter));

impl<T> KeyPart for Whole<'_, T> {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        (self.1)(self.0, key);
    }
}

/// A variable that may be no [`KeyPart`]. As with a [`Probe`](super::Probe), method lookup goes from this type to
/// [`NoKeyPart`] and then to [`Unknown`], and the first whose bounds hold answers.
pub struct Variable<'a, T>(NoKeyPart<'a, T>);

/// Here a framework's folder adds a `part` method for types that it can key in another way.
pub struct NoKeyPart<'a, T>(pub(crate) Unknown<'a, T>);

pub struct Unknown<'a, T>(pub(crate) &'a T);

/// Starts the lookup.
#[inline]
pub fn variable<T>(value: &T) -> Variable<'_, T> {
    Variable(NoKeyPart(Unknown(value)))
}

impl<'a, T: KeyPart> Variable<'a, T> {
    /// For a name inside an extractor's pattern.
    #[inline]
    #[must_use]
    pub fn part(&self) -> &'a T {
        self.0.0.0
    }

    /// For a `_` argument that another macro has added.
    #[inline]
    #[must_use]
    pub fn part_or_nothing(&self) -> &'a T {
        self.part()
    }
}

impl<'a, T> Unknown<'a, T> {
    /// The call will refuse this, with the usual error.
    #[inline]
    #[must_use]
    pub fn part(&self) -> &'a T {
        self.0
    }

    #[inline]
    #[must_use]
    pub fn part_or_nothing(&self) -> &'static () {
        &()
    }
}

impl<'a, T> Deref for Variable<'a, T> {
    type Target = NoKeyPart<'a, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a, T> Deref for NoKeyPart<'a, T> {
    type Target = Unknown<'a, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
