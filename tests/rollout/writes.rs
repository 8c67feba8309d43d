//! No command does harm that the operator was not shown, however often it is run.

use std::{thread, time::Duration};

use rulecast::{
    Layout,
    control::{Catalog, Cause, Control, ControlError, Plan, Share, Target},
    rule::{Kind, Rules},
    source::Naming,
    store::StoreError,
};
use rulecast_tests::{Feature, PATIENCE, Product, eventually};

use crate::{
    fleet::{limit, percent},
    site::{Site, codes, comes_to_run, rules, threshold, wait},
};

/// Some stores date a write only to the second.
const TICK: Duration = Duration::from_millis(1100);

fn rollback(site: &Site, to: Option<u64>) -> Result<Plan, ControlError> {
    wait(site.control().plan_rollback(Kind::Flow, to))
}

fn lines(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(ToString::to_string).collect()
}

pub fn a_second_rollback_writes_nothing(site: &mut Site) {
    site.publish(&limit(100));
    site.publish(&limit(0));
    // As two people do: both have read before either writes.
    for plan in [rollback(site, None), rollback(site, None)] {
        site.apply(plan);
    }
    let again = rollback(site, None).unwrap();
    assert!(again.is_empty() && codes(&again.notes) == ["rolled-back-already"]);
    site.apply(Ok(again));
    assert_eq!((site.stored(), site.history().len()), (Some(limit(100)), 3));

    site.apply(rollback(site, Some(2)));
    assert_eq!(site.stored(), Some(limit(0)));
}

pub fn the_first_version_can_be_undone_unless_it_was_only_found(site: &mut Site) {
    site.publish(&limit(0));
    site.apply(rollback(site, None));
    assert_eq!(site.stored(), Some(Rules::empty(Kind::Flow)));
    assert!(rollback(site, None).unwrap().is_empty());

    site.env = Some("test");
    site.edit(&site.key(), Some(&limit(1).to_json()));
    assert!(matches!(rollback(site, None), Err(ControlError::NoEarlierVersion(_))));
}

pub fn a_superseded_rollout_stays_so_when_its_base_comes_back(site: &mut Site) {
    site.publish(&limit(10));
    let canary = site.instance("old");
    site.apply(wait(site.control().plan_start(&limit(1), &percent(100.0))));
    comes_to_run(&canary, 1);
    thread::sleep(TICK);
    site.edit(&site.key(), Some(&limit(20).to_json()));
    comes_to_run(&canary, 20);
    let base = limit(10).to_json();
    if site.product == Product::Redis {
        // Redis keeps no trace of a plain SET, so only a write through the store has a time.
        let (store, key) = (site.center().store(), site.key().parse().unwrap());
        let edited = wait(store.read(&key)).unwrap().unwrap();
        wait(store.write(&key, Some(&edited.version), base.as_bytes())).unwrap();
    } else {
        site.edit(&site.key(), Some(&base));
    }
    comes_to_run(&canary, 10);
    // Without an order of writes, only an instance that has seen the edit can tell.
    if !site.product.has(Feature::WriteOrder) {
        return;
    }
    assert_eq!(threshold(&site.instance("new")), Some(10));
    site.comes_to_report(&["rollout-superseded"]);
    let control = site.control();
    for plan in [
        wait(control.plan_promote(Kind::Flow)),
        wait(control.plan_widen(Kind::Flow, &percent(100.0))),
    ] {
        assert!(matches!(plan, Err(ControlError::Superseded(_))), "{plan:?}");
    }
}

pub fn a_start_that_is_run_again_finishes(site: &mut Site) {
    site.publish(&limit(10));
    let _instances = ["a", "b"].map(|id| site.instance(id));
    let start = |count, share| {
        wait(site.control().plan_start(&limit(count), &Target::share(Share::Count(share))))
    };
    site.apply(start(1, 1));
    let again = start(1, 1).unwrap();
    assert!(again.is_empty());
    let acks = wait(site.control().wait_for(&site.apply(Ok(again)), PATIENCE));
    assert_eq!(acks.unwrap().to_string(), "1 of 1 applied");
    for other in [start(2, 1), start(1, 2)] {
        assert!(matches!(other, Err(ControlError::RolloutOpen { .. })));
    }
    site.apply(wait(site.control().plan_promote(Kind::Flow)));
    assert!(start(1, 1).unwrap().is_empty());
}

