//! All keys on one watch stream.
//!
//! A watch starts at the present and is never resumed from a revision: its caller reads after
//! every new one. That leaves no gap, and compaction or a restored backup cannot strand it.

use std::{collections::HashMap, sync::Arc};

use etcd_client::{Event, EventType, WatchResponse, WatchStream};
use futures_util::{TryStreamExt, stream};
use rulecast_core::store::{Change, Changes, Key, StoreError, connection::Connection};

use crate::{
    session::{MAX_ANSWER_BYTES, Session, denial, store_error},
    stored,
};

/// The watched keys, by their names in etcd.
type Keys = HashMap<Vec<u8>, Key>;

pub async fn open(
    connection: Arc<Connection<Session>>,
    keys: &Keys,
) -> Result<Changes, StoreError> {
    let (session, lifeline) = (&connection.client, connection.lifeline());
    let mut paths = keys.keys().map(Vec::as_slice);
    let Some(first) = paths.next() else { return Ok(lifeline.guard(stream::pending())) };
    // A watch reports an expired token only by cancelling itself, so renew it beforehand.
    session.touch(first).await?;
    let watch = session.call(|etcd| async move {
        etcd.watch_client().max_decoding_message_size(MAX_ANSWER_BYTES).watch(first, None).await
    });
    let mut watch = watch.await?;
    for path in paths {
        watch.watch(path, None).await.map_err(store_error)?;
    }
    // Events that arrive meanwhile predate the caller's read.
    let mut created = 0;
    while created < keys.len() {
        created += usize::from(next(&mut watch).await?.created());
    }

    let batches = stream::try_unfold((watch, keys.clone()), |(mut watch, keys)| async {
        let answer = next(&mut watch).await?;
        let batch: Vec<_> = answer.events().iter().map(|event| Ok(change(event, &keys))).collect();
        Ok::<_, StoreError>(Some((stream::iter(batch), (watch, keys))))
    });
    let on_failure = lifeline.clone();
    Ok(lifeline.guard(batches.try_flatten().inspect_err(move |error| {
        if matches!(error, StoreError::Unreachable(_)) {
            on_failure.cut(error.clone());
        }
    })))
}

async fn next(watch: &mut WatchStream) -> Result<WatchResponse, StoreError> {
    let answer = watch.message().await.map_err(store_error)?;
    let answer = answer.ok_or_else(|| StoreError::Unreachable("the watch ended".into()))?;
    // After a cancellation, for compaction too, the stream stays open and says nothing.
    match answer.cancel_reason() {
        _ if !answer.canceled() => Ok(answer),
        reason if let Some(denial) = denial(reason) => Err(denial),
        reason => Err(StoreError::Unreachable(format!("etcd cancelled the watch {reason}"))),
    }
}

fn change(event: &Event, keys: &Keys) -> Change {
    let Some((entry, key)) = event.kv().and_then(|entry| Some((entry, keys.get(entry.key())?)))
    else {
        return Change::Any;
    };
    match event.event_type() {
        EventType::Put => Change::Value(key.clone(), stored(entry)),
        EventType::Delete => Change::Key(key.clone()),
    }
}
