//! What is particular to Redis.

use std::{slice, time::Duration};

use futures_util::{
    StreamExt,
    future::{join, join_all},
};
use rulecast::store::{Key, Store, StoreError};
use rulecast_tests::{Center, Login, Product, Setup, eventually, wait_until};
use tokio::time::timeout;

use crate::{
    impostor::{self, WEB_SERVER},
    instance::Instance,
    presence::{announce, comes_to_list},
    stage::{Stage, assert_names, blocking, open, wait},
};

/// Less than the 30 s after which an instance reads everything again in any case.
const BEFORE_RECONCILING: Duration = Duration::from_secs(20);

fn name(key: &Key) -> String {
    format!("rules:{key}")
}

/// Has the master of `key` run a command.
fn run(center: &Center, key: &Key, words: &[&str]) {
    center.command(center.master_of(key.as_str()), words);
}

/// Replaces whatever `key` holds.
fn write(store: &Store, key: &Key, text: &str) -> Result<(), StoreError> {
    let seen = wait(store.read(key))?.map(|stored| stored.version);
    wait(store.write(key, seen.as_ref(), text.as_bytes())).map(drop)
}

/// The URL of a new user, who is like the writer but for the rules of `except`.
fn user(stage: &Stage, except: &str) -> String {
    let (center, user) = (stage.guarded(), &stage.app);
    let rules = format!("ACL SETUSER {user} reset on >secret ~* &* +@all {except}");
    center.command(0, &rules.split(' ').collect::<Vec<_>>());
    center.url_as(Login::Anonymous).replace("://", &format!("://{user}:secret@"))
}

/// The server tells of it. A poll would report that any key may have changed.
pub fn a_writer_that_does_not_publish_is_noticed(stage: &Stage) {
    let (center, key) = (stage.center(), &stage.key);
    let store = center.store();
    let mut changes = wait(store.watch(slice::from_ref(key))).unwrap();
    for words in [&["SET", &name(key), "[]"][..], &["DEL", &name(key)], &["SET", &name(key), ""]] {
        run(center, key, words);
        let change = wait(async { timeout(BEFORE_RECONCILING, changes.next()).await });
        let change = format!("{:?}", change.unwrap().unwrap().unwrap());
        assert_eq!(change, format!("Key({key:?})"));
        wait(store.read(key)).unwrap();
    }
}

pub fn either_tracking_or_the_channel_or_neither_may_be_allowed(stage: &Stage) {
    let (center, key) = (stage.guarded(), &stage.key);
    for except in ["resetchannels", "-client", "-client -subscribe"] {
        let instance = stage.running(center, &user(stage, except));
        run(center, key, &["SET", &name(key), &blocking("unannounced")]);
        assert!(wait_until(BEFORE_RECONCILING, || instance.blocks("unannounced")).is_some());
        assert_eq!(instance.disconnections(), 0, "{except}");
    }
}

pub fn a_message_is_only_a_hint(stage: &Stage) {
    let (center, key) = (stage.guarded(), &stage.key);
    let store = open(&user(stage, "-client"));
    let mut changes = wait(store.watch(slice::from_ref(key))).unwrap();
    let instance = stage.running(center, &center.url());
    let mut next = || format!("{:?}", wait(changes.next()).unwrap().unwrap());
    while next() == "Any" {}

    run(center, key, &["PUBLISH", &name(key), &blocking("only-a-message")]);
    while next() != format!("Key({key:?})") {}
    assert_eq!(wait_until(Duration::from_secs(1), || instance.blocks("only-a-message")), None);
    assert!(instance.blocks("first"));
}

pub fn a_write_publishes_exactly_the_document(stage: &Stage) {
    let (center, key) = (stage.center(), &stage.key);
    let client = redis::Client::open(format!("redis://{}", center.address())).unwrap();
    let mut connection = client.get_connection().unwrap();
    let mut channel = connection.as_pubsub();
    channel.set_read_timeout(Some(BEFORE_RECONCILING)).unwrap();
    channel.subscribe(name(key)).unwrap();

    let store = center.store();
    for text in [blocking("订单"), "[]".into()] {
        write(&store, &key.rollout(), "no rules").unwrap();
        write(&store, key, &text).unwrap();
        assert!(wait(store.swap(key, None, b"lost the race")).unwrap_err().is_conflict());
        assert_eq!(channel.get_message().unwrap().get_payload::<String>().unwrap(), text);
    }
}

