//! Redis 8.10's hashes that share the names of their fields. A file lists each set of names once, and a DUMP payload
//! has them before its values.

use super::{Problem, Reader, Stop, codes::kind, packed::Packing};
use crate::{Bytes, HashField};
use russet_resp::parse_integer;
use std::collections::HashMap;

const NAMES_IN_LISTPACK: u64 = 0;
const NAMES_ONE_BY_ONE: u64 = 1;

const DAMAGED: Problem = Problem::Damaged("hash template");

/// The names of each template, by its id.
#[derive(Debug, Default)]
pub struct Templates(HashMap<u64, Vec<Vec<u8>>>);

impl Templates {
    /// Reads `<id> <count> <name>*`.
    pub fn read_one(&mut self, input: &mut Reader<'_>) -> Result<(), Stop> {
        let id = input.length()?;
        let names = input.many(|input| input.string().map(Bytes::into_owned))?;
        if names.is_empty() || self.0.insert(id, names).is_some() { Err(DAMAGED.into()) } else { Ok(()) }
    }

    pub fn read_hash<'a>(&self, input: &mut Reader<'a>, type_byte: u8) -> Result<Vec<HashField<'a>>, Stop> {
        let (names, packed) = match type_byte {
            kind::HASH_TEMPLATE_LISTPACK => (own_names(input)?, Some(packed_values(input)?.1)),
            kind::HASH_TEMPLATE_PLAIN => (own_names(input)?, None),
            kind::HASH_TEMPLATE_LISTPACK_BY_ID => {
                let (id, values) = packed_values(input)?;
                (self.names(id)?, Some(values))
            }
            _ => (self.names(input.length()?)?, None),
        };
        let values = match packed {
            Some(values) => values,
            None => names.iter().map(|_| input.string()).collect::<Result<_, _>>()?,
        };
        if values.len() != names.len() {
            return Err(DAMAGED.into());
        }
        Ok(names.into_iter().zip(values).map(|(field, value)| HashField { field, value, expires_at: None }).collect())
    }

    fn names(&self, id: u64) -> Result<Vec<Bytes<'static>>, Problem> {
        Ok(self.0.get(&id).ok_or(DAMAGED)?.iter().map(|name| name.clone().into()).collect())
    }
}

fn own_names<'a>(input: &mut Reader<'a>) -> Result<Vec<Bytes<'a>>, Stop> {
    match input.length()? {
        NAMES_IN_LISTPACK => Ok(Packing::Listpack.unpack(input.string()?)?),
        NAMES_ONE_BY_ONE => input.many(Reader::string),
        _ => Err(DAMAGED.into()),
    }
}

/// A listpack of the template's id, and then the values.
fn packed_values<'a>(input: &mut Reader<'a>) -> Result<(u64, Vec<Bytes<'a>>), Stop> {
    let mut items = Packing::Listpack.unpack(input.string()?)?.into_iter();
    let id = items.next().and_then(|id| parse_integer(&id)).ok_or(DAMAGED)?;
    Ok((id as u64, items.collect()))
}
