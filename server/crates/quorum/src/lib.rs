//! Who is primary, and who owns which slot. Messages and time go in, and messages and decisions come out, so the
//! simulator in `tests/` runs the same code as the server.

pub mod cluster;
pub mod sentinel;
