//! Credentials and TLS.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use rulecast_core::store::StoreError;
use rulecast_tests::{Center, Feature, Login, PATIENCE, Setup, TOKEN_LIFE, eventually};
use tempfile::TempDir;
use tokio::{sync::watch, time::timeout};
use tracing_subscriber::filter::LevelFilter;

use crate::{
    child,
    instance::{ENV, Instance},
    stage::{ALWAYS, Stage, blocking, open, wait},
};

#[track_caller]
pub fn assert_forbidden<T: std::fmt::Debug>(outcome: Result<T, StoreError>) {
    assert!(matches!(outcome, Err(StoreError::Forbidden(_))), "{outcome:?}");
}

#[track_caller]
pub fn assert_bad_login<T: std::fmt::Debug>(outcome: Result<T, StoreError>) {
    assert!(matches!(outcome, Err(StoreError::BadLogin(_))), "{outcome:?}");
}

pub fn refused_credentials(stage: &Stage) {
    let center = stage.guarded();
    stage.publish(center, "first");
    for login in [Login::Wrong, Login::Anonymous] {
        let url = center.url_as(login);
        let (read, instance) = (wait(stage.open(&url).read(&stage.key)), stage.instance(&url));
        if login == Login::Anonymous && stage.product.has(Feature::Tokens) {
            assert_forbidden(read);
            instance.comes_to("say why", |instance| instance.describe().contains("ACL token"));
        } else {
            assert_bad_login(read);
            instance.comes_to("say why", Instance::has_a_bad_login);
        }
        assert!(!instance.ready() && !instance.blocks(ALWAYS));
        assert_no_secret(stage, Login::Wrong, &instance.describe());
    }
}

pub fn no_file_or_status_holds_a_secret(stage: &Stage) {
    let (center, state) = (stage.guarded(), TempDir::new().unwrap());
    stage.publish(center, "first");
    let instance = Instance::start(&center.url(), &stage.app, ENV, Some(state.path()));
    let store = center.store();
    let files = || -> String {
        let paths = fs::read_dir(&state).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| format!("{path:?} {:?}", fs::read_to_string(&path))).collect()
    };
    let records = || wait(store.records(&stage.fleet)).unwrap().concat();
    eventually("a snapshot and a record", || files().contains("first") && !records().is_empty());
    for shown in [files(), records(), instance.describe(), format!("{store:?}")] {
        assert_no_secret(stage, Login::Writer, &shown);
    }
}

#[track_caller]
fn assert_no_secret(stage: &Stage, login: Login, shown: &str) {
    // The password of Redis's sentinels is in the URL whoever logs in.
    let secrets = stage.product.variables(login).into_iter().map(|(_, secret)| secret);
    for secret in secrets.chain(["sentinel-secret"]) {
        let as_bytes = format!("{:?}", secret.as_bytes());
        let forms = [secret, as_bytes.trim_matches(['[', ']'])];
        assert_eq!(shown.lines().find(|line| forms.iter().any(|form| line.contains(form))), None);
    }
}

/// A caller that never pauses, on a connection that keeps breaking.
pub fn logins_are_paced(stage: &Stage) {
    let center = stage.guarded();
    stage.publish(center, "first");
    let password = |login: Login| login.credentials().unwrap().1;
    for login in [Login::Wrong, Login::Writer] {
        let proxy = center.proxy();
        let store = stage.open(&proxy.url().replace(password(Login::Writer), password(login)));
        let began = Instant::now();
        for _ in 0..30 {
            drop(wait(async { timeout(Duration::from_millis(200), store.read(&stage.key)).await }));
            proxy.refuse();
            proxy.resume();
            thread::sleep(Duration::from_millis(50));
        }
        // A burst of 3, and 9 more in a minute.
        let allowed = 3 + began.elapsed().as_secs() as usize * 9 / 60 + 1;
        // ZooKeeper's client sends the password once more, when it returns to close a lost session.
        let logins =
            proxy.logins().div_ceil(if stage.product.has(Feature::NodeAcls) { 2 } else { 1 });
        assert!((1..=allowed).contains(&logins), "{login:?}: {logins}");
    }
}

