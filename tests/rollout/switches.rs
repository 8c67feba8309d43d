//! The off switch, on an app that inherits from the site's.

use std::{thread, time::Duration};

use rulecast::{
    Call, Layout, Rulecast,
    control::{Control, ControlError, FleetStatus, SwitchReceipt, SwitchRequest},
    rule::Kind,
    source::local_switches,
    status::SwitchScope,
    store::Ability,
};
use rulecast_tests::{PATIENCE, eventually, wait_until};

use crate::{
    company::{App, flow, passes},
    site::{Site, codes, rules, wait},
};

fn flow_of(resource: &str) -> SwitchScope {
    SwitchScope::all().kind(Kind::Flow).resource(resource)
}

/// Carries out a request, which every instance must acknowledge, and gives the plan's notes too.
#[track_caller]
fn switch(control: &Control, request: SwitchRequest) -> (SwitchReceipt, Vec<String>) {
    let plan = wait(control.plan_switch(&request)).unwrap();
    let receipt = wait(control.switch(&plan, "an incident")).unwrap();
    let acks = wait(control.wait_for_switches(&receipt, PATIENCE)).unwrap();
    assert!(acks.all_applied(), "{acks}");
    (receipt, plan.notes.into_iter().map(|note| note.code).collect())
}

#[track_caller]
fn disable(control: &Control, scope: SwitchScope) -> Vec<String> {
    switch(control, SwitchRequest::Disable(scope, None)).1
}

#[track_caller]
fn enable(control: &Control, scope: SwitchScope) -> Vec<String> {
    switch(control, SwitchRequest::Enable(scope)).1
}

/// Which of these resources a threshold of 0 no longer stops.
fn open<'a>(instance: &Rulecast, resources: &[&'a str]) -> Vec<&'a str> {
    resources.iter().copied().filter(|resource| instance.entry(*resource).is_ok()).collect()
}

#[track_caller]
fn comes_to_report(control: &Control, expected: &[&str]) -> FleetStatus {
    let mut last = None;
    let reported = |it: &FleetStatus| codes(it.problems.iter().map(|one| &one.message)).join(", ");
    wait_until(PATIENCE, || {
        last = wait(control.status()).ok();
        last.as_mut().is_some_and(|status| {
            // A platform that has no rules is told of other tests' keys, which are much like its own.
            status.problems.retain(|one| one.layer.is_none() || one.message.code != "near-key");
            reported(status) == expected.join(", ")
        })
    });
    let status = last.unwrap();
    assert_eq!(reported(&status), expected.join(", "));
    status
}

pub fn a_rule_that_is_off_is_counted_shown_recorded_and_left_as_it_is(site: &mut Site) {
    let shop = App::of(site, "shop");
    shop.publish(&flow("[{resource: a, count: 2}, {resource: b, count: 2}]"));
    let (control, key) = (&shop.control, shop.control.layout().key(Kind::Flow).to_string());
    let (stored, instances) =
        (site.center().read(&key), ["web-1", "web-2"].map(|id| shop.instance(id)));

    assert_eq!(disable(control, flow_of("a")), ["java-unaffected"]);
    assert!(!switch(control, SwitchRequest::Disable(flow_of("a"), None)).0.written);
    assert_eq!(site.center().read(&key), stored);
    for instance in &instances {
        assert_eq!(["a", "b"].map(|resource| passes(instance, resource, 10)), [10, 2]);
        assert_eq!(instance.stats("a").unwrap().would_block, 8);
    }
    eventually("status has the count", || {
        let status = comes_to_report(control, &["switched-off"]);
        status.switches.in_force.unwrap()[0].would_block == Some(16)
    });

    // New rules do not undo the switch, and their plan tells of it.
    let stricter = flow("[{resource: a, count: 1}]");
    assert_eq!(codes(&wait(control.plan_publish(&stricter)).unwrap().notes), ["under-a-switch"]);
    shop.publish(&stricter);
    assert_eq!(passes(&instances[0], "a", 10), 10);

    enable(control, flow_of("a"));
    assert!(!switch(control, SwitchRequest::Enable(flow_of("a"))).0.written);
    assert_eq!(passes(&instances[0], "a", 10), 0);
    comes_to_report(control, &[]);
    let history = wait(control.switch_history(Kind::Flow)).unwrap();
    let told = history.iter().map(|one| {
        format!("{}, {}: {}", one.author.as_ref().unwrap(), one.message, one.switches[0])
    });
    let expected = ["enable", "disable"]
        .map(|verb| format!("operator, an incident: {verb} the flow rules of a"));
    assert_eq!(told.collect::<Vec<_>>(), expected);
    assert!(wait(control.switch_history(Kind::Degrade)).unwrap().is_empty());
    assert_eq!(disable(control, flow_of("typo")), ["no-rule-matches", "java-unaffected"]);
}

