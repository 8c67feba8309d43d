//! Learning the fleet's size from the store.
//!
//! Were every instance to list the fleet, the store's work would grow with the square of its size.
//! So one of them, the *teller*, lists it and keeps a small record of the result, and the others read
//! that. Whoever finds no teller becomes one, and of several the one with the lowest number stays.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use rulecast_base::Digest;
use rulecast_core::{
    Layout,
    fleet::{Channel, Identity, PresenceRecord},
    replace_file,
    store::{Ability, Store, StoreError},
    sync::{Status, keep_announced, until_closed},
    versioned::{self, Versioned},
};
use rulecast_rules::rule::Rules;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};

use crate::{ledger::Seat, peak::Peak};

/// The time between two looks, for each instance and at least. All of them together thus make no
/// more than 100 small reads a second.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(10);
const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// A larger fleet needs no list of its seats, as its ids' digests are spread evenly enough.
const MOST_SEATS: usize = 100;
/// The looks that may miss a newcomer. One that more of them miss cannot list itself.
const LOOKS_TO_APPEAR: u32 = 4;

/// The teller's record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Headcount {
    teller: u32,
    instances: u64,
    /// The digests of their ids, in order.
    seats: Vec<u32>,
    canaries: Canaries,
}

impl Versioned for Headcount {}

impl Headcount {
    /// Whether this seat is counted. A fleet too large to list its seats is taken to have it.
    fn includes(&self, seat: u32) -> bool {
        self.instances > MOST_SEATS as u64 || self.seats.contains(&seat)
    }
}

/// By a rollout's id, its sequence number and the live instances that take part in it.
pub(crate) type Canaries = BTreeMap<String, (u64, u64)>;

/// What an instance has learnt of its fleet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Count {
    pub instances: u64,
    /// Whether the listing lacks this instance, and so any others like it. `instances` is then only
    /// the least that the fleet can have.
    pub is_partial: bool,
    pub seat: Seat,
    pub canaries: Canaries,
}

/// Where an instance learns the size of its fleet.
pub struct Census {
    /// The store that lists the fleet, if it can.
    pub store: Store,
    /// The app's own keys.
    pub layout: Layout,
    /// Who this instance is, unless it stays out of the fleet.
    pub identity: Option<Identity>,
    /// Where the size is kept for a start during an outage.
    pub state_dir: Option<PathBuf>,
}

/// How long to wait before a look that the whole fleet is about to take. Few draw a short time, so one
/// of them is the teller before the many look: of 1,000, ten wait for less than a third of a pause.
pub(crate) fn stagger() -> Duration {
    LEAST_PAUSE.mul_f64((1.0 + 999.0 * fastrand::f64()).log10() / 3.0)
}

/// The teller's record while this instance lists it.
struct Telling(watch::Sender<String>, JoinHandle<()>);

impl Census {
    /// Reports each look at the fleet, with `None` for one that failed, until `status` closes.
    pub(crate) async fn run<F: Future<Output = ()>>(
        &self,
        status: watch::Receiver<Status<Rules>>,
        report: impl Fn(Option<Count>) -> F,
    ) {
        if !self.store.can(Ability::Presence).await {
            return report(None).await;
        }
        let (number, mut telling) = (fastrand::u32(..), None);
        let keep_counting = async {
            let mut saved = self.recall();
            let (mut peak, mut missed) = (Peak::of(saved.unwrap_or(0)), 0_u32);
            if let Some(instances) = saved {
                report(Some(self.count(&Headcount { instances, ..Headcount::default() }))).await;
            }
            loop {
                let was_teller = telling.is_some();
                let count = match self.look(number, &mut telling, &status).await {
                    Ok(headcount) => {
                        let is_listed = self.seat().is_some_and(|own| headcount.includes(own));
                        missed = if is_listed { 0 } else { missed.saturating_add(1) };
                        if headcount.instances == 0 {
                            peak.interrupt();
                        }
                        let is_partial = missed > LOOKS_TO_APPEAR || self.identity.is_none();
                        Some(Count { is_partial, ..self.count(&headcount) })
                    }
                    Err(error) => {
                        tracing::debug!(%error, "cannot count the fleet; keeping its last size");
                        telling = None;
                        peak.interrupt();
                        None
                    }
                };
                let count = count.map(|count| {
                    let instances = peak.read(count.instances);
                    let is_even = count.seat.is_even && instances == count.instances;
                    Count { instances, seat: Seat { is_even, ..count.seat }, ..count }
                });
                let instances = count.as_ref().map(|count| count.instances);
                report(count).await;
                if instances.is_some() && instances != saved && missed == 0 {
                    saved = instances;
                    self.remember(instances.unwrap_or(1)).await;
                }
                // A new teller may have rivals, and everyone reads all their records until they yield.
                let size = instances.or(saved).unwrap_or(1);
                let size = if telling.is_some() && !was_teller { 1 } else { size };
                let pause = LEAST_PAUSE.max(PAUSE_FOR_EACH * size.min(100_000) as u32);
                sleep(pause.mul_f64(0.9 + 0.2 * fastrand::f64())).await;
            }
        };
        until_closed(status.clone(), keep_counting).await;
        if let Some(Telling(record, withdrawal)) = telling {
            drop(record);
            _ = timeout(LEAST_PAUSE, withdrawal).await;
        }
    }

