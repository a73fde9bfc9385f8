//! The Lua sandbox. It reaches the server only through [`Server`].

mod api;
mod convert;
mod declared;
mod libraries;
mod memory;
mod register;
mod run;
mod server;
mod stack;
mod tonumber;
mod vm;
mod words;

pub use api::sha1_hex;
pub use convert::write_reply;
pub use declared::{Declared, split_shebang, unexpected};
pub use register::{NAME_RULE, is_name};
pub use run::{Function, Kind, Run};
pub use server::{Server, lend, raise};
pub use vm::{Purpose, Vm};
