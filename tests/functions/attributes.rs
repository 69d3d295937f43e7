//! Beside other attributes, and under `#[async_trait]`, which expands first.

use std::rc::Rc;

use async_trait::async_trait;
use repeat_submit::{Guard, repeat_submit};

use crate::{Db, Order, Result, TEA, assert_refused};

struct Json<T>(T);

#[async_trait]
trait Orders: Sync {
    async fn place(&self, db: &Db, order: Json<Order>, count: u32, note: u8) -> Result<u32>;

    async fn partly(&self, order: Order, pair: &(u8, u8)) -> Result<&'static str>;

    async fn traced(&self, order: Json<Order>, db: Db) -> Result<u32>;

    #[repeat_submit(ignore = [self], on_reject = |_| ())]
    async fn provided(&self, runs: &mut u8) {
        *runs += 1;
    }
}

struct Shop {
    guard: Guard,
    fee: u32,
}

#[async_trait]
impl Orders for Shop {
    #[repeat_submit(guard = self.guard, ignore = [self, db], message = self.fee)]
    async fn place(&self, db: &Db, Json(order): Json<Order>, mut count: u32, _: u8) -> Result<u32> {
        let Db = db;
        count += order.quantity;
        Ok(count + self.fee)
    }

    #[repeat_submit(guard = &self.guard, ignore = [self], scope = (sku, first))]
    async fn partly(&self, Order { sku, .. }: Order, (first, _): &(u8, u8)) -> Result<&'static str> {
        Ok(sku)
    }

    #[tracing::instrument(skip_all)]
    #[repeat_submit(ignore = [self, _db])]
    async fn traced(&self, Json(order): Json<Order>, _db: Db) -> Result<u32> {
        Ok(order.quantity)
    }
}

fn shop() -> Box<dyn Orders> {
    Box::new(Shop { guard: Guard::memory(), fee: 10 })
}

#[tokio::test]
async fn options_see_self_and_the_original_patterns() {
    let shop = shop();
    assert_eq!(shop.place(&Db, Json(TEA), 1, 1).await.unwrap(), 12);
    assert_eq!(shop.place(&Db, Json(TEA), 1, 1).await.unwrap_err().to_string(), "10");
    assert!(shop.place(&Db, Json(Order { quantity: 2, ..TEA }), 1, 1).await.is_ok());
    assert!(shop.place(&Db, Json(TEA), 1, 2).await.is_ok());

    assert_eq!(shop.partly(TEA, &(1, 1)).await.unwrap(), "tea");
    assert_refused(shop.partly(TEA, &(1, 1)).await);
    assert!(shop.partly(TEA, &(1, 2)).await.is_ok());
    assert!(shop.partly(Order { quantity: 2, ..TEA }, &(1, 1)).await.is_ok());
}

#[tokio::test]
async fn another_attribute_may_come_between() {
    assert!(shop().traced(Json(TEA), Db).await.is_ok());
    assert_refused(shop().traced(Json(TEA), Db).await);
}

#[tokio::test]
async fn a_provided_method_is_guarded() {
    let (mut first, mut second) = (0, 0);
    shop().provided(&mut first).await;
    shop().provided(&mut second).await;
    assert_eq!((first, second), (1, 0));
}

#[tokio::test]
async fn the_future_need_not_be_send() {
    #[async_trait(?Send)]
    trait Local {
        #[repeat_submit(ignore = [self])]
        async fn place(&self, n: Rc<u8>) -> Result<Rc<u8>> {
            tokio::task::yield_now().await;
            Ok(n)
        }
    }

    impl Local for Db {}

    assert!(Db.place(Rc::new(1)).await.is_ok());
    assert_refused(Db.place(Rc::new(1)).await);
}

#[tokio::test]
async fn other_attributes_work_in_either_order() {
    /// Documented.
    #[tracing::instrument(skip(note), err)]
    #[repeat_submit(ignore = [note])]
    async fn outside(n: u8, note: &str) -> Result<usize> {
        Ok(note.len() + usize::from(n))
    }

    #[repeat_submit(ignore = [note])]
    /// Documented.
    #[tracing::instrument(skip(note), err)]
    #[inline]
    async fn inside(n: u8, note: &str) -> Result<usize> {
        Ok(note.len() + usize::from(n))
    }

    assert!(outside(1, "a").await.is_ok() && inside(1, "a").await.is_ok());
    assert_refused(outside(1, "b").await);
    assert_refused(inside(1, "b").await);
}
