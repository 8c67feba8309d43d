//! Metering an instance's calls during a rollout, and reporting them to whoever judges it. It runs
//! beside the sync loop, so it delays no change of the rules.

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use futures_util::future::join_all;
use rulecast_base::Tally;
use rulecast_core::{
    clock,
    rollout::{Census, FAREWELL, Report, Rollout, Row},
    sync::{Choice, Trial, keep_announced},
};
use rulecast_engine::internal::Metering;
use rulecast_rules::subject::{Subject, subjects};
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Pulse, Speaker};
use crate::{
    rule::Rules,
    status::{Channel, Status},
    store::{Key, Store},
};

/// How often the meter is read, at least.
const TICK: Duration = Duration::from_secs(1);
/// A longer time between two readings is one in which the process was frozen.
const LONGEST_TICK: Duration = Duration::from_secs(2);
/// From this age of a step, and each time that it has doubled, an instance counts who else reports.
const FIRST_RECOUNT: Duration = Duration::from_secs(300);

/// Reports on the rollouts of each key whose fleet this instance is in, until `status` closes.
pub(crate) async fn report_health(
    speaker: &Speaker,
    store: &Store,
    status: &watch::Receiver<Status<Rules>>,
    pulse: &watch::Receiver<Pulse>,
) {
    let keys = status.borrow().keys.clone();
    let observers = keys.iter().filter_map(|known| {
        let (id, status) = (&known.identity.as_ref()?.id, status.clone());
        Some(Observer { speaker, store, pulse, id, key: &known.key, status })
    });
    join_all(observers.map(Observer::run)).await;
}

struct Observer<'a> {
    speaker: &'a Speaker,
    store: &'a Store,
    pulse: &'a watch::Receiver<Pulse>,
    id: &'a str,
    key: &'a Key,
    status: watch::Receiver<Status<Rules>>,
}

impl Observer<'_> {
    fn choice(&mut self) -> Option<Choice<Rules>> {
        let status = self.status.borrow_and_update();
        status.keys.iter().find(|known| known.key == *self.key).map(|known| known.choice.clone())
    }

    async fn run(mut self) {
        while self.status.has_changed().is_ok() {
            match self.choice().and_then(|choice| choice.trial) {
                Some(trial) => self.observe(trial).await,
                None => _ = self.status.changed().await,
            }
        }
    }

    /// Meters one rollout to its end, and keeps a report listed whenever one is wanted.
    async fn observe(&mut self, trial: Trial<Rules>) {
        let (engine, rollout) = (self.speaker.engine.clone(), trial.rollout.clone());
        let start = move || {
            let (kind, none) = (trial.candidate.kind(), Rules::empty(trial.candidate.kind()));
            let stable = trial.stable.as_deref().unwrap_or(&none);
            let subjects = subjects(stable, &trial.candidate);
            (subjects.iter().any(Subject::is_wide), Metering::start(&engine, kind, subjects))
        };
        let Ok((is_wide, metering)) = spawn_blocking(start).await else { return sleep(TICK).await };
        let mut ledger = Ledger::new(metering, is_wide, self.id, rollout);
        ledger.head.agent = self.speaker.agent;
        let (store, reports, id) = (self.store, self.key.reports(), self.id);
        while self.advance(&mut ledger, None).await {
            if ledger.is_wanted {
                let (record, latest) = watch::channel(ledger.report());
                let keep_current = async {
                    while self.advance(&mut ledger, Some(&record)).await && ledger.is_wanted {}
                    drop(record);
                };
                tokio::join!(keep_announced(store, &reports, id, latest), keep_current);
            }
        }
    }

    /// Waits for news or the next tick, and brings the ledger and its record up to date. Tells
    /// whether the rollout goes on.
    async fn advance(
        &mut self,
        ledger: &mut Ledger,
        record: Option<&watch::Sender<String>>,
    ) -> bool {
        let tick = ledger.read_at + TICK;
        let due = if record.is_some() { ledger.report_due.min(tick) } else { tick };
        let is_stopping = ledger.first_step.is_some() && self.stops_before(due).await;
        let pulse = *self.pulse.borrow();
        ledger.read(pulse);
        if is_stopping {
            if let Some(record) =
                record.filter(|_| ledger.is_guarded_canary() && pulse != Pulse::Dead)
            {
                ledger.head.leaving = true;
                record.send_replace(ledger.report());
                sleep(FAREWELL).await;
            }
            return false;
        }
        let Some(choice) = self.choice() else { return false };
        let Some(trial) =
            choice.trial.as_ref().filter(|trial| trial.rollout.id == ledger.rollout.id)
        else {
            return false;
        };
        ledger.follow(trial, choice.channel());
        if let Some(record) =
            record.filter(|_| ledger.is_wanted && ledger.report_due <= Instant::now())
        {
            if ledger.needs_recount() {
                let listed = timeout(TICK, self.store.records(&self.key.reports())).await;
                ledger.note_reporters(listed.into_iter().flatten().flatten().count());
            }
            record.send_replace(ledger.report());
        }
        true
    }

    /// Waits for news, until `deadline` at most, and tells whether it is that the instance stops.
    async fn stops_before(&mut self, deadline: Instant) -> bool {
        let _ = timeout_at(deadline, self.status.changed()).await;
        self.status.has_changed().is_err()
    }
}

