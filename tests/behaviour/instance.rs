//! A service that enforces the rules of one app.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use rulecast::{
    Event, Rulecast,
    rule::{Kind, Rules},
    status::KeyStatus,
    store::StoreError,
};
use rulecast_tests::{PATIENCE, wait_until};

pub const ENV: &str = "prod";

pub struct Instance {
    rulecast: Rulecast,
    disconnections: Arc<AtomicUsize>,
    rejections: Arc<AtomicUsize>,
}

impl Instance {
    pub fn start(url: &str, app: &str, env: &str, state_dir: Option<&Path>) -> Self {
        let [disconnections, rejections] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
        let counters = (disconnections.clone(), rejections.clone());
        let builder = Rulecast::builder(url, app)
            .env(env)
            .state_dir(state_dir.map(Into::into))
            .on_event(move |event| {
                counters.0.fetch_add(matches!(event, Event::Disconnected(_)).into(), SeqCst);
                counters.1.fetch_add(matches!(event, Event::Rejected { .. }).into(), SeqCst);
            });
        Self { rulecast: builder.start().unwrap(), disconnections, rejections }
    }

    pub fn blocks(&self, resource: &str) -> bool {
        self.rulecast.entry(resource).is_err()
    }

    pub fn ready(&self) -> bool {
        self.rulecast.ready()
    }

    pub fn connected(&self) -> bool {
        self.rulecast.status().connected
    }

    pub fn has_a_bad_login(&self) -> bool {
        matches!(self.rulecast.status().connection_error, Some(StoreError::BadLogin(_)))
    }

    /// How many outages it has told of.
    pub fn disconnections(&self) -> usize {
        self.disconnections.load(SeqCst)
    }

    /// How many documents it has told of as refused.
    pub fn rejections(&self) -> usize {
        self.rejections.load(SeqCst)
    }

    pub fn misses_its_key(&self) -> bool {
        self.flow().missing
    }

    pub fn refusal(&self) -> Option<String> {
        self.flow().refusals.pop().map(|refusal| refusal.reason)
    }

    /// All that it says of itself.
    pub fn describe(&self) -> String {
        format!("{:?} {:?}", self.rulecast.status(), self.rulecast)
    }

    #[track_caller]
    pub fn comes_to(&self, what: &str, holds: impl Fn(&Self) -> bool) {
        let took = wait_until(PATIENCE, || holds(self));
        assert!(took.is_some(), "the instance did not {what}: {:.1500}", self.describe());
    }

    #[track_caller]
    pub fn comes_to_block(&self, resource: &str) {
        self.comes_to(&format!("block {resource}"), |instance| instance.blocks(resource));
    }

    fn flow(&self) -> KeyStatus<Rules> {
        self.rulecast.status().keys.swap_remove(Kind::Flow as usize)
    }
}
