//! What is particular to Apollo, as a reader meets it. Each test has a namespace of its own.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use rulecast::{
    DataSource, JsonConverter, Layout, Rulecast,
    apollo::ApolloDataSource,
    control::Control,
    rule::Kind,
    status::Provenance,
    store::{Key, StoreError},
};
use rulecast_tests::{ApolloApi, Center, eventually};
use tempfile::TempDir;

use crate::{
    child, impostor,
    instance::{ENV, Instance},
    stage::{ALWAYS, Stage, assert_names, blocking, open, wait},
};

pub fn namespace(stage: &Stage) -> ApolloApi {
    stage.center().apollo().create_namespace(&stage.app)
}

pub fn control(stage: &Stage, store: rulecast::store::Store) -> Control {
    Control::new(store, Layout::new(&stage.app, Some(ENV)).unwrap(), "operator")
}

pub fn a_mistyped_cluster_does_not_get_the_defaults_rules(stage: &Stage) {
    let (default, key) = (namespace(stage), stage.key.as_str());
    default.publish(key, &blocking("of-default"));
    let (name, typo) = (format!("east-{}", stage.app), default.in_cluster("eats"));
    let east = default.create_cluster(&name);
    default.start_gray(key, &blocking("of-gray"), &[], &["canary"]);

    // A cluster with no release is served the default's too, and so is one in a gray release.
    for url in [typo.url(), east.url(), format!("{}&label=canary", typo.url())] {
        let store = open(&url);
        assert_names(wait(store.read(&stage.key)), "has no cluster");
        assert!(wait(store.write(&stage.key, None, b"[]")).is_err());
    }
    assert!(east.released().is_empty() && east.drafts().is_empty());
    let instance = stage.instance(&east.url());
    instance.comes_to("say why", |instance| instance.describe().contains(&name));
    assert!(!instance.ready() && !instance.blocks(ALWAYS));

    east.publish(key, &blocking("of-east"));
    instance.comes_to_block("of-east");
    let store = open(&east.url());
    let version = wait(store.read(&stage.key)).unwrap().unwrap().version;
    wait(store.write(&stage.key, Some(&version), blocking("written").as_bytes())).unwrap();
    instance.comes_to_block("written");
    assert_eq!(default.released()[key], blocking("of-default"));
}

