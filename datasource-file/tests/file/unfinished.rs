//! A file that is still being written is not applied, though its first part is valid YAML.
#![cfg(target_os = "linux")]

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use rulecast_core::sync::SourceEvent;

use crate::support::{Followed, Site, counts, eventually, yaml_limit};

fn begin(path: &Path) -> File {
    let mut file = File::create(path).unwrap();
    file.write_all(yaml_limit(10).as_bytes()).unwrap();
    file
}

#[track_caller]
fn assert_waits_for(mut file: File, followed: &Followed) {
    followed.expect_silence();
    file.write_all(yaml_limit(20).as_bytes()).unwrap();
    drop(file);
    followed.expect_applied(&[10, 20]);
}

/// A source that has seen its file written and closed.
fn after_an_edit() -> (Site, Followed) {
    let site = Site::with("flow.yaml", yaml_limit(1));
    let followed = site.follow();
    followed.expect_applied(&[1]);
    site.write("flow.yaml", yaml_limit(2));
    followed.expect_applied(&[2]);
    (site, followed)
}

#[test]
fn a_slow_writer() {
    let (site, followed) = after_an_edit();
    assert_waits_for(begin(&site.path("flow.yaml")), &followed);
}

#[test]
fn a_writer_that_began_before_the_source() {
    let site = Site::with("flow.yaml", "");
    let file = begin(&site.path("flow.yaml"));
    let followed = Followed::start(site.builder().first_load_timeout(Duration::from_millis(300)));
    assert!(!followed.source.ready());
    assert_waits_for(file, &followed);
}

#[test]
fn a_writer_in_a_directory_that_was_not_watched() {
    let (site, followed) = after_an_edit();
    fs::create_dir(site.outside("next")).unwrap();
    let file = begin(&site.outside("next/flow.yaml"));
    fs::rename(site.rules(), site.outside("previous")).unwrap();
    fs::rename(site.outside("next"), site.rules()).unwrap();
    thread::sleep(Duration::from_millis(2500));
    assert_eq!(followed.counts().unwrap(), [2]);
    drop(file);
    eventually(|| followed.counts() == Some(vec![10]));
}

#[test]
fn no_part_of_a_thousand_quick_writes_is_applied() {
    let (site, followed) = after_an_edit();
    for count in 1..=1000 {
        begin(&site.path("flow.yaml")).write_all(yaml_limit(count).as_bytes()).unwrap();
        thread::sleep(Duration::from_micros(u64::from(count % 50) * 20));
    }
    eventually(|| followed.counts() == Some(vec![10, 1000]));
    for event in followed.events.try_iter() {
        let whole =
            matches!(&event, SourceEvent::Applied(_, rules) if counts(&rules.value).len() == 2);
        assert!(whole, "{event:?}");
    }
}

#[test]
fn a_file_that_is_closed_between_its_parts_drops_no_rule() {
    let rule = |name: &str, count: u32| yaml_limit(count).replace("pay", name);
    let site = Site::with("flow.yaml", rule("a", 1) + &rule("b", 1) + &rule("c", 1));
    let followed = site.follow();
    followed.expect_applied(&[1, 1, 1]);
    site.write("flow.yaml", rule("a", 2));
    for name in ["b", "c"] {
        thread::sleep(Duration::from_millis(100));
        let mut file = File::options().append(true).open(site.path("flow.yaml")).unwrap();
        file.write_all(rule(name, 2).as_bytes()).unwrap();
    }
    followed.expect_applied(&[2, 2, 2]);

    let began = Instant::now();
    site.write("flow.yaml", rule("a", 3));
    followed.expect_applied(&[3]);
    assert!(began.elapsed() >= Duration::from_secs(1));
}
