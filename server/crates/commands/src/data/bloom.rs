//! Bloom filters.

use crate::{
    args::{Args, Options, keyword},
    context::{Context, Handler},
    effects::Effects,
    error::{Error, Outcome, error, fail, require},
    table::commands,
    values::RdbForm,
};
use russet_format::{BloomFamily, ValkeyBloom};
use russet_resp::{Reply, parse_double, parse_integer};
use russet_store::{
    Event, Shape,
    bloom::{Bloom, BloomError, TIGHTENING},
};

commands! {
    Handler:
    "bf.reserve", -4, [WRITE DENYOOM FAST BLOOM], [key(1, RW | INSERT)] => reserve;
    "bf.add", 3, [WRITE DENYOOM BLOOM], [key(1, RW | INSERT)] => |cx, args| add(cx, args, 2, Some(Sizing::DEFAULT), false);
    "bf.madd", -3, [WRITE DENYOOM BLOOM], [key(1, RW | INSERT)] => |cx, args| add(cx, args, 2, Some(Sizing::DEFAULT), true);
    "bf.insert", -4, [WRITE DENYOOM BLOOM], [key(1, RW | INSERT)] => insert;
    "bf.exists", 3, [READONLY FAST BLOOM], [key(1, RO | ACCESS)] => exists;
    "bf.mexists", -3, [READONLY FAST BLOOM], [key(1, RO | ACCESS)] => |cx, args| {
        cx.reply.array(args.len() - 2);
        exists(cx, args)
    };
    "bf.card", 2, [READONLY FAST BLOOM], [key(1, RO)] => card;
    "bf.info", -2, [READONLY FAST BLOOM], [key(1, RO)] => info;
    "bf.scandump", 3, [READONLY FAST BLOOM], [key(1, RO | ACCESS)] => scan_dump;
    "bf.loadchunk", 4, [WRITE DENYOOM BLOOM], [key(1, RW | UPDATE)] => load_chunk;
    "bf.load", 3, [WRITE DENYOOM BLOOM], [key(1, RW | INSERT)] => load;
}

const NOT_FOUND: Error = Error::fixed("ERR not found");
const TOO_LARGE: Error = Error::fixed("ERR Insufficient memory to create filter");
const MAX_ERROR: f64 = 0.25;
const MAX_CAPACITY: i64 = 1 << 30;
const MAX_EXPANSION: i64 = 32768;
const DUMP_CHUNK: usize = 16 << 20;

#[derive(Clone, Copy)]
struct Sizing {
    capacity: i64,
    error: f64,
    expansion: i64,
    scales: bool,
    /// With one, the filter is of Valkey's family.
    seed: Option<[u8; 32]>,
    tightening: f64,
}

impl Sizing {
    const DEFAULT: Self =
        Self { capacity: 100, error: 0.01, expansion: 2, scales: true, seed: None, tightening: TIGHTENING };

    /// A log names the seed of a filter that has one, so its replay does not depend on the setting.
    fn in_usual_family(self, cx: &Context) -> Self {
        let wants_valkey = cx.limits.bloom_form == RdbForm::Valkey && !cx.caller.is_log();
        Self { seed: self.seed.or(wants_valkey.then_some(ValkeyBloom::FIXED_SEED)), ..self }
    }

    fn build(self, max_bytes: u64) -> Outcome<Bloom> {
        let Self { error, tightening, .. } = self;
        let scales = self.scales && self.expansion > 0;
        let (capacity, expansion) = (self.capacity as u64, self.expansion as u32);
        let built = match self.seed {
            Some(seed) => {
                let expansion = if scales { expansion } else { 0 };
                Bloom::of_valkey(ValkeyBloom { error, tightening, seed }, capacity, expansion, max_bytes)
            }
            None => Bloom::new(capacity, error.min(MAX_ERROR), expansion, scales, max_bytes),
        };
        built.map_err(|_| TOO_LARGE)
    }

