//! Who is primary, who owns which slot, and whether a node may serve. Messages and time go in, and messages and
//! decisions come out, so the simulator in `tests/` runs the same code as the server.

pub mod cluster;
pub mod lifecycle;
pub mod moves;
pub mod sentinel;
