//! A tree in which each node has its own ACL, as ZooKeeper's does.

use rulecast_tests::Login;

use crate::{
    access::{assert_bad_login, assert_forbidden},
    instance::Instance,
    presence::{announce, comes_to_list},
    stage::{Stage, blocking, open, wait},
};

pub fn missing_parents_inherit_their_guard(stage: &Stage) {
    let center = stage.guarded();
    let store = |login| open(&format!("{}/a/b", center.url_as(login)));
    let instance = stage.instance(&format!("{}/a/b", center.url_as(Login::Reader)));
    instance.comes_to("find its key missing", Instance::misses_its_key);

    let rules = blocking("deep");
    wait(store(Login::Writer).swap(&stage.key, None, rules.as_bytes())).unwrap();
    instance.comes_to_block("deep");
    assert_eq!(center.read(&format!("a/b/{}", stage.key)), Some(rules));
    assert_bad_login(wait(store(Login::Anonymous).read(&stage.key)));
    assert_forbidden(wait(store(Login::Reader).swap(&stage.key.rollout(), None, b"{}")));
}

/// A member is not shown the other users' digests, so a node of its making would be its alone.
pub fn a_member_locks_nobody_out(stage: &Stage) {
    let center = stage.guarded();
    let (member, operator) = (center.url_as(Login::Member), center.store());
    let first = announce(stage, &member, "web-1", "first");
    comes_to_list(stage, &operator, &["first"]);
    let _second = announce(stage, &center.url(), "web-2", "second");
    comes_to_list(stage, &operator, &["first", "second"]);
    let _third = announce(stage, &member, "web-3", "third");
    first.send_replace("changed".into());
    comes_to_list(stage, &open(&center.url_as(Login::Reader)), &["changed", "second", "third"]);
    assert_forbidden(wait(open(&center.url_as(Login::Anonymous)).records(&stage.fleet)));

    let refusal = wait(open(&member).write(&stage.key, None, b"[]")).unwrap_err();
    assert!(refusal.to_string().contains("admin permission"), "{refusal}");
    let created = wait(operator.write(&stage.key, None, b"[]")).unwrap();
    wait(open(&member).write(&stage.key, Some(&created.version), b"[ ]")).unwrap();
}
