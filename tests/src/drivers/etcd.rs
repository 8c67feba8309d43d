//! etcd, and etcdctl.

use std::{
    io::Write,
    process::{Command, Stdio},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Driver, ROOT, Site, http};
use crate::{
    TOKEN_LIFE,
    process::path_from,
    setup::{READER, WRITER},
};

const ADMIN: &str = "root:root-secret";

pub struct Etcd(pub Arc<Site>);

impl Etcd {
    fn etcdctl(&self, node: usize, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut etcdctl = Command::new("etcdctl")
            .env("ETCDCTL_API", "3")
            .args(["--endpoints", &self.0.address(node), "--command-timeout", "3s"])
            .args(self.0.setup.auth.then(|| format!("--user={ADMIN}")))
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run etcdctl; run scripts/install-servers")?;
        let sent = etcdctl.stdin.take().context("no input")?.write_all(input.as_bytes());
        let output = etcdctl.wait_with_output()?;
        ensure!(output.status.success(), "etcdctl: {}", String::from_utf8_lossy(&output.stderr));
        sent?;
        Ok(output.stdout)
    }

    fn get(&self, node: usize, key: &str) -> Result<Value> {
        let answer = self.etcdctl(node, &["get", &path(key), "--write-out=json"], "")?;
        Ok(serde_json::from_slice(&answer)?)
    }
}

impl Driver for Etcd {
    fn launch(&self, node: usize) -> Result<Option<Command>> {
        let site = &self.0;
        let peer = |node: usize| format!("http://127.0.0.1:{}", site.ports[node].peer);
        let members: Vec<_> = (0..site.ports.len()).map(|n| format!("n{n}={}", peer(n))).collect();
        let mut clients = format!("http://{}", site.address(node));
        let mut etcd = Command::new(path_from("RULECAST_TEST_ETCD").unwrap_or("etcd".into()));
        if site.setup.tls {
            clients += &format!(",https://127.0.0.1:{}", site.ports[node].secure);
            etcd.args(["--cert-file", &site.file("server.pem")])
                .args(["--key-file", &site.file("server.key")])
                .args(["--trusted-ca-file", &site.file("ca.pem"), "--client-cert-auth"]);
        }
        etcd.args(["--name", &format!("n{node}"), "--data-dir", "etcd"])
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peer(node), "--initial-advertise-peer-urls", &peer(node)])
            .args(["--initial-cluster", &members.join(","), "--bcrypt-cost", "4"])
            .args(["--auth-token-ttl", &TOKEN_LIFE.as_secs().to_string()]);
        Ok(Some(etcd))
    }

    fn check(&self, node: usize) -> Result<()> {
        let answer = http().get(format!("http://{}/health", self.0.address(node))).call()?;
        ensure!(answer.status().is_success(), "its health is {}", answer.status());
        Ok(())
    }

    fn prepare(&self) -> Result<()> {
        if !self.0.setup.auth {
            return Ok(());
        }
        let mut commands = vec![format!("user add {ADMIN}")];
        for ((name, password), right) in [(READER, "read"), (WRITER, "readwrite")] {
            commands.extend([
                format!("user add {name}:{password}"),
                format!("role add {name}"),
                format!("role grant-permission {name} --prefix {right} {}", path("")),
                format!("user grant-role {name} {name}"),
            ]);
        }
        commands.push("auth enable".into());
        commands.iter().try_for_each(|command| {
            self.etcdctl(0, &command.split(' ').collect::<Vec<_>>(), "").map(drop)
        })
    }

    fn secure_port(&self, node: usize) -> Option<u16> {
        Some(self.0.ports[node].secure)
    }

    fn compact(&self, node: usize) -> Result<()> {
        let revision = self.get(node, "any")?["header"]["revision"].to_string();
        self.etcdctl(node, &["compaction", "--physical", &revision], "").map(drop)
    }

    fn write(&self, node: usize, key: &str, text: &str) -> Result<()> {
        // An argument cannot be long, and the input cannot be empty.
        let arguments = ["put", &path(key), ""];
        self.etcdctl(node, &arguments[..if text.is_empty() { 3 } else { 2 }], text).map(drop)
    }

    fn delete(&self, node: usize, key: &str) -> Result<()> {
        self.etcdctl(node, &["del", &path(key)], "").map(drop)
    }

    fn read(&self, node: usize, key: &str) -> Result<Option<String>> {
        let answer = self.get(node, key)?;
        let Some(entry) = answer["kvs"].get(0) else { return Ok(None) };
        let value = BASE64_STANDARD.decode(entry["value"].as_str().unwrap_or_default())?;
        Ok(Some(String::from_utf8(value)?))
    }
}

fn path(key: &str) -> String {
    format!("/{ROOT}/{key}")
}
