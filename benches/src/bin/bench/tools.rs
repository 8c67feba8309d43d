//! The command line, from the start of its process to its end, on small and large inputs.

use std::{
    fmt::Write,
    fs,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};
use rulecast_benches::{
    Row,
    documents::{flow_json, resource},
    timing::{median, samples},
};

use crate::{Effort, sibling};

pub fn run(effort: Effort) -> Result<Vec<Row>> {
    let directory = tempfile::tempdir()?;
    let write = |name: &str, text: String| fs::write(directory.path().join(name), text);
    for rules in [10, 10_000, 100_000] {
        write(&format!("{rules}.json"), flow_json(rules, 20))?;
        let rule = |number| {
            format!(
                "- resource: {}\n  limitApp: default\n  grade: 1\n  count: 20\n",
                resource(number)
            )
        };
        write(&format!("{rules}.yaml"), (0..rules).map(rule).collect())?;
    }
    write("small.jsonl", traffic(100)?)?;
    write("large.jsonl", traffic(1_000_000)?)?;
    write("app-flow-rules.json", flow_json(10_000, 21))?;

    let time = |work: &str, line: &str| -> Result<Row> {
        let mut command = sibling("rulecast")?;
        command
            .args(line.split(' '))
            .current_dir(&directory)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let millis = samples(effort.span, |_| {
            let began = Instant::now();
            assert!(command.status().is_ok_and(|status| status.success()), "{line}");
            began.elapsed()
        });
        Ok(Row::new(work, median(millis), "ms"))
    };
    let mut rows = vec![time("start-up", "--version")?];
    for file in ["10.json", "10.yaml", "10000.json", "10000.yaml", "100000.json", "100000.yaml"] {
        rows.push(time(&format!("check-{file}"), &format!("check flow {file}"))?);
    }
    rows.push(time("diff-10000", "diff flow 10000.json --source . --app app")?);
    rows.push(time("replay-100", "replay small.jsonl --rules flow=10.json")?);
    rows.push(time("replay-1000000", "replay large.jsonl --rules flow=10000.json")?.within(1000.0));
    rows.push(time("suggest-1000000", "suggest large.jsonl")?.within(2000.0));

    // GNU time gives the most memory that was resident, in KiB.
    let mut measured = Command::new("time");
    measured.args(["-f", "%M", "-o", "memory"]).arg(sibling("rulecast")?.get_program());
    let ran = measured.args(["suggest", "large.jsonl"]).current_dir(&directory).output()?;
    ensure!(ran.status.success(), "{measured:?} failed");
    let kib: f64 = fs::read_to_string(directory.path().join("memory"))?.trim().parse()?;
    rows.push(Row::new("suggest-1000000-memory", kib * 1024.0 / 1e6, "MB").within(100.0));
    Ok(rows)
}

/// 10,000 requests a second, on 300 resources and from 7 origins.
fn traffic(requests: usize) -> Result<String> {
    let mut lines = String::new();
    for n in 0..requests {
        let (at, name, origin, rt) = (n / 10, resource(n * 7919 % 300), n % 7, n % 40);
        writeln!(
            lines,
            r#"{{"at":{at},"resource":"{name}","origin":"app-{origin}","args":[{n}],"rt":{rt}}}"#
        )?;
    }
    Ok(lines)
}
