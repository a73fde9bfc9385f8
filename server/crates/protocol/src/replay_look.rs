//! The replies with which a replay shows its data on the way.

use russet_resp::{Frame, Reply};

/// One item of the reply to `REPLAY PEEK`.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredValue {
    pub db: u32,
    pub expires_at: Option<u64>,
    /// As DUMP gives it.
    pub payload: Vec<u8>,
}

/// The reply to `REPLAY SCAN`, which is null after the last database.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyPage {
    pub db: u32,
    /// 0 once that database has no more.
    pub cursor: u64,
    pub keys: Vec<Vec<u8>>,
}

impl StoredValue {
    pub fn write(&self, reply: &mut Reply) {
        reply.array(3);
        reply.integer(self.db.into());
        reply.integer(self.expires_at.map_or(-1, |time| time.try_into().unwrap_or(i64::MAX)));
        reply.bulk(&self.payload);
    }

    pub fn read(item: &Frame) -> Option<Self> {
        let [db, expiry, payload] = item.as_items()? else { return None };
        Some(Self {
            db: db.as_integer()?.try_into().ok()?,
            expires_at: expiry.as_integer()?.try_into().ok(),
            payload: payload.as_bytes()?.into(),
        })
    }
}

impl KeyPage {
    pub fn write(&self, reply: &mut Reply) {
        reply.array(3);
        reply.integer(self.db.into());
        reply.bulk(self.cursor.to_string());
        reply.bulks(&self.keys);
    }

    pub fn read(reply: &Frame) -> Option<Self> {
        let [db, cursor, keys] = reply.as_items()? else { return None };
        Some(Self {
            db: db.as_integer()?.try_into().ok()?,
            cursor: cursor.as_str()?.parse().ok()?,
            keys: keys.as_items()?.iter().map(|key| key.as_bytes().map(Vec::from)).collect::<Option<_>>()?,
        })
    }
}
