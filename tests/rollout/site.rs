//! An app of its own on a center that other tests share, and the instances that a test starts.

use std::{
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use rulecast::{
    Builder, Layout, Rulecast,
    control::{Control, ControlError, FleetStatus, Plan, Receipt, Revision},
    rule::{Kind, Rules},
    status::Message,
};
use rulecast_tests::{Center, PATIENCE, Product, eventually};
use tempfile::TempDir;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn wait<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

pub struct Site {
    pub product: Product,
    pub app: String,
    pub env: Option<&'static str>,
    pub state: TempDir,
    center: Arc<OnceLock<Center>>,
}

impl Site {
    pub fn new(product: Product, center: Arc<OnceLock<Center>>, app: String) -> Self {
        Self { product, app, env: Some("prod"), state: TempDir::new().unwrap(), center }
    }

    /// Takes a center that the test may stop.
    pub fn alone(&mut self) {
        self.center = Arc::default();
    }

    pub fn center(&self) -> &Center {
        self.center.get_or_init(|| Center::start(self.product))
    }

    /// The key of its flow rules.
    pub fn key(&self) -> String {
        format!("{}-flow-{}", self.app, self.env.unwrap_or("rules"))
    }

    pub fn control_as(&self, author: &str) -> Control {
        Control::new(self.center().store(), Layout::new(&self.app, self.env).unwrap(), author)
    }

    pub fn control(&self) -> Control {
        self.control_as("operator")
    }

    /// Has the independent client write a key, or delete it, and waits until that shows.
    pub fn edit(&self, key: &str, text: Option<&str>) {
        let (center, store) = (self.center(), self.center().store());
        text.map_or_else(|| center.delete(key), |text| center.write(key, text));
        eventually("the edit shows", || {
            let stored = wait(store.read(&key.parse().unwrap()));
            stored.is_ok_and(|stored| {
                stored.as_ref().map(|stored| &*stored.bytes) == text.map(str::as_bytes)
            })
        });
    }

    /// An instance with no snapshot.
    pub fn builder(&self, id: &str) -> Builder {
        let builder = Builder::on_store(self.center().store(), &self.app).env(self.env);
        builder.instance(id).state_dir(None).first_load_timeout(PATIENCE)
    }

    /// Starts an instance, and waits until the fleet lists it.
    pub fn instance(&self, id: &str) -> Rulecast {
        self.listed(self.builder(id).start().unwrap())
    }

    pub fn listed(&self, instance: Rulecast) -> Rulecast {
        let control = self.control();
        eventually("the instance is listed", || {
            let listed = wait(control.instances()).unwrap_or_default();
            listed.iter().any(|listed| Some(&listed.identity) == instance.identity())
        });
        instance
    }

    #[track_caller]
    pub fn apply(&self, plan: Result<Plan, ControlError>) -> Receipt {
        wait(self.control().apply(&plan.unwrap(), "test")).unwrap()
    }

    #[track_caller]
    pub fn publish(&self, rules: &Rules) -> Receipt {
        self.apply(wait(self.control().plan_publish(rules)))
    }

    pub fn stored(&self) -> Option<Rules> {
        Some(wait(self.control().get(Kind::Flow)).unwrap()?.rules.ok()?.value)
    }

    pub fn history(&self) -> Vec<Revision> {
        wait(self.control().history(Kind::Flow)).unwrap()
    }

    /// Waits until `status` has exactly the problems of these codes.
    #[track_caller]
    pub fn comes_to_report(&self, expected: &[&str]) -> FleetStatus {
        let (control, mut status) = (self.control(), None);
        rulecast_tests::wait_until(PATIENCE, || {
            let status = status.insert(wait(control.status()).unwrap());
            let done = status.problems.iter().map(|problem| &problem.message.code).eq(expected);
            std::thread::sleep(Duration::from_millis(if done { 0 } else { 50 }));
            done
        });
        let status = status.unwrap();
        assert_eq!(codes(status.problems.iter().map(|problem| &problem.message)), expected);
        status
    }
}

pub fn codes<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<&'a str> {
    messages.into_iter().map(|message| message.code.as_str()).collect()
}

pub fn rules(kind: Kind, text: &str) -> Rules {
    Rules::read(kind, text.as_bytes()).unwrap().value
}

/// The threshold of an instance's first flow rule.
pub fn threshold(instance: &Rulecast) -> Option<u32> {
    instance.flow().rules().first().map(|rule| rule.count as u32)
}

#[track_caller]
pub fn comes_to_run(instance: &Rulecast, count: u32) {
    eventually(&format!("a threshold of {count}"), || {
        threshold(instance) == Some(count) && instance.ready()
    });
}
