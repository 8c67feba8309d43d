//! Real config centers for tests and benchmarks, on free loopback ports.
//!
//! ```no_run
//! use rulecast_tests::{Center, Product};
//!
//! let center = Center::start(Product::Etcd);
//! center.write("shop-flow-prod", "[]");
//! center.kill();
//! center.restart();
//! assert_eq!(center.read("shop-flow-prod").as_deref(), Some("[]"));
//! ```
//!
//! Every call blocks, and panics on failure. `scripts/install-servers` installs the servers, and
//! these variables choose others:
//!
//! | Variable | Names |
//! |---|---|
//! | `RULECAST_TEST_NACOS` | the home directory of an official Nacos, in place of r-nacos |
//! | `RULECAST_TEST_MYSQLD` | a mysqld executable, in place of that Nacos's embedded database |
//! | `RULECAST_TEST_CONSUL` | a consul executable |
//! | `RULECAST_TEST_APOLLO` | the jar of Apollo's assembly, in place of the stand-in |
//! | `RULECAST_TEST_ETCD` | an etcd executable |
//! | `RULECAST_TEST_REDIS` | a redis-server or valkey-server executable |
//! | `RULECAST_TEST_ZOOKEEPER` | a class path that holds ZooKeeper |

mod center;
mod certificates;
mod drivers;
mod ports;
mod process;
mod proxy;
mod setup;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use self::{
    center::{Backup, Center},
    drivers::{ApolloApi, NacosApi, is_official_nacos, is_real_apollo},
    ports::Ports,
    process::{Process, cached, java},
    proxy::{Proxy, Sent},
    setup::{Feature, Login, Product, Setup, TOKEN_LIFE},
};

/// How long [`eventually`] waits. It is generous, as the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `holds` does, and returns how long that took. Panics after [`PATIENCE`].
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) -> Duration {
    wait_until(PATIENCE, holds).unwrap_or_else(|| panic!("not within {PATIENCE:?}: {what}"))
}

/// How long it took until `holds` did, or `None` after `limit`.
pub fn wait_until(limit: Duration, mut holds: impl FnMut() -> bool) -> Option<Duration> {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > limit {
            return None;
        }
        // Seldom enough to leave the cores to the servers, and within 2% of the time it reports.
        thread::sleep((began.elapsed() / 50).max(Duration::from_millis(2)));
    }
    Some(began.elapsed())
}
