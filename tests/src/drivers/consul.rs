//! Consul's servers, and plain requests to their HTTP API.

use std::{fs, process::Command, sync::Arc};

use anyhow::{Result, ensure};
use serde_json::json;
use ureq::http::Request;

use super::{Driver, ROOT, Site, http};
use crate::{
    Login,
    process::{cached, path_from},
};

const ADMIN_TOKEN: &str = "00000000-5ec2-4e70-8000-0000000000ad";

pub struct Consul(pub Arc<Site>);

impl Consul {
    /// The body of a successful answer, or `None` for a 404.
    fn exchange(&self, node: usize, request: &str, body: &[u8]) -> Result<Option<Vec<u8>>> {
        let (method, path) = request.split_once(' ').unwrap_or(("GET", request));
        let address = format!("http://{}/v1/{path}", self.0.address(node));
        let request = Request::builder().method(method).uri(address);
        let mut answer = http().run(request.header("X-Consul-Token", ADMIN_TOKEN).body(body)?)?;
        let (status, body) = (answer.status(), answer.body_mut().read_to_vec()?);
        ensure!(status == 200 || status == 404, "{status}: {}", String::from_utf8_lossy(&body));
        Ok((status == 200).then_some(body))
    }
}

impl Driver for Consul {
    fn launch(&self, node: usize) -> Result<Option<Command>> {
        let (site, ports) = (&self.0, &self.0.ports[node]);
        let peers = site.ports.iter().filter(|other| other.plain != ports.plain);
        let peers: Vec<_> = peers.map(|other| format!("127.0.0.1:{}", other.election)).collect();
        let mut settings = json!({
            "server": true, "bootstrap_expect": site.ports.len(), "node_name": format!("n{node}"),
            "data_dir": "consul", "bind_addr": "127.0.0.1", "client_addr": "127.0.0.1",
            "retry_join": peers, "retry_interval": "200ms", "disable_host_node_id": true,
            "ports": {
                "http": ports.plain, "server": ports.peer, "serf_lan": ports.election,
                "serf_wan": -1, "dns": -1, "grpc": -1,
            },
            "disable_update_check": true, "performance": {"raft_multiplier": 1},
            // A whole fleet shares this one address.
            "limits": {"http_max_conns_per_client": 20_000},
        });
        if site.setup.auth {
            let tokens = json!({"master": ADMIN_TOKEN, "agent": ADMIN_TOKEN});
            settings["acl"] = json!({
                "enabled": true, "default_policy": "deny", "enable_key_list_policy": true,
                "tokens": tokens,
            });
        }
        if site.setup.tls {
            settings["ports"]["https"] = ports.secure.into();
            settings["verify_incoming_https"] = true.into();
            let files = [("ca", "ca.pem"), ("cert", "server.pem"), ("key", "server.key")];
            for (name, file) in files {
                settings[format!("{name}_file")] = site.file(file).into();
            }
        }
        fs::write(site.home(node).join("consul.json"), settings.to_string())?;
        let executable = path_from("RULECAST_TEST_CONSUL").or_else(|| cached("consul/bin/consul"));
        let mut consul = Command::new(executable.unwrap_or("consul".into()));
        consul.args(["agent", "-config-file", "consul.json"]);
        Ok(Some(consul))
    }

    /// A session needs its agent to be in the catalog.
    fn check(&self, node: usize) -> Result<()> {
        let entry = self.exchange(node, &format!("catalog/node/n{node}?consistent"), b"")?;
        ensure!(entry.is_some_and(|entry| entry.starts_with(b"{")), "it is not in the catalog");
        Ok(())
    }

    /// The policies that the manual lists.
    fn prepare(&self) -> Result<()> {
        let keys = |policy| format!(r#"key_prefix "{ROOT}/" {{ policy = "{policy}" }}"#);
        let users = [
            (Login::Reader, keys("read")),
            (Login::Writer, keys("write") + r#" session_prefix "" { policy = "write" }"#),
        ];
        for (login, rules) in users.into_iter().filter(|_| self.0.setup.auth) {
            let name = format!("{login:?}");
            let policy = json!({"Name": name, "Rules": rules});
            let token = json!({"SecretID": login.token(), "Policies": [{"Name": name}]});
            self.exchange(0, "PUT acl/policy", policy.to_string().as_bytes())?;
            self.exchange(0, "PUT acl/token", token.to_string().as_bytes())?;
        }
        Ok(())
    }

    fn secure_port(&self, node: usize) -> Option<u16> {
        Some(self.0.ports[node].secure)
    }

    fn request(&self, node: usize, request: &str, body: &[u8]) -> Result<Vec<u8>> {
        Ok(self.exchange(node, request, body)?.unwrap_or_default())
    }

    fn write(&self, node: usize, key: &str, text: &str) -> Result<()> {
        self.exchange(node, &format!("PUT kv/{ROOT}/{key}"), text.as_bytes()).map(drop)
    }

    fn delete(&self, node: usize, key: &str) -> Result<()> {
        self.exchange(node, &format!("DELETE kv/{ROOT}/{key}"), b"").map(drop)
    }

    fn read(&self, node: usize, key: &str) -> Result<Option<String>> {
        let value = self.exchange(node, &format!("kv/{ROOT}/{key}?raw&consistent"), b"")?;
        Ok(value.map(String::from_utf8).transpose()?)
    }
}
