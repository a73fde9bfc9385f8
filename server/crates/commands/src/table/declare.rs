//! Declaring commands, beside their handlers.

use super::{flags::Flags, keys::KeySpec};

/// What can be known of a command without running it.
pub struct Signature {
    /// In lower case. A subcommand's is `config|get`.
    pub name: &'static str,
    /// The count of arguments with the name; when negative, the least count.
    pub arity: i32,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    /// For cluster clients: where to send it, and after `>` how to merge the replies.
    pub routing: &'static str,
}

/// The type of its handler says how much of the server a command can reach.
pub struct Command<Handler> {
    pub signature: Signature,
    /// `None` for a command that only holds subcommands, and for its HELP. The table answers both.
    pub run: Option<Handler>,
}

/// Commands, with their group in COMMAND DOCS.
pub type Family<Handler> = (&'static str, &'static [Command<Handler>]);

/// Declares a file's `COMMANDS`. The handlers' type comes first.
/// A row is: name, arity, `[flags]`, `[keys]`, optional routing, `=>` handler.
#[macro_export]
macro_rules! commands {
    (@handler) => { None };
    (@handler $run:expr) => { Some($run) };
    (
        $handler:ty:
        $($name:literal, $arity:literal, [$($flag:ident)*], [$($key:expr),*] $(, $routing:literal)? $(=> $run:expr)?;)*
    ) => {
        pub const COMMANDS: &[$crate::table::Command<$handler>] = &[$($crate::table::Command::<$handler> {
            signature: $crate::table::Signature {
                name: $name,
                arity: $arity,
                flags: $crate::table::Flags::empty()$(.union($crate::table::Flags::$flag))*.with_implied(),
                keys: &[$({ use $crate::table::keys::*; $key }),*],
                routing: concat!("" $(, $routing)?),
            },
            run: $crate::commands!(@handler $($run)?),
        }),*];
    };
}
pub(crate) use commands;
