//! A real Apollo, or a stand-in for it.

mod api;
mod stand_in;

use std::{fs, path::PathBuf, process::Command, sync::Arc};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rulecast::store::Ability;

pub use self::api::ApolloApi;
use self::stand_in::StandIn;
use super::{Driver, Profile, Site};
use crate::{
    Feature,
    process::{java, path_from},
};

/// How Apollo's own settings open its H2 databases. Without a write delay, `kill -9` loses nothing.
const H2_OPTIONS: &str = "mode=mysql;DB_CLOSE_ON_EXIT=FALSE;DB_CLOSE_DELAY=-1;\
    BUILTIN_ALIAS_OVERRIDE=TRUE;DATABASE_TO_UPPER=FALSE;WRITE_DELAY=0";

/// Whether [`Product::Apollo`](crate::Product::Apollo) is a real Apollo, and not the stand-in.
pub fn is_real_apollo() -> bool {
    assembly().is_some()
}

fn assembly() -> Option<PathBuf> {
    path_from("RULECAST_TEST_APOLLO")
}

pub fn profile() -> Profile {
    use Feature::*;
    Profile {
        abilities: vec![Ability::List, Ability::Write],
        features: vec![Network, Tls, BlankValues, Emoji, ApolloApi],
    }
}

pub struct Apollo {
    site: Arc<Site>,
    api: ApolloApi,
    stand_in: Mutex<Option<StandIn>>,
}

impl Apollo {
    pub fn new(site: Arc<Site>) -> Self {
        Self { api: ApolloApi::new(&site), site, stand_in: Mutex::default() }
    }

    /// All three services in one process, each on a port of its own.
    fn real(&self, jar: PathBuf) -> Command {
        let (ports, home) = (&self.site.ports[0], self.site.home(0));
        let schema = if home.join("config.mv.db").exists() { "never" } else { "always" };
        let properties = [
            ("spring.profiles.active", "github,database-discovery,auth"),
            ("server.address", "127.0.0.1"),
            ("server.port", "${port.${spring.application.name:none}:0}"),
            ("port.apollo-configservice", &ports.plain.to_string()),
            ("port.apollo-portal", &ports.peer.to_string()),
            ("port.apollo-adminservice", &ports.election.to_string()),
            ("apollo.service.registry.uri", "http://127.0.0.1:${server.port}/"),
            ("local_meta", &format!("http://{}", self.site.address(0))),
            ("logging.file.name", "apollo.log"),
            ("spring.h2.console.enabled", "false"),
            ("spring.config-datasource.url", &format!("jdbc:h2:file:./config;{H2_OPTIONS}")),
            ("spring.portal-datasource.url", &format!("jdbc:h2:file:./portal;{H2_OPTIONS}")),
            ("spring.sql.config-init.mode", schema),
            ("spring.sql.portal-init.mode", schema),
        ];
        let mut apollo = java("1g");
        apollo
            .args(properties.map(|(name, value)| format!("-D{name}={value}")))
            .arg("-jar")
            .arg(jar);
        apollo
    }
}

impl Driver for Apollo {
    fn launch(&self, _node: usize) -> Result<Option<Command>> {
        if let Some(jar) = assembly() {
            return Ok(Some(self.real(jar)));
        }
        let (ports, file) = (&self.site.ports[0], self.site.home(0).join("database.json"));
        *self.stand_in.lock() = Some(StandIn::start(ports.plain, ports.peer, file)?);
        Ok(None)
    }

    fn check(&self, _node: usize) -> Result<()> {
        if is_real_apollo() {
            let log = fs::read_to_string(self.site.file("0.log"))?;
            let latest_run = log.rsplit("commonContext starting").next().unwrap_or_default();
            let has_begun = latest_run.contains("portalContext [");
            ensure!(has_begun, "it is still starting");
        }
        self.api.check()
    }

    fn prepare(&self) -> Result<()> {
        self.api.set_up()
    }

    fn killed(&self) -> Result<()> {
        self.stand_in.lock().take().map_or(Ok(()), StandIn::stop)
    }

    /// Discovery would lead past a proxy.
    fn url_options(&self) -> Vec<String> {
        vec![format!("discovery=false&{}", self.api.credentials())]
    }

    fn apollo(&self) -> Option<ApolloApi> {
        Some(self.api.clone())
    }

    fn write(&self, _node: usize, key: &str, text: &str) -> Result<()> {
        self.api.try_publish(key, Some(text))
    }

    fn delete(&self, _node: usize, key: &str) -> Result<()> {
        self.api.try_publish(key, None)
    }

    fn read(&self, _node: usize, key: &str) -> Result<Option<String>> {
        Ok(self.api.try_released()?.remove(key))
    }
}
