//! A deploy during a deleted or broken key, or after a wipe, drops no limit unnoticed.

use std::{fs, process::Command, time::Duration};

use rulecast::{
    Rulecast,
    control::{Cause, ControlError, Share, Target},
    rule::Kind,
    status::Provenance,
};
use rulecast_tests::{PATIENCE, Product, eventually};

use crate::{
    fleet::limit,
    site::{Site, codes, comes_to_run, rules, threshold, wait},
};

const LOSSES: [Option<&str>; 2] = [None, Some(r#"[{"resource":"#)];

fn provenance(instance: &Rulecast) -> Option<Provenance> {
    let status = instance.status();
    Some(status.of(&instance.layout().document(Kind::Flow))?.choice.running.as_ref()?.from)
}

pub fn a_new_instance_runs_the_last_valid_version_in_the_history(site: &mut Site) {
    site.publish(&limit(1));
    site.publish(&limit(2));
    for loss in LOSSES {
        site.edit(&site.key(), loss);
        let new = site.instance("new");
        assert!(new.ready());
        assert_eq!((threshold(&new), provenance(&new)), (Some(2), Some(Provenance::History)));

        let problems: &[_] = match loss {
            None => &["lost-but-recorded"],
            Some(_) => &["invalid-document", "lost-but-recorded", "refused"],
        };
        let status = site.comes_to_report(problems);
        assert!(
            status
                .problems
                .iter()
                .any(|problem| problem.message.text.contains("`rulecast rollback flow --app"))
        );
        site.apply(wait(site.control().plan_rollback(Kind::Flow, None)));
        eventually("it reads the key again", || provenance(&new) == Some(Provenance::Center));
        assert_eq!(site.stored(), Some(limit(2)));
    }
}

pub fn a_new_instance_is_not_ready_without_what_the_others_enforce(site: &mut Site) {
    // First with no history at all, then with one that lacks the latest edit.
    for (count, recorded) in [(5, None), (6, Some(5))] {
        site.edit(&site.key(), Some(&limit(count).to_json()));
        let old = site.listed(
            site.builder(&format!("old-{count}"))
                .state_dir(Some(site.state.path().into()))
                .start()
                .unwrap(),
        );
        site.edit(&site.key(), None);
        let new = site.instance(&format!("new-{count}"));
        assert_eq!((new.ready(), threshold(&new)), (false, recorded));
        assert!(old.ready());

        let status = site.comes_to_report(&["lost-and-unrecorded", "split"]);
        assert!(status.problems[0].message.text.contains("`rulecast restore flow --app"));
        assert_eq!(status.problems[1].instances, [format!("new-{count}")]);
        let rollback = wait(site.control().plan_rollback(Kind::Flow, None));
        assert!(matches!(rollback, Err(ControlError::Unrecorded { .. })));
        let blind = wait(site.control().plan_publish(&limit(9))).unwrap();
        assert_eq!(codes(&blind.notes), ["against-unknown"]);

        site.apply(wait(site.control().plan_restore_from(Kind::Flow, site.state.path())));
        comes_to_run(&new, count);
        drop((old, new));
        eventually("they have left", || wait(site.control().instances()).unwrap().is_empty());
    }
}

pub fn restore_brings_back_what_a_wiped_center_had(site: &mut Site) {
    site.alone();
    site.center().kill();
    let empty = site.center().backup();
    site.center().restart();
    site.publish(&limit(7));
    let old =
        site.listed(site.builder("old").state_dir(Some(site.state.path().into())).start().unwrap());

    site.center().kill();
    site.center().restore(&empty);
    site.center().restart();
    let new = site.instance("new");
    eventually("the new instance holds back", || !new.ready());
    assert_eq!(threshold(&old), Some(7));
    let rollback = wait(site.control().plan_rollback(Kind::Flow, None)).unwrap_err();
    assert!(rollback.to_string().contains("`rulecast restore"), "{rollback}");

    let restore = || wait(site.control().plan_restore_from(Kind::Flow, site.state.path()));
    site.apply(restore());
    comes_to_run(&new, 7);
    assert!(restore().unwrap().is_empty());
    assert_eq!(site.history().last().unwrap().cause, Cause::Restore);
    let nothing = wait(site.control().plan_restore_from(Kind::System, site.state.path()));
    assert!(matches!(nothing, Err(ControlError::NothingHeld { .. })));
}

pub fn a_fallback_makes_only_its_own_kind_ready(site: &mut Site) {
    // A directory that is not there is only a key that is not there.
    let is_known_empty = site.product == Product::Files;
    site.alone();
    site.center().kill();
    let down = || site.builder("new").first_load_timeout(Duration::from_millis(600));
    let flow_only = down().fallback(Kind::Flow, limit(3).to_json()).start().unwrap();
    eventually("the fallback", || threshold(&flow_only) == Some(3));
    assert_eq!(flow_only.ready(), is_known_empty);
    let all = Kind::ALL.into_iter().fold(down(), |builder, kind| builder.fallback(kind, "[]"));
    let all = all.start().unwrap();
    eventually("it is ready", || all.ready());
    let usual = Kind::ALL.into_iter().filter(|kind| !kind.is_gateway());
    let usual = usual.fold(down(), |builder, kind| builder.fallback(kind, "[]")).start().unwrap();
    eventually("the gateway kinds need none", || usual.ready());
}

pub fn an_edited_snapshot_is_not_believed(site: &mut Site) {
    site.publish(&limit(20));
    let start = || site.builder("web").state_dir(Some(site.state.path().into())).start().unwrap();
    let snapshot = || {
        let mut files = fs::read_dir(&site.state).unwrap().map(|entry| entry.unwrap().path());
        files.find(|path| fs::read_to_string(path).is_ok_and(|text| text.contains("20.0")))
    };
    let first = start();
    eventually("a snapshot", || snapshot().is_some());
    drop(first);
    let path = snapshot().unwrap();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("20.0", "90.0")).unwrap();
    assert_eq!(threshold(&start()), Some(20));
    assert_eq!(snapshot(), Some(path));
}

pub fn pods_on_one_volume_share_their_snapshots_whatever_the_servers(site: &mut Site) {
    site.alone();
    site.publish(&limit(4));
    let files = || fs::read_dir(&site.state).unwrap().count();
    let start = |url: &str, id: &str, timeout| {
        let builder = Rulecast::builder(url, &site.app).env(site.env).instance(id);
        builder
            .state_dir(Some(site.state.path().into()))
            .first_load_timeout(timeout)
            .start()
            .unwrap()
    };
    let mut url = site.center().url();
    for pod in ["pod-1", "pod-2", "pod-3"] {
        let _pod = start(&url, pod, PATIENCE);
        eventually("one file for each kind", || files() == Kind::ALL.len());
    }

    let mut elsewhere = None;
    if site.product != Product::Files {
        let (added, address) = (site.center().proxy(), site.center().address());
        added.refuse();
        let unrelated = url.replace(&address, &added.address());
        url = url.replace(&address, &format!("{},{address}", added.address()));
        elsewhere = Some((added, unrelated));
    }
    site.center().kill();
    if let Some((_, unrelated)) = &elsewhere {
        assert_eq!(threshold(&start(unrelated, "pod-1", Duration::from_secs(1))), None);
    }
    let pod = start(&url, "pod-4", Duration::from_secs(1));
    comes_to_run(&pod, 4);
    eventually("the old files are gone", || files() == Kind::ALL.len());
}

pub fn status_shows_an_instance_that_cannot_write_its_snapshot(site: &mut Site) {
    site.publish(&limit(1));
    let obstacle = site.state.path().join("a-file");
    fs::write(&obstacle, "").unwrap();
    let _instance = site.builder("web").state_dir(Some(obstacle)).start().unwrap();
    assert_eq!(site.comes_to_report(&["unsaved"]).problems[0].instances, ["web"]);
}

pub fn javas_usual_name_for_hot_parameter_rules_is_read_and_written(site: &mut Site) {
    site.env = None;
    let [javas, ours] = ["param", "param-flow"].map(|kind| format!("{}-{kind}-rules", site.app));
    let hot = |count: u32| {
        rules(Kind::ParamFlow, &format!("{{resource: a, paramIdx: 0, count: {count}}}"))
    };
    let instance = site.instance("web");
    let comes_to_limit =
        |count| eventually("the limit", || instance.rules(Kind::ParamFlow) == hot(count));

    site.edit(&javas, Some(&hot(1).to_json()));
    comes_to_limit(1);
    site.publish(&hot(2));
    comes_to_limit(2);
    site.edit(&javas, None);
    site.apply(wait(site.control().plan_rollback(Kind::ParamFlow, None)));
    assert_eq!(
        (site.center().read(&javas), site.center().read(&ours)),
        (Some(hot(2).to_json()), None)
    );

    site.edit(&ours, Some(&hot(3).to_json()));
    comes_to_limit(3);
    assert!(site.comes_to_report(&["alias-ignored"]).problems[0].message.text.starts_with(&javas));
}

pub fn a_misspelt_environment_is_shown_the_key_that_exists(site: &mut Site) {
    site.publish(&limit(1));
    let real = site.key();
    site.env = Some("prdo");
    let status = wait(site.control().status()).unwrap();
    assert!(status.problems[0].message.text.ends_with(&format!("{real} does")), "{status:?}");

    let plan = wait(site.control().plan_publish(&limit(2))).unwrap();
    assert_eq!(codes(&plan.notes), ["creates-app", "similar-keys"]);
    assert!(plan.notes[1].text.contains(&format!("are {real}")), "{plan:?}");
}

pub fn default_ids_differ_on_one_host_and_last_over_a_restart(site: &mut Site) {
    site.publish(&limit(1));
    let start = || site.listed(site.builder("").start().unwrap());
    let id = |instance: &Rulecast| instance.identity().unwrap().id.clone();
    let mut instances = vec![start(), start(), start()];
    let ids: Vec<_> = instances.iter().map(id).collect();
    assert_eq!(ids[1..], [":2", ":3"].map(|suffix| format!("{}{suffix}", ids[0])));
    drop(instances.remove(1));
    instances.push(start());
    assert_eq!(id(&instances[2]), ids[1]);

    let one = Target::share(Share::Count(1));
    let receipt = site.apply(wait(site.control().plan_start(&limit(2), &one)));
    assert!(wait(site.control().wait_for(&receipt, PATIENCE)).unwrap().all_applied());
    assert_eq!(instances.iter().filter(|instance| threshold(instance) == Some(2)).count(), 1);
}

pub fn restore_takes_no_stale_snapshot_for_what_the_fleet_enforces(site: &mut Site) {
    site.edit(&site.key(), Some(&limit(1).to_json()));
    let stopped =
        site.builder("stopped").state_dir(Some(site.state.path().into())).start().unwrap();
    eventually("its snapshots", || fs::read_dir(&site.state).unwrap().count() == Kind::ALL.len());
    drop(stopped);
    site.edit(&site.key(), Some(&limit(2).to_json()));
    let _running = site.instance("running");
    site.edit(&site.key(), None);
    eventually("a refusal", || {
        let stale = wait(site.control().plan_restore_from(Kind::Flow, site.state.path()));
        matches!(stale, Err(ControlError::Unrecorded { .. }))
    });
}

/// etcd keeps a lease alive after its key is deleted, so nothing tells the instance but its rules.
pub fn an_instance_is_listed_again_when_a_whole_prefix_is_deleted(site: &mut Site) {
    site.publish(&limit(1));
    let _running = site.instance("running");
    let prefix = format!("/rules/{}-", site.app);
    let mut etcdctl = Command::new("etcdctl");
    etcdctl.env("ETCDCTL_API", "3").args([
        "--endpoints",
        &site.center().address(),
        "del",
        "--prefix",
        &prefix,
    ]);
    assert!(etcdctl.output().unwrap().status.success());
    site.comes_to_report(&["lost-and-unrecorded"]);
    assert!(!site.instance("new").ready());
}
