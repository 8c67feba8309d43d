//! A few real instances, on a directory that goes when they do.

use std::path::PathBuf;

use anyhow::Result;
use rulecast::{Builder, CommandPort, Rulecast, control::Control, rule::Kind};
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::options::Place;

pub const AUTHOR: &str = "demo";

pub struct Fleet {
    traffic: JoinSet<()>,
    pub instances: Vec<Rulecast>,
    pub control: Control,
    pub place: Place,
    directory: TempDir,
}

impl Fleet {
    /// One with no rules and no instances yet.
    pub fn new() -> Result<Self> {
        let directory = TempDir::with_prefix("rulecast-demo-")?;
        let place = Place {
            source: Some(format!("file:{}", directory.path().display())),
            presence: None,
            app: Some("order-service".into()),
            env: Some("demo".into()),
            inherit: Vec::new(),
            template: None,
            keys: Vec::new(),
        };
        let control = Control::new(place.store()?, place.layout()?, AUTHOR);
        Ok(Self { traffic: JoinSet::new(), instances: Vec::new(), control, place, directory })
    }

    /// Starts instances, and `drive` on each.
    pub async fn start<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        instances: usize,
        port: Option<CommandPort>,
        drive: impl Fn(Rulecast) -> F,
    ) -> Result<()> {
        for number in 1..=instances {
            let mut builder = Builder::on_store(self.place.store()?, self.place.app()?)
                .env(self.place.env.as_deref())
                .state_dir(None)
                .instance(&format!("web-{number}"))
                .label("zone", ["a", "b"][number % 2]);
            if let Some(port) = port.clone() {
                builder = builder.command_port(port);
            }
            let instance = builder.start_async().await?;
            self.traffic.spawn(drive(instance.clone()));
            self.instances.push(instance);
        }
        Ok(())
    }

    pub fn flow_file(&self) -> PathBuf {
        self.directory.path().join(format!("{}.json", self.control.layout().key(Kind::Flow)))
    }
}
