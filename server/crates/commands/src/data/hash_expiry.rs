//! The expiry of a hash's fields.

use super::{
    expiry::{Condition, Unit, invalid_time},
    hashes::reply_with_values,
};
use crate::{
    args::{Args, Options, at_least, excerpt, integer, is, keyword},
    context::Context,
    context::Handler,
    effects::Effects,
    error::{Outcome, error, fail, require},
    table::commands,
};
use russet_store::{Edit, EncodingLimits, Field, Hash};

commands! {
    Handler:
    "hexpire", -6, [WRITE FAST HASH], [key(1, RW | UPDATE)] => |cx, args| expire(cx, args, Unit::Seconds);
    "hexpireat", -6, [WRITE FAST HASH], [key(1, RW | UPDATE)] => |cx, args| expire(cx, args, Unit::UnixSeconds);
    "hexpiretime", -5, [READONLY FAST HASH], [key(1, RO | ACCESS)]
        => |cx, args| time_left(cx, args, Unit::UnixSeconds);
    "hgetdel", -5, [WRITE FAST HASH], [key(1, RW | ACCESS | DELETE)] => get_and_delete;
    "hgetex", -5, [WRITE FAST HASH], [key(1, RW | ACCESS | UPDATE)] => get_and_expire;
    "hpersist", -5, [WRITE FAST HASH], [key(1, RW | UPDATE)] => persist;
    "hpexpire", -6, [WRITE FAST HASH], [key(1, RW | UPDATE)] => |cx, args| expire(cx, args, Unit::Millis);
    "hpexpireat", -6, [WRITE FAST HASH], [key(1, RW | UPDATE)] => |cx, args| expire(cx, args, Unit::UnixMillis);
    "hpexpiretime", -5, [READONLY FAST HASH], [key(1, RO | ACCESS)]
        => |cx, args| time_left(cx, args, Unit::UnixMillis);
    "hpttl", -5, [READONLY FAST HASH], [key(1, RO | ACCESS)] => |cx, args| time_left(cx, args, Unit::Millis);
    "hsetex", -6, [WRITE DENYOOM FAST HASH], [key(1, RW | UPDATE)] => set_and_expire;
    "httl", -5, [READONLY FAST HASH], [key(1, RO | ACCESS)] => |cx, args| time_left(cx, args, Unit::Seconds);
}

const LATEST: i64 = (1 << 46) - 1;
const NO_FIELD: i64 = -2;
const NO_EXPIRY: i64 = -1;

fn parse_time(cx: &Context, command: &[u8], unit: Unit, amount: &[u8]) -> Outcome<i64> {
    let amount = integer(amount)?;
    require!(amount >= 0, "ERR invalid expire time, must be >= 0");
    unit.to_unix_millis(amount, cx.db.now)
        .filter(|time| *time <= LATEST || cx.caller.is_log())
        .ok_or_else(|| invalid_time(command))
}

/// Reads `FIELDS count name...`, which is the rest of the command.
fn names<'a, 'b>(args: &'b Args<'a>) -> Outcome<&'b Args<'a>> {
    require!(is(args[0], "fields"), "ERR Mandatory argument FIELDS is missing or not at the right position");
    let count = at_least(args[1], 1, "Number of fields must be a positive integer")?;
    require!(count == args.len() - 2, "ERR The `numfields` parameter must match the number of arguments");
    Ok(&args[2..])
}

/// Takes the count and the `width` arguments for each field, which follow FIELDS among other options.
fn take_fields<'a, 'b>(options: &mut Options<'a, 'b>, width: usize, faults: [&str; 2]) -> Outcome<&'b Args<'a>> {
    let count = at_least(options.value().unwrap_or_default(), 1, faults[0])?;
    options.0.split_off(..count.saturating_mul(width)).ok_or_else(|| error!("ERR {}", faults[1]))
}

/// What happens to a field's expiry.
#[derive(Clone, Copy)]
enum Change {
    Expire(i64),
    /// The time has passed.
    Delete,
    Persist,
}

impl Change {
    fn at(cx: &Context, time: i64) -> Self {
        if cx.is_past(time) { Self::Delete } else { Self::Expire(time) }
    }

