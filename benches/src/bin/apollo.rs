//! How soon a release of a real Apollo is enforced: by one instance, and by a thousand.
//!
//! Apollo looks for releases once a second, which hides any difference between clients. So they all
//! follow the same releases, and are timed from the publish and from the server's first answer.
//! `apollo [--quick]` starts the server as the tests do.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use rulecast::{Event, Rulecast, store::connection::Lifeline};
use rulecast_benches::{Row, documents::flow_json, timing::median};
use rulecast_http_client::{Transport, encode, http::Request, send};
use rulecast_tests::{ApolloApi, Center, PATIENCE, Process, Product, is_real_apollo};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tracing::{Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer, prelude::*};

const KEY: &str = "bench-flow-rules";
const JAVA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/java-sentinel");
/// Taking a quarter longer than the bare client gives this ratio.
const NEAR_BARE: f64 = 0.8;
const FLEET: usize = 1000;

/// How many publishes warm up, and how many are then timed.
type Rounds = (u32, u32);

/// A document's version, and when a client had it, in ms since 1970.
type Arrival = (u32, f64);

fn main() -> Result<()> {
    ensure!(is_real_apollo(), "name a real Apollo in RULECAST_TEST_APOLLO");
    let (announce, announced) = mpsc::channel();
    let level = Targets::new().with_target("rulecast_datasource_apollo", tracing::Level::DEBUG);
    tracing_subscriber::registry().with(level).with(Announcements(announce.clone())).try_init()?;
    let center = Center::start(Product::Apollo);
    let mut bench = Bench { apollo: center.apollo(), center, version: 0, announce, announced };
    bench.publish();
    let is_quick = env::args().any(|argument| argument == "--quick");
    let (alone, in_a_fleet) = if is_quick { ((10, 30), (2, 3)) } else { ((30, 100), (3, 9)) };
    bench.alone(alone)?.iter().try_for_each(Row::print_json)?;
    let (ours, bare) = (bench.fleet(in_a_fleet, false)?, bench.fleet(in_a_fleet, true)?);
    for (answer, (ours, bare)) in ["first", "last"].into_iter().zip(ours.into_iter().zip(bare)) {
        let row = Row::new(&format!("fleet-apollo-{answer}-answer-to-all-enforce"), ours, "ms");
        row.clone().within(1000.0).print_json()?;
        row.near("bare clients", bare).print_json()?;
    }
    Ok(())
}

struct Bench {
    center: Center,
    apollo: ApolloApi,
    version: u32,
    /// When any poll of this process got an answer.
    announce: Sender<f64>,
    announced: Receiver<f64>,
}

impl Bench {
    fn alone(&mut self, (warm_up, timed): Rounds) -> Result<Vec<Row>> {
        let [ours, bare, java] = [(); 3].map(|()| mpsc::channel());
        let (state, runtime) = (TempDir::new()?, Runtime::new()?);
        let _instance = self.instance(Some(&state), ours.0)?;
        runtime.spawn(follow(
            self.apollo.clone(),
            self.center.address(),
            self.announce.clone(),
            bare.0,
        ));
        let _java = self.java(&state, java.0)?;
        let mut times = [(); 6].map(|()| Vec::new());
        for round in 0..warm_up + timed {
            let began = self.publish();
            let [ours, bare, java] =
                [&ours.1, &bare.1, &java.1].map(|arrivals| self.last_of(1, arrivals));
            let (arrivals, announced) = ([ours?, bare?, java?], self.announced.try_recv()?);
            let spans = [began, announced].map(|start| arrivals.map(|arrival| arrival - start));
            let timed = times.iter_mut().zip(spans.as_flattened()).filter(|_| round >= warm_up);
            timed.for_each(|(times, span)| times.push(*span));
        }
        let medians = times.map(median);
        let rows = ["publish", "announced"].into_iter().zip(medians.chunks(3)).flat_map(
            |(start, medians)| {
                let row = Row::new(&format!("{start}-to-enforced-apollo-p50"), medians[0], "ms");
                [
                    row.clone().beside("bare client", medians[1], NEAR_BARE),
                    row.below("Java Sentinel", medians[2]),
                ]
            },
        );
        Ok(rows.collect())
    }

    /// The median time until every client has the release, from the first poll that is answered and
    /// from the last. Apollo answers a hundred every 100 ms.
    fn fleet(&mut self, (warm_up, timed): Rounds, is_bare: bool) -> Result<[f64; 2]> {
        // The polls of the clients before stay on the server for a minute, unless a release ends them.
        self.publish();
        let ((arrive, arrivals), runtime) = (mpsc::channel(), Runtime::new()?);
        let mut instances = Vec::new();
        for _ in 0..FLEET {
            if is_bare {
                runtime.spawn(follow(
                    self.apollo.clone(),
                    self.center.address(),
                    self.announce.clone(),
                    arrive.clone(),
                ));
                thread::sleep(Duration::from_millis(10));
            } else {
                instances.push(self.instance(None, arrive.clone())?);
            }
        }
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..warm_up + timed {
            thread::sleep(Duration::from_secs(2));
            self.publish();
            let (all, first) = (self.last_of(FLEET, &arrivals)?, self.announced.try_recv()?);
            times[0].push(all - first);
            times[1].push(all - self.announced.try_iter().fold(first, f64::max));
        }
        Ok(times.map(|mut times| median(times.split_off(warm_up as usize))))
    }