pub fn all_takes_inherited_rules_and_spares_authority_rules_unless_they_are_named(site: &mut Site) {
    let shop = App::of(site, "shop");
    site.publish(&flow("[{resource: shared, count: 0}]"));
    site.publish(&rules(Kind::System, "[{qps: 0}]"));
    shop.publish(&flow("[{resource: own, count: 0}]"));
    shop.publish(&rules(Kind::Authority, "[{resource: admin, limitApp: ops}]"));
    let (control, instance) = (&shop.control, shop.instance("web-1"));
    let stranger_gets_in = || instance.entry(Call::new("admin").origin("stranger")).is_ok();

    assert_eq!(disable(control, SwitchScope::all()), ["authority-stays-on", "java-unaffected"]);
    assert_eq!(open(&instance, &["own", "shared"]), ["own", "shared"]);
    assert!(instance.entry(Call::new("any").inbound()).is_ok() && !stranger_gets_in());
    disable(control, SwitchScope::all().kind(Kind::Authority));
    assert!(stranger_gets_in());

    enable(control, flow_of("own"));
    assert_eq!(open(&instance, &["own", "shared"]), ["shared"]);
    enable(control, SwitchScope::all());
    assert!(open(&instance, &["own", "shared"]).is_empty() && !stranger_gets_in());
}

pub fn a_pattern_is_switched_whole_or_for_one_resource(site: &mut Site) {
    let shop = App::of(site, "shop");
    site.publish(&flow("[{resource: '/api/.*', regex: true, count: 0}]"));
    let (control, instance) = (&shop.control, shop.instance("web-1"));
    let open = || open(&instance, &["/api/a", "/api/b", "/api/c"]);
    assert_eq!(disable(control, flow_of("/api/a")), ["java-unaffected"]);
    assert_eq!(open(), ["/api/a"]);
    disable(control, flow_of("/api/.*"));
    enable(control, flow_of("/api/b"));
    assert_eq!(open(), ["/api/a", "/api/c"]);
}

pub fn a_switch_reaches_one_app_one_instance_or_every_heir_of_a_layer(site: &mut Site) {
    let [cart, shop] = ["cart", "shop"].map(|name| App::of(site, name));
    site.publish(&flow("[{resource: a, count: 0}, {resource: b, count: 0}]"));
    cart.publish(&flow("[{resource: b, count: 0}]"));
    let instances = [cart.instance("web-1"), shop.instance("web-1"), shop.instance("web-2")];
    let open = || instances.each_ref().map(|instance| open(instance, &["a", "b"]).concat());

    disable(&shop.control, flow_of("a").instance("web-2"));
    assert_eq!(open(), ["", "", "a"]);
    disable(&shop.control, flow_of("a"));
    assert_eq!(open(), ["", "a", "a"]);
    disable(&site.control(), SwitchScope::all());
    assert_eq!(open(), ["a", "ab", "ab"]);

    assert_eq!(enable(&shop.control, SwitchScope::all()), ["still-off-in-layer"]);
    let status = comes_to_report(&shop.control, &["switched-off"]);
    assert_eq!(status.problems[0].layer.as_deref(), Some(&*site.app));
    enable(&site.control(), SwitchScope::all());
    assert_eq!(open(), ["", "", ""]);
}

pub fn a_switch_is_in_the_snapshot_and_expires_with_the_center_down(site: &mut Site) {
    site.alone();
    let shop = App::of(site, "shop");
    shop.publish(&flow("[{resource: a, count: 0}, {resource: b, count: 0}]"));
    let with_snapshots = || shop.builder("web-1").state_dir(Some(site.state.path().into()));
    let instance = shop.listed(with_snapshots());
    disable(&shop.control, flow_of("a"));
    switch(&shop.control, SwitchRequest::Disable(flow_of("b"), Some(Duration::from_secs(10))));
    assert_eq!(open(&instance, &["a", "b"]), ["a", "b"]);

    site.center().kill();
    eventually("one has expired", || open(&instance, &["a", "b"]) == ["a"]);
    drop(instance);
    let restarted = with_snapshots().first_load_timeout(Duration::from_secs(2)).start().unwrap();
    eventually("it runs the other", || restarted.ready() && open(&restarted, &["a", "b"]) == ["a"]);
}

