//! The command line, from the start of its process to its end, on small and large inputs.

use std::{
    fmt::Write,
    fs,
    path::Path,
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

    let time = |work: &str, line: &str| -> Result<Row> {
        Ok(Row::new(work, millis(effort, directory.path(), line, || ())?, "ms"))
    };
    let mut rows = vec![time("start-up", "--version")?];
    for file in ["10.json", "10.yaml", "10000.json", "10000.yaml", "100000.json", "100000.yaml"] {
        rows.push(time(&format!("check-{file}"), &format!("check flow {file}"))?);
    }
    rows.extend(changing(effort)?);
    rows.push(time("replay-100", "replay small.jsonl --rules flow=10.json")?);
    rows.push(time("replay-1000000", "replay large.jsonl --rules flow=10000.json")?.within(1000.0));
    rows.push(time("suggest-1000000", "suggest large.jsonl")?.within(2000.0));

    let memory = megabytes(directory.path(), "suggest large.jsonl")?;
    rows.push(Row::new("suggest-1000000-memory", memory, "MB").within(100.0));
    Ok(rows)
}

/// `diff` and `publish` of 90,000 rules, which are to take at most 4 times what `check` does.
fn changing(effort: Effort) -> Result<Vec<Row>> {
    let directory = tempfile::tempdir()?;
    let directory = directory.path();
    let old = flow_json(90_000, 20);
    fs::write(directory.join("one.json"), old.replacen(r#""count":20"#, r#""count":21"#, 1))?;
    fs::write(directory.join("all.json"), flow_json(90_000, 21))?;
    fs::write(directory.join("old.json"), old)?;
    let place = "--source ./store --app app";
    let reset =
        || run_in(directory, sibling("rulecast")?, &format!("publish flow old.json {place}"));
    reset()?;

    let check = "check flow all.json";
    let (time, memory) = (millis(effort, directory, check, || ())?, megabytes(directory, check)?);
    let mut rows =
        vec![Row::new("check-90000", time, "ms"), Row::new("check-90000-memory", memory, "MB")];
    for command in ["diff", "publish"] {
        let prepare = || {
            if command == "publish" {
                reset().expect("the old rules were published before");
            }
        };
        for changed in ["one", "all"] {
            for (form, option) in [("", ""), ("-json", " --json")] {
                let work = format!("{command}-90000-{changed}-changed{form}");
                let line = format!("{command} flow {changed}.json {place}{option}");
                let took = millis(effort, directory, &line, prepare)?;
                rows.push(Row::new(&work, took, "ms").beside("check", time, 0.25));
                prepare();
                let held = Row::new(&format!("{work}-memory"), megabytes(directory, &line)?, "MB");
                rows.push(held.beside("check", memory, 0.25));
            }
        }
    }
    Ok(rows)
}

/// The median time of a command line. Each run follows one of `prepare`, which is not timed.
fn millis(effort: Effort, directory: &Path, line: &str, prepare: impl Fn()) -> Result<f64> {
    let program = sibling("rulecast")?.get_program().to_owned();
    Ok(median(samples(effort.span, |_| {
        prepare();
        let began = Instant::now();
        run_in(directory, Command::new(&program), line).expect("the command succeeds");
        began.elapsed()
    })))
}

/// The most memory that was resident during a command line. GNU time gives it in KiB.
fn megabytes(directory: &Path, line: &str) -> Result<f64> {
    let mut measured = Command::new("time");
    measured.args(["-f", "%M", "-o", "memory"]).arg(sibling("rulecast")?.get_program());
    run_in(directory, measured, line)?;
    let kib: f64 = fs::read_to_string(directory.join("memory"))?.trim().parse()?;
    Ok(kib * 1024.0 / 1e6)
}

fn run_in(directory: &Path, mut command: Command, line: &str) -> Result<()> {
    command.args(line.split(' ')).current_dir(directory);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(())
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
