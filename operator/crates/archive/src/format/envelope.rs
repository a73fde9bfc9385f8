//! Every object is a zstd frame between two skippable frames, so `zstd -d` gives its content unless it is encrypted.
//!
//! ```text
//! SKIPPABLE "russet" version cipher | zstd frame | SKIPPABLE CRC-64 of all before it, and of the object's name
//! ```

use std::io::{self, Write};

use russet_format::rdb::Checksum;
use zstd::stream::raw::{DParameter, Decoder, InBuffer, Operation, OutBuffer};

use super::{
    cipher::{self, Cipher, Keys, PREAMBLE_LENGTH},
    layout::VERSION,
};
use crate::{Error, Result, store::Download};

/// The magic number of a skippable frame, and its length of 8.
const SKIPPABLE: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 8, 0, 0, 0];
const MAGIC: &[u8; 6] = b"russet";
const NO_CIPHER: u8 = 0;
const AES_GCM: u8 = 1;
const FRAME_LENGTH: usize = 16;
/// Faster than a server writes, at little cost in size.
const LEVEL: i32 = 1;
const MAX_WINDOW_LOG: u32 = 24;
const OUTPUT_SIZE: usize = 256 << 10;

pub struct Writer<W: Write>(zstd::Encoder<'static, Sealing<W>>);

/// Encrypts the zstd frame, and sums what is stored.
struct Sealing<W> {
    output: W,
    cipher: Option<Cipher>,
    checksum: Checksum,
    length: u64,
}

impl<W: Write> Sealing<W> {
    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.length += bytes.len() as u64;
        self.output.write_all(bytes)
    }

    fn seal(&mut self, bytes: &[u8], name: Option<&str>) -> io::Result<()> {
        let Some(cipher) = &mut self.cipher else { return self.store(bytes) };
        let mut chunks = Vec::new();
        cipher.encrypt(bytes, name, &mut chunks)?;
        self.store(&chunks)
    }
}

impl<W: Write> Write for Sealing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.seal(bytes, None).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

impl<W: Write> Writer<W> {
    pub fn new(output: W, keys: &Keys) -> io::Result<Self> {
        let (cipher, preamble) = keys.encrypting()?.unzip();
        let kind = if cipher.is_some() { AES_GCM } else { NO_CIPHER };
        let mut output = Sealing { output, cipher, checksum: Checksum::default(), length: 0 };
        output.store(&[&SKIPPABLE[..], MAGIC, &[VERSION as u8, kind], &preamble.unwrap_or_default()].concat())?;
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
        let mut sealing = self.0.finish()?;
        sealing.seal(&[], Some(name))?;
        sealing.store(&trailer(sealing.checksum.clone(), name))?;
        Ok((sealing.output, sealing.length))
    }
}

fn trailer(mut checksum: Checksum, name: &str) -> Vec<u8> {
    checksum.update(name.as_bytes());
    [SKIPPABLE, checksum.value().to_le_bytes()].concat()
}

/// An object's bytes as they are stored, less the trailer, which is checked at the end.
struct Stored {
    name: String,
    location: String,
    download: Download,
    checksum: Checksum,
    /// The last bytes so far, which may be the trailer.
    tail: Vec<u8>,
}

impl Stored {
    fn damaged(&self, problem: impl ToString) -> Error {
        Error::Damaged { object: self.location.clone(), problem: problem.to_string() }
    }

    /// Appends the next bytes. False at the end.
    async fn read(&mut self, into: &mut Vec<u8>) -> Result<bool> {
        let start = into.len();
        into.append(&mut self.tail);
        let has_more = self.download.read(into).await?;
        self.tail = into.split_off(into.len().saturating_sub(FRAME_LENGTH).max(start));
        self.checksum.update(&into[start..]);
        match has_more || self.tail == trailer(self.checksum.clone(), &self.name) {
            true => Ok(has_more),
            false if self.tail.starts_with(&SKIPPABLE) && self.tail.len() == FRAME_LENGTH => {
                Err(self.damaged("its checksum does not match its bytes and its name"))
            }
            false => Err(self.damaged("it is cut short")),
        }
    }

