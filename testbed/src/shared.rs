//! The servers that all tests share. Use a namespace or a table of your own on them, and do them no harm.

/// The environment variable that holds [`redis_url`].
pub const REDIS: &str = "TESTBED_REDIS_URL";
/// The environment variable that holds [`postgres_url`].
pub const POSTGRES: &str = "TESTBED_POSTGRES_URL";
/// The environment variable that holds [`mysql_url`].
pub const MYSQL: &str = "TESTBED_MYSQL_URL";

/// The URL of the shared Redis.
#[must_use]
pub fn redis_url() -> String {
    url(REDIS)
}

/// The URL of the shared PostgreSQL.
#[must_use]
pub fn postgres_url() -> String {
    url(POSTGRES)
}

/// The URL of the shared MariaDB or MySQL.
#[must_use]
pub fn mysql_url() -> String {
    url(MYSQL)
}

/// A name that no other test and no earlier run has used, fit for a namespace or a table.
#[must_use]
pub fn unique_name() -> String {
    format!("test_{:016x}", fastrand::u64(..))
}

fn url(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: run the tests with scripts/test, which starts the servers"))
}
