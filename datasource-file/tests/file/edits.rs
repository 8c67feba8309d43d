//! Every way in which a file comes to change.

use std::{
    fs::{self, File},
    time::{Duration, Instant},
};

use rulecast_core::replace_file;

use crate::support::{Followed, Site, eventually, limit, yaml_limit};

/// Makes many edits. Each must be the next event, and most must come well before the poll would.
#[track_caller]
fn assert_follows(followed: &Followed, edit: impl Fn(u32)) {
    followed.expect_applied(&[1]);
    let delays = (2..22).map(|count| {
        edit(count);
        let written = Instant::now();
        followed.expect_applied(&[count]);
        written.elapsed()
    });
    let late = delays.filter(|delay| *delay > Duration::from_secs(1)).count();
    assert!(late < 5, "{late} edits were late");
}

#[test]
fn in_place_writes() {
    for (name, text) in [("flow.json", limit as fn(_) -> _), ("flow.yml", yaml_limit)] {
        let site = Site::with(name, text(1));
        assert_follows(&site.follow(), |count| site.write(name, text(count)));
    }
}

#[test]
fn a_new_file_renamed_over_the_old() {
    let site = Site::with("flow.yaml", yaml_limit(1));
    assert_follows(&site.follow(), |count| {
        replace_file(&site.path("flow.yaml"), yaml_limit(count).as_bytes()).unwrap();
    });
}

#[test]
fn an_editor_that_moves_the_old_file_away_first() {
    let site = Site::with("flow.json", limit(1));
    let followed = site.follow();
    for count in 2..22 {
        fs::rename(site.path("flow.json"), site.path("flow.json~")).unwrap();
        site.write("flow.json", limit(count));
        fs::remove_file(site.path("flow.json~")).unwrap();
        eventually(|| followed.counts() == Some(vec![count]));
    }
}

#[cfg(unix)]
#[test]
fn a_kubernetes_config_map() {
    use std::os::unix::fs::symlink;
    let site = Site::with("..1/flow.yaml", yaml_limit(1));
    symlink("..1", site.path("..data")).unwrap();
    symlink("..data/flow.yaml", site.path("flow.yaml")).unwrap();
    assert_follows(&site.follow(), |count| {
        site.write(format!("..{count}/flow.yaml"), yaml_limit(count));
        symlink(format!("..{count}"), site.path("..data_tmp")).unwrap();
        fs::rename(site.path("..data_tmp"), site.path("..data")).unwrap();
        fs::remove_dir_all(site.path(&format!("..{}", count - 1))).unwrap();
    });
}

#[cfg(unix)]
#[test]
fn a_directory_link_that_is_pointed_elsewhere() {
    let site = Site::new();
    let release = |count: u32| {
        let directory = site.outside(&count.to_string());
        replace_file(&directory.join("flow.json"), limit(count).as_bytes()).unwrap();
        std::os::unix::fs::symlink(directory, site.outside("next")).unwrap();
        fs::rename(site.outside("next"), site.rules()).unwrap();
    };
    release(1);
    assert_follows(&site.follow(), release);
}

#[cfg(unix)]
#[test]
fn the_target_of_a_link() {
    let site = Site::with("real/limits", limit(1));
    std::os::unix::fs::symlink("real/limits", site.path("flow.json")).unwrap();
    assert_follows(&site.follow(), |count| site.write("real/limits", limit(count)));
}

#[test]
fn a_directory_that_appears_late_and_is_recreated() {
    let site = Site::new();
    let followed = site.follow();
    for count in 1..4 {
        followed.expect_missing();
        replace_file(&site.path("flow.json"), limit(count).as_bytes()).unwrap();
        followed.expect_applied(&[count]);
        site.write("flow.json", limit(count + 10));
        followed.expect_applied(&[count + 10]);
        fs::remove_dir_all(site.rules()).unwrap();
    }
}

#[test]
fn two_edits_of_one_size_and_timestamp() {
    let site = Site::with("flow.json", limit(1));
    let stamp = fs::metadata(site.path("flow.json")).unwrap().modified().unwrap();
    let followed = site.follow();
    followed.expect_applied(&[1]);
    let mut file = File::options().write(true).open(site.path("flow.json")).unwrap();
    std::io::Write::write_all(&mut file, limit(2).as_bytes()).unwrap();
    file.set_modified(stamp).unwrap();
    drop(file);
    followed.expect_applied(&[2]);
}

#[test]
fn a_change_that_sends_no_event() {
    let site = Site::with("flow.json", limit(1));
    fs::create_dir(site.outside("elsewhere")).unwrap();
    fs::hard_link(site.path("flow.json"), site.outside("elsewhere/link")).unwrap();
    let followed = site.follow();
    followed.expect_applied(&[1]);
    fs::write(site.outside("elsewhere/link"), limit(2)).unwrap();
    eventually(|| followed.counts() == Some(vec![2]));
}

#[test]
fn a_burst_ends_on_its_last_edit() {
    let site = Site::with("flow.json", limit(0));
    let followed = site.follow();
    for count in 1..=500 {
        site.write("flow.json", limit(count));
        site.write(format!("other-{count}"), "");
    }
    eventually(|| followed.counts() == Some(vec![500]));
}
