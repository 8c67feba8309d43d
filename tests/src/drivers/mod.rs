//! How each product is started, and its independent client.

mod apollo;
mod consul;
mod etcd;
mod files;
mod nacos;
mod redis;
mod zookeeper;

use std::{path::PathBuf, process::Command, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use rulecast::store::Ability;
use tempfile::TempDir;

pub use self::{
    apollo::{ApolloApi, is_real_apollo},
    nacos::{NacosApi, is_official_nacos},
};
use crate::{Feature, Product, Setup, certificates, ports::Ports};

/// The prefix, node or directory that holds the keys.
pub const ROOT: &str = "rules";

/// What belongs to one center.
pub struct Site {
    pub setup: Setup,
    pub ports: Vec<Ports>,
    pub directory: TempDir,
}

impl Site {
    pub fn new(product: Product, setup: Setup) -> Result<Self> {
        let directory = TempDir::with_prefix("rulecast-center-")?;
        if setup.tls {
            certificates::issue(directory.path())?;
        }
        let nodes = if setup.cluster { 3 } else { redis::nodes(product, setup) };
        Ok(Self { setup, ports: (0..nodes).map(|_| Ports::reserve()).collect(), directory })
    }

    pub fn file(&self, name: &str) -> String {
        self.directory.path().join(name).display().to_string()
    }

    /// All that a backup copies.
    pub fn data(&self) -> PathBuf {
        self.file("data").into()
    }

    /// A node's working directory.
    pub fn home(&self, node: usize) -> PathBuf {
        self.data().join(node.to_string())
    }

    pub fn address(&self, node: usize) -> String {
        format!("127.0.0.1:{}", self.ports[node].plain)
    }
}

pub trait Driver: Send + Sync {
    /// Readies a node, and gives the command that runs it.
    fn launch(&self, node: usize) -> Result<Option<Command>>;

    /// Succeeds when a node serves.
    fn check(&self, node: usize) -> Result<()>;

    /// Whether a node's log shows that it will never finish starting.
    fn is_stuck(&self, _log: &str) -> bool {
        false
    }

    /// Creates users and permissions, after the first start.
    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// Follows the death of a node.
    fn killed(&self) -> Result<()> {
        Ok(())
    }

    /// Where a node speaks TLS, if it can.
    fn secure_port(&self, _node: usize) -> Option<u16> {
        None
    }

    /// Whether a source URL names a node.
    fn is_in_url(&self, _node: usize) -> bool {
        true
    }

    /// The path of a source URL.
    fn url_path(&self) -> String {
        ROOT.into()
    }

    /// What a source URL must say about this server, as `name=value`.
    fn url_options(&self) -> Vec<String> {
        Vec::new()
    }

    /// The node that takes the writes of `key`, as `node` sees it.
    fn master(&self, node: usize, _key: &str) -> Result<usize> {
        Ok(node)
    }

    /// Has a Redis node run a command.
    fn command(&self, _node: usize, _words: &[&str]) -> Result<::redis::Value> {
        bail!("it is no Redis")
    }

    /// Has a Consul node answer a request.
    fn request(&self, _node: usize, _request: &str, _body: &[u8]) -> Result<Vec<u8>> {
        bail!("it is no Consul")
    }

    fn apollo(&self) -> Option<ApolloApi> {
        None
    }

    fn compact(&self, _node: usize) -> Result<()> {
        Ok(())
    }

    fn write(&self, node: usize, key: &str, text: &str) -> Result<()>;

    fn delete(&self, node: usize, key: &str) -> Result<()>;

    fn read(&self, node: usize, key: &str) -> Result<Option<String>>;
}

/// What can be tested on one product.
pub struct Profile {
    pub abilities: Vec<Ability>,
    pub features: Vec<Feature>,
}

impl Profile {
    /// That of a store with every ability.
    fn full(features: &[Feature]) -> Self {
        use Ability::*;
        let features = [features, &[Feature::WriteOrder]].concat();
        Self { abilities: vec![List, Write, AtomicSwap, Presence], features }
    }
}

pub fn profile(product: Product) -> Profile {
    use Feature::*;
    let server = [Logins, ReadOnlyUsers, Tls, BlankValues, Emoji];
    let with = |more: &[Feature]| Profile::full(&[&server, more].concat());
    let quorum = [Network, Cluster, CostlyLogins, Multiplexing, FirstRelease];
    match product {
        Product::Files => Profile::full(&[BlankValues, Emoji, FirstRelease]),
        Product::Nacos => nacos::profile(),
        Product::Apollo => apollo::profile(),
        Product::Etcd => with(&[&quorum[..], &[PagedListing]].concat()),
        Product::ZooKeeper => with(&[&quorum[..], &[NodeAcls, OutdatedRelease]].concat()),
        Product::Redis => with(&[RedisCommands, Network, Multiplexing, PagedListing]),
        // Their nodes tell a client where to go, so it would pass a proxy by.
        Product::RedisSentinel => with(&[RedisCommands, Failover, Sentinels]),
        Product::RedisCluster => with(&[RedisCommands, Failover, Slots]),
        Product::Consul => with(&[Network, Cluster, Tokens, ConsulApi]),
    }
}

pub fn of(product: Product, site: Arc<Site>) -> Box<dyn Driver> {
    match product {
        Product::Files => Box::new(files::Files(site)),
        Product::Nacos => Box::new(nacos::Nacos::new(site)),
        Product::Apollo => Box::new(apollo::Apollo::new(site)),
        Product::Consul => Box::new(consul::Consul(site)),
        Product::Etcd => Box::new(etcd::Etcd(site)),
        Product::ZooKeeper => Box::new(zookeeper::ZooKeeper::new(site)),
        Product::Redis | Product::RedisSentinel | Product::RedisCluster => {
            Box::new(redis::Redis { site, form: product })
        }
    }
}

/// An HTTP client that uses no proxy, keeps no connection, and leaves statuses to the caller.
fn http() -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(Duration::from_secs(20))).build().into()
}