    /// Changes each field that `allows` accepts, given its expiry, and logs that. Returns each one's code.
    fn apply(
        self,
        hash: &mut Edit<Hash>,
        (key, names): (&[u8], &Args),
        context: (&mut Effects, &EncodingLimits),
        allows: impl Fn(Option<u64>) -> bool,
    ) -> Vec<i64> {
        let (event, expires_at, done, refused) = match self {
            Self::Expire(time) => ("hexpire", Some(time as u64), 1, 0),
            Self::Delete => ("hdel", None, 2, 0),
            Self::Persist => ("hpersist", None, 1, NO_EXPIRY),
        };
        let change = |name: &&[u8]| {
            let Some(field) = hash.field(name) else { return NO_FIELD };
            if !allows(field.expires_at) {
                return refused;
            }
            match (self, field.value.to_vec()) {
                (Self::Delete, _) => hash.remove(name),
                (_, value) => hash.insert(Field { name, value: &value, expires_at }, context.1),
            };
            done
        };
        let codes: Vec<i64> = names.iter().map(change).collect();
        let changed: Vec<_> =
            names.iter().zip(&codes).filter(|(_, code)| **code == done).map(|(name, _)| *name).collect();
        if !changed.is_empty() {
            hash.changed_fields(event, &changed);
            let count = changed.len().to_string();
            match self {
                Self::Expire(time) => context.0.log_with(
                    &[b"HPEXPIREAT", key, time.to_string().as_bytes(), b"FIELDS", count.as_bytes()],
                    changed.iter().copied(),
                ),
                Self::Delete => context.0.log_with(&[b"HDEL", key], changed),
                Self::Persist => {
                    context.0.log_with(&[b"HPERSIST", key, b"FIELDS", count.as_bytes()], changed.iter().copied())
                }
            }
        }
        codes
    }

    fn run(
        self,
        cx: &mut Context,
        key: &[u8],
        names: &Args,
        allows: impl Fn(Option<u64>) -> bool,
    ) -> Outcome<Vec<i64>> {
        let limits = cx.db.limits;
        Ok(self.apply(&mut cx.db.edit_or_create(key)?, (key, names), (cx.effects, &limits), allows))
    }
}

fn reply_with_codes(cx: &mut Context, codes: Vec<i64>) {
    cx.reply.array(codes.len());
    codes.into_iter().for_each(|code| cx.reply.integer(code));
}

fn expire(cx: &mut Context, args: &Args, unit: Unit) -> Outcome {
    cx.db.hash(args[1])?;
    let time = parse_time(cx, args[0], unit, args[2])?;
    let mut options = Options(&args[3..]);
    let mut condition = Condition::default();
    let mut names = None;
    while let Ok(word) = options.value() {
        if is(word, "fields") {
            require!(names.is_none(), "ERR FIELDS keyword specified multiple times");
            require!(options.left() >= 2, "ERR FIELDS requires at least numfields and one field argument");
            names = Some(take_fields(
                &mut options,
                1,
                ["Parameter `numFields` should be greater than 0", "wrong number of arguments"],
            )?);
        } else {
            require!(condition.add(word), "ERR unknown argument: {}", excerpt(word));
        }
    }
    let names = names.ok_or_else(|| error!("ERR missing FIELDS argument"))?;
    require!(condition.count() <= 1, "ERR Multiple condition flags specified");
    Change::at(cx, time)
        .run(cx, args[1], names, |current| condition.allows(current, time))
        .map(|codes| reply_with_codes(cx, codes))
}

fn persist(cx: &mut Context, args: &Args) -> Outcome {
    cx.db.hash(args[1])?;
    Change::Persist
        .run(cx, args[1], names(&args[2..])?, |current| current.is_some())
        .map(|codes| reply_with_codes(cx, codes))
}

fn time_left(cx: &mut Context, args: &Args, unit: Unit) -> Outcome {
    let (millis, base) = unit.scale(cx.db.now);
    let hash = cx.db.hash(args[1])?.unwrap_or_default();
    let rounded = |time: u64| time.saturating_sub(base as u64).div_ceil(millis as u64) as i64;
    let codes = names(&args[2..])?
        .iter()
        .map(|name| hash.field(name).map_or(NO_FIELD, |field| field.expires_at.map_or(NO_EXPIRY, rounded)))
        .collect();
    Ok(reply_with_codes(cx, codes))
}

fn get_and_delete(cx: &mut Context, args: &Args) -> Outcome {
    let mut hash = cx.db.edit_or_create::<Hash>(args[1])?;
    let names = names(&args[2..])?;
    let mut removed: Vec<&[u8]> = Vec::new();
    cx.reply.array(names.len());
    for name in names {
        cx.reply.bulk_or_null(hash.get(name));
        removed.extend(hash.remove(name).then_some(*name));
    }
    if !removed.is_empty() {
        hash.changed_fields("hdel", removed);
        cx.effects.log_with(&[b"HDEL", args[1]], names.iter().copied());
    }
    Ok(())
}

