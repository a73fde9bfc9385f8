//! Which shards vote together, as the servers count them once every shard has slots.

use std::collections::BTreeSet;

use russet_protocol::{COUNCIL_REACH, council, council_size};

/// The shards that vote on a shard. Any Sentinels or witnesses do too.
pub(crate) struct Council {
    /// `None` where the same ones vote on every shard.
    pub subject: Option<u16>,
    pub shards: BTreeSet<u16>,
}

pub(crate) fn votes_as_a_whole(shard_count: usize) -> bool {
    shard_count <= council_size(COUNCIL_REACH)
}

pub(crate) fn councils(shards: BTreeSet<u16>) -> Vec<Council> {
    if votes_as_a_whole(shards.len()) {
        return vec![Council { subject: None, shards }];
    }
    let mut names: Vec<String> = shards.iter().map(u16::to_string).collect();
    names.sort();
    let council_of = |shard: &u16| {
        let members = council(&shard.to_string(), &names, COUNCIL_REACH);
        Council { subject: Some(*shard), shards: members.filter_map(|name| name.parse().ok()).collect() }
    };
    shards.iter().map(council_of).collect()
}
