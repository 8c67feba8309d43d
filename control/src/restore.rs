//! Publishing what an instance still holds, when the center has lost it.

use std::{net::SocketAddr, path::Path};

use http::Request;
use rulecast_core::{snapshot::Snapshot, unless_forbidden};
use rulecast_rules::{
    read::MAX_DOCUMENT_BYTES,
    rule::{Kind, Rules},
};
use serde::Deserialize;

use crate::{
    Cause, Control, ControlError, Note, Plan,
    enforced::Enforced,
    plan::rules_of,
    traffic::{Silence, probe},
};

/// How many command ports are tried for a document.
const PORTS_TRIED: usize = 5;

/// The answer to `GET /rulecast/stable`.
#[derive(Deserialize)]
struct Held {
    key: String,
    version: String,
    text: String,
}

impl Control {
    /// Plans to publish the stable rules that `holder`, an instance, runs as `version`.
    async fn plan_restore(
        &self,
        rules: &Rules,
        version: &str,
        holder: &str,
    ) -> Result<Plan, ControlError> {
        let view = self.view_to_write(rules.kind()).await?;
        let mut enforced = self.enforced(&view).await?;
        let is_unrecorded = enforced.unrecorded.is_some();
        match enforced.unrecorded.take() {
            // Instances would overwrite their snapshots, the last copies of what they enforce.
            Some((running, _)) if running != version => {
                return Err(ControlError::Unrecorded {
                    key: view.key().clone(),
                    kind: view.kind(),
                    version: running,
                });
            }
            Some(_) => enforced = Enforced { rules: Some(rules.clone()), ..Enforced::default() },
            None => {}
        }
        let mut plan = self.plan_write(&view, &enforced, rules, Cause::Restore).await?;
        plan.is_lost |= is_unrecorded;
        plan.notes
            .insert(0, Note::Restores { version: version.into(), holder: holder.into() }.into());
        Ok(plan)
    }

    /// Plans to publish the stable rules that the fleet runs, from the command port of one that does.
    pub async fn plan_restore_from_fleet(&self, kind: Kind) -> Result<Plan, ControlError> {
        let fleet = self.fleet().await?;
        let running = fleet.leading_version(kind).map(|(version, _)| version);
        let holders = (fleet.instances.iter())
            .filter(|one| one.kinds.get(&kind).is_some_and(|of| of.runs == running))
            .filter_map(|one| Some((&one.identity.id, one.port?)));
        for (id, port) in holders.take(PORTS_TRIED).collect::<Vec<_>>() {
            if let Ok((rules, version)) = self.held_at(kind, port).await
                && Some(&version) == running.as_ref()
            {
                return self.plan_restore(&rules, &version, id).await;
            }
        }
        Err(ControlError::NoHolder {
            key: self.layout.key(kind).clone(),
            app: self.layout.app().into(),
            kind,
        })
    }

    /// Plans to publish the stable rules of the instance that has this command port.
    pub async fn plan_restore_from_port(
        &self,
        kind: Kind,
        address: SocketAddr,
    ) -> Result<Plan, ControlError> {
        let (rules, version) = self.held_at(kind, address).await?;
        self.plan_restore(&rules, &version, &address.to_string()).await
    }

    /// The stable rules that an instance has of our key, and their version.
    async fn held_at(
        &self,
        kind: Kind,
        address: SocketAddr,
    ) -> Result<(Rules, String), ControlError> {
        let (key, app) = (self.layout.key(kind), self.layout.app());
        let request =
            Request::get(format!("http://{address}/rulecast/stable?type={kind}&layer={app}"));
        // Writing every default makes a document larger, and so does quoting it.
        let limits = probe::Limits { bytes: 16 * MAX_DOCUMENT_BYTES, ..probe::AWAITED };
        let held = probe::fetch::<Held>(request, String::new(), limits).await;
        if let Err(Silence::Unreachable | Silence::Late) = held {
            return Err(ControlError::SilentHolder { address });
        }
        let ours = held.ok().filter(|held| held.key == key.as_str());
        ours.and_then(|held| Some((rules_of(kind, &held.text)?, held.version)))
            .ok_or_else(|| ControlError::NothingAtPort { key: key.clone(), address })
    }

    /// Plans to publish the stable rules of a snapshot in `directory`, an instance's state directory.
    ///
    /// Of several it takes the one that the fleet runs, else the newest of this source. One of
    /// another source serves only for a key that is missing: the center may have a new address.
    pub async fn plan_restore_from(
        &self,
        kind: Kind,
        directory: &Path,
    ) -> Result<Plan, ControlError> {
        let (key, source) = (self.layout.key(kind), self.store.to_string());
        let running =
            unless_forbidden(self.fleet().await)?.leading_version(kind).map(|(version, _)| version);
        let mut snapshots = Snapshot::all_of(key, directory).unwrap_or_default();
        if self.get(kind).await?.is_some() {
            snapshots
                .retain(|(_, snapshot)| snapshot.source.is_none() || snapshot.is_from(&source));
        }
        let held = snapshots.iter().filter_map(|(path, snapshot)| {
            let stable = snapshot.stable.as_ref()?;
            let rank = (Some(stable.digest.short()) != running, !snapshot.is_from(&source));
            let taken_of = snapshot.source.as_ref().map(|source| format!(" (of {source})"));
            let holder = format!("{}{}", path.display(), taken_of.unwrap_or_default());
            Some((rank, holder, stable, rules_of(kind, &stable.text)?))
        });
        let Some((_, holder, stable, rules)) = held.min_by_key(|(rank, ..)| *rank) else {
            let holder = directory.display().to_string();
            return Err(ControlError::NothingHeld { key: key.clone(), holder });
        };
        self.plan_restore(&rules, &stable.digest.short(), &holder).await
    }
}
