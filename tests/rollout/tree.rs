//! Rules from a tree of files: `apply` writes what differs, and undoes nobody else's change.

use std::{fs, future::poll_fn, path::PathBuf, pin::pin, task::Poll, thread};

use rulecast::{
    control::{
        Apps, Cause, Scope,
        tree::{Applied, Hold, Intent, Omission, Permit, Tree, TreeError, TreePlan},
    },
    rule::{Kind, Rules},
};
use rulecast_tests::PATIENCE;

use crate::{
    fleet::{limit, percent},
    site::{Site, comes_to_run, rules, wait},
};

const PLAIN: Permit = Permit { prune: false, force: false };
const FORCE: Permit = Permit { force: true, ..PLAIN };
const PRUNE: Permit = Permit { prune: true, ..PLAIN };
const BREAKER: &str = "{resource: a, grade: 2, count: 5, timeWindow: 10}";

fn root(site: &Site) -> PathBuf {
    site.state.path().join("tree")
}

fn path(site: &Site, kind: Kind) -> PathBuf {
    root(site).join(format!("{}/{}/{kind}.json", site.app, site.env.unwrap()))
}

fn commit(site: &Site, rules: &Rules) {
    let path = path(site, rules.kind());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, rules.to_json()).unwrap();
}

/// The center is shared, so the scope is the site's app.
fn apps(site: &Site) -> Apps {
    Apps::new(
        site.center().store(),
        Scope { app: Some(site.app.clone()), ..Scope::default() },
        "ci",
    )
}

fn plan(site: &Site, permit: Permit) -> TreePlan {
    let tree = Tree::read(&root(site), &Scope::default()).unwrap();
    wait(apps(site).plan_apply(&tree, permit)).unwrap()
}

/// Gives the number of keys that were written.
#[track_caller]
fn apply(site: &Site, permit: Permit) -> usize {
    let applied = wait(apps(site).apply(&plan(site, permit), "merge")).unwrap();
    assert!(applied.is_complete(), "{applied:?}");
    applied.outcomes.len()
}

/// The one hold of the plan, which keeps it from being applied.
#[track_caller]
fn hold(site: &Site, permit: Permit) -> Hold {
    let plan = plan(site, permit);
    assert!(matches!(wait(apps(site).apply(&plan, "")), Err(TreeError::Held(1))), "{plan:?}");
    plan.steps.into_iter().find_map(|step| step.hold).unwrap()
}

#[track_caller]
fn held_for(site: &Site, permit: Permit) -> Vec<Cause> {
    match hold(site, permit) {
        Hold::ChangedSince { versions, .. } => versions.iter().map(|one| one.cause).collect(),
        other => panic!("{other:?}"),
    }
}

fn stored(site: &Site, kind: Kind) -> Option<Rules> {
    Some(wait(site.control().get(kind)).unwrap()?.rules.ok()?.value)
}

pub fn apply_writes_only_what_differs_and_instances_confirm_it(site: &mut Site) {
    let instance = site.instance("web");
    commit(site, &limit(1));
    commit(site, &rules(Kind::Degrade, BREAKER));
    assert_eq!([apply(site, PLAIN), apply(site, PLAIN)], [2, 0]);

    commit(site, &limit(2));
    let mut applied = wait(apps(site).apply(&plan(site, PLAIN), "more room")).unwrap();
    wait(applied.wait(PATIENCE));
    let [outcome] = &*applied.outcomes else { panic!("{applied:?}") };
    assert_eq!(outcome.acks.as_ref().unwrap().to_string(), "1 of 1 applied");
    comes_to_run(&instance, 2);
    let history: Vec<_> = site.history().into_iter().map(|one| (one.cause, one.message)).collect();
    assert_eq!(history, [(Cause::Apply, "merge".into()), (Cause::Apply, "more room".into())]);
}

