//! A few real instances under steady traffic, on a directory that goes when they do.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::Result;
use rulecast::{
    Builder, Call, Channel, Layout, Rulecast, control::Control, open_store, rule::Kind,
};
use serde::Serialize;
use tempfile::TempDir;
use tokio::{task::JoinSet, time::interval};

pub const RESOURCE: &str = "createOrder";
pub const CALLS_A_SECOND: u32 = 100;
const APP: &str = "order-service";
const ENV: &str = "demo";
const INSTANCES: usize = 4;

pub struct Fleet {
    _traffic: JoinSet<()>,
    pub instances: Vec<Rulecast>,
    pub control: Control,
    directory: TempDir,
}

/// One instance's last whole second.
#[derive(Serialize)]
pub struct Traffic {
    pub id: String,
    pub channel: Channel,
    pub passed: u64,
    pub blocked: u64,
}

impl Fleet {
    pub async fn start(flow_rules: &str) -> Result<Self> {
        let directory = TempDir::with_prefix("rulecast-demo-")?;
        let source = format!("file:{}", directory.path().display());
        let control = Control::new(open_store(&source)?, Layout::new(APP, Some(ENV))?, "demo");
        let mut fleet =
            Self { _traffic: JoinSet::new(), instances: Vec::new(), control, directory };
        fs::write(fleet.flow_file(), flow_rules)?;
        for number in 1..=INSTANCES {
            let builder = Builder::on_store(open_store(&source)?, APP).env(ENV).state_dir(None);
            let builder =
                builder.instance(&format!("web-{number}")).label("zone", ["a", "b"][number % 2]);
            let instance = builder.start_async().await?;
            fleet._traffic.spawn(drive(instance.clone()));
            fleet.instances.push(instance);
        }
        Ok(fleet)
    }

    pub fn flow_file(&self) -> PathBuf {
        self.directory.path().join(format!("{}.json", self.control.layout().key(Kind::Flow)))
    }

    pub fn traffic(&self) -> Vec<Traffic> {
        let traffic = |instance: &Rulecast| {
            let stats = instance.stats(RESOURCE)?.all;
            let counts = stats.seconds.last().map_or(stats.last_second, |(_, counts)| *counts);
            let channel =
                instance.status().keys[Kind::Flow as usize].choice.running.as_ref()?.channel;
            let id = instance.identity()?.id.clone();
            Some(Traffic { id, channel, passed: counts.passed, blocked: counts.blocked })
        };
        self.instances.iter().filter_map(traffic).collect()
    }
}

async fn drive(instance: Rulecast) {
    let mut ticks = interval(Duration::from_secs(1) / CALLS_A_SECOND);
    loop {
        ticks.tick().await;
        let _ = instance.entry(Call::new(RESOURCE).inbound());
    }
}
