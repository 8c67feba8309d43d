//! Rollouts on each real store, with 20 real instances. A test is named `STORE::BEHAVIOUR`.

mod faults;
mod fleet;
mod java;
mod steps;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use rulecast_tests::Product;

use self::fleet::Fleet;

macro_rules! named {
    ($($test:path),+ $(,)?) => {
        [$((stringify!($test), $test as fn(&mut Fleet))),+]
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
    let mut trials = vec![Trial::test("java_loads_what_publish_wrote", || {
        java::loads_what_publish_wrote();
        Ok(())
    })];
    for (name, behaviour) in behaviours {
        trials.extend(Product::ALL.map(|product| {
            Trial::test(format!("{product}::{name}"), move || {
                behaviour(&mut Fleet::start(product));
                Ok(())
            })
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
