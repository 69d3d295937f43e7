//! Patterns, binding modes and receivers.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;

use repeat_submit::{KeyPart, repeat_submit};

use crate::{Db, Order, Result, TEA, assert_refused};

/// An extractor of some framework that we know nothing of.
struct Path<T>(T);

#[tokio::test]
async fn a_pattern_that_binds_everything_is_keyed_by_its_bindings() {
    #[repeat_submit]
    async fn sum(Path((shop, id)): Path<(u8, u8)>, [a, b]: [u8; 2], &c: &u8) -> Result<u8> {
        Ok(shop + id + a + b + c)
    }

    assert_eq!(sum(Path((1, 2)), [3, 4], &5).await.unwrap(), 15);
    assert_refused(sum(Path((1, 2)), [3, 4], &5).await);
    assert!(sum(Path((1, 0)), [3, 4], &5).await.is_ok());
    assert!(sum(Path((1, 2)), [3, 0], &5).await.is_ok());
    assert!(sum(Path((1, 2)), [3, 4], &0).await.is_ok());
}

#[tokio::test]
async fn a_pattern_that_discards_is_keyed_whole() {
    #[repeat_submit]
    async fn place(
        Order { sku, .. }: Order,
        _: u8,
        (Ok(n) | Err(n)): Result<u8, u8>,
        [first, ..]: &[u8; 2],
    ) -> Result<String> {
        Ok(format!("{sku}{n}{first}"))
    }

    assert_eq!(place(TEA, 1, Ok(2), &[3, 4]).await.unwrap(), "tea23");
    assert_refused(place(TEA, 1, Ok(2), &[3, 4]).await);
    assert!(place(Order { quantity: 2, ..TEA }, 1, Ok(2), &[3, 4]).await.is_ok());
    assert!(place(TEA, 9, Ok(2), &[3, 4]).await.is_ok());
    assert!(place(TEA, 1, Err(2), &[3, 4]).await.is_ok());
    assert!(place(TEA, 1, Ok(2), &[3, 9]).await.is_ok());
}

#[tokio::test]
async fn options_can_use_the_bindings_of_any_pattern() {
    #[repeat_submit(key = [sku], scope = user, message = format!("{sku} again"), on_reject = |refusal| refusal.to_string())]
    async fn place(Order { sku, .. }: Order, &(user, _): &(u8, u8)) -> String {
        format!("{sku} placed")
    }

    assert_eq!(place(TEA, &(1, 1)).await, "tea placed");
    assert_eq!(place(Order { quantity: 2, ..TEA }, &(1, 2)).await, "tea again");
    assert_eq!(place(TEA, &(2, 1)).await, "tea placed");
}

#[tokio::test]
async fn ignoring_all_names_of_a_pattern_ignores_the_argument() {
    #[repeat_submit(ignore = [db, "id"])]
    async fn place((db, _): (Db, Db), Path((shop, id)): Path<(u8, u8)>) -> Result<u8> {
        let Db = db;
        Ok(shop + id)
    }

    assert!(place((Db, Db), Path((1, 1))).await.is_ok());
    assert_refused(place((Db, Db), Path((1, 2))).await);
}

#[tokio::test]
#[allow(clippy::toplevel_ref_arg)]
async fn binding_modes_are_kept() {
    #[repeat_submit]
    async fn join(mut name: String, ref note: String, ref mut out: String, Path(mut n): Path<u8>) -> Result<String> {
        let (note, out): (&String, &mut String) = (note, out);
        name.push('!');
        n += 1;
        out.push_str(note);
        Ok(format!("{name}{out}{n}"))
    }

    let call = |note: &str, out: &str| join("a".into(), note.into(), out.into(), Path(1));
    assert_eq!(call("b", "c").await.unwrap(), "a!cb2");
    assert_refused(call("b", "c").await);
    assert!(call("x", "c").await.is_ok() && call("b", "x").await.is_ok());
}

#[tokio::test]
async fn cfg_on_an_argument_is_obeyed() {
    #[repeat_submit]
    async fn place(#[cfg(not(test))] off: Missing, #[cfg(test)] on: u8, #[cfg(not(test))] _: Missing) -> Result<u8> {
        Ok(on)
    }

    assert!(place(1).await.is_ok() && place(2).await.is_ok());
    assert_refused(place(1).await);
}

