//! r-nacos or an official Nacos.

mod api;
mod mysql;

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Instant,
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rulecast::store::Ability;
use serde_json::json;
use ureq::http::Method;

pub use self::api::NacosApi;
use super::{Driver, Profile, Site, http};
use crate::{
    Feature, TOKEN_LIFE,
    ports::NACOS_OFFSET,
    process::{Process, cached, java, path_from},
    setup::{READER, WRITER},
};

/// How many requests of each kind a throttled Nacos answers in a second.
const THROTTLED_TO: usize = 3;
/// Any 32 bytes or more, in Base64.
const TOKEN_KEY: &str = "T25seSBmb3IgdGVzdHMgb24gbG9vcGJhY2ssIG5ldmVyIGEgc2VjcmV0Lg==";

/// Whether [`Product::Nacos`](crate::Product::Nacos) is an official Nacos. Only that enforces
/// compare-and-swap and permissions.
pub fn is_official_nacos() -> bool {
    official_home().is_some()
}

fn official_home() -> Option<PathBuf> {
    path_from("RULECAST_TEST_NACOS")
}

/// Whether the official Nacos's own settings mention `name`, which tells its releases apart.
fn has_setting(name: &str) -> bool {
    let file = official_home().map(|home| home.join("conf/application.properties"));
    file.and_then(|file| fs::read_to_string(file).ok()).is_some_and(|text| text.contains(name))
}

/// What an official Nacos has logged since it last began.
fn latest_run(log: &str) -> &str {
    log.rsplit("Running in ").next().unwrap_or_default()
}

pub fn profile() -> Profile {
    use Feature::*;
    let mut profile = Profile::full(&[Network, Logins, Tls, NacosApi]);
    profile.features.extend([CostlyLogins, Multiplexing, FirstRelease]);
    if !is_official_nacos() {
        profile.abilities.retain(|&ability| ability != Ability::AtomicSwap);
        profile.features.push(Emoji);
        return profile;
    }
    profile.features.extend([Cluster, ReadOnlyUsers, NacosAdministration]);
    profile.features.extend(mysql::executable().is_none().then_some(Emoji));
    // 2.2 lacks the plugin that limits requests, and ignores an order to shed connections.
    profile.features.extend(has_setting("control.manager.type").then_some(Throttling));
    profile
}

pub struct Nacos {
    site: Arc<Site>,
    api: NacosApi,
    mysqld: Mutex<Option<Process>>,
}

impl Nacos {
    pub fn new(site: Arc<Site>) -> Self {
        Self { api: NacosApi(site.clone()), site, mysqld: Mutex::default() }
    }

    fn rnacos(&self) -> Command {
        let (setup, port) = (self.site.setup, self.site.ports[0].plain);
        let mut rnacos = Command::new(cached("rnacos/bin/rnacos").unwrap_or("rnacos".into()));
        let settings = [
            ("SDK_HOST", "127.0.0.1"),
            ("HTTP_PORT", &port.to_string()),
            ("GRPC_PORT", &(port + NACOS_OFFSET).to_string()),
            ("HTTP_CONSOLE_PORT", "0"),
            ("HTTP_WORKERS", "1"),
            ("DATA_DIR", "rnacos"),
            ("ENABLE_OPEN_API_AUTH", &setup.auth.to_string()),
            ("API_LOGIN_TIMEOUT", &TOKEN_LIFE.as_secs().to_string()),
            ("INIT_ADMIN_USERNAME", WRITER.0),
            ("INIT_ADMIN_PASSWORD", WRITER.1),
        ];
        rnacos.envs(settings.map(|(name, value)| (format!("RNACOS_{name}"), value)));
        rnacos.env("RUST_LOG", "warn");
        rnacos
    }