/// The calls in this step, and the first ones on the stable rules, by name.
type Tallies = BTreeMap<Arc<str>, [Tally; 2]>;

/// All that one instance has counted in one rollout.
struct Ledger {
    metering: Metering,
    /// Whether a changed rule covers many resources.
    is_wide: bool,
    rollout: Arc<Rollout>,
    /// The report, but for its rows.
    head: Report,
    rules: Tallies,
    resources: Tallies,
    /// The first step that it has counted in, once it knows its part.
    first_step: Option<u64>,
    /// How many reports it last found listed, and at what age of the step it is to look again.
    reporters: (u64, Duration),
    /// Whether this instance is one of those that report.
    is_wanted: bool,
    read_at: Instant,
    report_due: Instant,
}

impl Ledger {
    fn new(metering: Metering, is_wide: bool, id: &str, rollout: Arc<Rollout>) -> Self {
        let head = Report {
            id: id.into(),
            process: fastrand::u32(..),
            rollout: rollout.id.clone(),
            ..Report::default()
        };
        let (rules, resources, now) = (Tallies::new(), Tallies::new(), Instant::now());
        Self {
            metering,
            is_wide,
            rollout,
            head,
            rules,
            resources,
            first_step: None,
            reporters: (0, FIRST_RECOUNT),
            is_wanted: false,
            read_at: now,
            report_due: now,
        }
    }

    fn is_guarded_canary(&self) -> bool {
        self.rollout.is_guarded() && self.head.channel == Channel::Candidate
    }

    fn read(&mut self, pulse: Pulse) {
        let tick = mem::replace(&mut self.read_at, Instant::now()).elapsed();
        if pulse == Pulse::Alive {
            self.head.ms += tick.min(LONGEST_TICK).as_millis() as u64;
        }
        let reading = self.metering.read();
        for (tallies, added) in
            [(&mut self.rules, reading.rules), (&mut self.resources, reading.resources)]
        {
            added
                .into_iter()
                .for_each(|(name, tally)| tallies.entry(name).or_default()[0] += &tally);
        }
    }

    /// Starts the counts over if the step or this instance's part in it is new.
    fn follow(&mut self, trial: &Trial<Rules>, channel: Channel) {
        let was_shadow = mem::replace(&mut self.rollout, trial.rollout.clone()).shadow;
        self.is_wanted = trial.selected || self.rollout.compares_with(&self.head.id);
        let (head, first_step) = (&mut self.head, self.first_step);
        self.first_step.get_or_insert(self.rollout.step);
        if first_step.is_some() && (head.step, head.channel) == (self.rollout.step, channel) {
            return;
        }
        // Later steps are no baseline, since canaries may be harming what all instances share.
        let is_baseline = first_step.is_some_and(|first| was_shadow || first == head.step)
            && head.channel != Channel::Candidate;
        for [step, before] in self.rules.values_mut().chain(self.resources.values_mut()) {
            let ended = Tally { would_block: 0, ..mem::take(step) };
            if is_baseline {
                *before += &ended;
            }
        }
        head.before_ms += if is_baseline { head.ms } else { 0 };
        (head.step, head.channel, head.ms) = (self.rollout.step, channel, 0);
        (self.report_due, self.reporters) = (Instant::now(), (0, FIRST_RECOUNT));
    }

    /// The step's age. An instance that joins an old step has no claim to a new one's pace, unless
    /// it hears a guard that waits for its figures.
    fn age(&self) -> Duration {
        let is_awaited = self.rollout.is_guarded() && self.head.channel != Channel::Stable;
        let since_step = clock::system().saturating_sub(self.rollout.at.saturating_mul(1000));
        Duration::from_millis(self.head.ms.max(if is_awaited { 0 } else { since_step }))
    }

    /// The rollout's census, unless the fleet has grown since.
    fn census(&self) -> Census {
        let census = self.rollout.census.unwrap_or_default();
        let newcomers = self.reporters.0.saturating_sub(census.reporters());
        Census { canaries: census.canaries.saturating_add(newcomers), ..census }
    }

    fn needs_recount(&self) -> bool {
        self.age() >= self.reporters.1 && self.census().reporters() < Census::default().reporters()
    }

    fn note_reporters(&mut self, listed: usize) {
        self.reporters = (self.reporters.0.max(listed as u64), self.age().saturating_mul(2));
    }

    /// The record to list. It also sets when the next is due.
    fn report(&mut self) -> String {
        let rows = |tallies: &Tallies| {
            let called =
                tallies.iter().filter(|(_, [step, before])| step.calls() > 0 || before.calls() > 0);
            called
                .map(|(name, [step, before])| Row(name.clone(), step.clone(), before.clone()))
                .collect()
        };
        // A shadow changes nothing for the resources that its rules do not cover.
        let resources =
            if self.rollout.shadow && !self.is_wide { Vec::new() } else { rows(&self.resources) };
        let census = self.census();
        let record =
            Report { rules: rows(&self.rules), resources, ..self.head.clone() }.encode(census);
        let pause = census.pause(record.len(), self.age());
        self.report_due = Instant::now() + pause.min(Duration::from_secs(365 * 86_400));
        record
    }
}
