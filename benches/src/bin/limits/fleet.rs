//! Instances of Rulecast in this process, each with its own threads and connections.

use std::sync::Arc;

use anyhow::Result;
use rulecast::Rulecast;
use rulecast_benches::replay::{self, Arrival, Decision, Limiter};
use rulecast_tests::{Center, Product, eventually};
use tokio::runtime::Runtime;

const APP: &str = "bench";
pub const KEY: &str = "bench-flow-rules";
/// A resource whose rule is each instance's own, and is never reached.
pub const LOCAL: &str = "local";

/// A document with a rule for each total, which is its resource's name and its `flowId` too.
pub fn document(totals: &[u64]) -> String {
    let shared = |total| {
        let config = format!(r#"{{"flowId":{total},"thresholdType":1}}"#);
        format!(
            r#",{{"resource":"{total}","count":{total},"clusterMode":true,"clusterConfig":{config}}}"#
        )
    };
    let shared: String = totals.iter().map(shared).collect();
    format!(r#"[{{"resource":"{LOCAL}","count":1e9}}{shared}]"#)
}

pub struct Fleet {
    pub instances: Vec<Rulecast>,
    /// Holds the rules and lists the fleet. It is never the backend.
    pub source: Center,
}

impl Fleet {
    /// Starts an instance for each of `backends`, and waits until they count.
    pub fn start(
        totals: &[u64],
        backends: impl IntoIterator<Item = Option<String>>,
    ) -> Result<Self> {
        let source = Center::start(Product::Redis);
        source.write(KEY, &document(totals));
        let start = |(number, backend): (usize, Option<String>)| {
            let builder = Rulecast::builder(&source.url(), APP).instance(&format!("web-{number}"));
            backend
                .iter()
                .fold(builder, |builder, url| builder.cluster(url))
                .state_dir(None)
                .start()
        };
        let instances = backends.into_iter().enumerate().map(start).collect::<Result<_, _>>()?;
        let fleet = Self { instances, source };
        eventually("the fleet has settled", || {
            (totals.is_empty() || fleet.knows_its_size()) && fleet.counts()
        });
        Ok(fleet)
    }

    /// So many instances with one backend.
    pub fn on(backend: &str, totals: &[u64], size: usize) -> Result<Self> {
        Self::start(totals, vec![Some(backend.into()); size])
    }

    pub fn knows_its_size(&self) -> bool {
        self.instances.iter().all(|one| one.cluster().instances >= self.instances.len() as u64)
    }

    /// Whether each instance that has a backend lets it decide.
    pub fn counts(&self) -> bool {
        let mut all = self.instances.iter().map(Rulecast::cluster);
        all.all(|cluster| cluster.backend.is_none() || cluster.is_counting())
    }

    pub fn callers(&self, resource: &str) -> Vec<Arc<Caller>> {
        let caller = |one: &Rulecast| Caller { instance: one.clone(), resource: resource.into() };
        self.instances.iter().map(caller).map(Arc::new).collect()
    }

    pub fn replay(
        &self,
        runtime: &Runtime,
        total: u64,
        calls: &[Arrival],
    ) -> Result<Vec<Decision>> {
        replay::replay(runtime, &self.callers(&total.to_string()), calls)
    }
}

/// Enters one resource by its name, and exits.
pub struct Caller {
    instance: Rulecast,
    resource: String,
}

impl Limiter for Caller {
    async fn passes(&self) -> bool {
        self.instance.entry_async(&*self.resource).await.is_ok()
    }
}

/// A number that a Redis gives in `INFO`, after `label`; 0 if it has no such line yet.
pub fn statistic(redis: &Center, label: &str) -> Result<f64> {
    let info: String = redis::from_redis_value(redis.command(0, &["INFO", "everything"]))?;
    let rest = info.lines().find_map(|line| line.strip_prefix(label));
    Ok(rest.and_then(|rest| rest.split(',').next()).unwrap_or("0").parse()?)
}
