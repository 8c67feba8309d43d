use std::time::Duration;

use tokio::{sync::watch, time::Instant};

use super::retry::Retry;
use crate::{
    key::Key,
    store::{Store, StoreError},
};

/// Read-only credentials are an ordinary set-up, and must not cost the center a stream of requests.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(30);

/// Keeps the latest `record` listed, through any failure, until its sender is dropped.
pub async fn keep_announced(
    store: &Store,
    fleet: &Key,
    instance: &str,
    mut record: watch::Receiver<String>,
) {
    let mut retry = Retry::new();
    let mut warned = false;
    loop {
        let began = Instant::now();
        let Err(error) = store.announce(fleet, instance, record.clone()).await else { return };
        if began.elapsed() > Duration::from_secs(5) {
            retry = Retry::new();
        }
        if error.is_transient() || std::mem::replace(&mut warned, true) {
            tracing::debug!(%fleet, %error, "presence lost");
        } else {
            tracing::warn!(%fleet, %error, "rules still flow, but the fleet cannot list this instance");
        }
        let forbidden = matches!(error, StoreError::Forbidden(_) | StoreError::Lacks(_));
        let pause = if forbidden { FORBIDDEN_PAUSE } else { retry.after(&error) };
        let closed = async { while record.changed().await.is_ok() {} };
        if tokio::time::timeout(pause, closed).await.is_ok() {
            return;
        }
    }
}
