//! Which certificates are accepted.

use repeat_submit::store::RedisStore;
use testbed::{Certificate, Redis, free_port, wait_until};

use crate::support::{check, in_full};

/// A server with a TLS port, whose certificate signs itself and is valid for one name.
struct Secured {
    redis: Redis,
    url: String,
    certificate: Certificate,
}

impl Secured {
    fn start(name: &str, arguments: &[&str]) -> Self {
        // rustls has two providers here, and does not choose.
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (certificate, port) = (Certificate::create(name), free_port().to_string());
        let Certificate { path, key, .. } = &certificate;
        let files = ["--tls-cert-file", path, "--tls-key-file", key, "--tls-ca-cert-file", path];
        let redis =
            Redis::start_with(&[&["--tls-port", &port, "--tls-auth-clients", "no"], &files[..], arguments].concat());
        Self { redis, url: format!("rediss://127.0.0.1:{port}"), certificate }
    }

    /// A Cluster of one node, which announces its IP address.
    fn cluster(name: &str) -> Self {
        let bus = free_port().to_string();
        let cluster = ["--cluster-enabled", "yes", "--cluster-port", &bus, "--tls-cluster", "yes"];
        let server = Self::start(name, &[&cluster[..], &["--cluster-announce-ip", "127.0.0.1"]].concat());
        server.redis.command(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
        wait_until("the cluster is up", || server.redis.command(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
        server
    }

    fn trusting_url(&self) -> String {
        format!("{}?ca_file={}", self.url, self.certificate.path)
    }
}

#[tokio::test]
async fn a_certificate_must_be_trusted() {
    let server = Secured::start("IP:127.0.0.1", &["--tls-protocols", "TLSv1.2"]);
    check(&server.trusting_url()).await;
    let untrusted = in_full(&RedisStore::connect(&server.url).await.unwrap_err());
    assert!(untrusted.contains("certificate"), "{untrusted}");
}

/// As on Heroku.
#[tokio::test]
async fn any_certificate_is_accepted_on_request() {
    let server = Secured::start("DNS:elsewhere.invalid", &[]);
    let wrong_name = in_full(&RedisStore::connect(server.trusting_url()).await.unwrap_err());
    assert!(wrong_name.contains("certificate"), "{wrong_name}");
    check(&format!("{}#insecure", server.url)).await;
    check(&format!("{}/1?wait_for_replica=false#insecure", server.url)).await;
}

#[tokio::test]
async fn a_cluster_whose_certificates_name_its_addresses() {
    check(&Secured::cluster("IP:127.0.0.1").trusting_url()).await;
}

/// As on Azure.
#[tokio::test]
async fn a_cluster_that_announces_addresses_and_has_a_certificate_for_its_name() {
    let server = Secured::cluster("DNS:localhost");
    check(&server.trusting_url().replace("127.0.0.1", "localhost")).await;
}

#[tokio::test]
async fn a_cluster_node_needs_a_certificate_for_its_address_or_for_the_name_in_the_url() {
    for (name, is_accepted) in [("IP:127.0.0.1", true), ("DNS:localhost", true), ("DNS:elsewhere.invalid", false)] {
        let (seed, node) = (Secured::cluster("DNS:localhost"), Secured::cluster(name));
        // The seed sends its clients to the other server, whose certificate is trusted too.
        let port = node.url.rsplit(':').next().unwrap();
        seed.redis.command(&["CONFIG", "SET", "cluster-announce-tls-port", port, "cluster-announce-port", port]);
        wait_until("the seed announces the node", || seed.redis.command(&["CLUSTER", "SLOTS"]).contains(port));
        let both = seed.certificate.folder.join("both");
        std::fs::write(&both, [&seed, &node].map(|server| std::fs::read(&server.certificate.path).unwrap()).concat())
            .unwrap();

        let url = format!("{}?ca_file={}", seed.url.replace("127.0.0.1", "localhost"), both.display());
        match RedisStore::connect(url).await {
            Ok(_) => assert!(is_accepted, "{name}"),
            Err(error) => assert!(!is_accepted && in_full(&error).contains("certificate"), "{name}: {error}"),
        }
    }
}
