//! The SQL stores, against real databases.
use repeat_submit::store::{SqlStore, conformance};
#[tokio::test]
async fn pg() {
    conformance::check(SqlStore::<sqlx::Postgres>::connect(&testbed::shared::postgres_url()).await.unwrap()).await
}
#[tokio::test]
async fn my() {
    conformance::check(SqlStore::<sqlx::MySql>::connect(&testbed::shared::mysql_url()).await.unwrap()).await
}
#[tokio::test]
async fn lite() {
    conformance::check(SqlStore::<sqlx::Sqlite>::connect("sqlite::memory:").await.unwrap()).await
}
