//! Every layer's commands, in one table.

use crate::{admin, node, session};
use russet_commands::table::{Family, Row, Signature, Table};
use std::sync::LazyLock;

/// A command's code, by how much of the server it can reach.
#[derive(Clone, Copy)]
pub enum Handler {
    Data(russet_commands::Handler),
    Session(session::Handler),
    SessionHost(session::HostHandler),
    Node(node::Handler),
    NodeHost(node::HostHandler),
    /// The table itself answers.
    Help,
}

struct Commands {
    table: Table,
    /// By the id of their rows.
    handlers: Vec<Handler>,
}

static COMMANDS: LazyLock<Commands> = LazyLock::new(|| {
    let mut all = Vec::new();
    all.extend(entries(russet_commands::data::FAMILIES, Handler::Data));
    all.extend(entries(session::commands::FAMILIES, Handler::Session));
    all.extend(entries(session::commands::HOST_FAMILIES, Handler::SessionHost));
    all.extend(entries(node::commands::FAMILIES, Handler::Node));
    all.extend(entries(node::commands::HOST_FAMILIES, Handler::NodeHost));
    all.extend(entries(admin::FAMILIES, Handler::Node));
    all.extend(entries(admin::HOST_FAMILIES, Handler::NodeHost));
    all.sort_by_key(|((_, signature), _)| signature.name);
    let (signatures, handlers): (Vec<_>, _) = all.into_iter().unzip();
    Commands { table: Table::new(&signatures), handlers }
});

/// Each command's group and signature, and its handler.
fn entries<H: Copy>(
    families: &'static [Family<H>],
    wrap: fn(H) -> Handler,
) -> impl Iterator<Item = ((&'static str, &'static Signature), Handler)> {
    families.iter().flat_map(move |(group, commands)| {
        commands.iter().map(move |command| ((*group, &command.signature), command.run.map_or(Handler::Help, wrap)))
    })
}

pub fn table() -> &'static Table {
    &COMMANDS.table
}

#[inline]
pub fn handler(row: &Row) -> Handler {
    COMMANDS.handlers[row.id]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_one_row_and_only_help_lacks_a_handler() {
        for row in table().all() {
            assert_eq!(table().named(row.name.as_bytes()).map(|found| found.id), Some(row.id), "{}", row.name);
            if matches!(handler(row), Handler::Help) {
                assert!(row.has_subcommands() || row.name.ends_with("|help"), "{}", row.name);
            }
        }
    }
}
