//! The `Store` contract, on every kind of deployment.

use repeat_submit::store::{RedisStore, conformance};
use testbed::{Cluster, Redis, Sentinels};

async fn check(url: &str) {
    conformance::check(RedisStore::connect(url).await.unwrap()).await;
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
async fn sentinels() {
    let set = Sentinels::start(1);
    check(&format!("redis+sentinel://{}/{}", set.addresses().join(","), Sentinels::SERVICE)).await;
}

#[tokio::test]
async fn a_cluster_found_through_one_node() {
    let cluster = Cluster::start(0);
    check(&cluster.nodes[0].url()).await;
}
