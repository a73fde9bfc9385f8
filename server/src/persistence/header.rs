//! What comes before a snapshot's keys.

use crate::{
    base::{
        allocator::used_memory,
        version::{REDIS_VERSION, VERSION},
    },
    core::Core,
    session::Sessions,
};
use russet_commands::values::file_format;
use russet_format::rdb::encode;
use russet_protocol::snapshot_field;

type Field = (&'static str, String);

/// For a snapshot of this instant. `slot_fields` say which slots the data is of.
pub fn snapshot_header(
    core: &mut Core,
    sessions: &Sessions,
    is_aof_base: bool,
    is_replica: bool,
    slot_fields: Vec<Field>,
) -> Vec<u8> {
    let sizes: Vec<_> = (0..core.db.database_count()).map(|db| core.db.size(db)).collect();
    let has_functions = sessions.libraries.sources().next().is_some();
    let (version, _) = file_format(&core.db, has_functions, core.settings.rdb_form);
    let mut header = Vec::new();
    encode::header(&mut header, version);
    for (name, value) in origin_fields(core, is_aof_base, is_replica).into_iter().chain(slot_fields) {
        encode::aux(&mut header, name, value);
    }
    for source in sessions.libraries.sources() {
        encode::function(&mut header, source);
    }
    for (db, size) in sizes.iter().enumerate().filter(|(_, size)| size.keys > 0) {
        encode::select_db(&mut header, db as u32);
        encode::resize_db(&mut header, size.keys as u64, size.expiring as u64);
    }
    header
}

fn origin_fields(core: &mut Core, is_aof_base: bool, is_replica: bool) -> Vec<Field> {
    // A replica's data is as of its primary's last mark, where there are marks.
    let time =
        if is_replica && core.log.time() > 0 { core.log.time() } else { core.log.claim_time(core.clock.unix_millis()) };
    let mut fields = vec![
        ("redis-ver", REDIS_VERSION.to_string()),
        ("redis-bits", usize::BITS.to_string()),
        ("ctime", core.clock.unix_seconds().to_string()),
        ("used-mem", used_memory().to_string()),
        ("aof-base", u8::from(is_aof_base).to_string()),
        ("russet-ver", VERSION.to_string()),
        (snapshot_field::TIME, time.to_string()),
    ];
    if core.log.is_active() {
        let position = core.log.position();
        let db = if is_replica { core.log.applied_db() } else { 0 };
        fields.extend([
            ("repl-stream-db", db.to_string()),
            ("repl-id", position.id.clone()),
            ("repl-offset", position.offset.to_string()),
            (snapshot_field::POSITION, position.to_string()),
        ]);
    }
    if core.settings.is_managed() {
        fields.push((snapshot_field::DEPLOYMENT, core.settings.deployment_id.clone()));
        fields.push((snapshot_field::SHARD, core.settings.shard_name.clone()));
    }
    fields
}
