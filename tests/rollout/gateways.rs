//! Gateway rules and API groups, through a store.

use std::{
    borrow::Cow,
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use rulecast::{
    Engine,
    control::{ControlError, Failure, Guard, Share, SwitchRequest},
    gateway::{HttpCall, HttpRequest},
    rule::{Kind, Rules},
    status::SwitchScope,
};
use rulecast_tests::eventually;

use crate::{
    company::App,
    site::{Site, rules, wait},
};

/// A request for a path, from one client.
struct Get(&'static str);

impl HttpRequest for Get {
    fn path(&self) -> &str {
        self.0
    }

    fn client_ip(&self) -> Option<IpAddr> {
        Some([10, 0, 0, 1].into())
    }

    fn host(&self) -> Option<Cow<'_, str>> {
        None
    }

    fn header(&self, _: &str) -> Option<Cow<'_, str>> {
        None
    }

    fn query(&self, _: &str) -> Option<Cow<'_, str>> {
        None
    }

    fn cookie(&self, _: &str) -> Option<Cow<'_, str>> {
        None
    }
}

fn served(engine: &Engine, path: &'static str, requests: usize) -> usize {
    let is_served = |_: &usize| engine.http_entry(HttpCall::new(&Get(path)).route("shop")).is_ok();
    (0..requests).filter(is_served).count()
}

fn group(name: &str, paths: &[&str]) -> String {
    let items: Vec<_> = paths.iter().map(|path| format!("{{pattern: {path}}}")).collect();
    format!("{{apiName: {name}, predicateItems: [{}]}}", items.join(", "))
}

fn for_each_client(resource: &str, count: u32) -> Rules {
    rules(Kind::GwFlow, &format!("{{resource: {resource}, count: {count}, paramItem: {{}}}}"))
}

pub fn an_app_limits_an_inherited_group_until_that_is_switched_off(platform: &mut Site) {
    platform.publish(&rules(Kind::GwApiGroup, &group("login", &["/login"])));
    platform.publish(&for_each_client("login", 9));
    let shop = App::of(platform, "shop");
    shop.publish(&for_each_client("login", 2));
    let instance = shop.instance("web");
    assert_eq!(["/login", "/home"].map(|path| served(&instance, path, 5)), [2, 5]);

    let scope = SwitchScope::all().kind(Kind::GwApiGroup);
    let plan = wait(shop.control.plan_switch(&SwitchRequest::Disable(scope, None))).unwrap();
    wait(shop.control.switch(&plan, "test")).unwrap();
    eventually("the group is off", || served(&instance, "/login", 1) == 1);
    assert_eq!(served(&instance, "/login", 4), 4);
    assert_eq!(instance.stats("login").unwrap().would_block, 3);
}

pub fn the_guards_shadow_stops_a_bad_change_of_either_kind(site: &mut Site) {
    let groups = |login: &[&str]| {
        rules(Kind::GwApiGroup, &format!("[{}, {}]", group("login", login), group("home", &["/"])))
    };
    site.publish(&groups(&["/login"]));
    site.publish(&for_each_client("login", 2));
    let instances = ["a", "b"].map(|id| site.instance(id));
    let guard = Guard {
        steps: vec![Share::Percent(100.0)],
        bake: Duration::from_secs(4),
        ..Guard::default()
    };
    let control = site.control();
    let run = |candidate: &Rules| {
        wait(async {
            let plan = control.plan_run(candidate, &guard).await?;
            control.run(&plan, &guard, "test", std::future::pending(), drop).await
        })
    };
    let done = AtomicBool::new(false);
    let outcomes = thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..12_000).take_while(|_| !done.load(Relaxed)) {
                instances.iter().for_each(|instance| assert_eq!(served(instance, "/", 1), 1));
                thread::sleep(Duration::from_millis(10));
            }
        });
        let outcomes = [groups(&["/login", "/"]), for_each_client("home", 2)].map(|bad| run(&bad));
        done.store(true, Relaxed);
        outcomes
    });
    for outcome in outcomes {
        assert!(matches!(outcome, Err(ControlError::Aborted(Failure::Harm { .. }))), "{outcome:?}");
    }
}