    /// Logs the making of a filter of Valkey's family as Valkey does. Returns whether it is one.
    fn log_as_valkey(self, effects: &mut Effects, key: &[u8], items: &Args) -> bool {
        let Some(seed) = &self.seed else { return false };
        let growth = match self.scales && self.expansion > 0 {
            true => format!("EXPANSION {}", self.expansion),
            false => "NONSCALING".into(),
        };
        let options =
            format!("CAPACITY {} ERROR {} TIGHTENING {} {growth}", self.capacity, self.error, self.tightening);
        let items = items.first().map(|_| &b"ITEMS"[..]).into_iter().chain(items.iter().copied());
        effects.log_with(&[b"BF.INSERT", key, b"SEED", seed], options.split(' ').map(str::as_bytes).chain(items));
        true
    }
}

/// The most that one command may allocate. A log holds only what its primary allowed.
fn max_bytes(cx: &Context) -> u64 {
    if cx.caller.is_log() { u64::MAX } else { cx.limits.max_bulk_length.min(cx.caller.room()) as u64 }
}

fn is_error_rate(error: &f64) -> bool {
    *error > 0.0 && *error < 1.0
}

fn reserve(cx: &mut Context, args: &Args) -> Outcome {
    if args.len() > 7 {
        return Err(Error::arity("bf.reserve"));
    }
    let error = parse_double(args[2]).ok_or_else(|| error!("ERR bad error rate"))?;
    require!(is_error_rate(&error), "ERR error rate must be in the range (0.000000, 1.000000)");
    let capacity = parse_integer(args[3]).ok_or_else(|| error!("ERR bad capacity"))?;
    require!((1..=MAX_CAPACITY).contains(&capacity), "ERR capacity must be in the range [1, {MAX_CAPACITY}]");
    let mut options = Options(&args[4..]);
    let mut expansion = None;
    let mut scales = true;
    while let Some(word) = options.word() {
        match &word[..] {
            b"nonscaling" => scales = false,
            b"expansion" => {
                let value = options.value().map_err(|_| error!("ERR no expansion"))?;
                expansion = Some(parse_integer(value).ok_or_else(|| error!("ERR bad expansion"))?);
            }
            // Redis passes over an unknown option, so its log may hold one.
            _ if cx.caller.is_log() => {}
            _ => return Err(Error::SYNTAX),
        }
    }
    require!(scales || expansion.unwrap_or(0) == 0, "Nonscaling filters cannot expand");
    let expansion = expansion.unwrap_or(Sizing::DEFAULT.expansion);
    require!((0..=MAX_EXPANSION).contains(&expansion), "ERR expansion must be in the range [0, {MAX_EXPANSION}]");
    let max_bytes = max_bytes(cx);
    let sizing = Sizing { capacity, error, expansion, scales, ..Sizing::DEFAULT }.in_usual_family(cx);
    let mut bloom = cx.db.edit_or_create::<Bloom>(args[1])?;
    require!(!bloom.existed(), "ERR item exists");
    *bloom = sizing.build(max_bytes)?;
    bloom.changed_as(Event::SILENT);
    sizing.log_as_valkey(cx.effects, args[1], &[]);
    cx.reply.ok();
    Ok(())
}

