//! Sends each step to the primary that owns its key's slot.
//!
//! The `redis` crate's cluster client picks connections and resends commands by itself. `WAIT` vouches for a write only
//! on the connection that made it, so we route for ourselves.

use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use redis::{ConnectionAddr, Value, cmd, from_redis_value_ref};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::RedisOptions;
use super::primary::{Location, Primary};
use super::script::{self, Action, StepResult};
use super::server::{Server, with_connect_timeout};
use crate::store::{StoreError, Ticket};

const SLOTS: u16 = 16384;
const MAX_REDIRECTS: usize = 4;
const REFRESH_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Cluster {
    seeds: Vec<Server>,
    options: RedisOptions,
    map: RwLock<Map>,
    refreshed: Mutex<Option<Instant>>,
    refreshes: AtomicUsize,
    /// The nodes that a refresh is waiting for.
    being_asked: Mutex<Vec<Weak<ConnectionAddr>>>,
    nodes_seen: AtomicU16,
}

#[derive(Default)]
struct Map {
    /// The first slot of each range, in order, and its owner.
    ranges: Vec<(u16, Arc<Node>)>,
    /// Replicas too: one of them may be all that is left of the cluster as we knew it.
    nodes: Vec<Arc<Node>>,
}

struct Node {
    /// Its number, for [`Store::shard`](crate::store::Store::shard).
    shard: u16,
    server: Server,
    primary: Arc<Primary>,
}

impl Cluster {
    /// Reads the map from `seed`, and checks every primary.
    pub(super) async fn connect(
        seed: &Server,
        seeds: &[Server],
        options: RedisOptions,
    ) -> Result<Arc<Self>, StoreError> {
        let seeds = seeds.iter().map(Server::to_cluster_seed).collect();
        let cluster = Self {
            seeds,
            options,
            map: <_>::default(),
            refreshed: None.into(),
            refreshes: 0.into(),
            being_asked: Mutex::default(),
            nodes_seen: 0.into(),
        };
        cluster.read_map(&seed.to_cluster_seed()).await?;
        let ranges = cluster.map.read().ranges.clone();
        for (_, node) in ranges {
            node.primary.check().await.map_err(|cause| format!("cluster node {}: {cause}", node.server.address()))?;
        }
        Ok(Arc::new(cluster))
    }

    pub(super) async fn run(self: &Arc<Self>, ticket: &Ticket, action: &Action) -> Result<StepResult, StoreError> {
        let (mut node, mut is_asking) = (self.owner(&ticket.key), false);
        let mut refresh_on_drop = RefreshOnDrop(Some(self));
        for _ in 0..=MAX_REDIRECTS {
            match node.primary.run(ticket, action, is_asking).await? {
                StepResult::Redirected { host, port, asking } => {
                    node = self.node(node.server.at(&host, port));
                    is_asking = asking;
                    if !asking {
                        self.refresh();
                    }
                }
                failed @ StepResult::Failed(_) => return Ok(failed),
                result => {
                    refresh_on_drop.0 = None;
                    return Ok(result);
                }
            }
        }
        Err("the Redis Cluster's nodes disagree on which of them has the key".into())
    }

    pub(super) fn shard(&self, key: &[u8; 32]) -> u16 {
        self.owner(key).shard
    }

    fn owner(&self, key: &[u8; 32]) -> Arc<Node> {
        // Our keys have no hash tag.
        let slot = crc16::State::<crc16::XMODEM>::calculate(&script::key(key)) % SLOTS;
        let ranges = &self.map.read().ranges;
        Arc::clone(&ranges[ranges.partition_point(|(first, _)| *first <= slot).saturating_sub(1)].1)
    }

    fn node(&self, server: Server) -> Arc<Node> {
        let nodes = &mut self.map.write().nodes;
        if let Some(node) = nodes.iter().find(|node| node.server.address() == server.address()) {
            return Arc::clone(node);
        }
        let primary = Primary::new(Location::Fixed(server.clone()), self.options);
        let node = Arc::new(Node { shard: self.nodes_seen.fetch_add(1, Relaxed), server, primary });
        nodes.push(Arc::clone(&node));
        node
    }

    /// Each refresh starts at another node, as any of them may be silent or out of date.
    fn refresh(self: &Arc<Self>) {
        let Ok(runtime) = Handle::try_current() else { return };
        {
            let mut refreshed = self.refreshed.lock();
            if refreshed.is_some_and(|at| at.elapsed() < REFRESH_PAUSE) {
                return;
            }
            *refreshed = Some(Instant::now());
        }
        let mut servers = self.seeds.clone();
        servers.extend(self.map.read().nodes.iter().map(|node| node.server.clone()));
        let (cluster, start) = (Arc::clone(self), self.refreshes.fetch_add(1, Relaxed) % servers.len());
        runtime.spawn(async move {
            for server in servers.iter().cycle().skip(start).take(servers.len().min(3)) {
                let Some(_turn) = cluster.turn_to_ask(server) else { continue };
                if cluster.read_map(server).await.is_ok() {
                    break;
                }
            }
        });
    }

    /// One refresh at a time asks a node, or a silent one would get a connection from each. Dropping the turn ends it.
    fn turn_to_ask(&self, server: &Server) -> Option<Arc<ConnectionAddr>> {
        let mut being_asked = self.being_asked.lock();
        being_asked.retain(|address| address.strong_count() > 0);
        if being_asked.iter().filter_map(Weak::upgrade).any(|address| *address == *server.address()) {
            return None;
        }
        let turn = Arc::new(server.address().clone());
        being_asked.push(Arc::downgrade(&turn));
        Some(turn)
    }

    async fn read_map(&self, server: &Server) -> Result<(), StoreError> {
        const UNEXPECTED: &str = "Redis gave an unexpected reply to CLUSTER SLOTS";
        let ranges: Vec<Value> = with_connect_timeout(async {
            Ok(cmd("CLUSTER").arg("SLOTS").query_async(&mut server.connect().await?).await?)
        })
        .await?;
        let mut map = Map::default();
        for range in &ranges {
            let Some([first, _last, members @ ..]) = range.as_sequence() else { return Err(UNEXPECTED.into()) };
            for (rank, member) in members.iter().enumerate() {
                let Some([host, port, ..]) = member.as_sequence() else { return Err(UNEXPECTED.into()) };
                let host: Option<String> = from_redis_value_ref(host)?;
                let node = self.node(server.at(&host.unwrap_or_default(), from_redis_value_ref(port)?));
                if rank == 0 {
                    map.ranges.push((from_redis_value_ref(first)?, Arc::clone(&node)));
                }
                if !map.nodes.iter().any(|known| Arc::ptr_eq(known, &node)) {
                    map.nodes.push(node);
                }
            }
        }
        if map.ranges.is_empty() {
            return Err("the Redis Cluster has no slots assigned".into());
        }
        map.ranges.sort_by_key(|(first, _)| *first);
        *self.map.write() = map;
        Ok(())
    }
}

/// Refreshes the map after a step that failed, or that was given up because its node is silent.
struct RefreshOnDrop<'a>(Option<&'a Arc<Cluster>>);

impl Drop for RefreshOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(cluster) = self.0 {
            cluster.refresh();
        }
    }
}
