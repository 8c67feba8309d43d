//! Waiting for instances to say that they enforce what was written.

use std::{collections::BTreeMap, fmt, time::Duration};

use rulecast_base::{Digest, Message, Printable};
use rulecast_core::{fleet::Channel, rollout::Rollout, store::StoreError};
use rulecast_rules::rule::Kind;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::{Control, ControlError, InstanceKind, fleet::Fleet};

/// How many instances a summary names before it counts the rest.
const NAMED: usize = 10;

/// What was written, in the terms in which instances acknowledge it.
#[derive(Clone, Debug, Serialize)]
pub struct Receipt {
    /// The kind of rule.
    pub kind: Kind,
    /// The version that instances are to run or to shadow. An abort has none.
    pub version: Option<String>,
    /// What else happened. [`Note`](crate::Note) lists the codes.
    pub notes: Vec<Message>,
    pub(crate) channel: Channel,
    #[serde(skip)]
    pub(crate) sequence: Option<u64>,
    /// Who is to answer, if not everyone.
    #[serde(skip)]
    pub(crate) members: Option<Vec<String>>,
}

impl Receipt {
    pub(crate) fn stable(kind: Kind, digest: Option<Digest>) -> Self {
        let (version, notes) = (digest.map(|digest| digest.short()), Vec::new());
        Self { kind, version, notes, channel: Channel::Stable, sequence: None, members: None }
    }

    pub(crate) fn aborted(kind: Kind, sequence: u64) -> Self {
        Self { sequence: Some(sequence), ..Self::stable(kind, None) }
    }

    pub(crate) fn candidate(
        kind: Kind,
        rollout: &Rollout,
        sequence: u64,
        ids: Vec<String>,
    ) -> Self {
        Self {
            channel: rollout.channel(),
            sequence: Some(sequence),
            members: Some(ids),
            ..Self::stable(kind, Some(Digest::of(&rollout.candidate)))
        }
    }

    fn ack_of(&self, report: &InstanceKind) -> Ack {
        if report.refused.is_some() && report.refused == self.version {
            return Ack::Refused(report.reason.clone().unwrap_or_default());
        }
        let runs_it = self.channel == Channel::Shadow
            || self.version.is_none()
            || report.runs == self.version;
        // A stable instance that reports no sequence number cannot read rollouts at all.
        let seen = report.sequence.is_none() || report.sequence >= self.sequence;
        if runs_it && seen && report.channel == self.channel { Ack::Applied } else { Ack::Waiting }
    }

    pub(crate) fn acks(&self, fleet: &Fleet) -> Acks {
        let is_asked =
            |id| self.members.as_ref().is_none_or(|members| members.binary_search(id).is_ok());
        let asked = fleet.instances.iter().filter(|instance| is_asked(&instance.identity.id));
        let Acks(mut acks) = Acks::of(asked.map(|instance| {
            let ack = self.ack_of(instance.kinds.get(&self.kind).unwrap_or(&Default::default()));
            (instance.identity.id.clone(), ack)
        }));
        for id in self.members.iter().flatten() {
            acks.entry(id.clone()).or_insert(Ack::Gone);
        }
        Acks(acks)
    }
}

/// One instance's answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "state", content = "reason", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ack {
    /// It has put the change in force.
    Applied,
    /// It has not said so yet.
    Waiting,
    /// It is no longer listed.
    Gone,
    /// It refused the document, for this reason.
    Refused(String),
}

/// The answers, by instance. They display as `2 of 3 applied; web-3 refused: ...`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Acks(pub BTreeMap<String, Ack>);

impl Acks {
    /// Where several processes have one id, the worst of their answers counts.
    pub(crate) fn of(answers: impl Iterator<Item = (String, Ack)>) -> Self {
        let mut answers: Vec<_> = answers.collect();
        answers.sort();
        Self(answers.into_iter().collect())
    }

    /// How many instances gave this answer.
    pub fn count(&self, answer: &Ack) -> usize {
        self.0.values().filter(|&ack| ack == answer).count()
    }

    /// Whether everyone has applied the change.
    pub fn all_applied(&self) -> bool {
        self.count(&Ack::Applied) == self.0.len()
    }

    /// Whether anyone refused it.
    pub fn any_refused(&self) -> bool {
        self.0.values().any(|ack| matches!(ack, Ack::Refused(_)))
    }
}

impl fmt::Display for Acks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("no live instances");
        }
        write!(f, "{} of {} applied", self.count(&Ack::Applied), self.0.len())?;
        let mut others: Vec<_> = self.0.iter().filter(|(_, ack)| **ack != Ack::Applied).collect();
        others.sort_by(|a, b| b.1.cmp(a.1));
        for (id, ack) in others.iter().take(NAMED) {
            match ack {
                Ack::Refused(why) => write!(f, "; {} refused: {}", Printable(id), Printable(why)),
                Ack::Gone => write!(f, "; {} is gone", Printable(id)),
                _ => write!(f, "; {} has not answered", Printable(id)),
            }?;
        }
        match others.len().saturating_sub(NAMED) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

impl Control {
    /// Waits until every instance concerned has answered or gone, for `timeout` at most.
    pub async fn wait_for(
        &self,
        receipt: &Receipt,
        timeout: Duration,
    ) -> Result<Acks, ControlError> {
        settled(|| async { Ok(receipt.acks(&self.fleet().await?)) }, timeout).await
    }
}

/// Asks for the answers until nobody is waited for, for `timeout` at most.
pub(crate) async fn settled<F: Future<Output = Result<Acks, StoreError>>>(
    ask: impl Fn() -> F,
    timeout: Duration,
) -> Result<Acks, ControlError> {
    let began = Instant::now();
    let mut pause = Duration::from_millis(5);
    loop {
        let acks = ask().await;
        let settled = match &acks {
            Ok(acks) => acks.count(&Ack::Waiting) == 0,
            Err(error) => !error.is_transient(),
        };
        if settled || began.elapsed() >= timeout {
            return Ok(acks?);
        }
        sleep(pause.min(timeout.saturating_sub(began.elapsed()))).await;
        pause = (pause * 2).min(Duration::from_millis(250));
    }
}
