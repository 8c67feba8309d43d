//! A presence record: a key that Consul deletes when the session that holds it runs out.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use rulecast_core::store::{Record, StoreError};
use rulecast_http_client::http::Method;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::{
    agent::Open,
    kv::{self, Entry},
};

/// The shortest that Consul allows. It waits twice as long before it ends a session.
const TTL: &str = "10s";
const RENEW_EVERY: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Session {
    #[serde(rename = "ID")]
    id: String,
}

/// Keeps `record` at `path` until its sender is dropped.
pub async fn hold(connection: &Open, path: &str, mut record: Record) -> Result<(), StoreError> {
    // By default a session also ends when its agent fails a health check, though the instance lives.
    let terms = json!({
        "Name": "rulecast", "TTL": TTL, "Behavior": "delete", "LockDelay": "0s",
        "Checks": [], "NodeChecks": [],
    });
    let Session { id } =
        put(connection, "session/create", terms.to_string(), "create a session").await?;
    let held = keep(connection, &id, path, &mut record).await;
    let destroy = format!("session/destroy/{id}");
    let ended = put::<IgnoredAny>(connection, &destroy, String::new(), "end its session").await;
    held.and(ended.map(drop))
}

async fn keep(
    connection: &Open,
    session: &str,
    path: &str,
    record: &mut Record,
) -> Result<(), StoreError> {
    let mut renewal = interval_at(Instant::now() + RENEW_EVERY, RENEW_EVERY);
    renewal.set_missed_tick_behavior(MissedTickBehavior::Delay);
    record.mark_changed();
    loop {
        tokio::select! {
            reason = connection.lifeline().broken() => return Err(reason),
            _ = renewal.tick() => {
                renew(connection, session).await?;
                // The session outlives a key that is deleted, or that a restore takes back.
                let found = connection.request(kv::get::<Entry>(&connection.client, path, &[])).await?;
                if !found.items.iter().any(|entry| entry.is_held(session, &record.borrow())) {
                    record.mark_changed();
                }
            }
            changed = record.changed() => {
                if changed.is_err() {
                    return Ok(());
                }
                let text = BASE64_STANDARD.encode(&*record.borrow_and_update());
                acquire(connection, session, path, text).await?;
            }
        }
    }
}

/// The deletion takes the key from the session of an earlier connection, with no moment between.
async fn acquire(
    connection: &Open,
    session: &str,
    path: &str,
    base64: String,
) -> Result<(), StoreError> {
    let steps = json!([
        {"KV": {"Verb": "delete", "Key": path}},
        {"KV": {"Verb": "lock", "Key": path, "Value": base64, "Session": session}},
    ]);
    put::<IgnoredAny>(connection, "txn", steps.to_string(), &format!("write {path}"))
        .await
        .map(drop)
}

async fn renew(connection: &Open, session: &str) -> Result<(), StoreError> {
    let (agent, path) = (&connection.client, format!("session/renew/{session}"));
    let answer = connection.request(agent.exchange(Method::PUT, &path, &[], "")).await?;
    if answer.status() == 404 {
        return Err(StoreError::Unreachable("the session has run out".into()));
    }
    agent.result::<IgnoredAny>(&answer, "renew its session").map(drop)
}

async fn put<T: DeserializeOwned>(
    connection: &Open,
    path: &str,
    body: String,
    action: &str,
) -> Result<T, StoreError> {
    let agent = &connection.client;
    let put = async { agent.result(&agent.exchange(Method::PUT, path, &[], body).await?, action) };
    connection.request(put).await
}
