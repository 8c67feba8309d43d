//! An app of its own on a center, its instances, and the command.

use std::{
    collections::BTreeMap,
    fs,
    process::{Command, Stdio},
    sync::{Arc, OnceLock},
    thread::sleep,
    time::Duration,
};

use rulecast_tests::{Center, PATIENCE, Process, Product, eventually, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use crate::service::{self, Load};

pub struct Shop {
    pub instances: BTreeMap<String, Process>,
    product: Product,
    app: String,
    loads: Vec<Load>,
    started: usize,
    directory: TempDir,
    center: Arc<OnceLock<Center>>,
}

/// A command that is running.
pub struct Running(pub Process, std::path::PathBuf);

/// A command that has ended, and all that it printed.
pub struct Ended {
    code: Option<i32>,
    pub text: String,
}

impl Running {
    pub fn printed(&self) -> String {
        fs::read_to_string(&self.1).unwrap()
    }

    pub fn end(mut self) -> Ended {
        assert!(wait_until(5 * PATIENCE, || self.0.has_exited()).is_some(), "{}", self.printed());
        Ended { code: self.0.0.wait().unwrap().code(), text: self.printed() }
    }
}

impl Ended {
    /// Checks its exit status, and that it said each of these.
    #[track_caller]
    pub fn is(self, code: i32, said: &[&str]) -> Self {
        assert!(
            self.code == Some(code) && said.iter().all(|part| self.text.contains(part)),
            "{:?}: {}",
            self.code,
            self.text
        );
        self
    }
}

impl Shop {
    pub fn new(product: Product, center: Arc<OnceLock<Center>>, app: String) -> Self {
        let (instances, loads, directory) = (BTreeMap::new(), Vec::new(), TempDir::new().unwrap());
        Self { instances, product, app, loads, started: 0, directory, center }
    }

    /// Takes a center that the test may stop.
    pub fn alone(&mut self) -> &mut Self {
        self.center = Arc::default();
        self
    }

    pub fn center(&self) -> &Center {
        self.center.get_or_init(|| Center::start(self.product))
    }

    pub fn key(&self) -> String {
        format!("{}-flow-rules", self.app)
    }

    /// Publishes the stable flow rules, and starts so many instances.
    pub fn open(&mut self, stable: &str, size: usize, loads: &[Load]) {
        self.run("publish flow RULES", stable).is(0, &[]);
        self.loads = loads.into();
        (0..size).for_each(|_| self.add_instance());
        self.until(|status| status["instances"].as_array().unwrap().len() == size);
    }

    pub fn add_instance(&mut self) {
        self.started += 1;
        let id = format!("web-{}", self.started);
        let process = service::start(
            self.center(),
            &self.app,
            &id,
            &self.loads,
            &self.directory.path().join(&id),
        );
        self.instances.insert(id.clone(), process);
        eventually("it has its rules", || self.threshold(&id).is_some());
    }

    pub fn stop_cleanly(&mut self, id: &str) {
        let mut process = self.instances.remove(id).unwrap();
        drop(process.0.stdin.take());
        assert!(process.0.wait().unwrap().success());
    }

    pub fn signal(&self, id: &str, signal: &str) {
        let pid = self.instances[id].0.id();
        assert!(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill -{signal} {pid}"))
                .status()
                .unwrap()
                .success()
        );
    }

    fn threshold(&self, id: &str) -> Option<f64> {
        fs::read_to_string(self.directory.path().join(id)).ok()?.parse().ok()
    }

    /// The instances whose first flow rule has this threshold, by their own word.
    pub fn on(&self, threshold: f64) -> Vec<String> {
        self.instances.keys().filter(|id| self.threshold(id) == Some(threshold)).cloned().collect()
    }

    /// Waits for an instance to have this threshold.
    pub fn canary(&self, threshold: f64) -> String {
        eventually("there is a canary", || !self.on(threshold).is_empty());
        self.on(threshold).remove(0)
    }

    /// Starts the command. `RULES` in `arguments` is a file with these rules.
    pub fn spawn(&self, arguments: &str, rules: &str) -> Running {
        let [file, log] = ["yaml", "log"]
            .map(|end| self.directory.path().join(format!("{}.{end}", fastrand::u64(..))));
        fs::write(&file, format!("[{rules}]")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_rulecast"));
        command.args(
            arguments
                .split(' ')
                .map(|word| if word == "RULES" { file.as_os_str() } else { word.as_ref() }),
        );
        command
            .env_clear()
            .env("RULECAST_SOURCE", self.center().url())
            .envs(self.center().presence().map(|url| ("RULECAST_PRESENCE", url)))
            .env("RULECAST_APP", &self.app);
        let output = fs::File::create(&log).unwrap();
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        Running(Process::spawn(&mut command), log)
    }

    pub fn run(&self, arguments: &str, rules: &str) -> Ended {
        self.spawn(arguments, rules).end()
    }

    /// Starts `rollout run` with these further options.
    pub fn guard(&self, options: &str, rules: &str) -> Running {
        self.spawn(&format!("rollout run flow RULES {options}"), rules)
    }

    /// Gives `status --json`, once it is as wanted.
    #[track_caller]
    pub fn until(&self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        let came = wait_until(PATIENCE, || {
            sleep(Duration::from_millis(200));
            status = serde_json::from_str(&self.run("status --json", "").text).unwrap_or_default();
            !status.is_null() && is_wanted(&status)
        });
        assert!(came.is_some(), "{status}");
        status
    }
}

/// The health of the flow rollout in a `status`.
pub fn health(status: &Value) -> &Value {
    &status["kinds"][0]["rollout"]["health"]
}
