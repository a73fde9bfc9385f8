//! Finding a setting by its name.

use super::{
    inert,
    table::{self, Setting},
};
use russet_commands::args::is;
use std::sync::LazyLock;

pub fn all() -> &'static [Setting] {
    static ALL: LazyLock<Vec<Setting>> =
        LazyLock::new(|| table::effective().into_iter().chain(inert::settings()).collect());
    &ALL
}

pub fn named(name: &[u8]) -> Option<&'static Setting> {
    all().iter().find(|setting| setting.names.iter().any(|known| is(name, known)))
}
