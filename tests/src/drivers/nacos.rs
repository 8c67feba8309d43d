//! r-nacos or an official Nacos, and the HTTP API that they share.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use ureq::http::Method;

use super::{Driver, Site, http};
use crate::{
    TOKEN_LIFE,
    ports::NACOS_OFFSET,
    process::{cached, java, path_from},
    setup::{READER, WRITER},
};

const GROUP: &str = "SENTINEL_GROUP";
const CONFIGS: &str = "v1/cs/configs";
/// The administrator of an official Nacos.
const ADMIN: (&str, &str) = ("nacos", "nacos-secret");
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

/// What an official Nacos has logged since it last began.
fn latest_run(log: &str) -> &str {
    log.rsplit("Running in ").next().unwrap_or_default()
}

pub struct Nacos(pub Arc<Site>);

impl Nacos {
    fn rnacos(&self) -> Command {
        let (setup, port) = (self.0.setup, self.0.ports[0].plain);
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
    fn official(&self, installation: &Path, node: usize) -> Command {
        let site = &self.0;
        let (setup, port) = (site.setup, site.ports[node].plain);
        let members: Vec<_> = (0..site.ports.len()).map(|node| site.address(node)).collect();
        let properties = [
            ("nacos.standalone", &*(!setup.cluster).to_string()),
            ("nacos.member.list", &members.join(",")),
            ("embeddedStorage", "true"),
            ("nacos.deployment.type", "server"),
            ("nacos.home", &site.home(node).display().to_string()),
            ("user.home", &site.home(node).display().to_string()),
            ("server.address", "127.0.0.1"),
            ("nacos.server.ip", "127.0.0.1"),
            ("nacos.remote.grpc.listen.ip", "127.0.0.1"),
            ("server.port", &port.to_string()),
            ("nacos.server.main.port", &port.to_string()),
            ("server.servlet.contextPath", self.context()),
            ("nacos.server.contextPath", self.context()),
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
        for package in ["lang", "lang.reflect", "util"] {
            nacos.arg(format!("--add-opens=java.base/java.{package}=ALL-UNNAMED"));
        }
        nacos.arg("-jar").arg(installation.join("target/nacos-server.jar"));
        nacos.arg(format!("--spring.config.additional-location=file:{conf}/"));
        nacos.arg(format!("--logging.config={conf}/nacos-logback.xml"));
        nacos
    }

    fn resource(&self, name: &str) -> String {
        format!("file:{}", self.0.file(name))
    }

    fn context(&self) -> &'static str {
        self.0.setup.context.unwrap_or("/nacos")
    }

    /// The answer's text, or `None` for 404.
    fn send(
        &self,
        node: usize,
        method: Method,
        path: &str,
        fields: &[(&str, &str)],
    ) -> Result<Option<String>> {
        let url = format!("http://{}{}/{path}", self.0.address(node), self.context());
        let fields = fields.iter().copied();
        let mut answer = match method {
            Method::GET => http().get(url).query_pairs(fields).call(),
            Method::DELETE => http().delete(url).query_pairs(fields).call(),
            _ => http().post(url).send_form(fields),
        }?;
        let text = answer.body_mut().with_config().limit(64 << 20).read_to_vec()?;
        let text = String::from_utf8(text)?;
        match answer.status().as_u16() {
            200 => Ok(Some(text)),
            404 => Ok(None),
            status => bail!("{path}: {status} {text}"),
        }
    }

    /// Adds the token of an administrator to `path`, where one is needed.
    fn authorized(&self, path: &str) -> Result<String> {
        if !self.0.setup.auth {
            return Ok(path.into());
        }
        let (name, password) = if is_official_nacos() { ADMIN } else { WRITER };
        let form = [("username", name), ("password", password)];
        let answer = self.send(0, Method::POST, "v1/auth/login", &form)?.context("no login")?;
        let answer: Value = serde_json::from_str(&answer)?;
        Ok(format!("{path}?accessToken={}", answer["accessToken"].as_str().context("no token")?))
    }

    fn config(
        &self,
        node: usize,
        method: Method,
        key: &str,
        content: Option<&str>,
    ) -> Result<Option<String>> {
        let mut fields = vec![("dataId", key), ("group", GROUP)];
        fields.extend(content.map(|content| ("content", content)));
        self.send(node, method, &self.authorized(CONFIGS)?, &fields)
    }

    fn create_users(&self) -> Result<()> {
        let password = [("password", ADMIN.1)];
        // 3.x has moved these, and lost the plural.
        let is_v3 = self
            .send(0, Method::POST, "v3/auth/user/admin", &password)
            .is_ok_and(|answer| answer.is_some());
        if !is_v3 {
            self.send(0, Method::POST, "v1/auth/users/admin", &password)?;
        }
        let create = |what: &str, fields: &[(&str, &str)]| {
            let path = if is_v3 { format!("v3/auth/{what}") } else { format!("v1/auth/{what}s") };
            self.send(0, Method::POST, &self.authorized(&path)?, fields)?.context(path)
        };
        for ((name, password), action) in [(READER, "r"), (WRITER, "rw")] {
            create("user", &[("username", name), ("password", password)])?;
            create("role", &[("username", name), ("role", name)])?;
            // What the console grants for the namespace `public`.
            let resource = if is_v3 { "public:*:*" } else { ":*:*" };
            create("permission", &[("role", name), ("resource", resource), ("action", action)])?;
        }
        Ok(())
    }
}

impl Driver for Nacos {
    fn launch(&self, node: usize) -> Result<Option<Command>> {
        Ok(Some(official_home().map_or_else(|| self.rnacos(), |home| self.official(&home, node))))
    }

