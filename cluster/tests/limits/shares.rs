//! With no backend, each instance enforces its share.

use std::{fs, sync::Arc, time::Instant};

use rulecast::{
    Builder, Call, Layout, Rulecast,
    control::{Accuracy, Control},
    open_store,
    rule::Kind,
    store::Key,
};
use rulecast_tests::{Center, Login, Product, Setup, eventually};

use crate::fleet::{Fleet, WINDOW, rule, rules, total, wait};

fn passes<'a>(instance: &Rulecast, call: impl Into<Call<'a>>, calls: u64) -> u64 {
    let call = call.into();
    (0..calls).filter(|_| instance.try_entry(call).is_ok()).count() as u64
}

fn each<'a>(fleet: &Fleet, call: impl Into<Call<'a>>) -> Vec<u64> {
    let call = call.into();
    fleet.instances.iter().map(|instance| passes(instance, call, 5000)).collect()
}

#[test]
fn a_total_is_divided_and_a_count_for_each_instance_is_not() {
    let hot = r#","paramIdx":0,"paramFlowItemList":[{"object":"vip","count":2}]"#;
    let threads = r#","grade":0"#;
    let flow = [
        total("all", 2, ""),
        rule("each", 2, threads, ""),
        total("threads", 8, threads),
        total("few", 1, threads),
    ];
    let fleet = Fleet::new(None)
        .with(Kind::Flow, &flow)
        .with(Kind::ParamFlow, &[total("hot", 1, hot)])
        .started(4);
    assert_eq!(each(&fleet, "all"), [2 * WINDOW / 4; 4]);
    assert_eq!(each(&fleet, Call::new("hot").args(&["ada".into()])), [WINDOW / 4; 4]);
    assert_eq!(each(&fleet, Call::new("hot").args(&["vip".into()])), [2 * WINDOW / 4; 4]);
    let in_flight =
        |name| (0..9).flat_map(|_| fleet.instances[0].entry(name)).collect::<Vec<_>>().len();
    assert_eq!(["each", "threads", "few"].map(in_flight), [2, 2, 1]);

    let status = fleet.comes_to_report(&[]);
    let limits: Vec<_> = status
        .limits
        .iter()
        .map(|limit| (limit.rule.resource(), limit.total, limit.accuracy))
        .collect();
    assert_eq!(limits[..2], [("all", 2.0, Accuracy::Shares), ("each", 8.0, Accuracy::Uncountable)]);
}

#[test]
fn shares_follow_the_fleet_and_outlive_its_teller() {
    let mut fleet = Fleet::new(None).with(Kind::Flow, &[total("a", 1, "")]).started(3);
    assert_eq!(each(&fleet, "a"), [WINDOW / 3; 3]);
    // A newcomer has its share from its first call.
    let newcomer = fleet.builder("web-9").start().unwrap();
    assert_eq!(passes(&newcomer, "a", 5000), WINDOW / 4);

    // The first instance has been the teller.
    fleet.instances = vec![fleet.instances.pop().unwrap(), newcomer];
    fleet.settle(2);
    assert_eq!(each(&fleet, "a"), [WINDOW / 2 - WINDOW / 3, WINDOW / 2 - WINDOW / 4]);
}

#[test]
fn a_start_during_an_outage_goes_by_the_last_known_size() {
    let (center, state) = (Center::start(Product::Etcd), tempfile::tempdir().unwrap());
    center.write("shop-flow-rules", &format!("[{}]", total("a", 1, "")));
    let start = |id: &str| {
        let builder = Rulecast::builder(&center.url(), "shop").instance(id);
        builder
            .state_dir(Some(state.path().into()))
            .first_load_timeout(std::time::Duration::from_secs(2))
            .start()
            .unwrap()
    };
    let instances = ["a", "b", "c"].map(start);
    let sizes = state.path().join("fleet-sizes");
    eventually("the size is known and saved", || {
        let mut saved = fs::read_dir(&sizes).into_iter().flatten().flatten();
        instances.iter().all(|one| one.cluster().instances == 3)
            && saved.any(|file| fs::read(file.path()).is_ok_and(|size| size == b"3"))
    });
    center.kill();
    assert_eq!(passes(&start("d"), "a", 5000), WINDOW / 3);
    assert_eq!(instances[0].cluster().instances, 3);
}

