//! Signs of life from the side thread, while a long command keeps the engine from sending heartbeats.

use std::time::Duration;
use tokio::{sync::watch, time::timeout};

const INTERVAL: Duration = Duration::from_millis(250);
/// An engine that makes no turn for this long is hung, and its node falls silent.
const LONGEST_STALL: Duration = Duration::from_secs(15);

/// `turns` changes whenever the engine has settled the membership, and says whether pulses are wanted.
pub async fn stand_in(mut turns: watch::Receiver<bool>, pulses: watch::Sender<()>) {
    let mut stalled = Duration::ZERO;
    loop {
        match timeout(INTERVAL, turns.changed()).await {
            Ok(Ok(())) => stalled = Duration::ZERO,
            Ok(Err(_)) => return,
            Err(_) => {
                stalled += INTERVAL;
                if stalled < LONGEST_STALL && *turns.borrow() {
                    pulses.send_replace(());
                }
            }
        }
    }
}
