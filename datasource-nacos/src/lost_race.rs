//! Tidying up after a write that lost a race, which Nacos on its embedded database does not do.
//! Left alone, either fault below makes it refuse every later swap of that key.

use std::time::Duration;

use rulecast_core::{
    key::Key,
    store::{StoreError, Stored, Version},
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    config::{self, Config},
    rpc::{Rejection, Rpc},
};

/// How long a write is looked for. A refused one that shows later is mended by the next refusal.
const SHOWS_WITHIN: Duration = Duration::from_millis(300);
/// Putting a value back is a write too, and can lose a race in its turn.
const ATTEMPTS: usize = 3;
/// `Connection::request` would not do: trouble on the HTTP port would make it end the watches.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Fails if another creator won. Nacos says yes to both.
///
/// 3.0 also keeps a second row for the namespace `public`, and that may hold the loser's text. A
/// swap from that text to the winner's changes only such a row.
pub async fn check_creation(rpc: &Rpc, key: &Key, content: &str) -> Result<(), StoreError> {
    match shown(rpc, key, |_| true).await? {
        Some(winner) if *winner.bytes != *content.as_bytes() => {
            let ours = Version::Checksum(format!("{:x}", md5::compute(content)));
            let winner = String::from_utf8_lossy(&winner.bytes);
            let _ = config::publish(rpc, key, Some(&ours), &winner).await?;
            Err(StoreError::Conflict(key.clone()))
        }
        _ => Ok(()),
    }
}

/// Gives the error for a write that was turned down.
///
/// A cluster copies even such a write into the cache that it serves reads from, and instances would
/// enforce it. So the database's value is put back.
pub async fn settle_refusal(
    rpc: &Rpc,
    key: &Key,
    expected: Option<&Version>,
    content: &str,
    rejection: Rejection,
) -> StoreError {
    let restored = timeout(TIME_LIMIT, stop_serving(rpc, key, content, &rejection)).await;
    let restored = restored.unwrap_or_else(|_| Err(StoreError::Busy(key.clone())));
    let restored = restored.unwrap_or_else(|error| {
        tracing::warn!(%key, %error, "Nacos may serve a write that it refused; save the key in its console");
        None
    });
    if is_conflict(&rejection)
        || restored.is_some_and(|version| !Version::is_expected(Some(&version), expected))
    {
        StoreError::Conflict(key.clone())
    } else {
        rejection.into()
    }
}

/// Nacos has no code for a lost race. Two creations collide in the database, which words it.
fn is_conflict(rejection: &Rejection) -> bool {
    let message = rejection.message.to_lowercase();
    ["cas publish fail", "duplicate", "already exist"].iter().any(|sign| message.contains(sign))
}

/// A follower in such a cluster gives no reason, and may show the write only much later.
fn is_from_a_follower(rejection: &Rejection) -> bool {
    rejection.message.contains("ConsistencyException")
}

/// Gives the database's version of the key, if there was cause to look there.
async fn stop_serving(
    rpc: &Rpc,
    key: &Key,
    refused: &str,
    rejection: &Rejection,
) -> Result<Option<Version>, StoreError> {
    let is_served = is_from_a_follower(rejection)
        || is_conflict(rejection)
            && shown(rpc, key, |bytes| bytes == refused.as_bytes()).await?.is_some();
    if !is_served {
        return Ok(None);
    }
    let mut served = refused.to_owned();
    for _ in 0..ATTEMPTS {
        let Config { content, md5, .. } = rpc.http.config_in_database(key).await?;
        let version = Version::Checksum(md5);
        if content == served || config::publish(rpc, key, Some(&version), &content).await?.is_ok() {
            return Ok(Some(version));
        }
        served = content;
    }
    Err(StoreError::Busy(key.clone()))
}

/// The first value of the key that is `wanted`, if one shows in time.
async fn shown(
    rpc: &Rpc,
    key: &Key,
    wanted: impl Fn(&[u8]) -> bool,
) -> Result<Option<Stored>, StoreError> {
    let deadline = Instant::now() + SHOWS_WITHIN;
    loop {
        let found = config::read(rpc, key).await?.filter(|stored| wanted(&stored.bytes));
        if found.is_some() || Instant::now() >= deadline {
            return Ok(found);
        }
        sleep(Duration::from_millis(10)).await;
    }
}
