//! What only Nacos has: namespaces, groups, betas, grants and a console.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpListener},
    slice, thread,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt};
use rulecast::{
    nacos::NacosStore,
    store::{Actor, Finding, Key, ReadStore, Store, StoreError},
};
use rulecast_tests::{Center, Login, Setup, TOKEN_LIFE, eventually, wait_until};

use crate::{
    access::{assert_bad_login, assert_forbidden},
    instance::Instance,
    presence::{announce, comes_to_list},
    stage::{Stage, blocking, open, wait},
};

pub fn namespaces_and_groups(stage: &Stage) {
    let center = stage.center();
    center.nacos().create_namespace("dev", "dev");
    let url = |rest: &str| format!("{}{rest}", center.url());
    let public = stage.running(center, &url("/public?group=SENTINEL_GROUP"));
    stage.publish_to(center, &public, "in-public");

    for (place, resource) in [("/dev", "in-dev"), ("?group=OTHER", "in-other")] {
        let (instance, store) = (stage.instance(&url(place)), open(&url(place)));
        instance.comes_to("find its key missing", Instance::misses_its_key);
        wait(store.write(&stage.key, None, blocking(resource).as_bytes())).unwrap();
        instance.comes_to_block(resource);
        assert_eq!(wait(store.keys()).unwrap(), std::slice::from_ref(&stage.key));

        drop(instance);
        let _record = announce(stage, &url(place), "web-1", resource);
        comes_to_list(stage, &store, &[resource]);
    }
    assert_eq!(center.read(stage.key.as_str()), Some(blocking("in-public")));
}

