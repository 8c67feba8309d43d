//! Nacos's HTTP API, as its console and an administrator use it.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use ureq::http::Method;

use super::{Site, has_setting, http, is_official_nacos};
use crate::setup::WRITER;

const GROUP: &str = "SENTINEL_GROUP";
const CONFIGS: &str = "v1/cs/configs";
/// The administrator of an official Nacos. 2.2 comes with this password.
const ADMIN: (&str, &str) = ("nacos", "nacos");

type Fields<'a> = &'a [(&'a str, &'a str)];

/// 3.x has moved all but the clients' part of the API, and its settings name the console's port.
fn is_v3() -> bool {
    has_setting("nacos.console.port")
}

/// The HTTP API of a Nacos. Every call is made as an administrator, and panics on failure.
pub struct NacosApi(pub(crate) Arc<Site>);

impl NacosApi {
    /// Creates a user with a role of the same name, and no permission.
    pub fn create_user(&self, (name, password): (&str, &str)) {
        let user = [("username", name), ("password", password)];
        self.call(Method::POST, ["v1/auth/users", "v3/auth/user"], &user);
        let role = [("username", name), ("role", name)];
        self.call(Method::POST, ["v1/auth/roles", "v3/auth/role"], &role);
    }

    /// Gives a user another password, by making it anew, since 3.0 refuses a change on this port.
    pub fn change_password(&self, name: &str, password: &str) {
        let paths = ["v1/auth/users", "v3/auth/user"];
        self.call(Method::DELETE, paths, &[("username", name)]);
        self.call(Method::POST, paths, &[("username", name), ("password", password)]);
    }

    /// Grants `action` on `GROUP:RESOURCE` in the namespace `public`, by both of its spellings.
    pub fn grant(&self, role: &str, resource: &str, action: &str) {
        for namespace in ["", "public"] {
            self.grant_exactly(role, &format!("{namespace}:{resource}"), action);
        }
    }

    /// Grants `action` on `NAMESPACE:GROUP:RESOURCE`.
    pub fn grant_exactly(&self, role: &str, resource: &str, action: &str) {
        let fields = [("role", role), ("resource", resource), ("action", action)];
        self.call(Method::POST, ["v1/auth/permissions", "v3/auth/permission"], &fields);
    }

    /// Creates a namespace, which the console shows as `name`.
    pub fn create_namespace(&self, id: &str, name: &str) {
        let fields = [
            (if is_v3() { "namespaceId" } else { "customNamespaceId" }, id),
            ("namespaceName", name),
            ("namespaceDesc", name),
        ];
        self.call(Method::POST, ["v1/console/namespaces", "v3/admin/core/namespace"], &fields);
    }

    /// Publishes a config with further fields, such as `desc`, or `betaIps` for a beta.
    pub fn publish(&self, key: &str, content: &str, further: Fields<'_>) {
        let fields = [&name_of(key)[..], &[("content", content)], further].concat();
        self.call(Method::POST, [CONFIGS, "v3/admin/cs/config"], &fields);
    }

    /// A config's description and its last author.
    pub fn description_and_author(&self, key: &str) -> (Value, Value) {
        let fields = [&name_of(key)[..], &[("show", "all")]].concat();
        let details = self.call(Method::GET, [CONFIGS, "v3/admin/cs/config"], &fields);
        (details["desc"].clone(), details["createUser"].clone())
    }

    /// The listeners of a config, as JSON text.
    pub fn listeners(&self, key: &str) -> String {
        let paths = ["v1/cs/configs/listener", "v3/admin/cs/config/listener"];
        self.call(Method::GET, paths, &name_of(key)).to_string()
    }

    /// Closes connections until `count` are left.
    pub fn shed_connections_down_to(&self, count: usize) {
        let paths = ["v2/core/loader/reloadCurrent", "v3/admin/core/loader/reloadCurrent"];
        let method = if is_v3() { Method::POST } else { Method::GET };
        self.call(method, paths, &[("count", &count.to_string())]);
    }

    /// Takes a service's first instance offline and online again, as the console's button does.
    pub fn toggle_an_instance(&self, service: &str) {
        let service = [("serviceName", service), ("groupName", GROUP)];
        let listing = self.call(Method::GET, ["v1/ns/instance/list"; 2], &service);
        let instance = &listing["hosts"][0];
        let (port, metadata) = (instance["port"].to_string(), instance["metadata"].to_string());
        let ip = instance["ip"].as_str().expect("an instance");
        for enabled in ["false", "true"] {
            let fields =
                [("ip", ip), ("port", &port), ("enabled", enabled), ("metadata", &metadata)];
            let paths = ["v1/ns/instance", "v3/admin/ns/instance"];
            self.call(
                Method::PUT,
                paths,
                &[&service[..], &fields, &[("ephemeral", "true")]].concat(),
            );
        }
    }

    pub(super) fn context(&self) -> &'static str {
        self.0.setup.context.unwrap_or("/nacos")
    }

    pub(super) fn set_up_administrator(&self) -> Result<()> {
        let path = if is_v3() { "v3/auth/user/admin" } else { "v1/auth/users/admin" };
        self.send(0, Method::POST, path, &[("password", ADMIN.1)]).map(drop)
    }

    pub(super) fn config(
        &self,
        node: usize,
        method: Method,
        key: &str,
        content: Option<&str>,
    ) -> Result<Option<String>> {
        let mut fields = name_of(key).to_vec();
        fields.extend(content.map(|content| ("content", content)));
        self.send(node, method, &self.authorized(CONFIGS)?, &fields)
    }

    /// The answer without its envelope, or null if it is not JSON.
    fn call(&self, method: Method, [v1, v3]: [&str; 2], fields: Fields<'_>) -> Value {
        let path = if is_v3() { v3 } else { v1 };
        let answer = self.authorized(path).and_then(|path| self.send(0, method, &path, fields));
        let answer = answer.and_then(|answer| answer.context("404")).expect(path);
        let answer: Value = answer.parse().unwrap_or_default();
        answer.get("data").unwrap_or(&answer).clone()
    }

    /// The answer's text, or `None` for 404.
    fn send(
        &self,
        node: usize,
        method: Method,
        path: &str,
        fields: Fields<'_>,
    ) -> Result<Option<String>> {
        let url = format!("http://{}{}/{path}", self.0.address(node), self.context());
        let beta = fields.iter().find(|(name, _)| *name == "betaIps").map_or("", |(_, ips)| ips);
        let fields = fields.iter().copied();
        let mut answer = match method {
            Method::GET => http().get(url).query_pairs(fields).call(),
            Method::DELETE => http().delete(url).query_pairs(fields).call(),
            Method::PUT => http().put(url).send_form(fields),
            _ => http().post(url).header("betaIps", beta).send_form(fields),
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
}

fn name_of(key: &str) -> [(&str, &str); 3] {
    [("dataId", key), ("group", GROUP), ("groupName", GROUP)]
}
