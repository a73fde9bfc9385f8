//! Looking ahead in a pipeline, so that its keys come from memory together.

use crate::engine::Engine;
use russet_resp::skim_request;
use russet_store::Keyspace;

impl Engine {
    /// Warms the first arguments of the next few requests, which are mostly keys. Returns how many bytes it covered.
    #[inline]
    pub fn prefetch_for(&self, db: usize, input: &[u8]) -> usize {
        if !self.db.gains_from_prefetch(db) {
            return input.len();
        }
        let (mut keys, mut count, mut covered) = ([&[][..]; Keyspace::PREFETCH_BATCH], 0, 0);
        while count < keys.len()
            && let Some((key, length)) = skim_request(&input[covered..])
        {
            (keys[count], count, covered) = (key, count + 1, covered + length);
        }
        if count > 1 {
            self.db.prefetch(db, keys[..count].iter().copied());
        }
        covered
    }
}
