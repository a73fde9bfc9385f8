//! Finding the items of a table that lie in partly empty pages.

use super::{Keyed, Table};
use crate::{
    compactor::{Compactor, STEP},
    thin::SharedBytes,
};

impl Compactor {
    /// Scans part of a table from `cursor` on. Returns the items to insert afresh, and the next cursor or 0.
    pub(crate) fn sparse_items<T: Keyed>(
        &mut self,
        table: &Table<T>,
        mut cursor: u64,
        bytes: impl Fn(&T) -> &SharedBytes,
    ) -> (Vec<T>, u64) {
        let mut found = Vec::new();
        for _ in 0..STEP {
            cursor = table.scan(cursor, |item| found.extend(self.should_move(bytes(item)).then(|| item.clone())));
            if cursor == 0 {
                break;
            }
        }
        (found, cursor)
    }
}
