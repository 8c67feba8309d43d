//! A source that has no presence, and no other store for it.

use rulecast::{
    Layout, Rulecast,
    control::{Control, ControlError, Guard, Target},
    open_store,
    rule::Kind,
    store::{Ability, StoreError},
};

use crate::{
    fleet::{limit, percent},
    site::{Site, codes, comes_to_run, threshold, wait},
};

pub fn a_rollout_goes_by_name_or_label_and_all_else_says_what_is_lacking(site: &mut Site) {
    let url = site.center().url();
    let layout = Layout::new(&site.app, site.env).unwrap();
    let control = Control::new(open_store(&url).unwrap(), layout, "operator");
    let apply = |plan: Result<_, _>| wait(control.apply(&plan.unwrap(), "")).unwrap();
    apply(wait(control.plan_publish(&limit(10))));
    let [named, labelled, other] =
        [("a", "east"), ("b", "west"), ("c", "east")].map(|(id, zone)| {
            let builder = Rulecast::builder(&url, &site.app).env(site.env).instance(id);
            builder.label("zone", zone).state_dir(None).start().unwrap()
        });
    let target = |json| serde_json::from_str::<Target>(json).unwrap();
    let lacks = |error| matches!(error, ControlError::Store(StoreError::Lacks(Ability::Presence)));

    assert!(lacks(wait(control.plan_run(&limit(1), &Guard::default())).unwrap_err()));
    let share = wait(control.plan_start(&limit(1), &percent(50.0)));
    assert!(matches!(share, Err(ControlError::ShareWithoutPresence)), "{share:?}");

    let start = || wait(control.plan_start(&limit(1), &target(r#"{"instances":["a"]}"#)));
    assert_eq!(codes(&start().unwrap().notes), ["unacknowledged"]);
    let receipt = apply(start());
    assert!(lacks(wait(control.wait_for(&receipt, rulecast_tests::PATIENCE)).unwrap_err()));
    assert!(start().unwrap().is_empty());
    comes_to_run(&named, 1);

    let widen = |json| wait(control.plan_widen(Kind::Flow, &target(json)));
    apply(widen(r#"{"labels":{"zone":"west"}}"#));
    comes_to_run(&labelled, 1);
    assert_eq!([&named, &other].map(threshold), [Some(1), Some(10)]);
    let elsewhere = widen(r#"{"labels":{"zone":"east"}}"#);
    assert!(matches!(elsewhere, Err(ControlError::NarrowsWithoutPresence)), "{elsewhere:?}");

    let status = wait(control.status()).unwrap();
    assert_eq!(codes(status.problems.iter().map(|problem| &problem.message)), ["no-presence"]);
    assert!(!status.has_presence && status.kinds[0].rollout.as_ref().unwrap().under_way);

    apply(widen(r#"{"share":"100%"}"#));
    comes_to_run(&other, 1);
    apply(wait(control.plan_abort(Kind::Flow)));
    [&named, &labelled, &other].into_iter().for_each(|instance| comes_to_run(instance, 10));
    apply(start());
    apply(wait(control.plan_promote(Kind::Flow)));
    comes_to_run(&other, 1);
}
