//! A service that enforces the rules of one app.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use rulecast_core::{
    Layout,
    fleet::Identity,
    rule::{Kind, Rules},
    sync::{Event, Feed, KeyStatus, SyncOptions, Syncer, keep_announced},
};
use rulecast_engine::Engine;
use rulecast_tests::{PATIENCE, Product, wait_until};

pub const ENV: &str = "prod";

pub struct Instance {
    engine: Engine,
    syncer: Syncer<Rules>,
    disconnections: Arc<AtomicUsize>,
}

impl Instance {
    pub fn start(url: &str, app: &str, env: &str, state_dir: Option<&Path>) -> Self {
        let product =
            Product::ALL.into_iter().find(|product| url.starts_with(&product.to_string()));
        let store = product.unwrap().store(url);
        let (engine, layout) = (Engine::new(), Layout::new(app, Some(env)).unwrap());
        let feeds = Kind::ALL.map(|kind| {
            let engine = engine.clone();
            Feed {
                key: layout.key(kind).clone(),
                converter: Arc::new(move |text: &str| {
                    Rules::read(kind, text.as_bytes()).map(|parsed| parsed.value)
                }),
                fallback: None,
                apply: Box::new(move |choice| {
                    choice.running.iter().for_each(|running| engine.load(&running.value));
                    Ok(())
                }),
            }
        });
        let disconnections = Arc::new(AtomicUsize::new(0));
        let (counter, announcer) = (disconnections.clone(), store.clone());
        let options = SyncOptions {
            identity: Some(Identity { id: "web-0".into(), ..Identity::default() }),
            state_dir: state_dir.map(Into::into),
            on_event: Some(Box::new(move |event| {
                counter.fetch_add(matches!(event, Event::Disconnected(_)).into(), SeqCst);
            })),
            companion: Some(Box::new(move |mut status| {
                Box::pin(async move {
                    let (record, latest) = tokio::sync::watch::channel("{}".to_owned());
                    tokio::join!(
                        keep_announced(&*announcer, layout.fleet(), "web-0", latest),
                        async {
                            while status.changed().await.is_ok() {}
                            drop(record);
                        }
                    );
                })
            })),
            ..SyncOptions::default()
        };
        let syncer = crate::stage::wait(Syncer::start(store, feeds.into(), options)).unwrap();
        Self { engine, syncer, disconnections }
    }

    pub fn blocks(&self, resource: &str) -> bool {
        self.engine.entry(resource).is_err()
    }

    pub fn ready(&self) -> bool {
        self.syncer.status().ready()
    }

    pub fn connected(&self) -> bool {
        self.syncer.status().connected
    }

    /// How many outages it has told of.
    pub fn disconnections(&self) -> usize {
        self.disconnections.load(SeqCst)
    }

    pub fn misses_its_key(&self) -> bool {
        self.flow().missing
    }

    pub fn refusal(&self) -> Option<String> {
        self.flow().refusals.pop().map(|refusal| refusal.reason)
    }

    /// All that it says of itself.
    pub fn describe(&self) -> String {
        format!("{:?}", self.syncer.status())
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
        self.syncer.status().keys.swap_remove(Kind::Flow as usize)
    }
}
