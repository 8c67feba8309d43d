//! Documents come, change and go on a healthy center.

use std::time::Duration;

use rulecast::{
    DataSource, JsonConverter, Layout,
    apollo::ApolloDataSource,
    consul::ConsulDataSource,
    control::{Control, Share, Target},
    etcd::EtcdDataSource,
    file::FileDataSource,
    nacos::NacosDataSource,
    redis::RedisDataSource,
    rule::{FlowRule, Kind, Rules},
    store::{Ability, Key, StoreError},
    zk::ZookeeperDataSource,
};
use rulecast_tests::{Feature, Product, eventually, wait_until};

use crate::{
    instance::{ENV, Instance},
    stage::{ALWAYS, Stage, blocking, open, wait},
};

pub fn abilities_are_as_declared(stage: &Stage) {
    use Ability::*;
    let (url, key) = (stage.center().url(), &stage.key);
    let store = stage.open(&url);
    let mut abilities = vec![List, Write, AtomicSwap, Presence];
    abilities.retain(|&ability| wait(store.can(ability)));
    assert_eq!(abilities, stage.abilities());
    assert_eq!(store.to_string(), stage.center().store().to_string());

    let lacks = |ability| (!abilities.contains(&ability)).then_some(StoreError::Lacks(ability));
    assert_eq!(wait(store.write(key, None, b"[]")).err(), lacks(Write));
    assert_eq!(wait(store.records(&stage.fleet)).err(), lacks(Presence));
    assert_eq!(wait(store.keys()).err(), lacks(List));
    assert_eq!(stage.center().read(key.as_str()).is_some(), abilities.contains(&Write));
}

pub fn first_load_and_updates(stage: &Stage) {
    let center = stage.center();
    stage.publish(center, "first");
    eventually("the write shows", || center.read(stage.key.as_str()).is_some());
    let instance = stage.instance(&center.url());
    assert!(instance.ready() && instance.blocks("first"), "set-up waits for the first load");

    for update in ["second", "third", "first"] {
        stage.publish_to(center, &instance, update);
    }
    assert!(!instance.blocks("third"));
    center.write(stage.key.as_str(), "[]");
    instance.comes_to("clear its rules", |instance| !instance.blocks(ALWAYS));
    assert_eq!(instance.disconnections(), 0);
}

pub fn late_creation(stage: &Stage) {
    let center = stage.center();
    let instance = stage.instance(&center.url());
    instance.comes_to("find its key missing", Instance::misses_its_key);
    assert!(instance.ready() && !instance.blocks(ALWAYS));
    assert_eq!(wait(stage.open(&center.url()).read(&stage.key)), Ok(None));
    stage.publish_to(center, &instance, "late");
}

pub fn delete_and_create_again(stage: &Stage) {
    let center = stage.center();
    let instance = stage.running(center, &center.url());
    for (before, after) in [("first", "first"), ("first", "second"), ("second", "third")] {
        center.delete(stage.key.as_str());
        instance.comes_to("find its key missing", Instance::misses_its_key);
        assert!(instance.blocks(before), "a deletion keeps the last good rules");
        stage.publish_to(center, &instance, after);
        instance.comes_to("find its key again", |instance| !instance.misses_its_key());
    }
    center.delete(stage.key.as_str());
    stage.publish_to(center, &instance, "at-once");
}

