//! The switches that are in force on an instance, and what they have let through.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use rulecast_base::Digest;

use super::Refusal;
use crate::{fleet::SwitchReport, key::Key, switches::Switch};

/// The switches of one layer. Those of the app's own turn off inherited rules too.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LayerSwitches {
    /// The app.
    pub layer: Arc<str>,
    /// Their key.
    pub key: Key,
    /// The last good document of that key.
    pub digest: Option<Digest>,
    /// Why what the key holds is not in force.
    pub refusal: Option<Refusal>,
    /// Those that apply to this instance, and have not expired.
    pub in_force: Vec<SwitchInForce>,
    /// Whether the first load has ended, one way or another.
    pub settled: bool,
}

impl LayerSwitches {
    pub(super) fn unread(layer: &str, key: Key) -> Self {
        let (layer, in_force) = (layer.into(), Vec::new());
        Self { layer, key, digest: None, refusal: None, in_force, settled: false }
    }
}

/// One switch on one instance. Its clones share their count.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SwitchInForce {
    /// The switch.
    pub switch: Switch,
    /// Whether it is from the instance's state directory, and not from the source.
    pub local: bool,
    pub(super) would_block: Arc<AtomicU64>,
}

impl SwitchInForce {
    /// The calls that it has let through on this instance, and that its rules would have blocked.
    pub fn would_block(&self) -> u64 {
        self.would_block.load(Relaxed)
    }

    /// Adds to [`would_block`](Self::would_block).
    #[doc(hidden)]
    pub fn count(&self, calls: u64) {
        self.would_block.fetch_add(calls, Relaxed);
    }
}

impl PartialEq for SwitchInForce {
    fn eq(&self, other: &Self) -> bool {
        (&self.switch, self.local) == (&other.switch, other.local)
    }
}

impl From<&LayerSwitches> for SwitchReport {
    fn from(switches: &LayerSwitches) -> Self {
        let (local, stored): (Vec<_>, Vec<_>) = switches.in_force.iter().partition(|one| one.local);
        let counts = stored.iter().map(|one| (one.switch.scope.id(), one.would_block()));
        Self {
            runs: switches.digest.map(|digest| digest.short()),
            reason: switches.refusal.as_ref().map(|refusal| refusal.reason.clone()),
            stored: stored.len(),
            local: local.len(),
            would_block: counts.collect(),
            local_would_block: local.iter().map(|one| one.would_block()).sum(),
            local_until: local.iter().map(|one| one.switch.until.unwrap_or(u64::MAX)).max(),
        }
    }
}
