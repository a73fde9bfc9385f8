//! Connections that this server opens to others, with or without TLS.

use super::{Socket, TlsFiles};
use anyhow::Context;
use rustls::{ClientConnection, StreamOwned, pki_types::ServerName};
use std::{
    io::{self, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A connection that blocks, each time for up to its timeout.
pub enum Dialled {
    Tcp(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
}

impl Dialled {
    pub fn connect(host: &str, port: u16, tls: Option<&TlsFiles>, timeout: Duration) -> anyhow::Result<Self> {
        let patience = timeout.min(CONNECT_TIMEOUT);
        let mut attempts = (host, port).to_socket_addrs()?.map(|it| TcpStream::connect_timeout(&it, patience));
        let first = attempts.next().context("the name has no address")?;
        let stream = first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        stream.set_nodelay(true)?;
        let Some(tls) = tls else { return Ok(Self::Tcp(stream)) };
        let session = ClientConnection::new(tls.client()?, ServerName::try_from(host.to_owned())?)?;
        Ok(Self::Tls(Box::new(StreamOwned::new(session, stream))))
    }

    pub fn into_socket(self) -> io::Result<Socket> {
        let unblock = |stream: TcpStream| stream.set_nonblocking(true).map(|()| mio::net::TcpStream::from_std(stream));
        Ok(match self {
            Self::Tcp(stream) => Socket::Tcp(unblock(stream)?),
            Self::Tls(session) => Socket::DialledTls(Box::new(StreamOwned::new(session.conn, unblock(session.sock)?))),
        })
    }
}

impl Read for Dialled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.read(buffer),
            Self::Tls(session) => session.read(buffer),
        }
    }
}

impl Write for Dialled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.write(bytes),
            Self::Tls(session) => session.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Tcp(stream) => stream.flush(),
            Self::Tls(session) => session.flush(),
        }
    }
}
