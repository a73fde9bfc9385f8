//! A byte string as a pack holds it: a tag, and a body whose width the tag gives.
//!
//! ```text
//! 0x00 to 0x7f   that many bytes
//! 0x80 to 0x87   an integer of 1 to 8 bytes
//! 0x88, 0x89     bytes, between two copies of their count, which takes 2 or 8 bytes
//! 0x90 to 0xff   an integer from 0 to 111, with no body
//! ```

use russet_resp::parse_integer;
use std::ops::Deref;

const INTEGER: u8 = 0x80;
const MEDIUM: u8 = 0x88;
const LONG: u8 = 0x89;
const TINY: u8 = 0x90;
const TINY_COUNT: i64 = 0x100 - TINY as i64;

/// The width of each tag's body, or for a counted one the width of its count.
const WIDTHS: [u8; 256] = {
    let (mut widths, mut tag) = ([0; 256], 0);
    while tag < MEDIUM {
        widths[tag as usize] = if tag < INTEGER { tag } else { tag - INTEGER + 1 };
        tag += 1;
    }
    (widths[MEDIUM as usize], widths[LONG as usize]) = (2, 8);
    widths
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

#[inline]
fn is_counted(tag: u8) -> bool {
    tag & !1 == MEDIUM
}

#[inline]
fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The width of the body with which `bodies` starts.
#[inline]
pub fn first_width(tag: u8, bodies: &[u8]) -> usize {
    let width = usize::from(WIDTHS[usize::from(tag)]);
    if is_counted(tag) { 2 * width + little_endian(&bodies[..width]) as usize } else { width }
}

/// The integer with which `bodies` starts, and its width. One load takes it, with whatever follows.
#[inline]
pub fn first_integer(tag: u8, bodies: &[u8]) -> Option<(i64, usize)> {
    match tag {
        INTEGER..MEDIUM => {
            let width = usize::from(tag - INTEGER) + 1;
            let word = bodies.first_chunk().map_or_else(|| little_endian(bodies), |word| u64::from_le_bytes(*word));
            let unused = 64 - 8 * width;
            Some(((word << unused) as i64 >> unused, width))
        }
        TINY.. => Some(((tag - TINY).into(), 0)),
        _ => None,
    }
}

/// The width of the body with which `bodies` ends.
#[inline]
pub fn last_width(tag: u8, bodies: &[u8]) -> usize {
    let width = usize::from(WIDTHS[usize::from(tag)]);
    if is_counted(tag) { 2 * width + little_endian(&bodies[bodies.len() - width..]) as usize } else { width }
}

impl<'a> Item<'a> {
    /// An integer has one spelling, so two items that are made here are equal if their bytes are.
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        parse_integer(bytes).map_or(Self::Bytes(bytes), Self::Integer)
    }

    #[inline]
    pub fn spelt(self) -> Member<'a> {
        match self {
            Self::Bytes(bytes) => Member::Bytes(bytes),
            Self::Integer(number) => number.into(),
        }
    }

    /// For an item that was stored as bytes, whatever they spell.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    #[inline]
    pub fn tag(self) -> u8 {
        match self {
            Self::Bytes(bytes) if bytes.len() < usize::from(INTEGER) => bytes.len() as u8,
            Self::Bytes(bytes) if bytes.len() <= usize::from(u16::MAX) => MEDIUM,
            Self::Bytes(_) => LONG,
            Self::Integer(number @ 0..TINY_COUNT) => TINY + number as u8,
            Self::Integer(number) => INTEGER + ((64 - (number ^ number >> 63).leading_zeros()) / 8) as u8,
        }
    }

    /// Of its body.
    #[inline]
    pub fn width(self) -> usize {
        let width = usize::from(WIDTHS[usize::from(self.tag())]);
        if is_counted(self.tag()) { 2 * width + self.bytes().len() } else { width }
    }

    #[inline]
    pub fn write(self, body: &mut [u8]) {
        match self {
            Self::Integer(number) => body.iter_mut().zip(number.to_le_bytes()).for_each(|(own, byte)| *own = byte),
            Self::Bytes(bytes) if bytes.len() == body.len() => body.copy_from_slice(bytes),
            Self::Bytes(bytes) => {
                let count = &(bytes.len() as u64).to_le_bytes()[..(body.len() - bytes.len()) / 2];
                let (before, rest) = body.split_at_mut(count.len());
                let (middle, after) = rest.split_at_mut(bytes.len());
                before.copy_from_slice(count);
                middle.copy_from_slice(bytes);
                after.copy_from_slice(count);
            }
        }
    }

    #[inline]
    pub fn read(tag: u8, body: &'a [u8]) -> Self {
        match tag {
            ..INTEGER => Self::Bytes(body),
            INTEGER..MEDIUM => {
                let unused = 64 - 8 * body.len();
                Self::Integer((little_endian(body) << unused) as i64 >> unused)
            }
            MEDIUM..TINY => {
                let count = usize::from(WIDTHS[usize::from(tag)]);
                Self::Bytes(&body[count..body.len() - count])
            }
            TINY.. => Self::Integer((tag - TINY).into()),
        }
    }
}

/// A stored string's bytes, which for an integer have to be spelt out.
#[derive(Clone, Copy, Debug)]
pub enum Member<'a> {
    Bytes(&'a [u8]),
    Digits([u8; 20], u8),
}

impl From<i64> for Member<'_> {
    #[inline]
    fn from(value: i64) -> Self {
        let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; 20]);
        let text = buffer.format(value).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self::Digits(digits, text.len() as u8)
    }
}

impl<'a> From<Member<'a>> for std::borrow::Cow<'a, [u8]> {
    fn from(member: Member<'a>) -> Self {
        if let Member::Bytes(bytes) = member { bytes.into() } else { member.to_vec().into() }
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Digits(digits, length) => &digits[..usize::from(*length)],
        }
    }
}

impl AsRef<[u8]> for Member<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]>> PartialEq<T> for Member<'_> {
    #[inline]
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl Eq for Member<'_> {}

impl std::hash::Hash for Member<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}
