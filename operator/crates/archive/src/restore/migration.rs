//! A stock cluster moves a key by a RESTORE on one shard and then a DEL on another. Their times are the archiver's,
//! so a cut can fall between the two the wrong way round, and the key would be in neither shard.

use std::{collections::BTreeMap, time::Duration};

use crate::{Archive, Error, Plan, Result, Time, printable};

/// A stock write is dated at most a second late.
const SPREAD: Duration = Duration::from_millis(1500);

/// Refuses a time at which that has happened.
pub async fn check_no_key_is_in_transit(archive: &Archive, plan: &Plan, time: Time) -> Result<()> {
    if !plan.merges_by_key() || !plan.sources.iter().any(|source| source.has_log() && source.saw_migration) {
        return Ok(());
    }
    let mut writes = archive.writes(&plan.deployment, time.minus(SPREAD), time.plus(SPREAD)).await?;
    let mut removed = BTreeMap::new();
    while let Some(write) = writes.next().await? {
        for command in write.commands.iter().filter(|_| !write.abandoned) {
            let [name, keys @ ..] = &command.arguments[..] else { continue };
            let name = name.to_ascii_lowercase();
            let is_removal = matches!(&name[..], b"del" | b"unlink");
            // A key that is written again on its own shard was removed by a client, and did not move.
            for key in keys {
                if removed.get(key) == Some(&write.shard) {
                    removed.remove(key);
                }
            }
            if write.position.time <= time && is_removal {
                removed.extend(keys.iter().map(|key| (key.clone(), write.shard.clone())));
            }
            let moved = keys.first().filter(|key| removed.get(*key).is_some_and(|shard| *shard != write.shard));
            if let Some(key) = moved.filter(|_| write.position.time > time && name.starts_with(b"restore")) {
                return Err(Error::Unrestorable(format!(
                    "at {time} the key {} was on its way between two shards, and neither log has it\n\
                     help: try --time {}",
                    printable(key),
                    write.position.time
                )));
            }
        }
    }
    Ok(())
}
