//! What every store must do, on real servers. A test is named `STORE::TOPIC::BEHAVIOUR`.
//!
//! `cargo test -p rulecast-tests --test behaviour etcd::` runs one store.

mod access;
mod acls;
mod apollo;
mod apollo_writes;
mod chaos;
mod child;
mod consul;
mod documents;
mod impostor;
mod instance;
mod leaks;
mod nacos;
mod outages;
mod particulars;
mod presence;
mod redis;
mod redis_connections;
mod stage;
mod writes;

use std::{process::ExitCode, sync::Arc};

use libtest_mimic::{Arguments, Trial};
use rulecast::store::Ability::{self, *};
use rulecast_tests::{
    Feature::{self, *},
    Product,
};

use self::stage::{Centers, Stage};

/// The tests mostly wait, so more of them run at once than there are cores.
const AT_ONCE: usize = 6;

struct Behaviour {
    name: &'static str,
    run: fn(&Stage),
    /// What the store must be able to do.
    abilities: &'static [Ability],
    /// What its server and driver must offer.
    features: &'static [Feature],
}

macro_rules! behaviours {
    ($($test:path: $abilities:expr, $features:expr;)+) => {
        &[$(Behaviour {
            name: stringify!($test),
            run: $test,
            abilities: &$abilities,
            features: &$features,
        }),+]
    };
}

/// These take long, and a store's form has no bearing on them.
const ONCE_FOR_EACH_STORE: &[Behaviour] = behaviours! {
    chaos::a_hundred_faults_amid_a_thousand_updates: [], [];
};

/// These start a center for themselves. The slow ones come first, so that the run does not end on one.
const ON_THEIR_OWN_CENTER: &[Behaviour] = behaviours! {
    outages::down_at_start: [], [];
    outages::kill_and_restart: [], [];
    outages::restored_backup: [], [];
    outages::a_change_while_cut_off: [], [Network];
    outages::each_of_three_nodes_is_lost: [Presence], [Cluster];
    writes::two_racing_writers_on_a_cluster: [Write], [Cluster];
    access::tls_and_client_certificates: [List], [Tls];
    particulars::throttling_is_outlasted: [Write], [Throttling];
    particulars::an_outdated_server_is_named: [], [OutdatedRelease];
    nacos::context_path: [], [NacosAdministration];
    nacos::only_the_shed_connection_is_lost: [], [NacosAdministration, Throttling];
    redis::instances_follow_a_failover: [], [Failover];
    redis_connections::a_new_one_finds_the_successor_of_a_hung_or_dead_master: [], [Failover];
    redis::a_replaced_master_is_left_at_once: [], [Sentinels];
    redis::a_key_is_followed_to_another_master: [], [Slots];
    redis::a_flush_loses_no_rules_and_no_record: [], [RedisCommands, Network];
    redis::each_mistake_is_named: [], [RedisCommands, Network];
    redis_connections::scripts_run_with_a_login_over_tls: [], [RedisCommands];
    consul::a_snapshot_is_restored_on_a_running_server: [], [ConsulApi];
    consul::a_record_outlasts_its_session: [], [ConsulApi];
    consul::a_record_that_is_deleted_or_taken_back_is_written_again: [], [ConsulApi];
    apollo::the_server_hides_a_release_behind_a_higher_id: [], [ApolloApi];
};