fn insert(cx: &mut Context, args: &Args) -> Outcome {
    let mut options = Options(&args[2..]);
    let mut sizing = Sizing::DEFAULT;
    let mut create = true;
    let within =
        |value, range: std::ops::RangeInclusive<i64>| parse_integer(value).filter(|value| range.contains(value));
    // Valkey allows more.
    let (max_capacity, max_expansion) =
        if cx.caller.is_log() { (i64::MAX, u32::MAX.into()) } else { (MAX_CAPACITY, MAX_EXPANSION) };
    loop {
        let word = match options.word() {
            Some(word) => word,
            // Valkey logs BF.RESERVE in this form.
            None if sizing.seed.is_some() => return add(cx, args, args.len(), create.then_some(sizing), true),
            None => return Err(Error::arity("bf.insert")),
        };
        match (&word[..], options.left()) {
            (b"items" | b"error" | b"capacity" | b"expansion", 0) => return Err(Error::arity("bf.insert")),
            (b"items", items) => return add(cx, args, args.len() - items, create.then_some(sizing), true),
            (b"error", _) => {
                sizing.error =
                    parse_double(options.value()?).filter(is_error_rate).ok_or_else(|| error!("Bad error rate"))?
            }
            (b"capacity", _) => {
                sizing.capacity = within(options.value()?, 1..=max_capacity).ok_or_else(|| error!("Bad capacity"))?
            }
            (b"expansion", _) => {
                sizing.expansion = within(options.value()?, 0..=max_expansion).ok_or_else(|| error!("Bad expansion"))?
            }
            (b"seed", 1..) => sizing.seed = Some(options.value()?.try_into().map_err(|_| error!("ERR invalid seed"))?),
            (b"tightening", 1..) => {
                let ratio = parse_double(options.value()?).filter(is_error_rate);
                sizing.tightening = ratio.ok_or_else(|| error!("ERR (0 < tightening ratio range < 1)"))?;
                sizing.seed.get_or_insert(ValkeyBloom::FIXED_SEED);
            }
            // Its primary has checked that.
            (b"validatescaleto", 1..) if cx.caller.is_log() => _ = options.value(),
            (b"nocreate", _) => create = false,
            (b"nonscaling", _) => sizing.scales = false,
            _ => fail!("Unknown argument received"),
        }
    }
}

/// Adds the items from `args[first]` on, until one is refused. `sizing` is for a filter that does not exist.
fn add(cx: &mut Context, args: &Args, first: usize, sizing: Option<Sizing>, several: bool) -> Outcome {
    let max_bytes = max_bytes(cx);
    let sizing = sizing.map(|sizing| sizing.in_usual_family(cx));
    let mut bloom = cx.db.edit_or_create::<Bloom>(args[1])?;
    let made = if bloom.existed() { None } else { Some(sizing.ok_or(NOT_FOUND)?) };
    if let Some(sizing) = made {
        *bloom = sizing.build(max_bytes)?;
    }
    let mut added = Vec::new();
    let mut refusal = None;
    for item in &args[first..] {
        match bloom.add(item, max_bytes) {
            Ok(is_new) => added.push(is_new),
            Err(error) => {
                refusal = Some(error);
                break;
            }
        }
    }
    if added.contains(&true) || made.is_some() {
        bloom.changed_as(Event::SILENT);
        let taken = &args[..first + added.len()];
        if !made.is_some_and(|sizing| sizing.log_as_valkey(cx.effects, args[1], &taken[first..])) {
            cx.effects.log(taken);
        }
    }
    drop(bloom);
    if several {
        cx.reply.array(added.len() + usize::from(refusal.is_some()));
    }
    added.into_iter().for_each(|is_new| cx.reply.boolean(is_new));
    let error = match refusal {
        None => return Ok(()),
        Some(BloomError::Full) => Error::fixed("ERR non scaling filter is full"),
        Some(BloomError::TooLarge) => Error::fixed("ERR problem inserting into filter"),
    };
    // Redis logs a BF.ADD that it refused, which must not stop a restore.
    if !several && !cx.caller.is_log() {
        return Err(error);
    }
    cx.follow_up().item_error = Some(error);
    Ok(())
}

/// A key of another type holds no item, as in Redis.
fn exists(cx: &mut Context, args: &Args) -> Outcome {
    let bloom = cx.db.read::<Bloom>(args[1]).ok().flatten().unwrap_or_default();
    args[2..].iter().for_each(|item| cx.reply.boolean(bloom.contains(item)));
    Ok(())
}

fn card(cx: &mut Context, args: &Args) -> Outcome {
    cx.reply.integer(cx.db.read::<Bloom>(args[1])?.unwrap_or_default().total(|layer| layer.items) as i64);
    Ok(())
}

