//! The SQL stores, `claim_in` and `transaction`, against real databases.

/// Runs each test on each of the databases, in an empty one of its own.
macro_rules! on {
    ([$($engine:ident),*]: $tests:tt) => { $(on!($engine: $tests);)* };
    (postgres: $tests:tt) => { on!(postgres, sqlx::Postgres, $tests); };
    (mysql: $tests:tt) => { on!(mysql, sqlx::MySql, $tests); };
    (sqlite: $tests:tt) => { on!(sqlite, sqlx::Sqlite, $tests); };
    ($module:ident, $engine:ty, [$($test:ident),* $(,)?]) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() {
                let db = crate::support::Db::<$engine>::create().await;
                tokio::time::timeout(testbed::PATIENCE * 2, super::$test(&db)).await.expect("the test hangs");
                db.remove().await;
            }
        )*}
    };
}

mod claim_in;
mod connect;
mod drivers;
mod handover;
mod independence;
mod isolation;
mod kills;
mod locks;
mod logs;
mod long_writes;
mod modes;
mod operating;
mod outages;
mod pooler;
mod recipes;
mod stalls;
mod store;
mod support;
mod tls;
mod transaction;
