//! `rollout run` on each real store, with every instance in a process of its own. A test is named
//! `STORE::CASE`.

mod cases;
mod service;
mod shop;

use std::{process::ExitCode, sync::Arc};

use libtest_mimic::{Arguments, Trial};
use rulecast_tests::{Feature, Product};

use self::shop::Shop;

/// The tests mostly wait, so more of them run at once than there are cores.
const AT_ONCE: usize = 8;

macro_rules! named {
    ($($case:ident),+ $(,)?) => {
        [$((stringify!($case), cases::$case as fn(&mut Shop))),+]
    };
}

fn main() -> ExitCode {
    if service::run_if_asked() {
        return ExitCode::SUCCESS;
    }
    // These lean on how a store lists records, and on how it fails.
    let on_every_store = named![
        a_canary_leaves_a_killed_guard_and_the_same_command_resumes,
        a_canary_leaves_the_candidate_while_the_center_is_down,
        a_rolling_deploy_goes_through_and_a_crash_does_not,
        a_total_block_beside_a_busy_change_is_caught_in_the_shadow,
        the_figures_of_hundreds_of_resources_arrive,
    ];
    let on_the_first_four = named![
        time_with_the_center_down_or_the_canary_frozen_is_no_health,
        a_block_of_one_caller_is_harm_unless_it_is_meant,
        a_rule_with_no_calls_is_named_and_can_be_accepted,
        a_raised_limit_that_overloads_the_downstream_is_stopped,
        an_aborted_candidate_is_no_baseline,
        an_old_rollout_on_a_large_fleet_writes_next_to_nothing,
        a_shadow_s_figures_are_those_of_real_canaries,
        a_lost_key_hides_no_figures,
        a_mistyped_label_is_refused_and_a_step_that_adds_nobody_says_so,
    ];
    let cases = (on_every_store.map(|case| (case, true)).into_iter())
        .chain(on_the_first_four.map(|case| (case, false)));
    let centers = Product::ALL.map(|product| (product, Arc::default()));
    let mut trials = Vec::new();
    for (number, ((name, case), is_for_all)) in cases.enumerate() {
        let runs_on = |product: &Product| is_for_all || product.has(Feature::FirstRelease);
        for (product, center) in centers.iter().filter(|(product, _)| runs_on(product)) {
            let mut shop = Shop::new(*product, Arc::clone(center), format!("shop{number}"));
            trials.push(Trial::test(format!("{product}::{name}"), move || {
                case(&mut shop);
                Ok(())
            }));
        }
    }
    drop(centers);
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(AT_ONCE);
    libtest_mimic::run(&arguments, trials).exit_code()
}
