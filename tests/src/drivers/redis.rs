//! Redis or Valkey in its three forms, and the `redis` crate's plain blocking client.

use std::{fs, ops::Range, process::Command, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use redis::{Cmd, FromRedisValue, cmd};

use super::{Driver, ROOT, Site};
use crate::{
    Product, Setup,
    process::path_from,
    setup::{READER, WRITER},
};

const ADMIN_PASSWORD: &str = "admin-secret";
const SENTINEL_PASSWORD: &str = "sentinel-secret";
const MASTER_NAME: &str = "main";
/// Under Redis Sentinel, the nodes before these are the first master and its replica.
const SENTINELS: Range<usize> = 2..5;
/// In a Cluster, node `MASTERS + n` starts as the replica of node `n`.
const MASTERS: usize = 3;
const SLOTS: usize = 16_384;
/// How long a node may be silent before it is replaced, with and without `Setup::failover`.
const PATIENCE_MILLIS: [u32; 2] = [1000, 60_000];
const TIMEOUT: Duration = Duration::from_secs(20);

/// The permissions that the manual lists.
const READING: &str = "+@read +@connection +subscribe +time +cluster|slots";
const WRITING: &str = "+@write +@scripting +publish";

pub struct Redis {
    pub site: Arc<Site>,
    pub form: Product,
}

pub fn nodes(form: Product, setup: Setup) -> usize {
    match form {
        Product::RedisSentinel => SENTINELS.end,
        Product::RedisCluster if setup.failover => MASTERS * 2,
        Product::RedisCluster => MASTERS,
        _ => 1,
    }
}

impl Redis {
    fn is_sentinel(&self, node: usize) -> bool {
        self.form == Product::RedisSentinel && SENTINELS.contains(&node)
    }

    /// The port by which the nodes know each other, and which they tell their clients.
    fn known_port(&self, node: usize) -> u16 {
        let ports = &self.site.ports[node];
        if self.site.setup.tls { ports.secure } else { ports.plain }
    }

    fn node_at(&self, port: u16) -> Result<usize> {
        let mut all = self.site.ports.iter();
        all.position(|ports| [ports.plain, ports.secure].contains(&port)).context("a strange port")
    }

    fn ask<T: FromRedisValue>(&self, node: usize, command: &Cmd) -> Result<T> {
        let client = redis::Client::open(format!("redis://{}", self.site.address(node)))?;
        let mut connection = client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        if self.site.setup.auth {
            let password = if self.is_sentinel(node) { SENTINEL_PASSWORD } else { ADMIN_PASSWORD };
            cmd("AUTH").arg(password).exec(&mut connection)?;
        }
        Ok(command.query(&mut connection)?)
    }

    /// Runs `command` on the master that holds `key`.
    fn ask_master<T: FromRedisValue>(&self, node: usize, key: &str, command: &Cmd) -> Result<T> {
        self.ask(self.master(node, key)?, command)
    }

    fn configuration(&self, node: usize) -> String {
        let (site, ports) = (&self.site, &self.site.ports[node]);
        let patience = PATIENCE_MILLIS[usize::from(!site.setup.failover)];
        let mut lines = vec![format!("bind 127.0.0.1\nport {}", ports.plain)];
        if site.setup.tls {
            lines.extend([
                format!("tls-port {}\ntls-replication yes\ntls-cluster yes", ports.secure),
                format!("tls-cert-file {}", site.file("server.pem")),
                format!("tls-key-file {}", site.file("server.key")),
                format!("tls-ca-cert-file {}", site.file("ca.pem")),
            ]);
        }
        if self.is_sentinel(node) {
            lines.extend(self.sentinel_configuration(node, patience));
            return lines.join("\n");
        }
        lines.push("save \"\"\nappendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0".into());
        if site.setup.auth {
            lines.push(format!("requirepass {ADMIN_PASSWORD}\nmasterauth {ADMIN_PASSWORD}"));
            for ((name, password), more) in [(READER, ""), (WRITER, WRITING)] {
                let names = format!("~{0} resetchannels &{0}", name_of("*"));
                lines.push(format!("user {name} on >{password} {names} {READING} {more}"));
            }
        }
        if self.form == Product::RedisCluster {
            lines.push(format!("cluster-enabled yes\ncluster-port {}", ports.peer));
            lines.push(format!("cluster-node-timeout {patience}"));
        } else if node > 0 {
            lines.push(format!("replicaof 127.0.0.1 {}", self.known_port(0)));
        }
        lines.join("\n")
    }

    /// Tells a sentinel all that it would take seconds to discover.
    fn sentinel_configuration(&self, node: usize, patience: u32) -> Vec<String> {
        let setting = |name: &str, value: String| format!("sentinel {name} {MASTER_NAME} {value}");
        let address = |node| format!("127.0.0.1 {}", self.known_port(node));
        let mut lines = vec![
            format!("sentinel myid {}", id(node)),
            setting("monitor", format!("{} 2", address(0))),
            setting("down-after-milliseconds", patience.to_string()),
            setting("failover-timeout", "2000".into()),
            setting("known-replica", address(1)),
        ];
        let others = SENTINELS.filter(|&other| other != node);
        lines
            .extend(others.map(|n| setting("known-sentinel", format!("{} {}", address(n), id(n)))));
        if self.site.setup.auth {
            lines.push(format!("requirepass {SENTINEL_PASSWORD}"));
            lines.push(setting("auth-pass", ADMIN_PASSWORD.into()));
        }
        lines
    }

    /// The file in which a member of a Cluster remembers the others, so that they need not meet.
    fn cluster_members(&self, node: usize) -> String {
        let member = |n: usize| {
            let address = format!("127.0.0.1:{}@{}", self.known_port(n), self.site.ports[n].peer);
            let (myself, shard) = (if n == node { "myself," } else { "" }, n % MASTERS);
            let slots =
                format!(" {}-{}", SLOTS * shard / MASTERS, SLOTS * (shard + 1) / MASTERS - 1);
            let (role, slots) = match n < MASTERS {
                true => ("master -".into(), slots),
                false => (format!("slave {}", id(shard)), String::new()),
            };
            format!("{} {address} {myself}{role} 0 0 {} connected{slots}\n", id(n), shard + 1)
        };
        let members: String = (0..self.site.ports.len()).map(member).collect();
        format!("{members}vars currentEpoch {MASTERS} lastVoteEpoch 0\n")
    }
}

impl Driver for Redis {
    fn launch(&self, node: usize) -> Result<Option<Command>> {
        let home = self.site.home(node);
        let configuration = home.join("redis.conf");
        let mut server =
            Command::new(path_from("RULECAST_TEST_REDIS").unwrap_or("redis-server".into()));
        server.arg(&configuration);
        if self.is_sentinel(node) {
            server.arg("--sentinel");
        }
        // The servers write what they have learnt into these files.
        if !configuration.exists() {
            fs::write(configuration, self.configuration(node))?;
            if self.form == Product::RedisCluster {
                fs::write(home.join("nodes.conf"), self.cluster_members(node))?;
            }
        } else if self.form == Product::RedisSentinel && !self.is_sentinel(node) {
            // The sentinels would leave a master that they have replaced as it is, for seconds.
            let master = SENTINELS.into_iter().find_map(|sentinel| self.master(sentinel, "").ok());
            if let Some(master) = master.filter(|&master| master != node) {
                server.args(["--replicaof", "127.0.0.1", &self.known_port(master).to_string()]);
            }
        }
        Ok(Some(server))
    }

    fn check(&self, node: usize) -> Result<()> {
        if self.is_sentinel(node) {
            let replicas: Vec<Vec<String>> =
                self.ask(node, cmd("SENTINEL").arg("REPLICAS").arg(MASTER_NAME))?;
            let facts = replicas.concat();
            let has = |fact: [&str; 2]| facts.chunks(2).any(|known| known == fact);
            let is_ready = has(["master-link-status", "ok"]) && has(["flags", "slave"]);
            ensure!(is_ready || !self.site.setup.failover, "it has no replica to promote");
            return Ok(());
        }
        let mut state: String = self.ask(node, &cmd("INFO"))?;
        if self.form == Product::RedisCluster {
            state += &self.ask::<String>(node, cmd("CLUSTER").arg("INFO"))?;
        }
        let troubles = ["loading:1", "master_link_status:down", "cluster_state:fail"];
        let trouble = state.lines().find(|line| troubles.contains(line));
        ensure!(trouble.is_none(), "its state is {trouble:?}");
        Ok(())
    }

    fn secure_port(&self, node: usize) -> Option<u16> {
        Some(self.site.ports[node].secure)
    }

    fn is_in_url(&self, node: usize) -> bool {
        self.form != Product::RedisSentinel || self.is_sentinel(node)
    }

    fn url_path(&self) -> String {
        String::new()
    }

    fn url_options(&self) -> Vec<String> {
        let mut options = vec![format!("prefix={}", name_of(""))];
        if self.form == Product::RedisSentinel {
            options.push(format!("master={MASTER_NAME}"));
            let password = format!("sentinel_password={SENTINEL_PASSWORD}");
            options.extend(self.site.setup.auth.then_some(password));
        }
        options
    }

    fn master(&self, node: usize, key: &str) -> Result<usize> {
        match self.form {
            Product::RedisSentinel => {
                let mut question = cmd("SENTINEL");
                question.arg("GET-MASTER-ADDR-BY-NAME").arg(MASTER_NAME);
                let (_, port): (String, u16) = self.ask(node.max(SENTINELS.start), &question)?;
                self.node_at(port)
            }
            Product::RedisCluster => match self.ask(node, cmd("EXISTS").arg(name_of(key))) {
                Ok(()) => Ok(node),
                Err(error) => {
                    let moved = error.downcast_ref().and_then(redis::RedisError::redirect_node);
                    let address = moved.with_context(|| error.to_string())?.0;
                    self.node_at(address.rsplit(':').next().unwrap_or_default().parse()?)
                }
            },
            _ => Ok(node),
        }
    }

    fn command(&self, node: usize, words: &[&str]) -> Result<redis::Value> {
        self.ask(node, Cmd::new().arg(words))
    }

    /// Sets and publishes, as a publisher for Java's data source must.
    fn write(&self, node: usize, key: &str, text: &str) -> Result<()> {
        let script = "redis.call('SET', KEYS[1], ARGV[1]) redis.call('PUBLISH', KEYS[1], ARGV[1])";
        self.ask_master(node, key, cmd("EVAL").arg(script).arg(1).arg(name_of(key)).arg(text))
    }

    fn delete(&self, node: usize, key: &str) -> Result<()> {
        self.ask_master(node, key, cmd("DEL").arg(name_of(key)))
    }

    fn read(&self, node: usize, key: &str) -> Result<Option<String>> {
        self.ask_master(node, key, cmd("GET").arg(name_of(key)))
    }
}

fn name_of(key: &str) -> String {
    format!("{ROOT}:{key}")
}

fn id(node: usize) -> String {
    format!("{:040x}", node + 1)
}
