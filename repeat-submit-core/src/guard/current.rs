//! Which guard a call uses when it names none.

use std::cell::RefCell;
use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use once_cell::sync::OnceCell;

use super::{Guard, Handle};

static GLOBAL: OnceCell<Guard> = OnceCell::new();

thread_local! {
    /// The guard of the innermost [`Scoped`] future that this thread is polling.
    static SCOPED: RefCell<Option<Guard>> = const { RefCell::new(None) };
}

impl Guard {
    /// The guard of the enclosing [`scope`](Self::scope), else the [installed](Self::install) one, else the default
    /// one in memory.
    #[inline]
    #[must_use]
    pub fn current() -> Self {
        Self::scoped().unwrap_or_else(|| Self(Handle::Global(GLOBAL.get_or_init(Self::memory).state())))
    }

    /// Makes this the current guard while `future` runs. Tasks that it spawns do not inherit it.
    pub fn scope<F: IntoFuture>(&self, future: F) -> Scoped<F::IntoFuture> {
        Scoped { guard: Some(self.clone()), future: future.into_future() }
    }

    /// Makes this the current guard outside every [`scope`](Self::scope).
    ///
    /// # Errors
    ///
    /// If a guard is already installed, or a call has used the default one: that call was guarded by the wrong store.
    pub fn install(&self) -> Result<(), InstallError> {
        GLOBAL.set(self.clone()).map_err(|_| InstallError(()))
    }

    #[inline]
    pub(crate) fn scoped() -> Option<Self> {
        SCOPED.try_with(|scoped| scoped.borrow().clone()).ok().flatten()
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Guard::scope`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct Scoped<F> {
        guard: Option<Guard>,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _lent = Lent::new(this.guard);
        this.future.poll(cx)
    }
}

/// Swaps a guard into [`SCOPED`], and back when dropped, also by a panic.
struct Lent<'a>(&'a mut Option<Guard>);

impl<'a> Lent<'a> {
    #[inline]
    fn new(guard: &'a mut Option<Guard>) -> Self {
        let mut lent = Self(guard);
        lent.swap();
        lent
    }

    #[inline]
    fn swap(&mut self) {
        SCOPED.with_borrow_mut(|scoped| mem::swap(scoped, self.0));
    }
}

impl Drop for Lent<'_> {
    #[inline]
    fn drop(&mut self) {
        self.swap();
    }
}

/// [`Guard::install`] came too late.
#[derive(Clone, Debug)]
pub struct InstallError(());

impl fmt::Display for InstallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "a guard is already installed, or a call has used the default one; \
             install once, before the first guarded call, or use `Guard::scope`",
        )
    }
}

impl Error for InstallError {}
