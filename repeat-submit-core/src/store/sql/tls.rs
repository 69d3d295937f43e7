//! Keeps a connection from being plain merely because the build has no TLS.
//!
//! By default sqlx uses TLS if the server offers it. If sqlx was built without TLS, it connects in plain text and says
//! nothing. It cannot tell us what the server offered either, so each dialect asks the server itself.

use sqlx::{Connection, Error};

use super::dialect::{Dialect, Options};

const MISSING: &str = "the connection to this database should use TLS, but this build has none. Add one of these \
    features to `repeat-submit`: `tls-rustls-ring-native-roots`, `tls-rustls-ring-webpki`, `tls-rustls-aws-lc-rs`, \
    `tls-rustls-aws-lc-rs-native-roots` or `tls-native-tls`. To connect in plain text instead, set `sslmode` to \
    `disable` on PostgreSQL or `disabled` on MySQL";

/// Fails if `options` would use TLS with their server, and sqlx cannot.
pub(super) async fn check<DB: Dialect>(options: &Options<DB>) -> Result<(), Error> {
    // Without a feature of ours sqlx may still have TLS, from the application's. Only a connection shows that.
    if !cfg!(feature = "_sqlx-tls")
        && let Some(required) = DB::require_offered_tls(options).await?
    {
        DB::Connection::connect_with(&required).await?.close().await?;
    }
    Ok(())
}

/// Replaces sqlx's complaint that it has no TLS with one that names the features to add.
pub(super) fn explain(error: Error) -> Error {
    match error {
        Error::Tls(cause) if cause.to_string().contains("without TLS support") => Error::Configuration(MISSING.into()),
        error => error,
    }
}
