//! A fleet that upgrades one instance at a time, with the released command as the old ones.

use std::{
    env,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use rulecast::{control::Cause, rule::Kind};
use rulecast_tests::{PATIENCE, eventually};

use crate::{
    fleet::{limit, percent},
    site::{Site, comes_to_run, wait},
};

fn released(site: &Site, arguments: &[&str]) -> Command {
    let caches = env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let mut command = Command::new(caches.join("rulecast/released-fb22ad3/bin/rulecast"));
    command
        .args(["--source", &site.center().url(), "--app", &site.app, "--env", "prod"])
        .args(arguments);
    command
        .env("RULECAST_STATE_DIR", site.state.path())
        .current_dir(&site.state)
        .stdin(Stdio::null());
    command
}

#[track_caller]
fn run(site: &Site, arguments: &[&str], count: u32) -> String {
    std::fs::write(site.state.path().join("rules"), limit(count).to_json()).unwrap();
    let output = released(site, arguments).output().expect("run scripts/build-released");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn released_instances_and_commands_work_beside_todays(site: &mut Site) {
    site.alone();
    run(site, &["publish", "flow", "rules", "-m", "first"], 1);
    run(site, &["publish", "flow", "rules"], 2);
    let old = Running(
        released(site, &["watch", "--instance", "old"]).stdout(Stdio::null()).spawn().unwrap(),
    );
    let (new, control) = (site.instance("new"), site.control());
    eventually("both are listed", || run(site, &["status"], 0).matches(" flow ").count() == 2);
    let both_apply = |plan| {
        let acks = wait(control.wait_for(&site.apply(plan), PATIENCE));
        assert_eq!(acks.unwrap().to_string(), "2 of 2 applied");
    };

    // Each release ends a rollout that the other began.
    run(site, &["rollout", "start", "flow", "rules", "--percent", "100"], 3);
    comes_to_run(&new, 3);
    both_apply(wait(control.plan_promote(Kind::Flow)));
    both_apply(wait(control.plan_start(&limit(4), &percent(100.0))));
    assert!(run(site, &["rollout", "abort", "flow"], 0).contains("2 of 2 applied"));
    both_apply(wait(control.plan_rollback(Kind::Flow, Some(1))));
    run(site, &["publish", "flow", "rules"], 5);
    comes_to_run(&new, 5);

    let causes: Vec<_> = site.history().iter().map(|entry| entry.cause).collect();
    use Cause::*;
    assert_eq!(
        causes,
        [Publish, Publish, Start, Promote, Start, Abort, Rollback { to: 1 }, External]
    );
    site.comes_to_report(&[]);

    // The old instance's snapshot serves its successor, and then `restore`.
    let has_it = |entry: std::fs::DirEntry| {
        std::fs::read_to_string(entry.path()).is_ok_and(|text| text.contains(r#"count\":5.0"#))
    };
    eventually("its snapshot", || std::fs::read_dir(&site.state).unwrap().flatten().any(has_it));
    drop(old);
    site.edit(&site.key(), None);
    assert!(
        wait(control.plan_restore_from(Kind::Flow, site.state.path())).unwrap().changes.is_empty()
    );
    comes_to_run(
        &site.builder("old").state_dir(Some(site.state.path().into())).start().unwrap(),
        5,
    );
}
