//! Transactions. The proxy gathers each, and sends it in one piece to the shard of its one slot.

use std::rc::Rc;

use russet_commands::{
    args::{ArgList, Args},
    table::{Flags, Row},
};
use russet_resp::encode_command;

use super::{Session, refusal_of};
use crate::{
    batch::{Batch, NOT_RUN, Way},
    kinds::Kind,
    link::Link,
    replies::{header, is_error, items},
};

const CROSS_SLOT: &str = "CROSSSLOT Keys in request don't hash to the same slot";
const MOST_BYTES: usize = 1 << 30;

#[derive(Default)]
pub struct Transaction {
    bytes: Vec<u8>,
    rows: Vec<&'static Row>,
    slot: Option<u16>,
    spans_slots: bool,
    is_spoilt: bool,
}

impl Transaction {
    pub fn spoil(&mut self) {
        self.is_spoilt = true;
    }

    fn touch(&mut self, slot: u16) {
        self.spans_slots |= *self.slot.get_or_insert(slot) != slot;
    }
}

pub struct Watch {
    slot: u16,
    link: Rc<Link>,
    /// The server that watched may not be the one that has the keys now.
    pub is_broken: bool,
}

impl Session {
    pub(super) fn queue(&mut self, row: &'static Row, args: &Args) {
        let Some(transaction) = &mut self.transaction else { return };
        let routes = self.shared.routing.now();
        let refusal = match self.shared.kinds.of(row) {
            _ if transaction.bytes.len() > MOST_BYTES => Some("ERR the transaction is larger than 1 GiB".into()),
            _ if row.is(Flags::NO_MULTI) => Some("ERR Command not allowed inside a transaction".into()),
            Kind::Refused => Some(refusal_of(row)),
            Kind::Session if row.name == "unwatch" => None,
            Kind::Everywhere(_) if routes.primaries.len() == 1 => None,
            Kind::Scan | Kind::Debug if !routes.is_cluster() => None,
            Kind::Session | Kind::Subscription | Kind::Everywhere(_) | Kind::Scan | Kind::Debug => {
                Some(format!("ERR '{}' cannot be in a transaction that goes through the proxy", row.name))
            }
            Kind::OneKey(_) | Kind::Plain | Kind::Split(..) | Kind::Blocking => None,
        };
        if let Some(refusal) = refusal {
            transaction.spoil();
            return self.wire.output.error(refusal);
        }
        let tagged = self.shared.group.tagged(row, args);
        let words: ArgList = tagged.iter().flatten().map(Vec::as_slice).collect();
        let args = if tagged.is_some() { &words } else { args };
        row.find_keys(args).into_iter().for_each(|(place, _)| transaction.touch(routes.slot_of(args[place])));
        encode_command(&mut transaction.bytes, args);
        transaction.rows.push(row);
        self.wire.output.status("QUEUED");
    }

    pub(super) async fn run_transactional(&mut self, row: &Row, args: &Args<'_>) {
        match (row.name, self.transaction.is_some()) {
            ("multi", true) => self.wire.output.error("ERR MULTI calls can not be nested"),
            ("watch", true) => self.wire.output.error("ERR WATCH inside MULTI is not allowed"),
            ("exec" | "discard", false) => {
                self.wire.output.error(format!("ERR {} without MULTI", row.name.to_uppercase()))
            }
            ("multi", false) => self.begin().await,
            ("watch", false) => self.watch(row, args).await,
            ("exec", true) => self.execute().await,
            _ => {
                self.transaction = None;
                self.unwatch();
                self.wire.output.ok();
            }
        }
    }

    /// Were a server to refuse MULTI, it would run the commands after it one by one. So an empty one goes first.
    async fn begin(&mut self) {
        if !self.may_begin_transactions {
            let reply = self.send_transaction(&Transaction::default(), &Way::Shared).await;
            if reply.starts_with(b"-ERR EXEC without MULTI") {
                return self.wire.output.error("NOPERM The server does not let this user run the 'multi' command");
            } else if is_error(&reply) {
                return self.wire.output.raw(&reply);
            }
            self.may_begin_transactions = true;
            self.is_admitted = true;
        }
        self.transaction = Some(Transaction::default());
        self.wire.output.ok();
    }

    async fn send_transaction(&mut self, transaction: &Transaction, way: &Way) -> Vec<u8> {
        let bytes = [b"*1\r\n$5\r\nMULTI\r\n", &transaction.bytes[..], b"*1\r\n$4\r\nEXEC\r\n"].concat();
        let only_reads = transaction.rows.iter().all(|row| row.is(Flags::READONLY));
        let mut batch = Batch::default();
        batch.push_encoded(&bytes, transaction.rows.len() + 2, transaction.slot.unwrap_or(0), only_reads);
        batch.run(&self.shared, &mut self.links, way).await;
        batch.reply(0).to_vec()
    }

    async fn execute(&mut self) {
        let mut transaction = self.transaction.take().unwrap_or_default();
        self.watch.iter().for_each(|watch| transaction.touch(watch.slot));
        if transaction.is_spoilt {
            self.wire.output.error("EXECABORT Transaction discarded because of previous errors.");
        } else if transaction.spans_slots {
            self.wire.output.error(CROSS_SLOT);
        } else if self.watch.as_ref().is_some_and(|watch| watch.is_broken) {
            self.wire.output.null_array();
        } else {
            let way = self.watch.take().map_or(Way::Shared, |watch| Way::Only(watch.link));
            let reply = self.send_transaction(&transaction, &way).await;
            self.write_results(&transaction, &reply, matches!(way, Way::Only(_)));
        }
        self.unwatch();
    }

    fn write_results(&mut self, transaction: &Transaction, reply: &[u8], was_watching: bool) {
        let output = &mut self.wire.output;
        if was_watching && reply == NOT_RUN {
            // As if a key had changed, so that the client begins again.
            return output.null_array();
        } else if self.shared.group.is_empty() || !reply.starts_with(b"*") {
            return output.raw(reply);
        }
        output.raw(header(reply));
        for (row, result) in transaction.rows.iter().zip(items(reply)) {
            self.shared.group.write_untagged(row.name, result, output);
        }
    }

    async fn watch(&mut self, row: &Row, args: &Args<'_>) {
        let words =
            self.shared.group.tagged(row, args).unwrap_or_else(|| args.iter().map(|arg| arg.to_vec()).collect());
        let slot = self.shared.routing.now().slot_of(&words[1]);
        if self.watch.as_ref().is_some_and(|watch| watch.slot != slot) {
            return self.wire.output.error(CROSS_SLOT);
        }
        let mut batch = Batch::default();
        batch.push(&words, slot, true);
        batch.run(&self.shared, &mut self.links, &Way::Own).await;
        if let Some(link) = batch.last_link.take().filter(|_| !is_error(batch.reply(0))) {
            let is_broken = self.watch.as_ref().is_some_and(|watch| watch.is_broken || !Rc::ptr_eq(&watch.link, &link));
            self.unwatch_unless(&link);
            self.watch = Some(Watch { slot, link, is_broken });
        }
        self.wire.output.raw(batch.reply(0));
    }

    fn unwatch_unless(&mut self, kept: &Rc<Link>) {
        if self.watch.as_ref().is_some_and(|watch| !Rc::ptr_eq(&watch.link, kept)) {
            self.unwatch();
        }
    }

    fn unwatch(&mut self) {
        if let Some(watch) = self.watch.take() {
            drop(watch.link.send(b"*1\r\n$7\r\nUNWATCH\r\n", 1));
        }
    }
}
