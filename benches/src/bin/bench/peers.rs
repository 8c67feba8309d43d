//! Taking turns with the programs in `benches/peers`.

use std::{collections::BTreeMap, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result};
use rulecast_benches::{Row, timing::median};
use serde::Deserialize;

use crate::{Effort, output};

const LANGUAGES: [&str; 3] = ["java", "go", "rust"];

/// A work that the peers have too.
pub struct Contest {
    pub work: &'static str,
    pub unit: &'static str,
    pub ours: fn(Duration) -> f64,
    /// The ratio to aim for against the best of the peers whose name holds each word.
    pub targets: Vec<(&'static str, f64)>,
}

#[derive(Deserialize)]
struct Figure {
    peer: String,
    value: f64,
}

impl Contest {
    pub fn new(
        work: &'static str,
        unit: &'static str,
        target: f64,
        ours: fn(Duration) -> f64,
    ) -> Self {
        Self { work, unit, ours, targets: vec![("sentinel", target)] }
    }

    /// Each contestant's figure is the median of its rounds.
    pub fn run(&self, effort: Effort) -> Result<Vec<Row>> {
        let (mut ours, mut peers) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for _ in 0..effort.rounds {
            ours.push((self.ours)(effort.span));
            for language in LANGUAGES {
                let program =
                    Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(language).join("run");
                let millis = effort.span.as_millis().to_string();
                for line in output(Command::new(program).args([self.work, &millis]))?.lines() {
                    let Figure { peer, value } = serde_json::from_str(line)?;
                    eprintln!("  {peer}: {value:.1} {}", self.unit);
                    peers.entry(peer).or_default().push(value);
                }
            }
        }
        let ours = Row::new(self.work, median(ours), self.unit);
        let peers: Vec<_> =
            peers.into_iter().map(|(peer, values)| (peer, median(values))).collect();
        let rows = self.targets.iter().map(|&(word, target)| {
            let rivals = peers.iter().filter(|(peer, _)| peer.to_lowercase().contains(word));
            let best = rivals.min_by(|a, b| a.1.total_cmp(&b.1)).context("no peer has this work");
            best.map(|(peer, value)| ours.clone().beside(peer, *value, target))
        });
        rows.collect()
    }
}
