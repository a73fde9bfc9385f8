//! A command's flags and its ACL categories, which share one set because several are both.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u64 {
        const WRITE = 1 << 0;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const ASKING = 1 << 11;
        const FAST = 1 << 12;
        const NO_AUTH = 1 << 13;
        const NO_MANDATORY_KEYS = 1 << 14;
        const NO_MULTI = 1 << 15;
        const ALLOW_BUSY = 1 << 16;
        /// It can add to the write log without being a write, so a write pause holds it.
        const MAY_REPLICATE = 1 << 17;
        /// Inside MULTI it runs at once.
        const UNQUEUED = 1 << 18;
        /// A RESP2 subscriber may send it.
        const SUBSCRIBER = 1 << 19;

        const KEYSPACE = 1 << 32;
        const SET = 1 << 33;
        const SORTED_SET = 1 << 34;
        const LIST = 1 << 35;
        const HASH = 1 << 36;
        const STRING = 1 << 37;
        const BITMAP = 1 << 38;
        const HYPERLOGLOG = 1 << 39;
        const GEO = 1 << 40;
        const STREAM = 1 << 41;
        const SLOW = 1 << 42;
        const DANGEROUS = 1 << 43;
        const CONNECTION = 1 << 44;
        const TRANSACTION = 1 << 45;
        const SCRIPTING = 1 << 46;
        const READ = 1 << 47;
        const BLOOM = 1 << 48;
        const ARRAY = 1 << 49;
        const JSON = 1 << 50;
    }
}

/// The flags that COMMAND shows.
const SHOWN: Flags = Flags::from_bits_retain(Flags::MAY_REPLICATE.bits() - 1);

pub const CATEGORIES: [(&str, Flags); 24] = [
    ("keyspace", Flags::KEYSPACE),
    ("read", Flags::READ),
    ("write", Flags::WRITE),
    ("set", Flags::SET),
    ("sortedset", Flags::SORTED_SET),
    ("list", Flags::LIST),
    ("hash", Flags::HASH),
    ("string", Flags::STRING),
    ("array", Flags::ARRAY),
    ("bitmap", Flags::BITMAP),
    ("hyperloglog", Flags::HYPERLOGLOG),
    ("geo", Flags::GEO),
    ("stream", Flags::STREAM),
    ("pubsub", Flags::PUBSUB),
    ("admin", Flags::ADMIN),
    ("fast", Flags::FAST),
    ("slow", Flags::SLOW),
    ("blocking", Flags::BLOCKING),
    ("dangerous", Flags::DANGEROUS),
    ("connection", Flags::CONNECTION),
    ("transaction", Flags::TRANSACTION),
    ("scripting", Flags::SCRIPTING),
    ("bloom", Flags::BLOOM),
    ("json", Flags::JSON),
];

impl Flags {
    /// Adds the categories that follow from flags.
    pub const fn with_implied(mut self) -> Self {
        if self.contains(Self::READONLY) && !self.contains(Self::SCRIPTING) {
            self = self.union(Self::READ);
        }
        if self.contains(Self::ADMIN) {
            self = self.union(Self::DANGEROUS);
        }
        if self.contains(Self::FAST) { self } else { self.union(Self::SLOW) }
    }

    /// A read, or a script, which may turn out to be one.
    pub fn may_read(self) -> bool {
        self.contains(Self::READONLY) || self.contains(Self::MAY_REPLICATE | Self::SCRIPTING)
    }

    pub fn category(name: &[u8]) -> Option<Self> {
        CATEGORIES.iter().find(|(known, _)| crate::args::is(name, known)).map(|(_, category)| *category)
    }

    pub fn names(self) -> Vec<String> {
        (self & SHOWN).iter_names().map(|(name, _)| name.to_lowercase()).collect()
    }

    pub fn categories(self) -> impl Iterator<Item = &'static str> {
        CATEGORIES.into_iter().filter(move |(_, category)| self.contains(*category)).map(|(name, _)| name)
    }
}
