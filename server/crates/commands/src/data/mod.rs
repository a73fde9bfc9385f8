//! The commands on keys and their values. Each file declares its rows of the table beside its handlers.

mod array;
mod bit_operations;
mod bitmaps;
mod bloom;
mod conditions;
mod counters;
mod dump;
mod expiry;
mod geo;
mod hash_expiry;
mod hashes;
mod hyperloglog;
mod json;
mod keys;
mod lcs;
mod lists;
mod multi_pop;
mod sampling;
mod scan;
mod sets;
mod sort;
mod sorted_sets;
mod stream;
mod strings;

pub use keys::encoding;
pub use scan::Scan;

use crate::{context::Handler, table::Family};

pub const FAMILIES: &[Family<Handler>] = &[
    ("array", array::COMMANDS),
    ("bf", bloom::COMMANDS),
    ("bitmap", bit_operations::COMMANDS),
    ("bitmap", bitmaps::COMMANDS),
    ("generic", dump::COMMANDS),
    ("generic", expiry::COMMANDS),
    ("generic", keys::COMMANDS),
    ("generic", sort::COMMANDS),
    ("geo", geo::COMMANDS),
    ("hash", hash_expiry::COMMANDS),
    ("hash", hashes::COMMANDS),
    ("hyperloglog", hyperloglog::COMMANDS),
    ("json", json::COMMANDS),
    ("list", lists::COMMANDS),
    ("set", sets::COMMANDS),
    ("sorted-set", sorted_sets::COMMANDS),
    ("sorted-set", sorted_sets::combine::COMMANDS),
    ("sorted-set", sorted_sets::ranges::COMMANDS),
    ("stream", stream::COMMANDS),
    ("string", conditions::COMMANDS),
    ("string", counters::COMMANDS),
    ("string", lcs::COMMANDS),
    ("string", strings::COMMANDS),
];
