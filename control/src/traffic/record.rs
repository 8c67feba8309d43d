//! Recording the calls of a fleet, through its command ports.
//!
//! Each instance is told to begin, asked twice a second for what it has gathered, and told to stop.
//! One that is no longer asked stops by itself. Arguments are hashed on the instances, under a key
//! that is made for this recording and kept nowhere.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use http::Request;
use rulecast_base::text::json;
use serde::Serialize;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};

use super::{
    ASKED_AT_ONCE, Silence,
    batch::{self, Batch, End},
    probe,
};
use crate::{Control, ControlError, Instance};

const ASKED_EVERY: Duration = Duration::from_millis(500);
/// A full batch is many megabytes, from an instance that is busy. It stops recording after 10 s.
const ONE_BATCH: probe::Limits =
    probe::Limits { bytes: 2 * batch::MAX_BYTES, time: Duration::from_secs(9) };
/// The most that `rt`, `error` and the end of a line add to it.
const ENDING_BYTES: usize = 32;

/// When a recording ends: at whichever comes first.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long it lasts, up to [`MAX_SPAN`](super::MAX_SPAN).
    pub span: Duration,
    /// How large its text may get.
    pub bytes: usize,
}

/// The calls of a fleet, as `rulecast replay` reads them.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Recording {
    /// How many calls it has.
    pub requests: usize,
    /// How many instances are listed.
    pub live: usize,
    /// How many of them took part, if only for a while.
    pub recorded: usize,
    /// The instances that did not take part to the end, by why.
    pub gaps: BTreeMap<Gap, Vec<String>>,
    /// Whether it ended at the limit of its size.
    pub is_full: bool,
    #[serde(skip)]
    lines: Vec<Line>,
}

/// Why an instance's calls are missing from some time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each sentence documents its variant")]
pub enum Gap {
    #[error("it has no command port; see Builder::command_port")]
    NoPort,
    #[error("its command port cannot be reached; see CommandPort::listen")]
    Unreachable,
    #[error("it refused: it is older, has restarted, or has too many recordings")]
    Refused,
    #[error("its calls came faster than they could be fetched")]
    Overflowed,
}

impl From<Silence> for Gap {
    fn from(silence: Silence) -> Self {
        match silence {
            Silence::NoPort => Self::NoPort,
            Silence::Unreachable | Silence::Late | Silence::SomeoneElse => Self::Unreachable,
            Silence::Unreadable => Self::Refused,
        }
    }
}

/// Why no recording was begun.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The fleet cannot be listed.
    #[error(transparent)]
    Control(#[from] ControlError),
    /// The system has no random numbers for the key.
    #[error("cannot make a key: {0}")]
    NoKey(io::Error),
}

#[derive(Debug)]
struct Line {
    at: f64,
    /// Its JSON, up to the fields that the call's end gives.
    start: Box<str>,
    /// In µs, and whether it failed.
    end: Option<(u64, bool)>,
}

impl Recording {
    /// Writes one JSON object a line, in order of arrival.
    pub fn write(&self, to: &mut impl io::Write) -> io::Result<()> {
        for Line { start, end, .. } in &self.lines {
            let (micros, failed) = end.unwrap_or_default();
            to.write_all(start.as_bytes())?;
            if micros > 0 {
                write!(to, r#","rt":{}"#, micros as f64 / 1e3)?;
            }
            to.write_all(if failed { b",\"error\":true}\n" } else { b"}\n" })?;
        }
        to.flush()
    }
}

impl Control {
    /// Records the calls of the instances that are live now, until a limit is reached or `stop`
    /// completes.
    pub async fn record(
        &self,
        limits: Limits,
        stop: impl Future<Output = ()>,
    ) -> Result<Recording, RecordError> {
        let instances = self.instances().await?;
        let session = Session {
            layer: self.layout.app(),
            id: random()?,
            key: random()?,
            span: limits.span.min(batch::MAX_SPAN),
            room: limits.bytes.into(),
            is_full: false.into(),
            is_stopped: false.into(),
            turns: Semaphore::new(ASKED_AT_ONCE),
        };
        let stopping = async {
            stop.await;
            session.is_stopped.store(true, Relaxed);
            std::future::pending().await
        };
        let parts = tokio::select! {
            parts = join_all(instances.iter().map(|instance| session.follow(instance))) => parts,
            never = stopping => never,
        };

        let recorded = parts.iter().filter(|part| part.has_begun).count();
        let (mut lines, mut gaps) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (instance, part) in instances.iter().zip(parts) {
            lines.extend(part.lines);
            if let Some(gap) = part.gap {
                gaps.entry(gap).or_default().push(instance.identity.id.clone());
            }
        }
        lines.sort_by(|a, b| a.at.total_cmp(&b.at));
        let (requests, live, is_full) =
            (lines.len(), instances.len(), session.is_full.into_inner());
        Ok(Recording { requests, live, recorded, gaps, is_full, lines })
    }
}

fn random() -> Result<String, RecordError> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| RecordError::NoKey(error.into()))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}

