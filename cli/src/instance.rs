//! The options of the commands that run an instance.

use std::{net::IpAddr, path::PathBuf};

use anyhow::Result;
use clap::Args;
use rulecast::Builder;

use crate::options::{self, Place};

#[derive(Args)]
#[group(id = "identity")]
pub struct Options {
    /// This instance's id in the fleet. `watch` joins only with one; `agent` has RULECAST_INSTANCE,
    /// else the host's name
    #[arg(long = "instance", value_name = "ID")]
    pub id: Option<String>,
    /// A label of this instance
    #[arg(long, value_name = "K=V", value_parser = options::pair)]
    label: Vec<(String, String)>,
    /// The address of this instance
    #[arg(long)]
    ip: Option<IpAddr>,
    /// Where fleet-wide limits are counted: redis://, rediss://, or sentinel:// for Java's token server
    #[arg(long, value_name = "URL", env = "RULECAST_CLUSTER", hide_env_values = true)]
    cluster: Option<String>,
    /// Where snapshots are kept [default: RULECAST_STATE_DIR, else the user's state directory]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl Options {
    pub fn has_backend(&self) -> bool {
        self.cluster.as_ref().is_some_and(|url| !url.trim().is_empty())
    }

    pub fn builder(self, place: &Place) -> Result<Builder> {
        let (store, layout) = (place.store()?, place.layout()?);
        let mut builder = Builder::on_store(store, layout.app()).env(layout.env());
        if let Some(template) = &place.template {
            builder = builder.template(template);
        }
        builder = place.inherited().into_iter().fold(builder, Builder::inherit);
        builder = place.keys.iter().fold(builder, |builder, (kind, key)| builder.key(*kind, key));
        builder =
            self.label.iter().fold(builder, |builder, (name, value)| builder.label(name, value));
        if let Some(ip) = self.ip {
            builder = builder.ip(ip);
        }
        if let Some(url) = self.cluster.as_ref().filter(|_| self.has_backend()) {
            builder = builder.cluster(url);
        }
        if self.state_dir.is_some() {
            builder = builder.state_dir(self.state_dir);
        }
        Ok(self.id.iter().fold(builder, |builder, id| builder.instance(id)))
    }
}
