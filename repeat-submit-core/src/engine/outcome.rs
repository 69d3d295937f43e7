//! Did the body fail?

/// A return value that can say that the call failed. A failed call frees its key for a retry.
///
/// `Err` and `Ok(Err(_))` are always failures. Any other value is a success, unless its type implements this trait. The
/// frameworks' features implement it for their statuses and responses, where 4xx and 5xx are failures. To decide for one
/// function only, use the attribute's `is_failure`.
///
/// ```
/// use repeat_submit::{Outcome, Rejection, repeat_submit};
///
/// enum Charge {
///     Paid,
///     Declined,
/// }
///
/// impl Outcome for Charge {
///     fn is_failure(&self) -> bool {
///         matches!(self, Self::Declined)
///     }
/// }
///
/// #[repeat_submit]
/// async fn charge(invoice: u64) -> Result<Charge, Rejection> {
///     Ok(Charge::Declined)
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// charge(7).await?;
/// assert!(charge(7).await.is_ok()); // It was declined, so it may run again.
/// # Ok(()) }
/// ```
pub trait Outcome {
    /// Whether the call had no effect, and may run again.
    fn is_failure(&self) -> bool;
}

impl<T: Outcome, E> Outcome for Result<T, E> {
    #[inline]
    fn is_failure(&self) -> bool {
        self.as_ref().map_or(true, T::is_failure)
    }
}