pub fn variables_log_in_and_no_log_shows_them(stage: &Stage) {
    let center = stage.guarded();
    stage.publish(center, "first");
    for (login, outcome) in [(Login::Writer, "ready: true"), (Login::Wrong, "ready: false")] {
        let mut process = child::command("log", stage, &center.url_as(Login::Anonymous));
        process.envs(stage.product.variables(login));
        let log = String::from_utf8(process.output().unwrap().stdout).unwrap();
        let is_verbose = log.contains("DEBUG") || log.contains("TRACE");
        assert!(log.contains(outcome) && is_verbose, "{log:.2000}");
        assert_no_secret(stage, login, &log);
    }
}

/// Prints all that an instance and its client libraries log.
pub fn log_everything(stage: &Stage, url: &str) {
    tracing_subscriber::fmt().with_max_level(LevelFilter::TRACE).init();
    let instance = stage.instance(url);
    instance.comes_to("load or say why", |instance| instance.ready() || instance.has_a_bad_login());
    println!("ready: {}", instance.ready());
}

/// A center whose logins do not expire shows here that a new connection logs in again.
pub fn expired_tokens_are_renewed(stage: &Stage) {
    let center = stage.guarded();
    let outlive_the_token = || thread::sleep(TOKEN_LIFE + Duration::from_secs(2));
    let proxy = center.proxy();
    let (instance, store) = (stage.running(center, &proxy.url()), center.store());
    let first = wait(store.read(&stage.key)).unwrap().unwrap();

    outlive_the_token();
    let ours = blocking("second");
    wait(store.write(&stage.key, Some(&first.version), ours.as_bytes())).unwrap();
    instance.comes_to_block("second");

    outlive_the_token();
    let mut changes = wait(store.watch(std::slice::from_ref(&stage.key))).unwrap();
    stage.publish_to(center, &instance, "third");
    wait(async { timeout(PATIENCE, changes.next()).await }).unwrap().unwrap().unwrap();
    assert!(wait(store.keys()).unwrap().contains(&stage.key));
    assert_eq!(instance.disconnections(), 0);

    proxy.refuse();
    proxy.resume();
    stage.publish_to(center, &instance, "fourth");
    eventually("a presence record", || wait(store.records(&stage.fleet)).unwrap().len() == 1);
}

pub fn read_only_credentials(stage: &Stage) {
    let center = stage.guarded();
    let url = center.url_as(Login::Reader);
    let (instance, store) = (stage.running(center, &url), open(&url));

    let first = wait(store.read(&stage.key)).unwrap().unwrap();
    assert_forbidden(wait(store.swap(&stage.key, Some(&first.version), b"[]")));
    assert_forbidden(wait(store.swap(&stage.key.history(), None, b"{}")));
    let (_record, latest) = watch::channel("record".to_owned());
    assert_forbidden(wait(store.announce(&stage.fleet, "web-1", latest)));
    assert_eq!(center.read(stage.key.as_str()), Some(blocking("first")));

    stage.publish_to(center, &instance, "second");
    assert_eq!(instance.disconnections(), 0);
}

pub fn tls_and_client_certificates(stage: &Stage) {
    let center = Center::start_with(stage.product, Setup { tls: true, ..Setup::default() });
    let url = center.url();
    let (instance, store) = (stage.running(&center, &url), center.store());
    stage.publish_to(&center, &instance, "second");
    assert!(wait(store.keys()).unwrap().contains(&stage.key));

    let before = |option: &str| url[..url.find(option).unwrap() - 1].to_owned();
    for (flaw, url) in [
        ("another authority", url.replace("ca.pem", "stranger.pem")),
        ("another host name", url.replace("127.0.0.1", "localhost")),
        ("a missing file", url.replace("ca.pem", "missing.pem")),
        ("a key in place of a certificate", url.replace("ca.pem", "client.key")),
        ("no client certificate", before("cert=")),
        ("no TLS", before("ca=")),
    ] {
        let read = wait(open(&url).read(&stage.key));
        assert!(read.is_err(), "{flaw}: {read:?}");
    }
}
