//! How far a replay has got: a bar on a terminal, and a line now and then in a log.

use std::{io::Write, sync::atomic::Ordering::Relaxed, time::Duration};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use russet_archive::{Restorer, Source};
use russet_protocol::job::{PROGRESS_VARIABLE, ProgressLine};

const REDRAW: Duration = Duration::from_millis(200);
const REDRAWS_PER_LINE: u32 = 50;
const REDRAWS_PER_RELAYED_LINE: u32 = 5;

pub async fn with_progress<T>(restorer: &Restorer, work: impl Future<Output = T>) -> T {
    let planned: u64 = restorer.plan.sources.iter().map(Source::bytes).sum();
    with_bar(|| (restorer.replayed_bytes.load(Relaxed), planned), work).await
}

/// `progress` gives the bytes that are done, and those that are planned.
pub async fn with_bar<T>(progress: impl Fn() -> (u64, u64), work: impl Future<Output = T>) -> T {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
    let bar = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let bar = bar.with_finish(ProgressFinish::AndClear);
    let is_relayed = std::env::var_os(PROGRESS_VARIABLE).is_some();
    let show = async {
        for redraw in 1u32.. {
            tokio::time::sleep(REDRAW).await;
            // Some restores read a shard more than once.
            let (done, planned) = progress();
            let total = if planned == 0 { done } else { done.next_multiple_of(planned).max(planned) };
            bar.set_length(total);
            bar.set_position(done);
            if is_relayed && redraw % REDRAWS_PER_RELAYED_LINE == 0 {
                // On the result's own stream, so that neither can cut into the other in the pod's log.
                _ = writeln!(std::io::stdout(), "{}", ProgressLine { done, total });
            } else if bar.is_hidden() && redraw % REDRAWS_PER_LINE == 0 {
                tracing::info!("replayed {} of {}", ByteSize(done), ByteSize(total));
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        outcome = work => outcome,
        never = show => never,
    }
}

/// For a wait of unknown length.
pub fn spinner() -> ProgressBar {
    ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)
}
