//! Which shards vote on a shard's primary. The servers and the operator must count the same ones.

/// How many shards on each side of one vote on it. So a cluster of up to 25 shards votes as a whole.
pub const COUNCIL_REACH: usize = 12;

/// Up to this many shards, every one votes on each.
pub const fn council_size(reach: usize) -> usize {
    2 * reach + 1
}

/// Of the sorted names of the shards that own slots, taken as a ring, those within `reach` of where `shard` stands.
pub fn council<'a>(shard: &str, owners: &'a [String], reach: usize) -> impl Iterator<Item = &'a String> + use<'a> {
    let size = owners.len().min(council_size(reach));
    let place = owners.partition_point(|owner| owner.as_str() < shard);
    owners.iter().cycle().skip(place + owners.len() - size / 2).take(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(shard: &str, owners: &str, reach: usize) -> String {
        let owners: Vec<String> = owners.chars().map(String::from).collect();
        council(shard, &owners, reach).cloned().collect()
    }

    #[test]
    fn a_council_is_the_shard_and_its_neighbours_on_the_ring() {
        assert_eq!(around("c", "abcdef", 1), "bcd");
        assert_eq!(around("a", "abcdef", 2), "efabc");
        assert_eq!(around("f", "abcdef", 1), "efa");
        assert_eq!(around("z", "abcdef", 1), "fab");
        assert_eq!(around("b", "abcd", 2), "dabc");
        assert_eq!(around("a", "", 2), "");
    }
}
