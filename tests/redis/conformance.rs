//! The `Store` contract, on every kind of deployment.

use std::process::Command;

use repeat_submit::store::{RedisOptions, RedisStore, conformance};
use testbed::{Cluster, Folder, Redis, Sentinels, free_port, wait_until};

use crate::support::{in_full, sentinel_url, store};

async fn check(url: &str) {
    conformance::check(store(url).await).await;
}

#[tokio::test]
async fn one_server() {
    let redis = Redis::start();
    check(&redis.url()).await;
}

#[tokio::test]
async fn a_primary_with_a_replica() {
    let redis = Redis::start();
    let _replica = redis.replica();
    check(&redis.url()).await;
}

#[tokio::test]
async fn a_password_and_a_database() {
    let redis = Redis::start_with(&["--requirepass", "p@ss/w,rd"]);
    check(&format!("redis://:p@ss%2Fw,rd@{}/3", redis.address())).await;
    assert_eq!(redis.command(&["DBSIZE"]), "0");
    assert_ne!(redis.command(&["-n", "3", "DBSIZE"]), "0");
}

#[tokio::test]
async fn a_user_with_only_the_documented_permissions() {
    let manual = include_str!("../../docs/redis.md");
    let rule = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let redis = Redis::start_with(&["--requirepass", "admin"]);
    let _replica = redis.replica();
    assert_eq!(redis.command(&rule.split(' ').collect::<Vec<_>>()), "OK");
    check(&format!("redis://shop:password@{}/1", redis.address())).await;
}

#[tokio::test]
async fn a_unix_socket() {
    let folder = Folder::create();
    let socket = folder.join("redis.sock");
    let _redis = Redis::start_with(&["--unixsocket", socket.to_str().unwrap()]);
    check(&format!("redis+unix://{}?db=1", socket.display())).await;
}

#[tokio::test]
async fn the_applications_client() {
    let redis = Redis::start_with(&["--requirepass", "secret"]);
    let client = redis::Client::open(format!("{}?protocol=resp3", redis.url())).unwrap();
    conformance::check(RedisStore::from_client(&client, RedisOptions::new()).await.unwrap()).await;
}

#[tokio::test]
async fn sentinels_one_of_which_is_silent() {
    let set = Sentinels::start(1);
    set.sentinels[0].freeze();
    check(&sentinel_url(&set)).await;
}

#[tokio::test]
async fn sentinels_with_credentials_of_their_own() {
    let set = Sentinels::start(0);
    for sentinel in &set.sentinels {
        sentinel.command(&["SENTINEL", "SET", Sentinels::SERVICE, "auth-pass", "data"]);
        sentinel.command(&["ACL", "SETUSER", "watcher", "on", ">watch", "+@all"]);
    }
    set.servers[0].command(&["CONFIG", "SET", "requirepass", "data"]);
    let url = sentinel_url(&set).replace("://", "://:data@");
    check(&format!("{url}/2?sentinel_username=watcher&sentinel_password=watch")).await;
    assert_ne!(set.servers[0].command(&["-a", "data", "-n", "2", "DBSIZE"]), "0");

    let unknown = RedisStore::connect(sentinel_url(&set).replace(Sentinels::SERVICE, "other")).await.unwrap_err();
    assert!(unknown.to_string().contains("No such master"), "{unknown}");
    let plain = RedisStore::connect(set.sentinels[0].url()).await.unwrap_err();
    assert!(plain.to_string().contains("redis+sentinel://"), "{plain}");
}

#[tokio::test]
async fn a_cluster() {
    let cluster = Cluster::start(0);
    check(&cluster.nodes[0].url()).await;
    check(&format!("redis://127.0.0.1:{},{}", free_port(), cluster.addresses().join(","))).await;
    for node in &cluster.nodes {
        assert_ne!(node.command(&["DBSIZE"]), "0");
        assert!(!node.command(&["INFO", "errorstats"]).contains("MOVED"), "a step went to the wrong node");
    }

    cluster.nodes[2].command(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    let error = RedisStore::connect(cluster.nodes[0].url()).await.unwrap_err().to_string();
    assert!(error.contains("allkeys-lru") && error.contains(&cluster.nodes[2].address()), "{error}");
}

/// A server with a TLS port, whose certificate signs itself.
struct Secured {
    redis: Redis,
    url: String,
    certificate: String,
    _folder: Folder,
}

impl Secured {
    fn start(arguments: &[&str]) -> Self {
        let (folder, port) = (Folder::create(), free_port().to_string());
        let [certificate, key] = ["certificate", "key"].map(|name| folder.join(name).display().to_string());
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                       -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        let made =
            Command::new("openssl").args(request.split(' ')).args(["-out", &certificate, "-keyout", &key]).output();
        assert!(made.unwrap().status.success());
        let files = ["--tls-cert-file", &certificate, "--tls-key-file", &key, "--tls-ca-cert-file", &certificate];
        let redis =
            Redis::start_with(&[&["--tls-port", &port, "--tls-auth-clients", "no"], &files[..], arguments].concat());
        Self { redis, url: format!("rediss://127.0.0.1:{port}"), certificate, _folder: folder }
    }

    fn trusting_url(&self) -> String {
        format!("{}?ca_file={}", self.url, self.certificate)
    }
}

#[tokio::test]
async fn tls() {
    let server = Secured::start(&["--tls-protocols", "TLSv1.2"]);
    check(&server.trusting_url()).await;
    let untrusted = in_full(&RedisStore::connect(&server.url).await.unwrap_err());
    assert!(untrusted.contains("certificate"), "{untrusted}");
}

#[tokio::test]
async fn a_cluster_over_tls() {
    let bus = free_port().to_string();
    let server = Secured::start(&["--cluster-enabled", "yes", "--cluster-port", &bus, "--tls-cluster", "yes"]);
    server.redis.command(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    wait_until("the cluster is up", || server.redis.command(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
    check(&server.trusting_url()).await;
}
