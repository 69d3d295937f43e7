//! Keeps a connection from being plain merely because the build has no TLS.
//!
//! By default sqlx uses TLS if the server offers it. If sqlx was built without TLS, it connects in plain text and says
//! nothing. It cannot tell us what the server offered either, so each dialect asks the server itself.

use sqlx::Error;

use super::dialect::{Dialect, Options};

const MISSING: &str = "the connection to this database should use TLS, but this build has none. Add one of these \
    features to `repeat-submit`: `tls-rustls-ring-native-roots`, `tls-rustls-ring-webpki`, `tls-rustls-aws-lc-rs`, \
    `tls-rustls-aws-lc-rs-native-roots` or `tls-native-tls`. To connect in plain text instead, set `sslmode` to \
    `disable` on PostgreSQL or `disabled` on MySQL";

/// Fails if `options` would use TLS with their server, and sqlx cannot. It sends no credentials.
pub(super) async fn check<DB: Dialect>(options: &Options<DB>) -> Result<(), Error> {
    // Not a `cfg` of ours, because the application may have turned on one of sqlx's features directly.
    if !sqlx_core::net::tls::available() && DB::would_use_tls(options).await? {
        return Err(Error::Configuration(MISSING.into()));
    }
    Ok(())
}
