//! How exactly fleet-wide limits hold, and what they cost.
//!
//! `limits [--quick] [PART]...` starts the servers as the tests do. `--quick` leaves out the peers
//! and the larger fleets.

mod accuracy;
mod census;
mod faults;
mod fleet;
mod load;
mod peers;
mod speed;

use std::env;

use anyhow::{Result, ensure};
use rulecast_benches::Row;
use tokio::runtime::Runtime;

type Part = fn(&Runtime, bool) -> Result<Vec<Row>>;

const PARTS: [(&str, Part); 6] = [
    ("overload", accuracy::overload),
    ("backends", accuracy::backends),
    ("moves", accuracy::moves),
    ("speed", speed::run),
    ("faults", faults::run),
    ("census", census::run),
];

fn main() -> Result<()> {
    let mut wanted: Vec<_> = env::args().skip(1).collect();
    let quick = wanted.extract_if(.., |name| name == "--quick").count() > 0;
    let names = PARTS.map(|(name, _)| name);
    let known = wanted.iter().all(|name| names.contains(&name.as_str()));
    ensure!(known, "usage: limits [--quick] [{}]", names.join("] ["));

    let runtime = Runtime::new()?;
    for (name, run) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run(&runtime, quick)?.iter().try_for_each(Row::print_json)?;
        }
    }
    Ok(())
}