fn info(cx: &mut Context, args: &Args) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity("bf.info"));
    }
    let bloom = cx.db.read::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    let reply = &mut *cx.reply;
    let facts = [
        ("capacity", "Capacity", Some(bloom.total(|layer| layer.capacity))),
        ("size", "Size", Some(bloom.memory() as u64)),
        ("filters", "Number of filters", Some(bloom.layers().len() as u64)),
        ("items", "Number of items inserted", Some(bloom.total(|layer| layer.items))),
        ("expansion", "Expansion rate", bloom.scales.then_some(bloom.expansion.into())),
    ];
    let wanted = args.get(2).map(|word| keyword(word));
    let shown: Vec<_> =
        facts.iter().filter(|(word, ..)| wanted.as_ref().is_none_or(|it| it[..] == *word.as_bytes())).collect();
    require!(!shown.is_empty(), "Invalid information value");
    let labelled = wanted.is_none() || reply.is_resp3();
    (if labelled { Reply::map } else { Reply::array })(reply, shown.len());
    for (_, label, value) in shown {
        if labelled {
            reply.status(label);
        }
        match value {
            Some(value) => reply.integer(*value as i64),
            None => reply.null(),
        }
    }
    Ok(())
}

/// The layer that holds a byte of all the layers' bits laid end to end, and the byte's place in it.
fn locate(bloom: &Bloom, offset: i64) -> Option<(usize, usize)> {
    let mut offset = u64::try_from(offset).ok()?;
    for (index, layer) in bloom.layers().iter().enumerate() {
        match offset.checked_sub(layer.shape.bytes) {
            Some(rest) => offset = rest,
            None => return Some((index, offset as usize)),
        }
    }
    None
}

/// A cursor is one more than the count of bytes of bits that have been given.
fn scan_dump(cx: &mut Context, args: &Args) -> Outcome {
    let bloom = cx.db.read::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    require!(bloom.family == BloomFamily::Redis, "ERR this filter is of Valkey's family, which only DUMP can give");
    let cursor = parse_integer(args[2]).ok_or_else(|| error!("Second argument must be numeric"))?;
    let (next, chunk) = match locate(&bloom, cursor.saturating_sub(1)) {
        _ if cursor == 0 => (1, bloom.outline().header()),
        None => (0, Vec::new()),
        Some((layer, offset)) => {
            let chunk: Vec<u8> =
                bloom.layers()[layer].chunks().flatten().skip(offset).take(DUMP_CHUNK).copied().collect();
            (cursor + chunk.len() as i64, chunk)
        }
    };
    cx.reply.array(2);
    cx.reply.integer(next);
    cx.reply.bulk(chunk);
    Ok(())
}

fn load_chunk(cx: &mut Context, args: &Args) -> Outcome {
    let cursor = parse_integer(args[2]).ok_or_else(|| error!("ERR Second argument must be numeric"))?;
    let chunk = args[3];
    let max_bytes = max_bytes(cx);
    let mut bloom = cx.db.edit_or_create::<Bloom>(args[1])?;
    if bloom.existed() {
        require!(cursor > 0 && cursor >= chunk.len() as i64, "ERR received bad data");
        let place = locate(&bloom, cursor - 1 - chunk.len() as i64);
        let (layer, offset) = place.ok_or_else(|| error!("ERR invalid offset - no link found"))?;
        require!(bloom.layers_mut()[layer].overwrite(offset, chunk), "ERR invalid chunk - Too big for current filter");
    } else {
        (cursor == 1).then_some(()).ok_or(NOT_FOUND)?;
        let outline = russet_format::Bloom::from_header(chunk).ok_or_else(|| error!("ERR received bad data"))?;
        let size = outline.layers.iter().map(|(shape, _)| shape.bytes).fold(0, u64::saturating_add);
        *bloom = (size <= max_bytes).then(|| Bloom::from_stored(&outline)).ok_or(TOO_LARGE)?;
    }
    bloom.changed_as(Event::SILENT);
    cx.reply.ok();
    Ok(())
}

fn load(cx: &mut Context, args: &Args) -> Outcome {
    let mut bloom = cx.db.edit_or_create::<Bloom>(args[1])?;
    require!(!bloom.existed(), "BUSYKEY Target key name already exists.");
    let stored = russet_format::Bloom::from_valkey_load(args[2]);
    *bloom = Bloom::from_stored(&stored.ok_or_else(|| error!("ERR bloom object decoding failed"))?);
    bloom.changed_as(Event::SILENT);
    Ok(cx.reply.ok())
}
