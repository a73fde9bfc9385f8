//! Notes in the write log of what its writes were computed from, so that an undo can tell which later writes rest on
//! a changed key.

use russet_commands::{
    Comparison,
    args::{Args, is},
    table::{Row, keys::NOT_KEY},
};
use russet_protocol::{LogNote, ReadSet, ReadSetCheckpoint};

/// What the scripts of one unit have named, and its commands that are logged as their results.
#[derive(Default)]
pub struct Reads {
    keys: ReadSet,
    has_reads: bool,
}

/// The state of [`Reads`] before a script.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    keys: ReadSetCheckpoint,
    has_reads: bool,
}

impl Reads {
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { keys: self.keys.checkpoint(), has_reads: self.has_reads }
    }

    pub fn go_back_to(&mut self, checkpoint: Checkpoint) {
        self.keys.go_back_to(checkpoint.keys);
        self.has_reads = checkpoint.has_reads;
    }

    /// Adds a command that runs in database `db`.
    pub fn add(&mut self, db: usize, row: &Row, args: &Args) {
        self.has_reads = true;
        if reads_unnamed_keys(row, args) {
            self.keys.add_anything();
        }
        for (index, flags) in row.find_keys(args) {
            if flags & NOT_KEY == 0 {
                self.keys.add(db, args[index]);
            }
        }
    }

    /// The note for the unit, if it has read anything.
    #[inline]
    pub fn note(&self) -> Option<LogNote<'_>> {
        self.has_reads.then(|| self.keys.note())
    }

    #[inline]
    pub fn clear(&mut self) {
        self.keys.clear();
        self.has_reads = false;
    }
}

/// Whether a command's form in the log hides that it depended on what its keys held.
pub fn is_logged_as_result(row: &Row, args: &Args) -> bool {
    let has_condition =
        |at: usize| args.get(at).is_some_and(|arg| ["nx", "xx", "gt", "lt"].iter().any(|it| is(arg, it)));
    match row.name {
        "incrbyfloat" | "hincrbyfloat" | "spop" | "georadius" | "georadiusbymember" | "geosearchstore" => true,
        "increx" | "delifeq" => true,
        "delex" => args.len() > 2,
        "set" => args.get(3..).is_some_and(Comparison::is_among),
        "msetex" => args.iter().any(|arg| is(arg, "nx") || is(arg, "xx")),
        "expire" | "pexpire" | "expireat" | "pexpireat" => has_condition(3),
        "hexpire" | "hpexpire" | "hexpireat" | "hpexpireat" => has_condition(3),
        // A trim that removed nothing is not logged.
        "xadd" => args.iter().skip(2).take(2).any(|arg| is(arg, "maxlen") || is(arg, "minid")),
        "hsetex" => args.iter().skip(2).take(3).any(|arg| is(arg, "fnx") || is(arg, "fxx")),
        _ => false,
    }
}

pub fn reads_unnamed_keys(row: &Row, args: &Args) -> bool {
    let has_option = |word: &str| args.iter().skip(2).any(|arg| is(arg, word));
    match row.name {
        "keys" | "scan" | "dbsize" | "randomkey" | "cluster|countkeysinslot" | "cluster|getkeysinslot" => true,
        "sort" | "sort_ro" => has_option("by") || has_option("get"),
        // These look at another database.
        "move" => true,
        "copy" => has_option("db"),
        _ => false,
    }
}
