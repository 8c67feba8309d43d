use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use rulecast_base::Digest;
use serde::{Deserialize, Serialize};

use crate::fleet::Identity;

/// The highest bucket. A cut-off here takes everyone, instances that start later too.
pub const LAST_BUCKET: u64 = (1 << 48) - 1;

/// An instance's place in a rollout's order: the first 6 bytes, big-endian, of the SHA-256 of the
/// rollout's id, a line feed and the instance's id.
///
/// This is a stored format. Changing it would change the canaries of an open rollout.
pub fn bucket(rollout: &str, instance: &str) -> u64 {
    Digest::of(format!("{rollout}\n{instance}")).prefix()
}

/// Who takes part in a rollout: the named instances, and those that meet every other given test.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(default)]
pub struct Selector {
    /// Ids that are always in.
    pub instances: BTreeSet<String>,
    /// Labels that an instance must all have.
    pub labels: BTreeMap<String, String>,
    /// Networks, one of which must hold its address.
    #[cfg_attr(feature = "ts", ts(type = "string[]"))]
    pub cidrs: BTreeSet<IpNet>,
    /// The highest [`bucket`] that is in.
    pub cutoff: Option<u64>,
}

impl Selector {
    /// Whether the instance takes part in the rollout of this id.
    pub fn matches(&self, rollout: &str, instance: &Identity) -> bool {
        let has_tests = !self.labels.is_empty() || !self.cidrs.is_empty() || self.cutoff.is_some();
        self.instances.contains(&instance.id)
            || has_tests
                && self.is_eligible(instance)
                && self.cutoff.is_none_or(|cutoff| bucket(rollout, &instance.id) <= cutoff)
    }

    /// Whether the instance has the labels and the address. A share is taken of those that do.
    pub fn is_eligible(&self, instance: &Identity) -> bool {
        let in_network = |ip| self.cidrs.iter().any(|network| network.contains(&ip));
        self.labels.iter().all(|(name, value)| instance.labels.get(name) == Some(value))
            && (self.cidrs.is_empty() || instance.ip.is_some_and(in_network))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `printf 'ROLLOUT\nINSTANCE' | sha256sum`.
    #[test]
    fn buckets_never_change() {
        assert_eq!(bucket("r1", "web-1"), 0x9632b73386ba);
        assert_eq!(bucket("5f3a9c0e71b2", "订单-7"), 0x84e697787b39);
    }

    #[test]
    fn every_given_test_must_hold_unless_the_instance_is_named() {
        let instance = Identity {
            id: "web-1".into(),
            ip: Some([192, 0, 2, 7].into()),
            labels: [("zone".into(), "a".into())].into(),
        };
        let selects =
            |json: &str| serde_json::from_str::<Selector>(json).unwrap().matches("r1", &instance);
        let own = bucket("r1", "web-1");
        assert!(!selects("{}"));
        assert!(!selects(r#"{"instances":["web-2"]}"#));
        assert!(selects(r#"{"instances":["web-1"],"labels":{"zone":"b"}}"#));
        assert!(selects(r#"{"labels":{"zone":"a"},"cidrs":["::1/128","192.0.2.0/24"]}"#));
        assert!(!selects(r#"{"labels":{"zone":"a","tier":"x"}}"#));
        assert!(!selects(r#"{"labels":{"zone":"a"},"cidrs":["192.0.2.8/32"]}"#));
        assert!(selects(&format!(r#"{{"cutoff":{own}}}"#)));
        assert!(!selects(&format!(r#"{{"labels":{{"zone":"a"}},"cutoff":{}}}"#, own - 1)));
    }
}
