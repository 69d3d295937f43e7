//! A process installs one guard, so this test has a process to itself.

use repeat_submit::{Guard, Rejection, repeat_submit};

#[repeat_submit]
async fn place() -> Result<(), Rejection> {
    Ok(())
}

#[tokio::test]
async fn the_installed_guard_is_current_outside_every_scope() {
    let guard = Guard::memory();
    guard.scope(place()).await.unwrap();
    guard.install().expect("a scoped call does not use the default guard");

    assert!(tokio::spawn(place()).await.unwrap().is_err());
    assert!(Guard::memory().scope(place()).await.is_ok());
    assert!(Guard::memory().install().is_err());
}
