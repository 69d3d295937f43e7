//! The store's own connections. They belong to the background runtime, so they work whatever the application's threads
//! and pool are doing.
//!
//! A server does not stop a statement just because its client has left. So it is told to end slow statements itself.
//! Some waits cannot be ended that way, such as a commit's wait for a standby, and to us they look like a dead network.
//! We then replace the connection, but the new one stays idle for as long as the server is running the old one's
//! statement. Each [`Link`] therefore occupies at most two of the server's connections, however long a stall lasts.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::pool::PoolOptions;
use sqlx::{ConnectOptions, Error, Pool};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use super::dialect::{Dialect, Place, Session};
use super::handover::Handover;
use crate::random::random;
use crate::store::runtime::BACKGROUND;

/// Connecting may take longer than a short timeout allows. It continues after its callers have given up, so that
/// later ones find a connection.
const TIME_TO_CONNECT: Duration = Duration::from_secs(2);

/// How long we wait past a statement's limit for the server to say that it has ended it.
const GRACE: Duration = Duration::from_millis(250);

/// The pause between two looks at a statement that was left running.
const PAUSE: Duration = Duration::from_millis(100);

/// How long a connection may take over one such look. A pooler that has no server connection to give keeps us waiting,
/// and would not notice if we left. So each replacement would take up one more of its places for clients.
const TIME_TO_LOOK: Duration = Duration::from_secs(30);

/// Where new connections come from.
pub(super) struct Source<DB: Dialect> {
    /// Lends its settings, and never a connection.
    template: Pool<DB>,
    /// Opens connections with those settings, including `after_connect`. It keeps none.
    opener: Pool<DB>,
    pub(super) place: Place,
}

impl<DB: Dialect> Source<DB> {
    pub(super) fn new(template: Pool<DB>, place: Place) -> Self {
        let _runtime = BACKGROUND.enter();
        let options = || (*template.connect_options()).clone();
        // The pools of `#[sqlx::test]` have a parent, whose limit we would share. It cannot be removed, only replaced.
        let parent = PoolOptions::new().connect_lazy_with(options());
        let settings = template.options().clone().min_connections(0);
        let opener = settings.max_connections(parent.options().get_max_connections()).parent(parent);
        Self { opener: opener.connect_lazy_with(options()), template, place }
    }

    async fn open(&self, notes: &mut DB::Notes) -> Result<Open<DB>, Error> {
        // Read each time, as the application may have rotated its password.
        let options = DB::limit_waits_to_connect((*self.template.connect_options()).clone());
        // Our statements can hold results.
        self.opener.set_connect_options(options.disable_statement_logging());
        let mut connection = self.opener.acquire().await?.detach();
        DB::configure(&mut connection, notes).await?;
        Ok(Open { connection, opened: Instant::now(), used: Instant::now() })
    }

    /// Whether the pool would have closed this connection by now.
    fn has_retired(&self, open: &Open<DB>) -> bool {
        let passed = |since: Instant, limit: Option<Duration>| limit.is_some_and(|limit| since.elapsed() > limit);
        let settings = self.template.options();
        !DB::EMBEDDED
            && (passed(open.opened, settings.get_max_lifetime()) || passed(open.used, settings.get_idle_timeout()))
    }
}

struct Open<DB: Dialect> {
    connection: DB::Connection,
    opened: Instant,
    used: Instant,
}

/// One connection, and those that replace it.
struct Link<DB: Dialect> {
    open: Option<Open<DB>>,
    notes: DB::Notes,
    /// A comment that starts this link's statements, by which they can be found on the server.
    tag: String,
    /// A statement was sent, and no answer has come.
    unanswered: bool,
    /// A [`look`] for that statement, which outlasts the borrower who began it.
    look: Option<Running<'static, (Open<DB>, bool)>>,
}

/// Returns the connection, and whether the server is running a statement with this `tag`.
async fn look<DB: Dialect>(mut open: Open<DB>, tag: String) -> Result<(Open<DB>, bool), Error> {
    let is_running = match timeout(TIME_TO_LOOK, DB::is_running(&mut open.connection, &tag)).await {
        // A server that will not show its statements must not keep us waiting for ever.
        Ok(Err(error @ Error::Database(_))) if !DB::is_disconnection(&error) => false,
        Ok(is_running) => is_running?,
        Err(late) => return Err(Error::Io(late.into())),
    };
    Ok((open, is_running))
}

/// A fixed number of links, each of which connects when it is first needed.
pub(super) struct Links<DB: Dialect> {
    source: Arc<Source<DB>>,
    free: Mutex<VecDeque<Link<DB>>>,
    turns: Semaphore,
    /// Work that has one of the links, and that a caller drives.
    pub(super) handover: Arc<Handover>,
}

