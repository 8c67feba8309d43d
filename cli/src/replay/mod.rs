//! `replay`: recorded traffic through the real engine, on a clock that follows the recording.

mod request;
mod summary;

use std::{
    cmp::Ordering,
    collections::BinaryHeap,
    fs,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rulecast::{Engine, Entry, ManualClock, engine::Load, rule::Kind};

use self::{
    request::{Reader, Request},
    summary::Summary,
};
use crate::{
    documents, options,
    output::{self, Output, write_error},
};

const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Args)]
// After `--rules`, where the usual usage line has it, TRAFFIC would be taken for one more of those.
#[command(override_usage = "rulecast replay <TRAFFIC> --rules <KIND=FILE>... [OPTIONS]")]
#[command(after_help = "\
Each line of TRAFFIC is one request, in order of arrival:
  {\"at\": 1500, \"resource\": \"createOrder\", \"origin\": \"web\", \"args\": [42], \"rt\": 30}

`at` and `resource` are required. `at` and `rt` are in ms. The other fields are `context`, `count`,
`inbound` and `error`.")]
pub struct Options {
    /// A file of JSON lines, or - for standard input
    traffic: PathBuf,
    /// A rule file of each kind to try
    #[arg(long, required = true, num_args = 1.., value_name = "KIND=FILE", value_parser = options::by_kind)]
    rules: Vec<(Kind, String)>,
    /// Print each request's decision: `pass`, `wait MS` or `block KIND`
    #[arg(long)]
    decisions: bool,
}

#[derive(Clone, Copy)]
enum Decision {
    Pass,
    /// For this many ms, rounded up.
    Wait(u64),
    Block(Kind),
}

impl Decision {
    fn write(self, to: &mut impl Write, json: bool) -> io::Result<()> {
        match (self, json) {
            (Self::Pass, false) => to.write_all(b"pass\n"),
            (Self::Wait(ms), false) => writeln!(to, "wait {ms}"),
            (Self::Block(kind), false) => writeln!(to, "block {kind}"),
            (Self::Pass, true) => writeln!(to, r#"{{"decision":"pass"}}"#),
            (Self::Wait(ms), true) => writeln!(to, r#"{{"decision":"wait","ms":{ms}}}"#),
            (Self::Block(kind), true) => writeln!(to, r#"{{"decision":"block","kind":"{kind}"}}"#),
        }
    }
}

pub fn run(options: &Options, out: Output) -> Result<()> {
    let mut replay = Replay::new(&options.rules)?;
    let progress = progress_bar(options);
    let bytes = progress.wrap_read(documents::open(&options.traffic)?);
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut traffic = BufReader::with_capacity(1 << 16, text);
    let mut decisions = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let (mut reader, mut summary, mut line) =
        (Reader::default(), Summary::default(), String::new());

    for number in 1.. {
        let located = |error| anyhow!("{}: line {number}: {error}", options.traffic.display());
        line.clear();
        match (&mut traffic).take(MAX_LINE_BYTES).read_line(&mut line) {
            Ok(0) => break,
            Ok(length) if length as u64 == MAX_LINE_BYTES => {
                return Err(located("it is longer than 1 MiB; write one request a line".into()));
            }
            Ok(_) => {}
            Err(error) => return Err(located(error.to_string())),
        }
        let Some(request) = reader.read(&line).map_err(located)? else { continue };
        let decision = replay.decide(&request, number);
        if options.decisions {
            decision.write(&mut decisions, out.json).map_err(write_error)?;
        } else {
            summary.count(&request.resource, decision);
        }
    }
    progress.finish_and_clear();
    decisions.flush().map_err(write_error)?;
    for field in reader.unknown_fields {
        output::remark(
            "warning",
            format_args!("the field {field:?} of the traffic means nothing here"),
        );
    }
    if options.decisions { Ok(()) } else { summary.show(&replay.engine, out) }
}

/// It draws only on a terminal, and not over the decisions.
fn progress_bar(options: &Options) -> ProgressBar {
    let size = fs::metadata(&options.traffic).map_or(0, |file| file.len());
    if size == 0 || options.decisions && io::IsTerminal::is_terminal(&io::stdout()) {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left");
    let bar = ProgressBar::new(size).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

struct Replay {
    engine: Engine,
    clock: ManualClock,
    in_flight: BinaryHeap<Exit>,
}

impl Replay {
    fn new(files: &[(Kind, String)]) -> Result<Self> {
        let clock = ManualClock::new();
        // The load of this machine, now, says nothing about the recording.
        let engine = Engine::builder().clock(clock.clone()).load_probe(Load::default).build();
        for (index, (kind, file)) in files.iter().enumerate() {
            ensure!(
                files[..index].iter().all(|(other, _)| other != kind),
                "--rules has {kind} twice"
            );
            engine.load(&documents::read_as_instance(*kind, Path::new(file))?);
        }
        let system = engine.system().rules();
        if system.iter().any(|rule| rule.highest_system_load.or(rule.highest_cpu_usage).is_some()) {
            output::remark(
                "warning",
                "a recording has no load or CPU usage, so those limits block nothing",
            );
        }
        Ok(Self { engine, clock, in_flight: BinaryHeap::new() })
    }

    fn decide(&mut self, request: &Request<'_>, line: u64) -> Decision {
        let at = request.at.0;
        while let Some(due) = self.in_flight.peek_mut().filter(|exit| exit.at <= at) {
            let exit = std::collections::binary_heap::PeekMut::pop(due);
            self.clock.advance_to(exit.at);
            drop(exit.entry);
        }
        self.clock.advance_to(at);
        let mut entry = match self.engine.entry(request.call()) {
            Ok(entry) => entry,
            Err(blocked) => return blocked.kind().map_or(Decision::Pass, Decision::Block),
        };
        if request.error == Some(true) {
            entry.set_error();
        }
        let wait = entry.waited().as_nanos().div_ceil(1_000_000) as u64;
        let lasts = Duration::from_millis(wait) + request.rt.unwrap_or_default().0;
        if !lasts.is_zero() {
            self.in_flight.push(Exit { at: at + lasts, line, entry });
        }
        if wait == 0 { Decision::Pass } else { Decision::Wait(wait) }
    }
}

/// A call that is yet to end. The greatest is the first that is due.
struct Exit {
    at: Duration,
    line: u64,
    entry: Entry,
}

impl Ord for Exit {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.at, other.line).cmp(&(self.at, self.line))
    }
}

impl PartialOrd for Exit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Exit {
    fn eq(&self, other: &Self) -> bool {
        self.line == other.line
    }
}

impl Eq for Exit {}
