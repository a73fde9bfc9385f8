//! Merges a shard's short segments into long ones as they age, with every record and its time.
//!
//! Segments may overlap, so a merged one is written beside its parts. They go only after it has been read back, and
//! after a grace period. So a pass may be killed at any point, or run beside a restore, a prune or another pass.

mod compactor;
mod merge;
mod plan;
#[cfg(test)]
mod tests;

pub(crate) use compactor::Compactor;
