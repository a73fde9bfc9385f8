//! The format's primitives: lengths, strings and numbers.

use super::{Problem, Stop, lzf};
use crate::Bytes;

pub struct Reader<'a> {
    pub rest: &'a [u8],
}

/// A string as it is stored.
pub enum Stored<'a> {
    Plain(&'a [u8]),
    Integer(i64),
    Compressed { bytes: &'a [u8], length: u64 },
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, count: u64) -> Result<&'a [u8], Stop> {
        let count = usize::try_from(count).map_err(|_| Stop::NeedsInput)?;
        self.rest.split_off(..count).ok_or(Stop::NeedsInput)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(Stop::NeedsInput)?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Stop> {
        Ok(self.array::<1>()?[0])
    }

    pub fn time(&mut self) -> Result<i64, Stop> {
        Ok(i64::from_le_bytes(self.array()?))
    }

    #[inline]
    pub fn length(&mut self) -> Result<u64, Stop> {
        match self.byte()? {
            first @ 0..0x40 => Ok(first.into()),
            first @ 0x40..0x80 => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            0x80 => Ok(u32::from_be_bytes(self.array()?).into()),
            0x81 => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(Problem::Damaged("length").into()),
        }
    }

    #[inline]
    pub fn stored_string(&mut self) -> Result<Stored<'a>, Stop> {
        if self.rest.first().is_none_or(|first| *first < 0xc0) {
            let length = self.length()?;
            return Ok(Stored::Plain(self.take(length)?));
        }
        match self.byte()? {
            0xc0 => Ok(Stored::Integer(i8::from_le_bytes(self.array()?).into())),
            0xc1 => Ok(Stored::Integer(i16::from_le_bytes(self.array()?).into())),
            0xc2 => Ok(Stored::Integer(i32::from_le_bytes(self.array()?).into())),
            0xc3 => {
                let (stored, length) = (self.length()?, self.length()?);
                Ok(Stored::Compressed { bytes: self.take(stored)?, length })
            }
            _ => Err(Problem::Damaged("string encoding").into()),
        }
    }

    #[inline]
    pub fn string(&mut self) -> Result<Bytes<'a>, Stop> {
        Ok(match self.stored_string()? {
            Stored::Plain(bytes) => bytes.into(),
            Stored::Integer(number) => digits(number),
            Stored::Compressed { bytes, length } => {
                lzf::decompress(bytes, length).ok_or(Problem::Damaged("compressed string"))?.into()
            }
        })
    }

    /// A score as Redis stored it before 4.0.
    pub fn text_double(&mut self) -> Result<f64, Stop> {
        match self.byte()? {
            253 => Ok(f64::NAN),
            254 => Ok(f64::INFINITY),
            255 => Ok(f64::NEG_INFINITY),
            length => Ok(russet_resp::parse_double(self.take(length.into())?).ok_or(Problem::Damaged("score"))?),
        }
    }

    /// Reads a count, then that many things.
    pub fn many<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T, Stop>) -> Result<Vec<T>, Stop> {
        (0..self.length()?).map(|_| read(self)).collect()
    }

    /// Passes one tagged item of a module's data. Returns false at the tag that ends the data.
    pub fn skip_module_item(&mut self) -> Result<bool, Stop> {
        match self.length()? {
            0 => return Ok(false),
            1 | 2 => _ = self.length()?,
            3 => _ = self.take(4)?,
            4 => _ = self.take(8)?,
            5 => _ = self.stored_string()?,
            _ => return Err(Problem::Damaged("module data").into()),
        }
        Ok(true)
    }

    /// A module type's id is nine characters of six bits each, then ten bits of version.
    pub fn module_name(&mut self) -> Result<String, Stop> {
        const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        let id = self.length()?;
        Ok((0..9).map(|index| char::from(ALPHABET[(id >> (58 - 6 * index)) as usize & 63])).collect())
    }
}

pub fn digits(number: i64) -> Bytes<'static> {
    itoa::Buffer::new().format(number).as_bytes().to_vec().into()
}