pub fn one_instance_is_switched_while_the_center_is_down(site: &mut Site) {
    site.alone();
    let (shop, state) = (App::of(site, "shop"), site.state.path());
    site.publish(&flow("[{resource: a, count: 0}]"));
    let instances =
        ["web-1", "web-2"].map(|id| shop.listed(shop.builder(id).state_dir(Some(state.into()))));
    let open = || instances.each_ref().map(|instance| instance.entry("a").is_ok());
    let layout = Layout::new(&shop.name, site.env).unwrap();
    let local = Control::new(local_switches(state).unwrap(), layout, "operator");
    let switch_locally = |request| {
        let plan = wait(local.plan_local_switch(&request, state)).unwrap();
        assert_eq!(codes(&plan.notes), ["only-local"]);
        wait(local.switch(&plan, "")).unwrap();
    };

    site.center().kill();
    switch_locally(SwitchRequest::Disable(SwitchScope::all().instance("web-2"), None));
    eventually("one instance lets the call in", || open() == [false, true]);

    site.center().restart();
    assert_eq!(
        comes_to_report(&shop.control, &["local-switches"]).problems[0].instances,
        ["web-2"]
    );
    assert_eq!(enable(&shop.control, SwitchScope::all()), ["local-switches-stay"]);
    switch_locally(SwitchRequest::Enable(SwitchScope::all()));
    eventually("it blocks again", || open() == [false, false]);
}

pub fn operators_at_once_lose_no_switch(site: &mut Site) {
    site.publish(&flow("[{resource: old, count: 0}]"));
    disable(&site.control(), flow_of("old"));
    let mut requests = vec![SwitchRequest::Enable(flow_of("old"))];
    requests.extend(["a", "b", "c", "c"].map(|name| SwitchRequest::Disable(flow_of(name), None)));
    let controls: Vec<_> =
        (0..requests.len()).map(|n| site.control_as(&format!("operator-{n}"))).collect();
    let plans: Vec<_> =
        requests.iter().map(|one| wait(controls[0].plan_switch(one)).unwrap()).collect();
    thread::scope(|scope| {
        for (control, plan) in controls.iter().zip(&plans) {
            scope.spawn(move || wait(control.switch(plan, "")).unwrap());
        }
    });
    let in_force = wait(site.control().status()).unwrap().switches.in_force.unwrap();
    let mut off: Vec<_> =
        in_force.into_iter().filter_map(|one| one.switch.scope.resource).collect();
    off.sort();
    assert_eq!(off, ["a", "b", "c"]);
    let history = wait(site.control().switch_history(Kind::Flow)).unwrap();
    let mut changes: Vec<_> =
        history.iter().flat_map(|one| &one.switches).map(ToString::to_string).collect();
    changes.sort();
    // Without an atomic swap a write can replace another for a moment, and the history shows that.
    if !site.product.abilities().contains(&Ability::AtomicSwap) {
        changes.dedup();
        changes.retain(|change| change.starts_with("disable") || change.ends_with("old"));
    }
    assert_eq!(changes.len(), 5, "{changes:?}");
}

pub fn a_lost_key_keeps_its_switches_until_a_command_mends_it(site: &mut Site) {
    let shop = App::of(site, "shop");
    shop.publish(&flow("[{resource: a, count: 0}, {resource: b, count: 0}]"));
    let (control, key) = (&shop.control, shop.control.layout().switches().to_string());
    let old = shop.instance("old");
    for loss in [None, Some(r#"{"format":1,"swit"#)] {
        disable(control, flow_of("a"));
        site.edit(&key, loss);
        let new = shop.instance("new");
        assert!(new.ready());
        assert_eq!([&old, &new].map(|instance| open(instance, &["a", "b"])), [["a"]; 2]);
        comes_to_report(control, &["switches-lost", "switched-off"]);

        disable(control, flow_of("b"));
        assert_eq!(open(&new, &["a", "b"]), ["a", "b"]);
        enable(control, SwitchScope::all());
    }

    // With the history gone too, only the instances know that anything is off.
    disable(control, flow_of("a"));
    [format!("{key}.history"), key.clone()].iter().for_each(|key| site.edit(key, None));
    comes_to_report(control, &["switches-lost", "other-switches"]);
    assert_eq!(enable(control, SwitchScope::all()), ["replaces-unknown-switches"]);
    assert!(open(&old, &["a", "b"]).is_empty());

    site.edit(&key, Some(r#"{"format":9}"#));
    let plan = wait(control.plan_switch(&SwitchRequest::Enable(SwitchScope::all())));
    assert!(matches!(plan, Err(ControlError::LaterFormat { .. })));
}