pub fn a_namespace_that_does_not_exist(stage: &Stage) {
    let center = stage.center();
    center.nacos().create_namespace("4f1c", "staging");
    let write = |id| wait(open(&format!("{}/{id}", center.url())).write(&stage.key, None, b"[]"));
    let refusal = write("staging").unwrap_err().to_string();
    assert!(
        refusal.contains(r#"4f1c (named "staging")"#) && refusal.contains("public"),
        "{refusal}"
    );
    write("4f1c").unwrap();
}

pub fn a_key_in_another_group_is_found(stage: &Stage) {
    let center = stage.center();
    let in_group = |group| open(&format!("{}?group={group}", center.url()));
    let key = |name| Key::new(&format!("{}-{name}", stage.key)).unwrap();
    let placed = [("spring", "DEFAULT_GROUP"), ("elsewhere", "LIMITS"), ("here", "SENTINEL_GROUP")];
    for (name, group) in placed.into_iter().chain([("here", "DEFAULT_GROUP")]) {
        wait(in_group(group).write(&key(name), None, b"[]")).unwrap();
    }
    let keys = ["spring", "elsewhere", "here", "nowhere"].map(key);
    let expected =
        placed.map(|(name, group)| Finding::InOtherGroup { key: key(name), group: group.into() });
    assert_eq!(wait(center.store().findings(&keys, None)), expected[..2]);
}

pub fn an_encrypted_data_id_is_refused(stage: &Stage) {
    let (store, key) =
        (stage.center().store(), Key::new(&format!("cipher-aes-{}", stage.key)).unwrap());
    for outcome in [wait(store.read(&key)).map(drop), wait(store.swap(&key, None, b"[]"))] {
        assert!(
            matches!(&outcome, Err(StoreError::Refused(why)) if why.contains("encrypts")),
            "{outcome:?}"
        );
    }
    assert_eq!(stage.center().read(key.as_str()), None);
}

pub fn a_record_recovers_from_being_taken_offline(stage: &Stage) {
    let (center, store) = (stage.center(), stage.center().store());
    let record = announce(stage, &center.url(), "web-1", "before");
    comes_to_list(stage, &store, &["before"]);
    center.nacos().toggle_an_instance(stage.fleet.as_str());
    // Nacos applies the change in the background.
    thread::sleep(Duration::from_secs(2));
    comes_to_list(stage, &store, &["before"]);
    record.send_replace("after".into());
    comes_to_list(stage, &store, &["after"]);
}

/// The gRPC port is the real one, and the HTTP port a proxy's that answers by itself.
pub fn a_proxys_answer_is_no_wrong_password(stage: &Stage) {
    let center = stage.guarded();
    for status in [301, 400, 429] {
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = proxy.local_addr().unwrap();
        let offset = i32::from(center.port(0)) + 1000 - i32::from(address.port());
        let url = center.url().replace(&center.address(), &address.to_string());
        let store = NacosStore::new(&format!("{url}?grpc_offset={offset}")).unwrap();
        thread::spawn(move || {
            for mut client in proxy.incoming().flatten().take(2) {
                let _ = client.read(&mut [0; 4096]);
                let _ = write!(client, "HTTP/1.1 {status} No\r\ncontent-length: 0\r\n\r\n");
            }
        });
        let error = wait(store.read(&stage.key)).unwrap_err();
        assert!(
            error.is_transient() && error.to_string().contains(&format!(" {status} ")),
            "{error}"
        );
    }
}

pub fn context_path(stage: &Stage) {
    let setup = Setup { auth: true, context: Some("/config"), ..Setup::default() };
    let center = Center::start_with(stage.product, setup);
    let _instance = stage.running(&center, &center.url());

    let store = open(&center.url().replace("/config", "/nacos"));
    let error = wait(store.read(&stage.key)).unwrap_err().to_string();
    assert!(error.contains("`context`"), "{error}");
}

pub fn only_the_shed_connection_is_lost(stage: &Stage) {
    let center = Center::start(stage.product);
    let stores = [(); 6].map(|()| center.store());
    let watch = |store: &Store| wait(store.watch(slice::from_ref(&stage.key))).unwrap();
    let mut watches: Vec<_> = stores.iter().map(watch).collect();
    let mut unbroken = || {
        watches.retain_mut(|changes| changes.next().now_or_never().is_none());
        watches.len()
    };
    center.nacos().shed_connections_down_to(5);
    eventually("a connection is shed", || unbroken() < 6);
    // Nacos waits 3 s for an answer, and then takes the next connection.
    assert_eq!(wait_until(Duration::from_secs(8), || unbroken() < 5), None);
}

pub fn a_beta_reaches_its_instance_alone(stage: &Stage) {
    let (center, key) = (stage.center(), &stage.key);
    let store = stage.open(&center.url());
    let at = |last| store.acting_as(Actor::Instance(Ipv4Addr::new(127, 0, 0, last).into()));
    let (chosen, other) = (at(7), at(8));
    let text = |store: &Store| wait(store.read(key)).unwrap().map(|stored| stored.bytes.to_vec());
    center.write(key.as_str(), "[1]");
    eventually("the write shows", || text(&store).is_some());
    assert_eq!(wait(store.findings(slice::from_ref(key), None)), []);

    let _watches = [&chosen, &other].map(|store| wait(store.watch(slice::from_ref(key))).unwrap());
    let listeners = center.nacos().listeners(key.as_str());
    assert!(listeners.contains("127.0.0.7") && listeners.contains("127.0.0.8"), "{listeners}");

    center.nacos().publish(key.as_str(), "[2]", &[("betaIps", "127.0.0.1,127.0.0.7")]);
    eventually("the beta shows", || text(&chosen).unwrap() == b"[2]");
    for unchosen in [&other, &store, &chosen.acting_as(Actor::Operator("operator"))] {
        assert_eq!(text(unchosen).unwrap(), b"[1]");
    }
    let beta = Finding::Beta { key: key.clone(), ips: "127.0.0.1,127.0.0.7".into() };
    assert_eq!(wait(store.findings(slice::from_ref(key), None)), [beta]);
}

pub fn a_write_keeps_the_description_and_names_its_author(stage: &Stage) {
    let (center, key) = (stage.guarded(), &stage.key);
    center.nacos().publish(key.as_str(), "[]", &[("desc", "下单的限流")]);
    let proxy = center.proxy();
    let store = open(&proxy.url());
    eventually("the write shows", || wait(store.read(key)).unwrap().is_some());
    for (name, recorded) in [("on-call", "on-call"), ("值班🔥", "值班")] {
        let seen = wait(store.read(key)).unwrap().unwrap().version;
        let (operator, rules) = (store.acting_as(Actor::Operator(name)), blocking(recorded));
        wait(operator.write(key, Some(&seen), rules.as_bytes())).unwrap();
        let expected = ("下单的限流".into(), recorded.into());
        assert_eq!(center.nacos().description_and_author(key.as_str()), expected);
        eventually("operators share the connection", || proxy.connections() == 1);
    }
}

/// Creates a user named after the stage's app, and gives its URL.
fn own_user(stage: &Stage) -> String {
    let center = stage.guarded();
    center.nacos().create_user((&stage.app, "own-secret"));
    center.url_as(Login::Anonymous).replace("//", &format!("//{}:own-secret@", stage.app))
}

pub fn a_changed_password(stage: &Stage) {
    let (center, url) = (stage.guarded(), own_user(stage));
    center.nacos().grant(&stage.app, "*:*", "rw");
    let (instance, store) = (stage.running(center, &url), stage.open(&url));
    wait(store.read(&stage.key)).unwrap();

    center.nacos().change_password(&stage.app, "another-secret");
    thread::sleep(TOKEN_LIFE + Duration::from_secs(1));
    assert_bad_login(wait(store.read(&stage.key)));
    assert_bad_login(wait(stage.open(&url.replace(&stage.app, "nobody")).read(&stage.key)));
    stage.publish(center, "second");
    instance.comes_to("notice", |instance| !instance.connected());
    assert!(instance.blocks("first"));

    center.nacos().change_password(&stage.app, "own-secret");
    instance.comes_to_block("second");
    assert_eq!(instance.rejections(), 0);
}

/// 2.2 checks a service in `public` against that name, which its console cannot grant.
pub fn a_missing_grant_is_named(stage: &Stage) {
    let (nacos, store) = (stage.guarded().nacos(), open(&own_user(stage)));
    let records = || wait(store.records(&stage.fleet));
    let grant = format!("public:SENTINEL_GROUP:naming/{}", stage.fleet);
    assert_forbidden(records());
    nacos.grant_exactly(&stage.app, ":*:*", "rw");
    if let Err(error) = records() {
        assert!(error.to_string().contains(&format!(" {grant},")), "{error}");
        nacos.grant_exactly(&stage.app, &grant, "r");
    }
    assert_eq!(records(), Ok(Vec::new()));
}

pub fn a_grant_for_one_data_id(stage: &Stage) {
    let (center, url) = (stage.guarded(), own_user(stage));
    center.nacos().grant(&stage.app, &format!("SENTINEL_GROUP:config/{}", stage.key), "r");
    stage.publish(center, "first");
    let store = stage.open(&url);
    for _ in 0..5 {
        assert_forbidden(wait(store.watch(slice::from_ref(&stage.key))).map(drop));
        assert_forbidden(wait(store.read(&stage.key.rollout())));
        eventually("a read works", || wait(store.read(&stage.key)).unwrap().is_some());
    }
    let instance = stage.instance(&url);
    instance.comes_to_block("first");
    stage.publish_to(center, &instance, "polled");
}