pub fn blank_and_malformed(stage: &Stage) {
    let center = stage.center();
    let instance = stage.running(center, &center.url());
    let half_valid = r#"[{"resource":"half","count":0},{"resource":"x","count":-1}]"#;
    let mut documents = vec!["\u{feff}", r#"[{"resource":"half","count":0},"#, half_valid];
    if stage.product.has(Feature::BlankValues) {
        documents.extend(["", " \r\n"]);
    }
    for document in documents {
        center.write(stage.key.as_str(), document);
        instance.comes_to("refuse the document", |instance| instance.refusal().is_some());
        assert!(instance.blocks("first") && !instance.blocks("half"), "{document:?}");
        stage.publish(center, "first");
        instance.comes_to("recover", |instance| instance.refusal().is_none());
    }
}

pub fn chinese_resource_names(stage: &Stage) {
    let center = stage.center();
    let instance = stage.running(center, &center.url());
    stage.publish_to(center, &instance, "创建订单");

    let (store, mut ours) = (center.store(), blocking("查询库存 + 100% 🚦"));
    let version = wait(store.read(&stage.key)).unwrap().unwrap().version;
    if !stage.product.has(Feature::Emoji) {
        let refusal = wait(store.write(&stage.key, Some(&version), ours.as_bytes())).unwrap_err();
        assert!(refusal.to_string().contains("JSON escape"), "{refusal}");
        ours = ours.replace('🚦', r"\ud83d\udea6");
    }
    wait(store.write(&stage.key, Some(&version), ours.as_bytes())).unwrap();
    instance.comes_to_block("查询库存 + 100% 🚦");
    assert_eq!(center.read(stage.key.as_str()), Some(ours));
}

/// Rulecast's own writes escape what a table of three-byte characters cannot hold.
pub fn a_rollout_with_emoji_is_aborted(stage: &Stage) {
    let center = stage.center();
    let instance = stage.running(center, &center.url());
    let control =
        Control::new(open(&center.url()), Layout::new(&stage.app, Some(ENV)).unwrap(), "🚒");
    stage.comes_to_list_one(center);
    let rules = |resource| Rules::from(vec![FlowRule::qps(resource, 0.0).build().unwrap()]);
    let apply = |plan: Result<_, _>| wait(control.apply(&plan.unwrap(), "🔥 broken")).unwrap();

    apply(wait(control.plan_publish(&rules("stable 🚦"))));
    instance.comes_to_block("stable 🚦");
    apply(wait(control.plan_start(&rules("canary 🐤"), &Target::share(Share::Percent(100.0)))));
    instance.comes_to_block("canary 🐤");
    apply(wait(control.plan_abort(Kind::Flow)));
    instance.comes_to_block("stable 🚦");
}

pub fn near_and_over_the_size_limit(stage: &Stage) {
    let center = stage.center();
    let (store, instance) = (center.store(), stage.running(center, &center.url()));
    let limit = store.size_limit().unwrap();
    // Each quote is escaped on the way to Nacos, which makes this the worst case there.
    let of_size = |size: usize| {
        let rules = blocking("large");
        format!("{rules}//{}", "\"".repeat(size - rules.len() - 2))
    };
    let write = |version, text: &str| wait(store.write(&stage.key, Some(version), text.as_bytes()));

    let first = wait(store.read(&stage.key)).unwrap().unwrap();
    let largest = write(&first.version, &of_size(limit)).unwrap();
    instance.comes_to_block("large");
    let refusal = write(&largest.version, &of_size(limit + 1)).map(drop);
    let over = match stage.product {
        Product::Apollo => StoreError::TooLong { length: limit + 1, limit },
        _ => StoreError::TooLarge { size: limit + 1, limit },
    };
    assert_eq!(refusal, Err(over));
    assert!(center.read(stage.key.as_str()) == Some(of_size(limit)), "the stored text differs");
    stage.publish_to(center, &instance, "small");
}

pub fn two_environments(stage: &Stage) {
    let center = stage.center();
    let prod = stage.running(center, &center.url());
    let test = Instance::start(&stage.url(&center.url()), &stage.app, "test", None);
    test.comes_to("find its key missing", Instance::misses_its_key);
    assert!(!test.blocks(ALWAYS), "one environment never falls back to another");

    center.write(&format!("{}-flow-test", stage.app), &blocking("in-test"));
    test.comes_to_block("in-test");
    assert!(prod.blocks("first"));
    stage.publish_to(center, &prod, "in-prod");
    assert!(test.blocks("in-test") && !test.blocks("in-prod"));
}

pub fn sentinel_style_constructor(stage: &Stage) {
    let (center, key) = (stage.center(), stage.key.as_str());
    center.write(key, "[1]");
    let (address, path) = (stage.url(&center.address()), format!("/rules/{key}"));
    let file = format!("{}/{key}.json", center.url().trim_start_matches("file:"));
    let builder = match stage.product {
        Product::Files => FileDataSource::builder(file, JsonConverter),
        Product::Nacos => NacosDataSource::builder(&address, key, JsonConverter),
        Product::Etcd => EtcdDataSource::builder(&address, &path, JsonConverter),
        Product::ZooKeeper => ZookeeperDataSource::builder(&address, &path, JsonConverter),
        Product::Redis => {
            RedisDataSource::builder(&address, &format!("rules:{key}"), JsonConverter)
        }
        Product::RedisSentinel | Product::RedisCluster => {
            RedisDataSource::builder(&center.url(), key, JsonConverter)
        }
        Product::Apollo => ApolloDataSource::builder(&stage.url(&center.url()), key, JsonConverter),
        Product::Consul => ConsulDataSource::builder(&address, &path, JsonConverter),
    };
    let source: DataSource<Vec<u8>> = builder.unwrap().state_dir(None).start().unwrap();
    let holds = |numbers: &[u8]| source.value().is_some_and(|value| *value == numbers);
    eventually("the first value", || holds(&[1]));
    center.write(key, "[2, 3]");
    eventually("the second value", || holds(&[2, 3]));
}

pub fn listing(stage: &Stage) {
    let center = stage.center();
    let instance = stage.running(center, &center.url());
    center.write(stage.key.history().as_str(), "{}");
    let store = center.store();
    stage.comes_to_list_one(center);

    let mut keys: Vec<Key> = wait(store.keys()).unwrap();
    keys.retain(|key| key.as_str().starts_with(&format!("{}-", stage.app)));
    keys.sort();
    assert_eq!(keys, [stage.key.clone(), stage.key.history()]);
    drop(instance);
}

pub fn all_keys_share_one_connection(stage: &Stage) {
    let center = stage.center();
    let proxy = center.proxy();
    let instance = stage.running(center, &proxy.url());
    stage.publish_to(center, &instance, "second");
    assert_eq!(wait_until(Duration::from_secs(1), || proxy.connections() != 1), None);
    drop(instance);
    eventually("the connection closes", || proxy.connections() == 0);
    assert_eq!(center.read(stage.key.as_str()), Some(blocking("second")));
}
