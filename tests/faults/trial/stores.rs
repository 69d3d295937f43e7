//! The stores on trial, each behind a proxy.

use testbed::{Postgres, Process, Proxy, Redis, Sentinels, wait_until};

pub trait Store {
    fn name(&self) -> &'static str;

    fn url(&self) -> String;

    /// The server that takes writes, and the proxy before it.
    fn primary(&mut self) -> (&mut Process, &Proxy);

    /// Waits until the store can bear the loss of its primary.
    fn wait_until_whole(&mut self) {}

    /// Kills the primary, and returns once a server has taken over.
    fn crash(&mut self);
}

pub struct Database {
    server: Postgres,
    proxy: (Proxy, String),
}

impl Database {
    pub fn start() -> Self {
        let server = Postgres::start();
        Self { proxy: Proxy::before(&server.url()), server }
    }
}

impl Store for Database {
    fn name(&self) -> &'static str {
        "PostgreSQL"
    }

    fn url(&self) -> String {
        self.proxy.1.clone()
    }

    fn primary(&mut self) -> (&mut Process, &Proxy) {
        (&mut self.server, &self.proxy.0)
    }

    fn crash(&mut self) {
        self.server.restart();
    }
}

/// A Redis primary with two replicas and no persistence. The Sentinels know each server by its proxy's port.
pub struct Replicated {
    set: Sentinels,
    proxies: Vec<Proxy>,
}

impl Replicated {
    pub fn start() -> Self {
        let servers = vec![Redis::start(), Redis::start(), Redis::start()];
        let proxies: Vec<_> = servers.iter().map(|server| Proxy::start(server.port())).collect();
        for (index, (server, proxy)) in servers.iter().zip(&proxies).enumerate() {
            server.command(&["CONFIG", "SET", "replica-announce-port", &proxy.port().to_string()]);
            if index > 0 {
                server.command(&["REPLICAOF", "127.0.0.1", &proxies[0].port().to_string()]);
            }
            server.command(&["CONFIG", "REWRITE"]);
        }
        wait_until("the replicas are in step", || has_both_replicas(&servers[0]));
        Self { set: Sentinels::watch(servers, proxies[0].port()), proxies }
    }

    fn primary_index(&self) -> usize {
        let port = self.set.primary_port();
        self.proxies.iter().position(|proxy| proxy.port() == port).unwrap()
    }
}

fn has_both_replicas(primary: &Redis) -> bool {
    primary.command(&["INFO", "replication"]).matches("state=online").count() == 2
}

impl Store for Replicated {
    fn name(&self) -> &'static str {
        "Redis with Sentinel"
    }

    fn url(&self) -> String {
        format!("redis+sentinel://{}/{}", self.set.addresses().join(","), Sentinels::SERVICE)
    }

    fn primary(&mut self) -> (&mut Process, &Proxy) {
        let index = self.primary_index();
        (&mut self.set.servers[index], &self.proxies[index])
    }

    fn wait_until_whole(&mut self) {
        wait_until("the primary has both replicas", || has_both_replicas(&self.set.servers[self.primary_index()]));
    }

    fn crash(&mut self) {
        let index = self.primary_index();
        self.set.servers[index].kill();
        // Were it back before it is replaced, it would be an empty primary, and its replicas would copy that.
        let address = format!("address=127.0.0.1:{},", self.proxies[index].port());
        wait_until("the Sentinels have replaced the primary", || {
            self.set.sentinels.iter().all(|sentinel| !sentinel.command(&["INFO", "sentinel"]).contains(&address))
        });
        self.set.servers[index].restart();
    }
}