pub fn a_gray_release_is_followed_and_shown(stage: &Stage) {
    let (apollo, key, fleet) = (namespace(stage), stage.key.as_str(), TempDir::new().unwrap());
    let presence = fleet.path().to_str().unwrap();
    apollo.publish(key, &blocking("main"));
    let start = |id: &str, ip: [u8; 4], options: &str| {
        let builder = Rulecast::builder(&format!("{}{options}", apollo.url()), &stage.app).env(ENV);
        builder.instance(id).ip(ip.into()).presence(presence).state_dir(None).start().unwrap()
    };
    let instances = [
        start("by-address", [192, 0, 2, 1], ""),
        start("by-label", [192, 0, 2, 2], "&label=canary"),
        start("plain", [192, 0, 2, 3], ""),
    ];
    let come_to_run = |expected: [(&str, Provenance); 3]| {
        for (instance, (resource, from)) in instances.iter().zip(expected) {
            eventually(resource, || {
                let running =
                    instance.status().of(&instance.layout().document(Kind::Flow)).cloned();
                running.and_then(|flow| flow.choice.running).is_some_and(|rules| rules.from == from)
                    && instance.entry(resource).is_err()
            });
        }
    };
    let control = control(stage, open(&apollo.url()).with_presence_in(&open(presence)).unwrap());
    let problems = || {
        let problems = wait(control.status()).unwrap().problems.into_iter();
        problems
            .map(|problem| format!("{} {:?}", problem.message.code, problem.instances))
            .collect::<Vec<_>>()
    };
    let (main, gray) = (("main", Provenance::Center), ("gray", Provenance::Gray));

    let branch = apollo.start_gray(key, &blocking("gray"), &["192.0.2.1"], &["canary"]);
    come_to_run([gray, gray, main]);
    eventually("status shows it", || {
        problems() == [r#"on-gray-release ["by-address", "by-label"]"#, "gray []"]
    });
    apollo.end_gray(&branch);
    come_to_run([main; 3]);
    eventually("status is clear", || problems().is_empty());

    // An operator reads and replaces the main release, even when everyone is served the gray one.
    apollo.start_gray(key, &blocking("gray"), &["*"], &[]);
    come_to_run([gray; 3]);
    let stored = wait(control.get(Kind::Flow)).unwrap().unwrap();
    assert_eq!(stored.text, blocking("main"));
    let cleared = rulecast::rule::Rules::empty(Kind::Flow);
    wait(control.apply(&wait(control.plan_publish(&cleared)).unwrap(), "")).unwrap();
    assert_eq!(apollo.released()[key].trim(), "[]");
}

pub fn json_and_yaml_namespaces_are_read(stage: &Stage) {
    let create =
        |format| stage.center().apollo().create_namespace(&format!("{}.{format}", stage.app));
    let (json, yaml, key) = (create("json"), create("yaml"), &stage.key);
    json.publish("content", &format!(r#"{{"{key}": {}}}"#, blocking("a-structure")));
    stage.instance(&json.url()).comes_to_block("a-structure");

    yaml.publish("content", &format!("other: 1\n{key}: '{}'", blocking("a-string")));
    let instance = stage.instance(&yaml.url());
    instance.comes_to_block("a-string");
    yaml.publish("content", "password: [hunter2");
    instance.comes_to("refuse the file", |instance| instance.refusal().is_some());
    assert!(instance.blocks("a-string") && !instance.describe().contains("hunter2"));
    yaml.publish("content", &format!("{key}:\n  - resource: a-list\n    count: 0"));
    instance.comes_to_block("a-list");
    assert_names(wait(open(&yaml.url()).write(key, None, b"[]")), "--key KIND=content");

    json.publish("content", "[1, 2]");
    let builder = ApolloDataSource::builder(&json.url(), "content", JsonConverter).unwrap();
    let whole: DataSource<Vec<u8>> = builder.state_dir(None).start().unwrap();
    eventually("the whole file", || whole.value().is_some_and(|value| *value == [1, 2]));
    let status = wait(control(stage, open(&json.url())).status()).unwrap();
    assert!(status.problems[0].message.text.ends_with("but content does"), "{status:?}");
}

pub fn a_meta_server_leads_to_a_config_service(stage: &Stage) {
    let (apollo, center) = (namespace(stage), stage.center());
    apollo.publish(stage.key.as_str(), &blocking("found"));
    let (dead, silent, live) = (center.proxy(), center.proxy(), center.proxy());
    dead.refuse();
    silent.silence();
    let listed = [&dead, &silent, &live]
        .map(|proxy| format!(r#"{{"homepageUrl":"http://{}/"}}"#, proxy.address()));
    let meta = impostor::answering(format!("HTTP/1.0 200 OK\r\n\r\n[{}]", listed.join(",")).leak());
    let instance = stage.instance(&apollo.url().replace(&center.address(), &meta));
    instance.comes_to_block("found");

    live.refuse();
    dead.resume();
    apollo.publish(stage.key.as_str(), &blocking("moved"));
    instance.comes_to_block("moved");

    // The real list is used in preference to the server that gave it, which is not needed again.
    let front = center.proxy();
    let instance = stage.instance(&apollo.url().replace(&center.address(), &front.address()));
    front.refuse();
    apollo.publish(stage.key.as_str(), &blocking("direct"));
    instance.comes_to_block("direct");
    assert_eq!((front.accepted(), instance.disconnections()), (1, 0));
}

pub fn variables_say_everything_and_nothing_shows_a_secret(stage: &Stage) {
    let (apollo, center) = (namespace(stage), stage.center());
    apollo.publish(stage.key.as_str(), &blocking("first"));
    for (secret, outcome) in [(apollo.secret(), "ready: true"), ("mistyped-secret", "ready: false")]
    {
        let mut process = child::command("log", stage, &format!("apollo:///-/{}", stage.app));
        process.envs([
            ("APOLLO_META", &*format!("http://{}", center.address())),
            ("APP_ID", "rules"),
            ("APOLLO_ACCESS_KEY_SECRET", secret),
            ("APOLLO_PORTAL", apollo.portal()),
            ("APOLLO_TOKEN", apollo.token()),
        ]);
        let log = String::from_utf8(process.output().unwrap().stdout).unwrap();
        assert!(log.contains(outcome) && log.contains("DEBUG"), "{log:.2000}");
        assert!(!log.contains(secret) && !log.contains(apollo.token()));
    }

    let state = TempDir::new().unwrap();
    let instance = Instance::start(&apollo.url(), &stage.app, ENV, Some(state.path()));
    let files = || fs::read_dir(&state).unwrap().map(|file| file.unwrap().path());
    eventually("its snapshots", || files().count() >= Kind::ALL.len());
    let status = wait(control(stage, open(&apollo.url())).status()).unwrap();
    let files: Vec<_> = files().map(|file| (fs::read_to_string(&file).ok(), file)).collect();
    let shown = format!("{} {status:?} {files:?}", instance.describe());
    assert!(!shown.contains(apollo.secret()) && !shown.contains(apollo.token()));
}

pub fn each_mistake_is_named(stage: &Stage) {
    let (apollo, address) = (namespace(stage), stage.center().address());
    let (url, portal) = (apollo.url(), apollo.portal());
    let mistyped = |text| url.replace(text, "mistyped-secret");
    let web_server = impostor::answering(impostor::WEB_SERVER);
    let ungranted = apollo.create_token(&stage.app);
    let reads = [
        (apollo.bare_url(), "APOLLO_ACCESS_KEY_SECRET"),
        (mistyped(apollo.secret()), "refused the secret"),
        (url.replacen(&address, portal.trim_start_matches("http://"), 1), "not the portal's 8070"),
        (url.replacen(&address, &web_server, 1), "not that of an Apollo config service"),
    ];
    let writes = [
        (url[..url.find("&portal").unwrap()].to_owned(), "without portal=URL"),
        (url[..url.find("&token").unwrap()].to_owned(), "APOLLO_TOKEN"),
        (mistyped(apollo.token()), "refused the Open API token"),
        (url.replace(apollo.token(), &ungranted), "needs a grant"),
        (url.replace(portal, &format!("http://{address}")), "port is usually 8070"),
        (format!("{url}&env=PRO"), "has the environments [LOCAL]"),
        (format!("{url}&operator=nobody"), "APOLLO_OPERATOR"),
        (url.replace(&stage.app, "mistyped"), "namespace not found"),
    ];
    let reads = reads.map(|(url, cause)| (wait(open(&url).read(&stage.key)).map(drop), cause));
    let writes = writes
        .map(|(url, cause)| (wait(open(&url).write(&stage.key, None, b"[]")).map(drop), cause));
    for (outcome, cause) in reads.into_iter().chain(writes) {
        let shown = format!("{outcome:?}");
        assert!(
            [apollo.secret(), apollo.token(), "mistyped-secret"]
                .iter()
                .all(|secret| !shown.contains(secret))
        );
        assert_names(outcome, cause);
    }

    let write =
        |url: &str, key: &Key, text: String| wait(open(url).write(key, None, text.as_bytes()));
    let too_long = Err(StoreError::TooLong { length: 20_001, limit: 20_000 });
    assert_eq!(write(&url, &stage.key, "订".repeat(19_999) + "🚦"), too_long);
    assert_names(
        write(&format!("{url}&value_limit=30000"), &stage.key, "x".repeat(20_001)),
        "value too long",
    );
    assert_names(write(&url, &"k".repeat(129).parse().unwrap(), "[]".into()), "key too long");
    assert!(apollo.drafts().is_empty());
    write(&url, &stage.key, "订".repeat(20_000)).unwrap();
}

pub fn a_wrong_clock_is_named(stage: &Stage) {
    let refusal = "HTTP/1.0 401 \r\nDate: Sun, 06 Nov 1994 08:49:37 GMT\r\n\r\n";
    let url =
        stage.center().url().replacen(&stage.center().address(), &impostor::answering(refusal), 1);
    assert_names(wait(open(&url).read(&stage.key)), "its clock is");
}

/// A restored database has lower ids, which a poll that went on from the last would never reach.
pub fn the_server_hides_a_release_behind_a_higher_id(stage: &Stage) {
    let center = Center::start(stage.product);
    let apollo = center.apollo();
    let poll = |id: i64| {
        let watched =
            format!("%5B%7B%22namespaceName%22:%22application%22,%22notificationId%22:{id}%7D%5D");
        let path = format!("/notifications/v2?appId=rules&cluster=default&notifications={watched}");
        let (apollo, (sender, answer)) = (apollo.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || sender.send(apollo.ask_at(&path, SystemTime::now()).ok()));
        answer.recv_timeout(Duration::from_secs(2)).ok()??.1[0]["notificationId"].as_i64()
    };
    center.kill();
    let backup = center.backup();
    center.restart();
    let first = poll(-1).unwrap();
    (0..5).for_each(|number| stage.publish(&center, &format!("lost-{number}")));
    let mut last = first;
    eventually("the releases are announced", || {
        last = poll(-1).unwrap_or(last);
        last >= first + 5
    });

    center.kill();
    center.restore(&backup);
    center.restart();
    stage.publish(&center, "hidden");
    eventually("it is announced", || poll(-1).is_some_and(|id| id > first && id < last));
    // A poll that arrives during the announcement is told of it, whatever its id.
    eventually("a later poll hears nothing", || poll(last).is_none());
}

/// These hold on the stand-in because they hold on the real server.
pub fn the_server_has_its_traps(stage: &Stage) {
    let apollo = namespace(stage);
    let read_at = |cluster: &str, time| {
        apollo.ask_at(&format!("/configs/rules/{cluster}/{}", stage.app), time).unwrap()
    };
    let read = |cluster| read_at(cluster, SystemTime::now());
    assert_eq!(read("default").0, 404);

    apollo.draft("theirs", Some("unfinished"));
    apollo.publish("ours", "1");
    let (status, answer) = read("mistyped");
    assert_eq!((status, &answer["cluster"]), (200, &"default".into()));
    assert_eq!(answer["configurations"]["theirs"], "unfinished");
    let known = answer["releaseKey"].as_str().unwrap();
    let unchanged = format!("/configs/rules/default/{}?releaseKey={known}", stage.app);
    assert_eq!(apollo.ask_at(&unchanged, SystemTime::now()).unwrap().0, 304);
    assert_eq!(read_at("default", SystemTime::now() - Duration::from_secs(61)).0, 401);

    apollo.draft("ours", Some("2"));
    apollo.roll_back(apollo.release());
    assert_eq!((&*apollo.released()["ours"], &*apollo.drafts()[1][1]), ("1", "2"));

    let branch = apollo.start_gray("ours", "3", &["*"], &[]);
    eventually("the branch is served", || read("mistyped").1["cluster"] == *branch);
    assert!(apollo.try_draft("long", &"🚦".repeat(10_000), "").is_ok());
    assert!(apollo.try_draft("long", &"x".repeat(20_001), "").is_err());

    let is_doubled = |key: &String| {
        std::thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(|| apollo.try_draft(key, "", "")))
        });
        apollo.drafts().iter().filter(|[name, ..]| name == key).count() > 1
    };
    let damaged =
        (0..200).map(|round| format!("raced-{round}")).find(is_doubled).expect("a damaged item");
    assert!(apollo.try_draft(&damaged, "", "").is_err());
    apollo.release();
    let (store, key) = (open(&apollo.url()), damaged.parse().unwrap());
    let control = store.acting_as(rulecast::store::Actor::Operator("operator"));
    let version = wait(control.read(&key)).unwrap().unwrap().version;
    assert_names(wait(control.write(&key, Some(&version), b"[]")), "several items");
}
