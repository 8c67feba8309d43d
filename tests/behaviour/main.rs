//! What every store must do, on real servers. A test is named `STORE::TOPIC::BEHAVIOUR`.
//!
//! `cargo test -p rulecast-tests --test behaviour etcd::` runs one store.

mod access;
mod chaos;
mod child;
mod documents;
mod instance;
mod leaks;
mod outages;
mod particulars;
mod presence;
mod stage;
mod writes;

use std::{process::ExitCode, sync::Arc};

use libtest_mimic::{Arguments, Trial};
use rulecast_tests::{Product, is_official_nacos};

use self::stage::{SharedCenter, Stage};

/// The tests mostly wait, so more of them run at once than there are cores.
const AT_ONCE: usize = 6;

type Behaviour = (&'static str, fn(&Stage));

macro_rules! behaviours {
    ($($test:path),+ $(,)?) => {
        [$((stringify!($test), $test as fn(&Stage))),+]
    };
}

/// The slow ones come first, so that the run does not end on one.
fn behaviours_of(product: Product) -> Vec<Behaviour> {
    let mut all = Vec::from(behaviours![
        chaos::a_hundred_faults_amid_a_thousand_updates,
        outages::down_at_start,
        outages::kill_and_restart,
        outages::restored_backup,
        leaks::two_hundred_cycles_leave_nothing,
        documents::first_load_and_updates,
        documents::late_creation,
        documents::delete_and_create_again,
        documents::blank_and_malformed,
        documents::chinese_resource_names,
        documents::near_and_over_the_size_limit,
        documents::two_environments,
        documents::sentinel_style_constructor,
        documents::listing,
        writes::a_stale_version_is_a_conflict,
        writes::two_racing_writers,
        writes::a_later_write_never_has_a_lower_order,
        writes::history_texts_are_kept_but_not_listed,
        presence::records_follow_their_instances,
        presence::namesakes_keep_their_own_records,
        presence::a_dead_instance_disappears,
    ]);
    if Product::NETWORKED.contains(&product) {
        all.extend(behaviours![
            outages::a_connection_goes_silent,
            outages::a_silence_outlasts_the_session,
            outages::a_change_while_cut_off,
            outages::several_addresses,
            documents::all_keys_share_one_connection,
            access::credentials,
            access::tls_and_client_certificates,
        ]);
    }
    match product {
        Product::Files => {}
        Product::Nacos => all.extend(behaviours![particulars::namespaces_and_groups]),
        Product::Etcd => all.extend(behaviours![
            outages::each_of_three_nodes_is_lost,
            particulars::a_listing_of_several_pages,
        ]),
        Product::ZooKeeper => all.extend(behaviours![
            outages::each_of_three_nodes_is_lost,
            particulars::missing_parents_inherit_their_guard,
        ]),
    }
    // r-nacos has neither permissions, nor another context path, nor swaps.
    if product == Product::Nacos && is_official_nacos() {
        all.extend(behaviours![
            access::read_only_credentials,
            particulars::context_path,
            outages::each_of_three_nodes_is_lost,
            writes::two_racing_writers_on_a_cluster
        ]);
    } else if matches!(product, Product::Etcd | Product::ZooKeeper) {
        all.extend(behaviours![access::read_only_credentials]);
    }
    all
}

fn main() -> ExitCode {
    if child::run_if_asked() {
        return ExitCode::SUCCESS;
    }
    let mut trials = Vec::new();
    for product in Product::ALL {
        let shared = Arc::new(SharedCenter::default());
        for (rank, (name, behaviour)) in behaviours_of(product).into_iter().enumerate() {
            let stage = Stage::new(product, shared.clone(), format!("shop{rank}"));
            let run = move || {
                behaviour(&stage);
                Ok(())
            };
            trials.push((rank, Trial::test(format!("{product}::{name}"), run)));
        }
    }
    trials.sort_by_key(|(rank, _)| *rank);
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(AT_ONCE);
    libtest_mimic::run(&arguments, trials.into_iter().map(|(_, trial)| trial).collect()).exit_code()
}
