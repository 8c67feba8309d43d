//! Writing, in two requests: one shows a plan, and the next applies it if it is still the same.

use std::time::Duration;

use axum::{Extension, Json};
use rulecast::{
    control::{Acks, Control, Guard, Plan},
    read::{Diagnostic, Parsed},
    rule::{Kind, Rules},
    status::{Digest, Message},
};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::{
    error::{Answer, ApiError, ConsoleError},
    guards::Guards,
    places::ChosenDocument,
    removals,
    typed::{Pace, Who},
};

/// How long an answer waits for the instances. The fleet's page shows those that take longer.
pub const ACK_WAIT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Change {
    Publish {
        edit: Edit,
    },
    Start {
        edit: Edit,
        who: Who,
    },
    Shadow {
        edit: Edit,
        who: Who,
    },
    /// Without an edit, it takes over the open rollout.
    Guard {
        edit: Option<Edit>,
        who: Who,
        pace: Box<Pace>,
    },
    Widen {
        who: Who,
    },
    Promote,
    Abort,
    Rollback {
        to: u64,
    },
    Restore,
}

#[derive(Deserialize)]
pub struct Edit {
    text: String,
    /// The document that the editor loaded, if there was one.
    base: Option<Digest>,
}

#[derive(Deserialize)]
pub struct Approval {
    change: Change,
    /// That of the plan that was shown.
    fingerprint: String,
    message: String,
}

/// A plan, to be reviewed.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Proposal {
    /// Whether it has been done already.
    empty: bool,
    fingerprint: String,
    plan: Plan,
    /// What the reader says of the edited rules.
    warnings: Vec<Diagnostic>,
}

/// What came of a write.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Outcome {
    pub version: Option<String>,
    pub notes: Vec<Message>,
    /// The instances' answers, unless the instances cannot be listed.
    pub acks: Option<Acks>,
}

pub async fn plan(
    ChosenDocument(control, kind): ChosenDocument,
    Json(change): Json<Change>,
) -> Answer<Proposal> {
    Ok(Json(change.propose(&control, kind).await?))
}

pub async fn apply(
    ChosenDocument(control, kind): ChosenDocument,
    Extension(guards): Extension<Guards>,
    Json(Approval { change, fingerprint, message }): Json<Approval>,
) -> Answer<Outcome> {
    let guard = change.guard()?;
    let Proposal { plan, fingerprint: fresh, .. } = change.propose(&control, kind).await?;
    if fresh != fingerprint {
        return Err(ConsoleError::Outdated.into());
    }
    if let Some(guard) = guard {
        guards.start(control, plan, guard, message).await?;
        return Ok(Json(Outcome { version: None, notes: Vec::new(), acks: None }));
    }
    // In a task of its own, so that closing the page does not stop it between two writes.
    let writer = control.clone();
    let receipt = tokio::spawn(async move { writer.apply(&plan, &message).await }).await??;
    let acks = control.wait_for(&receipt, ACK_WAIT).await.ok();
    Ok(Json(Outcome { version: receipt.version, notes: receipt.notes, acks }))
}

impl Change {
    fn edit(&self) -> Option<&Edit> {
        match self {
            Self::Publish { edit } | Self::Start { edit, .. } | Self::Shadow { edit, .. } => {
                Some(edit)
            }
            Self::Guard { edit, .. } => edit.as_ref(),
            _ => None,
        }
    }

    fn guard(&self) -> Result<Option<Guard>, ConsoleError> {
        let Self::Guard { who, pace, .. } = self else { return Ok(None) };
        pace.guard(who).map(Some)
    }

    async fn propose(&self, control: &Control, kind: Kind) -> Result<Proposal, ApiError> {
        let Parsed { value: rules, warnings } = match self.edit() {
            Some(edit) => edit.read(control, kind).await?,
            None => Parsed { value: Rules::empty(kind), warnings: Vec::new() },
        };
        let plan = match self {
            Self::Publish { .. } => control.plan_publish(&rules).await,
            Self::Start { who, .. } => control.plan_start(&rules, &who.target()?).await,
            Self::Shadow { who, .. } => control.plan_shadow(&rules, &who.target()?).await,
            Self::Guard { edit, who, pace } => {
                let rules = if edit.is_some() { rules } else { control.candidate(kind).await? };
                control.plan_run(&rules, &pace.guard(who)?).await
            }
            Self::Widen { who } => control.plan_widen(kind, &who.target()?).await,
            Self::Promote => control.plan_promote(kind).await,
            Self::Abort => control.plan_abort(kind).await,
            Self::Rollback { to } => control.plan_rollback(kind, Some(*to)).await,
            Self::Restore => control.plan_restore_from_fleet(kind).await,
        }?;
        if self.edit().is_some_and(|edit| edit.base != plan.base) {
            return Err(ConsoleError::Edited.into());
        }
        Ok(Proposal { empty: plan.is_empty(), fingerprint: plan.fingerprint(), plan, warnings })
    }
}

impl Edit {
    async fn read(&self, control: &Control, kind: Kind) -> Result<Parsed<Rules>, ApiError> {
        let stored = control.get(kind).await?.and_then(|document| document.rules.ok());
        let text = self.text.clone();
        let read = move || {
            let mut edited = Rules::read_for_writing(kind, text.as_bytes())?;
            if let Some(stored) = stored {
                edited.value = removals::spelt_out(&edited.value, &stored.value)?;
            }
            Ok(edited)
        };
        spawn_blocking(read).await?
    }
}