struct Session<'a> {
    layer: &'a str,
    id: String,
    key: String,
    span: Duration,
    /// The bytes that are left.
    room: AtomicUsize,
    is_full: AtomicBool,
    is_stopped: AtomicBool,
    turns: Semaphore,
}

/// One instance's share of a recording.
#[derive(Default)]
struct Part {
    has_begun: bool,
    lines: Vec<Line>,
    gap: Option<Gap>,
}

impl Session<'_> {
    async fn follow(&self, instance: &Instance) -> Part {
        let mut part = Part::default();
        part.gap = self.fetch_all(instance, &mut part).await.err();
        part
    }

    async fn fetch_all(&self, instance: &Instance, part: &mut Part) -> Result<(), Gap> {
        let (id, port) = (&instance.identity.id, instance.port.ok_or(Gap::NoPort)?);
        let start = format!("start&key={}&millis={}", self.key, self.span.as_millis());
        let mut batch = self.ask(id, port, &start).await?;
        let (began, mut is_last) = (Instant::now(), false);
        part.has_begun = true;
        let outcome = loop {
            let overflowed = batch.overflowed;
            self.keep(id, batch, &mut part.lines);
            if is_last {
                break if overflowed { Err(Gap::Overflowed) } else { Ok(()) };
            }
            sleep_until((Instant::now() + ASKED_EVERY).min(began + self.span)).await;
            is_last = overflowed
                || began.elapsed() >= self.span
                || self.is_full.load(Relaxed)
                || self.is_stopped.load(Relaxed);
            match self.ask(id, port, if is_last { "stop" } else { "take" }).await {
                Ok(next) => batch = next,
                Err(silence) => break Err(silence.into()),
            }
        };
        // A call that has not ended has run until now at least.
        let now = began.elapsed().as_secs_f64() * 1e3;
        for line in &mut part.lines {
            line.end.get_or_insert((((now - line.at) * 1e3) as u64, false));
        }
        outcome
    }

    async fn ask(&self, id: &str, port: SocketAddr, step: &str) -> Result<Batch, Silence> {
        let _turn = self.turns.acquire().await;
        let form = format!("layer={}&recording={}&step={step}", self.layer, self.id);
        let request = Request::post(format!("http://{port}/rulecast/record"));
        let batch: Batch = probe::fetch(request, form, ONE_BATCH).await?;
        if batch.instance == id { Ok(batch) } else { Err(Silence::SomeoneElse) }
    }

    /// Once one call has found no room, none is kept, so each instance's part has no holes.
    fn keep(&self, id: &str, batch: Batch, lines: &mut Vec<Line>) {
        let instance = json(&id);
        for arrival in batch.arrivals {
            let start =
                format!(r#"{},"instance":{instance}"#, json(&arrival).trim_end_matches('}'));
            let take = |room: usize| room.checked_sub(start.len() + ENDING_BYTES);
            if self.is_full.load(Relaxed) || self.room.fetch_update(Relaxed, Relaxed, take).is_err()
            {
                self.is_full.store(true, Relaxed);
                break;
            }
            lines.push(Line { at: arrival.at, start: start.into(), end: None });
        }
        for End(number, micros, failed) in batch.ends {
            if let Some(line) = lines.get_mut(number as usize) {
                line.end = Some((micros, failed));
            }
        }
    }
}
