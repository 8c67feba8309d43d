//! Finding out why none of an app's keys exists.

use crate::{
    key::Key,
    store::{Finding, Store},
};

/// How alike two keys must be, from 0 to 1, for one to be a slip for the other.
const SLIP: f64 = 0.7;
/// How many existing keys are named.
const NAMED: usize = 5;

/// Where the `missing` keys may be: elsewhere in the center, or under a name much like theirs.
pub async fn explain(store: &Store, missing: &[Key]) -> Vec<Finding> {
    let (mut findings, nearest) =
        tokio::join!(store.findings(missing, None), nearest(store, missing));
    let slips = nearest.into_iter().filter(|(key, near)| likeness(key, near) >= SLIP);
    findings.extend(slips.map(|(key, near)| Finding::NearKey { key, near }));
    findings
}

/// The few existing keys that are most like any of the `missing`, each after the one that it is like.
pub async fn nearest(store: &Store, missing: &[Key]) -> Vec<(Key, Key)> {
    let existing = store.keys().await.unwrap_or_default();
    let mut pairs: Vec<_> = (existing.into_iter())
        .filter(|near| !near.is_reserved() && !missing.contains(near))
        .filter_map(|near| {
            let scored = missing.iter().map(|key| (likeness(key, &near), key));
            let (score, key) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
            Some((score, key.clone(), near))
        })
        .collect();
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.2.cmp(&b.2)));
    pairs.into_iter().take(NAMED).map(|(_, key, near)| (key, near)).collect()
}

fn likeness(a: &Key, b: &Key) -> f64 {
    let [a, b] = [a, b].map(|key| key.as_str().to_lowercase());
    strsim::normalized_damerau_levenshtein(&a, &b)
}
