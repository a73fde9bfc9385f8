//! The packed encodings of small collections, each stored as one string.

use super::{Problem, listpack, reader::digits};
use crate::Bytes;

#[derive(Clone, Copy)]
pub enum Element<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

impl<'a> Element<'a> {
    pub fn bytes(self) -> Bytes<'a> {
        match self {
            Self::Text(text) => text.into(),
            Self::Integer(number) => digits(number),
        }
    }

    pub fn integer(self) -> Option<i64> {
        match self {
            Self::Text(text) => russet_resp::parse_integer(text),
            Self::Integer(number) => Some(number),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Packing {
    Listpack,
    Ziplist,
    Intset,
    Zipmap,
}

impl Packing {
    /// The elements borrow from the input unless the blob had to be decompressed.
    pub fn unpack(self, blob: Bytes<'_>) -> Result<Vec<Bytes<'_>>, Problem> {
        Ok(match blob {
            Bytes::Borrowed(blob) => self.elements(blob)?.into_iter().map(Element::bytes).collect(),
            Bytes::Owned(blob) => self.elements(&blob)?.into_iter().map(|item| owned(item.bytes())).collect(),
        })
    }

    pub fn elements(self, blob: &[u8]) -> Result<Vec<Element<'_>>, Problem> {
        match self {
            Self::Listpack => listpack::parse(blob).ok_or(Problem::Damaged("listpack")),
            Self::Ziplist => ziplist(blob).ok_or(Problem::Damaged("ziplist")),
            Self::Intset => intset(blob).ok_or(Problem::Damaged("intset")),
            Self::Zipmap => zipmap(blob).ok_or(Problem::Damaged("zipmap")),
        }
    }
}

pub fn owned(bytes: Bytes<'_>) -> Bytes<'static> {
    bytes.into_owned().into()
}

/// A signed integer of `size` bytes, from 1 to 8.
pub fn little_endian(rest: &mut &[u8], size: usize) -> Option<i64> {
    let mut bytes = [0; 8];
    bytes[8 - size..].copy_from_slice(rest.split_off(..size)?);
    Some(i64::from_le_bytes(bytes) >> (64 - 8 * size))
}

/// `<total bytes: u32> <tail offset: u32> <count: u16> (<previous length> <encoding> <data>)* 0xff`
fn ziplist(blob: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut rest = blob;
    let total = little_endian(&mut rest, 4)? as u32;
    rest.split_off(..4)?;
    let count = little_endian(&mut rest, 2)? as u16;
    let mut elements = Vec::new();
    while rest != [0xff] {
        match rest.split_off_first()? {
            0xff => return None,
            0xfe => _ = rest.split_off(..4)?,
            _ => {}
        }
        elements.push(ziplist_element(&mut rest)?);
    }
    (total as usize == blob.len() && (count == u16::MAX || usize::from(count) == elements.len())).then_some(elements)
}

fn ziplist_element<'a>(rest: &mut &'a [u8]) -> Option<Element<'a>> {
    let first = *rest.split_off_first()?;
    let length = match first {
        0..0x40 => usize::from(first),
        0x40..0x80 => usize::from(first & 0x3f) << 8 | usize::from(*rest.split_off_first()?),
        0x80 => u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?) as usize,
        0xf1..=0xfd => return Some(Element::Integer(i64::from(first - 0xf1))),
        _ => {
            let sizes = [(0xfe, 1), (0xc0, 2), (0xf0, 3), (0xd0, 4), (0xe0, 8)];
            let (_, size) = sizes.into_iter().find(|(encoding, _)| *encoding == first)?;
            return little_endian(rest, size).map(Element::Integer);
        }
    };
    rest.split_off(..length).map(Element::Text)
}

/// `<bytes per integer: u32> <count: u32> <integer>*`
fn intset(mut rest: &[u8]) -> Option<Vec<Element<'_>>> {
    let (size, count) = (little_endian(&mut rest, 4)?, little_endian(&mut rest, 4)?);
    if !matches!(size, 2 | 4 | 8) || size * count != rest.len() as i64 {
        return None;
    }
    (0..count).map(|_| little_endian(&mut rest, size as usize).map(Element::Integer)).collect()
}

/// `<count: u8> (<length> <field> <length> <padding: u8> <value> <padding bytes>)* 0xff`
fn zipmap(blob: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut rest = blob.get(1..)?;
    let mut elements = Vec::new();
    while rest != [0xff] {
        let length = match *rest.split_off_first()? {
            0xff => return None,
            0xfe => little_endian(&mut rest, 4)? as u32 as usize,
            length => length.into(),
        };
        let padding = if elements.len() % 2 == 1 { *rest.split_off_first()? } else { 0 };
        elements.push(Element::Text(rest.split_off(..length)?));
        rest.split_off(..usize::from(padding))?;
    }
    Some(elements)
}