    fn check(&self, node: usize) -> Result<()> {
        TcpStream::connect(("127.0.0.1", self.0.ports[node].plain + NACOS_OFFSET))?;
        if !is_official_nacos() {
            // While it starts, r-nacos acknowledges writes that it then drops.
            let now = format!("{:?}", Instant::now());
            self.write(node, ".started", &now)?;
            ensure!(self.read(node, ".started")? == Some(now), "it is still starting");
            return Ok(());
        }
        let log = fs::read_to_string(self.0.file(&format!("{node}.log")))?;
        ensure!(latest_run(&log).contains("started successfully"), "it is still starting");
        // 3.x opens its HTTP port after that. Any answer will do.
        http().get(format!("http://{}/", self.0.address(node))).call()?;
        Ok(())
    }

    /// On a busy machine r-nacos can use a part of itself before that is set up. A node of an
    /// official cluster can miss its leader's election, and then says every second that it starts.
    fn is_stuck(&self, log: &str) -> bool {
        log.contains("raftapply.rs")
            || self.0.setup.cluster && latest_run(log).matches("is starting").count() > 75
    }

    fn prepare(&self) -> Result<()> {
        if self.0.setup.auth && is_official_nacos() { self.create_users() } else { Ok(()) }
    }

    fn secure_port(&self, node: usize) -> Option<u16> {
        is_official_nacos().then(|| self.0.ports[node].plain)
    }

    fn url_options(&self) -> Vec<String> {
        let context = self.0.setup.context.map(|context| format!("context={context}"));
        // An official Nacos encrypts gRPC and HTTP by separate settings.
        let plain_http = (self.0.setup.tls && is_official_nacos()).then(|| "http_tls=false".into());
        context.into_iter().chain(plain_http).collect()
    }

    fn write(&self, node: usize, key: &str, text: &str) -> Result<()> {
        let answer = self.config(node, Method::POST, key, Some(text))?;
        ensure!(answer.as_deref() == Some("true"), "Nacos says {answer:?}");
        Ok(())
    }

    fn delete(&self, node: usize, key: &str) -> Result<()> {
        self.config(node, Method::DELETE, key, None).map(drop)
    }

    fn read(&self, node: usize, key: &str) -> Result<Option<String>> {
        self.config(node, Method::GET, key, None)
    }
}