pub fn the_diff_over_a_lost_key_is_against_what_is_enforced(site: &mut Site) {
    let one = rules(Kind::Flow, "{resource: a, count: 1}");
    site.publish(&one);
    site.publish(&rules(
        Kind::Flow,
        "[{resource: a, count: 1}, {resource: b, count: 2}, {resource: c, count: 3}]",
    ));
    for loss in [Some(r#"[{"resource":"a","co"#), None] {
        site.edit(&site.key(), loss);
        let control = site.control();
        for plan in
            [wait(control.plan_publish(&one)), wait(control.compare(&one)), rollback(site, Some(1))]
        {
            assert_eq!(lines(&plan.unwrap()), ["b removed: count 2", "c removed: count 3"]);
        }
    }
}

pub fn another_kinds_key_is_never_overwritten(site: &mut Site) {
    let hot = rules(Kind::ParamFlow, "{resource: a, paramIdx: 0, count: 1}");
    let is_refused = |env| {
        let layout = Layout::new(&format!("{}-param", site.app), Some(env)).unwrap();
        let neighbour = Control::new(site.center().store(), layout, "neighbour");
        let plans = [
            wait(neighbour.plan_publish(&limit(1))),
            wait(neighbour.plan_start(&limit(1), &percent(100.0))),
        ];
        plans
            .iter()
            .all(|plan| matches!(plan, Err(ControlError::ForeignKey { kind: Kind::ParamFlow, .. })))
    };
    site.edit(&format!("{}-param-flow-by-hand", site.app), Some(&hot.to_json()));
    assert!(is_refused("by-hand"));
    let reader = site.instance("web");
    assert!(is_refused("prod"));
    drop(reader);
    eventually("it has left", || wait(site.control().instances()).unwrap().is_empty());
    site.publish(&hot);
    site.publish(&Rules::empty(Kind::ParamFlow));
    assert!(is_refused("prod"));
}

pub fn an_owner_is_never_guessed_wrongly(site: &mut Site) {
    let app = site.app.clone();
    let (flow, store) = (limit(1).to_json(), site.center().store());
    let listed = |naming: &Naming| {
        let catalog = wait(Catalog::read(&store, naming, None)).unwrap();
        let places = catalog
            .places
            .iter()
            .map(|place| format!("{} in {}", place.app, place.env.as_deref().unwrap_or("none")));
        let all = places.chain(catalog.unclear.iter().map(|key| format!("{key}?")));
        all.filter_map(|line| Some(line.strip_prefix(&format!("{app}-"))?.to_owned()))
            .collect::<Vec<_>>()
    };
    for (key, text) in [
        ("order-system-flow-prod", &*flow),
        ("sys-param-flow-prod", &flow),
        ("x-param-flow-prod", "[]"),
        ("api-gw-flow-prod", &flow),
    ] {
        site.edit(&format!("{app}-{key}"), Some(text));
    }
    assert_eq!(
        listed(&Naming::default()),
        ["api-gw in prod", "order-system in prod", "sys-param in prod", "x-param-flow-prod?"]
    );

    let naming = Naming { template: Some("{app}-{env}-{kind}-limits".into()), ..Naming::default() };
    let control = Control::new(
        store.clone(),
        naming.layout(&format!("{app}-shop"), Some("pre-prod")).unwrap(),
        "",
    );
    wait(control.apply(&wait(control.plan_publish(&limit(1))).unwrap(), "")).unwrap();
    assert_eq!(listed(&naming), ["shop in pre-prod"]);
}

pub fn unknown_fields_are_kept_and_a_loss_of_comments_is_shown(site: &mut Site) {
    let stored = r#"// for the sale
        [{"resource": "createOrder", "count": 1, "remark": "ask payments 🔥", "gmtCreate": 17}]"#;
    site.edit(&site.key(), Some(&stored.replace('🔥', "\\ud83d\\udd25")));
    let plan = wait(site.control().plan_publish(&limit(2))).unwrap();
    assert_eq!(
        (lines(&plan), codes(&plan.notes)),
        (vec!["createOrder count 1 -> 2".into()], vec!["loses-comments"])
    );
    wait(site.control().apply(&plan, "🔥 hot")).unwrap();
    let now: serde_json::Value =
        serde_json::from_str(&site.center().read(&site.key()).unwrap()).unwrap();
    assert_eq!((&now[0]["remark"], &now[0]["gmtCreate"]), (&"ask payments 🔥".into(), &17.into()));
    let history = site.history();
    assert!(history[0].text.as_ref().unwrap().starts_with("// for the sale"));
    assert_eq!(history[1].message, "🔥 hot");

    site.publish(&rules(Kind::Flow, "{resource: createOrder, count: 3, until: monday}"));
    site.apply(rollback(site, None));
    assert_eq!(site.history()[3].digest, history[1].digest);
}

pub fn every_write_refuses_a_rule_that_would_load_as_something_else(site: &mut Site) {
    let instance = site.instance("web");
    for field in [r#""limitAp":"crawler""#, r#""enabled":false"#] {
        let text = format!(r#"[{{"resource":"createOrder","count":0,{field}}}]"#);
        site.edit(&site.key(), Some(&text));
        comes_to_run(&instance, 0);
        site.publish(&limit(5));
        comes_to_run(&instance, 5);
        let (control, slip) = (site.control(), rules(Kind::Flow, &text));
        let plans = [
            wait(control.plan_publish(&slip)),
            wait(control.plan_start(&slip, &percent(100.0))),
            rollback(site, None),
        ];
        assert!(
            plans.iter().all(|plan| matches!(plan, Err(ControlError::Unwritable(_)))),
            "{plans:?}"
        );
    }
}

pub fn what_can_be_published_can_be_rolled_out_and_back(site: &mut Site) {
    // Too many for the store with every default written, but few enough to be quick on files.
    let limit = site.center().store().size_limit().unwrap();
    let number = (limit / 100).min(20_000);
    let many = |number: usize, count: u32| {
        let lines = (0..number).map(|n| format!(r#"{{"resource":"r{n}","count":{count}}}"#));
        format!("[{}]", lines.collect::<Vec<_>>().join(","))
    };
    site.edit(&site.key(), Some(&many(number, 1)));
    let instance = site.instance("web");
    site.apply(wait(
        site.control().plan_start(&rules(Kind::Flow, &many(number, 2)), &percent(100.0)),
    ));
    comes_to_run(&instance, 2);
    site.apply(wait(site.control().plan_promote(Kind::Flow)));
    site.apply(rollback(site, None));
    comes_to_run(&instance, 1);
    assert_eq!(instance.flow().rules().len(), number);

    // A document of almost the limit leaves no room in its rollout, unless that is split.
    let length = if site.product == Product::Apollo { limit } else { limit - 1000 };
    let too_large =
        rules(Kind::Flow, &format!(r#"{{"resource":"{}","count":1}}"#, "r".repeat(length)));
    let refusal = wait(site.control().plan_publish(&too_large)).map(drop);
    assert!(
        matches!(
            refusal,
            Err(ControlError::Store(StoreError::TooLarge { .. } | StoreError::TooLong { .. }))
        ),
        "{refusal:?}"
    );
    assert!(!wait(site.control().compare(&too_large)).unwrap().changes.is_empty());
}

pub fn the_history_says_who_took_each_step_and_why(site: &mut Site) {
    site.edit(&site.key(), Some(&limit(10).to_json()));
    let found = site.history()[0].at;
    thread::sleep(TICK);
    assert_eq!(site.history()[0].at, found);

    let _instances = ["a", "b"].map(|id| site.instance(id));
    let step = |author, why, plan: Result<Plan, ControlError>| {
        let receipt = wait(site.control_as(author).apply(&plan.unwrap(), why)).unwrap();
        assert!(
            codes(&receipt.notes).iter().all(|code| *code == "rollout-was-aborted"),
            "{receipt:?}"
        );
    };
    let (control, one) = (site.control(), Target::share(Share::Count(1)));
    step("starter", "try it", wait(control.plan_start(&limit(1), &one)));
    step("widener", "", wait(control.plan_widen(Kind::Flow, &percent(100.0))));
    step("aborter", "🔥 broken", wait(control.plan_abort(Kind::Flow)));
    step("starter", "again", wait(control.plan_start(&limit(2), &one)));
    step("promoter", "fine", wait(control.plan_promote(Kind::Flow)));
    step("starter", "once more", wait(control.plan_start(&limit(3), &one)));
    step("publisher", "hotfix", wait(control.plan_publish(&limit(4))));

    let history = site.history();
    let told: Vec<_> =
        history.iter().map(|entry| (entry.cause, &*entry.author, &*entry.message)).collect();
    let expected = [
        (Cause::External, "", ""),
        (Cause::Start, "starter", "try it"),
        (Cause::Widen, "widener", ""),
        (Cause::Abort, "aborter", "🔥 broken"),
        (Cause::Start, "starter", "again"),
        (Cause::Promote, "promoter", "fine"),
        (Cause::Start, "starter", "once more"),
        (Cause::Publish, "publisher", "hotfix"),
        (Cause::Abort, "publisher", "hotfix"),
    ];
    assert_eq!(told, expected);
}

pub fn racing_publishers_lose_no_write(site: &mut Site) {
    site.publish(&limit(0));
    let (ours, theirs) = (site.control(), site.control_as("rival"));
    for round in 1..=8 {
        let [a, b] = [limit(10 * round), limit(10 * round + 1)];
        let outcomes = wait(async {
            let plans =
                (ours.plan_publish(&a).await.unwrap(), theirs.plan_publish(&b).await.unwrap());
            tokio::join!(ours.apply(&plans.0, ""), theirs.apply(&plans.1, ""))
        });
        let winner = match outcomes {
            (Ok(_), Err(lost)) if lost.is_conflict() => a,
            (Err(lost), Ok(_)) if lost.is_conflict() => b,
            other => panic!("round {round}: {other:?}"),
        };
        eventually("the winner's rules stand", || site.stored().as_ref() == Some(&winner));
    }
    let history = site.history();
    assert_eq!(history.iter().filter(|entry| !entry.overwritten).count(), 9);
    assert!(
        history.iter().all(|entry| entry.cause == Cause::Publish && entry.text.is_some()),
        "{history:?}"
    );
}
