//! Redis 8.8's sparse array: `<count> (0 | 1 <cursor>) (<index> <tag> <value>)*`.

use super::{Problem, Reader, Stop, encode, reader::digits};
use crate::{Array, Bytes};
use russet_resp::format_double;

const TEXT: u64 = 0;
const INTEGER: u64 = 1;
const FLOAT: u64 = 2;
const SHORT_TEXT: u64 = 3;

const DAMAGED: Problem = Problem::Damaged("array");

pub fn read<'a>(input: &mut Reader<'a>) -> Result<Array<'a>, Stop> {
    let (count, cursor) = read_head(input)?;
    let items = (0..count).map(|_| Ok((index(input)?, read_item(input)?)));
    Ok(Array { items: items.collect::<Result<_, Stop>>()?, cursor })
}

/// The count of items, and the cursor.
pub fn read_head(input: &mut Reader<'_>) -> Result<(u64, Option<u64>), Stop> {
    match (input.length()?, input.length()?) {
        (count, 0) => Ok((count, None)),
        (count, 1) => Ok((count, Some(index(input)?))),
        _ => Err(DAMAGED.into()),
    }
}

fn index(input: &mut Reader<'_>) -> Result<u64, Stop> {
    Ok(Some(input.length()?).filter(|index| *index != u64::MAX).ok_or(DAMAGED)?)
}

pub fn read_item<'a>(input: &mut Reader<'a>) -> Result<Bytes<'a>, Stop> {
    match input.length()? {
        TEXT | SHORT_TEXT => input.string(),
        INTEGER => Ok(digits(i64::from_le_bytes(input.array()?))),
        FLOAT => Ok(float_text(f64::from_le_bytes(input.array()?)).into_bytes().into()),
        _ => Err(DAMAGED.into()),
    }
}

/// The text of an item that Redis keeps as a double.
pub fn float_text(number: f64) -> String {
    let text = format_double(number);
    if text.contains(['.', 'e']) { text } else { text + ".0" }
}

pub fn array_start(out: &mut Vec<u8>, count: usize, cursor: Option<u64>) {
    encode::length(out, count as u64);
    encode::length(out, cursor.is_some().into());
    cursor.into_iter().for_each(|cursor| encode::length(out, cursor));
}

/// The item follows as a string.
pub fn before_array_item(out: &mut Vec<u8>, index: u64) {
    encode::length(out, index);
    encode::length(out, TEXT);
}
