//! Each scenario gets a namespace of its own, and panics at the first thing that is wrong.

mod archive;
mod changes;
mod manners;
mod outages;

use crate::namespace::Namespace;

type Scenario = fn(&Namespace);

macro_rules! named {
    ($($scenario:path),* $(,)?) => { &[$((stringify!($scenario), $scenario)),*] };
}

pub const ALL: &[(&str, Scenario)] = named![
    manners::bad_manifests_are_refused_at_apply,
    archive::a_flushed_cluster_is_restored_to_the_moment_before,
    archive::the_bucket_alone_restores_a_deleted_deployment,
    changes::edits_take_effect_and_lose_nothing,
    manners::a_settled_deployment_is_left_alone_and_drift_is_repaired,
    outages::pods_come_back_with_the_operator_down,
    outages::data_outlives_its_resource_and_lost_data_is_not_replaced,
    manners::an_operator_for_one_namespace_needs_no_cluster_role,
];