pub fn apply_undoes_no_hotfix_unless_forced(site: &mut Site) {
    commit(site, &limit(1));
    apply(site, PLAIN);
    site.publish(&limit(2));
    commit(site, &rules(Kind::Degrade, BREAKER));
    assert_eq!(held_for(site, PLAIN), [Cause::Publish]);
    assert_eq!((site.stored(), stored(site, Kind::Degrade)), (Some(limit(2)), None));

    // Once the tree has had the hotfix, it is the tree's to change.
    commit(site, &limit(2));
    assert_eq!(apply(site, PLAIN), 1);
    commit(site, &limit(3));
    assert_eq!(apply(site, PLAIN), 1);

    site.apply(wait(site.control().plan_rollback(Kind::Flow, None)));
    site.edit(&site.key(), Some(&limit(4).to_json()));
    assert_eq!(held_for(site, PLAIN), [Cause::Rollback { to: 2 }, Cause::External]);
    assert_eq!((apply(site, FORCE), site.stored()), (1, Some(limit(3))));

    // A file that takes a hotfix over may change something else at the same time.
    let two = |a, b| format!("[{{resource: a, count: {a}}}, {{resource: b, count: {b}}}]");
    let two = |a: u32, b: u32| rules(Kind::Flow, &two(a, b));
    commit(site, &two(1, 1));
    apply(site, PLAIN);
    site.publish(&two(9, 1));
    commit(site, &two(1, 2));
    assert_eq!(held_for(site, PLAIN), [Cause::Publish]);
    commit(site, &two(9, 2));
    assert_eq!(apply(site, PLAIN), 1);
}

pub fn apply_leaves_a_rollout_and_its_promotion_alone(site: &mut Site) {
    commit(site, &limit(1));
    apply(site, PLAIN);
    let (canary, control) = (site.instance("web"), site.control());
    site.apply(wait(control.plan_start(&limit(2), &percent(100.0))));
    assert_eq!(apply(site, PLAIN), 0);
    for count in [2, 3] {
        commit(site, &limit(count));
        assert!(matches!(hold(site, PLAIN), Hold::OpenRollout { .. }));
    }
    site.apply(wait(control.plan_promote(Kind::Flow)));
    commit(site, &limit(1));
    assert_eq!(held_for(site, PLAIN), [Cause::Promote]);

    site.apply(wait(control.plan_start(&limit(5), &percent(100.0))));
    comes_to_run(&canary, 5);
    apply(site, FORCE);
    comes_to_run(&canary, 1);
    site.comes_to_report(&[]);
}

pub fn a_first_apply_takes_a_key_over_unless_its_file_is_outdated(site: &mut Site) {
    site.publish(&limit(1));
    wait(apps(site).export(&root(site))).unwrap();
    site.publish(&limit(2));
    assert_eq!(held_for(site, PLAIN), [Cause::Publish]);
    commit(site, &limit(3));
    assert_eq!((apply(site, PLAIN), site.stored()), (1, Some(limit(3))));
}

pub fn a_hotfix_before_the_first_apply_outlasts_an_edit_of_another_rule(site: &mut Site) {
    let two = |a, b| {
        let text = format!("[{{resource: a, count: {a}}}, {{resource: b, count: {b}}}]");
        Rules::read(Kind::Flow, text.as_bytes()).unwrap().value
    };
    site.publish(&two(1, 1));
    wait(apps(site).export(&root(site))).unwrap();
    site.publish(&two(5, 1));
    commit(site, &two(1, 2));
    assert_eq!(held_for(site, PLAIN), [Cause::Publish]);
    wait(apps(site).export(&root(site))).unwrap();
    assert_eq!((apply(site, PLAIN), site.stored()), (1, Some(two(5, 2))));
}

