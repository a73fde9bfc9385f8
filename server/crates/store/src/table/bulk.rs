//! Growing ahead of items that are known to be coming.

use super::{GROW_ABOVE, Keyed, Table};

impl<T: Keyed> Table<T> {
    /// Splitting buckets reads the items in them, so it is cheapest while there are few.
    pub fn reserve(&mut self, items: usize) {
        while self.buckets * GROW_ABOVE < items {
            self.grow();
        }
    }
}
