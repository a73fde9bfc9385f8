//! One client: its requests in, and their replies out in the same order.

mod connection;
mod forward;
mod scan;
mod subscriptions;
mod transaction;
mod wire;

use std::{io, rc::Rc};

use russet_client::Socket;
use russet_commands::{
    args::{ArgList, Args},
    table::{Flags, Row},
};
use russet_resp::{Limits, ProtocolError, RequestParser};

use self::{
    forward::Pending,
    subscriptions::Subscriptions,
    transaction::{Transaction, Watch},
    wire::Wire,
};
use crate::{batch::Links, kinds::Kind, shared::Shared};

const LIMITS: Limits =
    Limits { max_arguments: i32::MAX as usize, max_bulk_length: 512 << 20, authenticated: true, allow_inline: true };

/// A request that must have those before it answered first.
struct Special {
    row: &'static Row,
    words: Vec<Vec<u8>>,
}

pub struct Session {
    shared: Rc<Shared>,
    id: i64,
    wire: Wire,
    parser: RequestParser,
    /// A server has let it in. Until then its requests must be small.
    is_admitted: bool,
    links: Links,
    pending: Pending,
    transaction: Option<Transaction>,
    may_begin_transactions: bool,
    watch: Option<Watch>,
    subscriptions: Subscriptions,
    has_quit: bool,
}

impl Session {
    pub fn new(shared: Rc<Shared>, socket: Socket) -> Self {
        Self {
            id: shared.next_id(),
            subscriptions: Subscriptions::new(&shared),
            shared,
            wire: Wire::new(socket),
            parser: RequestParser::default(),
            is_admitted: false,
            links: Links::default(),
            pending: Pending::default(),
            transaction: None,
            may_begin_transactions: false,
            watch: None,
            has_quit: false,
        }
    }

    pub async fn run(mut self) -> io::Result<()> {
        let draining = self.shared.draining.clone();
        let mut drained = std::pin::pin!(draining.cancelled());
        // A client that has closed only its own side still gets its replies.
        let mut is_open = true;
        while is_open && !self.has_quit {
            self.answer_requests().await?;
            let is_idle = self.wire.input.is_empty() && self.transaction.is_none() && self.watch.is_none();
            tokio::select! {
                biased;
                exchanged = self.wire.exchange(), if !self.has_quit => is_open = exchanged.is_ok(),
                () = self.subscriptions.news(), if !self.subscriptions.is_empty() => self.pass_on_messages().await?,
                () = &mut drained, if is_idle => break,
                else => break,
            }
        }
        self.wire.flush().await
    }

    /// Goes on until no whole request is left, or the client has too many replies to read.
    async fn answer_requests(&mut self) -> io::Result<()> {
        while !self.has_quit && self.wire.has_room() {
            let special = self.gather_requests();
            let was_any = !self.pending.is_empty();
            if was_any {
                self.run_pending().await;
            }
            match special {
                Ok(Some(special)) => Box::pin(self.run_special(special)).await?,
                Ok(None) if was_any && !self.wire.input.is_empty() => {}
                Ok(None) => break,
                Err(fault) => Box::pin(self.refuse_request(fault)).await,
            }
        }
        Ok(())
    }

    /// Adds requests to those pending, up to one that cannot go with them.
    fn gather_requests(&mut self) -> Result<Option<Special>, ProtocolError> {
        let Self { shared, wire, parser, pending, .. } = self;
        let routes = shared.routing.now();
        let limits = Limits { authenticated: self.is_admitted, ..LIMITS };
        let is_plain = self.transaction.is_none() && (self.subscriptions.is_empty() || wire.output.is_resp3());
        while !pending.is_full() {
            let input = wire.input.rest();
            let Some(length) = parser.parse(input, &limits)? else { break };
            let args: ArgList = parser.arguments(input).collect();
            let special = match shared.settings.table.resolve(&args) {
                _ if args.is_empty() => None,
                Err(error) => {
                    self.transaction.iter_mut().for_each(Transaction::spoil);
                    pending.add_error(error);
                    None
                }
                Ok(row) if is_plain && pending.add(shared, &routes, row, &args, &input[..length]) => None,
                Ok(row) => Some(Special { row, words: args.iter().map(|arg| arg.to_vec()).collect() }),
            };
            drop(args);
            wire.input.consume(length);
            if special.is_some() {
                return Ok(special);
            }
        }
        Ok(None)
    }

    async fn run_special(&mut self, Special { row, words }: Special) -> io::Result<()> {
        let args: &Args = &words.iter().map(Vec::as_slice).collect::<Vec<_>>();
        let is_listening = !self.subscriptions.is_empty() && !self.wire.output.is_resp3();
        match self.shared.kinds.of(row) {
            _ if self.transaction.is_some() && !row.is(Flags::UNQUEUED) => self.queue(row, args),
            Kind::Subscription => self.change_subscriptions(row, args).await,
            _ if is_listening && !matches!(row.name, "quit" | "reset") => self.answer_listener(row, args),
            Kind::Session => self.run_own(row, args).await,
            Kind::Everywhere(how) => self.run_everywhere(row, args, how).await,
            Kind::Scan => self.scan(args).await,
            Kind::Debug => self.debug(row, args).await,
            Kind::Blocking => self.run_blocking(row, args).await?,
            Kind::Refused | Kind::OneKey(_) | Kind::Plain | Kind::Split(..) => self.wire.output.error(refusal_of(row)),
        }
        Ok(())
    }

    async fn refuse_request(&mut self, fault: ProtocolError) {
        let is_for_strangers =
            matches!(fault, ProtocolError::UnauthenticatedCount | ProtocolError::UnauthenticatedLength);
        // The servers may want no password.
        if is_for_strangers && self.try_login(self.links.login.clone()).await.is_ok() {
            self.parser = RequestParser::default();
        } else {
            self.wire.output.error(format!("ERR Protocol error: {fault}"));
            self.has_quit = true;
        }
    }
}

fn refusal_of(row: &Row) -> String {
    match row.name {
        // Clients try this to learn whether they must follow redirections.
        name if name.starts_with("cluster") => "ERR This instance has cluster support disabled".into(),
        name => format!("ERR '{name}' is not available through the proxy; connect to a server for it"),
    }
}
