//! Each scenario gets a namespace of its own, and panics at the first thing that is wrong.

mod access;
mod archive;
mod backlog;
mod campaign;
mod changes;
mod converting;
mod endpoint;
mod installing;
mod jobs;
mod manual;
mod mirrors;
mod monitoring;
mod moving_in;
mod network;
mod outages;
mod past;
mod platform;
mod rollouts;
mod scaling;
mod security;
mod spread;
mod standby;
mod steadiness;
mod strain;
mod turns;
mod upgrade;
mod validation;
mod zones;

use crate::namespace::Namespace;

pub type Scenario = fn(&Namespace);

/// With about the seconds that it takes on two cores, in an unoptimised build.
pub type Listed = (&'static str, Scenario, u32);

macro_rules! listed {
    ($($seconds:literal $scenario:path),* $(,)?) => { &[$((stringify!($scenario), $scenario, $seconds)),*] };
}

const ALL: &[Listed] = listed![
    10 access::outside_clients_are_sent_to_each_pod_s_service,
    110 archive::a_flushed_cluster_is_restored_to_the_moment_before,
    110 archive::the_bucket_alone_restores_a_deleted_deployment,
    140 backlog::a_replica_cut_off_for_30_s_resyncs_partially_with_auto_and_fully_with_1_mb,
    90 campaign::faults_are_survived,
    20 changes::a_bad_setting_or_user_stops_no_pod_from_starting,
    40 changes::edits_take_effect_and_lose_nothing,
    60 changes::volumes_are_replaced_and_pods_resized_under_writes,
    20 changes::volumes_grow_with_no_restart_though_the_operator_dies,
    50 converting::a_sentinel_deployment_comes_between_and_its_predecessor_is_deleted_early,
    60 converting::a_standalone_becomes_a_cluster_of_three_shards_under_writes,
    100 endpoint::plain_clients_outlive_a_node_and_its_pods_are_replaced_unaided,
    80 endpoint::the_proxy_s_client_sees_no_error_through_scaling_and_an_upgrade,
    30 installing::an_operator_for_one_namespace_needs_no_cluster_role,
    50 installing::uninstalling_leaves_the_data_and_the_plain_manifest_takes_it_up,
    30 jobs::a_restore_in_place_is_not_run_twice,
    70 jobs::a_restore_in_place_is_tried_again_and_names_its_conflicts,
    60 jobs::refused_and_foreign_jobs_hold_nothing_else_up,
    200 manual::every_example_runs,
    90 manual::the_readme_s_commands_work,
    80 mirrors::a_mirror_has_its_own_health_and_restores_a_deleted_deployment,
    40 monitoring::every_query_of_the_dashboard_and_the_alerts_finds_series,
    40 moving_in::a_stock_cluster_of_three_shards_moves_into_four_under_writes,
    50 network::a_dns_outage_causes_no_failover_and_holds_none_up,
    40 network::a_full_server_is_copied_over_a_slow_link_within_its_memory_limit,
    60 outages::a_namespace_goes_with_s3_down_its_keys_gone_and_no_operator,
    30 outages::an_operator_that_cannot_renew_its_lease_stops_and_the_other_leads,
    20 outages::data_outlives_its_resource_and_lost_data_is_not_replaced,
    30 outages::pods_come_back_with_the_operator_down,
    150 past::a_bad_deploy_is_found_and_reverted_from_outside,
    20 platform::openshift_assigns_the_group_and_whole_names_need_no_search_list,
    40 rollouts::a_cluster_is_upgraded_and_drained,
    30 rollouts::a_sentinel_deployment_is_upgraded_drained_and_failed_over,
    30 rollouts::a_slow_load_restarts_nothing_and_holds_back_the_primary_s_eviction,
    30 rollouts::a_standalone_is_upgraded,
    50 scaling::a_new_cluster_is_ready_soon_after_its_last_pod_starts,
    60 scaling::three_shards_go_to_five_and_back_with_the_operator_killed,
    50 security::passwords_users_and_certificates_rotate,
    100 security::tls_is_added_and_removed_under_writes,
    150 spread::pods_that_piled_up_are_spread_again_under_writes,
    110 standby::a_standby_keeps_up_and_is_promoted_when_its_source_is_gone,
    60 steadiness::a_settled_deployment_is_left_alone_and_drift_is_repaired,
    10 steadiness::applying_it_again_and_again_with_other_labels_changes_nothing,
    260 strain::slow_commands_snapshots_and_a_starved_cpu_cause_no_failover,
    400 upgrade::all_three_kinds_go_from_the_last_release_to_this_build_under_writes,
    20 validation::bad_manifests_are_refused_at_apply,
    190 zones::a_cluster_on_three_zones_outlives_a_mistake_each_node_and_its_namespace,
    40 zones::a_lost_majority_is_named_and_a_failover_can_be_forced,
];

/// Those with one of the words in their names, or all of them for the word `all`. With no word, the commit chooses.
pub fn chosen_by(words: &[String], commit: impl FnOnce() -> u64) -> Vec<Listed> {
    if words.is_empty() {
        let mut turns = turns::of(ALL);
        return turns.swap_remove((commit() % turns.len() as u64) as usize);
    }
    let is_chosen = |name: &str| words.iter().any(|word| word == "all" || name.contains(word));
    ALL.iter().copied().filter(|(name, ..)| is_chosen(name)).collect()
}
