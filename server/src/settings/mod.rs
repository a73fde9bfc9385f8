//! The server's settings: their table, the files that hold them, and what follows from them.

mod derived;
pub mod file;
mod inert;
pub mod kinds;
mod lookup;
mod process;
mod rewrite;
mod table;

pub use lookup::{all, named};
pub use rewrite::rewrite;
pub use table::{ClientCertificates, FailedWrites, Fsync, POLICY, Setting, Settings, Traits};
