//! Being asked to stop.

use anyhow::anyhow;
use tokio::signal::unix::{SignalKind, signal};

/// Catches SIGINT and SIGTERM from now on. The future ends at the first of them.
pub fn requested() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Drops the work at a signal, so that it cleans up after itself.
pub async fn unless_interrupted<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let stop = requested()?;
    tokio::select! {
        outcome = work => outcome,
        () = stop => Err(anyhow!("interrupted")),
    }
}
