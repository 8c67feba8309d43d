//! Shared rules: the site's app is the platform, and other apps inherit from it.

use std::{sync::mpsc, time::Duration};

use rulecast::{
    Engine, Event,
    control::{Control, Share, Target},
    rule::{FlowRule, Kind},
};
use rulecast_engine::internal::shadow;
use rulecast_tests::{PATIENCE, Product, eventually};

use crate::{
    company::{App, carry_out, flow, passes},
    site::{Site, wait},
};

/// Each flow rule in force, as `resource=count`.
fn limits(engine: &Engine) -> Vec<String> {
    engine.flow().rules().iter().map(|rule| format!("{}={}", rule.resource, rule.count)).collect()
}

fn layer_that_blocks(engine: &Engine, resource: &str) -> String {
    let blocked = (0..100).find_map(|_| engine.entry(resource).err()).unwrap();
    blocked.layer().unwrap().into()
}

pub fn an_apps_rule_replaces_one_with_its_role_and_the_rest_add_up(site: &mut Site) {
    let shop = App::of(site, "shop");
    site.publish(&flow(
        "[{resource: a, count: 2}, {resource: b, count: 2}, {resource: c, count: 2}]",
    ));
    shop.publish(&flow("[{resource: a, count: 5}, {resource: b, count: 9, grade: 0}]"));
    let instance = shop.instance("web-1");
    assert_eq!(["a", "b", "c"].map(|resource| passes(&instance, resource, 10)), [5, 2, 2]);
    assert_eq!(layer_that_blocks(&instance, "a"), shop.name);
    assert_eq!(layer_that_blocks(&instance, "b"), site.app);

    // A rule that only changes its layer keeps its counts, and is blamed on the new layer.
    shop.publish(&flow("[{resource: c, count: 2}]"));
    assert_eq!(limits(&instance), ["c=2", "a=2", "b=2"]);
    assert_eq!(passes(&instance, "c", 1), 0);
    assert_eq!(layer_that_blocks(&instance, "c"), shop.name);
}

pub fn later_layers_and_the_programs_rules_outrank_the_platforms(site: &mut Site) {
    let (shop, team) = (App::of(site, "shop"), App::of(site, "team"));
    site.publish(&flow(
        "[{resource: a, count: 1}, {resource: b, count: 1}, {resource: c, count: 1}]",
    ));
    team.publish(&flow("[{resource: a, count: 2}, {resource: b, count: 2}]"));
    let instance = shop.builder("web-1").inherit(&team.name).inherit(&shop.name).start().unwrap();
    assert_eq!(limits(&instance), ["a=2", "b=2", "c=1"]);
    instance.flow().load_rules(vec![FlowRule::qps("a", 3.0).build().unwrap()]);
    assert_eq!(limits(&instance), ["a=3", "b=2", "c=1"]);
}

pub fn a_shared_document_is_rolled_out_and_back_across_apps_with_equal_ids(site: &mut Site) {
    let (platform, apps) = (site.control(), ["cart", "shop"].map(|name| App::of(site, name)));
    let instances: Vec<_> =
        apps.iter().flat_map(|app| ["web-1", "web-2"].map(|id| app.instance(id))).collect();
    let on = |limit: &str| instances.iter().filter(|one| limits(one) == [limit]).count();
    let everyone = carry_out(&platform, platform.plan_publish(&flow("[{resource: a, count: 9}]")));
    assert_eq!((everyone.len(), on("a=9")), (4, 4));
    assert_eq!(everyone[0], format!("{}/web-1", apps[0].name));

    let candidate = flow("[{resource: a, count: 3}]");
    carry_out(&platform, platform.plan_start(&candidate, &Target::share(Share::Count(1))));
    assert_eq!((on("a=3"), on("a=9")), (1, 3));
    site.comes_to_report(&[]);
    carry_out(&platform, platform.plan_abort(Kind::Flow));

    let shop =
        Target { labels: [("app".into(), apps[1].name.clone())].into(), ..Target::default() };
    assert_eq!(carry_out(&platform, platform.plan_start(&candidate, &shop)), everyone[2..]);
    assert_eq!([&instances[1], &instances[2]].map(|one| limits(one)), [["a=9"], ["a=3"]]);
    assert_eq!(carry_out(&platform, platform.plan_promote(Kind::Flow)), everyone);
    assert_eq!(on("a=3"), 4);
    carry_out(&platform, platform.plan_rollback(Kind::Flow, None));
    assert_eq!(on("a=9"), 4);
}