/// Java's instances would never hear of such a write.
pub fn a_user_who_may_not_publish_writes_nothing(stage: &Stage) {
    stage.publish(stage.guarded(), "first");
    let refusal = write(&open(&user(stage, "resetchannels")), &stage.key, "[]").unwrap_err();
    assert!(matches!(refusal, StoreError::Forbidden(_)), "{refusal}");
    assert_eq!(stage.guarded().read(stage.key.as_str()), Some(blocking("first")));
}

pub fn prefixes_and_databases_keep_keys_apart(stage: &Stage) {
    let center = stage.center();
    let at = |prefix: &str| center.url().replace("prefix=rules:", &format!("prefix={prefix}"));
    let app = &stage.app;
    let mut urls =
        vec![at(&format!("{app}*")), at(&format!("{app}[a]")), at(&format!("{{{app}}}"))];
    if stage.product != Product::RedisCluster {
        urls.push(urls[0].replace("/?", "/3?"));
    }
    let keys = |url: usize| (0..20).map(move |n| Key::new(&format!("{url}-{n:02}")).unwrap());
    for (number, url) in urls.iter().enumerate() {
        let store = open(url);
        keys(number).for_each(|key| write(&store, &key, "[]").unwrap());
    }
    for (number, url) in urls.iter().enumerate() {
        assert_eq!(wait(open(url).keys()).unwrap(), keys(number).collect::<Vec<_>>(), "{url}");
    }
}

pub fn each_mistake_is_named(stage: &Stage) {
    let (center, key) = (Center::start(stage.product), &stage.key);
    let (url, store) = (center.url(), center.store());
    let read = |url: &str| wait(open(url).read(key));
    for (answer, cause) in [(WEB_SERVER, "check the port"), ("", "check the port")] {
        assert_names(read(&format!("redis://{}", impostor::answering(answer))), cause);
    }
    let outdated = "-ERR unknown command `HELLO`, with args beginning with: `3`\r\n";
    assert_names(read(&format!("redis://{}", impostor::answering(outdated))), "Redis 6");
    assert_names(read(&url.replace("/?", "/99?")), "DB index");
    assert_names(read(&format!("{url}&master=main")), "is no sentinel");

    let configure = |name, value| center.command(0, &["CONFIG", "SET", name, value]);
    configure("maxmemory", "1");
    assert_names(write(&store, key, "[]"), "out of memory");
    configure("maxmemory", "0");
    configure("proto-max-bulk-len", "1mb");
    assert_names(write(&store, key, &" ".repeat(2 << 20)), "proto-max-bulk-len");
    run(&center, key, &["HSET", &name(key), "field", "value"]);
    assert_names(read(&url), &format!("{}: the key holds another type", name(key)));
    assert_names(read(&url.replace("redis://", "rediss://")), "TLS");
    center.command(0, &["ACL", "SETUSER", "narrow", "on", ">secret", "~other", "+@all"]);
    assert_names(read(&url.replace("://", "://narrow:secret@")), &format!("for {}", name(key)));
    for batch in 0..50 {
        let fill = format!("for n = 1, 20000 do redis.call('SET', '{batch}:' .. n, '') end");
        run(&center, key, &["EVAL", &fill, "0"]);
    }
    assert_names(wait(store.keys()), "too many to list");
}

pub fn sentinels_and_replicas_are_told_from_masters(stage: &Stage) {
    let (center, key) = (stage.center(), &stage.key);
    let read = |url: &str| wait(open(url).read(key));
    assert_names(read(&center.url().replace("&master=main", "")), "add ?master=NAME");
    assert_names(read(&center.url().replace("=main", "=mian")), "no master named mian");

    let [master, replica] = [0, 1].map(|node| format!("127.0.0.1:{}", center.port(node)));
    let direct = |servers: &str| format!("redis://{servers}?prefix=rules:");
    let instance = stage.running(center, &direct(&replica));
    assert_names(write(&open(&direct(&replica)), key, "[]"), "is a replica");
    for resource in ["second", "third", "fourth"] {
        write(&open(&direct(&format!("{replica},{master}"))), key, &blocking(resource)).unwrap();
        instance.comes_to_block(resource);
    }

    let login = stage.guarded().url().replace("sentinel-secret", "mistyped");
    assert_names(read(&login), "sentinel_password");
}

