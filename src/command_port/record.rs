//! An instance's half of `rulecast record`: it gathers its calls until they are fetched.
//!
//! An argument's value is hashed on the thread of its call, and is never kept.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use rulecast_engine::internal::{Recorder, Recording};
use tokio::time::{Instant, sleep_until};

use super::{Parameters, Port};
use crate::{
    Arg, Call, Outcome,
    control::traffic::batch::{Arrival, Batch, End, Hashed, MAX_BYTES, MAX_SPAN},
    status::Digest,
};

const MAX_RECORDINGS: usize = 4;
/// A recording that is not asked for its calls for this long has lost its command, and ends.
const LEASE: Duration = Duration::from_secs(10);
/// Beyond these, a name is cut, and the values of a call's arguments are left out.
const MAX_NAME_BYTES: usize = 1024;
const MAX_VALUES: usize = 256;
/// What is counted for a call beside its names and values, and for each value.
const CALL_BYTES: usize = 160;
const VALUE_BYTES: usize = 48;

/// The recordings under way, by id.
pub(super) type Recordings = Mutex<HashMap<String, Open>>;

pub(super) struct Open {
    buffer: Arc<Buffer>,
    expires: Instant,
    _attached: Recording,
}

impl Port {
    /// Starts a recording, goes on with it or stops it, and gives what it has gathered.
    pub(super) fn record(self: &Arc<Self>, parameters: &Parameters) -> Result<Batch, String> {
        let given = |name: &str| parameters.get(name).ok_or_else(|| format!("no {name}"));
        let (id, step, mut recordings) =
            (given("recording")?, given("step")?, self.recordings.lock());
        if step == "start" && !recordings.contains_key(id) {
            let millis = given("millis")?.parse().or(Err("invalid millis"))?;
            let key = u128::from_str_radix(given("key")?, 16).or(Err("invalid key"))?;
            if recordings.len() >= MAX_RECORDINGS {
                return Err(format!("{MAX_RECORDINGS} recordings are under way already"));
            }
            let span = Duration::from_millis(millis).min(MAX_SPAN);
            let buffer = Arc::new(Buffer {
                key,
                began: self.engine.now(),
                span,
                gathered: Mutex::default(),
            });
            let _attached = Recording::start(&self.engine, buffer.clone());
            recordings.insert(id.clone(), Open { buffer, expires: Instant::now(), _attached });
            tokio::spawn(expire(Arc::downgrade(self), id.clone()));
            tracing::info!(?span, "recording calls for the command port");
        }
        let open = recordings.get_mut(id).ok_or("there is no such recording")?;
        open.expires = Instant::now() + LEASE;
        let batch = open.buffer.take();
        if step == "stop" {
            recordings.remove(id);
        }
        Ok(Batch { instance: self.id_in(given("layer")?), ..batch })
    }
}

async fn expire(port: Weak<Port>, id: String) {
    let time_to_look = || {
        let port = port.upgrade()?;
        let mut recordings = port.recordings.lock();
        let expires = Some(recordings.get(&id)?.expires).filter(|&at| at > Instant::now());
        if expires.is_none() {
            recordings.remove(&id);
        }
        expires
    };
    while let Some(time) = time_to_look() {
        sleep_until(time).await;
    }
}

struct Buffer {
    key: u128,
    /// On the engine's clock.
    began: Duration,
    span: Duration,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    batch: Batch,
    bytes: usize,
    /// Since the recording began.
    calls: u64,
}

impl Buffer {
    fn take(&self) -> Batch {
        let mut gathered = self.gathered.lock();
        let next = Batch { overflowed: gathered.batch.overflowed, ..Batch::default() };
        gathered.bytes = 0;
        std::mem::replace(&mut gathered.batch, next)
    }

    /// `values` counts those of the whole call.
    fn hash_all(&self, args: &[Arg<'_>], values: &mut usize) -> Vec<Hashed> {
        let hash = |arg: &Arg<'_>| {
            *values += 1;
            (*values <= MAX_VALUES).then(|| match arg {
                Arg::Int(number) => self.hash(&number.to_string()),
                Arg::Text(text) => self.hash(text),
                Arg::List(items) => Hashed::List(self.hash_all(items, values)),
                _ => Hashed::Value(None),
            })
        };
        args.iter().map_while(hash).collect()
    }

    fn hash(&self, value: &str) -> Hashed {
        let keyed = [&self.key.to_be_bytes(), value.as_bytes()].concat();
        Hashed::Value(Some(Digest::of(keyed).short()))
    }
}

impl Recorder for Buffer {
    fn arrive(&self, call: &Call<'_>, at: Duration) -> Option<u64> {
        let at = Some(at.saturating_sub(self.began)).filter(|&at| at < self.span)?;
        let [resource, origin, context] = [call.resource, call.origin, call.context]
            .map(|name| &name[..name.floor_char_boundary(MAX_NAME_BYTES)]);
        let mut values = 0;
        let arrival = Arrival {
            at: at.as_micros() as f64 / 1e3,
            resource: resource.into(),
            origin: (!origin.is_empty()).then(|| origin.into()),
            context: (!context.is_empty()).then(|| context.into()),
            args: self.hash_all(call.args, &mut values),
            count: (call.count != 1).then_some(call.count),
            inbound: call.inbound,
            prioritized: call.prioritized,
        };
        let bytes =
            CALL_BYTES + resource.len() + origin.len() + context.len() + values * VALUE_BYTES;

        let gathered = &mut *self.gathered.lock();
        gathered.bytes = gathered.bytes.saturating_add(bytes);
        gathered.batch.overflowed |= gathered.bytes > MAX_BYTES;
        if gathered.batch.overflowed {
            return None;
        }
        gathered.batch.arrivals.push(arrival);
        gathered.calls += 1;
        Some(gathered.calls - 1)
    }

    fn end(&self, ticket: u64, ran: Duration, outcome: Outcome) {
        let failed = matches!(outcome, Outcome::Error | Outcome::Abandoned);
        self.gathered.lock().batch.ends.push(End(ticket, ran.as_micros() as u64, failed));
    }
}
