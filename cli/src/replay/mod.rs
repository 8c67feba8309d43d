//! `replay`: recorded traffic through the real engine, on a clock that follows the recording.

mod head;
mod request;
pub mod suggest;
mod summary;
mod traffic;

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, HashSet},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use rulecast::{
    Engine, Entry, ManualClock, Outcome,
    engine::Load,
    rule::{AnyRule, Kind, Rules},
};

use self::{request::Request, summary::Summary};
use crate::{
    documents, options,
    output::{self, Output, write_error},
};

#[derive(Args)]
// After `--rules`, where the usual usage line has it, TRAFFIC would be taken for one more of those.
#[command(override_usage = "rulecast replay <TRAFFIC> --rules <KIND=FILE>... [OPTIONS]")]
#[command(after_help = "\
Each line of TRAFFIC is one request, in order of arrival:
  {\"at\": 1500, \"resource\": \"createOrder\", \"origin\": \"web\", \"args\": [42], \"rt\": 30}

`at` and `resource` are required. `at` and `rt` are in ms. The other fields are `context`, `count`,
`inbound`, `prioritized`, `error` and `instance`. Each instance has its own limits, and all share a
fleet-wide total.

For gateway rules, give an HTTP request's `path`. Then `resource` is its route, and may be left out:
  {\"at\": 0, \"path\": \"/orders?user=ada\", \"ip\": \"10.0.0.7\", \"headers\": {\"host\": \"shop\"}}")]
pub struct Options {
    /// A file of JSON lines, as `record` writes it, or - for standard input
    traffic: PathBuf,
    /// A rule file to try. Several of one kind are layers, and each outranks those before it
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

pub fn run(options: &Options, inherited: &[&str], out: Output) -> Result<()> {
    let kinds: HashSet<_> = options.rules.iter().map(|(kind, _)| kind).collect();
    if let Some(layer) = inherited.first().filter(|_| kinds.len() == options.rules.len()) {
        let advice =
            format!("give its file before the app's, as in --rules flow={layer}.json flow=FILE");
        output::remark(
            "warning",
            format_args!("a replay does not read the rules of {layer}; {advice}"),
        );
    }
    let (mut replay, mut summary) = (Replay::new(&options.rules)?, Summary::default());
    let mut decisions = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let prints_there = options.decisions && io::IsTerminal::is_terminal(&io::stdout());
    traffic::read(&options.traffic, !prints_there, |request, instance| {
        let decision = replay.decide(request, instance as usize);
        if options.decisions {
            return decision.write(&mut decisions, out.json).map_err(write_error);
        }
        summary.count(request.name(), decision);
        Ok(())
    })?;
    decisions.flush().map_err(write_error)?;
    if options.decisions { Ok(()) } else { summary.show(&replay.unreached(), out) }
}

struct Replay {
    rules: Vec<Rules>,
    /// One for each instance of the traffic, as each enforces the limits by itself.
    engines: Vec<Engine>,
    /// The engine of the fleet-wide totals, if there are any.
    fleet: Option<Engine>,
    clock: ManualClock,
    in_flight: BinaryHeap<Exit>,
    requests: u64,
}

impl Replay {
    fn new(files: &[(Kind, String)]) -> Result<Self> {
        let (mut rules, clock, mut fleet) = (Vec::<Rules>::new(), ManualClock::new(), None);
        for kind in Kind::ALL {
            let layers = files.iter().filter(|(its, _)| *its == kind);
            let layers = layers.map(|(_, file)| documents::read_as_instance(kind, Path::new(file)));
            let layers = layers.collect::<Result<Vec<_>>>()?;
            let Some(all) = layers.into_iter().reduce(|lower, upper| upper.over(&lower)) else {
                continue;
            };
            let (totals, others) = all.totals_and_others();
            if !totals.is_empty() {
                fleet
                    .get_or_insert_with(|| Engine::builder().clock(clock.clone()).build())
                    .load(&totals);
            }
            rules.push(others);
        }
        if let Some((fleet, groups)) =
            fleet.as_ref().zip(rules.iter().find(|it| it.kind() == Kind::GwApiGroup))
        {
            fleet.load(groups);
        }
        let in_flight = BinaryHeap::new();
        let mut replay = Self { rules, engines: Vec::new(), fleet, clock, in_flight, requests: 0 };
        replay.add_engine();
        let system = replay.engines[0].system().rules();
        if system.iter().any(|rule| rule.highest_system_load.or(rule.highest_cpu_usage).is_some()) {
            output::remark(
                "warning",
                "a recording has no load or CPU usage, so those limits block nothing",
            );
        }
        Ok(replay)
    }

    fn add_engine(&mut self) {
        // The load of this machine, now, says nothing about the recording.
        let engine = Engine::builder().clock(self.clock.clone()).load_probe(Load::default).build();
        self.rules.iter().for_each(|rules| engine.load(rules));
        self.engines.push(engine);
    }

    /// The rules that no request has reached on any instance.
    fn unreached(&self) -> Vec<AnyRule> {
        let of = |engine: &Engine| Kind::ALL.map(|kind| engine.unreached(kind)).concat();
        let common = self.engines.iter().map(of).reduce(|mut everywhere, here| {
            let here: HashSet<_> = here.iter().map(|rule| (rule.kind(), rule.role())).collect();
            everywhere.retain(|rule| here.contains(&(rule.kind(), rule.role())));
            everywhere
        });
        let totals = self.fleet.iter().flat_map(of).filter(|rule| rule.kind() != Kind::GwApiGroup);
        common.into_iter().flatten().chain(totals).collect()
    }

    fn decide(&mut self, request: &Request<'_>, instance: usize) -> Decision {
        if instance == self.engines.len() {
            self.add_engine();
        }
        self.requests += 1;
        let at = request.at.0;
        while let Some(due) = self.in_flight.peek_mut().filter(|exit| exit.at <= at) {
            let exit = std::collections::binary_heap::PeekMut::pop(due);
            self.clock.advance_to(exit.at);
            drop(exit.entries);
        }
        self.clock.advance_to(at);
        let mut entry = match request.enter(&self.engines[instance]) {
            Ok(entry) => entry,
            Err(blocked) => return blocked.kind().map_or(Decision::Pass, Decision::Block),
        };
        let in_fleet = match self.fleet.as_ref().map(|fleet| request.enter(fleet)).transpose() {
            Ok(in_fleet) => in_fleet,
            Err(blocked) => {
                entry.set_outcome(Outcome::Blocked);
                return blocked.kind().map_or(Decision::Pass, Decision::Block);
            }
        };
        if request.error == Some(true) {
            entry.set_error();
        }
        let wait = entry.waited().max(in_fleet.as_ref().map(Entry::waited).unwrap_or_default());
        let wait = wait.as_nanos().div_ceil(1_000_000) as u64;
        let lasts = Duration::from_millis(wait) + request.rt.unwrap_or_default().0;
        if !lasts.is_zero() {
            self.in_flight.push(Exit {
                at: at + lasts,
                line: self.requests,
                entries: Box::new((entry, in_fleet)),
            });
        }
        if wait == 0 { Decision::Pass } else { Decision::Wait(wait) }
    }
}

/// A call that is yet to end. The greatest is the first that is due.
struct Exit {
    at: Duration,
    line: u64,
    /// In its instance's engine, and in the fleet's. Boxed, since the heap moves an exit many times.
    entries: Box<(Entry, Option<Entry>)>,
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
