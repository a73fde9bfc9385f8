//! What a snapshot may hold for this server to take it. A replica checks this before it drops its own data.

use crate::{base::counted, settings::Settings};
use anyhow::bail;
use russet_commands::args::excerpt;
use russet_format::rdb::{Item, MODULE_AUX};
use russet_protocol::snapshot_field;

pub struct Intake {
    databases: usize,
    /// The deployment to which the data must belong, if it says.
    deployment: Option<String>,
    drops_module_data: bool,
}

impl Intake {
    /// With `is_outside`, the data is meant to come from another deployment.
    pub fn new(settings: &Settings, is_outside: bool) -> Self {
        Self {
            databases: settings.database_count(),
            deployment: (settings.is_managed() && !is_outside).then(|| settings.deployment_id.clone()),
            drops_module_data: settings.drops_module_data,
        }
    }

    #[inline]
    pub fn check(&self, item: &Item) -> anyhow::Result<()> {
        match (item, &self.deployment) {
            (Item::Key { db, .. }, _) if *db as usize >= self.databases => {
                bail!("the data has keys in database {db}, and this server has {}", counted(self.databases, "database"))
            }
            (Item::Aux { name, value }, _) if **name == *MODULE_AUX && !self.drops_module_data => bail!(
                "the module type {} has data beside the keys, such as an index definition, which Russet cannot keep; \
                 remove that at the source, or set drop-module-data to yes",
                excerpt(value)
            ),
            (Item::Aux { name, value }, Some(ours))
                if **name == *snapshot_field::DEPLOYMENT.as_bytes() && **value != *ours.as_bytes() =>
            {
                bail!("it belongs to deployment {}, and this node to {ours}", excerpt(value))
            }
            _ => Ok(()),
        }
    }
}
