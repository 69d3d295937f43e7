//! An application in which rustls has two providers, and which has not chosen one.

use repeat_submit::Guard;
use rustls::crypto::CryptoProvider;
use testbed::Redis;

#[tokio::test]
async fn tls_is_an_error_that_names_the_fix_and_nothing_is_installed() {
    let server = Redis::start();
    let error = Guard::connect(server.url().replace("redis:", "rediss:")).await.unwrap_err().to_string();
    assert!(error.contains("CryptoProvider::install_default"), "{error}");
    assert!(CryptoProvider::get_default().is_none());
}
