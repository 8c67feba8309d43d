//! Writing, in two requests: one shows a plan, and the next applies it if it is still the same.

use std::time::Duration;

use anyhow::anyhow;
use axum::{Json, extract::Path};
use rulecast::{
    Digest,
    control::{Control, Plan, Target},
    rule::{Kind, Rules},
};
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::{api::Answer, error::ApiError, places::Chosen};
use crate::{
    args,
    rollout::{Among, network},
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

pub async fn plan(
    Chosen(control): Chosen,
    Path(kind): Path<Kind>,
    Json(change): Json<Change>,
) -> Answer {
    let plan = change.plan(&control, kind).await?;
    Ok(Json(json!({ "plan": plan, "empty": plan.is_empty(), "fingerprint": plan.fingerprint() })))
}

pub async fn apply(
    Chosen(control): Chosen,
    Path(kind): Path<Kind>,
    Json(Approval { change, fingerprint, message }): Json<Approval>,
) -> Answer {
    let plan = change.plan(&control, kind).await?;
    if plan.fingerprint() != fingerprint {
        return Err(ApiError::Outdated);
    }
    // In a task of its own, so that closing the page does not stop it between two writes.
    let writer = control.clone();
    let receipt = tokio::spawn(async move { writer.apply(&plan, &message).await }).await??;
    let acks = control.wait_for(&receipt, ACK_WAIT).await.ok();
    Ok(Json(json!({ "version": receipt.version, "acks": acks })))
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
        let rules = spawn_blocking(move || Rules::read(kind, text.as_bytes())).await??.value;
        let plan = match who {
            None => control.plan_publish(&rules).await,
            Some(who) if shadow => control.plan_shadow(&rules, &who.target()?).await,
            Some(who) => control.plan_start(&rules, &who.target()?).await,
        }?;
        if plan.base == base { Ok(plan) } else { Err(ApiError::Edited) }
    }
}

impl Who {
    fn target(&self) -> anyhow::Result<Target> {
        let label = |item| args::pair(item).map_err(|_| anyhow!("{item:?} is not NAME=VALUE"));
        let ip = |item| network(item).map_err(|_| anyhow!("{item:?} is no address or network"));
        let among = Among {
            instance: items(&self.instances).map(Into::into).collect(),
            label: items(&self.labels).map(label).collect::<Result<_, _>>()?,
            ip: items(&self.networks).map(ip).collect::<Result<_, _>>()?,
        };
        let share = Some(self.share.trim()).filter(|share| !share.is_empty());
        among.target(share.map(str::parse).transpose()?)
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '，']).map(str::trim).filter(|item| !item.is_empty())
}