    /// The error, unless the object turns out to be damaged, which would explain it.
    async fn unless_damaged(&mut self, error: Error) -> Error {
        loop {
            match self.read(&mut Vec::new()).await {
                Ok(true) => {}
                Ok(false) => return error,
                Err(damage) => return damage,
            }
        }
    }
}

/// Gives content before it can vouch for it: only reaching the end proves an object sound.
pub struct Reader {
    stored: Stored,
    cipher: Option<Cipher>,
    decoder: Decoder<'static>,
    input: Vec<u8>,
    input_used: usize,
    output: Vec<u8>,
    output_used: usize,
    ended: bool,
}

impl Reader {
    /// `location` is for messages.
    pub async fn of_download(download: Download, name: &str, location: String, keys: &Keys) -> Result<Self> {
        let mut decoder = Decoder::new().map_err(Error::file(&location))?;
        decoder.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG)).map_err(Error::file(&location))?;
        let stored = Stored { name: name.into(), location, download, checksum: Checksum::default(), tail: Vec::new() };
        let (input, output) = Default::default();
        let mut reader =
            Self { stored, cipher: None, decoder, input, input_used: 0, output, output_used: 0, ended: false };
        let mut head = Vec::new();
        while head.len() < FRAME_LENGTH + PREAMBLE_LENGTH && reader.stored.read(&mut head).await? {}
        match reader.take_head(&head, keys) {
            Ok(()) => Ok(reader),
            Err(error) => Err(reader.stored.unless_damaged(error).await),
        }
    }

    fn take_head(&mut self, head: &[u8], keys: &Keys) -> Result<()> {
        let object = self.stored.location.clone();
        match head.strip_prefix(&SKIPPABLE).and_then(|rest| rest.strip_prefix(MAGIC)) {
            Some(&[version, ..]) if u32::from(version) != VERSION => {
                Err(Error::TooNew { object, feature: format!("format version {version}") })
            }
            Some([_, NO_CIPHER, rest @ ..]) => self.take(rest),
            Some([_, AES_GCM, rest @ ..]) => {
                let (preamble, rest) = rest.split_at_checked(PREAMBLE_LENGTH).ok_or(self.damaged("it is cut short"))?;
                let cipher = keys.decrypting(preamble).map_err(Error::file(&object))?;
                self.cipher = Some(cipher.ok_or(Error::NoKey { object, variable: cipher::VARIABLE })?);
                self.take(rest)
            }
            Some([_, cipher, ..]) => Err(Error::TooNew { object, feature: format!("cipher {cipher}") }),
            _ => Err(self.damaged("it does not begin as an archive's objects do")),
        }
    }

    fn take(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(cipher) = &mut self.cipher else {
            self.input.extend_from_slice(bytes);
            return Ok(());
        };
        cipher.decrypt(bytes, &self.stored.name, &mut self.input).map_err(|problem| self.stored.damaged(problem))
    }

    /// Adds to `input`. False at the end.
    async fn fetch(&mut self) -> Result<bool> {
        self.input.drain(..std::mem::take(&mut self.input_used));
        if self.cipher.is_none() {
            return self.stored.read(&mut self.input).await;
        }
        let mut bytes = Vec::new();
        let has_more = self.stored.read(&mut bytes).await?;
        self.take(&bytes).map(|()| has_more)
    }

    pub fn damaged(&self, problem: impl ToString) -> Error {
        self.stored.damaged(problem)
    }

    /// Whether there is more content, which [`Self::next`] then gives.
    pub async fn fill(&mut self) -> Result<bool> {
        while self.output_used == self.output.len() && !self.ended {
            self.decompress().await?;
        }
        Ok(self.output_used < self.output.len())
    }

    pub fn next(&mut self, limit: u64) -> &[u8] {
        let start = self.output_used;
        self.output_used += limit.min((self.output.len() - start) as u64) as usize;
        &self.output[start..self.output_used]
    }

    /// Up to `limit` bytes of content; none at the end.
    pub async fn read(&mut self, limit: u64) -> Result<&[u8]> {
        self.fill().await.map(|_| self.next(limit))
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
        if self.input_used == self.input.len() && !self.fetch().await? {
            return Err(self.damaged("it is cut short"));
        }
        self.output.clear();
        self.output.reserve(OUTPUT_SIZE);
        self.output_used = 0;
        let mut input = InBuffer::around(&self.input[self.input_used..]);
        let wanted = self.decoder.run(&mut input, &mut OutBuffer::around(&mut self.output));
        self.input_used += input.pos();
        if wanted.map_err(|error| self.damaged(error))? == 0 {
            while self.input_used == self.input.len() && self.fetch().await? {}
            if self.input_used < self.input.len() || self.cipher.as_ref().is_some_and(|cipher| !cipher.is_finished) {
                return Err(self.damaged("it does not end with its content"));
            }
            self.ended = true;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;
    use crate::store::Store;

    async fn open(stored: &[u8], name: &str, keys: &Keys) -> Result<Vec<u8>> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(name), stored).unwrap();
        let store = Store::open(directory.path().to_str().unwrap()).await?;
        let mut reader = Reader::of_download(store.download(name).await?, name, store.locate(name), keys).await?;
        let mut content = Vec::new();
        while reader.fill().await? {
            content.extend(reader.next(u64::MAX));
        }
        Ok(content)
    }

    fn seal(content: &[u8], keys: &Keys) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), keys).unwrap();
        writer.write(content).unwrap();
        writer.finish("object").unwrap().0
    }

    fn key_file(text: &str) -> (Keys, NamedTempFile) {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        (Keys(Some(file.path().into())), file)
    }

    #[tokio::test]
    async fn content_comes_back_and_plain_zstd_reads_it() {
        let large: Vec<u8> = (0..400_000u32).flat_map(|n| n.wrapping_mul(n).to_le_bytes()).collect();
        let (plain, (keys, _file)) = (Keys::default(), key_file(&"k".repeat(32)));
        for content in [vec![], vec![7; 3 << 20], large] {
            for (writer, reader) in [(&plain, &plain), (&plain, &keys), (&keys, &keys)] {
                assert!(open(&seal(&content, writer), "object", reader).await.unwrap() == content);
            }
            assert!(zstd::decode_all(&seal(&content, &plain)[..]).unwrap() == content);
        }
    }

    #[tokio::test]
    async fn any_change_is_reported_by_name() {
        let (keys, _file) = key_file(&"k".repeat(32));
        for keys in [Keys::default(), keys] {
            let stored = seal(b"some content, some content", &keys);
            let flipped = (0..stored.len() * 8).map(|bit| {
                let mut changed = stored.clone();
                changed[bit / 8] ^= 1 << (bit % 8);
                changed
            });
            let cut = (0..stored.len()).map(|length| stored[..length].to_vec());
            for changed in flipped.chain(cut).chain([[&stored[..], b"x"].concat()]) {
                let error = open(&changed, "object", &keys).await.unwrap_err().to_string();
                assert!(error.contains("/object is damaged"), "{error}");
            }
            assert!(open(&stored, "renamed", &keys).await.unwrap_err().to_string().contains("/renamed is damaged"));
        }
    }

    #[tokio::test]
    async fn only_its_key_opens_an_object_and_a_good_checksum_hides_no_change() {
        let (old, new) = ("o".repeat(32), "n".repeat(32));
        let [old, new, both, short] = [&old, &new, &format!("\u{feff}{new}\r\n\r\n{old} \r\n"), "word"].map(key_file);
        let stored = seal(b"a secret", &old.0);
        assert!(!stored.windows(6).any(|window| window == b"secret"));
        assert_eq!(open(&stored, "object", &both.0).await.unwrap(), b"a secret");
        assert_eq!(open(&seal(b"later", &both.0), "object", &new.0).await.unwrap(), b"later");
        for keys in [&Keys::default(), &new.0] {
            assert!(open(&stored, "object", keys).await.unwrap_err().to_string().contains("is encrypted"));
        }
        assert!(Writer::new(Vec::new(), &short.0).is_err());

        let (body, mut checksum) = (&stored[..stored.len() - FRAME_LENGTH], Checksum::default());
        checksum.update(body);
        let moved = [body, &trailer(checksum, "moved")].concat();
        assert!(open(&moved, "moved", &old.0).await.unwrap_err().to_string().contains("changed or renamed"));
    }
}
