//! What a guard tells its caller: how it is getting on, and why it stopped.

use std::fmt;

use rulecast_base::Printable;
use serde::Serialize;

use crate::{Acks, Assessment, ControlError, Health};

/// How many instances a sentence names before it counts the rest.
const NAMED: usize = 5;

/// What a guarded rollout is doing.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Progress {
    /// A step has been taken.
    Step {
        /// Its number, from 1.
        step: usize,
        /// How many there are.
        steps: usize,
        /// `shadow`, or its share, such as `25%`.
        share: String,
        /// The instances that it adds.
        adds: Vec<String>,
        /// Whether it adds nobody, and so is not watched by itself.
        skipped: bool,
    },
    /// The step's canaries have answered.
    Acknowledged {
        /// Their answers.
        acks: Acks,
    },
    /// Canaries have left, and others take their place.
    Replaced {
        /// Those others.
        adds: Vec<String>,
    },
    /// The step is being watched.
    Baking {
        /// For how much longer. At 0 it waits for what `health` lacks.
        seconds_left: u64,
        /// The figures so far.
        health: Health,
    },
    /// The center does not answer, so this time does not count.
    Blind {
        /// Why.
        reason: String,
    },
    /// The step was healthy.
    Passed {
        /// Its figures.
        health: Health,
    },
    /// The rollout has been aborted, and the instances have answered to that.
    Reverted {
        /// Their answers.
        acks: Acks,
    },
}

/// Why a guard stopped a rollout.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "failure", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Failure {
    /// A changed rule, or another resource, is over a limit.
    Harm {
        /// Which, and its figures.
        finding: Box<Assessment>,
    },
    /// Harm was neither shown nor ruled out in the time that a step may take.
    Unproven {
        /// What was not healthy.
        findings: Vec<Assessment>,
    },
    /// A canary refused the document, or never said that it runs it.
    NotApplied {
        /// The answers.
        acks: Acks,
    },
    /// Canaries run the candidate, but report nothing of their calls.
    Silent {
        /// Their ids.
        instances: Vec<String>,
    },
    /// Canaries went away without saying that they were stopping.
    Crashed {
        /// Their ids.
        instances: Vec<String>,
    },
    /// The center or the canaries were out of reach for most of the time that a step may take.
    Unwatched {
        /// For how long the step was watched.
        seconds: u64,
        /// For how long it had to be.
        needed: u64,
    },
    /// The caller asked to stop.
    Cancelled,
    /// Another command promoted or aborted the rollout.
    TakenOver,
    /// The rollout could not be taken further.
    Interrupted {
        /// Why.
        reason: String,
    },
}

fn names(ids: &[String]) -> String {
    let named = Printable(&ids[..ids.len().min(NAMED)].join(", ")).to_string();
    match ids.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Harm { finding } => write!(f, "{finding}"),
            Self::Unproven { findings } => {
                write!(f, "not shown to be harmless: {}", Assessment::list(findings))
            }
            Self::NotApplied { acks } => write!(f, "{acks}"),
            Self::Silent { instances } => write!(
                f,
                "no figures come from {}; a guard needs instances on its own version of Rulecast, or a later one",
                names(instances)
            ),
            Self::Crashed { instances } => {
                write!(
                    f,
                    "canaries crashed, or were stopped without a clean exit: {}",
                    names(instances)
                )
            }
            Self::Unwatched { seconds, needed } => write!(
                f,
                "the step could be watched for only {seconds} of its {needed} s; the center or the canaries did not answer"
            ),
            Self::Cancelled => f.write_str("cancelled"),
            Self::TakenOver => f.write_str("someone else ended the rollout"),
            Self::Interrupted { reason } => f.write_str(reason),
        }
    }
}

impl From<ControlError> for Failure {
    fn from(error: ControlError) -> Self {
        Self::Interrupted { reason: error.to_string() }
    }
}
