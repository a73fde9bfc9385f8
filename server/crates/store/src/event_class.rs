/// The classes of `notify-keyspace-events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventClass {
    Generic,
    String,
    List,
    Set,
    Hash,
    SortedSet,
    Expired,
    Evicted,
    Stream,
    Module,
    Array,
    /// A read found no key. Nothing changed.
    Miss,
    /// A key was created. The change itself follows.
    New,
    /// A change that has no notification.
    Silent,
}
