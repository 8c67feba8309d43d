//! What is particular to Consul.

use std::{fs, thread, time::Duration};

use futures_util::StreamExt;
use rulecast::{
    consul::ConsulStore,
    store::{StoreError, WriteStore},
};
use rulecast_tests::{Center, Login, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    access::assert_forbidden,
    impostor::{self, WEB_SERVER},
    instance::Instance,
    presence::{announce, comes_to_list},
    stage::{RUNTIME, Stage, assert_names, open, wait},
};

/// Less than the 30 s after which an instance reads everything again in any case.
const BEFORE_RECONCILING: Duration = Duration::from_secs(20);

/// No connection breaks, and the key's index goes down. That strands Java's data source.
pub fn a_snapshot_is_restored_on_a_running_server(stage: &Stage) {
    let center = Center::start(stage.product);
    let instance = stage.running(&center, &center.url());
    let snapshot = center.consul("GET snapshot", b"");
    (0..20).for_each(|number| stage.publish(&center, &format!("lost-{number}")));
    instance.comes_to_block("lost-19");

    center.consul("PUT snapshot", &snapshot);
    assert!(wait_until(BEFORE_RECONCILING, || instance.blocks("first")).is_some());
    stage.publish(&center, "after");
    assert!(wait_until(BEFORE_RECONCILING, || instance.blocks("after")).is_some());
}

/// Consul itself would take that for no write, and let a second writer win too.
pub fn writing_the_same_bytes_is_a_write(stage: &Stage) {
    let (store, key) = (stage.center().store(), &stage.key);
    let mut seen = wait(store.write(key, None, b"[]")).unwrap();
    for _ in 0..3 {
        let again = wait(store.write(key, Some(&seen.version), b"[]")).unwrap();
        assert!(wait(store.swap(key, Some(&seen.version), b"[1]")).unwrap_err().is_conflict());
        seen = again;
    }
}

/// Otherwise a fleet's requests would grow with the square of its size.
pub fn other_instances_and_apps_wake_nobody(stage: &Stage) {
    let center = stage.center();
    let proxy = center.proxy();
    stage.publish(center, "first");
    let store = open(&proxy.url());
    let changes = wait(store.watch(&[stage.key.clone(), stage.key.rollout()])).unwrap();
    let watching = RUNTIME.spawn(changes.count());
    let record = announce(stage, &center.url(), "web-1", "0");
    comes_to_list(stage, &center.store(), &["0"]);
    thread::sleep(Duration::from_secs(1));

    let before = proxy.sent().packets;
    for number in 1..=40 {
        record.send_replace(number.to_string());
        center.write(&format!("{}x-flow-prod", stage.app), &number.to_string());
        thread::sleep(Duration::from_millis(100));
    }
    let requests = proxy.sent().packets - before;
    assert!(requests <= 4, "{requests} requests");
    // One waits for the flow rules, one for the rollout, and two may be idle.
    assert!(proxy.connections() <= 4, "{} connections", proxy.connections());
    assert!(!watching.is_finished());
    watching.abort();
}

pub fn a_record_outlasts_its_session(stage: &Stage) {
    let center = Center::start(stage.product);
    let store = center.store();
    let _record = announce(stage, &center.url(), "web-1", "a");
    comes_to_list(stage, &store, &["a"]);
    let sessions: Value = serde_json::from_slice(&center.consul("GET session/list", b"")).unwrap();
    center.consul(&format!("PUT session/destroy/{}", sessions[0]["ID"].as_str().unwrap()), b"");
    center.write(&format!(".{}/imported", stage.fleet), "b");
    comes_to_list(stage, &store, &["a"]);
}

/// The session goes on through both, so its renewal alone would show nothing.
pub fn a_record_that_is_deleted_or_taken_back_is_written_again(stage: &Stage) {
    let center = Center::start(stage.product);
    let store = center.store();
    let record = announce(stage, &center.url(), "web-1", "old");
    comes_to_list(stage, &store, &["old"]);
    let snapshot = center.consul("GET snapshot", b"");
    record.send_replace("new".into());
    comes_to_list(stage, &store, &["new"]);

    center.consul("PUT snapshot", &snapshot);
    comes_to_list(stage, &store, &["new"]);
    center.consul("DELETE kv/rules/?recurse", b"");
    comes_to_list(stage, &store, &["new"]);
}

pub fn a_token_file_can_be_replaced(stage: &Stage) {
    let (center, directory) = (stage.guarded(), TempDir::new().unwrap());
    let file = directory.path().join("token");
    let url = format!("{}?token_file={}", center.url_as(Login::Anonymous), file.display());
    assert_names(wait(open(&url).read(&stage.key)), "cannot read the ACL token from");

    stage.publish(center, "first");
    fs::write(&file, Login::Wrong.token().unwrap()).unwrap();
    let instance = stage.instance(&url);
    instance.comes_to("say why", Instance::has_a_bad_login);
    fs::write(&file, format!("{}\n", Login::Writer.token().unwrap())).unwrap();
    instance.comes_to_block("first");
}

/// Consul answers a listing with only what the token may read.
pub fn what_may_not_be_read_is_not_taken_for_nothing(stage: &Stage) {
    let center = stage.guarded();
    let elsewhere = open(&center.url().replace("/rules", "/elsewhere"));
    assert_forbidden(wait(elsewhere.records(&stage.fleet)));
    assert_forbidden(wait(elsewhere.keys()));

    // The manual's policy for an instance lets it be listed, and write no rules.
    let rules = r#"
        key_prefix "rules/" { policy = "list" }
        key_prefix "rules/." { policy = "write" }
        session_prefix "" { policy = "write" }"#;
    let ask = |request, body: Value| center.consul(request, body.to_string().as_bytes());
    ask("PUT acl/policy", json!({"Name": stage.app, "Rules": rules}));
    let token = ask("PUT acl/token", json!({"Policies": [{"Name": stage.app}]}));
    let token: Value = serde_json::from_slice(&token).unwrap();
    let url = center.url_as(Login::Anonymous) + "?token=" + token["SecretID"].as_str().unwrap();
    let _record = announce(stage, &url, "web-1", "a");
    comes_to_list(stage, &open(&url), &["a"]);
    assert_forbidden(wait(open(&url).swap(&stage.key, None, b"[]")));

    let anonymous = open(&center.url_as(Login::Anonymous));
    assert_names(wait(anonymous.read(&stage.key)), "set CONSUL_HTTP_TOKEN");
}

pub fn each_mistake_is_named(stage: &Stage) {
    let (url, key) = (stage.center().url(), &stage.key);
    let read = |url: &str| wait(open(url).read(key));
    for answer in [WEB_SERVER, "-ERR unknown command\r\n", ""] {
        assert_names(read(&format!("consul://{}", impostor::answering(answer))), "check the port");
    }
    let echo = "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 14\r\n\r\ntoken: hunter2";
    let behind_a_proxy = format!("consul://{}?token=hunter2", impostor::answering(echo));
    assert_names(read(&behind_a_proxy), "502 Bad Gateway: token: ***");

    assert_eq!(read(&format!("{url}?dc=dc1")), Ok(None));
    assert_names(read(&format!("{url}?dc=nowhere")), "no such datacenter");

    // The server's own limit, as if it had been set lower than the default.
    let unchecked = ConsulStore::new(&url).unwrap();
    let refusal = wait(unchecked.swap(key, None, &vec![b' '; unchecked.size_limit() + 1]));
    assert!(matches!(&refusal, Err(StoreError::Refused(_))), "{refusal:?}");
    assert_names(refusal, "524288");
}
