//! Data that waits in `$TMPDIR`. It is compressed and encrypted as the archive's objects are, and its file has no
//! name, so nothing is left of it however the process ends.

use std::{
    fs::File,
    io::{self, BufWriter, Seek},
};

use crate::{
    Error, Result,
    format::{cipher::Keys, envelope},
    store::Download,
};

const NAME: &str = "scratch";

pub struct ScratchWriter {
    writer: envelope::Writer<BufWriter<File>>,
    keys: Keys,
}

pub struct Scratch {
    file: File,
    keys: Keys,
}

fn failure(cause: io::Error) -> Error {
    Error::File { path: std::env::temp_dir(), cause }
}

impl ScratchWriter {
    pub fn new(keys: &Keys) -> Result<Self> {
        let file = BufWriter::new(tempfile::tempfile().map_err(failure)?);
        Ok(Self { writer: envelope::Writer::new(file, keys).map_err(failure)?, keys: keys.clone() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write(bytes).map_err(failure)
    }

    /// The bytes that it takes on disk.
    pub fn length(&self) -> u64 {
        self.writer.length()
    }

    pub fn finish(self) -> Result<Scratch> {
        let (buffered, _) = self.writer.finish(NAME).map_err(failure)?;
        let file = buffered.into_inner().map_err(|error| failure(error.into_error()))?;
        Ok(Scratch { file, keys: self.keys })
    }
}

impl Scratch {
    /// Reads from the start. Readers share one position, so only the newest may be used.
    pub async fn reader(&self) -> Result<envelope::Reader> {
        let mut file = self.file.try_clone().map_err(failure)?;
        file.rewind().map_err(failure)?;
        let location = format!("a temporary file in {}", std::env::temp_dir().display());
        envelope::Reader::of_download(Download::of_file(file), NAME, location, &self.keys).await
    }
}
