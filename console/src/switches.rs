//! Turning rules off and on, in the same two requests as any write.

use axum::Json;
use rulecast::{
    control::{SwitchChange, SwitchRequest, SwitchRevision},
    rule::{AnyRule, Kind},
    status::{Message, SwitchScope},
};
use serde::{Deserialize, Serialize};

use crate::{
    change::{ACK_WAIT, Outcome},
    error::{Answer, ConsoleError},
    places::{ChosenDocument, ChosenLayer},
    typed::{given, time},
    window::{NAMES, ROWS, Slice},
};

/// What is to be switched.
#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(deny_unknown_fields)]
pub struct Flip {
    off: bool,
    scope: SwitchScope,
    /// For how long it is to be off, as typed. Blank is until it is turned on.
    time: String,
}

/// A switch is made on top of whatever others have switched meanwhile, so it has no fingerprint.
#[derive(Deserialize)]
pub struct Approval {
    change: Flip,
    message: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SwitchProposal {
    /// Whether it has been done already.
    empty: bool,
    changes: Vec<SwitchChange>,
    /// The rules that it turns off.
    rules: Slice<KindAndRule>,
    notes: Vec<Message>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct KindAndRule {
    kind: Kind,
    #[cfg_attr(test, ts(type = "Rule"))]
    rule: AnyRule,
}

impl Flip {
    fn request(self) -> Result<SwitchRequest, ConsoleError> {
        Ok(match self.off {
            true => SwitchRequest::Disable(self.scope, given(&self.time).map(time).transpose()?),
            false => SwitchRequest::Enable(self.scope),
        })
    }
}

pub async fn plan(
    ChosenLayer(control): ChosenLayer,
    Json(flip): Json<Flip>,
) -> Answer<SwitchProposal> {
    let plan = control.plan_switch(&flip.request()?).await?;
    Ok(Json(SwitchProposal {
        empty: plan.is_empty(),
        changes: plan.changes,
        rules: Slice::first(NAMES, plan.rules).map(|rule| KindAndRule { kind: rule.kind(), rule }),
        notes: plan.notes,
    }))
}

pub async fn apply(
    ChosenLayer(control): ChosenLayer,
    Json(Approval { change, message }): Json<Approval>,
) -> Answer<Outcome> {
    let (plan, writer) = (control.plan_switch(&change.request()?).await?, control.clone());
    let receipt = tokio::spawn(async move { writer.switch(&plan, &message).await }).await??;
    let acks = control.wait_for_switches(&receipt, ACK_WAIT).await.ok();
    Ok(Json(Outcome { version: receipt.version, notes: receipt.notes, acks }))
}

pub async fn history(ChosenDocument(control, kind): ChosenDocument) -> Answer<Vec<SwitchRevision>> {
    Ok(Json(control.switch_history(kind).await?.into_iter().take(ROWS).collect()))
}
