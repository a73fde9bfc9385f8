//! A cluster's flush is one write on each shard, and an undo that names only some of them is seldom meant.

use std::time::Duration;

use crate::{Archive, Error, Plan, Result, Target, Write, WritePosition};

/// Flushes this close in time are taken for one.
const TOGETHER: Duration = Duration::from_secs(30);

fn is_flush(write: &Write) -> bool {
    let mut names = write.commands.iter().filter_map(|command| command.arguments.first());
    names.any(|name| name.eq_ignore_ascii_case(b"flushall") || name.eq_ignore_ascii_case(b"flushdb"))
}

/// The flushes on other shards that go with the write at `position`, if that is one; oldest first.
async fn flushes_beside(archive: &Archive, plan: &Plan, position: WritePosition) -> Result<Vec<Write>> {
    let mut writes =
        archive.writes(&plan.deployment, position.time.minus(TOGETHER), position.time.plus(TOGETHER)).await?;
    let mut flushes = Vec::new();
    let mut own_shard = None;
    while let Some(write) = writes.next().await? {
        if write.position == position && is_flush(&write) {
            own_shard = Some(write.shard);
        } else if write.position.time > position.time && own_shard.is_none() {
            break;
        } else if is_flush(&write) && !write.abandoned {
            flushes.push(write);
        }
    }
    flushes.retain(|flush| own_shard.as_ref().is_some_and(|own| *own != flush.shard));
    Ok(flushes)
}

/// Refuses an undo of a cluster's flush that would leave some shards flushed.
pub async fn check_whole_flush(archive: &Archive, plan: &Plan, target: &Target, skips: &[WritePosition]) -> Result<()> {
    if plan.sources.len() < 2 {
        return Ok(());
    }
    let mut seen = Vec::new();
    for skip in skips {
        if seen.contains(skip) {
            continue;
        }
        let mut others = flushes_beside(archive, plan, *skip).await?;
        let skipped: Vec<_> = others.extract_if(.., |flush| skips.contains(&flush.position)).collect();
        seen.extend(skipped.iter().map(|flush| flush.position));
        others.retain(|flush| flush.position.time <= target.time() && skipped.iter().all(|it| it.shard != flush.shard));
        if !others.is_empty() {
            let flags: Vec<_> = others.iter().map(|flush| format!("--skip {}", flush.position)).collect();
            return Err(Error::Usage(format!(
                "the flush at {skip} also ran on other shards, which would stay empty\n\
                 help: add {}; or, to skip only some, choose a side with --on-conflict",
                flags.join(" ")
            )));
        }
    }
    let Target::Before(position) = target else { return Ok(()) };
    let others = flushes_beside(archive, plan, *position).await?;
    match others.iter().find(|flush| flush.position.time < position.time && !skips.contains(&flush.position)) {
        Some(Write { position: first, shard, .. }) => Err(Error::Usage(format!(
            "shard {shard} had been flushed just before {position}, and would stay empty\n\
             help: use --before {first}, the first of them; or name a --time"
        ))),
        None => Ok(()),
    }
}
