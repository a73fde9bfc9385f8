//! Hashes, whose fields may each expire.

use super::{EncodingLimits, Shape, sampled_memory};
use crate::{
    Compactor,
    pack::Pack,
    rank_tree::RankTree,
    table::{Keyed, Table},
    thin::SharedBytes,
};
use either::Either;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub expires_at: Option<u64>,
}

#[derive(Clone)]
pub struct Hash(Form);

#[derive(Clone)]
enum Form {
    /// Rows of name and value.
    Packed(Pack),
    /// Rows of name, value and expiry, which is empty or 8 bytes.
    Timed(Pack),
    Table(Box<Large>),
}

#[derive(Clone, Default)]
struct Large {
    fields: Table<Stored>,
    /// The fields that expire, soonest first, and then by name.
    deadlines: RankTree<Stored>,
}

/// `[name length << 1 | expires: u32][expiry: 8, if any][name][value]`
#[derive(Clone)]
struct Stored(SharedBytes);

fn read_time(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().map(|time| u64::from_le_bytes(*time))
}

impl Stored {
    fn new(field: Field) -> Self {
        let header = (field.name.len() as u32) << 1 | u32::from(field.expires_at.is_some());
        let time = field.expires_at.map(u64::to_le_bytes);
        Self(SharedBytes::concat(&[
            &header.to_le_bytes(),
            time.as_ref().map_or(&[], |time| time),
            field.name,
            field.value,
        ]))
    }

    fn field(&self) -> Field<'_> {
        let (header, rest) =
            self.0.split_first_chunk().map_or((0, &[][..]), |(header, rest)| (u32::from_le_bytes(*header), rest));
        let (time, rest) = rest.split_at(header as usize % 2 * 8);
        let (name, value) = rest.split_at(header as usize / 2);
        Field { name, value, expires_at: read_time(time) }
    }

    fn deadline_order(&self) -> (Option<u64>, &[u8]) {
        let field = self.field();
        (field.expires_at, field.name)
    }
}

impl Keyed for Stored {
    fn key(&self) -> &[u8] {
        self.field().name
    }

    fn address(&self) -> *const u8 {
        self.0.address()
    }
}

impl Large {
    fn deadline_rank(&self, stored: &Stored) -> usize {
        self.deadlines.partition_point(|other| other.deadline_order() < stored.deadline_order())
    }

    fn forget_deadline(&mut self, old: Option<&Stored>) {
        if let Some(old) = old.filter(|old| old.field().expires_at.is_some()) {
            self.deadlines.remove(self.deadline_rank(old));
        }
    }

    fn insert(&mut self, field: Field) -> bool {
        let stored = Stored::new(field);
        let timed = field.expires_at.map(|_| stored.clone());
        let old = self.fields.insert(stored);
        self.forget_deadline(old.as_ref());
        if let Some(timed) = timed {
            self.deadlines.insert(self.deadline_rank(&timed), timed);
        }
        old.is_none()
    }
}

impl Default for Hash {
    fn default() -> Self {
        Self(Form::Packed(Pack::default()))
    }
}

impl Hash {
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(pack) => pack.len() / 2,
            Form::Timed(pack) => pack.len() / 3,
            Form::Table(large) => large.fields.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The fields of a packed form, each with its byte range.
    fn rows(&self) -> impl Iterator<Item = (Range<usize>, Field<'_>)> {
        static NONE: Pack = Pack::EMPTY;
        let plain = |(place, [name, value]): (_, [_; 2])| (place, Field { name, value, expires_at: None });
        let timed =
            |(place, [name, value, time]): (_, [_; 3])| (place, Field { name, value, expires_at: read_time(time) });
        match &self.0 {
            Form::Packed(pack) => Either::Left(pack.rows().map(plain)),
            Form::Timed(pack) => Either::Right(pack.rows().map(timed)),
            Form::Table(_) => Either::Left(NONE.rows().map(plain)),
        }
    }

