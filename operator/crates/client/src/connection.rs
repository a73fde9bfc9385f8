//! Commands and replies over one socket.

use std::{io, time::Duration};

use russet_resp::{Frame, FrameError, encode_command};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::{Address, ClusterNode, Endpoint, Info};

const READ_BUFFER: usize = 256 << 10;
/// Above the largest value that a server holds by default, 512 MiB.
const MAX_REPLY: usize = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For resolving the name and connecting.
    pub connect: Duration,
    /// For one call or pipeline, from its first byte sent to its last byte received.
    pub reply: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { connect: Duration::from_secs(5), reply: Duration::from_secs(30) }
    }
}

/// After any error but `Refused` and `Unexpected`, the connection is out of step: drop it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach {address}: {cause}")]
    Io { address: Address, cause: io::Error },
    #[error("{address} did not answer within {limit:?}")]
    Timeout { address: Address, limit: Duration },
    #[error("{address} is not a Redis-compatible server: {cause}")]
    Protocol { address: Address, cause: FrameError },
    #[error("{address} refused {command}: {message}")]
    Refused { address: Address, command: String, message: String },
    #[error("{address} gave an unexpected reply to {command}")]
    Unexpected { address: Address, command: String },
}

/// Plain TCP, or TLS over it. TLS holds back what is written until it is flushed.
pub type Socket = Box<dyn Transport>;

pub trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

pub struct Connection {
    address: Address,
    stream: BufReader<Socket>,
    timeouts: Timeouts,
}