pub fn a_shadow_of_either_layer_runs_the_composed_rules(site: &mut Site) {
    let (platform, shop) = (site.control(), App::of(site, "shop"));
    site.publish(&flow("[{resource: a, count: 50}, {resource: b, count: 50}]"));
    shop.publish(&flow("[{resource: a, count: 70}]"));
    let (instance, all) = (shop.instance("web-1"), Target::share(Share::Percent(100.0)));
    let shadowed = || shadow(&instance, Kind::Flow).map(|shadow| limits(&shadow));

    let strict = flow("[{resource: a, count: 1}, {resource: b, count: 1}]");
    carry_out(&platform, platform.plan_shadow(&strict, &all));
    assert_eq!(shadowed().unwrap(), ["a=70", "b=1"]);
    assert_eq!(passes(&instance, "b", 10), 10);
    shop.publish(&flow("[{resource: a, count: 80}]"));
    assert_eq!(shadowed().unwrap(), ["a=80", "b=1"]);

    carry_out(&shop.control, shop.control.plan_shadow(&flow("[]"), &all));
    assert_eq!(shadowed().unwrap(), ["a=1", "b=1"]);
    carry_out(&platform, platform.plan_abort(Kind::Flow));
    assert_eq!(shadowed().unwrap(), ["a=50", "b=50"]);
    carry_out(&shop.control, shop.control.plan_abort(Kind::Flow));
    assert_eq!((shadowed(), limits(&instance)), (None, vec!["a=80".into(), "b=50".into()]));
}

pub fn a_lost_shared_key_is_known_from_the_instances_of_other_apps(site: &mut Site) {
    let [cart, shop] = ["cart", "shop"].map(|name| App::of(site, name));
    site.edit(&site.key(), Some(r#"[{"resource":"a","count":4}]"#));
    let old = cart.listed(cart.builder("web-1").state_dir(Some(site.state.path().into())));
    site.edit(&site.key(), None);

    let (sender, events) = mpsc::channel();
    let new =
        shop.listed(shop.builder("web-1").on_event(move |event| _ = sender.send(event.clone())));
    assert_eq!((old.ready(), new.ready(), limits(&old)), (true, false, vec!["a=4".into()]));
    let behind =
        std::iter::from_fn(|| events.recv_timeout(PATIENCE).ok()).find_map(|event| match event {
            Event::Behind(document, _) => Some(document.to_string()),
            _ => None,
        });
    assert_eq!(behind, Some(format!("{}/flow", site.app)));

    site.apply(wait(site.control().plan_restore_from(Kind::Flow, site.state.path())));
    eventually("it has the shared rules", || new.ready() && limits(&new) == ["a=4"]);
}

pub fn both_layers_outlast_a_restart_in_an_outage(site: &mut Site) {
    site.alone();
    let shop = App::of(site, "shop");
    site.publish(&flow("[{resource: a, count: 1}, {resource: b, count: 1}]"));
    shop.publish(&flow("[{resource: a, count: 2}]"));
    let with_snapshots = || shop.builder("web-1").state_dir(Some(site.state.path().into()));
    drop(shop.listed(with_snapshots()));
    site.center().kill();

    let soon = Duration::from_secs(2);
    let restarted = with_snapshots().first_load_timeout(soon).start().unwrap();
    eventually("it is ready", || restarted.ready());
    assert_eq!(limits(&restarted), ["a=2", "b=1"]);

    let bare = || shop.builder("web-2").first_load_timeout(soon);
    // A directory that is not there is only a key that is not there.
    assert!(site.product == Product::Files || !bare().start().unwrap().ready());
    let bundled = Kind::ALL.into_iter().fold(bare(), |builder, kind| builder.fallback(kind, "[]"));
    let bundled = bundled.start().unwrap();
    eventually("a fallback stands in for both layers", || bundled.ready());
    site.center().restart();
    eventually("it has both layers", || limits(&bundled) == ["a=2", "b=1"]);
}

pub fn status_tells_the_layer_of_each_rule_and_the_layers_problems(site: &mut Site) {
    let [cart, shop] = ["cart", "shop"].map(|name| App::of(site, name));
    site.publish(&flow("[{resource: a, count: 1}, {resource: b, count: 1}]"));
    shop.publish(&flow("[{resource: a, count: 2}]"));
    let inherited_by = |control: &Control| {
        let layers = wait(control.status()).unwrap().inherited;
        let rules = layers.iter().flat_map(|layer| &layer.rules);
        rules
            .map(|one| {
                (format!("{} {}", one.rule.resource(), one.rule.outline()), one.replaced_by.clone())
            })
            .collect::<Vec<_>>()
    };
    let expected = [("a count 1".into(), Some(shop.name.clone())), ("b count 1".into(), None)];
    assert_eq!(inherited_by(&shop.control), []);
    assert_eq!(inherited_by(&shop.control.clone().inheriting(&[&site.app]).unwrap()), expected);
    let _instances = [cart.instance("web-1"), shop.instance("web-1")];
    assert_eq!(inherited_by(&shop.control), expected);

    site.edit(&site.key(), Some("[{"));
    eventually("both apps refuse it", || {
        let problems = wait(site.control().status()).unwrap().problems;
        problems.last().is_some_and(|one| one.message.code == "refused" && one.instances.len() == 2)
    });
    let problems = wait(shop.control.status()).unwrap().problems;
    assert!(problems.iter().all(|problem| problem.layer.as_deref() == Some(&site.app)));
    assert_eq!(problems.last().unwrap().instances, [format!("{}/web-1", shop.name)]);
    assert_eq!(inherited_by(&shop.control), expected);
}
