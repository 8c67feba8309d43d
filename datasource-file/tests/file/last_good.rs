//! Only a valid document changes the rules, and every other one is reported.

use std::fs::{self, File};

use rulecast_base::Digest;
use rulecast_core::sync::SourceEvent;

use crate::support::{Site, limit, yaml_limit};

#[test]
fn a_bad_document_leaves_the_rules_and_says_why() {
    let site = Site::with("flow.json", limit(1));
    let followed = site.follow();
    followed.expect_applied(&[1]);
    for (document, reason) in [
        (&br#"[{"resource": "pay", "count": 2}"#[..], "ends too early"),
        (br#"[{"resource": "pay", "count": 2}, {"resource": "b"}]"#, "count is required"),
        (b"", "blank"),
        (b" \n", "blank"),
        (b"\xff\xff", "not UTF-8"),
    ] {
        site.write("flow.json", document);
        followed.expect_rejected(reason);
        assert_eq!(followed.counts().unwrap(), [1]);
        let status = followed.source.status();
        assert!(status.ready());
        assert_eq!(status.keys[0].refusals[0].digest, Some(Digest::of(document)));
    }
    followed.expect_silence();

    site.write("flow.json", limit(1));
    followed.expect_applied(&[1]);
    assert_eq!(followed.source.status().keys[0].refusals, []);
    site.write("flow.json", "[]");
    followed.expect_applied(&[]);
}

#[test]
fn a_deleted_file_leaves_the_rules() {
    let site = Site::with("flow.json", limit(1));
    let followed = site.follow();
    followed.expect_applied(&[1]);
    fs::remove_file(site.path("flow.json")).unwrap();
    followed.expect_missing();
    assert!(followed.source.status().keys[0].missing);
    assert_eq!(followed.counts().unwrap(), [1]);
    site.write("flow.json", limit(1));
    followed.expect_applied(&[1]);
}

#[test]
fn a_file_that_cannot_be_read_leaves_the_rules() {
    let site = Site::with("flow.json", limit(1));
    let followed = site.follow();
    followed.expect_applied(&[1]);

    site.write("flow.yaml", yaml_limit(2));
    followed.expect_rejected("remove one");
    assert_eq!(followed.counts().unwrap(), [1]);
    fs::remove_file(site.path("flow.json")).unwrap();
    followed.expect_applied(&[2]);

    File::create(site.path("huge")).unwrap().set_len(17 << 20).unwrap();
    fs::rename(site.path("huge"), site.path("flow.yaml")).unwrap();
    followed.expect_rejected("over the limit");
    assert_eq!(followed.counts().unwrap(), [2]);
}

#[test]
fn warnings_come_with_the_rules() {
    let site = Site::with("flow.yaml", yaml_limit(1) + "  limitAp: web\n");
    let SourceEvent::Applied(_, running) = site.follow().next() else { panic!("not applied") };
    assert!(running.warnings[0].message.contains("did you mean limitApp"));
}
