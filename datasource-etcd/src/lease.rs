//! A presence record: a key that is deleted when its lease runs out.

use std::time::Duration;

use etcd_client::PutOptions;
use rulecast_core::store::{Record, StoreError, connection::Connection};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::session::Session;

const LEASE_SECONDS: i64 = 15;
const RENEW_EVERY: Duration = Duration::from_secs(5);

/// Keeps `record` at `path` until its sender is dropped.
pub async fn hold(
    connection: &Connection<Session>,
    path: &str,
    mut record: Record,
) -> Result<(), StoreError> {
    let session = &connection.client;
    let grant = session.call(|mut etcd| async move { etcd.lease_grant(LEASE_SECONDS, None).await });
    let lease = connection.request(grant).await?.id();
    let mut renewal = interval_at(Instant::now() + RENEW_EVERY, RENEW_EVERY);
    renewal.set_missed_tick_behavior(MissedTickBehavior::Delay);
    record.mark_changed();
    loop {
        tokio::select! {
            reason = connection.lifeline().broken() => return Err(reason),
            _ = renewal.tick() => connection.request(renew(session, lease)).await?,
            changed = record.changed() => {
                if changed.is_err() {
                    break;
                }
                let text = record.borrow_and_update().clone();
                connection.request(put(session, path, &text, lease)).await?;
            }
        }
    }
    let revoke = session.call(|mut etcd| async move { etcd.lease_revoke(lease).await });
    connection.request(revoke).await.map(drop)
}

async fn put(session: &Session, path: &str, text: &str, lease: i64) -> Result<(), StoreError> {
    let put = session.call(|mut etcd| async move {
        etcd.put(path, text, Some(PutOptions::new().with_lease(lease))).await
    });
    put.await.map(drop)
}

/// Opening a keep-alive stream renews once, and fails if the lease has run out.
async fn renew(session: &Session, lease: i64) -> Result<(), StoreError> {
    session.call(|mut etcd| async move { etcd.lease_keep_alive(lease).await }).await.map(drop)
}
