//! What a reply must wait for, so that no client sees a write that could still be lost.

use super::table::{Handler, handler};
use crate::{log::reads_unnamed_keys, node::Parts, session::clients::PRESENT};
use russet_commands::{
    args::Args,
    table::{Flags, Row},
};

/// For a request that has run and is in the log. Before it, the last write ended at `before`.
pub fn hold_reply(cx: &mut Parts, row: &Row, args: &Args, before: u64) {
    let end = cx.core.log.writes_end();
    let has_written = end != before;
    if !cx.core.has_writes_in_flight() || !(has_written || shows_data(row, args)) {
        return;
    }
    let committed = &mut cx.core.committed;
    committed.note_other_writes(before);
    let found = row.find_keys(args);
    let keys = found.iter().map(|(index, _)| args[*index]);
    let keeps_to_its_keys =
        matches!(handler(row), Handler::Data(_)) && !found.is_empty() && !reads_unnamed_keys(row, args);
    let awaited = if !keeps_to_its_keys {
        PRESENT
    } else if has_written {
        committed.note_write(keys, end);
        PRESENT
    } else {
        committed.last_write_of(keys)
    };
    cx.client_mut().output.holds.await_offset(awaited);
}

/// Other commands answer at once, so that a node whose commit is stuck can still be asked why.
fn shows_data(row: &Row, args: &Args) -> bool {
    row.is(Flags::READONLY | Flags::WRITE | Flags::MAY_REPLICATE) || row.name == "exec" || reads_unnamed_keys(row, args)
}
