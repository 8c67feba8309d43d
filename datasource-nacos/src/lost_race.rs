//! Tidying up after a write that lost a race, which Nacos on its embedded database does not do.
//! Left alone, either fault below makes it refuse every later swap of that key.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use rulecast_core::store::{StoreError, outlast_throttling};
use tokio::time::timeout;

use crate::{
    catalog::{self, Row},
    config::{self, Publication, md5_of},
    rpc::{Rejection, Rpc},
};

/// How soon the loser of a race has put the winner's value back, as a rule.
pub const MENDED_WITHIN: Duration = Duration::from_secs(3);
/// How a refused write is looked for. One that shows later is mended by the next refusal.
const LOOKING: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(15);
/// Putting a value back is a write too, and can lose a race in its turn.
const ATTEMPTS: usize = 3;
/// `Connection::request` would not do: trouble on the HTTP port would make it end the watches.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Fails if another creator won. Nacos says yes to both, and a cluster may serve either text, so
/// only its database can tell.
pub async fn check_creation(rpc: &Rpc, ours: Publication<'_>) -> Result<(), StoreError> {
    let check = async {
        let our_md5 = md5_of(ours.content);
        let over_ours = Publication { replaces: Some(&our_md5), ..ours };
        match catalog::row(&rpc.http, ours.key).await {
            Ok(row) if row.md5 == our_md5 => Ok(()),
            Ok(winner) => {
                // 3.0 keeps a second row for the namespace `public`, and that may hold our text.
                // A swap from that text to the winner's changes only such a row.
                let _ = send(rpc, Publication { content: &winner.content, ..over_ours }).await?;
                if is_served(rpc, ours).await? {
                    put_back(rpc, ours).await?;
                }
                Err(StoreError::Conflict(ours.key.clone()))
            }
            // Without the HTTP port, a swap of our text for itself asks the database the same.
            Err(_) => match send(rpc, over_ours).await? {
                Ok(()) => Ok(()),
                Err(rejection) => Err(settle_refusal(rpc, over_ours, rejection).await),
            },
        }
    };
    let unknown = || StoreError::Unreachable(format!("Nacos did not confirm {}", ours.key));
    // The write has had its effect, which `Throttled` would deny.
    match timeout(TIME_LIMIT * 2, check).await {
        Ok(Err(StoreError::Throttled(_))) | Err(_) => Err(unknown()),
        Ok(outcome) => outcome,
    }
}

/// Gives the error for a write that was turned down.
///
/// A cluster copies even such a write into the cache that it serves reads from, and instances would
/// enforce it. So the database's value is put back.
pub async fn settle_refusal(
    rpc: &Rpc,
    refused: Publication<'_>,
    rejection: Rejection,
) -> StoreError {
    let key = refused.key;
    let restore = async {
        if is_from_a_follower(&rejection)
            || is_conflict(&rejection) && is_served(rpc, refused).await?
        {
            return put_back(rpc, refused).await.map(Some);
        }
        Ok(None)
    };
    let restored = timeout(TIME_LIMIT, restore).await;
    let restored = restored.unwrap_or_else(|_| Err(StoreError::Busy(key.clone())));
    let restored = restored.unwrap_or_else(|error| {
        tracing::warn!(%key, %error, "Nacos may serve a write that it refused; save the key in its console");
        None
    });
    if is_conflict(&rejection) || restored.is_some_and(|md5| Some(&*md5) != refused.replaces) {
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

/// Publishes the database's value over a refused one in the cache, and gives its md5.
async fn put_back(rpc: &Rpc, refused: Publication<'_>) -> Result<String, StoreError> {
    let mut served = refused.content.to_owned();
    for _ in 0..ATTEMPTS {
        let Row { content, md5, notes } =
            outlast_throttling(|| catalog::row(&rpc.http, refused.key)).await?;
        let again =
            Publication { replaces: Some(&md5), content: &content, notes: &notes, ..refused };
        if content == served || send(rpc, again).await?.is_ok() {
            return Ok(md5);
        }
        served = content;
    }
    Err(StoreError::Busy(refused.key.clone()))
}

/// Whether reads show this write, now or soon.
async fn is_served(rpc: &Rpc, write: Publication<'_>) -> Result<bool, StoreError> {
    let look = || async {
        match outlast_throttling(|| config::read(rpc, write.key)).await {
            Ok(Some(stored)) if *stored.bytes == *write.content.as_bytes() => Ok(true),
            Ok(_) => Err(None),
            Err(error) => Err(Some(error)),
        }
    };
    look.retry(LOOKING).when(Option::is_none).await.or_else(|error| error.map_or(Ok(false), Err))
}

async fn send(rpc: &Rpc, write: Publication<'_>) -> Result<Result<(), Rejection>, StoreError> {
    outlast_throttling(|| write.send(rpc)).await
}
