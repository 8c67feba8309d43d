//! What the benchmark programs share: the rows that they report, and the loops that time them.

pub mod documents;
pub mod replay;
pub mod timing;

use std::io::{self, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// One figure beside the one that it is judged by. Lower is better, unless the goal is a range.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// What was measured.
    pub work: String,
    /// Rulecast's figure.
    pub ours: f64,
    /// What it is compared with.
    pub peer: Option<String>,
    /// That one's figure.
    pub peer_value: Option<f64>,
    /// `peer_value / ours`.
    pub ratio: Option<f64>,
    /// The least ratio that is aimed for.
    pub target: Option<f64>,
    /// Whether the ratio reaches it.
    pub met: Option<bool>,
    /// The unit of both figures.
    pub unit: String,
}

impl Row {
    /// A figure that has nothing beside it.
    pub fn new(work: &str, ours: f64, unit: &str) -> Self {
        let (work, unit) = (work.into(), unit.into());
        Self {
            work,
            ours,
            peer: None,
            peer_value: None,
            ratio: None,
            target: None,
            met: None,
            unit,
        }
    }

    /// Judges it by a peer's figure.
    pub fn beside(self, peer: &str, value: f64, target: f64) -> Self {
        let ratio = value / self.ours;
        let (peer, peer_value, met) = (Some(peer.into()), Some(value), Some(ratio >= target));
        Self { peer, peer_value, ratio: Some(ratio), target: Some(target), met, ..self }
    }

    /// Judges it by a figure that it is to stay within.
    pub fn within(self, goal: f64) -> Self {
        self.beside("goal", goal, 1.0)
    }

    /// Judges it by a figure that it is to stay under. A tie is a miss.
    pub fn below(self, peer: &str, value: f64) -> Self {
        Self { met: Some(self.ours < value), ..self.near(peer, value) }
    }

    /// Judges it by a range that it is to lie in.
    pub fn between(self, least: f64, most: f64) -> Self {
        let met = Some((least..=most).contains(&self.ours));
        Self { met, ..self.near(&format!("goal, from {least} to"), most) }
    }

    /// Shows another figure with it, and judges nothing.
    pub fn near(self, peer: &str, value: f64) -> Self {
        Self { peer: Some(peer.into()), peer_value: Some(value), ..self }
    }

    /// Prints it as one line, for `bench` to read.
    pub fn print_json(&self) -> Result<()> {
        Ok(writeln!(io::stdout(), "{}", serde_json::to_string(self)?)?)
    }
}

/// Prints rows in columns.
pub fn print_table(rows: &[Row]) -> Result<()> {
    let number =
        |value: f64| format!("{value:.*}", [2, 1, 1, 0][value.log10().clamp(0.0, 3.0) as usize]);
    let mut table = tabwriter::TabWriter::new(io::stdout());
    writeln!(table, "WORK\tOURS\tPEER\tITS FIGURE\tRATIO\tTARGET\tMET")?;
    for Row { work, ours, peer, peer_value, ratio, target, met, unit } in rows {
        let [theirs, ratio, target] =
            [peer_value, ratio, target].map(|value| value.map(number).unwrap_or_default());
        let (peer, met) = (
            peer.as_deref().unwrap_or_default(),
            met.map_or("", |met| if met { "yes" } else { "NO" }),
        );
        writeln!(
            table,
            "{work}\t{} {unit}\t{peer}\t{theirs}\t{ratio}\t{target}\t{met}",
            number(*ours)
        )?;
    }
    Ok(table.flush()?)
}
