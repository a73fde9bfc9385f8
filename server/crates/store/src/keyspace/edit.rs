//! Changing a value in place.

use super::{Address, Event, Keyspace, WrongType};
use crate::{Collection, Entry, Hash, table::Place};
use std::ops::{Deref, DerefMut};

/// A value lent out of the keyspace. Dropping this puts it back, or removes the key if the value is now empty.
/// Call [`Edit::changed`] after changing it, or the change may be dropped.
pub struct Edit<'a, T: Collection> {
    keyspace: &'a mut Keyspace,
    key: &'a [u8],
    address: Address,
    value: T,
    origin: Origin,
    changed: bool,
}

/// The place holds for the whole edit, which has the keyspace to itself.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Nothing,
    /// A copy of what the entry still holds.
    Inline(Place),
    /// Moved out of the entry's box.
    Boxed(Place),
}

impl Keyspace {
    pub fn edit<'a, T: Collection>(&'a mut self, key: &'a [u8]) -> Result<Option<Edit<'a, T>>, WrongType> {
        Ok(Some(self.edit_or_create(key)?).filter(|edit| edit.origin != Origin::Nothing))
    }

    /// A missing key starts as an empty value, and exists only once that is changed.
    pub fn edit_or_create<'a, T: Collection>(&'a mut self, key: &'a [u8]) -> Result<Edit<'a, T>, WrongType> {
        let address = self.address(key);
        let (value, origin) = self.lend(address, key)?.unwrap_or((T::default(), Origin::Nothing));
        Ok(Edit { keyspace: self, key, address, value, origin, changed: false })
    }

    fn lend<T: Collection>(&mut self, address: Address, key: &[u8]) -> Result<Option<(T, Origin)>, WrongType> {
        let Some(place) = self.find_live(address, key) else { return Ok(None) };
        self.save_old_values(address);
        let database = &mut self.databases[self.selected];
        let Some(entry) = database.parts[address.part].table.at_mut(place) else { return Ok(None) };
        if entry.kind() != T::KIND {
            return Err(WrongType);
        }
        if self.touching {
            entry.set_access(self.access.touched(entry.access(), self.now));
        }
        database.size.with_expiring_fields -= usize::from(entry.field_deadline().is_some());
        database.census.subtract(T::KIND, entry.length());
        Ok(match entry.object_mut().and_then(T::of_mut) {
            Some(boxed) => Some((std::mem::take(boxed), Origin::Boxed(place))),
            None => entry.value().get::<T>().map(|value| (value.into_owned(), Origin::Inline(place))),
        })
    }

    /// Removes up to `most` expired fields of a hash that is stored, and the key with its last field.
    pub(super) fn remove_expired_fields(&mut self, address: Address, key: &[u8], most: usize) -> Vec<Vec<u8>> {
        let (now, dirty) = (self.now, self.dirty);
        let mode = std::mem::replace(&mut self.expiry, super::ExpiryMode::Ignore);
        let touching = std::mem::replace(&mut self.touching, false);
        let mut names = Vec::new();
        if let Ok(Some((value, origin))) = self.lend::<Hash>(address, key) {
            let mut hash = Edit { keyspace: self, key, address, value, origin, changed: false };
            names = hash.remove_expired(now, most);
            hash.changed_fields("hexpired", &names);
        }
        (self.expiry, self.touching, self.dirty) = (mode, touching, dirty);
        names
    }
}

impl<T: Collection> Edit<'_, T> {
    /// Reports a change under its notification's name.
    pub fn changed(&mut self, event: &'static str) {
        self.changed_as(Event { class: T::EVENTS, name: event });
    }

    /// The same for some fields of a hash.
    #[inline]
    pub fn changed_fields(&mut self, event: &'static str, names: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.changed(event);
        self.keyspace.journal.name_fields(names);
    }

    pub fn changed_as(&mut self, event: Event) {
        if !self.changed && self.origin == Origin::Nothing {
            self.keyspace.journal.record(self.keyspace.selected, self.key, Event::NEW);
        }
        self.changed = true;
        self.keyspace.changed(self.key, event);
    }

    /// Frees a value that was taken out of this one, off the engine's thread if that is slow.
    pub fn discard(&mut self, value: T) {
        if value.inline().is_none() {
            self.keyspace.discard(Entry::new(&[], value, None));
        }
    }

    /// Whether the key was there before this edit.
    pub fn existed(&self) -> bool {
        self.origin != Origin::Nothing
    }
}

impl<T: Collection> Drop for Edit<'_, T> {
    fn drop(&mut self) {
        let Self { key, address, origin, changed, .. } = *self;
        let (keyspace, value) = (&mut *self.keyspace, std::mem::take(&mut self.value));
        let (Origin::Inline(place) | Origin::Boxed(place)) = origin else {
            if changed && !value.is_void() {
                keyspace.store(address, Entry::new(key, value, None));
            }
            return;
        };
        let database = &mut keyspace.databases[keyspace.selected];
        let part = &mut database.parts[address.part];
        let Some(entry) = part.table.at_mut(place) else { return };
        if value.is_void() {
            database.census.add(T::KIND, entry.length());
            keyspace.journal.record(keyspace.selected, key, Event::DEL);
            keyspace.unlink(address, place);
            return;
        }
        match entry.object_mut().and_then(T::of_mut) {
            Some(boxed) => *boxed = value,
            None if changed => {
                let access = entry.access();
                *entry = Entry::new(key, value, entry.expires_at());
                entry.set_access(access);
            }
            None => {}
        }
        database.census.add(T::KIND, entry.length());
        if let Some(deadline) = entry.field_deadline() {
            database.size.with_expiring_fields += 1;
            part.note_deadline(address.hash, deadline);
        }
    }
}

impl<T: Collection> Deref for Edit<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Collection> DerefMut for Edit<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
