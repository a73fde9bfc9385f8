//! How far a replay has got: a bar on a terminal, and a line now and then in a log.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use russet_archive::{Restorer, Source};

const REDRAW: Duration = Duration::from_millis(200);
const REDRAWS_PER_LINE: u32 = 50;

pub async fn with_progress<T>(restorer: &Restorer, work: impl Future<Output = T>) -> T {
    let planned: u64 = restorer.plan.sources.iter().map(Source::bytes).sum();
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
    let bar = ProgressBar::new(planned).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let bar = bar.with_finish(ProgressFinish::AndClear);
    let show = async {
        for redraw in 1u32.. {
            tokio::time::sleep(REDRAW).await;
            // Some restores read a shard more than once.
            let done = restorer.replayed_bytes.load(Relaxed);
            let total = if planned == 0 { done } else { done.next_multiple_of(planned).max(planned) };
            bar.set_length(total);
            bar.set_position(done);
            if bar.is_hidden() && redraw % REDRAWS_PER_LINE == 0 {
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