impl Connection {
    /// Connects, and logs in if the endpoint has a user or a password.
    pub async fn open(endpoint: &Endpoint, timeouts: Timeouts) -> Result<Self, Error> {
        let address = endpoint.address.clone();
        let socket = within(timeouts.connect, &address, async {
            let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
            socket.set_nodelay(true)?;
            Ok(match &endpoint.tls {
                Some(tls) => Box::new(tls.secure(&address.host, socket).await?) as Socket,
                None => Box::new(socket),
            })
        })
        .await?;
        let mut connection = Self { address, stream: BufReader::with_capacity(READ_BUFFER, socket), timeouts };
        match (endpoint.user.as_deref(), endpoint.password.as_deref()) {
            (Some(user), password) => connection.call(&["AUTH", user, password.unwrap_or_default()]).await?,
            (None, Some(password)) => connection.call(&["AUTH", password]).await?,
            (None, None) => Frame::Null,
        };
        Ok(connection)
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn set_reply_timeout(&mut self, limit: Duration) {
        self.timeouts.reply = limit;
    }

    /// Runs one command. An error reply is [`Error::Refused`].
    pub async fn call<A: AsRef<[u8]>>(&mut self, command: &[A]) -> Result<Frame, Error> {
        match self.pipeline([command]).await?.pop() {
            Some(Frame::Error(message)) => {
                Err(Error::Refused { address: self.address.clone(), command: name(command), message })
            }
            reply => reply.ok_or_else(|| self.unexpected(command)),
        }
    }

    /// Runs a command whose reply is a string.
    pub async fn call_text<A: AsRef<[u8]>>(&mut self, command: &[A]) -> Result<String, Error> {
        let reply = self.call(command).await?;
        reply.as_bytes().map(|text| String::from_utf8_lossy(text).into()).ok_or_else(|| self.unexpected(command))
    }

    /// Runs commands in one round trip. Error replies stay in their places, as [`Frame::Error`].
    pub async fn pipeline<A: AsRef<[u8]>>(
        &mut self,
        commands: impl IntoIterator<Item = impl AsRef<[A]>>,
    ) -> Result<Vec<Frame>, Error> {
        let mut request = Vec::new();
        let count = commands.into_iter().map(|command| encode_command(&mut request, command.as_ref())).count();
        within(self.timeouts.reply, &self.address, async {
            write(&mut self.stream, &request).await?;
            let mut replies = Vec::with_capacity(count);
            for _ in 0..count {
                replies.push(read_frame(&mut self.stream).await?);
            }
            Ok(replies)
        })
        .await
    }

    /// Sends a command and reads nothing.
    pub async fn send<A: AsRef<[u8]>>(&mut self, command: &[A]) -> Result<(), Error> {
        let mut request = Vec::new();
        encode_command(&mut request, command);
        self.send_encoded(&request).await
    }

    /// Sends commands that are already in the wire's form.
    pub async fn send_encoded(&mut self, commands: &[u8]) -> Result<(), Error> {
        within(self.timeouts.reply, &self.address, write(&mut self.stream, commands)).await
    }

    /// The reply to the oldest command that was sent and not answered.
    pub async fn receive(&mut self) -> Result<Frame, Error> {
        within(self.timeouts.reply, &self.address, read_frame(&mut self.stream)).await
    }

    /// `INFO` with these sections, or the default ones.
    pub async fn info(&mut self, sections: &[&str]) -> Result<Info, Error> {
        Ok(Info::parse(&self.call_text(&[&["INFO"], sections].concat()).await?))
    }

    /// `CLUSTER NODES`. A node that gives no host for itself gets the one that reached it.
    pub async fn cluster_nodes(&mut self) -> Result<Vec<ClusterNode>, Error> {
        let command = ["CLUSTER", "NODES"];
        let mut nodes =
            ClusterNode::parse_all(&self.call_text(&command).await?).ok_or_else(|| self.unexpected(&command))?;
        for node in nodes.iter_mut().filter(|node| node.is_myself() && node.ip.is_empty()) {
            node.ip.clone_from(&self.address.host);
        }
        Ok(nodes)
    }

    /// The socket, at the first byte after the last reply. No timeout applies to it.
    pub fn stream(&mut self) -> &mut BufReader<Socket> {
        &mut self.stream
    }

    /// For a server that has sent nothing since its last reply.
    pub fn into_socket(self) -> Socket {
        self.stream.into_inner()
    }

    fn unexpected<A: AsRef<[u8]>>(&self, command: &[A]) -> Error {
        Error::Unexpected { address: self.address.clone(), command: name(command) }
    }
}

/// Only the name: arguments may be passwords or users' data.
fn name<A: AsRef<[u8]>>(command: &[A]) -> String {
    command.first().map(|name| String::from_utf8_lossy(name.as_ref()).into()).unwrap_or_default()
}

async fn within<T>(limit: Duration, address: &Address, work: impl Future<Output = io::Result<T>>) -> Result<T, Error> {
    match timeout(limit, work).await {
        Ok(result) => result.map_err(|cause| match cause.downcast::<FrameError>() {
            Ok(cause) => Error::Protocol { address: address.clone(), cause },
            Err(cause) => Error::Io { address: address.clone(), cause },
        }),
        Err(_) => Err(Error::Timeout { address: address.clone(), limit }),
    }
}

async fn write(stream: &mut BufReader<Socket>, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

/// Consumes exactly one frame, so that what follows it stays in the stream.
async fn read_frame(stream: &mut BufReader<Socket>) -> io::Result<Frame> {
    let mut taken = Vec::new();
    loop {
        let fresh = stream.fill_buf().await?;
        if fresh.is_empty() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection"));
        }
        let (before, length) = (taken.len(), fresh.len());
        if before > 0 {
            taken.extend_from_slice(fresh);
        }
        match Frame::parse(if before > 0 { &taken } else { fresh }).map_err(io::Error::other)? {
            Some((frame, end)) => {
                stream.consume(end - before);
                return Ok(frame);
            }
            None if before > MAX_REPLY => return Err(io::Error::other("the reply is larger than 1 GiB")),
            None if before == 0 => taken.extend_from_slice(fresh),
            None => {}
        }
        stream.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncReadExt, net::TcpListener};

    use super::*;

    /// A server that sends `script` a few bytes at a time, whatever it is asked.
    async fn scripted(script: &'static [u8]) -> Endpoint {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = Address::new("127.0.0.1", listener.local_addr().unwrap().port());
        tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            for piece in script.chunks(5) {
                socket.write_all(piece).await.unwrap();
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            socket.read_to_end(&mut Vec::new()).await.ok();
        });
        address.into()
    }

    #[tokio::test]
    async fn bytes_after_a_reply_stay_in_the_stream() {
        let endpoint = scripted(b"$11\r\nhello world\r\n-ERR no\r\n+CONTINUE\r\nlog").await;
        let mut connection = Connection::open(&endpoint, Timeouts::default()).await.unwrap();
        let replies = connection.pipeline([["GET", "a"], ["GET", "b"]]).await.unwrap();
        assert_eq!(replies, [Frame::Bulk(b"hello world".into()), Frame::Error("ERR no".into())]);
        assert_eq!(connection.call_text(&["PSYNC"]).await.unwrap(), "CONTINUE");
        let mut rest = [0; 3];
        connection.stream().read_exact(&mut rest).await.unwrap();
        assert_eq!(&rest, b"log");
    }

    #[tokio::test]
    async fn failures_name_their_cause() {
        let timeouts = Timeouts { reply: Duration::from_millis(500), ..Timeouts::default() };
        let cases: [(&[u8], _); 3] = [
            (b"-WRONGPASS no\r\n", "refused AUTH: WRONGPASS"),
            (b"HTTP/1.1\r\n", "not a Redis"),
            (b"", "did not answer"),
        ];
        for (script, cause) in cases {
            let endpoint = Endpoint { password: Some("secret".into()), ..scripted(script).await };
            let message = Connection::open(&endpoint, timeouts).await.err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{message}");
        }
    }
}
