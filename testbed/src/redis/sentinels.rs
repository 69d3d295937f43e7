use super::Redis;
use crate::wait_until;

/// A Redis primary and its replicas, watched by three Sentinels that fail over after a second's silence.
pub struct Sentinels {
    /// The data servers. The first one starts as the primary.
    pub servers: Vec<Redis>,
    /// The Sentinels.
    pub sentinels: Vec<Redis>,
}

impl Sentinels {
    /// The name under which the Sentinels know the primary.
    pub const SERVICE: &str = "main";

    /// Starts a primary with `replicas` replicas, and waits until a failover would work.
    #[must_use]
    pub fn start(replicas: usize) -> Self {
        let mut servers = vec![Redis::start()];
        for _ in 0..replicas {
            servers.push(servers[0].replica());
        }
        let port = servers[0].port();
        Self::watch(servers, port)
    }

    /// Starts Sentinels for `servers`, whose primary they reach on `port`.
    #[must_use]
    pub fn watch(servers: Vec<Redis>, port: u16) -> Self {
        let service = Self::SERVICE;
        let configuration = format!(
            "sentinel monitor {service} 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds {service} 1000\n\
             sentinel failover-timeout {service} 3000\n"
        );
        let sentinels: Vec<_> = (0..3).map(|_| Redis::configured(&configuration, &["--sentinel"])).collect();
        let complete = format!("slaves={},sentinels=3", servers.len() - 1);
        wait_until("the Sentinels know each other and the replicas", || {
            sentinels.iter().all(|sentinel| sentinel.command(&["INFO", "sentinel"]).contains(&complete))
        });
        Self { servers, sentinels }
    }

    /// The port of the primary, according to the first Sentinel.
    #[must_use]
    pub fn primary_port(&self) -> u16 {
        let address = self.sentinels[0].command(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::SERVICE]);
        address.lines().last().and_then(|port| port.parse().ok()).expect("a host and a port")
    }

    /// The primary, according to the first Sentinel.
    pub fn primary(&mut self) -> &mut Redis {
        let port = self.primary_port();
        self.servers.iter_mut().find(|server| server.port() == port).expect("the primary is one of the servers")
    }

    /// The Sentinels' addresses, each as `127.0.0.1:port`.
    #[must_use]
    pub fn addresses(&self) -> Vec<String> {
        self.sentinels.iter().map(Redis::address).collect()
    }
}
