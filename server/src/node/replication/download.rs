//! Storing a primary's snapshot as it arrives.

use crate::base::files::{PacedFile, temporary_file};
use russet_format::rdb::{Checksum, encode};
use russet_protocol::snapshot_field;
use std::{io, path::Path};
use tempfile::TempPath;

/// The end's opcode and the checksum.
const FOOTER_LENGTH: usize = 9;

pub struct Download {
    file: PacedFile,
    path: TempPath,
    /// The last bytes so far, which may be the footer.
    held: Vec<u8>,
    /// That of the bytes in the file.
    checksum: Checksum,
}

impl Download {
    pub fn begin() -> io::Result<Self> {
        let (file, path) = temporary_file(Path::new("."))?;
        Ok(Self { file: PacedFile::new(file), path, held: Vec::new(), checksum: Checksum::default() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.held.extend_from_slice(bytes);
        let length = self.held.len().saturating_sub(FOOTER_LENGTH);
        self.checksum.update(&self.held[..length]);
        self.file.write(&self.held[..length])?;
        self.held.drain(..length);
        Ok(())
    }

    /// With `new_owner`, the data becomes that deployment's: of two fields with one name, the last counts.
    pub fn finish(mut self, new_owner: Option<&str>) -> io::Result<TempPath> {
        if let Some(deployment) = new_owner {
            self.held.clear();
            encode::aux(&mut self.held, snapshot_field::DEPLOYMENT, deployment);
            encode::footer(&mut self.held, self.checksum);
        }
        self.file.write(&self.held)?;
        self.file.finish().map(|()| self.path)
    }
}
