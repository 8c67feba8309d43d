//! A center, its instances and an operator.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rulecast::{
    Builder, Event, Layout, Rulecast,
    control::{Control, ControlError, Plan, Share, Target},
    rule::{FlowRule, Kind, Rules},
};
use rulecast_tests::{Center, PATIENCE, Product, eventually};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub const SIZE: usize = 20;
pub const KEY: &str = "shop-flow-prod";
pub const RESOURCE: &str = "createOrder";
/// The threshold that every fleet starts on.
pub const STABLE: u32 = 1000;

pub fn limit(count: u32) -> Rules {
    vec![FlowRule::qps(RESOURCE, count.into()).build().unwrap()].into()
}

pub fn percent(percent: f64) -> Target {
    Target::share(Share::Percent(percent))
}

pub fn layout() -> Layout {
    Layout::new("shop", Some("prod")).unwrap()
}

pub struct Instance {
    pub rulecast: Rulecast,
    /// Each threshold that it has put in force.
    applied: Arc<Mutex<Vec<u32>>>,
}

impl Instance {
    pub fn threshold(&self) -> Option<u32> {
        self.rulecast.flow().rules().first().map(|rule| rule.count as u32)
    }

    pub fn thresholds_so_far(&self) -> Vec<u32> {
        let mut applied = self.applied.lock().clone();
        applied.dedup();
        applied
    }
}

pub struct Fleet {
    pub instances: Vec<Instance>,
    pub control: Control,
    pub runtime: Runtime,
    pub center: Center,
    state: TempDir,
}

impl Fleet {
    pub fn start(product: Product) -> Self {
        let center = Center::start(product);
        let control = Control::new(center.store(), layout(), "operator");
        let (runtime, state) = (Runtime::new().unwrap(), TempDir::new().unwrap());
        let mut fleet = Self { instances: Vec::new(), control, runtime, center, state };
        fleet.carry_out(fleet.control.plan_publish(&limit(STABLE)));
        fleet.instances = (0..SIZE).map(|number| fleet.instance(number, PATIENCE)).collect();
        fleet.wait_until_listed();
        fleet.expect(&[(STABLE, SIZE)]);
        fleet
    }

    pub fn instance(&self, number: usize, first_load_timeout: Duration) -> Instance {
        let applied = Arc::new(Mutex::new(Vec::new()));
        let log = applied.clone();
        let rulecast = Builder::on_store(self.center.store(), "shop")
            .env("prod")
            .instance(&format!("web-{number}"))
            .state_dir(Some(self.state.path().into()))
            .first_load_timeout(first_load_timeout)
            .on_event(move |event| {
                if let Event::Applied(_, running) = event
                    && let Rules::Flow(rules) = &*running.value
                {
                    log.lock().push(rules[0].count as u32);
                }
            });
        Instance { rulecast: rulecast.start().unwrap(), applied }
    }

    pub fn wait_until_listed(&self) {
        eventually("every instance is listed", || {
            self.runtime.block_on(self.control.instances()).is_ok_and(|listed| listed.len() == SIZE)
        });
    }

    /// Applies a plan, and gives how many instances acknowledged it. All who should, must.
    #[track_caller]
    pub fn carry_out(&self, plan: impl Future<Output = Result<Plan, ControlError>>) -> usize {
        let acks = self.runtime.block_on(async {
            let receipt = self.control.apply(&plan.await?, "test").await?;
            self.control.wait_for(&receipt, PATIENCE).await
        });
        let acks = acks.unwrap();
        assert!(acks.all_applied(), "{acks}");
        acks.0.len()
    }

    pub fn start_rollout(&self, threshold: u32, share: f64) -> usize {
        self.carry_out(self.control.plan_start(&limit(threshold), &percent(share)))
    }

    pub fn abort(&self) -> usize {
        self.carry_out(self.control.plan_abort(Kind::Flow))
    }

    /// The numbers of the instances that enforce `threshold`.
    pub fn on(&self, threshold: u32) -> BTreeSet<usize> {
        (0..self.instances.len())
            .filter(|&n| self.instances[n].threshold() == Some(threshold))
            .collect()
    }

    /// Waits until so many instances enforce each threshold.
    #[track_caller]
    pub fn expect(&self, counts: &[(u32, usize)]) {
        eventually(&format!("{counts:?}"), || {
            counts.iter().all(|&(threshold, instances)| self.on(threshold).len() == instances)
        });
    }
}