/// The arguments of HGETEX and HSETEX.
#[derive(Default)]
struct Choices<'a, 'b> {
    fields: &'b Args<'a>,
    time: Option<i64>,
    /// PERSIST for HGETEX, and KEEPTTL for HSETEX.
    other_expiry: bool,
    /// Whether all the fields must exist, or none may; and the same of the key, as in Valkey.
    fields_exist: Option<bool>,
    key_exists: Option<bool>,
}

fn parse_choices<'a, 'b>(cx: &Context, args: &'b Args<'a>, sets: bool) -> Outcome<Choices<'a, 'b>> {
    let mut it = Choices::default();
    let mut options = Options(&args[2..]);
    let other = if sets { "KEEPTTL" } else { "PERSIST" };
    while let Ok(given) = options.value() {
        let word = keyword(given);
        let has_expiry = it.time.is_some() || it.other_expiry;
        match (&word[..], Unit::of_option(&word)) {
            (b"fields", _) if it.fields.is_empty() => {
                it.fields = take_fields(
                    &mut options,
                    1 + usize::from(sets),
                    ["invalid number of fields", "wrong number of arguments"],
                )?
            }
            (b"fields", _) => fail!("ERR FIELDS keyword specified multiple times"),
            (_, unit) if has_expiry && (unit.is_some() || is(given, other)) => {
                fail!("ERR Only one of EX, PX, EXAT, PXAT or {other} arguments can be specified")
            }
            (_, Some(unit)) => {
                it.time = Some(parse_time(
                    cx,
                    args[0],
                    unit,
                    options.value().map_err(|_| error!("ERR missing expire time"))?,
                )?)
            }
            _ if is(given, other) => it.other_expiry = true,
            (b"fnx" | b"fxx", _) if sets => require!(
                it.fields_exist.replace(word[1] == b'x').is_none(),
                "ERR Only one of FXX or FNX arguments can be specified"
            ),
            (b"nx" | b"xx", _) if sets => require!(
                it.key_exists.replace(word[0] == b'x').is_none(),
                "ERR Only one of NX or XX arguments can be specified"
            ),
            _ => fail!("ERR unknown argument: {}", excerpt(given)),
        }
    }
    require!(!it.fields.is_empty(), "ERR missing FIELDS argument");
    Ok(it)
}

fn get_and_expire(cx: &mut Context, args: &Args) -> Outcome {
    cx.db.hash(args[1])?;
    let Choices { fields, time, other_expiry, .. } = parse_choices(cx, args, false)?;
    reply_with_values(cx.reply, &cx.db.hash(args[1])?.unwrap_or_default(), fields);
    match time {
        Some(time) => Change::at(cx, time).run(cx, args[1], fields, |_| true).map(drop),
        None => Change::Persist.run(cx, args[1], fields, |current| other_expiry && current.is_some()).map(drop),
    }
}

fn set_and_expire(cx: &mut Context, args: &Args) -> Outcome {
    let key = args[1];
    let it = parse_choices(cx, args, true)?;
    let limits = cx.db.limits;
    let pairs = it.fields.as_chunks().0;
    let has_passed = it.time.is_some_and(|time| cx.is_past(time));
    let mut hash = cx.db.edit_or_create::<Hash>(key)?;
    let allowed = it.key_exists.is_none_or(|wanted| wanted == hash.existed())
        && it.fields_exist.is_none_or(|wanted| pairs.iter().all(|[name, _]| hash.get(name).is_some() == wanted));
    cx.reply.flag(allowed);
    if !allowed {
        return Ok(());
    }
    for [name, value] in pairs {
        let kept = if it.other_expiry { hash.field(name).and_then(|field| field.expires_at) } else { None };
        hash.insert(Field { name, value, expires_at: it.time.map(|time| time as u64).or(kept) }, &limits);
    }
    hash.changed_fields("hset", pairs.iter().map(|[name, _]| name));
    let count = pairs.len().to_string();
    let time = it.time.unwrap_or(0).to_string();
    let head: &Args = match it.time {
        _ if has_passed => {
            let names: Vec<_> = pairs.iter().map(|[name, _]| *name).collect();
            return Ok(drop(Change::Delete.apply(&mut hash, (key, &names), (cx.effects, &limits), |_| true)));
        }
        Some(_) => {
            hash.changed_fields("hexpire", pairs.iter().map(|[name, _]| name));
            &[b"HSETEX", key, b"PXAT", time.as_bytes(), b"FIELDS", count.as_bytes()]
        }
        None if it.other_expiry => &[b"HSETEX", key, b"KEEPTTL", b"FIELDS", count.as_bytes()],
        None => &[b"HSET", key],
    };
    Ok(cx.effects.log_with(head, it.fields.iter().copied()))
}
