//! Runs this same command in a child, again whenever it ends.
//!
//! A pod is not ready while a sidecar is down, and its server does not start before the sidecar has. So a sidecar's
//! container must outlast any failure of its command.

use std::time::Duration;

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use crate::supervision::{KEEP_ALIVE, SUPERVISED};

const PAUSE: Duration = Duration::from_secs(1);

pub fn is_asked_for() -> bool {
    std::env::var_os(KEEP_ALIVE).is_some()
}

pub async fn run() -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(crate::shutdown::requested()?);
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env_remove(KEEP_ALIVE).env(SUPERVISED, "1");
    loop {
        match command.spawn() {
            Err(error) => tracing::error!("cannot start the sidecar: {error}"),
            Ok(mut child) => tokio::select! {
                status = child.wait() => tracing::error!("the sidecar ended with {}, and starts again", status?),
                () = &mut stop => {
                    let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
                    kill_process(pid.context("the sidecar has already ended")?, Signal::TERM)?;
                    let status = child.wait().await?;
                    anyhow::ensure!(status.success(), "the sidecar ended with {status}");
                    return Ok(());
                }
            },
        }
        if tokio::time::timeout(PAUSE, &mut stop).await.is_ok() {
            return Ok(());
        }
    }
}
