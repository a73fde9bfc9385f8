//! Checks that a crate's imports point down and close no circle. Cargo does the same between crates.

mod graph;
mod source;

pub use graph::Graph;
