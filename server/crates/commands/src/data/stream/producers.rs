//! Idempotent producers.

use super::ids;
use crate::{
    args::{Args, Options},
    context::Context,
    error::{Error, Outcome, require},
};
use russet_store::{
    Event,
    stream::{Producers, Retention, Stream},
};
use twox_hash::XxHash3_128;

const MAX_SECONDS: i64 = 86_400;
const MAX_IDS: i64 = 10_000;

/// XADD's IDMP, or without an id its IDMPAUTO.
#[derive(Clone, Copy)]
pub struct Idempotency<'a> {
    pub producer: &'a [u8],
    id: Option<&'a [u8]>,
}

impl<'a> Idempotency<'a> {
    pub fn read(options: &mut Options<'a, '_>, has_id: bool) -> Outcome<Self> {
        let name = if has_id { "IDMP" } else { "IDMPAUTO" };
        let producer = options.value()?;
        require!(!producer.is_empty(), "ERR syntax error, {name} requires a non-empty producer ID");
        let id = has_id.then(|| options.value()).transpose()?;
        require!(id != Some(b""), "ERR syntax error, IDMP requires a non-empty idempotent ID");
        Ok(Self { producer, id })
    }

    pub fn id_for(self, fields: &Args) -> Vec<u8> {
        self.id.map_or_else(|| digest(fields).into(), Vec::from)
    }
}

/// Redis's digest of an entry's fields, in which their order does not count.
fn digest(fields: &Args) -> [u8; 16] {
    let mut sums = [0u64; 2];
    let mut parities = [0u64; 2];
    for [name, value] in fields.as_chunks().0 {
        let hash = XxHash3_128::oneshot(&[name, &(name.len() as u64).to_le_bytes()[..], value].concat());
        for (half, bits) in [hash as u64, (hash >> 64) as u64].into_iter().enumerate() {
            sums[half] = sums[half].wrapping_add(bits);
            parities[half] ^= bits;
        }
    }
    let [low, high] = [0, 1].map(|half| sums[half] ^ parities[1 - half].rotate_left(1));
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

pub fn producers_of(stream: &mut Stream, usual: Retention) -> &mut Producers {
    stream.producers.get_or_insert_with(|| Producers::new(usual).into())
}

pub fn xcfgset(cx: &mut Context, args: &Args) -> Outcome {
    let usual = cx.limits.producer_retention;
    let mut stream = cx.db.edit::<Stream>(args[1])?.ok_or(Error::NO_KEY)?;
    let (mut seconds, mut most_ids) = (None, None);
    let mut options = Options(&args[2..]);
    while let Some(word) = options.word() {
        let (name, given, most, unit) = match (&word[..], options.left()) {
            (b"idmp-duration", 1..) => ("IDMP-DURATION", &mut seconds, MAX_SECONDS, "seconds"),
            (b"idmp-maxsize", 1..) => ("IDMP-MAXSIZE", &mut most_ids, MAX_IDS, "entries"),
            _ => return Err(Error::SYNTAX),
        };
        require!(given.is_none(), "ERR {name} specified multiple times");
        let number = options.integer()?;
        require!((1..=most).contains(&number), "ERR {name} must be between 1 and {most} {unit}");
        *given = Some(number as u64);
    }
    require!(seconds.or(most_ids).is_some(), "ERR At least one parameter must be specified");
    let before = stream.producers.as_deref().map_or(usual, Producers::retention);
    let after = Retention { seconds: seconds.unwrap_or(before.seconds), most_ids: most_ids.unwrap_or(before.most_ids) };
    if after != before {
        producers_of(&mut stream, usual).change_retention(after);
        stream.changed_as(Event::SILENT);
    }
    Ok(cx.reply.ok())
}

pub fn xidmprecord(cx: &mut Context, args: &Args) -> Outcome {
    let (producer, id, entry) = (args[2], args[3], ids::exact(args[4])?);
    require!(!producer.is_empty(), "ERR producer ID must be non-empty");
    require!(!id.is_empty(), "ERR idempotent ID must be non-empty");
    let (usual, now, is_log) = (cx.limits.producer_retention, cx.db.now, cx.caller.is_log());
    let mut stream = cx.db.edit::<Stream>(args[1])?.ok_or(Error::NO_KEY)?;
    // A log's entry may have been trimmed as it was added, and its primary may have forgotten an id sooner.
    require!(is_log || stream.get(entry).is_some(), "ERR No such message in stream");
    let producers = producers_of(&mut stream, usual);
    match producers.entry_of(producer, id, now) {
        Some(known) if known == entry => {}
        known => {
            require!(is_log || known.is_none(), "ERR IID already exists for this producer with a different stream ID");
            producers.record(producer, id, entry, now);
            stream.changed_as(Event::SILENT);
        }
    }
    Ok(cx.reply.ok())
}
