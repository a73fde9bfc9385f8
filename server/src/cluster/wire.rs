//! The bus's framing. Each side sends the protocol's name and a nonce. Then a frame is a length, a payload, and an
//! HMAC of the sender's and receiver's nonces, the frame's number and the payload; so no frame can be replayed.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use std::io;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const PROTOCOL: &[u8; 12] = b"russet-bus/1";
/// Until a peer has sent one authentic frame.
const STRANGER_LIMIT: u32 = 1 << 20;

pub struct Wire {
    pub stream: TcpStream,
    /// For each direction, the HMAC with the nonces in it, and the count of frames.
    outgoing: (Hmac<Sha256>, u64),
    incoming: (Hmac<Sha256>, u64),
}

fn sign((keyed, count): &mut (Hmac<Sha256>, u64), payload: &[u8]) -> Hmac<Sha256> {
    *count += 1;
    keyed.clone().chain_update(count.to_be_bytes()).chain_update(payload)
}

impl Wire {
    pub async fn open(mut stream: TcpStream, secret: &[u8]) -> io::Result<Self> {
        let (mut ours, mut theirs, mut protocol) = ([0; 16], [0; 16], [0; PROTOCOL.len()]);
        getrandom::fill(&mut ours).map_err(io::Error::other)?;
        stream.set_nodelay(true)?;
        stream.write_all(&[&PROTOCOL[..], &ours].concat()).await?;
        stream.read_exact(&mut protocol).await?;
        stream.read_exact(&mut theirs).await?;
        if protocol != *PROTOCOL || ours == theirs {
            return Err(io::Error::other("it does not speak this version of Russet's bus"));
        }
        let keyed = Hmac::<Sha256>::new_from_slice(secret).map_err(io::Error::other)?;
        let direction = |from: [u8; 16], to: [u8; 16]| (keyed.clone().chain_update(from).chain_update(to), 0);
        Ok(Self { stream, outgoing: direction(ours, theirs), incoming: direction(theirs, ours) })
    }

    pub async fn send(&mut self, payload: &[u8]) -> io::Result<()> {
        let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
        let tag = sign(&mut self.outgoing, payload).finalize().into_bytes();
        self.stream.write_all(&[&length.to_be_bytes(), payload, &tag].concat()).await
    }

    pub async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let (length, mut payload, mut tag) = (self.stream.read_u32().await?, Vec::new(), [0; 32]);
        if self.incoming.1 == 0 && length > STRANGER_LIMIT {
            return Err(io::Error::other("its first message is too long"));
        }
        (&mut self.stream).take(length.into()).read_to_end(&mut payload).await?;
        self.stream.read_exact(&mut tag).await?;
        let authentic = sign(&mut self.incoming, &payload).verify_slice(&tag);
        authentic.map(|()| payload).map_err(|_| io::Error::other("it has another deployment-id or system password"))
    }
}