    /// Publishes at any moment of Apollo's second, and returns when that began.
    fn publish(&mut self) -> f64 {
        thread::sleep(Duration::from_millis(fastrand::u64(500..1500)));
        self.announced.try_iter().for_each(drop);
        self.version += 1;
        let began = now();
        self.center.write(KEY, &flow_json(8, self.version));
        began
    }

    /// When the last of so many clients had the latest version.
    fn last_of(&self, clients: usize, arrivals: &Receiver<Arrival>) -> Result<f64> {
        let mut times = Vec::new();
        while times.len() < clients {
            let (version, time) = arrivals.recv_timeout(PATIENCE)?;
            times.extend((version == self.version).then_some(time));
        }
        Ok(times.into_iter().fold(0.0, f64::max))
    }

    fn instance(&self, state: Option<&TempDir>, arrivals: Sender<Arrival>) -> Result<Rulecast> {
        let builder = Rulecast::builder(&self.center.url(), "bench").instance("web");
        let builder =
            builder.state_dir(state.map(|state| state.path().into())).on_event(move |event| {
                if let Event::Applied(_, running) = event
                    && let rulecast::rule::Rules::Flow(rules) = &*running.value
                {
                    let _ = arrivals.send((rules[0].count as u32, now()));
                }
            });
        Ok(builder.start()?)
    }

    fn java(&self, home: &TempDir, arrivals: Sender<Arrival>) -> Result<Process> {
        ensure!(
            Command::new(format!("{JAVA}/build")).status()?.success(),
            "cannot build Java's side"
        );
        let mut java = Command::new("java");
        java.arg(format!("-Dcsp.sentinel.log.dir={}", home.path().display()))
            .args(["-cp", &format!("{JAVA}/target/classes:{JAVA}/target/dependency/*")])
            .args(["rulecast.interop.ApolloSource", &self.center.port(0).to_string(), KEY])
            .env("APOLLO_ACCESS_KEY_SECRET", self.apollo.secret());
        let mut java =
            Process::spawn(java.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
        let mut lines = BufReader::new(java.0.stdout.take().context("no output")?).lines();
        lines.next().context("Java has ended")??;
        thread::spawn(move || {
            lines.try_for_each(|line| {
                let (version, micros) = line.as_ref().ok()?.split_once(' ')?;
                arrivals.send((version.parse().ok()?, micros.parse::<f64>().ok()? / 1e3)).ok()
            })
        });
        Ok(java)
    }
}

/// The least that a client can do: a poll, and then a read.
async fn follow(
    apollo: ApolloApi,
    address: String,
    announce: Sender<f64>,
    arrivals: Sender<Arrival>,
) -> Result<()> {
    let client = Transport::new(None, &Lifeline::default())?.keeping(1);
    let get = async |path: String| -> Result<Value> {
        let mut request = Request::get(format!("http://{address}{path}"));
        for (name, value) in apollo.headers_for(&path, SystemTime::now()) {
            request = request.header(name, value);
        }
        let answer = send(&client, request, "", 2 * PATIENCE).await?;
        Ok(serde_json::from_slice(answer.body()).unwrap_or_default())
    };
    let mut id = json!(-1);
    loop {
        let watched = json!([{ "namespaceName": "application", "notificationId": id }]).to_string();
        let query =
            encode(&[("appId", "rules"), ("cluster", "default"), ("notifications", &watched)]);
        let Some(news) = get(format!("/notifications/v2?{query}")).await?.get(0).cloned() else {
            continue;
        };
        announce.send(now())?;
        id = news["notificationId"].clone();
        let release = get("/configs/rules/default/application".into()).await?;
        let (time, text) = (now(), release["configurations"][KEY].as_str().context("no rules")?);
        let version =
            serde_json::from_str::<Value>(text)?[0]["count"].as_u64().context("no count")?;
        arrivals.send((version as u32, time))?;
    }
}

/// Takes the time at which an instance logs that its poll was answered.
struct Announcements(Sender<f64>);

impl<S: Subscriber> Layer<S> for Announcements {
    fn on_event(&self, event: &tracing::Event<'_>, _: layer::Context<'_, S>) {
        if event.fields().any(|field: Field| field.name() == "notification") {
            let _ = self.0.send(now());
        }
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() * 1e3
}
