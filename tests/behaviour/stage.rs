//! What each test is given.

use std::sync::{Arc, LazyLock, OnceLock};

use rulecast::{
    Layout, open_store,
    rule::Kind,
    store::{Ability, Key, Store, StoreError},
};
use rulecast_tests::{Center, Product, Setup, eventually};
use tokio::runtime::Runtime;

use crate::instance::{ENV, Instance};

/// The centers that tests share. Each is started by the first test that needs it.
#[derive(Default)]
pub struct Centers {
    open: OnceLock<Center>,
    guarded: OnceLock<Center>,
}

pub struct Stage {
    pub product: Product,
    /// An app that no other test uses.
    pub app: String,
    /// The key of its flow rules.
    pub key: Key,
    /// Where its instances list themselves.
    pub fleet: Key,
    /// Whether its instances and stores get `read_only=true`.
    pub read_only: bool,
    shared: Arc<Centers>,
}

impl Stage {
    pub fn new(product: Product, shared: Arc<Centers>, app: String) -> Self {
        let layout = Layout::new(&app, Some(ENV)).unwrap();
        let (key, fleet) = (layout.key(Kind::Flow).clone(), layout.fleet().clone());
        Self { product, app, key, fleet, read_only: false, shared }
    }

    /// A center that other tests use too, and that must stay up.
    pub fn center(&self) -> &Center {
        self.shared.open.get_or_init(|| Center::start(self.product))
    }

    /// Another such center, which wants a login.
    pub fn guarded(&self) -> &Center {
        let setup = Setup { auth: true, ..Setup::default() };
        self.shared.guarded.get_or_init(|| Center::start_with(self.product, setup))
    }

    /// What a store from [`open`](Self::open) should be able to do.
    pub fn abilities(&self) -> Vec<Ability> {
        let mut abilities = self.product.abilities();
        abilities.retain(|&ability| !self.read_only || ability == Ability::List);
        abilities
    }

    /// `url` as this test is to use it.
    pub fn url(&self, url: &str) -> String {
        let separator = if url.contains('?') { '&' } else { '?' };
        if self.read_only { format!("{url}{separator}read_only=true") } else { url.into() }
    }

    /// A new store, and so a new connection.
    pub fn open(&self, url: &str) -> Store {
        open(&self.url(url))
    }

    /// An instance of the app, with no snapshot.
    pub fn instance(&self, url: &str) -> Instance {
        Instance::start(&self.url(url), &self.app, ENV, None)
    }

    /// Waits until the center lists just one instance, if it can list any.
    #[track_caller]
    pub fn comes_to_list_one(&self, center: &Center) {
        let store = center.store();
        eventually("one presence record", || {
            center.presence().is_some()
                || wait(store.records(&self.fleet)).is_ok_and(|records| records.len() == 1)
        });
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

/// Checks that a request has failed with an error that names `cause`.
#[track_caller]
pub fn assert_names<T: std::fmt::Debug>(outcome: Result<T, StoreError>, cause: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{outcome:?}");
}

/// The runtime of the stores that tests use directly.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn wait<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}
