//! The Dashboard's edits, which go to the source and come back as any other change does.

use std::time::Duration;

use tokio::time::timeout;

use super::{Parameters, Port};
use crate::{
    Status,
    rule::{Kind, Rules},
};

/// The Dashboard gives up after 5 s.
const RELOAD_WAIT: Duration = Duration::from_secs(3);

impl Port {
    pub(super) async fn set_rules(
        &self,
        kind: Kind,
        parameters: &Parameters,
    ) -> Result<String, String> {
        let control = self.control.as_ref().ok_or("this command port is read-only")?;
        let data = parameters.get("data").ok_or("no data; send [] to remove every rule")?;
        let rules = Rules::read(kind, data.as_bytes()).map_err(|error| error.to_string())?.value;
        let plan = control.plan_publish(&rules).await.map_err(|error| error.to_string())?;

        // The Dashboard edits the list that it read here, and sends all of it back.
        let running = |status: &Status<Rules>| {
            status.keys[kind as usize].choice.running.as_ref().and_then(|running| running.digest)
        };
        let mut status = self.status.clone();
        if status.borrow().keys[kind as usize].choice.trial.is_some() {
            return Err("a rollout is open; promote or abort it first".into());
        }
        if running(&status.borrow()) != plan.base {
            return Err(
                "this instance does not run the stored rules, so the edit would undo them".into()
            );
        }
        let receipt = control.apply(&plan, "edited in the Sentinel Dashboard").await;
        let version = receipt.map_err(|error| error.to_string())?.version;
        let reloaded =
            status.wait_for(|status| running(status).map(|digest| digest.short()) == version);
        let _ = timeout(RELOAD_WAIT, reloaded).await;
        Ok("success".into())
    }
}