    fn place(&self, name: &[u8]) -> Option<Range<usize>> {
        self.rows().find(|(_, field)| field.name == name).map(|(place, _)| place)
    }

    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        match &self.0 {
            Form::Table(large) => Either::Left(large.fields.iter().map(Stored::field)),
            _ => Either::Right(self.rows().map(|(_, field)| field)),
        }
    }

    pub fn field(&self, name: &[u8]) -> Option<Field<'_>> {
        match &self.0 {
            Form::Table(large) => large.fields.get(name).map(Stored::field),
            _ => self.rows().map(|(_, field)| field).find(|field| field.name == name),
        }
    }

    pub fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.field(name).map(|field| field.value)
    }

    /// Sets a field, its expiry included. Returns whether it is new.
    pub fn insert(&mut self, field: Field, limits: &EncodingLimits) -> bool {
        if field.expires_at.is_some() && matches!(self.0, Form::Packed(_)) {
            let mut timed = Pack::default();
            self.iter().for_each(|old| timed.push(&[old.name, old.value, &[]]));
            self.0 = Form::Timed(timed);
        }
        let place = self.place(field.name);
        let packable = field.name.len().max(field.value.len()) <= limits.hash_value
            && (place.is_some() || self.len() < limits.hash_entries);
        let time = field.expires_at.map(u64::to_le_bytes);
        let row = [field.name, field.value, time.as_ref().map_or(&[], |time| time)];
        let (pack, row) = match &mut self.0 {
            Form::Table(large) => return large.insert(field),
            Form::Packed(pack) if packable => (pack, &row[..2]),
            Form::Timed(pack) if packable => (pack, &row[..]),
            _ => {
                let mut large = Large::default();
                self.iter().chain([field]).for_each(|field| _ = large.insert(field));
                self.0 = Form::Table(Box::new(large));
                return place.is_none();
            }
        };
        let Some(place) = place else {
            pack.push(row);
            return true;
        };
        pack.splice(place, row.len(), row);
        false
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        match (self.place(name), &mut self.0) {
            (Some(place), Form::Packed(pack)) => pack.splice(place, 2, &[]),
            (Some(place), Form::Timed(pack)) => pack.splice(place, 3, &[]),
            (_, Form::Table(large)) => {
                let old = large.fields.remove(name);
                large.forget_deadline(old.as_ref());
                return old.is_some();
            }
            (None, _) => return false,
        }
        true
    }

    pub fn random(&self) -> Option<Field<'_>> {
        match &self.0 {
            Form::Table(large) => large.fields.random().map(Stored::field),
            _ => self.iter().nth(fastrand::choice(0..self.len())?),
        }
    }

    /// Visits some fields and returns the next cursor, or 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Field<'a>)) -> u64 {
        if let Form::Table(large) = &self.0 {
            return large.fields.scan(cursor, |stored| visit(stored.field()));
        }
        self.iter().for_each(visit);
        0
    }

    /// The soonest expiry of a field.
    #[inline]
    pub fn next_deadline(&self) -> Option<u64> {
        match &self.0 {
            Form::Packed(_) => None,
            Form::Timed(_) => self.iter().filter_map(|field| field.expires_at).min(),
            Form::Table(large) => large.deadlines.get(0)?.field().expires_at,
        }
    }

    /// Removes up to `most` fields that expired before `now`, and returns their names.
    pub fn remove_expired(&mut self, now: u64, most: usize) -> Vec<Vec<u8>> {
        let due = |field: &Field| field.expires_at.is_some_and(|time| time < now);
        let fields = match &self.0 {
            Form::Table(large) => Either::Left(large.deadlines.range(0..most).map(Stored::field).take_while(due)),
            _ => Either::Right(self.iter().filter(due).take(most)),
        };
        let names: Vec<Vec<u8>> = fields.map(|field| field.name.to_vec()).collect();
        names.iter().for_each(|name| _ = self.remove(name));
        names
    }
}

impl Shape for Hash {
    fn is_void(&self) -> bool {
        self.is_empty()
    }

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Packed(_) => "listpack",
            Form::Timed(_) => "listpackex",
            Form::Table(_) => "hashtable",
        }
    }

    fn memory(&self) -> usize {
        match &self.0 {
            Form::Packed(pack) | Form::Timed(pack) => pack.size(),
            Form::Table(large) => {
                let stored = sampled_memory(self.len(), large.fields.iter().map(|stored| stored.0.len()));
                stored + large.fields.overhead() + large.deadlines.len() * size_of::<Stored>()
            }
        }
    }

    fn compact(&mut self, compactor: &mut Compactor, cursor: u64) -> u64 {
        match &mut self.0 {
            Form::Packed(pack) | Form::Timed(pack) => pack.compact(compactor),
            Form::Table(large) => {
                compactor.boxed(large);
                let (sparse, next) = compactor.sparse_items(&large.fields, cursor, |stored| &stored.0);
                sparse.into_iter().for_each(|stored| _ = large.insert(stored.field()));
                return next;
            }
        }
        0
    }

    fn allocations(&self) -> usize {
        if let Form::Table(large) = &self.0 { large.fields.len() } else { 1 }
    }

    /// A hash with expiring fields is always boxed, which is the only place where expiry looks for them.
    fn inline(&self) -> Option<(&[u8], [u8; 2])> {
        if let Form::Packed(pack) = &self.0 { pack.inline(0) } else { None }
    }

    fn length(&self) -> usize {
        self.len()
    }

    fn inline_length(stored: &[u8]) -> usize {
        Pack::inline_len(stored) / 2
    }

    fn from_inline(stored: &[u8]) -> Self {
        Self(Form::Packed(Pack::from_inline(stored)))
    }
}