pub fn apply_puts_a_lost_key_back_only_if_forced(site: &mut Site) {
    commit(site, &limit(1));
    apply(site, PLAIN);
    for loss in [Some("[{"), None] {
        site.edit(&site.key(), loss);
        assert_eq!(held_for(site, PLAIN), [Cause::External]);
        assert_eq!((apply(site, FORCE), site.stored()), (1, Some(limit(1))));
    }

    // After a wipe, only the instances tell what was in force.
    let instance = site.instance("web");
    comes_to_run(&instance, 1);
    for key in [format!("{}.history", site.key()), site.key()] {
        site.edit(&key, None);
    }
    commit(site, &limit(2));
    assert!(matches!(hold(site, PLAIN), Hold::UnknownRules { .. }));
    commit(site, &limit(1));
    assert_eq!(apply(site, PLAIN), 1);
}

pub fn a_hotfix_outlasts_a_wipe_and_its_restore(site: &mut Site) {
    commit(site, &limit(1));
    apply(site, PLAIN);
    site.publish(&limit(9));
    let builder = site.builder("web").state_dir(Some(site.state.path().into()));
    comes_to_run(&site.listed(builder.start().unwrap()), 9);
    for key in [format!("{}.history", site.key()), site.key()] {
        site.edit(&key, None);
    }
    site.apply(wait(site.control().plan_restore_from(Kind::Flow, site.state.path())));
    assert!(matches!(hold(site, PLAIN), Hold::Restored));
    let export = wait(apps(site).export(&root(site))).unwrap();
    assert!(matches!(*export.omitted, [(_, Omission::Conflict { .. })]), "{export:?}");

    commit(site, &limit(9));
    assert_eq!((apply(site, PLAIN), site.stored()), (0, Some(limit(9))));
    commit(site, &limit(2));
    assert_eq!(apply(site, PLAIN), 1);
}

pub fn only_prune_clears_a_key(site: &mut Site) {
    let breaker = rules(Kind::Degrade, BREAKER);
    site.publish(&breaker);
    commit(site, &limit(1));
    apply(site, PLAIN);
    let intents: Vec<_> = plan(site, PLAIN).steps.iter().map(|step| step.intent).collect();
    assert_eq!(intents, [Intent::Unchanged, Intent::Keep]);
    assert_eq!(stored(site, Kind::Degrade), Some(breaker));
    assert_eq!([apply(site, PRUNE), apply(site, PRUNE)], [1, 0]);
    assert_eq!(stored(site, Kind::Degrade), Some(Rules::empty(Kind::Degrade)));

    // A key that is created beside the tree's is a hotfix too.
    site.publish(&rules(Kind::System, "{qps: 100}"));
    assert_eq!(apply(site, PLAIN), 0);
    assert_eq!(held_for(site, PRUNE), [Cause::Publish]);
}