    /// Reads the teller's record, or makes it.
    async fn look(
        &self,
        number: u32,
        telling: &mut Option<Telling>,
        status: &watch::Receiver<Status<Rules>>,
    ) -> Result<Headcount, StoreError> {
        let group = self.layout.fleet().headcounts();
        let records = self.store.records(&group).await?;
        let told =
            records.iter().flat_map(|record| versioned::decode::<Headcount>(record.as_bytes()));
        let rival = told.filter(|told| told.teller != number).min_by_key(|told| told.teller);
        if let Some(rival) = rival.filter(|rival| telling.is_none() || rival.teller < number) {
            *telling = None;
            return Ok(rival);
        }

        let records = self.store.records(self.layout.fleet()).await?;
        let headcount =
            Headcount { teller: number, ..tell(&records, self.layout.app(), &status.borrow()) };
        let record = versioned::encode(&headcount);
        match (&*telling, &self.identity) {
            (Some(Telling(listed, _)), _) if *listed.borrow() != record => {
                _ = listed.send_replace(record)
            }
            (None, Some(Identity { id, .. })) => {
                let ((listed, latest), store, id) =
                    (watch::channel(record), self.store.clone(), id.clone());
                let announce = async move { keep_announced(&store, &group, &id, latest).await };
                *telling = Some(Telling(listed, tokio::spawn(announce)));
            }
            _ => {}
        }
        Ok(headcount)
    }

    fn seat(&self) -> Option<u32> {
        self.identity.as_ref().map(|identity| seat_of(&identity.id))
    }

    fn count(&self, Headcount { instances, seats, canaries, .. }: &Headcount) -> Count {
        let own = self.seat();
        let by_digest = f64::from(own.unwrap_or_default()) / 2_f64.powi(32);
        let (instances, place, is_even) = match seats.iter().position(|&seat| Some(seat) == own) {
            Some(rank) => (*instances, (rank as f64 + 0.5) / seats.len() as f64, true),
            None if seats.is_empty() => (*instances, by_digest, *instances > MOST_SEATS as u64),
            // It is not listed yet.
            None => (instances.saturating_add(1), by_digest, false),
        };
        Count {
            instances: instances.max(1),
            is_partial: false,
            seat: Seat { place, is_even },
            canaries: canaries.clone(),
        }
    }

    fn file(&self) -> Option<PathBuf> {
        let name = Digest::of(format!("{}\n{}", self.store, self.layout.fleet())).short();
        Some(self.state_dir.as_ref()?.join("fleet-sizes").join(name))
    }

    fn recall(&self) -> Option<u64> {
        fs::read_to_string(self.file()?).ok()?.trim().parse().ok()
    }

    async fn remember(&self, instances: u64) {
        let Some(file) = self.file() else { return };
        let save = move || replace_file(&file, instances.to_string().as_bytes());
        if let Ok(Err(error)) = spawn_blocking(save).await {
            tracing::debug!(%error, "cannot save the fleet's size");
        }
    }
}

fn seat_of(id: &str) -> u32 {
    Digest::of(id).prefix() as u32
}

/// The headcount of the fleet of `app` that has these presence records.
fn tell(records: &[String], app: &str, status: &Status<Rules>) -> Headcount {
    let fleet: Vec<PresenceRecord> =
        records.iter().flat_map(|record| versioned::decode(record.as_bytes())).collect();
    let mut seats: Vec<_> = fleet.iter().map(|record| seat_of(&record.identity.id)).collect();
    seats.sort_unstable();
    let canaries = status.keys.iter().filter_map(|key| {
        let (document, rollout) = (key.document.as_ref()?, &key.choice.trial.as_ref()?.rollout);
        let takes_part = |record: &&PresenceRecord| {
            if *document.layer != *app {
                return rollout.selects(&record.identity.inheriting(app));
            }
            // One that cannot hear the guard has returned to the stable rules.
            let has_left = record.of(document.kind).is_some_and(|report| {
                (report.sequence, report.channel) == (Some(rollout.sequence), Channel::Stable)
            });
            rollout.selects(&record.identity) && !has_left
        };
        Some((
            rollout.id.clone(),
            (rollout.sequence, fleet.iter().filter(takes_part).count() as u64),
        ))
    });
    Headcount {
        teller: 0,
        instances: records.len() as u64,
        seats: if seats.len() <= MOST_SEATS { seats } else { Vec::new() },
        canaries: canaries.collect(),
    }
}
