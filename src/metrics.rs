//! Figures for the [`metrics`] crate's recorder, and so for Prometheus and the rest.
//!
//! They are copied from the engine's own statistics now and then, and add nothing to a request.
//! [`Builder::metrics`](crate::Builder::metrics) does that on a timer.
//! The manual's page on monitoring lists them.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use futures_util::FutureExt;
use metrics::{Label, SharedString, counter, gauge};
use rulecast_core::sync::Companion;
use rulecast_engine::internal;
use tokio::sync::watch;

use crate::{
    Engine, Event, Layout,
    diff::Printable,
    engine::{BlockStats, BreakerState, Counts, ResourceStats},
    readings::Readings,
    rule::{Kind, Rules},
    status::{BackendState, BackendStatus, ClusterStatus, DocumentName, Status},
};

/// The labels for resources without rules, and with.
const ROOM: [usize; 2] = [100, 500];
const MAX_LABEL_BYTES: usize = 200;
const OTHER: &str = "(other)";

/// Copies one engine's statistics to the recorder.
#[derive(Debug)]
pub struct EngineMetrics {
    engine: Engine,
    app: Label,
    /// The names that have a label of their own. A recorder never forgets one, so neither do we.
    labelled: HashSet<Arc<str>>,
    labels_used: [usize; 2],
    recorded: Readings,
    /// The totals of `would_block`, which are kept as blocked calls.
    spared: Readings,
    /// The total of each [`BlockStats`] at the last recording, by its id.
    recorded_blocks: HashMap<u64, u64>,
}

/// What the resources that share one label have done since the last recording.
#[derive(Default)]
struct LabelSample {
    counts: Counts,
    would_block: u64,
    /// By the name of the rule's kind, or of the slot.
    blocked: HashMap<Arc<str>, u64>,
    has_rules: bool,
    in_flight: u64,
    breaker: Option<BreakerState>,
}

impl EngineMetrics {
    /// For an engine that you wire up yourself.
    pub fn new(engine: &Engine, app: &str) -> Self {
        Self {
            engine: engine.clone(),
            app: app_label(app),
            labelled: HashSet::new(),
            labels_used: [0; 2],
            recorded: Readings::default(),
            spared: Readings::default(),
            recorded_blocks: HashMap::new(),
        }
    }

    /// Records what has happened since the last time.
    pub fn record(&mut self) {
        // Blocks come first, so that each one's resource is among those that get a label.
        let (engine, blocks) = (self.engine.clone(), self.engine.blocks());
        let mut by_label: HashMap<Arc<str>, LabelSample> = HashMap::new();
        let (mut totals, mut spared) = (Vec::new(), Vec::new());
        for stats in internal::overall_stats(&engine) {
            let sample = by_label.entry(self.label_of(&stats)).or_default();
            sample.has_rules |= stats.has_rules;
            sample.in_flight += stats.all.in_flight;
            sample.breaker = sample.breaker.max(stats.breakers.iter().copied().max());
            if stats.would_block > 0 {
                let mut counts = Counts::default();
                counts.blocked = stats.would_block;
                spared.push((stats.resource.clone(), counts));
            }
            totals.push((stats.resource, stats.all.total));
        }
        for (resource, added) in self.recorded.advance(totals) {
            let sample = by_label.entry(self.given_label(&resource)).or_default();
            sample.counts = sample.counts + added;
        }
        for (resource, added) in self.spared.advance(spared) {
            by_label.entry(self.given_label(&resource)).or_default().would_block += added.blocked;
        }
        let earlier = std::mem::take(&mut self.recorded_blocks);
        for BlockStats { id, resource, cause, total, .. } in blocks {
            let sample = by_label.entry(self.given_label(&resource)).or_default();
            *sample.blocked.entry(cause).or_default() += total - earlier.get(&id).unwrap_or(&0);
            self.recorded_blocks.insert(id, total);
        }
        let has_gateway_rules = !self.engine.rules(Kind::GwFlow).is_empty();
        for (name, sample) in by_label {
            let LabelSample { counts, would_block, blocked, has_rules, in_flight, breaker } =
                sample;
            let name = SharedString::from_shared(Printable(&name).to_string().into());
            let labels = [self.app.clone(), Label::new("resource", name)];
            counter!("rulecast_passed_total", labels.iter()).increment(counts.passed);
            // An alert on its increase misses the first blocks unless a series starts at zero.
            let possible = Kind::ALL.into_iter().filter(|&kind| match kind {
                Kind::System => true,
                Kind::GwFlow => has_rules && has_gateway_rules,
                Kind::GwApiGroup => false,
                _ => has_rules,
            });
            possible.for_each(|kind| count_blocked(&labels, kind.name(), 0));
            blocked.iter().for_each(|(cause, &calls)| count_blocked(&labels, cause, calls));
            if would_block > 0 {
                counter!("rulecast_would_block_total", labels.iter()).increment(would_block);
            }
            counter!("rulecast_completed_total", labels.iter()).increment(counts.completed);
            counter!("rulecast_errors_total", labels.iter()).increment(counts.errors);
            counter!("rulecast_response_time_microseconds_total", labels.iter())
                .increment(counts.rt_micros);
            gauge!("rulecast_in_flight", labels.iter()).set(in_flight as f64);
            // It is set without a breaker too, or one that was removed while open would stay so.
            gauge!("rulecast_breaker_state", labels.iter()).set(breaker.unwrap_or_default() as u8);
        }
    }

