//! Instances of one app on a directory, and ways to load them.

use std::{
    fs,
    sync::{Arc, LazyLock},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rulecast::{
    Builder, Call, Event, Layout, Rulecast,
    control::{Control, FleetStatus, Plan},
    open_store,
    rule::{Kind, Rules},
    status::BackendState,
};
use rulecast_tests::{PATIENCE, eventually};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// The seconds over which the rules count.
pub const WINDOW: u64 = 600;

pub fn wait<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// A rule on `resource` whose `count` is for a second, with `more` fields and `config`.
pub fn rule(resource: &str, count: u32, more: &str, config: &str) -> String {
    let id = resource.bytes().map(u64::from).sum::<u64>();
    let config = format!(r#"{{"flowId":{id},"windowIntervalMs":{}{config}}}"#, WINDOW * 1000);
    format!(
        r#"{{"resource":"{resource}","count":{count},"clusterMode":true,"clusterConfig":{config}{more}}}"#
    )
}

/// A rule that gives the whole fleet `count` times [`WINDOW`] tokens.
pub fn total(resource: &str, count: u32, more: &str) -> String {
    rule(resource, count, more, r#","thresholdType":1"#)
}

pub fn rules(kind: Kind, rules: &[String]) -> Rules {
    Rules::read(kind, format!("[{}]", rules.join(",")).as_bytes()).unwrap().value
}

pub struct Fleet {
    pub instances: Vec<Rulecast>,
    pub control: Control,
    /// The backend's states, as the instances' listeners heard them.
    pub heard: Arc<Mutex<Vec<BackendState>>>,
    pub directory: TempDir,
    layout: Layout,
    backend: Option<String>,
}

impl Fleet {
    /// The app `shop` in `prod`, with no rules and no instances.
    pub fn new(backend: Option<String>) -> Self {
        Self::of("shop", "prod", backend)
    }

    pub fn of(app: &str, env: &str, backend: Option<String>) -> Self {
        let (directory, layout) = (TempDir::new().unwrap(), Layout::new(app, Some(env)).unwrap());
        let store = open_store(directory.path().to_str().unwrap()).unwrap();
        let control = Control::new(store, layout.clone(), "operator");
        Self { instances: Vec::new(), control, heard: Arc::default(), directory, layout, backend }
    }

    pub fn with(self, kind: Kind, document: &[String]) -> Self {
        let file = self.directory.path().join(format!("{}.json", self.layout.key(kind)));
        fs::write(file, rules(kind, document).to_json()).unwrap();
        self
    }

    pub fn builder(&self, id: &str) -> Builder {
        let heard = self.heard.clone();
        let builder = Rulecast::builder(self.directory.path().to_str().unwrap(), self.layout.app());
        let builder =
            builder.env(self.layout.env()).instance(id).state_dir(None).on_event(move |event| {
                if let Event::Backend(backend) = event {
                    heard.lock().push(backend.state);
                }
            });
        self.backend.iter().fold(builder, |builder, url| builder.cluster(url))
    }

    /// Starts `web-0` and so on, and waits until all know of each other and of the backend.
    pub fn started(self, size: usize) -> Self {
        let fleet = self.launched(size);
        fleet.settle(size as u64);
        fleet
    }

    pub fn launched(mut self, size: usize) -> Self {
        self.instances =
            (0..size).map(|n| self.builder(&format!("web-{n}")).start().unwrap()).collect();
        self
    }

    pub fn settle(&self, size: u64) {
        eventually("the fleet has settled", || {
            self.instances.iter().map(Rulecast::cluster).all(|cluster| {
                cluster.instances == size && cluster.is_counting() == self.backend.is_some()
            })
        });
    }

    /// What each instance passes, one after the other.
    pub fn drain<'a>(&self, call: impl Into<Call<'a>>) -> Vec<u64> {
        let call = call.into();
        self.instances
            .iter()
            .map(|instance| drain_gently(|| instance.entry(call).is_ok()))
            .collect()
    }

    pub fn carry_out<E: std::fmt::Debug>(&self, plan: impl Future<Output = Result<Plan, E>>) {
        let receipt = wait(self.control.apply(&wait(plan).unwrap(), "")).unwrap();
        assert!(wait(self.control.wait_for(&receipt, PATIENCE)).unwrap().all_applied());
    }

    /// The status, once its problems have these codes.
    #[track_caller]
    pub fn comes_to_report(&self, codes: &[&str]) -> FleetStatus {
        let status = || wait(self.control.status()).unwrap();
        eventually(&format!("status has {codes:?}"), || {
            let status = status();
            status.instances.len() == self.instances.len()
                && status
                    .problems
                    .iter()
                    .map(|problem| &*problem.message.code)
                    .eq(codes.iter().copied())
        });
        status()
    }
}

/// Calls until none has passed for long enough that every lease is back, and counts the passes.
pub fn drain(mut passes: impl FnMut() -> bool) -> u64 {
    let (mut passed, mut last_pass) = (0, Instant::now());
    while last_pass.elapsed() < Duration::from_millis(600) {
        if passes() {
            (passed, last_pass) = (passed + 1, Instant::now());
            assert!(passed < 100_000, "there is no limit");
        } else {
            thread::sleep(Duration::from_millis(5));
        }
    }
    passed
}

/// On a busy machine the backend answers late, and a few calls pass by their share meanwhile.
#[track_caller]
pub fn assert_about(passed: &[u64], expected: u64) {
    let sum: u64 = passed.iter().sum();
    assert!(
        (expected * 95 / 100..=expected * 105 / 100).contains(&sum),
        "{passed:?}, not {expected}"
    );
}

/// As [`drain`], at no more than a thousand calls a second.
pub fn drain_gently(mut passes: impl FnMut() -> bool) -> u64 {
    drain(|| {
        thread::sleep(Duration::from_millis(1));
        passes()
    })
}