pub fn export_and_then_apply_changes_nothing(site: &mut Site) {
    let by_hand = [
        (Kind::Flow, r#"[{"resource":"a","count":1,"remark":"x","id":7,"enabled":false}]"#),
        (Kind::ParamFlow, "# hot\n- {resource: a, paramIdx: 0, count: 1}\n"),
        (Kind::Authority, "[]"),
    ];
    let key = |kind| format!("{}-{kind}-prod", site.app);
    by_hand.iter().for_each(|(kind, text)| site.edit(&key(*kind), Some(text)));
    site.publish(&rules(Kind::Degrade, BREAKER));
    let store = site.center().store();
    let keys = || Kind::ALL.map(|kind| wait(store.read(&key(kind).parse().unwrap())).unwrap());
    let before = keys();

    let export = wait(apps(site).export(&root(site))).unwrap();
    assert_eq!((export.files.len(), export.omitted.len()), (4, 0));
    assert_eq!((apply(site, PRUNE), keys()), (0, before));
    assert_eq!(site.history().len(), 1);

    site.edit(&site.key(), Some(&limit(2).to_json()));
    commit(site, &limit(3));
    assert_eq!(held_for(site, PLAIN), [Cause::External]);
    let export = wait(apps(site).export(&root(site))).unwrap();
    assert!(matches!(export.omitted[..], [(_, Omission::Conflict { .. })]), "{export:?}");
    fs::remove_file(path(site, Kind::Flow)).unwrap();
    let export = wait(apps(site).export(&root(site))).unwrap();
    assert_eq!(export.files.iter().filter(|file| file.written).count(), 1);
    assert_eq!(apply(site, PLAIN), 0);
}

pub fn a_killed_apply_finishes_when_run_again(site: &mut Site) {
    let system = |qps: u32| rules(Kind::System, &format!("{{qps: {qps}}}"));
    let mut kills = 0;
    for count in 1.. {
        // Each round is the first apply of an environment, with a key to prune and one to replace.
        site.env = Some(format!("env{count}").leak());
        site.edit(&site.key(), Some(&limit(1000).to_json()));
        site.edit(&site.key().replace("-flow-", "-degrade-"), Some(BREAKER));
        let _ = fs::remove_dir_all(root(site));
        commit(site, &limit(count));
        commit(site, &system(count));
        let only_here = Scope {
            env: site.env.map(Into::into),
            app: Some(site.app.clone()),
            ..Scope::default()
        };
        let apps = Apps::new(site.center().store(), only_here, "ci");
        let tree = Tree::read(&root(site), &Scope::default()).unwrap();
        let run = |wake_ups| {
            let plan = wait(apps.plan_apply(&tree, PRUNE)).unwrap();
            killed_after(wake_ups, apps.apply(&plan, "merge")).map(Result::unwrap)
        };

        let was_killed = run(count * count * 2).is_none();
        assert!(run(u32::MAX).unwrap().is_complete());
        let expected = [limit(count), system(count), Rules::empty(Kind::Degrade)];
        for rules in expected {
            let last = wait(site.control().history(rules.kind())).unwrap().pop().unwrap();
            assert_eq!((last.cause, last.rules(rules.kind())), (Cause::Apply, Ok(rules.clone())));
            assert_eq!(stored(site, rules.kind()), Some(rules));
        }
        if !was_killed {
            break;
        }
        kills += 1;
    }
    assert!(kills >= 2);
}

/// Drops the command when it has been woken so many times, with whatever it has in flight.
fn killed_after<T>(mut wake_ups: u32, command: impl Future<Output = T>) -> Option<T> {
    wait(async {
        let mut command = pin!(command);
        poll_fn(|context| {
            let Some(left) = wake_ups.checked_sub(1) else { return Poll::Ready(None) };
            wake_ups = left;
            command.as_mut().poll(context).map(Some)
        })
        .await
    })
}

pub fn racing_applies_lose_no_write(site: &mut Site) {
    let site = &*site;
    let race = |plans: [TreePlan; 2]| -> [Applied; 2] {
        thread::scope(|scope| {
            let run = |plan| scope.spawn(move || wait(apps(site).apply(&plan, "")).unwrap());
            plans.map(run).map(|running| running.join().unwrap())
        })
    };
    let planned = |count| {
        commit(site, &limit(count));
        plan(site, PLAIN)
    };
    assert!(race([planned(1), planned(1)]).iter().all(Applied::is_complete));
    let [two, three] = race([planned(2), planned(3)]).map(|applied| applied.is_complete());
    assert_ne!(two, three);
    assert_eq!(site.stored(), Some(limit(if two { 2 } else { 3 })));

    // A hotfix between the plan and its confirmation stands too.
    let shown = planned(4);
    site.publish(&limit(5));
    assert!(!wait(apps(site).apply(&shown, "")).unwrap().is_complete());
    assert_eq!(site.stored(), Some(limit(5)));
}

pub fn the_overview_has_an_app_whose_only_key_is_deleted(site: &mut Site) {
    site.publish(&limit(1));
    site.edit(&site.key(), None);
    site.env = Some("test");
    site.publish(&limit(1));
    let overview = wait(Apps::new(site.center().store(), Scope::default(), "").status()).unwrap();
    let own = overview.apps.iter().filter(|app| app.place.app == site.app);
    let own =
        own.map(|app| (app.place.env.as_deref(), app.status.as_ref().unwrap().problems.len()));
    assert_eq!(own.collect::<Vec<_>>(), [(Some("prod"), 1), (Some("test"), 0)]);
}
