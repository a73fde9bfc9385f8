//! One connection to a server. Any number of sessions may put requests on it.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    future::poll_fn,
    io,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use russet_client::{Address, Connection, Endpoint, Error, Timeouts};
use tokio::{
    sync::{Notify, oneshot},
    task::{AbortHandle, spawn_local},
};

use crate::{
    duplex::{Duplex, Queue},
    fault::READ_ONLY,
    login::Login,
    replies::{Scanner, bulk, items},
};

const TIMEOUTS: Timeouts = Timeouts { connect: Duration::from_secs(1), reply: Duration::from_secs(5) };

/// The replies to some requests, one after another.
#[derive(Default)]
pub struct Answer {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
    /// Why some are missing.
    pub loss: Option<Loss>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The server has not run them.
    NotRun,
    /// It may have.
    Unknown,
    /// It refuses the login, with this error.
    Login(String),
}

/// Where a subscriber's messages wait.
#[derive(Default)]
pub struct Inbox {
    pub messages: RefCell<Vec<u8>>,
    /// It has a message, or has lost a link.
    pub news: Notify,
}

impl Inbox {
    /// Redis's own limit for a subscriber.
    pub const LIMIT: usize = 32 << 20;
}

struct Waiter {
    count: usize,
    /// Where its requests begin among all the bytes that the link was given.
    start: u64,
    reply_to: oneshot::Sender<Answer>,
}

#[derive(Default)]
struct Traffic {
    output: Queue,
    given: u64,
    written: u64,
    waiters: VecDeque<Waiter>,
    /// Of the first waiter.
    answer: Answer,
    answered: u64,
    was_read_only: bool,
    waker: Option<Waker>,
    inbox: Option<Rc<Inbox>>,
    end: Option<Loss>,
}

/// Dropping it closes the connection.
pub struct Link {
    pub address: Address,
    traffic: Rc<RefCell<Traffic>>,
    task: AbortHandle,
    /// How many answers it had given at the last look, and for how many looks it has owed the next.
    looks: Cell<(u64, u32)>,
}

impl Link {
    pub fn open(endpoint: Endpoint, login: Login, inbox: Option<Rc<Inbox>>) -> Self {
        let traffic = Rc::new(RefCell::new(Traffic { inbox, ..Traffic::default() }));
        let address = endpoint.address.clone();
        let task = spawn_local(carry(endpoint, login, traffic.clone())).abort_handle();
        Self { address, traffic, task, looks: Cell::default() }
    }

    pub fn is_open(&self) -> bool {
        self.traffic.borrow().end.is_none()
    }

    pub fn is_idle(&self) -> bool {
        self.traffic.borrow().waiters.is_empty()
    }

    /// `requests` go out together, and have `count` replies.
    pub fn send(&self, requests: &[u8], count: usize) -> impl Future<Output = Answer> + use<> {
        let (reply_to, answer) = oneshot::channel();
        let traffic = &mut *self.traffic.borrow_mut();
        if traffic.end.is_none() {
            traffic.waiters.push_back(Waiter { count, start: traffic.given, reply_to });
            traffic.output.bytes.extend_from_slice(requests);
            traffic.given += requests.len() as u64;
            traffic.waker.take().into_iter().for_each(Waker::wake);
        }
        // Every waiter is answered, so a sender is dropped only by a link that had ended.
        async { answer.await.unwrap_or(Answer { loss: Some(Loss::NotRun), ..Answer::default() }) }
    }

    /// For how many of these calls in a row it has owed the same answer.
    pub fn look(&self) -> u32 {
        let answered = self.traffic.borrow().answered;
        let (before, looks) = self.looks.get();
        let looks = if self.is_idle() || answered != before { 0 } else { looks.saturating_add(1) };
        self.looks.set((answered, looks));
        looks
    }

