//! What to start, and as whom to use it.

use std::{fmt, time::Duration};

use rulecast::store::Ability;

use crate::drivers;

/// How long a token lasts on a center with [`Setup::auth`].
pub const TOKEN_LIFE: Duration = Duration::from_secs(4);

/// One of the stores, or one form of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Product {
    /// A directory.
    Files,
    /// r-nacos, or an official Nacos.
    Nacos,
    /// etcd.
    Etcd,
    /// ZooKeeper.
    ZooKeeper,
    /// One Redis server.
    Redis,
    /// A Redis master and its replica, nodes 0 and 1, and three sentinels, nodes 2 to 4.
    RedisSentinel,
    /// A Redis Cluster of three masters.
    RedisCluster,
    /// Consul.
    Consul,
    /// Apollo, or a stand-in for it.
    Apollo,
}

impl Product {
    /// Each store, in its plainest form.
    pub const ALL: [Self; 7] = [
        Self::Files,
        Self::Nacos,
        Self::Etcd,
        Self::ZooKeeper,
        Self::Redis,
        Self::Consul,
        Self::Apollo,
    ];
    /// The further forms, which get the tests that a store's form bears on.
    pub const OTHER_FORMS: [Self; 2] = [Self::RedisSentinel, Self::RedisCluster];
    /// Those that have a real server, which benchmarks can measure.
    pub const NETWORKED: [Self; 5] =
        [Self::Nacos, Self::Etcd, Self::ZooKeeper, Self::Redis, Self::Consul];

    /// The scheme of its source URLs.
    pub fn scheme(self) -> &'static str {
        match self {
            Self::Files => "file",
            Self::Nacos => "nacos",
            Self::Etcd => "etcd",
            Self::ZooKeeper => "zk",
            Self::Redis | Self::RedisSentinel | Self::RedisCluster => "redis",
            Self::Consul => "consul",
            Self::Apollo => "apollo",
        }
    }

    /// The variables that log in as `login`, and their secret values.
    pub fn variables(self, login: Login) -> Vec<(&'static str, &'static str)> {
        match (login.token().filter(|_| self.has(Feature::Tokens)), login.credentials()) {
            (Some(token), _) => vec![("CONSUL_HTTP_TOKEN", token)],
            (None, Some((name, password))) => {
                vec![("RULECAST_USERNAME", name), ("RULECAST_PASSWORD", password)]
            }
            (None, None) => Vec::new(),
        }
    }

    /// What its store should be able to do.
    pub fn abilities(self) -> Vec<Ability> {
        drivers::profile(self).abilities
    }

    /// Whether its server and its driver offer this to a test.
    pub fn has(self, feature: Feature) -> bool {
        drivers::profile(self).features.contains(&feature)
    }
}

/// What only some servers, or their drivers, offer to a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// It is reached over TCP, so a [`Proxy`](crate::Proxy) can stand before it.
    Network,
    /// [`Setup::cluster`].
    Cluster,
    /// [`Setup::auth`].
    Logins,
    /// It hashes a password slowly, or may lock an account, so logins have to be paced.
    CostlyLogins,
    /// A login is a [token](Login::token). A client without one is a user with no permission.
    Tokens,
    /// One socket carries all of a client's watches and requests.
    Multiplexing,
    /// The first release has a store for it.
    FirstRelease,
    /// It has a [`Login::Reader`].
    ReadOnlyUsers,
    /// [`Setup::tls`].
    Tls,
    /// It can limit its load: by [`Setup::throttled`], and on Nacos by shedding connections.
    Throttling,
    /// [`Setup::outdated`].
    OutdatedRelease,
    /// It stores a blank value.
    BlankValues,
    /// It stores characters of four bytes.
    Emoji,
    /// It gives a listing in pages of keys.
    PagedListing,
    /// Each node of its tree has an ACL of its own, and it has a [`Login::Member`].
    NodeAcls,
    /// It has namespaces and groups, and [`NacosApi`](crate::NacosApi) works on it.
    NacosApi,
    /// That API has users and betas too, and [`Setup::context`] works.
    NacosAdministration,
    /// [`Center::command`](crate::Center::command) works on it.
    RedisCommands,
    /// [`Setup::failover`].
    Failover,
    /// Its URL names sentinels.
    Sentinels,
    /// Its keys are spread over several masters.
    Slots,
    /// [`Center::consul`](crate::Center::consul) works on it.
    ConsulApi,
    /// [`Center::apollo`](crate::Center::apollo) works on it.
    ApolloApi,
    /// It tells in which order its keys were written.
    WriteOrder,
}

/// Its name in the names of tests.
impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RedisSentinel => "redis_sentinel",
            Self::RedisCluster => "redis_cluster",
            _ => self.scheme(),
        })
    }
}

/// How a center differs from one open, unencrypted server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    /// Three nodes in place of one. For etcd, ZooKeeper, Consul and an official Nacos.
    pub cluster: bool,
    /// Only a [`Login::Writer`] may write, and only it and a [`Login::Reader`] may read.
    pub auth: bool,
    /// Its URL leads to a port that wants TLS and a client certificate.
    pub tls: bool,
    /// Nacos serves its HTTP API under this path in place of `/nacos`. For an official Nacos.
    pub context: Option<&'static str>,
    /// It answers only a few requests of each kind a second.
    pub throttled: bool,
    /// A release that Rulecast does not support, in place of the usual one.
    pub outdated: bool,
    /// A Redis master that is silent for a second is replaced. Each master of a Cluster has a
    /// replica for that, as nodes 3 to 5.
    pub failover: bool,
}

/// Whose credentials a URL carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    /// No one's.
    Anonymous,
    /// The writer's name, with another password.
    Wrong,
    /// A user who may only read. r-nacos has none.
    Reader,
    /// A user who may read and write.
    Writer,
    /// A user who may read and write, but not administer.
    Member,
}

impl Login {
    /// The user name and the password.
    pub fn credentials(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Anonymous => None,
            Self::Wrong => Some((WRITER.0, "mistyped-secret")),
            Self::Reader => Some(READER),
            Self::Writer => Some(WRITER),
            Self::Member => Some(MEMBER),
        }
    }

    /// What stands for both where a center has [`Feature::Tokens`].
    pub fn token(self) -> Option<&'static str> {
        match self {
            Self::Anonymous | Self::Member => None,
            Self::Wrong => Some("00000000-5ec2-4e70-8000-000000000bad"),
            Self::Reader => Some("00000000-5ec2-4e70-8000-000000000001"),
            Self::Writer => Some("00000000-5ec2-4e70-8000-000000000002"),
        }
    }
}

pub(crate) const READER: (&str, &str) = ("rhea", "reading-secret");
pub(crate) const WRITER: (&str, &str) = ("wanda", "writing-secret");
pub(crate) const MEMBER: (&str, &str) = ("milo", "member-secret");
