//! Blocking queries: one for each key that exists, and one for the arrival of an app's other keys.
//!
//! Each query takes a connection, and most of an instance's keys never exist. One query for all the
//! values under a prefix would bring the app's whole history at each change.
//!
//! A query waits for an index above the last one that it was given, even if that went down, and a
//! watch keeps no index from the one before it. So a restored snapshot cannot strand it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use rulecast_core::store::{Change, Changes, Key, StoreError, Stored};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};

use crate::{
    agent::{Open, WAIT},
    kv::{self, Entry, Found},
};

/// The least time from a query that brings no news to the next. Consul wakes a query for writes to
/// nearby keys too.
const SPACING: Duration = Duration::from_millis(200);

/// A key, and its name in Consul.
type Named = (Key, String);

pub async fn open(
    connection: Arc<Open>,
    prefix: &str,
    keys: &[Key],
) -> Result<Changes, StoreError> {
    // An app's keys start with the same word. No key starts like the presence records do.
    let mut apps: HashMap<_, Vec<_>> = HashMap::new();
    for key in keys {
        let word = key.as_str().split(['-', '/', ':', '.']).next();
        apps.entry(word).or_default().push((key.clone(), format!("{prefix}{key}")));
    }
    let mut arrivals = stream::SelectAll::new();
    for awaited in apps.into_values() {
        arrivals.push(Box::pin(Arrivals::open(connection.clone(), awaited).await?.keys()));
    }
    let lifeline = connection.lifeline().clone();
    let changes = arrivals.flat_map_unordered(None, move |arrival| match arrival {
        Ok(named) => follow(connection.clone(), named).boxed(),
        Err(error) => stream::iter([Err(error)]).boxed(),
    });
    Ok(lifeline.guard(changes.chain(stream::pending())))
}

/// One blocking query, asked again and again.
struct Poll {
    connection: Arc<Open>,
    path: String,
    /// Whether it is for the names that start with `path`, and not for one value.
    lists: bool,
    /// The index of the last answer. The first question has none, and is answered at once.
    index: Option<u64>,
}

impl Poll {
    async fn next<T: DeserializeOwned>(&mut self) -> Result<Found<T>, StoreError> {
        let index = self.index.unwrap_or(0).to_string();
        let wait = format!("{}s", WAIT.as_secs());
        let mut query = vec![("index", &*index), ("wait", &*wait)];
        query.extend(self.lists.then_some(("keys", "")));
        let found = kv::get(&self.connection.client, &self.path, &query).await;
        // `request` would not wait as long, but names the agent and gives it up if it is at fault.
        let found = self.connection.request(async { found }).await?;
        // A query with the index 0 does not block.
        self.index = Some(found.index.max(1));
        Ok(found)
    }
}

/// Waits for keys to exist.
struct Arrivals {
    listing: Poll,
    awaited: Vec<Named>,
    arrived: Vec<Named>,
}

impl Arrivals {
    async fn open(connection: Arc<Open>, awaited: Vec<Named>) -> Result<Self, StoreError> {
        let path = awaited.iter().map(|(_, path)| path.as_str()).reduce(common_start);
        let path = path.unwrap_or_default().to_owned();
        let listing = Poll { connection, path, lists: true, index: None };
        let mut arrivals = Self { listing, awaited, arrived: Vec::new() };
        match arrivals.look().await {
            // A policy can allow reading and not listing. Missing keys are then followed too.
            Err(StoreError::Forbidden(_)) => arrivals.arrived.append(&mut arrivals.awaited),
            outcome => outcome?,
        }
        Ok(arrivals)
    }

    async fn look(&mut self) -> Result<(), StoreError> {
        let names: Vec<String> = self.listing.next().await?.items;
        self.arrived.extend(self.awaited.extract_if(.., |(_, path)| names.contains(path)));
        Ok(())
    }

    fn keys(self) -> impl Stream<Item = Result<Named, StoreError>> {
        stream::try_unfold(self, |mut this| async {
            while this.arrived.is_empty() && !this.awaited.is_empty() {
                let began = Instant::now();
                this.look().await?;
                if this.arrived.is_empty() {
                    sleep_until(began + SPACING).await;
                }
            }
            Ok(this.arrived.pop().map(|named| (named, this)))
        })
    }
}

/// The changes of one key, from its present value on, through deletions too.
fn follow(
    connection: Arc<Open>,
    (key, path): Named,
) -> impl Stream<Item = Result<Change, StoreError>> {
    let poll = Poll { connection, path, lists: false, index: None };
    let values = stream::try_unfold((poll, None), |(mut poll, last)| async move {
        loop {
            let began = Instant::now();
            let now = poll.next::<Entry>().await?.stored();
            if last.as_ref() != Some(&now) {
                return Ok(Some(((last.flatten(), now.clone()), (poll, Some(now)))));
            }
            sleep_until(began + SPACING).await;
        }
    });
    values.map_ok(move |values: (Option<Stored>, _)| match values {
        (Some(old), Some(new)) if new.version.order() > old.version.order() => {
            Change::Value(key.clone(), new)
        }
        _ => Change::Key(key.clone()),
    })
}

fn common_start<'a>(one: &'a str, other: &'a str) -> &'a str {
    let shared = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    &one[..one.floor_char_boundary(shared)]
}