#[tokio::test]
async fn raw_and_underscored_names_work() {
    #[repeat_submit(ignore = [r#type, "r#loop", "fn"])]
    async fn place(r#type: u8, r#loop: u8, r#fn: u8, r#ref: u8, _user: u8) -> Result<u8> {
        Ok(r#type + r#loop + r#fn + r#ref)
    }

    assert!(
        place(1, 1, 1, 1, 1).await.is_ok() && place(1, 1, 1, 2, 1).await.is_ok() && place(1, 1, 1, 1, 2).await.is_ok()
    );
    assert_refused(place(2, 2, 2, 1, 1).await);
}

#[tokio::test]
async fn generic_and_many_arguments_work() {
    #[repeat_submit]
    async fn generic<T>(a: impl KeyPart, b: &T, c: Option<impl KeyPart>) -> Result<()>
    where
        T: KeyPart + ?Sized,
    {
        _ = (a, b, c);
        Ok(())
    }

    assert!(generic(1, "a", Some(1)).await.is_ok() && generic(1, "b", Some(1)).await.is_ok());
    assert_refused(generic(1, "a", Some(1)).await);
}

#[derive(KeyPart)]
struct Account {
    id: u8,
    #[key_part(ignore)]
    balance: u8,
}

impl Account {
    const FEE: u8 = 1;

    #[repeat_submit]
    async fn deposit(&mut self, amount: u8) -> Result<u8> {
        self.balance += amount - Self::FEE;
        Ok(self.balance)
    }

    #[repeat_submit(ignore = [self])]
    async fn shared(self: Arc<Self>, n: u8) -> Result<u8> {
        Ok(self.id + n)
    }

    #[repeat_submit]
    async fn pinned(self: Pin<&mut Self>) -> Result<u8> {
        Ok(self.id)
    }

    #[repeat_submit(scope = self.id, key = [])]
    async fn close(mut self) -> Result<Self> {
        self.balance = 0;
        Ok(self)
    }
}

#[tokio::test]
async fn receivers_work_and_are_in_the_key() {
    let account = |id| Account { id, balance: 0 };
    let mut first = account(1);
    assert_eq!(first.deposit(5).await.unwrap(), 4);
    assert_refused(first.deposit(5).await);
    assert!(account(2).deposit(5).await.is_ok());

    assert!(Arc::new(account(1)).shared(1).await.is_ok());
    assert_refused(Arc::new(account(2)).shared(1).await);
    assert!(Pin::new(&mut first).pinned().await.is_ok());
    assert_eq!(first.close().await.unwrap().balance, 0);
    assert_refused(account(1).close().await);
}

#[derive(KeyPart)]
struct Noisy<'a>(&'static str, #[key_part(ignore)] &'a RefCell<Vec<&'static str>>);

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

macro_rules! twins {
    ($($(#[$attribute:meta])* $name:ident),*) => {
        impl Noisy<'_> {$(
            $(#[$attribute])*
            #[allow(clippy::unused_async, clippy::unused_self, clippy::toplevel_ref_arg)]
            async fn $name(
                self,
                _lock: Noisy<'_>,
                _: Noisy<'_>,
                (_left, _): (Noisy<'_>, Noisy<'_>),
                ref _borrowed: Noisy<'_>,
                (used, _right): (Noisy<'_>, Noisy<'_>),
            ) -> Result<usize> {
                let _local = Noisy("local", used.1);
                Ok(Noisy("temporary", used.1).0.len())
            }
        )*}
    };
}
twins!(
    plain,
    #[repeat_submit]
    guarded
);

#[tokio::test]
async fn arguments_are_dropped_in_the_same_order() {
    let log = RefCell::new(Vec::new());
    let n = |name| Noisy(name, &log);
    n("self").plain(n("a"), n("b"), (n("c"), n("d")), n("e"), (n("f"), n("g"))).await.unwrap();
    let plain = log.take();
    n("self").guarded(n("a"), n("b"), (n("c"), n("d")), n("e"), (n("f"), n("g"))).await.unwrap();
    assert_eq!(log.take(), plain);
    assert_eq!(plain.len(), 10);
}
