//! Every object is a zstd frame between two skippable frames, so `zstd -d` gives its content.
//!
//! ```text
//! SKIPPABLE "russet" version cipher | zstd frame | SKIPPABLE CRC-64 of all before it, and of the object's name
//! ```

use std::io::{self, Write};

use russet_format::rdb::Checksum;
use zstd::stream::raw::{DParameter, Decoder, InBuffer, Operation, OutBuffer};

use super::layout::VERSION;
use crate::{
    Error, Result,
    store::{Download, Store},
};

/// The magic number of a skippable frame, and its length of 8.
const SKIPPABLE: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 8, 0, 0, 0];
const MAGIC: &[u8; 6] = b"russet";
const NO_CIPHER: u8 = 0;
const FRAME_LENGTH: usize = 16;
/// Faster than a server writes, at little cost in size.
const LEVEL: i32 = 1;
const MAX_WINDOW_LOG: u32 = 24;
const OUTPUT_SIZE: usize = 256 << 10;

pub struct Writer<W: Write>(zstd::Encoder<'static, Summed<W>>);

struct Summed<W> {
    output: W,
    checksum: Checksum,
    length: u64,
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write_all(bytes)?;
        self.checksum.update(bytes);
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> io::Result<Self> {
        let mut output = Summed { output, checksum: Checksum::default(), length: 0 };
        output.write_all(&[&SKIPPABLE[..], MAGIC, &[VERSION as u8, NO_CIPHER]].concat())?;
        let mut encoder = zstd::Encoder::new(output, LEVEL)?;
        encoder.include_checksum(true)?;
        Ok(Self(encoder))
    }

    pub fn write(&mut self, content: &[u8]) -> io::Result<()> {
        self.0.write_all(content)
    }

    pub fn output(&mut self) -> &mut W {
        &mut self.0.get_mut().output
    }

    /// The bytes put out so far.
    pub fn length(&self) -> u64 {
        self.0.get_ref().length
    }

    /// Returns the output and the object's length. It will open only under `name`.
    pub fn finish(self, name: &str) -> io::Result<(W, u64)> {
        let mut summed = self.0.finish()?;
        summed.write_all(&trailer(summed.checksum.clone(), name))?;
        Ok((summed.output, summed.length))
    }
}

fn trailer(mut checksum: Checksum, name: &str) -> Vec<u8> {
    checksum.update(name.as_bytes());
    [SKIPPABLE, checksum.value().to_le_bytes()].concat()
}

/// Gives content before it can vouch for it: only reaching the end proves an object sound.
pub struct Reader {
    name: String,
    location: String,
    download: Download,
    decoder: Decoder<'static>,
    checksum: Checksum,
    input: Vec<u8>,
    input_used: usize,
    output: Vec<u8>,
    output_used: usize,
    ended: bool,
}

impl Reader {
    pub async fn open(store: &Store, name: &str) -> Result<Self> {
        let location = store.locate(name);
        let decoder = Decoder::new().and_then(|mut decoder| {
            decoder.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG))?;
            Ok(decoder)
        });
        let mut reader = Self {
            name: name.into(),
            download: store.download(name).await?,
            decoder: decoder.map_err(Error::file(&location))?,
            location,
            checksum: Checksum::default(),
            input: Vec::new(),
            input_used: 0,
            output: Vec::new(),
            output_used: 0,
            ended: false,
        };
        reader.read_header().await?;
        Ok(reader)
    }

    async fn read_header(&mut self) -> Result<()> {
        while self.input.len() < FRAME_LENGTH && self.download.read(&mut self.input).await? {}
        let feature = match self.input.strip_prefix(&SKIPPABLE).and_then(|rest| rest.strip_prefix(MAGIC)) {
            Some(&[version, ..]) if u32::from(version) != VERSION => format!("format version {version}"),
            Some([_, NO_CIPHER, ..]) => {
                self.checksum.update(&self.input[..FRAME_LENGTH]);
                self.input_used = FRAME_LENGTH;
                return Ok(());
            }
            Some([_, cipher, ..]) => format!("cipher {cipher}"),
            _ => return Err(self.damaged("it does not begin as an archive's objects do")),
        };
        Err(Error::TooNew { object: self.location.clone(), feature })
    }

    pub fn damaged(&self, problem: impl ToString) -> Error {
        Error::Damaged { object: self.location.clone(), problem: problem.to_string() }
    }

    /// Up to `limit` bytes of content; none at the end.
    pub async fn read(&mut self, limit: u64) -> Result<&[u8]> {
        while self.output_used == self.output.len() && !self.ended {
            self.decompress().await?;
        }
        let start = self.output_used;
        self.output_used += limit.min((self.output.len() - start) as u64) as usize;
        Ok(&self.output[start..self.output_used])
    }

    /// `None` at the end.
    pub async fn read_array<const N: usize>(&mut self) -> Result<Option<[u8; N]>> {
        let (mut array, mut filled) = ([0; N], 0);
        while filled < N {
            match self.read((N - filled) as u64).await? {
                [] if filled == 0 => return Ok(None),
                [] => return Err(self.damaged("it ends inside a record")),
                bytes => {
                    array[filled..filled + bytes.len()].copy_from_slice(bytes);
                    filled += bytes.len();
                }
            }
        }
        Ok(Some(array))
    }

    pub async fn verify_rest(&mut self) -> Result<()> {
        while !self.read(u64::MAX).await?.is_empty() {}
        Ok(())
    }

    async fn decompress(&mut self) -> Result<()> {
        if self.input_used == self.input.len() {
            self.input.clear();
            self.input_used = 0;
            if !self.download.read(&mut self.input).await? {
                return Err(self.damaged("it is cut short"));
            }
        }
        self.output.clear();
        self.output.reserve(OUTPUT_SIZE);
        self.output_used = 0;
        let mut input = InBuffer::around(&self.input[self.input_used..]);
        let wanted = self.decoder.run(&mut input, &mut OutBuffer::around(&mut self.output));
        self.checksum.update(&input.src[..input.pos()]);
        self.input_used += input.pos();
        if wanted.map_err(|error| self.damaged(error))? == 0 {
            self.read_trailer().await?;
        }
        Ok(())
    }

    async fn read_trailer(&mut self) -> Result<()> {
        self.input.drain(..std::mem::take(&mut self.input_used));
        while self.input.len() <= FRAME_LENGTH && self.download.read(&mut self.input).await? {}
        if self.input.len() < FRAME_LENGTH {
            return Err(self.damaged("it is cut short"));
        }
        if self.input != trailer(self.checksum.clone(), &self.name) {
            return Err(self.damaged("its checksum does not match its bytes and its name"));
        }
        self.ended = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn open(stored: &[u8], name: &str) -> Result<Vec<u8>> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(name), stored).unwrap();
        let mut reader = Reader::open(&Store::open(directory.path().to_str().unwrap()).await?, name).await?;
        let mut content = Vec::new();
        loop {
            match reader.read(u64::MAX).await? {
                [] => return Ok(content),
                bytes => content.extend(bytes),
            }
        }
    }

    fn seal(content: &[u8]) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new()).unwrap();
        writer.write(content).unwrap();
        writer.finish("object").unwrap().0
    }

    #[tokio::test]
    async fn content_comes_back_and_plain_zstd_reads_it() {
        let large: Vec<u8> = (0..400_000u32).flat_map(|n| n.wrapping_mul(n).to_le_bytes()).collect();
        for content in [vec![], vec![7; 3 << 20], large] {
            assert_eq!(open(&seal(&content), "object").await.unwrap(), content);
            assert_eq!(zstd::decode_all(&seal(&content)[..]).unwrap(), content);
        }
    }

    #[tokio::test]
    async fn any_change_is_reported_by_name() {
        let stored = seal(b"some content, some content");
        let flipped = (0..stored.len() * 8).map(|bit| {
            let mut changed = stored.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            changed
        });
        let cut = (0..stored.len()).map(|length| stored[..length].to_vec());
        for changed in flipped.chain(cut).chain([[&stored[..], b"x"].concat()]) {
            assert!(open(&changed, "object").await.unwrap_err().to_string().contains("/object "));
        }
        assert!(open(&stored, "renamed").await.unwrap_err().to_string().contains("/renamed is damaged"));
    }
}
