//! Client-side encryption: AES-256-GCM in chunks, under a key of each object's own.
//!
//! ```text
//! salt (32) | check (8) | chunk...      chunk: length (4, top bit set on the last) | ciphertext | tag (16)
//! ```

use std::{io, path::PathBuf};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, Salt},
};

pub const VARIABLE: &str = "RUSSET_ENCRYPTION_KEY_FILE";
pub const PREAMBLE_LENGTH: usize = SALT_LENGTH + 8;
const SALT_LENGTH: usize = 32;
/// Keys are not stretched, so a word that a person made up will not do.
const MIN_KEY_LENGTH: usize = 32;
const CHUNK: usize = 64 << 10;
const TAG_LENGTH: usize = 16;
const LAST: u32 = 1 << 31;

/// A file of keys, one on each line. The first encrypts, and any decrypts. It is read for each object, so that keys
/// can change under a running archiver.
#[derive(Clone, Default)]
pub struct Keys(pub Option<PathBuf>);

pub struct Cipher {
    key: LessSafeKey,
    chunks: u64,
    /// What is not yet a whole chunk.
    held: Vec<u8>,
    pub is_finished: bool,
}

impl Keys {
    pub fn from_environment() -> Self {
        Self(std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from))
    }

    fn read(&self) -> io::Result<Vec<String>> {
        let Some(path) = &self.0 else { return Ok(Vec::new()) };
        let fault = |problem: String| io::Error::other(format!("the encryption key file {} {problem}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| fault(format!("cannot be read as text: {error}")))?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
        let keys: Vec<String> = lines.map(String::from).collect();
        if keys.is_empty() || keys.iter().any(|key| key.len() < MIN_KEY_LENGTH) {
            return Err(fault(format!(
                "needs keys of {MIN_KEY_LENGTH} characters or more, as from `openssl rand -hex 32`"
            )));
        }
        Ok(keys)
    }

    /// A cipher for a new object, with the bytes that go before its chunks. `None` when there is no key file.
    pub fn encrypting(&self) -> io::Result<Option<(Cipher, Vec<u8>)>> {
        let mut salt = [0; SALT_LENGTH];
        getrandom::fill(&mut salt).map_err(|error| io::Error::other(error.to_string()))?;
        self.read()?.first().map(|key| Cipher::derive(key, &salt)).transpose()
    }

    /// `None` when no key is the one that wrote this preamble.
    pub fn decrypting(&self, preamble: &[u8]) -> io::Result<Option<Cipher>> {
        let ciphers = self.read()?.into_iter().map(|key| Cipher::derive(&key, &preamble[..SALT_LENGTH]));
        let ciphers = ciphers.collect::<io::Result<Vec<_>>>()?;
        Ok(ciphers.into_iter().find(|(_, own)| own == preamble).map(|(cipher, _)| cipher))
    }
}

impl Cipher {
    fn derive(key: &str, salt: &[u8]) -> io::Result<(Self, Vec<u8>)> {
        let (secret, mut check) = (Salt::new(HKDF_SHA256, salt).extract(key.as_bytes()), [0; 32]);
        secret.expand(&[b"russet check"], HKDF_SHA256).and_then(|it| it.fill(&mut check)).map_err(io::Error::other)?;
        let key = UnboundKey::from(secret.expand(&[b"russet key"], &AES_256_GCM).map_err(io::Error::other)?);
        let cipher = Self { key: LessSafeKey::new(key), chunks: 0, held: Vec::new(), is_finished: false };
        Ok((cipher, [salt, &check[..PREAMBLE_LENGTH - SALT_LENGTH]].concat()))
    }

    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.chunks.to_le_bytes());
        self.chunks += 1;
        Nonce::assume_unique_for_key(nonce)
    }

    /// Appends whole chunks to `output`. With the object's name it ends the object, which then opens only under it.
    pub fn encrypt(&mut self, bytes: &[u8], name: Option<&str>, output: &mut Vec<u8>) -> io::Result<()> {
        self.held.extend_from_slice(bytes);
        while self.held.len() > CHUNK || (name.is_some() && !self.is_finished) {
            let mut chunk: Vec<u8> = self.held.drain(..self.held.len().min(CHUNK)).collect();
            self.is_finished = self.held.is_empty();
            let (nonce, bound) = (self.next_nonce(), name.filter(|_| self.is_finished).unwrap_or_default());
            output.extend((chunk.len() as u32 | if self.is_finished { LAST } else { 0 }).to_le_bytes());
            self.key.seal_in_place_append_tag(nonce, Aad::from(bound), &mut chunk).map_err(io::Error::other)?;
            output.append(&mut chunk);
        }
        Ok(())
    }

    /// Appends the content of the chunks that `bytes` complete.
    pub fn decrypt(&mut self, bytes: &[u8], name: &str, output: &mut Vec<u8>) -> Result<(), &'static str> {
        let (mut held, mut used) = (std::mem::take(&mut self.held), 0);
        held.extend_from_slice(bytes);
        while let Some((head, rest)) = held[used..].split_first_chunk_mut() {
            let (length, is_last) = ((u32::from_le_bytes(*head) & !LAST) as usize, u32::from_le_bytes(*head) >= LAST);
            if length > CHUNK || self.is_finished {
                return Err("its encrypted chunks are out of form");
            }
            let Some(chunk) = rest.get_mut(..length + TAG_LENGTH) else { break };
            let (nonce, bound) = (self.next_nonce(), if is_last { name } else { "" });
            let content = self.key.open_in_place(nonce, Aad::from(bound), chunk);
            output.extend_from_slice(content.map_err(|_| "it was changed or renamed after it was encrypted")?);
            (self.is_finished, used) = (is_last, used + 4 + length + TAG_LENGTH);
        }
        held.drain(..used);
        self.held = held;
        Ok(())
    }
}
