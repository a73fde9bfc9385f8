//! A socket that is read and written at once, as each side may send much before it reads anything.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use russet_client::Socket;
use tokio::io::AsyncWrite;
use tokio_util::io::poll_read_buf;

const LEAST_ROOM: usize = 4 << 10;
const KEPT_CAPACITY: usize = 64 << 10;

/// Bytes that are taken from the front.
#[derive(Default)]
pub struct Queue {
    pub bytes: Vec<u8>,
    start: usize,
}

impl Queue {
    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start == self.bytes.len()
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Moves the rest only when that frees as much as it copies.
    fn tidy(&mut self) {
        if self.start >= self.rest().len() && self.start > 0 {
            self.bytes.drain(..std::mem::take(&mut self.start));
            self.bytes.shrink_to(KEPT_CAPACITY.max(2 * self.bytes.len()));
        }
    }
}

pub struct Duplex {
    socket: Socket,
    /// How many bytes the socket has taken, ever.
    pub written: u64,
    needs_flush: bool,
}

impl Duplex {
    pub fn new(socket: Socket) -> Self {
        Self { socket, written: 0, needs_flush: false }
    }

    /// Ready once all of `output` has gone.
    pub fn poll_write(&mut self, context: &mut Context<'_>, output: &mut Queue) -> Poll<io::Result<()>> {
        output.tidy();
        while !output.is_empty() {
            let count = ready!(Pin::new(&mut self.socket).poll_write(context, output.rest()))?;
            if count == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            output.consume(count);
            self.written += count as u64;
            self.needs_flush = true;
        }
        output.tidy();
        if self.needs_flush {
            ready!(Pin::new(&mut self.socket).poll_flush(context))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Ready once more has come. The end is an error.
    pub fn poll_read(&mut self, context: &mut Context<'_>, input: &mut Queue) -> Poll<io::Result<()>> {
        input.tidy();
        input.bytes.reserve(LEAST_ROOM);
        let room = input.bytes.capacity() - input.bytes.len();
        let count = ready!(poll_read_buf(Pin::new(&mut self.socket), context, &mut input.bytes))?;
        if count == room {
            input.bytes.reserve((2 * room).min(KEPT_CAPACITY));
        }
        Poll::Ready(if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) })
    }
}
