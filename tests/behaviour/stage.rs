//! What each test is given.

use std::sync::{Arc, LazyLock, OnceLock};

use rulecast::{Key, Layout, open_store, rule::Kind, store::Store};
use rulecast_tests::{Center, Product};
use tokio::runtime::Runtime;

use crate::instance::{ENV, Instance};

/// Started by the first test that needs it, and ended with the last that could.
pub type SharedCenter = OnceLock<Center>;

pub struct Stage {
    pub product: Product,
    /// An app that no other test uses.
    pub app: String,
    /// The key of its flow rules.
    pub key: Key,
    /// Where its instances list themselves.
    pub fleet: Key,
    shared: Arc<SharedCenter>,
}

impl Stage {
    pub fn new(product: Product, shared: Arc<SharedCenter>, app: String) -> Self {
        let layout = Layout::new(&app, Some(ENV)).unwrap();
        let (key, fleet) = (layout.key(Kind::Flow).clone(), layout.fleet().clone());
        Self { product, app, key, fleet, shared }
    }

    /// A center that other tests use too, and that must stay up.
    pub fn center(&self) -> &Center {
        self.shared.get_or_init(|| Center::start(self.product))
    }

    /// An instance of the app, with no snapshot.
    pub fn instance(&self, url: &str) -> Instance {
        Instance::start(url, &self.app, ENV, None)
    }

    /// Has the independent client store rules that block `resource`.
    pub fn publish(&self, center: &Center, resource: &str) {
        center.write(self.key.as_str(), &blocking(resource));
    }

    /// Publishes rules that block `resource`, and waits for `instance` to enforce them.
    #[track_caller]
    pub fn publish_to(&self, center: &Center, instance: &Instance, resource: &str) {
        self.publish(center, resource);
        instance.comes_to_block(resource);
    }

    /// Publishes rules that block `first`, and starts an instance that enforces them.
    #[track_caller]
    pub fn running(&self, center: &Center, url: &str) -> Instance {
        self.publish(center, "first");
        let instance = self.instance(url);
        instance.comes_to_block("first");
        instance
    }
}

/// A resource that every document of [`blocking`] blocks.
pub const ALWAYS: &str = "always";

/// Flow rules that block `resource` and [`ALWAYS`].
pub fn blocking(resource: &str) -> String {
    format!(r#"[{{"resource":"{resource}","count":0}},{{"resource":"{ALWAYS}","count":0}}]"#)
}

/// A new store, and so a new connection.
pub fn open(url: &str) -> Store {
    open_store(url).unwrap()
}

/// The runtime of the stores that tests use directly.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn wait<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}
