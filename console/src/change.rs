//! Writing, in two requests: one shows a plan, and the next applies it if it is still the same.

use std::{net::IpAddr, time::Duration};

use axum::Json;
use ipnet::IpNet;
use rulecast::{
    control::{Acks, Control, Plan, Target},
    rule::{Kind, Rules},
    status::{Digest, Message},
};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::{
    error::{Answer, ApiError, ConsoleError},
    places::ChosenDocument,
    removals,
};

/// How long an answer waits for the instances. The fleet's page shows those that take longer.
const ACK_WAIT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Change {
    Publish { edit: Edit },
    Start { edit: Edit, who: Who },
    Shadow { edit: Edit, who: Who },
    Widen { who: Who },
    Promote,
    Abort,
    Rollback { to: u64 },
}

#[derive(Deserialize)]
pub struct Edit {
    text: String,
    /// The document that the editor loaded, if there was one.
    base: Option<Digest>,
}

/// A selector as it is typed: each field but the share is a list with commas.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, deny_unknown_fields)]
pub struct Who {
    share: String,
    instances: String,
    labels: String,
    networks: String,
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
}

/// What came of a write.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Outcome {
    version: Option<String>,
    notes: Vec<Message>,
    /// The instances' answers, unless the instances cannot be listed.
    acks: Option<Acks>,
}

pub async fn plan(
    ChosenDocument(control, kind): ChosenDocument,
    Json(change): Json<Change>,
) -> Answer<Proposal> {
    let plan = change.plan(&control, kind).await?;
    Ok(Json(Proposal { empty: plan.is_empty(), fingerprint: plan.fingerprint(), plan }))
}

pub async fn apply(
    ChosenDocument(control, kind): ChosenDocument,
    Json(Approval { change, fingerprint, message }): Json<Approval>,
) -> Answer<Outcome> {
    let plan = change.plan(&control, kind).await?;
    if plan.fingerprint() != fingerprint {
        return Err(ConsoleError::Outdated.into());
    }
    // In a task of its own, so that closing the page does not stop it between two writes.
    let writer = control.clone();
    let receipt = tokio::spawn(async move { writer.apply(&plan, &message).await }).await??;
    let acks = control.wait_for(&receipt, ACK_WAIT).await.ok();
    Ok(Json(Outcome { version: receipt.version, notes: receipt.notes, acks }))
}

impl Change {
    async fn plan(self, control: &Control, kind: Kind) -> Result<Plan, ApiError> {
        let (edit, who, shadow) = match self {
            Self::Publish { edit } => (edit, None, false),
            Self::Start { edit, who } => (edit, Some(who), false),
            Self::Shadow { edit, who } => (edit, Some(who), true),
            Self::Widen { who } => return Ok(control.plan_widen(kind, &who.target()?).await?),
            Self::Promote => return Ok(control.plan_promote(kind).await?),
            Self::Abort => return Ok(control.plan_abort(kind).await?),
            Self::Rollback { to } => return Ok(control.plan_rollback(kind, Some(to)).await?),
        };
        let Edit { text, base } = edit;
        let stored = control.get(kind).await?.and_then(|document| document.rules.ok());
        let read = move || {
            let edited = Rules::read_for_writing(kind, text.as_bytes())?.value;
            match stored {
                Some(stored) => removals::spelt_out(&edited, &stored.value),
                None => Ok(edited),
            }
        };
        let rules = spawn_blocking(read).await??;
        let plan = match who {
            None => control.plan_publish(&rules).await,
            Some(who) if shadow => control.plan_shadow(&rules, &who.target()?).await,
            Some(who) => control.plan_start(&rules, &who.target()?).await,
        }?;
        if plan.base == base { Ok(plan) } else { Err(ConsoleError::Edited.into()) }
    }
}

impl Who {
    fn target(&self) -> Result<Target, ConsoleError> {
        let mut target = Target::default();
        target.instances.extend(items(&self.instances).map(Into::into));
        for text in items(&self.labels) {
            let (name, value) = (text.split_once('=').map(|(a, b)| (a.trim(), b.trim())))
                .ok_or_else(|| ConsoleError::BadLabel { text: text.into() })?;
            if target.labels.insert(name.into(), value.into()).is_some_and(|other| other != value) {
                return Err(ConsoleError::LabelTwice { name: name.into() });
            }
        }
        for text in items(&self.networks) {
            let network = text.parse::<IpAddr>().map(IpNet::from).or_else(|_| text.parse());
            target.cidrs.insert(network.or(Err(ConsoleError::BadNetwork { text: text.into() }))?);
        }
        let text = self.share.trim();
        if !text.is_empty() {
            target.share =
                Some(text.parse().or(Err(ConsoleError::BadShare { text: text.into() }))?);
        }
        Ok(target)
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '，']).map(str::trim).filter(|item| !item.is_empty())
}
