//! Notes in the write log of what its writes were computed from, so that an undo can tell which later writes rest on a changed key.

use crate::{
    args::{Args, is},
    table::{Row, keys::NOT_KEY},
};
use russet_resp::encode_command;

const MAX_NOTE: usize = 4096;
const HEAD: &[u8] = b"reads";
/// From here to the end of this second of the log's time, a write with no note came straight from a client.
pub const NOTING_READS: &[u8] = b"*2\r\n$4\r\nPING\r\n$12\r\nnoting reads\r\n";
/// The next write is a removal with which the server made room.
pub const EVICTED: &[u8] = b"*2\r\n$4\r\nPING\r\n$7\r\nevicted\r\n";

/// What the scripts of one unit have named, and its commands that are logged as their results.
#[derive(Default)]
pub struct Reads {
    /// ` db:hex` for each key.
    keys: Vec<u8>,
    is_everything: bool,
    has_reads: bool,
}

/// The state of [`Reads`] before a script.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    length: usize,
    is_everything: bool,
    has_reads: bool,
}

impl Reads {
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { length: self.keys.len(), is_everything: self.is_everything, has_reads: self.has_reads }
    }

    pub fn go_back_to(&mut self, checkpoint: Checkpoint) {
        self.keys.truncate(checkpoint.length);
        self.is_everything = checkpoint.is_everything;
        self.has_reads = checkpoint.has_reads;
    }

    /// Adds a command that runs in database `db`.
    pub fn add(&mut self, db: usize, row: &Row, args: &Args) {
        self.has_reads = true;
        self.is_everything |= reads_unnamed_keys(row, args);
        for (index, flags) in row.find_keys(args) {
            if !self.is_everything && flags & NOT_KEY == 0 {
                self.add_key(db, args[index]);
            }
        }
    }

    fn add_key(&mut self, db: usize, key: &[u8]) {
        if key.len() > MAX_NOTE / 2 {
            return self.is_everything = true;
        }
        let start = self.keys.len();
        self.keys.push(b' ');
        self.keys.extend_from_slice(itoa::Buffer::new().format(db).as_bytes());
        self.keys.push(b':');
        let digits = self.keys.len();
        self.keys.resize(digits + 2 * key.len(), 0);
        // It fails only for room of another length.
        _ = hex::encode_to_slice(key, &mut self.keys[digits..]);

        let (earlier, word) = self.keys.split_at(start);
        if earlier.split(|byte| *byte == b' ').any(|known| known == &word[1..]) {
            self.keys.truncate(start);
        }
        self.is_everything = HEAD.len() + self.keys.len() > MAX_NOTE;
    }

    /// The note for the unit, if it has read anything.
    #[inline]
    pub fn take_note(&mut self) -> Option<Vec<u8>> {
        if !std::mem::take(&mut self.has_reads) {
            return None;
        }
        let keys = if std::mem::take(&mut self.is_everything) { b" *" } else { &self.keys[..] };
        let mut note = Vec::with_capacity(keys.len() + 32);
        encode_command(&mut note, &[b"PING", &[HEAD, keys].concat()[..]]);
        self.keys.clear();
        Some(note)
    }
}

/// Whether a command's form in the log hides that it depended on what its keys held.
pub fn is_logged_as_result(row: &Row, args: &Args) -> bool {
    let has_condition =
        |at: usize| args.get(at).is_some_and(|arg| ["nx", "xx", "gt", "lt"].iter().any(|it| is(arg, it)));
    match row.name {
        "incrbyfloat" | "hincrbyfloat" | "spop" | "georadius" | "georadiusbymember" | "geosearchstore" => true,
        "expire" | "pexpire" | "expireat" | "pexpireat" => has_condition(3),
        "hexpire" | "hpexpire" | "hexpireat" | "hpexpireat" => has_condition(3),
        // A trim that removed nothing is not logged.
        "xadd" => args.iter().skip(2).take(2).any(|arg| is(arg, "maxlen") || is(arg, "minid")),
        "hsetex" => args.iter().skip(2).take(3).any(|arg| is(arg, "fnx") || is(arg, "fxx")),
        _ => false,
    }
}

fn reads_unnamed_keys(row: &Row, args: &Args) -> bool {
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