#[test]
fn of_many_instances_only_one_lists_the_fleet() {
    let fleet = Fleet::new(None).with(Kind::Flow, &[total("a", 1, "")]).started(12);
    let store = open_store(fleet.directory.path().to_str().unwrap()).unwrap();
    let tellers: Key = fleet.control.layout().fleet().headcounts();
    eventually("one teller is left", || wait(store.records(&tellers)).unwrap().len() == 1);

    // Nobody counts a fleet whose rules do not depend on its size.
    let fleet = Fleet::new(None).with(Kind::Flow, &[rule("a", 1, "", "")]).launched(2);
    let store = open_store(fleet.directory.path().to_str().unwrap()).unwrap();
    fleet.comes_to_report(&[]);
    assert_eq!(
        (wait(store.records(&tellers)).unwrap().len(), fleet.instances[1].cluster().instances),
        (0, 1)
    );
}

#[test]
fn an_instance_that_cannot_learn_the_size_says_so() {
    let fleet = Fleet::new(None).with(Kind::Flow, &[total("a", 1, "")]);
    let files = rulecast::file::FileStore::new(fleet.directory.path()).unwrap();
    let alone = Builder::on_read_only_store(Arc::new(files), "shop")
        .env("prod")
        .state_dir(None)
        .start()
        .unwrap();
    eventually("it knows that", || alone.cluster().lacks_size);
    assert_eq!(passes(&alone, "a", 5000), WINDOW);

    let unlisted = fleet.builder("web").join_fleet(false).start().unwrap();
    eventually("so does one of a fleet that lists nobody", || unlisted.cluster().lacks_size);
}

#[test]
fn a_backend_that_cannot_be_one_is_refused_at_the_start() {
    for (url, cause) in [
        ("localhost:6379", "expected redis://"),
        ("etcd://ada:hunter2@localhost", "expected redis://"),
        ("sentinel://ada:hunter2@localhost", "neither logins nor TLS"),
        ("sentinel://localhost:1,localhost:2", "name one"),
        ("sentinel://localhost/shop", "?namespace="),
    ] {
        let error = Fleet::new(Some(url.into())).builder("web").start().unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn an_instance_that_may_not_list_itself_lacks_the_size() {
    let redis = Center::start_with(Product::Redis, Setup { auth: true, ..Setup::default() });
    redis.write("shop-flow-rules", &format!("[{}]", total("a", 1, "")));
    let start = |login, id: &str| {
        Rulecast::builder(&redis.url_as(login), "shop")
            .instance(id)
            .state_dir(None)
            .start()
            .unwrap()
    };
    let reader = start(Login::Reader, "reader");
    eventually("an empty listing is no size", || reader.cluster().lacks_size);
    let control = Control::new(redis.store(), Layout::new("shop", None).unwrap(), "operator");
    assert_eq!(&*wait(control.status()).unwrap().problems[0].message.code, "nobody-listed");

    let writer = start(Login::Writer, "writer");
    eventually("it counts the one that is listed", || reader.cluster().instances == 2);
    assert!(reader.cluster().lacks_size && !writer.cluster().lacks_size);
}

#[test]
fn a_fleet_that_restarts_keeps_its_size_while_it_comes_back() {
    let (fleet, state) =
        (Fleet::new(None).with(Kind::Flow, &[total("a", 1, "")]), tempfile::tempdir().unwrap());
    let start =
        |id: &str| fleet.builder(id).state_dir(Some(state.path().join(id))).start().unwrap();
    let instances = ["a", "b", "c", "d"].map(start);
    eventually("the size is saved", || {
        let mut saved =
            fs::read_dir(state.path().join("a/fleet-sizes")).into_iter().flatten().flatten();
        saved.any(|file| fs::read(file.path()).is_ok_and(|size| size == b"4"))
    });
    drop(instances);
    eventually("all have left", || wait(fleet.control.status()).unwrap().instances.is_empty());

    let (began, first) = (Instant::now(), start("a"));
    eventually("it recalls the size", || first.cluster().instances == 4);
    eventually("it is alone after all", || first.cluster().instances == 1);
    assert!(began.elapsed().as_secs() >= 5);
}

#[test]
fn a_total_that_is_enforced_and_not_stored_is_unknown() {
    let fleet = Fleet::new(None).started(1);
    fleet.carry_out(fleet.control.plan_publish(&rules(Kind::Flow, &[total("a", 40, "")])));
    let fleet = fleet.with(Kind::Flow, &[total("a", 20, "")]);
    let status = || wait(fleet.control.status()).unwrap();
    eventually("the edit is in force", || fleet.instances[0].flow().rules()[0].count == 20.0);
    assert_eq!(fleet.comes_to_report(&[]).limits[0].total, 20.0);

    let file = fleet.directory.path().join("shop-flow-prod.json");
    for text in [Some("[{"), None] {
        text.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
        eventually("it is unknown", || status().unknown_limits() == [Kind::Flow]);
        assert!(status().limits.is_empty());
    }
}
