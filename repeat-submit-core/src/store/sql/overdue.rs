//! Keeps running calls from losing their keys while an SQLite file is locked.
//!
//! SQLite has one writer, so a long transaction keeps out every renewal, and leases expire although their calls are
//! running. Whoever writes first afterwards could take those keys. So a store whose renewals are held up announces that
//! outside the database, with a shared lock on an empty file beside it. While anybody holds that lock, no store claims
//! or sweeps. It is given up once the leases are extended, and the operating system releases it if the process dies.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::dialect::Dialect;
use super::link::{Links, Source};
use super::upsert::{Answer, Upsert};
use crate::observe;
use crate::store::runtime::BACKGROUND;

/// A shorter wait is the ordinary taking of turns between processes.
const OVERDUE_AFTER: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_millis(5);
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Overdue<DB: Dialect> {
    lock_file: PathBuf,
    links: Links<DB>,
    /// Renewals and completions that did not get through. They stay after their callers have given up.
    held_up: Mutex<HashMap<[u8; 32], Upsert>>,
    noted: Arc<Notify>,
}

impl<DB: Dialect> Overdue<DB> {
    /// Returns `None` unless the database is a file.
    pub(super) fn start(source: &Arc<Source<DB>>) -> Option<Arc<Self>> {
        let file = Some(&source.place.database).filter(|file| DB::EMBEDDED && !file.is_empty())?;
        let overdue = Arc::new(Self {
            lock_file: format!("{file}-leases").into(),
            links: Links::new(source, 1),
            held_up: Mutex::default(),
            noted: Arc::default(),
        });
        BACKGROUND.spawn(Self::keep_extending(Arc::downgrade(&overdue), Arc::clone(&overdue.noted)));
        Some(overdue)
    }

    /// Whether any store on this database, in any process, has leases to extend.
    pub(super) fn is_announced(&self) -> bool {
        File::open(&self.lock_file).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Remembers the steps that would have kept a key and got no answer, and forgets those that got one.
    pub(super) fn note(&self, steps: &[Upsert], answers: &[Answer]) {
        let mut held_up = self.held_up.lock();
        for (step, answer) in steps.iter().zip(answers).filter(|(step, _)| !step.claims) {
            if answer.is_none() && step.expiry > 0 {
                held_up.insert(step.key, Upsert { value: Arc::clone(&step.owner), ..step.clone() });
                self.noted.notify_one();
            } else if held_up.get(&step.key).is_some_and(|noted| noted.owner == step.owner) {
                held_up.remove(&step.key);
            }
        }
    }

    /// Runs for as long as the store exists.
    async fn keep_extending(overdue: Weak<Self>, noted: Arc<Notify>) {
        loop {
            noted.notified().await;
            sleep(OVERDUE_AFTER).await;
            let mut announcement = None;
            loop {
                let Some(overdue) = overdue.upgrade() else { return };
                if overdue.extend().await {
                    break;
                }
                if announcement.is_none() {
                    announcement = overdue.announce().transpose();
                    if let Some(Err(error)) = &announcement {
                        let cause = format!("cannot lock {}: {error}", overdue.lock_file.display());
                        observe::warn("SqlStore", "renewal_failed", &cause);
                    }
                }
                sleep(PAUSE).await;
            }
        }
    }

    /// Returns the locked file, or `None` if somebody is checking it at this moment.
    fn announce(&self) -> io::Result<Option<File>> {
        // Reading is enough for a lock, and another user may own the file.
        let file = File::open(&self.lock_file).or_else(|_| File::create(&self.lock_file))?;
        match file.try_lock_shared() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Returns false if the database is still locked.
    async fn extend(&self) -> bool {
        let steps: Vec<Upsert> = self.held_up.lock().values().cloned().collect();
        if steps.is_empty() {
            return true;
        }
        let extended = match self.links.borrow(TIMEOUT).await {
            Ok(Some(link)) => {
                link.run(TIMEOUT, &steps[..], |session, steps| Box::pin(DB::extend(session.connection, steps))).await
            }
            link => link.map(|_| None),
        };
        match extended {
            Ok(None) => return false,
            Ok(Some(())) => {}
            // Trying for ever would shut out the other processes for ever.
            Err(error) => observe::warn("SqlStore", "renewal_failed", &error),
        }
        let mut held_up = self.held_up.lock();
        for step in &steps {
            held_up.remove(&step.key);
        }
        true
    }
}

impl<DB: Dialect> Drop for Overdue<DB> {
    /// Wakes the task, so that it ends.
    fn drop(&mut self) {
        self.noted.notify_one();
    }
}
