//! What is done to the servers, the store and the network.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use testbed::wait_until;

use super::stores::Store;
use super::{LEASE, NODES};
use crate::ledger::{Time, now};
use crate::node::{Fleet, Node};
use crate::protocol::{Function, Key, User};

/// Between faults, so that each meets calls in every state.
const CALM: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillServer,
    PauseServer,
    PauseServerPastItsLease,
    KillStore,
    PauseStore,
    CutConnections,
    LoseReplies,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::KillServer,
        Self::PauseServer,
        Self::PauseServerPastItsLease,
        Self::KillStore,
        Self::PauseStore,
        Self::CutConnections,
        Self::LoseReplies,
    ];
}

#[derive(Debug)]
pub struct Incident {
    pub fault: Fault,
    /// The server that it hit, or `None` for all of them.
    pub node: Option<usize>,
    pub from: Time,
    pub to: Time,
}

impl Incident {
    /// A long pause that never happened, and so was never reported.
    pub fn imagined_pause() -> Self {
        Self { fault: Fault::PauseServerPastItsLease, node: Some(0), from: Time::ZERO, to: LEASE * 2 }
    }
}

pub struct Stage<'a, 's> {
    pub fleet: &'a Fleet,
    pub nodes: &'a mut [Node],
    pub store: &'a mut (dyn Store + 's),
    pub rng: Rng,
}

impl Stage<'_, '_> {
    pub fn one_of_each(&mut self) -> Vec<Incident> {
        let mut faults = Fault::ALL;
        self.rng.shuffle(&mut faults);
        faults.map(|fault| self.inflict(fault)).into()
    }

    fn inflict(&mut self, fault: Fault) -> Incident {
        if matches!(fault, Fault::KillStore | Fault::PauseStore) {
            self.store.wait_until_whole();
        }
        sleep(CALM);
        let hits_a_server = matches!(fault, Fault::KillServer | Fault::PauseServer | Fault::PauseServerPastItsLease);
        let index = self.rng.usize(..NODES);
        let node = &mut self.nodes[index];
        // Whatever the clients are doing, a body is under way.
        let key = Key(Function::Lock, User::MAX, self.rng.u64(..1 << 32));
        let _witness = hits_a_server.then(|| self.fleet.begin(node, key, LEASE * 4));

        let from = now();
        match fault {
            Fault::KillServer => node.process.restart(),
            Fault::PauseServer => pause(&node.process, LEASE / 5),
            Fault::PauseServerPastItsLease => pause(&node.process, LEASE + Function::Order.window() * 3 / 2),
            Fault::KillStore => self.store.crash(),
            // Long enough for the Sentinels to replace it.
            Fault::PauseStore => pause(self.store.primary().0, LEASE * 2 / 5),
            Fault::CutConnections => self.store.primary().1.cut(),
            Fault::LoseReplies => {
                let proxy = self.store.primary().1;
                // The first bytes of a payment's owner token, and of its record.
                for value in [b"\x01R\x01", b"\x01C\x03"].repeat(3) {
                    let (lost, deadline) = (proxy.lost_replies(), now() + LEASE);
                    proxy.lose_reply_to(value);
                    // A server that has just been replaced gets no more requests.
                    wait_until("a reply is lost", || proxy.lost_replies() > lost || now() > deadline);
                }
            }
        }
        Incident { fault, node: hits_a_server.then_some(index), from, to: now() }
    }
}

fn pause(process: &testbed::Process, time: Duration) {
    process.freeze();
    sleep(time);
    process.thaw();
}
