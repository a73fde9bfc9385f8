//! Function libraries go with slots, since the keys are of no use to FCALL without them.

use crate::session::{Library, library_name};
use russet_commands::{
    Outcome,
    args::{ArgList, text},
    error,
    table::Table,
};
use russet_resp::{Limits, RequestParser, encode_command};
use std::{collections::BTreeMap, rc::Rc};

type Libraries = BTreeMap<String, Rc<Library>>;

/// What the source has told the target so far.
#[derive(Default)]
pub struct SentLibraries(Libraries);

impl SentLibraries {
    /// Queues the commands that bring the target up to date.
    pub fn catch_up(&mut self, current: &Libraries, queue: &mut Vec<u8>) {
        // A function may have moved from one library to another, so all that changed go before any comes.
        self.0.retain(|name, sent| {
            let is_current = current.get(name).is_some_and(|library| Rc::ptr_eq(library, sent));
            if !is_current {
                encode_command(queue, &["FUNCTION", "DELETE", name]);
            }
            is_current
        });
        for (name, library) in current {
            if !self.0.contains_key(name) {
                encode_command(queue, &[b"FUNCTION", &b"LOAD"[..], b"REPLACE", &library.source]);
                self.0.insert(name.clone(), library.clone());
            }
        }
    }
}

/// Whether the target applies a command of the source's. A shard with no slots yet takes the source's libraries.
/// One that serves has its own, which may be newer, and takes only those that it lacks.
pub fn wants_from_source(table: &Table, libraries: &Libraries, is_new_shard: bool, command: &[u8]) -> Outcome<bool> {
    let mut parser = RequestParser::default();
    parser.parse(command, &Limits::LOG).map_err(|fault| error!("{fault}"))?;
    let args: ArgList = parser.arguments(command).collect();
    Ok(match (table.resolve(&args)?.name, args.last()) {
        ("function|delete", Some(name)) => is_new_shard && libraries.contains_key(&*text(name)),
        ("function|load", Some(source)) => {
            libraries.get(&library_name(source)?).is_none_or(|own| is_new_shard && own.source != *source)
        }
        _ => true,
    })
}
