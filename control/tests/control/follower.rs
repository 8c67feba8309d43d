//! The sync loop on a store or with a listener that misbehaves.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::StreamExt;
use parking_lot::Mutex;
use rulecast_core::{
    key::Key,
    store::{Changes, ReadStore, Store, StoreError, Stored, async_trait},
};
use tokio::time::sleep;

use crate::{control, instance::Instance, key, limit, publish, store::SimulatedStore};

/// Well under the 30 s after which everything is read again anyway.
const SOON: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    PanicInWatch,
    PanicInStream,
    PanicInRead,
    WatchForbidden,
    Throttled,
}

struct Faulty {
    store: Store,
    fault: Arc<Mutex<Option<Fault>>>,
}

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}

#[async_trait]
impl ReadStore for Faulty {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        let fault = *self.fault.lock();
        match fault {
            Some(Fault::PanicInRead) => panic!("on purpose"),
            Some(Fault::Throttled) => Err(StoreError::Throttled("too many".into())),
            _ => self.store.read(key).await,
        }
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        let (fault, now) = (self.fault.clone(), *self.fault.lock());
        match now {
            Some(Fault::PanicInWatch) => panic!("on purpose"),
            Some(Fault::WatchForbidden) => return Err(StoreError::Forbidden("no".into())),
            _ => {}
        }
        let changes = self.store.watch(keys).await?;
        Ok(changes.inspect(move |_| assert_ne!(*fault.lock(), Some(Fault::PanicInStream))).boxed())
    }
}

async fn faulty(first: Option<Fault>) -> (SimulatedStore, Arc<Mutex<Option<Fault>>>, Instance) {
    let (store, fault) = (SimulatedStore::new(1), Arc::new(Mutex::new(first)));
    publish(&control(&store), &limit(1)).await.unwrap();
    let faulty = Faulty { store: store.connect(Duration::ZERO), fault: fault.clone() };
    (store, fault, Instance::loaded(Store::reading(Arc::new(faulty)), 0).await)
}

/// Writes often enough for a wake-up to get through.
fn edit(store: &SimulatedStore, count: u32) {
    (0..5).for_each(|_| store.state().set(&key(), Some(limit(count).to_json().as_bytes())));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_store_is_an_outage_that_ends() {
    for panic in [Fault::PanicInWatch, Fault::PanicInStream, Fault::PanicInRead] {
        let (store, fault, instance) =
            faulty(Some(panic).filter(|&at| at == Fault::PanicInWatch)).await;
        *fault.lock() = Some(panic);
        edit(&store, 2);
        let mut status = instance.source();
        let outage =
            status.wait_for(|status| !status.connected).await.unwrap().connection_error.clone();
        assert!(outage.unwrap().to_string().contains("panicked"), "{panic:?}");
        *fault.lock() = None;
        sleep(SOON).await;
        assert!(instance.rules() == Some(limit(2)) && status.borrow().connected, "{panic:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_applying_is_reported_and_tried_again() {
    let (store, panics) = (SimulatedStore::new(1), Arc::new(AtomicBool::new(false)));
    edit(&store, 1);
    let flag = panics.clone();
    let instance = Instance::start(store.connect(Duration::ZERO), 0, None, move |_| {
        assert!(!flag.load(Relaxed))
    });
    sleep(SOON).await;
    panics.store(true, Relaxed);
    edit(&store, 2);
    sleep(Duration::from_secs(3)).await;
    assert_eq!(instance.rules(), Some(limit(1)));
    assert!(instance.status().refusals[0].reason.contains("panicked"));
    panics.store(false, Relaxed);
    sleep(Duration::from_secs(3)).await;
    assert_eq!((instance.rules(), instance.status().refusals), (Some(limit(2)), Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_may_not_watch_polls() {
    let (store, _, instance) = faulty(Some(Fault::WatchForbidden)).await;
    assert_eq!(instance.rules(), Some(limit(1)));
    edit(&store, 2);
    sleep(SOON).await;
    assert_eq!(instance.rules(), Some(limit(2)));
}

#[tokio::test(start_paused = true)]
async fn throttling_is_no_refusal_however_long_it_lasts() {
    let (store, fault, instance) = faulty(None).await;
    *fault.lock() = Some(Fault::Throttled);
    edit(&store, 2);
    for _ in 0..61 {
        sleep(Duration::from_secs(1)).await;
        assert!(instance.status().refusals.is_empty() && instance.source().borrow().connected);
    }
    *fault.lock() = None;
    sleep(Duration::from_secs(4)).await;
    assert_eq!(instance.rules(), Some(limit(2)));
}