    /// It binds its Raft port, and in 2.x its gRPC ports, to every interface whatever it is told.
    fn official(&self, installation: &Path, node: usize) -> Result<Command> {
        let site = &self.site;
        let (setup, port) = (site.setup, site.ports[node].plain);
        let members: Vec<_> = (0..site.ports.len()).map(|node| site.address(node)).collect();
        let properties = [
            ("nacos.standalone", &*(!setup.cluster).to_string()),
            ("nacos.member.list", &members.join(",")),
            ("nacos.deployment.type", "server"),
            ("nacos.home", &site.home(node).display().to_string()),
            ("user.home", &site.home(node).display().to_string()),
            ("server.address", "127.0.0.1"),
            ("nacos.server.ip", "127.0.0.1"),
            ("nacos.remote.grpc.listen.ip", "127.0.0.1"),
            ("server.port", &port.to_string()),
            ("nacos.server.main.port", &port.to_string()),
            ("server.servlet.contextPath", self.api.context()),
            ("nacos.server.contextPath", self.api.context()),
            ("nacos.core.auth.enabled", &setup.auth.to_string()),
            ("nacos.core.auth.admin.enabled", &setup.auth.to_string()),
            ("nacos.core.auth.caching.enabled", "false"),
            ("nacos.core.auth.server.identity.key", "test"),
            ("nacos.core.auth.server.identity.value", "test"),
            ("nacos.core.auth.plugin.nacos.token.secret.key", TOKEN_KEY),
            (
                "nacos.core.auth.plugin.nacos.token.expire.seconds",
                &TOKEN_LIFE.as_secs().to_string(),
            ),
            ("nacos.remote.server.rpc.tls.enableTls", &setup.tls.to_string()),
            ("nacos.remote.server.rpc.tls.compatibility", "false"),
            ("nacos.remote.server.rpc.tls.mutualAuthEnable", "true"),
            ("nacos.remote.server.rpc.tls.certChainFile", &self.resource("server.pem")),
            ("nacos.remote.server.rpc.tls.certPrivateKey", &self.resource("server.key")),
            ("nacos.remote.server.rpc.tls.trustCollectionCertFile", &self.resource("ca.pem")),
            // Creating the database takes longer than the default on a busy machine.
            ("db.pool.config.connectionTimeout", "120000"),
            ("server.tomcat.max-http-form-post-size", "32MB"),
        ];
        let conf = installation.join("conf").display().to_string();
        let mut nacos = java("768m");
        nacos.args(properties.map(|(name, value)| format!("-D{name}={value}")));
        if let Some(mysqld) = mysql::executable() {
            let mut running = self.mysqld.lock();
            if running.is_none() {
                *running = Some(mysql::start(&mysqld, site, installation)?);
            }
            nacos.args(mysql::nacos_options(site));
        } else {
            nacos.arg("-DembeddedStorage=true");
        }
        if setup.throttled {
            nacos.arg("-Dnacos.plugin.control.manager.type=nacos");
            throttle(&site.home(node))?;
        }
        for package in ["lang", "lang.reflect", "util"] {
            nacos.arg(format!("--add-opens=java.base/java.{package}=ALL-UNNAMED"));
        }
        nacos.arg("-jar").arg(installation.join("target/nacos-server.jar"));
        nacos.arg(format!("--spring.config.additional-location=file:{conf}/"));
        nacos.arg(format!("--logging.config={conf}/nacos-logback.xml"));
        Ok(nacos)
    }

    fn resource(&self, name: &str) -> String {
        format!("file:{}", self.site.file(name))
    }
}

fn throttle(home: &Path) -> Result<()> {
    let rules = home.join("data/tps");
    fs::create_dir_all(&rules)?;
    for point in ["ConfigQuery", "ConfigPublish", "ConfigListen", "HealthCheck"] {
        let limit = json!({
            "ruleName": point, "maxCount": THROTTLED_TO, "period": "SECONDS", "monitorType": "intercept",
        });
        fs::write(
            rules.join(point),
            json!({ "pointName": point, "pointRule": limit }).to_string(),
        )?;
    }
    Ok(())
}

impl Driver for Nacos {
    fn launch(&self, node: usize) -> Result<Option<Command>> {
        official_home()
            .map_or_else(|| Ok(self.rnacos()), |home| self.official(&home, node))
            .map(Some)
    }

    fn check(&self, node: usize) -> Result<()> {
        TcpStream::connect(("127.0.0.1", self.site.ports[node].plain + NACOS_OFFSET))?;
        if !is_official_nacos() {
            // While it starts, r-nacos acknowledges writes that it then drops.
            let now = format!("{:?}", Instant::now());
            self.write(node, ".started", &now)?;
            ensure!(self.read(node, ".started")? == Some(now), "it is still starting");
            return Ok(());
        }
        let log = fs::read_to_string(self.site.file(&format!("{node}.log")))?;
        ensure!(latest_run(&log).contains("started successfully"), "it is still starting");
        // 3.x opens its HTTP port after that. Any answer will do.
        http().get(format!("http://{}/", self.site.address(node))).call()?;
        Ok(())
    }

    /// On a busy machine r-nacos can use a part of itself before that is set up. A node of an
    /// official cluster can miss its leader's election, and then says every second that it starts.
    fn is_stuck(&self, log: &str) -> bool {
        log.contains("raftapply.rs")
            || self.site.setup.cluster && latest_run(log).matches("is starting").count() > 75
    }

    fn prepare(&self) -> Result<()> {
        if self.site.setup.auth && is_official_nacos() {
            self.api.set_up_administrator()?;
            for (login, action) in [(READER, "r"), (WRITER, "rw")] {
                self.api.create_user(login);
                self.api.grant(login.0, "*:*", action);
            }
        }
        Ok(())
    }

    /// A lone node takes its database with it, so that a backup is whole.
    fn killed(&self) -> Result<()> {
        self.mysqld.lock().take_if(|_| !self.site.setup.cluster);
        Ok(())
    }

    fn secure_port(&self, node: usize) -> Option<u16> {
        is_official_nacos().then(|| self.site.ports[node].plain)
    }

    fn url_options(&self) -> Vec<String> {
        let context = self.site.setup.context.map(|context| format!("context={context}"));
        // An official Nacos encrypts gRPC and HTTP by separate settings.
        let plain_http =
            (self.site.setup.tls && is_official_nacos()).then(|| "http_tls=false".into());
        context.into_iter().chain(plain_http).collect()
    }

    fn write(&self, node: usize, key: &str, text: &str) -> Result<()> {
        let answer = self.api.config(node, Method::POST, key, Some(text))?;
        ensure!(answer.as_deref() == Some("true"), "Nacos says {answer:?}");
        Ok(())
    }

    fn delete(&self, node: usize, key: &str) -> Result<()> {
        self.api.config(node, Method::DELETE, key, None).map(drop)
    }

    fn read(&self, node: usize, key: &str) -> Result<Option<String>> {
        self.api.config(node, Method::GET, key, None)
    }
}
