//! Commands and rollouts on each real store, with real instances. A test is named `STORE::BEHAVIOUR`.

mod company;
mod faults;
mod fleet;
mod gateways;
mod java;
mod layers;
mod losses;
mod mse;
mod site;
mod steps;
mod switches;
mod tree;
mod unlisted;
mod upgrade;
mod writes;

use std::{process::ExitCode, sync::Arc};

use libtest_mimic::{Arguments, Trial};
use rulecast::store::Ability;
use rulecast_tests::{Feature, Product, is_real_apollo};

use self::{fleet::Fleet, site::Site};

/// The tests mostly wait, so more of them run at once than there are cores.
const AT_ONCE: usize = 4;

macro_rules! named {
    ($($test:path),+ $(,)?) => {
        [$((stringify!($test), $test as fn(&mut _))),+]
    };
}

fn main() -> ExitCode {
    let behaviours = named![
        steps::widening_keeps_the_canaries_and_promotion_makes_nobody_flap,
        steps::abort_and_rollback_restore_everyone,
        steps::a_shadow_counts_and_blocks_nothing,
        steps::the_guard_stops_a_bad_threshold_and_promotes_a_good_one,
        faults::a_direct_edit_wins,
        faults::a_canary_restarted_in_an_outage_is_a_canary,
        faults::one_of_two_racing_operators_gets_a_conflict,
        faults::a_killed_command_finishes_when_run_again,
    ];
    let once: [(_, fn()); _] = [
        ("java_loads_what_publish_wrote", java::loads_what_publish_wrote),
        ("nacos::mse::the_headers_are_javas", mse::the_headers_are_javas),
        ("nacos::mse::a_refused_key_is_named", mse::a_refused_key_is_named),
    ];
    let mut trials = Vec::from(once.map(|(name, test)| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    }));
    let followed_by_java =
        [Product::Redis, Product::Consul, Product::Apollo].into_iter().chain(Product::OTHER_FORMS);
    trials.extend(followed_by_java.map(|product| {
        Trial::test(format!("{product}::java::its_own_source_follows_each_write"), move || {
            java::its_own_source_follows_each_write(product);
            Ok(())
        })
    }));
    for (name, behaviour) in behaviours {
        trials.extend(Product::ALL.into_iter().chain(Product::OTHER_FORMS).map(|product| {
            Trial::test(format!("{product}::{name}"), move || {
                behaviour(&mut Fleet::start(product));
                Ok(())
            })
        }));
    }
    let on_a_shared_center = named![
        layers::an_apps_rule_replaces_one_with_its_role_and_the_rest_add_up,
        layers::later_layers_and_the_programs_rules_outrank_the_platforms,
        layers::a_shared_document_is_rolled_out_and_back_across_apps_with_equal_ids,
        layers::a_shadow_of_either_layer_runs_the_composed_rules,
        layers::a_lost_shared_key_is_known_from_the_instances_of_other_apps,
        layers::both_layers_outlast_a_restart_in_an_outage,
        layers::status_tells_the_layer_of_each_rule_and_the_layers_problems,
        gateways::an_app_limits_an_inherited_group_until_that_is_switched_off,
        losses::a_new_instance_runs_the_last_valid_version_in_the_history,
        losses::a_new_instance_is_not_ready_without_what_the_others_enforce,
        losses::restore_brings_back_what_a_wiped_center_had,
        losses::a_fallback_makes_only_its_own_kind_ready,
        losses::an_edited_snapshot_is_not_believed,
        losses::pods_on_one_volume_share_their_snapshots_whatever_the_servers,
        losses::status_shows_an_instance_that_cannot_write_its_snapshot,
        losses::javas_usual_name_for_hot_parameter_rules_is_read_and_written,
        losses::a_misspelt_environment_is_shown_the_key_that_exists,
        losses::default_ids_differ_on_one_host_and_last_over_a_restart,
        losses::restore_takes_no_stale_snapshot_for_what_the_fleet_enforces,
        tree::apply_writes_only_what_differs_and_instances_confirm_it,
        tree::apply_undoes_no_hotfix_unless_forced,
        tree::apply_leaves_a_rollout_and_its_promotion_alone,
        tree::a_first_apply_takes_a_key_over_unless_its_file_is_outdated,
        tree::a_hotfix_before_the_first_apply_outlasts_an_edit_of_another_rule,
        tree::apply_puts_a_lost_key_back_only_if_forced,
        tree::a_hotfix_outlasts_a_wipe_and_its_restore,
        tree::only_prune_clears_a_key,
        tree::export_and_then_apply_changes_nothing,
        tree::a_killed_apply_finishes_when_run_again,
        tree::racing_applies_lose_no_write,
        tree::the_overview_has_an_app_whose_only_key_is_deleted,
        switches::a_rule_that_is_off_is_counted_shown_recorded_and_left_as_it_is,
        switches::all_takes_inherited_rules_and_spares_authority_rules_unless_they_are_named,
        switches::a_pattern_is_switched_whole_or_for_one_resource,
        switches::a_switch_reaches_one_app_one_instance_or_every_heir_of_a_layer,
        switches::a_switch_is_in_the_snapshot_and_expires_with_the_center_down,
        switches::one_instance_is_switched_while_the_center_is_down,
        switches::operators_at_once_lose_no_switch,
        switches::a_lost_key_keeps_its_switches_until_a_command_mends_it,
        writes::a_second_rollback_writes_nothing,
        writes::the_first_version_can_be_undone_unless_it_was_only_found,
        writes::a_superseded_rollout_stays_so_when_its_base_comes_back,
        writes::a_start_that_is_run_again_finishes,
        writes::the_diff_over_a_lost_key_is_against_what_is_enforced,
        writes::another_kinds_key_is_never_overwritten,
        writes::an_owner_is_never_guessed_wrongly,
        writes::unknown_fields_are_kept_and_a_loss_of_comments_is_shown,
        writes::every_write_refuses_a_rule_that_would_load_as_something_else,
        writes::what_can_be_published_can_be_rolled_out_and_back,
        writes::the_history_says_who_took_each_step_and_why,
        writes::racing_publishers_lose_no_write,
    ];
    for product in Product::ALL {
        let center = Arc::default();
        let mut behaviours = on_a_shared_center.to_vec();
        if product.has(Feature::FirstRelease) {
            behaviours.extend(named![upgrade::released_instances_and_commands_work_beside_todays]);
        }
        if !product.abilities().contains(&Ability::Presence) {
            behaviours.extend(named![
                unlisted::a_rollout_goes_by_name_or_label_and_all_else_says_what_is_lacking
            ]);
        }
        if product == Product::Files {
            behaviours
                .extend(named![gateways::the_guards_shadow_stops_a_bad_change_of_either_kind]);
        }
        if product == Product::Etcd {
            behaviours
                .extend(named![losses::an_instance_is_listed_again_when_a_whole_prefix_is_deleted]);
        }
        for (number, (name, behaviour)) in behaviours.into_iter().enumerate() {
            let mut site = Site::new(product, Arc::clone(&center), format!("{product}{number}"));
            // The writers of a namespace wait for each other, and a stand-in starts at once.
            if product == Product::Apollo && !is_real_apollo() {
                site.alone();
            }
            trials.push(Trial::test(format!("{product}::{name}"), move || {
                behaviour(&mut site);
                Ok(())
            }));
        }
    }
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(AT_ONCE);
    libtest_mimic::run(&arguments, trials).exit_code()
}