impl<DB: Dialect> Links<DB> {
    pub(super) fn new(source: &Arc<Source<DB>>, count: usize) -> Self {
        let link = |_| {
            let tag = format!("/* repeat-submit {:016x} */", u64::from_le_bytes(random()));
            Link { open: None, notes: Default::default(), tag, unanswered: false, look: None }
        };
        Self {
            source: Arc::clone(source),
            free: Mutex::new((0..count).map(link).collect()),
            turns: Semaphore::new(count),
            handover: Arc::default(),
        }
    }

    /// A link that can send at this moment.
    pub(super) fn try_borrow(&self) -> Option<Borrowed<'_, DB>> {
        let turn = self.turns.try_acquire().ok()?;
        let is_ready = |link: &mut Link<DB>| {
            !link.unanswered && link.open.as_ref().is_some_and(|open| !self.source.has_retired(open))
        };
        let link = self.free.lock().pop_front_if(is_ready)?;
        Some(Borrowed { link: Some(link), links: self, _turn: turn })
    }

    /// Waits for a link, and connects it. `None` means that it is worth trying again.
    pub(super) async fn borrow(&self, limit: Duration) -> Result<Option<Borrowed<'_, DB>>, Error> {
        let mut turn = pin!(self.turns.acquire());
        let turn = poll_fn(|context| {
            let turn = turn.as_mut().poll(context);
            // Nobody may wait for a caller's thread. Now that we are in the queue, no other caller can get a link first.
            if turn.is_pending() {
                self.handover.hand_over();
            }
            turn
        });
        let Ok(Ok(turn)) = timeout(limit, turn).await else { return Ok(None) };
        let mut borrowed = Borrowed { link: self.free.lock().pop_front(), links: self, _turn: turn };
        match timeout(limit.max(TIME_TO_CONNECT), borrowed.connect()).await {
            Ok(Ok(true)) => Ok(Some(borrowed)),
            Ok(Err(error)) if !DB::is_contention(&error) => Err(error),
            _ => Ok(None),
        }
    }
}

/// A link that is in use. Dropping it gives it back.
pub(super) struct Borrowed<'a, DB: Dialect> {
    links: &'a Links<DB>,
    link: Option<Link<DB>>,
    _turn: SemaphorePermit<'a>,
}

/// Statements that are running on a link.
pub(super) type Running<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

impl<DB: Dialect> Borrowed<'_, DB> {
    /// Returns whether the link may be used.
    async fn connect(&mut self) -> Result<bool, Error> {
        let (source, link) = (&self.links.source, self.link.as_mut().expect("each turn has a link"));
        let looking = match &mut link.look {
            Some(looking) => looking,
            None => {
                let open = match link.open.take().filter(|open| !source.has_retired(open)) {
                    Some(open) => open,
                    None => source.open(&mut link.notes).await?,
                };
                if !link.unanswered {
                    link.open = Some(open);
                    return Ok(true);
                }
                link.look.insert(Box::pin(look(open, link.tag.clone())))
            }
        };
        let seen = looking.await;
        link.look = None;
        let (open, is_running) = seen?;
        (link.open, link.unanswered) = (Some(open), is_running);
        if link.unanswered {
            sleep(PAUSE).await;
        }
        Ok(!link.unanswered)
    }

    /// Gives `work` the connection. `None` means that it is worth trying again.
    ///
    /// `work` cannot capture a reference, so what it needs to borrow is passed as `context`.
    pub(super) async fn run<C: ?Sized + Sync, T>(
        mut self,
        limit: Duration,
        context: &C,
        work: impl for<'a> FnOnce(Session<'a, DB>, &'a C) -> Running<'a, T>,
    ) -> Result<Option<T>, Error> {
        let link = self.link.as_mut().expect("each turn has a link");
        let mut open = link.open.take().expect("a borrowed link is connected");
        let preamble = format!("{} {}", link.tag, DB::preamble(self.links.source.place.schema.as_deref(), limit));

        link.unanswered = true;
        let session = Session { connection: &mut open.connection, preamble: &preamble, notes: &mut link.notes };
        let answer = timeout(limit.saturating_add(GRACE), work(session, context)).await;
        let (result, is_sound) = match answer {
            Ok(Ok(value)) => (Ok(Some(value)), true),
            Ok(Err(error)) if DB::is_contention(&error) => (Ok(None), true),
            // The connection is broken, or its server may no longer be the primary. The next statement gets a new one.
            Ok(Err(error)) if !DB::is_disconnection(&error) => (Err(error), false),
            Ok(Err(_)) | Err(_) => (Ok(None), false),
        };
        // A database in memory lasts only while a connection to it is open.
        if is_sound || DB::EMBEDDED {
            open.used = Instant::now();
            (link.open, link.unanswered) = (Some(open), false);
        }
        result
    }
}

impl<DB: Dialect> Drop for Borrowed<'_, DB> {
    /// Links that work are used first, so a quiet store opens few connections and a stuck link holds up nothing.
    fn drop(&mut self) {
        match self.link.take() {
            Some(link) if link.open.is_some() && !link.unanswered => self.links.free.lock().push_front(link),
            link => self.links.free.lock().extend(link),
        }
    }
}
