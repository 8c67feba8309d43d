//! Several apps on one center, which inherit the rules of a site's app.

use rulecast::{
    Builder, Engine, Layout, ManualClock, Rulecast,
    control::{Control, ControlError, Plan},
    rule::{Kind, Rules},
};
use rulecast_tests::{PATIENCE, eventually};

use crate::site::{Site, rules, wait};

/// One of those apps.
pub struct App<'a> {
    pub name: String,
    pub control: Control,
    platform: &'a Site,
}

impl<'a> App<'a> {
    pub fn of(platform: &'a Site, name: &str) -> Self {
        let name = format!("{name}{}", platform.app);
        let layout = Layout::new(&name, platform.env).unwrap();
        Self {
            name,
            control: Control::new(platform.center().store(), layout, "operator"),
            platform,
        }
    }

    /// An instance with no snapshot, whose clock stands still.
    pub fn builder(&self, id: &str) -> Builder {
        let site = self.platform;
        let builder = Builder::on_store(site.center().store(), &self.name).env(site.env);
        let builder = builder.inherit(&site.app).engine(still_engine());
        builder.instance(id).state_dir(None).first_load_timeout(PATIENCE)
    }

    pub fn instance(&self, id: &str) -> Rulecast {
        self.listed(self.builder(id))
    }

    /// Starts an instance, and waits until both fleets list it.
    pub fn listed(&self, builder: Builder) -> Rulecast {
        let instance = builder.start().unwrap();
        let id = instance.identity().unwrap().id.clone();
        let fleets =
            [(self.platform.control(), format!("{}/{id}", self.name)), (self.control.clone(), id)];
        for (control, id) in fleets {
            eventually("the instance is listed", || {
                wait(control.instances())
                    .unwrap_or_default()
                    .iter()
                    .any(|one| one.identity.id == id)
            });
        }
        instance
    }

    #[track_caller]
    pub fn publish(&self, rules: &Rules) {
        carry_out(&self.control, self.control.plan_publish(rules));
    }
}

pub fn still_engine() -> Engine {
    Engine::builder().clock(ManualClock::new()).build()
}

/// Applies a plan, and gives the instances that acknowledged it. All who should, must.
#[track_caller]
pub fn carry_out(
    control: &Control,
    plan: impl Future<Output = Result<Plan, ControlError>>,
) -> Vec<String> {
    let acks = wait(async {
        let receipt = control.apply(&plan.await?, "test").await?;
        control.wait_for(&receipt, PATIENCE).await
    });
    let acks = acks.unwrap();
    assert!(acks.all_applied(), "{acks}");
    acks.0.into_keys().collect()
}

pub fn flow(text: &str) -> Rules {
    rules(Kind::Flow, text)
}

pub fn passes(engine: &Engine, resource: &str, calls: usize) -> usize {
    (0..calls).filter(|_| engine.entry(resource).is_ok()).count()
}
