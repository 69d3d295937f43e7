//! The stores on their oldest drivers, in a build that has no TLS.

use repeat_submit::store::{RedisStore, SqlStore, conformance};
use repeat_submit::{ConnectError, Guard};
use sqlx::{MySql, Pool, Postgres, Sqlite};
use testbed::{Certificate, MariaDb, Redis};

#[track_caller]
fn assert_names<T: std::fmt::Debug>(feature: &str, result: Result<T, ConnectError>) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(&format!("`{feature}`")), "{error}");
}

/// Checks each way to reach a server that offers TLS. `required` and `disabled` are values of `sslmode`.
async fn never_falls_back_to_plain_text<DB: repeat_submit::store::SqlDatabase>(
    url: &str,
    required: &str,
    disabled: &str,
) {
    let feature = "tls-rustls-ring-native-roots";
    for url in [url, &format!("{url}?sslmode={required}")] {
        assert_names(feature, Guard::connect(url).await);
        assert_names(feature, SqlStore::new(Pool::<DB>::connect_lazy(url).unwrap()).await);
        let lazy = Guard::builder().connect_lazy(url).unwrap().check().await.unwrap_err();
        assert!(format!("{lazy:?}").contains(feature), "{lazy:?}");
    }
    Guard::connect(format!("{url}?sslmode={disabled}")).await.unwrap().check().await.unwrap();
}

#[tokio::test]
async fn postgres_without_tls() {
    let server = testbed::Postgres::start();
    conformance::check(SqlStore::<Postgres>::connect(&server.url()).await.unwrap()).await;
}

#[tokio::test]
async fn postgres_that_offers_tls() {
    let certificate = Certificate::create("IP:127.0.0.1");
    let files = [format!("--ssl_cert_file={}", certificate.path), format!("--ssl_key_file={}", certificate.key)];
    let server = testbed::Postgres::start_with(&["--ssl=on", &files[0], &files[1]]);
    never_falls_back_to_plain_text::<Postgres>(&server.url(), "require", "disable").await;

    let by_address = format!("{}?hostaddr=127.0.0.1", server.url().replace("127.0.0.1", "unused.invalid"));
    assert_names("tls-native-tls", Guard::connect(by_address).await);
}

#[tokio::test]
async fn mariadb_without_tls() {
    let server = MariaDb::start_with(&["--skip-ssl"]);
    conformance::check(SqlStore::<MySql>::connect(&server.url()).await.unwrap()).await;
}

#[tokio::test]
async fn mariadb_that_offers_tls() {
    let certificate = Certificate::create("IP:127.0.0.1");
    let files = [format!("--ssl-cert={}", certificate.path), format!("--ssl-key={}", certificate.key)];
    let server = MariaDb::start_with(&[&files[0], &files[1]]);
    never_falls_back_to_plain_text::<MySql>(&server.url(), "required", "disabled").await;
}

#[tokio::test]
async fn a_server_that_is_down_is_named_as_the_cause() {
    let url = format!("postgres://postgres@127.0.0.1:{}", testbed::free_port());
    let pool = sqlx::pool::PoolOptions::<Postgres>::new().acquire_timeout(std::time::Duration::from_millis(500));
    let error = SqlStore::new(pool.connect_lazy(&url).unwrap()).await.unwrap_err().to_string();
    assert!(error.contains("Connection refused"), "{error}");
}

/// MySQL blocks a host after 100 of these in a row.
#[tokio::test]
async fn trying_again_interrupts_no_further_handshake() {
    let server = MariaDb::start_with(&["--skip-ssl"]);
    let wrong_password = server.url().replace("root@", "root:wrong@");
    let count = |name| -> u32 {
        server.sql(&format!("SHOW GLOBAL STATUS LIKE '{name}'")).split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    for _ in 0..5 {
        Guard::connect(&wrong_password).await.unwrap_err();
    }
    assert_eq!(count("Aborted_connects") - count("Access_denied_errors"), 1);
}

#[tokio::test]
async fn redis() {
    let server = Redis::start();
    conformance::check(RedisStore::connect(server.url()).await.unwrap()).await;

    let url = server.url().replace("redis:", "rediss:");
    assert_names("tokio-rustls-comp", Guard::connect(&url).await);
    assert_names("tokio-rustls-comp", Guard::builder().connect_lazy(&url));
}

/// A program can link only one SQLite.
#[tokio::test]
async fn sqlite_beside_sqlx_0_8() {
    let folder = testbed::Folder::create();
    let url = format!("sqlite:{}", folder.join("shop.db").display());
    conformance::check(SqlStore::<Sqlite>::connect(&url).await.unwrap()).await;

    let pool = sqlx_0_8::SqlitePool::connect(&url).await.unwrap();
    let rows: i64 = sqlx_0_8::query_scalar("SELECT count(*) FROM repeat_submit").fetch_one(&pool).await.unwrap();
    assert!(rows > 0);
}
