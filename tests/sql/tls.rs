//! With a TLS feature on, the store's connections are encrypted. `tests/floors/stores` covers a build without one.

use repeat_submit::Guard;
use testbed::{Certificate, MariaDb, Postgres};

/// Checks a server that turns away plain connections. `verify` is the `sslmode` that checks its certificate.
async fn check(url: &str, verify: &str, certificate_option: &str, certificate: &Certificate) {
    Guard::connect(url).await.unwrap().check().await.unwrap();

    let untrusted = Guard::connect(format!("{url}?sslmode={verify}")).await.unwrap_err();
    assert!(untrusted.to_string().contains("certificate"), "{untrusted}");
    let trusted = format!("{url}?sslmode={verify}&{certificate_option}={}", certificate.path);
    Guard::connect(trusted).await.unwrap().check().await.unwrap();
}

#[tokio::test]
async fn postgres() {
    let certificate = Certificate::create("IP:127.0.0.1");
    let rules = certificate.folder.join("rules");
    std::fs::write(&rules, "hostssl all all 127.0.0.1/32 trust").unwrap();
    let server = Postgres::start_with(&[
        "--ssl=on",
        &format!("--ssl_cert_file={}", certificate.path),
        &format!("--ssl_key_file={}", certificate.key),
        &format!("--hba_file={}", rules.display()),
    ]);
    check(&server.url(), "verify-full", "sslrootcert", &certificate).await;
}

#[tokio::test]
async fn mariadb() {
    let certificate = Certificate::create("IP:127.0.0.1");
    let server =
        MariaDb::start_with(&[&format!("--ssl-cert={}", certificate.path), &format!("--ssl-key={}", certificate.key)]);
    server.sql("SET GLOBAL require_secure_transport = ON");
    check(&server.url(), "verify_identity", "sslca", &certificate).await;
}
