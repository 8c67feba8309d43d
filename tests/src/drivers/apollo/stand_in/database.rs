//! What the stand-in stores. A backup of it takes the ids back too.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Database {
    pub tokens: BTreeMap<String, Token>,
    pub secret: Option<String>,
    pub clusters: BTreeSet<String>,
    pub names: BTreeSet<String>,
    /// By cluster or branch, and then by name.
    namespaces: BTreeMap<String, BTreeMap<String, Namespace>>,
    last_id: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Token {
    pub is_granted: bool,
    /// The requests that it may make in a second; 0 for any number.
    pub rate: u32,
    #[serde(skip)]
    pub last_admitted: Option<Instant>,
}

impl Token {
    pub fn admits(&mut self) -> bool {
        let spacing = Duration::from_secs(1).checked_div(self.rate).unwrap_or_default();
        let is_due = self.last_admitted.is_none_or(|last| last.elapsed() >= spacing);
        if is_due {
            self.last_admitted = Some(Instant::now());
        }
        is_due
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Namespace {
    /// In the order of their creation. Nothing keeps two from having one key.
    pub drafts: Vec<Item>,
    /// Those that have not been rolled back, oldest first.
    pub releases: Vec<Release>,
    pub branch: Option<Branch>,
    /// The id of the latest change that clients are to hear of.
    pub notification: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub key: String,
    pub value: String,
    pub comment: String,
    #[serde(rename = "dataChangeLastModifiedBy")]
    pub editor: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Release {
    pub id: u64,
    /// Random, so that a release after a restore does not repeat a lost one's.
    pub key: String,
    pub configurations: BTreeMap<String, String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    pub ips: Vec<String>,
    pub labels: Vec<String>,
}

/// How many releases of a namespace are kept, which bounds the memory of a long test.
const KEPT: usize = 20;

impl Database {
    pub fn namespace(&mut self, cluster: &str, name: &str) -> Option<&mut Namespace> {
        (self.clusters.contains(cluster) && self.names.contains(name)).then_some(())?;
        Some(self.namespaces.entry(cluster.into()).or_default().entry(name.into()).or_default())
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Releases every draft, laid over `base`.
    pub fn release(
        &mut self,
        cluster: &str,
        name: &str,
        base: Option<&Release>,
    ) -> Option<Release> {
        let id = self.next_id();
        let namespace = self.namespace(cluster, name)?;
        let mut configurations = base.map(|base| base.configurations.clone()).unwrap_or_default();
        configurations
            .extend(namespace.drafts.iter().map(|item| (item.key.clone(), item.value.clone())));
        let release = Release { id, key: random_name(), configurations };
        namespace.releases.drain(..namespace.releases.len().saturating_sub(KEPT));
        namespace.releases.push(release.clone());
        Some(release)
    }

    /// The cluster and the name of the namespace that has this release.
    pub fn place_of(&self, id: u64) -> Option<(String, String)> {
        self.namespaces.iter().find_map(|(cluster, namespaces)| {
            let has_it = |namespace: &Namespace| namespace.releases.iter().any(|one| one.id == id);
            let (name, _) = namespaces.iter().find(|(_, namespace)| has_it(namespace))?;
            Some((cluster.clone(), name.clone()))
        })
    }
}

/// In the form of Apollo's release keys and branches.
pub fn random_name() -> String {
    format!("20250101000000-{:016x}", fastrand::u64(..))
}
