//! Removing what has expired: when a command meets it, and by a sweep over the expiry hints.

use super::{Address, Event, Expired, ExpiryMode, Keyspace, part::NEVER};
use crate::table::{Place, prefetch_item};

/// Fields that one visit removes from a hash, so that a huge one cannot stall the sweep.
const FIELDS_PER_VISIT: usize = 1000;
/// Entries that one call examines.
const STEP: usize = 2000;
/// Removing costs far more than examining, so a call also ends after this many.
const MOST_REMOVALS: usize = 200;

/// The next hint to look at.
#[derive(Default)]
pub struct Sweep {
    db: usize,
    part: usize,
    class: usize,
}

impl Keyspace {
    /// Deals with a stored key of which something is due. Returns its place if it is still there for commands.
    #[cold]
    pub(super) fn settle_expiry(&mut self, address: Address, key: &[u8], most_fields: usize) -> Option<Place> {
        let (place, entry) = self.part(address).table.find(address.hash, key)?;
        let key_is_due = self.is_due(entry.expires_at());
        if self.expiry != ExpiryMode::Remove {
            return (!key_is_due).then_some(place);
        }
        let db = self.selected;
        if key_is_due {
            self.stats.expired_keys += 1;
            self.drop_key(address, place, Event::EXPIRED);
            return None;
        }
        let fields = self.remove_expired_fields(address, key, most_fields);
        self.stats.expired_fields += fields.len() as u64;
        if !fields.is_empty() {
            self.journal.expired.push(Expired { db, key: key.to_vec(), fields });
        }
        self.part(address).table.find(address.hash, key).map(|(place, _)| place)
    }

    /// Removes a key by the keyspace's own decision.
    pub(super) fn drop_key(&mut self, address: Address, place: Place, event: Event) {
        if let Some(entry) = self.unlink(address, place) {
            self.journal.record(self.selected, entry.key(), event);
            self.journal.expired.push(Expired { db: self.selected, key: entry.key().to_vec(), fields: Vec::new() });
            self.discard(entry);
        }
    }

    /// Does a short piece of the sweep. Returns whether another is worth its time now: it is not once the sweep has
    /// reached its end, or when under 2% of what it examined had expired.
    pub fn expire_some(&mut self) -> bool {
        let (mut examined, mut removed) = (0, 0);
        while examined < STEP && removed < MOST_REMOVALS {
            let Some((db, part, class)) = self.next_due_hint() else { return false };
            let (seen, gone) = self.within(db, |keyspace| keyspace.expire_class(part, class));
            (examined, removed) = (examined + seen.max(gone).max(1), removed + gone);
        }
        removed * 50 >= examined
    }

    fn next_due_hint(&mut self) -> Option<(usize, usize, usize)> {
        let sweep = &mut self.sweep;
        while let Some(database) = self.databases.get(sweep.db).filter(|_| self.expiry == ExpiryMode::Remove) {
            let can_expire = database.size.expiring + database.size.with_expiring_fields > 0;
            while let Some(part) = database.parts.get(sweep.part).filter(|_| can_expire) {
                let hints = part.hints.get(sweep.class..).filter(|_| !part.is_hidden).unwrap_or_default();
                if let Some(ahead) = hints.iter().position(|hint| *hint < self.now) {
                    sweep.class += ahead + 1;
                    return Some((sweep.db, sweep.part, sweep.class - 1));
                }
                (sweep.part, sweep.class) = (sweep.part + 1, 0);
            }
            *sweep = Sweep { db: sweep.db + 1, part: 0, class: 0 };
        }
        *sweep = Sweep::default();
        None
    }

    /// Returns how many entries it examined, and how many keys and fields it removed.
    fn expire_class(&mut self, part: usize, class: usize) -> (usize, usize) {
        let part = &mut self.databases[self.selected].parts[part];
        let (mut due, mut next, mut examined) = (Vec::new(), NEVER, 0);
        part.hinted(class).for_each(prefetch_item);
        for entry in part.hinted(class) {
            examined += 1;
            match entry.next_deadline() {
                Some(deadline) if deadline < self.now => due.push(entry.key().to_vec()),
                deadline => next = next.min(deadline.unwrap_or(NEVER)),
            }
        }
        part.hints[class] = next;
        let before = self.stats.expired_keys + self.stats.expired_fields;
        for key in due {
            let address = self.address(&key);
            self.settle_expiry(address, &key, FIELDS_PER_VISIT);
            if let Some(deadline) = self.stored(&key).and_then(|survivor| survivor.next_deadline()) {
                self.part_mut(address).note_deadline(address.hash, deadline);
                if deadline < self.now {
                    self.sweep.class = class;
                }
            }
        }
        (examined, (self.stats.expired_keys + self.stats.expired_fields - before) as usize)
    }
}
