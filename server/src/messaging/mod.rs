//! Messages that clients did not ask for one by one: Pub/Sub, keyspace notifications and cache invalidations.

mod changes;
mod channels;
mod tracking;

pub use channels::{Channels, Scope, Subscriptions};
pub use tracking::{Tracker, Tracking, TrackingMode};
