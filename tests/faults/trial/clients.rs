//! Clients that double-click, give up and retry.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use testbed::wait_until;

use super::{CLIENTS, LEASE};
use crate::node::Connection;
use crate::protocol::{Call, Function, Key, Reply, Request};

const USERS: u8 = 4;
const TRIES: usize = 4;
/// Longer than the guard's timeout.
const PATIENCE: Duration = Duration::from_millis(1500);
/// How long a client avoids a server that did not answer.
const GRUDGE: Duration = Duration::from_secs(2);

pub struct Traffic {
    pub ports: Vec<u16>,
    /// How many calls have been answered.
    pub calls: AtomicU64,
    pub stop: AtomicBool,
}

impl Traffic {
    /// Submits until told to stop, and returns every call with its reply.
    pub fn client(&self, seed: u64) -> Vec<(Call, Reply)> {
        let (mut client, mut log) = (Client::new(&self.ports, seed), Vec::new());
        while !self.stop.load(Relaxed) {
            let key = self.choose_key(&mut client.rng);
            for _ in 0..TRIES {
                let (call, patience) = plan(key, &mut client.rng);
                let reply = client.call(call, patience);
                self.calls.fetch_add((reply != Reply::None).into(), Relaxed);
                log.push((call, reply));
                if matches!(reply, Reply::Receipt(_) | Reply::Completed | Reply::Interrupted) {
                    break;
                }
                thread::sleep(Duration::from_millis(client.rng.u64(..10)));
            }
        }
        log
    }

    /// The clients draw from few keys, so most calls race. Locks and orders recur, and payments are ever new.
    fn choose_key(&self, rng: &mut Rng) -> Key {
        let user = rng.u8(..USERS);
        match rng.u8(..10) {
            0 => Key(Function::Lock, user, rng.u64(..8)),
            1..4 => Key(Function::Order, user, rng.u64(..25)),
            _ => Key(Function::Pay, user, self.calls.load(Relaxed) / 50 + rng.u64(..4)),
        }
    }

    /// Stops the clients, also when the trial panics.
    pub fn stop_on_drop(&self) -> impl Drop {
        struct Stop<'a>(&'a AtomicBool);

        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        Stop(&self.stop)
    }

    /// Makes one more call for each key of `calls`, with a body that fails, and so leaves the key free.
    pub fn call_every_key(&self, calls: &[(Call, Reply)]) -> Vec<(Call, Reply)> {
        let keys: Vec<_> = calls.iter().map(|(call, _)| call.key).collect::<HashSet<_>>().into_iter().collect();
        let sweep = |seed, keys: &[Key]| {
            let mut client = Client::new(&self.ports, seed);
            let call = |&key| {
                let (call, mut reply) = (Call { fails: true, ..Call::new(key) }, Reply::None);
                // The same server again, since another might meet the claim of a try that timed out.
                let node = client.rng.usize(..self.ports.len());
                wait_until("the store answers", || {
                    reply = client.call_node(node, call, testbed::PATIENCE).unwrap();
                    reply != Reply::Unavailable
                });
                (call, reply)
            };
            keys.iter().map(call).collect::<Vec<_>>()
        };
        thread::scope(|threads| {
            let shares = (0..).zip(keys.chunks(keys.len().div_ceil(CLIENTS.try_into().unwrap())));
            let sweeps: Vec<_> = shares.map(|(seed, keys)| threads.spawn(move || sweep(seed, keys))).collect();
            sweeps.into_iter().flat_map(|sweep| sweep.join().unwrap()).collect()
        })
    }
}

/// A call, and how long its client waits for the reply.
fn plan(key: Key, rng: &mut Rng) -> (Call, Duration) {
    let body = if rng.u16(..2000) == 0 { LEASE * 6 / 5 } else { Duration::from_millis(rng.u64(..10)) };
    let call = Call { body_ms: body.as_millis().try_into().unwrap(), fails: rng.u8(..10) == 0, ..Call::new(key) };
    (call, if rng.u8(..100) == 0 { Duration::from_millis(1) } else { body + PATIENCE })
}

struct Client<'a> {
    ports: &'a [u16],
    connections: Vec<Option<Connection>>,
    avoided: Option<(usize, Instant)>,
    rng: Rng,
}

impl<'a> Client<'a> {
    fn new(ports: &'a [u16], seed: u64) -> Self {
        Self { ports, connections: ports.iter().map(|_| None).collect(), avoided: None, rng: Rng::with_seed(seed) }
    }

    fn call(&mut self, call: Call, patience: Duration) -> Reply {
        let mut node = self.rng.usize(..self.ports.len());
        if self.avoided.is_some_and(|(avoided, since)| avoided == node && since.elapsed() < GRUDGE) {
            node = (node + 1) % self.ports.len();
        }
        self.call_node(node, call, patience).unwrap_or_else(|_| {
            if patience >= PATIENCE {
                self.avoided = Some((node, Instant::now()));
            }
            Reply::None
        })
    }

    /// Closes the connection if there is no reply.
    fn call_node(&mut self, node: usize, call: Call, patience: Duration) -> std::io::Result<Reply> {
        let mut connection = self.connections[node].take().map_or_else(|| Connection::open(self.ports[node]), Ok)?;
        connection.send(&Request::Call(call))?;
        let reply = connection.receive(patience)?;
        self.connections[node] = Some(connection);
        Ok(reply)
    }
}
