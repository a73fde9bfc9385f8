//! The items of a module's value, each of which begins with a tag.

use super::{Problem, Reader, Stop, encode};
use crate::Bytes;

const END: u64 = 0;
const UNSIGNED: u64 = 2;
const DOUBLE: u64 = 4;
const STRING: u64 = 5;

/// The low bits of a module type's id are the version of its encoding.
pub const VERSION_BITS: u64 = 0x3ff;

impl<'a> Reader<'a> {
    fn module_tag(&mut self, tag: u64) -> Result<(), Stop> {
        if self.length()? == tag { Ok(()) } else { Err(Problem::Damaged("module value").into()) }
    }

    pub fn module_number(&mut self) -> Result<u64, Stop> {
        self.module_tag(UNSIGNED).and_then(|()| self.length())
    }

    pub fn module_double(&mut self) -> Result<f64, Stop> {
        self.module_tag(DOUBLE).and_then(|()| self.array()).map(f64::from_le_bytes)
    }

    pub fn module_string(&mut self) -> Result<Bytes<'a>, Stop> {
        self.module_tag(STRING).and_then(|()| self.string())
    }

    pub fn module_end(&mut self) -> Result<(), Stop> {
        self.module_tag(END)
    }
}

pub fn number(out: &mut Vec<u8>, number: u64) {
    encode::length(out, UNSIGNED);
    encode::length(out, number);
}

pub fn double(out: &mut Vec<u8>, double: f64) {
    encode::length(out, DOUBLE);
    encode::double(out, double);
}

/// A string follows, with its length.
pub fn before_string(out: &mut Vec<u8>) {
    encode::length(out, STRING);
}

pub fn end(out: &mut Vec<u8>) {
    encode::length(out, END);
}
