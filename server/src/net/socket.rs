//! A client's connection, which never blocks.

use super::either::Either;
use mio::net::{TcpStream, UnixStream};
use socket2::{SockRef, TcpKeepalive};
use std::{
    io::{self, ErrorKind, IoSlice, Read, Write},
    net::SocketAddr,
    os::fd::AsRawFd,
    time::Duration,
};

pub enum Socket {
    Tcp(TcpStream),
    Unix(UnixStream),
    Tls(Box<rustls::StreamOwned<rustls::ServerConnection, TcpStream>>),
    DialledTls(Box<rustls::StreamOwned<rustls::ClientConnection, TcpStream>>),
    Either(Box<Either>),
}

impl Socket {
    pub(super) fn source(&mut self) -> &mut dyn mio::event::Source {
        match self {
            Self::Tcp(stream) => stream,
            Self::Unix(stream) => stream,
            Self::Tls(session) => &mut session.sock,
            Self::DialledTls(session) => &mut session.sock,
            Self::Either(either) => &mut either.session.sock,
        }
    }

    fn tcp(&self) -> Option<&TcpStream> {
        match self {
            Self::Tcp(stream) => Some(stream),
            Self::Unix(_) => None,
            Self::Tls(session) => Some(&session.sock),
            Self::DialledTls(session) => Some(&session.sock),
            Self::Either(either) => Some(&either.session.sock),
        }
    }

    #[inline]
    pub fn is_tls(&self) -> bool {
        match self {
            Self::Tcp(_) | Self::Unix(_) => false,
            Self::Tls(_) | Self::DialledTls(_) => true,
            Self::Either(either) => either.is_tls(),
        }
    }

    /// Only `tls-transition` has let it in.
    pub fn is_plain_on_tls_port(&self) -> bool {
        matches!(self, Self::Either(either) if !either.is_tls())
    }

    pub fn descriptor(&self) -> i32 {
        match self {
            Self::Tcp(stream) => stream.as_raw_fd(),
            Self::Unix(stream) => stream.as_raw_fd(),
            Self::Tls(session) => session.sock.as_raw_fd(),
            Self::DialledTls(session) => session.sock.as_raw_fd(),
            Self::Either(either) => either.session.sock.as_raw_fd(),
        }
    }

    /// The far and near addresses. A Unix socket has none.
    pub fn addresses(&self) -> io::Result<Option<(SocketAddr, SocketAddr)>> {
        self.tcp().map(|stream| Ok((stream.peer_addr()?, stream.local_addr()?))).transpose()
    }

    pub fn tune(&self, keepalive_seconds: u64) -> io::Result<()> {
        let Some(stream) = self.tcp() else { return Ok(()) };
        if keepalive_seconds > 0 {
            // Linux takes no more than this.
            let idle = Duration::from_secs(keepalive_seconds.min(32767));
            let probes = TcpKeepalive::new().with_time(idle).with_interval((idle / 3).max(Duration::from_secs(1)));
            SockRef::from(stream).set_tcp_keepalive(&probes.with_retries(3))?;
        }
        stream.set_nodelay(true)
    }

    #[inline]
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.read(buffer),
            Self::Unix(stream) => stream.read(buffer),
            Self::Tls(session) => session.read(buffer),
            Self::DialledTls(session) => session.read(buffer),
            Self::Either(either) => either.read(buffer),
        }
    }

    /// Writes some bytes, or fails with `WouldBlock`.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match self {
            Self::Tcp(stream) => stream.write(bytes),
            Self::Unix(stream) => stream.write(bytes),
            Self::Tls(session) if session.conn.is_handshaking() => Ok(0),
            Self::DialledTls(session) if session.conn.is_handshaking() => Ok(0),
            Self::Tls(session) => session.write(bytes),
            Self::DialledTls(session) => session.write(bytes),
            Self::Either(either) if !either.is_tls() => either.session.sock.write(bytes),
            Self::Either(either) if either.session.conn.is_handshaking() => Ok(0),
            Self::Either(either) => either.session.write(bytes),
        };
        written.and_then(|count| if count == 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(count) })
    }

    /// The same, from several pieces. The first must not be empty.
    pub fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.write_vectored(pieces),
            Self::Unix(stream) => stream.write_vectored(pieces),
            _ => self.write(&pieces[0]),
        }
    }

    /// Sends what TLS still holds.
    #[inline]
    pub fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Tls(session) => flush_tls(&mut session.conn, &mut session.sock),
            Self::DialledTls(session) => flush_tls(&mut session.conn, &mut session.sock),
            Self::Either(either) => flush_tls(&mut either.session.conn, &mut either.session.sock),
            Self::Tcp(_) | Self::Unix(_) => Ok(()),
        }
    }
}

fn flush_tls<Side>(session: &mut rustls::ConnectionCommon<Side>, stream: &mut TcpStream) -> io::Result<()> {
    while session.wants_write() {
        session.write_tls(stream)?;
    }
    Ok(())
}