    pub fn close(&self) {
        self.task.abort();
        self.traffic.borrow_mut().end(Loss::Unknown);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

async fn carry(endpoint: Endpoint, login: Login, traffic: Rc<RefCell<Traffic>>) {
    let connecting = async {
        let mut connection = Connection::open(&endpoint, TIMEOUTS).await?;
        login.perform(&mut connection).await.map(|()| connection.into_socket())
    };
    let loss = match connecting.await {
        Ok(socket) => {
            let mut carrier =
                Carrier { duplex: Duplex::new(socket), input: Queue::default(), scanner: Scanner::default() };
            let error = poll_fn(|context| carrier.poll(context, &mut traffic.borrow_mut())).await;
            tracing::debug!("the connection to {} has ended: {error}", endpoint.address);
            Loss::Unknown
        }
        Err(Error::Refused { message, .. }) => Loss::Login(message),
        Err(error) => {
            tracing::debug!("{error}");
            Loss::NotRun
        }
    };
    traffic.borrow_mut().end(loss);
}

struct Carrier {
    duplex: Duplex,
    input: Queue,
    scanner: Scanner,
}

impl Carrier {
    fn poll(&mut self, context: &mut Context<'_>, traffic: &mut Traffic) -> Poll<io::Error> {
        // After a write has failed, replies may still be there to read, and then comes the end.
        _ = self.duplex.poll_write(context, &mut traffic.output);
        traffic.written = self.duplex.written;
        while let Poll::Ready(read) = self.duplex.poll_read(context, &mut self.input) {
            if let Err(error) = read.and_then(|()| self.hand_out(traffic)) {
                return Poll::Ready(error);
            }
        }
        traffic.waker = Some(context.waker().clone());
        Poll::Pending
    }

    fn hand_out(&mut self, traffic: &mut Traffic) -> io::Result<()> {
        while let Some(length) = self.scanner.scan(self.input.rest()).map_err(|_| io::Error::other("it is not RESP"))? {
            traffic.take_in(&self.input.rest()[..length])?;
            self.input.consume(length);
        }
        Ok(())
    }
}

impl Traffic {
    #[inline]
    fn take_in(&mut self, reply: &[u8]) -> io::Result<()> {
        if let Some(inbox) = self.inbox.as_ref().filter(|_| is_message(reply)) {
            let mut messages = inbox.messages.borrow_mut();
            // Past the limit, the session only ends.
            if messages.len() <= Inbox::LIMIT {
                messages.extend_from_slice(reply);
            }
            inbox.news.notify_one();
            return Ok(());
        }
        let count = self.waiters.front().ok_or_else(|| io::Error::other("it answered no request"))?.count;
        if self.answer.ends.is_empty() {
            self.answer.ends.reserve(count);
            self.answer.bytes.reserve(reply.len().min(256) * count);
        }
        self.was_read_only = reply.starts_with(READ_ONLY);
        self.answer.bytes.extend_from_slice(reply);
        self.answer.ends.push(self.answer.bytes.len());
        if self.answer.ends.len() == count
            && let Some(waiter) = self.waiters.pop_front()
        {
            self.answered += 1;
            _ = waiter.reply_to.send(std::mem::take(&mut self.answer));
        }
        Ok(())
    }

    fn end(&mut self, loss: Loss) {
        for waiter in self.waiters.drain(..) {
            let was_not_run = loss == Loss::Unknown && (waiter.start >= self.written || self.was_read_only);
            let loss = Some(if was_not_run { Loss::NotRun } else { loss.clone() });
            _ = waiter.reply_to.send(Answer { loss, ..std::mem::take(&mut self.answer) });
        }
        self.output = Queue::default();
        self.inbox.take().into_iter().for_each(|inbox| inbox.news.notify_one());
        self.end = Some(loss);
    }
}

fn is_message(reply: &[u8]) -> bool {
    matches!(items(reply).first().and_then(|kind| bulk(kind)), Some(b"message" | b"pmessage" | b"smessage"))
}
