//! Edits, which go to the source and come back as any other change does.
//!
//! The Dashboard edits one rule at a time, and then sends the whole list that it has in memory. It
//! has one such list for each kind, of whichever machine anyone looked at last, and none after a
//! restart. Taken at its word, it would remove or revert rules for the whole fleet.

use std::{collections::HashSet, time::Duration};

use enum_map::EnumMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;

use super::{Caller, Parameters, Port};
use crate::{
    control::Plan,
    diff::RuleChange,
    rule::{Kind, Rules, table_of},
    status::{Digest, DocumentName, KeyStatus, Status},
};

/// The Dashboard gives up after 5 s.
const RELOAD_WAIT: Duration = Duration::from_secs(3);

/// For each kind, the document that the Dashboard last read or wrote here.
pub(super) type Shown = Mutex<EnumMap<Kind, Option<Digest>>>;

impl Port {
    /// Notes that the Dashboard is given the rules of this kind that are now in force.
    pub(super) fn show(&self, kind: Kind) {
        self.shown.lock()[kind] = self.running(&self.status.borrow(), kind);
    }

    pub(super) async fn set_rules(
        &self,
        kind: Kind,
        parameters: &Parameters,
        caller: Caller,
    ) -> Result<(), String> {
        let control = self.control.as_ref().ok_or("this command port is read-only")?;
        let data = parameters.get("data").ok_or("no data; send [] to remove every rule")?;
        let mut rules = read(kind, data)?;
        if caller == Caller::Dashboard {
            rules = with_patterns_of(&self.engine.rules(kind).own_to(&self.app), rules)?;
        }
        let plan = control.plan_publish(&rules).await.map_err(|error| error.to_string())?;

        let mut status = self.status.clone();
        if key_of(&status.borrow(), &self.app, kind).is_some_and(|key| key.choice.trial.is_some()) {
            return Err("a rollout is open; promote or abort it first".into());
        }
        // As when one list is sent to every machine of an app.
        if plan.is_empty() {
            return Ok(());
        }
        if self.running(&status.borrow(), kind) != plan.base {
            return Err(
                "this instance does not run the stored rules, so the edit would undo them".into()
            );
        }
        let was_shown = self.shown.lock()[kind] == plan.base;
        if caller == Caller::Dashboard && !is_one_edit(&plan, was_shown) {
            return Err(format!(
                "the Dashboard's list is out of date, so the edit would undo other rules; \
                 open this machine's page of {kind} rules, and edit there"
            ));
        }
        let receipt = control.apply(&plan, "edited in the Sentinel Dashboard").await;
        let version = receipt.map_err(|error| error.to_string())?.version;
        let reloaded = status
            .wait_for(|status| self.running(status, kind).map(|digest| digest.short()) == version);
        let is_in_force = timeout(RELOAD_WAIT, reloaded).await.is_ok();
        if caller == Caller::Dashboard && is_in_force {
            self.show(kind);
        }
        Ok(())
    }

    fn running(&self, status: &Status<Rules>, kind: Kind) -> Option<Digest> {
        key_of(status, &self.app, kind)?.choice.running.as_ref()?.digest
    }
}

pub(super) fn key_of<'a>(
    status: &'a Status<Rules>,
    layer: &str,
    kind: Kind,
) -> Option<&'a KeyStatus<Rules>> {
    status.of(&DocumentName { layer: layer.into(), kind })
}

fn read(kind: Kind, text: &str) -> Result<Rules, String> {
    Ok(Rules::read(kind, text.as_bytes()).map_err(|error| error.to_string())?.value)
}

/// The Dashboard's flow and degrade rules lack `regex`, so it sends each pattern back as a name.
fn with_patterns_of(current: &Rules, sent: Rules) -> Result<Rules, String> {
    let objects = |rules: &Rules| match serde_json::to_value(rules) {
        Ok(Value::Array(objects)) => objects,
        _ => Vec::new(),
    };
    let current = objects(current);
    let patterns = current.iter().filter(|rule| rule["regex"] == true);
    let patterns: HashSet<_> = patterns.map(|rule| &rule["resource"]).collect();
    if patterns.is_empty() {
        return Ok(sent);
    }
    let mut restored = objects(&sent);
    for rule in restored.iter_mut().filter(|rule| patterns.contains(&rule["resource"])) {
        rule["regex"] = true.into();
    }
    read(sent.kind(), &Value::from(restored).to_string())
}

/// Whether a plan adds one rule, or changes or removes one that the Dashboard was shown.
fn is_one_edit(plan: &Plan, was_shown: bool) -> bool {
    // Java fills in every `clusterConfig`, and adds fields that mean nothing to a kind.
    let matters = |name: &str| {
        name != "clusterConfig" && table_of(plan.kind).iter().any(|field| field.name == name)
    };
    let is_edit = |change: &&RuleChange| match change {
        RuleChange::Changed { fields, .. } => fields.iter().any(|one| matters(&one.field)),
        _ => true,
    };
    match plan.changes.iter().filter(is_edit).collect::<Vec<_>>()[..] {
        [RuleChange::Added { .. }] => true,
        [] | [_] => was_shown,
        _ => false,
    }
}
