//! Looking ahead in a pipeline or a log, so that its keys come from memory together.

use russet_resp::skim_request;
use russet_store::Keyspace;

/// Warms the first arguments of the next few requests, which are mostly keys. Returns how many bytes it covered.
#[inline]
pub fn prefetch_keys(keyspace: &Keyspace, db: usize, input: &[u8]) -> usize {
    if !keyspace.gains_from_prefetch(db) {
        return input.len();
    }
    let mut keys = [&[][..]; Keyspace::PREFETCH_BATCH];
    let mut count = 0;
    let mut covered = 0;
    while count < keys.len()
        && let Some((key, length)) = skim_request(&input[covered..])
    {
        keys[count] = key;
        count += 1;
        covered += length;
    }
    if count > 1 {
        keyspace.prefetch(db, keys[..count].iter().copied());
    }
    covered
}
