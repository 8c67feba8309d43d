//! The commands on a tree of 100 apps with five kinds each, on each center.

use std::{fs, path::Path, time::Instant};

use anyhow::{Result, ensure};
use rulecast_benches::{Row, documents::flow_json, timing::median};
use rulecast_tests::{Center, Product};

use crate::{Effort, output, sibling};

const APPS: usize = 100;
const GOAL_MILLIS: f64 = 5000.0;
/// Each work's name, the threshold that the tree has for it, its command, and what that prints.
const WORKS: [(&str, u32, &str, &str); 5] = [
    ("apply-new", 1, "apply tree", "500 keys written"),
    ("apply-changed", 2, "apply tree", "500 keys written"),
    ("apply-unchanged", 2, "apply tree --prune", "500 unchanged"),
    ("export", 2, "export exported", "500 files written"),
    ("status-all", 2, "status --check", "app99"),
];

pub fn run(effort: Effort) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for product in [Product::Files].into_iter().chain(Product::NETWORKED) {
        let mut times = WORKS.map(|_| Vec::new());
        for _ in 0..effort.rounds {
            let (center, directory) = (Center::start(product), tempfile::tempdir()?);
            for ((_, count, line, expected), times) in WORKS.iter().zip(&mut times) {
                write_tree(&directory.path().join("tree"), *count)?;
                let mut command = sibling("rulecast")?;
                command.args(line.split(' ')).args(["--source", &center.url()]);
                let began = Instant::now();
                let printed = output(command.current_dir(&directory))?;
                times.push(began.elapsed().as_secs_f64() * 1e3);
                ensure!(printed.contains(expected), "{line} printed {printed}");
            }
        }
        rows.extend(WORKS.iter().zip(times).map(|((work, ..), times)| {
            Row::new(&format!("{work}-{product}"), median(times), "ms").within(GOAL_MILLIS)
        }));
    }
    Ok(rows)
}

fn write_tree(root: &Path, count: u32) -> Result<()> {
    let files = [
        ("flow.json", flow_json(8, count)),
        ("degrade.yaml", format!("- {{resource: a, grade: 2, count: {count}, timeWindow: 10}}")),
        ("param-flow.yaml", format!("- {{resource: a, paramIdx: 0, count: {count}}}")),
        ("system.yaml", format!("- {{qps: {count}}}")),
        ("authority.yaml", format!("- {{resource: a, limitApp: web{count}, strategy: 0}}")),
    ];
    for app in 0..APPS {
        let directory = root.join(format!("app{app}/prod"));
        fs::create_dir_all(&directory)?;
        files.iter().try_for_each(|(name, text)| fs::write(directory.join(name), text))?;
    }
    Ok(())
}
