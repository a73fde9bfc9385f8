//! What SCAN, HSCAN, SSCAN and ZSCAN share.

use crate::{
    args::{Args, Options, is, text},
    context::Context,
    error::{Error, Outcome, error, fail},
    glob,
};
use russet_resp::Reply;
use russet_store::{Entry, Kind};

pub struct Scan<'a> {
    cursor: u64,
    count: usize,
    pattern: Option<&'a [u8]>,
    type_name: Option<&'a [u8]>,
    pub with_values: bool,
}

pub fn cursor(arg: &[u8]) -> Outcome<u64> {
    text(arg).parse().map_err(|_| error!("ERR invalid cursor"))
}

impl<'a> Scan<'a> {
    /// `kind` is the type whose members are scanned; `None` is for keys.
    pub fn parse(cursor: u64, options: &Args<'a>, kind: Option<Kind>) -> Outcome<Self> {
        let mut scan = Self { cursor, count: 10, pattern: None, type_name: None, with_values: true };
        let mut options = Options(options);
        while let Some(word) = options.word() {
            match &word[..] {
                b"count" => {
                    scan.count =
                        usize::try_from(options.integer()?).ok().filter(|count| *count > 0).ok_or(Error::SYNTAX)?
                }
                b"match" => glob::check_cost(scan.pattern.insert(options.value()?))?,
                b"type" if kind.is_none() => scan.type_name = Some(options.value()?),
                b"novalues" if kind == Some(Kind::Hash) => scan.with_values = false,
                b"novalues" => fail!("ERR NOVALUES option can only be used in HSCAN"),
                b"noscores" if kind == Some(Kind::SortedSet) => scan.with_values = false,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(scan)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether a key passes MATCH and TYPE.
    pub fn admits(&self, entry: &Entry) -> bool {
        self.type_name.is_none_or(|name| is(name, entry.kind().name()))
            && self.pattern.is_none_or(|pattern| glob::matches(pattern, entry.key()))
    }

    /// Steps until it has seen enough. Returns the next cursor, and the items whose name matches.
    pub fn collect<T>(
        &self,
        mut step: impl FnMut(u64, &mut dyn FnMut(T)) -> u64,
        name: fn(&T) -> &[u8],
    ) -> (u64, Vec<T>) {
        let mut cursor = self.cursor;
        let mut items = Vec::new();
        for _ in 0..self.count.saturating_mul(10) {
            cursor = step(cursor, &mut |item| items.push(item));
            if cursor == 0 || items.len() >= self.count {
                break;
            }
        }
        items.retain(|item| self.pattern.is_none_or(|pattern| glob::matches(pattern, name(item))));
        (cursor, items)
    }
}

/// Starts the reply, which `length` strings then complete.
pub fn reply_head(reply: &mut Reply, cursor: u64, length: usize) {
    reply.array(2);
    reply.bulk(itoa::Buffer::new().format(cursor));
    reply.array(length);
}

pub fn keyspace(cx: &mut Context, args: &Args) -> Outcome {
    let scan = Scan::parse(cursor(args[1])?, &args[2..], None)?;
    let (cursor, mut entries) = scan.collect(|cursor, visit| cx.db.scan(cursor, visit), |entry| entry.key());
    let expired: Vec<_> =
        entries.extract_if(.., |entry| cx.db.is_due(entry.expires_at())).map(|entry| entry.key().to_vec()).collect();
    entries.retain(|entry| scan.type_name.is_none_or(|name| is(name, entry.kind().name())));
    reply_head(cx.reply, cursor, entries.len());
    entries.into_iter().for_each(|entry| cx.reply.bulk(entry.key()));
    // Meeting them removes them, and that is no miss.
    cx.db.reading = false;
    expired.iter().for_each(|key| _ = cx.db.inspect(key));
    cx.follow_up().logs_removals_apart = true;
    Ok(())
}