/// These share their centers, and run through a read-only URL too if they need no more.
const ON_SHARED_CENTERS: &[Behaviour] = behaviours! {
    leaks::instances_leave_nothing: [], [];
    leaks::stores_leave_nothing: [Presence], [];
    leaks::abandoned_dials_leave_nothing: [], [Network];
    outages::a_connection_goes_silent: [], [Network];
    outages::a_silence_outlasts_the_session: [Presence], [Network];
    outages::several_addresses: [], [Network];
    access::expired_tokens_are_renewed: [List, Write, Presence], [Logins, Network];
    access::refused_credentials: [], [Logins];
    access::variables_log_in_and_no_log_shows_them: [], [Logins];
    access::logins_are_paced: [], [CostlyLogins, Network];
    access::no_file_or_status_holds_a_secret: [Presence], [Logins];
    access::read_only_credentials: [Write, Presence], [ReadOnlyUsers];
    documents::abilities_are_as_declared: [], [];
    documents::first_load_and_updates: [], [];
    documents::late_creation: [], [];
    documents::delete_and_create_again: [], [];
    documents::blank_and_malformed: [], [];
    documents::chinese_resource_names: [Write], [];
    documents::a_rollout_with_emoji_is_aborted: [Write], [];
    documents::near_and_over_the_size_limit: [Write], [];
    documents::two_environments: [], [];
    documents::sentinel_style_constructor: [], [];
    documents::listing: [List, Write], [];
    documents::all_keys_share_one_connection: [], [Multiplexing];
    writes::a_stale_version_is_a_conflict: [Write], [];
    writes::two_racing_writers: [Write], [];
    writes::two_racing_creators: [Write], [];
    writes::a_later_write_never_has_a_lower_order: [Write], [WriteOrder];
    writes::history_texts_are_kept_but_not_listed: [List, Write], [];
    presence::records_follow_their_instances: [Presence], [];
    presence::namesakes_keep_their_own_records: [Presence], [];
    presence::a_dead_instance_disappears: [Presence], [];
    particulars::a_listing_of_several_pages: [List, Write], [PagedListing];
    acls::missing_parents_inherit_their_guard: [Write], [NodeAcls];
    acls::a_member_locks_nobody_out: [Write, Presence], [NodeAcls];
    nacos::namespaces_and_groups: [List, Write, Presence], [NacosApi];
    nacos::a_namespace_that_does_not_exist: [Write], [NacosApi];
    nacos::a_key_in_another_group_is_found: [Write], [NacosApi];
    nacos::an_encrypted_data_id_is_refused: [Write], [NacosApi];
    nacos::a_record_recovers_from_being_taken_offline: [Presence], [NacosApi];
    nacos::a_proxys_answer_is_no_wrong_password: [], [NacosApi, Logins];
    nacos::a_beta_reaches_its_instance_alone: [], [NacosAdministration];
    nacos::a_write_keeps_the_description_and_names_its_author: [Write], [NacosAdministration];
    nacos::a_changed_password: [], [NacosAdministration];
    nacos::a_missing_grant_is_named: [Presence], [NacosAdministration];
    nacos::a_grant_for_one_data_id: [], [NacosAdministration];
    redis::a_writer_that_does_not_publish_is_noticed: [Write], [RedisCommands];
    redis::either_tracking_or_the_channel_or_neither_may_be_allowed: [Write], [RedisCommands, Network];
    redis::a_message_is_only_a_hint: [Write], [RedisCommands, Network];
    redis::a_write_publishes_exactly_the_document: [Write], [RedisCommands];
    redis::a_user_who_may_not_publish_writes_nothing: [Write], [RedisCommands, Network];
    redis::prefixes_and_databases_keep_keys_apart: [List, Write], [RedisCommands];
    redis::sentinels_and_replicas_are_told_from_masters: [Write], [Sentinels];
    consul::writing_the_same_bytes_is_a_write: [Write], [ConsulApi];
    consul::other_instances_and_apps_wake_nobody: [Presence], [ConsulApi];
    consul::a_token_file_can_be_replaced: [Presence], [ConsulApi];
    consul::what_may_not_be_read_is_not_taken_for_nothing: [List, Presence], [ConsulApi];
    consul::each_mistake_is_named: [Write], [ConsulApi];
    apollo::a_mistyped_cluster_does_not_get_the_defaults_rules: [Write], [ApolloApi];
    apollo::a_gray_release_is_followed_and_shown: [Write], [ApolloApi];
    apollo::json_and_yaml_namespaces_are_read: [Write], [ApolloApi];
    apollo::a_meta_server_leads_to_a_config_service: [Write], [ApolloApi];
    apollo::variables_say_everything_and_nothing_shows_a_secret: [Write], [ApolloApi];
    apollo::each_mistake_is_named: [Write], [ApolloApi];
    apollo::a_wrong_clock_is_named: [Write], [ApolloApi];
    apollo::the_server_has_its_traps: [Write], [ApolloApi];
    apollo_writes::another_persons_draft_is_never_released: [Write], [ApolloApi];
    apollo_writes::a_draft_that_slips_into_the_release_is_taken_back: [Write], [ApolloApi];
    apollo_writes::a_person_who_publishes_meanwhile_wins: [Write], [ApolloApi];
    apollo_writes::a_killed_writers_draft_is_taken_back: [Write], [ApolloApi];
    apollo_writes::a_write_that_is_cut_off_or_dropped_leaves_no_draft: [Write], [ApolloApi];
    apollo_writes::a_tokens_rate_limit_is_outlasted: [Write], [ApolloApi];
    apollo_writes::many_creators_leave_one_sound_item: [Write], [ApolloApi];
    apollo_writes::the_portal_of_another_environment_is_not_written: [Write], [ApolloApi];
    apollo_writes::a_file_is_written_whole_and_stays_the_first_item: [Write], [ApolloApi];
    apollo_writes::a_document_of_the_limit_has_a_history_and_rollouts: [Write], [ApolloApi];
};

fn main() -> ExitCode {
    if child::run_if_asked() {
        return ExitCode::SUCCESS;
    }
    let products = Product::ALL.into_iter().chain(Product::OTHER_FORMS);
    let shared_by: Vec<_> = products.map(|product| (product, Arc::<Centers>::default())).collect();
    let plain_forms = &shared_by[..Product::ALL.len()];
    let runs = [
        (ONCE_FOR_EACH_STORE, plain_forms, false),
        (ON_THEIR_OWN_CENTER, &shared_by, false),
        (ON_SHARED_CENTERS, &shared_by, false),
        (ON_SHARED_CENTERS, plain_forms, true),
    ];
    let runs = runs.into_iter().flat_map(|(behaviours, products, read_only)| {
        behaviours.iter().map(move |behaviour| (behaviour, products, read_only))
    });
    let mut trials = Vec::new();
    for (rank, (behaviour, products, read_only)) in runs.enumerate() {
        for (product, centers) in products {
            let mut stage = Stage::new(*product, centers.clone(), format!("shop{rank}"));
            stage.read_only = read_only;
            if behaviour.abilities.iter().all(|ability| stage.abilities().contains(ability))
                && behaviour.features.iter().all(|&feature| product.has(feature))
            {
                let url = if read_only { "read_only::" } else { "" };
                trials.push(Trial::test(
                    format!("{product}::{url}{}", behaviour.name),
                    move || {
                        (behaviour.run)(&stage);
                        Ok(())
                    },
                ));
            }
        }
    }
    // Each center ends with the last test that could use it.
    drop(shared_by);
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(AT_ONCE);
    libtest_mimic::run(&arguments, trials).exit_code()
}
