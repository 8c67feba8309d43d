//! What only one store has.

use futures_util::{StreamExt, TryStreamExt, stream};
use rulecast_core::key::Key;
use rulecast_tests::{Center, Login, Setup};

use crate::{
    access::{assert_forbidden, guarded},
    instance::Instance,
    presence::{announce, comes_to_list},
    stage::{Stage, blocking, open, wait},
};

pub fn namespaces_and_groups(stage: &Stage) {
    let center = stage.center();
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

pub fn context_path(stage: &Stage) {
    let setup = Setup { auth: true, context: Some("/config"), ..Setup::default() };
    let center = Center::start_with(stage.product, setup);
    let _instance = stage.running(&center, &center.url());

    let store = open(&center.url().replace("/config", "/nacos"));
    let error = wait(store.read(&stage.key)).unwrap_err().to_string();
    assert!(error.contains("`context`"), "{error}");
}

pub fn a_listing_of_several_pages(stage: &Stage) {
    let store = open(&format!("etcd://{}/many", stage.center().address()));
    let keys: Vec<_> = (0..2100).map(|number| Key::new(&format!("{number:04}")).unwrap()).collect();
    let creations = stream::iter(&keys).map(|key| store.swap(key, None, b"[]"));
    wait(creations.buffer_unordered(50).try_collect::<()>()).unwrap();
    assert_eq!(wait(store.keys()).unwrap(), keys);
}

pub fn missing_parents_inherit_their_guard(stage: &Stage) {
    let center = guarded(stage);
    let store = |login| open(&format!("{}/a/b", center.url_as(login)));
    let instance = stage.instance(&format!("{}/a/b", center.url_as(Login::Reader)));
    instance.comes_to("find its key missing", Instance::misses_its_key);

    let rules = blocking("deep");
    wait(store(Login::Writer).swap(&stage.key, None, rules.as_bytes())).unwrap();
    instance.comes_to_block("deep");
    assert_eq!(center.read(&format!("a/b/{}", stage.key)), Some(rules));
    assert_forbidden(wait(store(Login::Anonymous).read(&stage.key)));
    assert_forbidden(wait(store(Login::Reader).swap(&stage.key.rollout(), None, b"{}")));
}
