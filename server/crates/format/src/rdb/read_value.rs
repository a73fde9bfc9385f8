//! Reads one value, in any encoding.

use super::{Dialect, Problem, Reader, Stop, Templates, codes::kind, packed::Packing, read_stream::read_stream};
use super::{array, bloom, json, module::VERSION_BITS, valkey_bloom};
use crate::{Bloom, Bytes, HashField, Value};
use russet_resp::{parse_double, parse_integer};

pub fn read_value<'a>(
    input: &mut Reader<'a>,
    type_byte: u8,
    dialect: Dialect,
    templates: &Templates,
) -> Result<Value<'a>, Stop> {
    let mut unpack = |packing: Packing| Ok::<_, Stop>(packing.unpack(input.string()?)?);
    Ok(match type_byte {
        kind::STRING => Value::String(input.string()?),

        kind::LIST => Value::List(input.many(Reader::string)?),
        kind::LIST_ZIPLIST => Value::List(unpack(Packing::Ziplist)?),
        kind::LIST_QUICKLIST_1 | kind::LIST_QUICKLIST_2 => Value::List(quicklist(input, type_byte)?),

        kind::SET => Value::Set(input.many(Reader::string)?),
        kind::SET_INTSET => Value::Set(unpack(Packing::Intset)?),
        kind::SET_LISTPACK => Value::Set(unpack(Packing::Listpack)?),

        kind::ZSET => sorted_set(input, |input| Ok(f64::from_le_bytes(input.array()?)))?,
        kind::ZSET_TEXT_SCORES => sorted_set(input, Reader::text_double)?,
        kind::ZSET_ZIPLIST => packed_sorted_set(unpack(Packing::Ziplist)?)?,
        kind::ZSET_LISTPACK => packed_sorted_set(unpack(Packing::Listpack)?)?,

        kind::HASH => Value::Hash(input.many(|input| hash_field(input, None))?),
        kind::HASH_ZIPMAP => packed_hash(unpack(Packing::Zipmap)?)?,
        kind::HASH_ZIPLIST => packed_hash(unpack(Packing::Ziplist)?)?,
        kind::HASH_LISTPACK => packed_hash(unpack(Packing::Listpack)?)?,
        kind::VALKEY_HASH_EXPIRING if dialect == Dialect::Valkey => Value::Hash(input.many(|input| {
            let field = hash_field(input, None)?;
            Ok(HashField { expires_at: u64::try_from(input.time()?).ok(), ..field })
        })?),

        kind::STREAM_1 | kind::STREAM_2 | kind::STREAM_3 => Value::Stream(read_stream(input, type_byte)?),
        kind::MODULE_1 => return Err(Problem::Module(input.module_name()?).into()),
        kind::MODULE_2 => module_value(input)?,

        _ if dialect == Dialect::Valkey => return Err(Problem::UnknownType(type_byte).into()),
        kind::HASH_EXPIRING => expiring_hash(input)?,
        kind::HASH_LISTPACK_EXPIRING => packed_expiring_hash(input)?,
        kind::STREAM_4 | kind::STREAM_5 => Value::Stream(read_stream(input, type_byte)?),
        kind::ARRAY => Value::Array(array::read(input)?),
        kind::HASH_TEMPLATE_LISTPACK..=kind::HASH_TEMPLATE_PLAIN_BY_ID => {
            Value::Hash(templates.read_hash(input, type_byte)?)
        }
        _ => return Err(Problem::UnknownType(type_byte).into()),
    })
}

fn module_value<'a>(input: &mut Reader<'a>) -> Result<Value<'a>, Stop> {
    let mut from_id = Reader { rest: input.rest };
    match input.length()? {
        bloom::MODULE_ID => Bloom::read(input).map(Value::Bloom),
        valkey_bloom::MODULE_ID => Bloom::read_valkey(input).map(Value::Bloom),
        id if id & !VERSION_BITS == json::MODULE_ID => json::read(input, id & VERSION_BITS).map(Value::Json),
        _ => Err(Problem::Module(from_id.module_name()?).into()),
    }
}

fn quicklist<'a>(input: &mut Reader<'a>, type_byte: u8) -> Result<Vec<Bytes<'a>>, Stop> {
    const PLAIN_NODE: u64 = 1;
    const PACKED_NODE: u64 = 2;
    let mut items = Vec::new();
    for _ in 0..input.length()? {
        if type_byte == kind::LIST_QUICKLIST_1 {
            items.extend(Packing::Ziplist.unpack(input.string()?)?);
            continue;
        }
        match input.length()? {
            PLAIN_NODE => items.push(input.string()?),
            PACKED_NODE => items.extend(Packing::Listpack.unpack(input.string()?)?),
            _ => return Err(Problem::Damaged("list node").into()),
        }
    }
    Ok(items)
}

fn sorted_set<'a>(input: &mut Reader<'a>, score: fn(&mut Reader<'a>) -> Result<f64, Stop>) -> Result<Value<'a>, Stop> {
    Ok(Value::SortedSet(input.many(|input| Ok((input.string()?, checked_score(Some(score(input)?))?)))?))
}

fn packed_sorted_set(elements: Vec<Bytes<'_>>) -> Result<Value<'_>, Problem> {
    let members = rows(elements, |[member, score]| Ok((member, checked_score(parse_double(&score))?)))?;
    Ok(Value::SortedSet(members))
}

fn checked_score(score: Option<f64>) -> Result<f64, Problem> {
    score.filter(|score| !score.is_nan()).ok_or(Problem::Damaged("score"))
}

fn hash_field<'a>(input: &mut Reader<'a>, expires_at: Option<u64>) -> Result<HashField<'a>, Stop> {
    Ok(HashField { field: input.string()?, value: input.string()?, expires_at })
}

fn packed_hash(elements: Vec<Bytes<'_>>) -> Result<Value<'_>, Problem> {
    Ok(Value::Hash(rows(elements, |[field, value]| Ok(HashField { field, value, expires_at: None }))?))
}

/// Each field's time is stored as one more than its distance from the earliest, or 0 for none.
fn expiring_hash<'a>(input: &mut Reader<'a>) -> Result<Value<'a>, Stop> {
    let earliest = input.time()? as u64;
    Ok(Value::Hash(input.many(|input| {
        let distance = input.length()?.checked_sub(1);
        let expires_at =
            distance.map(|distance| earliest.checked_add(distance).ok_or(Problem::Damaged("field expiry")));
        hash_field(input, expires_at.transpose()?)
    })?))
}

fn packed_expiring_hash<'a>(input: &mut Reader<'a>) -> Result<Value<'a>, Stop> {
    let _earliest = input.time()?;
    Ok(Value::Hash(rows(Packing::Listpack.unpack(input.string()?)?, |[field, value, time]| {
        let time = parse_integer(&time).and_then(|time| u64::try_from(time).ok());
        let time = time.ok_or(Problem::Damaged("field expiry"))?;
        Ok(HashField { field, value, expires_at: (time != 0).then_some(time) })
    })?))
}

fn rows<'a, const N: usize, T>(
    mut elements: Vec<Bytes<'a>>,
    build: impl Fn([Bytes<'a>; N]) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    match elements.as_chunks_mut::<N>() {
        (rows, []) => rows.iter_mut().map(|row| build(row.each_mut().map(std::mem::take))).collect(),
        _ => Err(Problem::Damaged("packed collection")),
    }
}