pub fn a_flush_loses_no_rules_and_no_record(stage: &Stage) {
    let center = Center::start(stage.product);
    let (instance, store) = (stage.running(&center, &center.url()), center.store());
    let other_fleet = Stage::new(stage.product, Default::default(), "other".into());
    let _record = announce(&other_fleet, &center.url(), "web-1", "unchanging");
    comes_to_list(&other_fleet, &store, &["unchanging"]);

    center.command(0, &["FLUSHALL"]);
    instance.comes_to("find its key missing", Instance::misses_its_key);
    assert!(instance.blocks("first"));
    comes_to_list(&other_fleet, &store, &["unchanging"]);
}

/// First the master hangs, and then its successor dies.
pub fn instances_follow_a_failover(stage: &Stage) {
    let center = Center::start_with(stage.product, Setup { failover: true, ..Setup::default() });
    let (instance, store) = (stage.running(&center, &center.url()), center.store());
    let faults = [("hung", Center::pause_node as fn(&_, _)), ("dead", Center::kill_node)];
    for (resource, fail) in faults {
        let master = center.master_of(stage.key.as_str());
        fail(&center, master);
        eventually("a new master", || center.master_of(stage.key.as_str()) != master);
        eventually("a write", || write(&store, &stage.key, &blocking(resource)).is_ok());
        assert!(wait_until(BEFORE_RECONCILING, || instance.blocks(resource)).is_some());
        eventually("one record", || wait(store.records(&stage.fleet)).is_ok_and(|r| r.len() == 1));
        center.kill_node(master);
        center.restart();
    }
}

/// The old master goes on serving for seconds, and what it is given then is lost.
pub fn a_replaced_master_is_left_at_once(stage: &Stage) {
    let center = Center::start_with(stage.product, Setup { failover: true, ..Setup::default() });
    let instance = stage.running(&center, &center.url());
    let direct =
        open(&format!("redis://{},127.0.0.1:{}?prefix=rules:", center.address(), center.port(1)));
    write(&direct, &stage.key, &blocking("first")).unwrap();
    center.command(2, &["SENTINEL", "FAILOVER", "main"]);
    instance.comes_to("leave the old master", |instance| instance.disconnections() > 0);
    stage.publish_to(&center, &instance, "second");
    assert_eq!(center.master_of(""), 1);

    // With no sentinel to tell it, a store moves on when its master refuses a write.
    center.command(0, &["REPLICAOF", "127.0.0.1", &center.port(1).to_string()]);
    eventually("a write", || write(&direct, &stage.key, &blocking("third")).is_ok());
    instance.comes_to_block("third");
}

pub fn a_key_is_followed_to_another_master(stage: &Stage) {
    let (center, key) = (Center::start(stage.product), &stage.key);
    let (instance, store) = (stage.running(&center, &center.url()), center.store());
    write(&store, key, &blocking("stamped")).unwrap();
    let from = center.master_of(key.as_str());
    let to = (from + 1) % 3;
    let ask = |node, words: &str| center.command(node, &words.split(' ').collect::<Vec<_>>());
    let text = |value| redis::from_redis_value::<String>(value).unwrap();
    let slot = text(ask(from, &format!("CLUSTER KEYSLOT {}", name(key))));
    let [from_id, to_id] = [from, to].map(|node| text(ask(node, "CLUSTER MYID")));

    ask(to, &format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    ask(from, &format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    let names = ask(from, &format!("CLUSTER GETKEYSINSLOT {slot} 10"));
    let names = redis::from_redis_value::<Vec<String>>(names).unwrap().join(" ");
    ask(from, &format!("MIGRATE 127.0.0.1 {}  0 5000 KEYS {names}", center.port(to)));
    // Each is sent on to the new master, where it must not get in the way of another.
    let watched = [key.clone(), stage.fleet.clone()];
    let reads = join_all((0..50).map(|_| store.read(key)));
    let (reads, watches) = wait(join(reads, join_all((0..10).map(|_| store.watch(&watched)))));
    assert_eq!(watches.into_iter().find_map(Result::err), None);
    for moving in reads {
        let moving = moving.unwrap().expect("a key that is moving is not missing");
        assert!(moving.version.order().is_some());
    }
    for node in [to, from] {
        ask(node, &format!("CLUSTER SETSLOT {slot} NODE {to_id}"));
    }

    write(&store, key, &blocking("moved")).unwrap();
    assert!(wait_until(BEFORE_RECONCILING, || instance.blocks("moved")).is_some());
    assert_eq!(center.master_of(key.as_str()), to);
}
