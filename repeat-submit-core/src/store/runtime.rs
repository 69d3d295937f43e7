//! Where background work runs, and how long a store is waited for.

use std::time::Duration;

use once_cell::sync::Lazy;
use tokio::runtime::{self, Runtime};
use tokio::time::{Instant, timeout_at};

use super::StoreError;

/// One thread for all guards. It renews leases and writes records, whatever the application's threads are doing.
pub(crate) static BACKGROUND: Lazy<Runtime> = Lazy::new(|| {
    let mut builder = runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("repeat-submit").enable_all();
    builder.build().expect("the operating system refused to start a thread")
});

/// Fails `work` once `timeout` has passed since `start`.
pub(crate) async fn within<T>(
    start: Instant,
    timeout: Duration,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    timeout_at(start + timeout, work).await.map_err(|_| timed_out(timeout))?
}

pub(crate) fn timed_out(timeout: Duration) -> StoreError {
    format!("the store did not answer within {timeout:?}").into()
}
