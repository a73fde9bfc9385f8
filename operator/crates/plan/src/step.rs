//! What a runtime can be told to do.

use russet_api::Deployment;
use russet_resp::SlotSet;

use crate::{NodeId, Task};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Make a fenced node its shard's first primary.
    Bootstrap {
        node: NodeId,
        slots: Option<SlotSet>,
    },
    /// Give a running server these values, and then make the plan's settings its config file.
    Configure {
        node: NodeId,
        changes: Vec<(String, String)>,
    },
    /// Replace an instance. Its volume stays.
    Restart {
        node: NodeId,
        why: String,
    },
    /// Make a cluster node forget one that was removed.
    Forget {
        node: NodeId,
        stranger: String,
    },
    /// A [`Task::Load`] gives each target these slots.
    StartJob {
        task: Task,
        targets: Vec<(NodeId, SlotSet)>,
    },
    DropJob,
}

impl Step {
    /// One word and a sentence, for events and logs. Settings' values are left out.
    pub fn describe(&self, deployment: &Deployment) -> (&'static str, String) {
        let name = |node: &NodeId| node.name(deployment);
        match self {
            Self::Bootstrap { node, .. } => ("Bootstrap", format!("make {} its shard's first primary", name(node))),
            Self::Configure { node, changes } => {
                let names: Vec<_> = changes.iter().map(|(name, _)| name.as_str()).collect();
                ("Configure", format!("set {} on {}", names.join(", "), name(node)))
            }
            Self::Restart { node, why } => ("Restart", format!("restart {}, as {why}", name(node))),
            Self::Forget { node, stranger } => ("Forget", format!("make {} forget node {stranger}", name(node))),
            Self::StartJob { task: Task::Pin(from), .. } => ("Restore", format!("read the archive {}", from.source)),
            Self::StartJob { task: Task::Load(from), .. } => ("Restore", format!("load the data from {}", from.source)),
            Self::DropJob => ("Restore", "remove the restore job".into()),
        }
    }
}
