//! What an operator reads when nothing is enforced.

use std::{fs, sync::Arc};

use rulecast_core::{
    Layout,
    sync::{Feed, SyncOptions, Syncer},
};
use rulecast_rules::rule::Kind;

use crate::support::{PATIENCE, Site, limit};

#[tokio::test]
async fn a_mistyped_environment_is_a_warning_that_names_every_key() {
    let site = Site::with("shop-flow-prod.json", limit(1));
    let log = Arc::new(fs::File::create(site.outside("log")).unwrap());
    tracing_subscriber::fmt().with_writer(log).init();

    for env in ["prod", "prdo"] {
        let layout = Layout::new("shop", Some(env)).unwrap();
        let feeds = Kind::ALL.map(|kind| Feed {
            document: None,
            location: layout.key(kind).clone().into(),
            converter: Arc::new(kind),
            fallback: None,
            apply: Box::new(|_| Ok(())),
        });
        let options =
            SyncOptions { state_dir: None, first_load_timeout: PATIENCE, ..SyncOptions::default() };
        let syncer = Syncer::start(site.store().into(), feeds.into(), options).await.unwrap();
        assert!(syncer.status().ready());
    }

    let log = fs::read_to_string(site.outside("log")).unwrap();
    let is_ours = |line: &&str| line.contains("none of these keys") && line.contains("shop-");
    let warnings: Vec<_> = log.lines().filter(is_ours).collect();
    assert_eq!(warnings.len(), 1, "{log}");
    assert!(warnings[0].contains("WARN"));
    assert!(Kind::ALL.iter().all(|kind| warnings[0].contains(&format!("shop-{kind}-prdo"))));
}
