//! Real Java Sentinel, on the documents that `publish` writes.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rulecast::{
    Builder,
    control::Control,
    diff::diff,
    open_store,
    rule::{Kind, Rules},
};

use rulecast_tests::{Center, Process, Product, eventually};

use crate::{
    fleet::{layout, percent},
    site::{rules, wait},
};

/// Every field of every kind, in the lenient forms that Java would not read as they are.
const DOCUMENTS: [(Kind, &str); 7] = [
    (
        Kind::Flow,
        r#"
- {resource: "订单 \"+%\\", count: "0.5"}
- {resource: b, count: 7, grade: 0, limit_app: other}
- {resource: c, count: 100, controlBehavior: 3, warmUpPeriodSec: 30, maxQueueingTimeMs: 20.0}
- {resource: d, count: 1e9, strategy: 2, refResource: web}
- {resource: '/orders/\d+', regex: true, count: 3, strategy: 1, refResource: b}
- resource: e
  count: 9
  clusterMode: true
  clusterConfig: {flowId: 12, thresholdType: 1, strategy: 0, fallbackToLocalWhenFail: false,
    sampleCount: 5, windowIntervalMs: 500, acquireRefuseStrategy: 0, clientOfflineTime: 900,
    resourceTimeout: 800, resourceTimeoutStrategy: 0}
"#,
    ),
    (
        Kind::Degrade,
        "
- {resource: a, grade: 0, count: 200, slowRatioThreshold: 0.4, timeWindow: 9, statIntervalMs: 5000}
- {resource: b, grade: 1, count: 0.25, timeWindow: 3, minRequestAmount: 50}
- {resource: c, grade: 2, count: 10, timeWindow: 60}
",
    ),
    (
        Kind::ParamFlow,
        "
- app: shop
  rule:
    resource: a
    paramIdx: 1
    count: 5
    burstCount: 2
    durationInSec: 60
    paramFlowItemList: [{object: 42, classType: long, count: 100}, {object: vip, classType: java.lang.String, count: 0}]
- {resource: b, paramIdx: -1, count: 4, controlBehavior: 2, maxQueueingTimeMs: 300}
- {resource: c, paramIdx: 0, count: 2, grade: 0}
",
    ),
    // Java lists its system limits one to a rule.
    (Kind::System, "[{highestSystemLoad: 3.5}, {highestCpuUsage: 0.8}, {qps: 900}, {avgRt: 50}, {maxThread: 64}]"),
    (Kind::Authority, "[{resource: a, limitApp: 'web,cron'}, {resource: b, limitApp: crawler, strategy: 1}]"),
    (
        Kind::GwFlow,
        "
- {resource: a, count: 5, interval: 2, intervalUnit: minute, burst: 3}
- {resource: b, resource_mode: api-group, count: 4, controlBehavior: queue, maxQueueingTimeoutMs: 300}
- {resource: c, count: 2, grade: 0, paramItem: {parseStrategy: cookie, fieldName: sid, pattern: 'a.*', matchStrategy: regex}}
",
    ),
    (Kind::GwApiGroup, "{api_name: b, predicateItems: {pattern: '/a/**', matchStrategy: ant}}"),
];

/// Builds the checker, and gives the script that runs it.
pub fn checker() -> PathBuf {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("java-sentinel");
    assert!(Command::new(project.join("build")).status().unwrap().success());
    project.join("run")
}

pub fn loads_what_publish_wrote() {
    let checker = checker();
    let directory = tempfile::tempdir().unwrap();
    let control =
        Control::new(open_store(directory.path().to_str().unwrap()).unwrap(), layout(), "operator");
    let runtime = tokio::runtime::Runtime::new().unwrap();

    for (kind, text) in DOCUMENTS {
        let ours = Rules::read(kind, text.as_bytes()).unwrap().value;
        let plan = runtime.block_on(control.plan_publish(&ours)).unwrap();
        runtime.block_on(control.apply(&plan, "")).unwrap();

        let file = directory.path().join(format!("{}.json", layout().key(kind)));
        let java = Command::new(&checker).arg(kind.name()).arg(file).output().unwrap();
        assert!(java.status.success(), "{}", String::from_utf8_lossy(&java.stderr));
        let in_force = Rules::read(kind, &java.stdout).unwrap().value;
        // Java prints fields of its base class that mean nothing to a kind.
        let ours = ours.keeping_unknown_fields_of(&in_force);
        let differences: Vec<_> = diff(&ours, &in_force).iter().map(ToString::to_string).collect();
        assert_eq!((differences, in_force.len()), (Vec::new(), ours.len()), "{kind}");
    }
}

pub fn its_own_source_follows_each_write(product: Product) {
    let center = Center::start(product);
    let control = Control::new(center.store(), layout(), "operator");
    let apply = |plan: Result<_, _>| drop(wait(control.apply(&plan.unwrap(), "")).unwrap());
    let limit = |count: u32| rules(Kind::Flow, &format!("{{resource: 订单, count: {count}}}"));
    apply(wait(control.plan_publish(&limit(1))));

    let (node, prefix) = match product {
        Product::Apollo => (0, ""),
        Product::Consul => (0, "rules/"),
        Product::RedisSentinel => (2, "rules:"),
        _ => (0, "rules:"),
    };
    let key = format!("{prefix}{}", layout().key(Kind::Flow));
    let mut java = Command::new(checker());
    if product == Product::Apollo {
        java.env("APOLLO_ACCESS_KEY_SECRET", center.apollo().secret());
    }
    java.args([product.to_string(), center.port(node).to_string(), key]);
    let mut java = Process::spawn(java.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut questions = java.0.stdin.take().unwrap();
    let mut answers = BufReader::new(java.0.stdout.take().unwrap()).lines();
    let mut enforces = |count| {
        writeln!(questions).unwrap();
        let in_force = rules(Kind::Flow, &answers.next().expect("Java has ended").unwrap());
        diff(&limit(count).keeping_unknown_fields_of(&in_force), &in_force).is_empty()
    };
    assert!(enforces(1));

    apply(wait(control.plan_publish(&limit(2))));
    eventually("Java follows a publish", || enforces(2));
    let _canary = Builder::on_store(center.store(), "shop")
        .env(layout().env())
        .state_dir(None)
        .start()
        .unwrap();
    eventually("a canary is listed", || wait(control.instances()).unwrap().len() == 1);
    apply(wait(control.plan_start(&limit(3), &percent(100.0))));
    assert!(enforces(2), "a candidate is not for Java");
    apply(wait(control.plan_promote(Kind::Flow)));
    eventually("Java follows a promotion", || enforces(3));
    apply(wait(control.plan_rollback(Kind::Flow, Some(1))));
    eventually("Java follows a rollback", || enforces(1));
    drop(questions);
    assert!(java.0.wait().unwrap().success());
}
