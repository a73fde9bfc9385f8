//! HyperLogLogs, which are strings.

use crate::{
    args::{Args, excerpt, keyword},
    context::{Context, Handler},
    error::{Error, Outcome, error, fail, require},
    table::commands,
};
use russet_store::{
    Edit, Event, ExpiryMode, Keyspace, Text,
    hyperloglog::{self as hll, Corrupt, Union},
};

commands! {
    Handler:
    "pfadd", -2, [WRITE DENYOOM FAST HYPERLOGLOG], [key(1, RW | INSERT)] => pfadd;
    "pfcount", -2, [READONLY MAY_REPLICATE HYPERLOGLOG], [keys(1, -1, 1, RW | ACCESS)] => pfcount;
    "pfmerge", -2, [WRITE DENYOOM HYPERLOGLOG], [key(1, RW | ACCESS | INSERT), keys(2, -1, 1, RO | ACCESS)] => pfmerge;
    "pfdebug", 3, [WRITE DENYOOM ADMIN HYPERLOGLOG], [key(2, RW | ACCESS)] => pfdebug;
    "pfselftest", 1, [ADMIN HYPERLOGLOG], [] => pfselftest;
}

const INVALID: Error = Error::fixed("WRONGTYPE Key is not a valid HyperLogLog string value.");

impl From<Corrupt> for Error {
    fn from(_: Corrupt) -> Self {
        Self::fixed("INVALIDOBJ Corrupted HLL object detected")
    }
}

fn read<'a>(db: &'a mut Keyspace, key: &[u8]) -> Outcome<Option<&'a [u8]>> {
    db.string(key)?.map(|bytes| hll::is_valid(bytes).then_some(bytes).ok_or(INVALID)).transpose()
}

fn edit_or_create<'a>(db: &'a mut Keyspace, key: &'a [u8]) -> Outcome<Edit<'a, Text>> {
    let mut text = db.edit_or_create::<Text>(key)?;
    if !text.existed() {
        text.0 = hll::empty();
    }
    if hll::is_valid(&text.0) { Ok(text) } else { Err(INVALID) }
}

/// The union, and whether all of its parts are sparse.
fn unite(db: &mut Keyspace, keys: &Args) -> Outcome<(Union, bool)> {
    let mut union = Union::default();
    let mut sparse = true;
    for key in keys {
        if let Some(bytes) = read(db, key)? {
            union.include(bytes)?;
            sparse &= hll::is_sparse(bytes);
        }
    }
    Ok((union, sparse))
}

fn pfadd(cx: &mut Context, args: &Args) -> Outcome {
    let mut text = edit_or_create(cx.db, args[1])?;
    let mut changed = !text.existed();
    let limit = cx.limits.hll_sparse_bytes;
    let outcome =
        args[2..].iter().try_for_each(|element| hll::add(&mut text.0, element, limit).map(|new| changed |= new));
    if changed {
        hll::set_cached_count(&mut text.0, None);
        text.changed("pfadd");
    }
    outcome?;
    cx.reply.flag(changed);
    Ok(())
}

fn pfcount(cx: &mut Context, args: &Args) -> Outcome {
    let count = match args {
        [_, key] => count_one(cx, key)?,
        _ => unite(cx.db, &args[1..])?.0.count(),
    };
    cx.reply.integer(count as i64);
    Ok(())
}

fn count_one(cx: &mut Context, key: &[u8]) -> Outcome<u64> {
    let Some(bytes) = read(cx.db, key)? else { return Ok(0) };
    if let Some(count) = hll::cached_count(bytes) {
        return Ok(count);
    }
    let count = Union::of(bytes)?.count();
    // The count is kept in the string, which only a primary may change.
    if cx.caller.is_log() || cx.db.expiry == ExpiryMode::Remove {
        let mut text = edit_or_create(cx.db, key)?;
        hll::set_cached_count(&mut text.0, Some(count));
        text.changed_as(Event::SILENT);
        cx.effects.log(&[b"PFCOUNT", key]);
    }
    Ok(count)
}

fn pfmerge(cx: &mut Context, args: &Args) -> Outcome {
    let (union, sparse) = unite(cx.db, &args[1..])?;
    let mut text = edit_or_create(cx.db, args[1])?;
    union.write(&mut text.0, if sparse { cx.limits.hll_sparse_bytes } else { 0 });
    text.changed("pfadd");
    cx.reply.ok();
    Ok(())
}

fn pfdebug(cx: &mut Context, args: &Args) -> Outcome {
    let sparse = hll::is_sparse(read(cx.db, args[2])?.ok_or_else(|| error!("ERR The specified key does not exist"))?);
    let mut text = edit_or_create(cx.db, args[2])?;
    let action = keyword(args[1]);
    if sparse && matches!(&action[..], b"getreg" | b"todense") {
        hll::make_dense(&mut text.0)?;
        text.changed_as(Event::SILENT);
    }
    match &action[..] {
        b"getreg" => {
            cx.reply.array(hll::REGISTERS);
            Union::of(&text.0)?.0.iter().for_each(|register| cx.reply.integer((*register).into()));
        }
        b"todense" => cx.reply.flag(sparse),
        b"encoding" => cx.reply.status(if sparse { "sparse" } else { "dense" }),
        b"decode" => {
            require!(sparse, "ERR HLL encoding is not sparse");
            let runs = hll::runs(&text.0).map(|(place, run)| match (run.value, place.len()) {
                (0, 1) => format!("z:{}", run.length),
                (0, _) => format!("Z:{}", run.length),
                (value, _) => format!("v:{value},{}", run.length),
            });
            cx.reply.bulk(runs.collect::<Vec<_>>().join(" "));
        }
        _ => fail!("ERR Unknown PFDEBUG subcommand '{}'", excerpt(args[1])),
    }
    Ok(())
}

fn pfselftest(cx: &mut Context, _: &Args) -> Outcome {
    require!(hll::self_test(0, 1 << 17), "ERR TESTFAILED the encodings disagree, or a count is too far off");
    cx.reply.ok();
    Ok(())
}
