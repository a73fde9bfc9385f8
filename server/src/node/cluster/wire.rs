//! The bus's framing. Each side sends the protocol's name and a nonce. Then a frame is a length, a payload, and an
//! HMAC of the sender's and receiver's nonces, the frame's number and the payload; so no frame can be replayed.

use crate::net::AsyncStream;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use std::io;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};

const PROTOCOL: &[u8; 12] = b"russet-bus/2";
/// Until a peer has sent one authentic frame.
const STRANGER_LIMIT: u32 = 1024;

/// One direction of a connection.
pub struct Half<T> {
    stream: T,
    /// The HMAC with the nonces in it.
    keyed: Hmac<Sha256>,
    frames: u64,
}

pub type Reader = Half<BufReader<ReadHalf<Box<dyn AsyncStream>>>>;
pub type Writer = Half<WriteHalf<Box<dyn AsyncStream>>>;

pub async fn open(mut stream: Box<dyn AsyncStream>, secret: &[u8]) -> io::Result<(Reader, Writer)> {
    let mut ours = [0; 16];
    let mut theirs = [0; 16];
    let mut protocol = [0; PROTOCOL.len()];
    getrandom::fill(&mut ours).map_err(io::Error::other)?;
    stream.write_all(&[&PROTOCOL[..], &ours].concat()).await?;
    stream.flush().await?;
    stream.read_exact(&mut protocol).await?;
    stream.read_exact(&mut theirs).await?;
    if protocol != *PROTOCOL || ours == theirs {
        return Err(io::Error::other("it does not speak this version of Russet's bus"));
    }
    let keyed = Hmac::<Sha256>::new_from_slice(secret).map_err(io::Error::other)?;
    let direction = |from: [u8; 16], to: [u8; 16]| keyed.clone().chain_update(from).chain_update(to);
    let (reader, writer) = tokio::io::split(stream);
    Ok((
        Half { stream: BufReader::new(reader), keyed: direction(theirs, ours), frames: 0 },
        Half { stream: writer, keyed: direction(ours, theirs), frames: 0 },
    ))
}

impl<T> Half<T> {
    fn sign(&mut self, payload: &[u8]) -> Hmac<Sha256> {
        self.frames += 1;
        self.keyed.clone().chain_update(self.frames.to_be_bytes()).chain_update(payload)
    }
}

impl Writer {
    /// Returns the frame's length.
    pub async fn send(&mut self, payload: &[u8]) -> io::Result<usize> {
        let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
        let tag = self.sign(payload).finalize().into_bytes();
        let frame = [&length.to_be_bytes(), payload, &tag].concat();
        self.stream.write_all(&frame).await?;
        self.stream.flush().await?;
        Ok(frame.len())
    }
}

impl Reader {
    pub async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let length = self.next_length().await?;
        self.read_payload(length).await
    }

    pub async fn next_length(&mut self) -> io::Result<u32> {
        let length = self.stream.read_u32().await?;
        if self.frames == 0 && length > STRANGER_LIMIT {
            return Err(io::Error::other("its first message is too long"));
        }
        Ok(length)
    }

    pub async fn read_payload(&mut self, length: u32) -> io::Result<Vec<u8>> {
        let mut payload = Vec::new();
        let mut tag = [0; 32];
        (&mut self.stream).take(length.into()).read_to_end(&mut payload).await?;
        self.stream.read_exact(&mut tag).await?;
        let authentic = self.sign(&payload).verify_slice(&tag);
        authentic.map(|()| payload).map_err(|_| io::Error::other("it has another deployment-id or system password"))
    }
}
