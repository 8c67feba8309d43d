//! What an instance can say of its fleet-wide limits.

use rulecast_base::Printable;
use rulecast_core::{
    fleet::{BackendState, ClusterReport},
    store::StoreError,
};

/// How an instance shares its fleet-wide rules.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// The instances that it divides a total by.
    pub instances: u64,
    /// Whether a rule depends on the fleet's size, and the instance has not been able to learn that.
    /// It then counts only itself and those that it knows of.
    pub lacks_size: bool,
    /// While the backend fails, the resources whose rules do not fall back to a share. All their calls
    /// pass that it does not count.
    pub unenforced: Vec<String>,
    /// The backend, if it has one.
    pub backend: Option<BackendStatus>,
}

/// The server that counts for a fleet.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BackendStatus {
    /// Its address, without credentials.
    pub address: String,
    /// Whether it decides calls.
    pub state: BackendState,
    /// Why it does not, or does not for some rule.
    pub error: Option<StoreError>,
}

impl ClusterStatus {
    /// Whether a backend decides calls. Otherwise each instance enforces its share.
    pub fn is_counting(&self) -> bool {
        self.backend.as_ref().is_some_and(|backend| backend.state == BackendState::Counting)
    }

    /// Logs what has changed since `before`.
    pub(crate) fn log(&self, before: &Self) {
        if self.lacks_size && !before.lacks_size {
            tracing::warn!(
                instances = self.instances,
                "cannot learn the fleet's size, so the fleet can pass more than its totals; let this instance list itself, or see `presence` and `cluster`"
            );
        } else if self.instances != before.instances {
            tracing::info!(instances = self.instances, "sharing the fleet-wide limits");
        }
        if !self.unenforced.is_empty() && self.unenforced != before.unenforced {
            tracing::warn!(
                rules = %Printable(&self.unenforced.join(", ")),
                "not enforced while the backend does not count them, as fallbackToLocalWhenFail is false"
            );
        }
        let Some(BackendStatus { address, state, error }) =
            self.backend.as_ref().filter(|_| self.backend != before.backend)
        else {
            return;
        };
        match (state, error.as_ref().map(ToString::to_string)) {
            (BackendState::Down | BackendState::Counting, Some(error)) => {
                let which = if self.unenforced.is_empty() { "" } else { "any other " };
                tracing::warn!(backend = %address, error = %Printable(&error), "{which}fleet-wide limits fall back to this instance's share");
            }
            _ => tracing::info!(backend = %address, %state, "the backend of the fleet-wide limits"),
        }
    }
}

/// The fleet's size is left out, or every record would be written again whenever that changes.
impl From<&ClusterStatus> for ClusterReport {
    fn from(status: &ClusterStatus) -> Self {
        let backend = status.backend.as_ref();
        Self {
            backend: backend.map(|backend| backend.address.clone()),
            state: backend.map(|backend| backend.state),
            reason: backend.and_then(|backend| Some(backend.error.as_ref()?.to_string())),
            lacks_size: status.lacks_size,
        }
    }
}
