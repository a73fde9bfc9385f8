//! Sends a user's own RDB or AOF files to a server.

use russet_format::rdb::{Checksum, Decoder, encode, may_be_end_mark};

use super::{
    Restorer,
    replay::{Part, Replay},
};
use crate::{
    Error, Result,
    plain_file::{PlainFile, plain_name},
};

const ZEROS: [u8; 4096] = [0; 4096];

impl Restorer {
    pub(super) async fn send_files(&self, files: &[String], replay: &mut Replay) -> Result<()> {
        let mut torn = None;
        for (index, name) in files.iter().enumerate() {
            let location = self.archive.store.locate(name);
            let sent = self.send_file(name, index == 0, torn.is_some(), replay).await.map_err(|error| {
                let help = "`russet server check` says what is wrong with a file, and repairs an AOF";
                Error::Restore(format!("cannot restore {location}: {error}\nhelp: {help}"))
            });
            if let dropped @ 1.. = sent? {
                torn = Some((location, dropped));
            }
        }
        if let Some((location, dropped)) = torn {
            tracing::warn!("{location} ends in the middle of a write, whose {dropped} bytes are left out");
        }
        Ok(())
    }

    /// The first file may be a snapshot, commands, or one and then the other. Returns the length of a torn tail.
    async fn send_file(&self, name: &str, is_first: bool, follows_tear: bool, replay: &mut Replay) -> Result<i64> {
        let mut file = PlainFile::open(&self.archive, name).await?;
        let mut bytes = Vec::new();
        while bytes.len() < 6 && file.read(&mut bytes).await? {}
        if follows_tear && !bytes.is_empty() {
            return Err(Error::Restore("the file before it ends in the middle of a write".into()));
        }
        if is_first && plain_name(name).ends_with(".rdb") {
            while !bytes.is_empty() || file.read(&mut bytes).await? {
                self.send_part(Part::Snapshot, &std::mem::take(&mut bytes), replay).await?;
            }
            return replay.settle().await.map(|()| 0);
        } else if is_first && (bytes.starts_with(b"REDIS") || bytes.starts_with(b"VALKEY")) {
            bytes = self.send_preamble(&mut file, bytes, replay).await?;
        } else if is_first {
            let mut empty = Vec::new();
            encode::header(&mut empty, encode::BASE_VERSION);
            encode::footer(&mut empty, Checksum::default());
            replay.write(Part::Snapshot, &empty).await?;
        }
        self.send_commands(&mut file, bytes, replay).await?;
        replay.drop_tail().await
    }

    /// Returns the start of the commands that follow the snapshot.
    async fn send_preamble(&self, file: &mut PlainFile, mut bytes: Vec<u8>, replay: &mut Replay) -> Result<Vec<u8>> {
        let mut decoder = Decoder::new();
        while !decoder.is_finished() && (!bytes.is_empty() || file.read(&mut bytes).await?) {
            decoder.feed(&bytes);
            while decoder.next_item().map_err(|error| Error::Restore(error.to_string()))?.is_some() {}
            let rest = bytes.split_off(bytes.len() - decoder.remainder().len());
            self.send_part(Part::Snapshot, &std::mem::replace(&mut bytes, rest), replay).await?;
        }
        while may_be_end_mark(&bytes) {
            if !file.read(&mut bytes).await? {
                return Ok(Vec::new());
            }
        }
        Ok(bytes)
    }

    /// Leaves out the zeros with which a power cut may end a file.
    async fn send_commands(&self, file: &mut PlainFile, mut bytes: Vec<u8>, replay: &mut Replay) -> Result<()> {
        let mut held_zeros = 0;
        while !bytes.is_empty() || file.read(&mut bytes).await? {
            let length = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
            while length > 0 && held_zeros > 0 {
                let count = held_zeros.min(ZEROS.len());
                self.send_part(Part::Log, &ZEROS[..count], replay).await?;
                held_zeros -= count;
            }
            self.send_part(Part::Log, &bytes[..length], replay).await?;
            held_zeros += bytes.len() - length;
            bytes.clear();
        }
        Ok(())
    }

    async fn send_part(&self, part: Part, bytes: &[u8], replay: &mut Replay) -> Result<()> {
        self.advance(bytes.len());
        replay.write(part, bytes).await
    }
}
