//! SCAN, by way of CLUSTERSCAN. That goes slot by slot, so it misses no key that moves or whose primary changes.

use russet_commands::{
    args::{Args, is, text},
    glob,
};
use russet_resp::SlotCursor;

use super::Session;
use crate::replies::{bulk, items};

impl Session {
    pub(super) async fn scan(&mut self, args: &Args<'_>) {
        let is_cluster = self.shared.routing.now().is_cluster();
        // A tag stands before a key's name, so the servers cannot match such keys.
        let options = args[2..].chunks(2);
        let (patterns, options): (Vec<_>, Vec<_>) =
            options.partition(|option| option.len() == 2 && is(option[0], "match") && !self.shared.group.is_empty());
        let reply = match text(args[1]).parse().map(SlotCursor::unpack) {
            Ok(cursor) if is_cluster => {
                let spelt = cursor.to_string();
                self.ask(&[&[b"CLUSTERSCAN", spelt.as_bytes()], &options.concat()[..]].concat(), cursor.slot).await
            }
            Err(_) if is_cluster => return self.wire.output.error("ERR invalid cursor"),
            _ => self.ask(&[&args[..2], &options.concat()[..]].concat(), 0).await,
        };
        let output = &mut self.wire.output;
        let [next, keys] = items(&reply)[..] else { return output.raw(&reply) };
        output.array(2);
        match bulk(next).and_then(SlotCursor::parse).filter(|_| is_cluster) {
            Some(cursor) => output.bulk(cursor.pack().to_string()),
            None => output.raw(next),
        }
        let keys = items(keys).into_iter().filter_map(bulk).map(|key| self.shared.group.untagged(key));
        let matching = keys.filter(|key| patterns.last().is_none_or(|option| glob::matches(option[1], key)));
        output.bulks(matching.collect::<Vec<_>>());
    }
}