    fn label_of(&mut self, stats: &ResourceStats) -> Arc<str> {
        let pool = usize::from(stats.has_rules);
        if self.labels_used[pool] < ROOM[pool]
            && stats.resource.len() <= MAX_LABEL_BYTES
            && self.labelled.insert(stats.resource.clone())
        {
            self.labels_used[pool] += 1;
        }
        self.given_label(&stats.resource)
    }

    fn given_label(&self, resource: &str) -> Arc<str> {
        self.labelled.get(resource).cloned().unwrap_or_else(|| OTHER.into())
    }
}

fn count_blocked(labels: &[Label], cause: &str, calls: u64) {
    let labels = [labels, &[Label::new("kind", Printable(cause).to_string())]].concat();
    counter!("rulecast_blocked_total", labels).increment(calls);
}

fn app_label(app: &str) -> Label {
    Label::new("app", SharedString::from_shared(app.into()))
}

pub(crate) fn event_counter(layout: &Layout) -> impl FnMut(&Event) + Send + use<> {
    let (app, mut was_up) = (app_label(layout.app()), true);
    move |event| match event {
        Event::Backend(backend) => {
            count_fallbacks(&app, (was_up && !is_up(backend)).into());
            was_up = is_up(backend);
        }
        Event::Applied(document, _) => count_reloads(&app, document, "applied", 1),
        Event::Rejected(document, _) => count_reloads(&app, document, "refused", 1),
        _ => {}
    }
}

fn document_labels(app: &Label, DocumentName { layer, kind }: &DocumentName) -> Vec<Label> {
    let inherited = (**layer != *app.value()).then(|| Label::new("layer", layer.to_string()));
    [app.clone(), Label::new("kind", kind.name())].into_iter().chain(inherited).collect()
}

fn count_reloads(app: &Label, document: &DocumentName, outcome: &'static str, reloads: u64) {
    let mut labels = document_labels(app, document);
    labels.push(Label::new("outcome", outcome));
    counter!("rulecast_reloads_total", labels.iter()).increment(reloads);
}

fn record_source(app: &Label, status: &Status<Rules>) {
    gauge!("rulecast_source_connected", [app.clone()].iter()).set(u8::from(status.connected));
    gauge!("rulecast_ready", [app.clone()].iter()).set(u8::from(status.ready()));
    let switches = status.switches.iter().map(|layer| layer.in_force.len()).sum::<usize>();
    gauge!("rulecast_switches", [app.clone()].iter()).set(switches as f64);
    for (document, key) in status.keys.iter().filter_map(|key| Some((key.document.as_ref()?, key)))
    {
        let labels = document_labels(app, document);
        gauge!("rulecast_document_refused", labels.iter()).set(u8::from(!key.refusals.is_empty()));
        // An alert on its increase misses the first refusal unless the series starts at zero.
        count_reloads(app, document, "refused", 0);
    }
}

fn is_up(backend: &BackendStatus) -> bool {
    backend.state == BackendState::Counting && backend.error.is_none()
}

fn record_cluster(app: &Label, cluster: &ClusterStatus) {
    gauge!("rulecast_cluster_instances", [app.clone()].iter()).set(cluster.instances as f64);
    if let Some(backend) = &cluster.backend {
        gauge!("rulecast_cluster_backend_up", [app.clone()].iter()).set(u8::from(is_up(backend)));
        count_fallbacks(app, 0);
    }
}

fn count_fallbacks(app: &Label, fallbacks: u64) {
    counter!("rulecast_cluster_fallbacks_total", [app.clone()].iter()).increment(fallbacks);
}

/// Records the source and the fleet as they change, and any `engine` at intervals.
pub(crate) fn exporter(
    engine: Option<&Engine>,
    layout: &Layout,
    mut cluster: watch::Receiver<ClusterStatus>,
    interval: Duration,
) -> Companion<Rules> {
    let app = app_label(layout.app());
    let metrics = engine.map(|engine| EngineMetrics::new(engine, layout.app()));
    let interval = interval.clamp(Duration::from_millis(10), Duration::from_secs(3600));
    Box::new(move |mut status| {
        let export = async move {
            let _recording = metrics.map(|metrics| keep_recording(metrics, interval));
            loop {
                record_source(&app, &status.borrow());
                record_cluster(&app, &cluster.borrow_and_update());
                tokio::select! {
                    Ok(()) = cluster.changed() => {}
                    changed = status.changed() => changed.ok()?,
                    () = tokio::time::sleep(interval) => {}
                }
            }
        };
        export.map(|_: Option<()>| ()).boxed()
    })
}

/// Records until the result is dropped. It has one thread, since the allocator would keep the
/// memory of a recording for each thread of a pool.
fn keep_recording(mut metrics: EngineMetrics, interval: Duration) -> mpsc::Sender<()> {
    let (running, stopped) = mpsc::channel();
    let record = move || {
        metrics.record();
        while stopped.recv_timeout(interval) == Err(mpsc::RecvTimeoutError::Timeout) {
            metrics.record();
        }
    };
    if let Err(error) = thread::Builder::new().name("rulecast-metrics".into()).spawn(record) {
        tracing::warn!(%error, "cannot start the thread that exports the calls' metrics");
    }
    running
}
