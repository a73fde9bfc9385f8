//! A client's socket, with the requests that have come and the replies that have yet to go.

use std::{
    future::poll_fn,
    io,
    task::{Context, Poll},
};

use russet_client::Socket;
use russet_resp::{Protocol, Reply};

use crate::duplex::{Duplex, Queue};

/// With this much unread by the client, its further requests wait.
const MOST_OUTPUT: usize = 32 << 20;
/// Redis's own limit.
const MOST_INPUT: usize = 1 << 30;

pub struct Wire {
    duplex: Duplex,
    pub input: Queue,
    pub output: Reply,
    sending: Queue,
}

impl Wire {
    pub fn new(socket: Socket) -> Self {
        let output = Reply::new(Protocol::Resp2);
        Self { duplex: Duplex::new(socket), input: Queue::default(), output, sending: Queue::default() }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.output.bytes.len() + self.sending.rest().len() < MOST_OUTPUT
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.sending.bytes.is_empty() {
            std::mem::swap(&mut self.sending.bytes, &mut self.output.bytes);
        } else {
            self.sending.bytes.append(&mut self.output.bytes);
        }
        self.duplex.poll_write(context, &mut self.sending)
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_flush(context)).await
    }

    /// Sends replies until more has come from the client, or there is room again for more.
    pub async fn exchange(&mut self) -> io::Result<()> {
        let was_full = !self.has_room();
        poll_fn(|context| {
            _ = self.poll_flush(context)?;
            if self.input.rest().len() > MOST_INPUT {
                return Poll::Ready(Err(io::Error::other("the client has sent too much")));
            } else if was_full && self.has_room() {
                return Poll::Ready(Ok(()));
            }
            self.duplex.poll_read(context, &mut self.input)
        })
        .await
    }

    /// Ends only when the client has gone.
    pub async fn attend(&mut self) -> io::Error {
        loop {
            if let Err(error) = self.exchange().await {
                return error;
            }
        }
    }
}
