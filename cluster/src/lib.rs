//! Fleet-wide limits: how the instances of an app share the rules that are in `clusterMode`.
//!
//! Programs use it through the `rulecast` crate's `Builder::cluster`.
//!
//! The *division* gives each rule its *terms*, from the fleet's size (`census.rs`) and any rollout
//! (`split.rs`). Calls take tokens from a *counter*, whose *ledger* decides. With a backend, a task
//! settles the ledger over the *link*, and leases tokens ahead of the calls. Without one, or while it
//! is down, the ledger goes by this instance's share.

mod backend;
mod census;
mod counter;
mod division;
mod ledger;
mod link;
mod peak;
mod quota;
#[cfg(feature = "redis")]
mod redis;
mod split;
mod status;
mod terms;
mod token;

use std::{
    io, mem,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_timer::Delay;
use futures_util::future::select;
use rulecast_base::Digest;
use rulecast_core::{
    Layout,
    fleet::BackendState,
    store::{
        Store,
        url::{UrlError, split_scheme},
    },
    sync::{Choice, Companion, until_closed},
};
use rulecast_engine::{
    Engine,
    internal::{self, Fleet},
};
use rulecast_rules::rule::{Kind, Rules};
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use self::{
    backend::Backend,
    division::Division,
    link::{Health, Link},
    split::Split,
    token::TokenServer,
};

pub use self::{
    census::Census,
    status::{BackendStatus, ClusterStatus},
    token::server::{Demand, Issuer, serve_tokens},
};

/// How long a start waits for the fleet's size and for the backend.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// Shares one engine's fleet-wide rules with its fleet. It is cheap to clone.
#[derive(Clone)]
pub struct Cluster {
    engine: Engine,
    division: Arc<Division>,
    status: watch::Sender<ClusterStatus>,
    /// Whether the fleet has been looked at, with success or not.
    has_looked: watch::Sender<bool>,
    /// Whether the instance's start is over.
    is_running: Arc<AtomicBool>,
}

impl Cluster {
    /// Takes over the fleet-wide rules of `engine`, which are those of `layout` in `source`. `url`
    /// names the backend. It does no I/O.
    pub fn new(
        engine: &Engine,
        source: &Store,
        layout: &Layout,
        url: Option<&str>,
    ) -> Result<Self, UrlError> {
        let environment = environment(&source.to_string(), layout.env());
        let backend = url.map(|url| open_backend(url, layout.app(), &environment)).transpose()?;
        let division =
            Arc::new(Division::new(Link::new(backend, Box::new(internal::clock(engine)))));
        Kind::ALL.into_iter().for_each(|kind| division.prepare(&engine.rules(kind)));
        let status = watch::Sender::new(status_of(engine, &division, false));
        let cluster = Self {
            engine: engine.clone(),
            division,
            status,
            has_looked: watch::Sender::new(false),
            is_running: Arc::default(),
        };
        cluster.divide();
        Ok(cluster)
    }

    /// Fails if `url` can name no backend.
    pub fn check(url: &str) -> Result<(), UrlError> {
        open_backend(url, "app", "").map(drop)
    }

    /// Its state, as it changes.
    pub fn status(&self) -> watch::Receiver<ClusterStatus> {
        self.status.subscribe()
    }

    /// Takes note of the rollouts of one kind, before the rules of these choices are put in force.
    pub fn follow<'a>(&self, kind: Kind, choices: impl Iterator<Item = &'a Choice<Rules>> + Clone) {
        let trials = choices.clone().flat_map(|choice| &choice.trial);
        trials
            .flat_map(|trial| trial.stable.iter().chain([&trial.candidate]))
            .for_each(|rules| self.division.prepare(rules));
        if !*self.division.needs_size.borrow() {
            return;
        }
        let splits: Vec<_> = choices.filter_map(Split::of).collect();
        let mut standing = self.division.standing.lock();
        let known = standing.splits.entry(kind).or_default();
        if *known != splits {
            *known = splits;
            drop(standing);
            self.divide();
        }
    }

    /// Connects to the backend. The companion keeps the shares current, and disconnects as it ends.
    pub fn start(&self, census: Census) -> io::Result<Companion<Rules>> {
        let (thread, cluster) = (self.division.link.start()?, self.clone());
        Ok(Box::new(|rules| {
            Box::pin(async move {
                let follow_fleet = async {
                    if until_closed(rules.clone(), cluster.wait_for_need()).await {
                        census.run(rules.clone(), |count| cluster.take_count(count)).await;
                    }
                };
                tokio::join!(until_closed(rules.clone(), cluster.follow_backend()), follow_fleet);
                drop(thread);
            })
        }))
    }

    /// Waits, for a second at most, until the first calls would get their right share.
    pub async fn settled(&self) {
        let (mut status, mut has_looked) = (self.status(), self.has_looked.subscribe());
        let is_settled = |status: &ClusterStatus| {
            status.backend.as_ref().is_none_or(|backend| backend.state != BackendState::Connecting)
        };
        let needs_size = *self.division.needs_size.borrow();
        if needs_size || !is_settled(&status.borrow()) {
            let settled = async {
                _ = status.wait_for(is_settled).await;
                _ = has_looked.wait_for(|has_looked| *has_looked || !needs_size).await;
            };
            select(pin!(settled), Delay::new(SETTLING_TIME)).await;
        }
        self.is_running.store(true, Relaxed);
    }

    async fn wait_for_need(&self) {
        _ = self.division.needs_size.subscribe().wait_for(|needs| *needs).await;
        if self.is_running.load(Relaxed) {
            // It is a publish, which reaches the whole fleet at once.
            sleep(census::stagger()).await;
        }
    }

    async fn follow_backend(&self) {
        use BackendState::{Connecting, Counting, Down, Rejoining};
        let (mut health, mut known) = (self.division.link.health.subscribe(), Connecting);
        loop {
            let Health { state, instances: heard, .. } = *health.borrow_and_update();
            if let (Connecting | Down, Counting) | (Connecting | Down | Counting, Rejoining) =
                (mem::replace(&mut known, state), state)
            {
                self.division.counters.catch_up();
            }
            let is_new = mem::replace(&mut self.division.standing.lock().heard, heard) != heard;
            self.divide_if(is_new).await;
            self.report();
            _ = health.changed().await;
        }
    }

    async fn take_count(&self, count: Option<census::Count>) {
        let is_new = count.is_some() && {
            let listed = &mut self.division.standing.lock().listed;
            mem::replace(listed, count) != *listed
        };
        self.divide_if(is_new).await;
        self.has_looked.send_replace(true);
        self.report();
    }

    async fn divide_if(&self, standing_is_new: bool) {
        if standing_is_new && *self.division.needs_size.borrow() {
            // It waits for any rules that are being loaded.
            let cluster = self.clone();
            _ = spawn_blocking(move || cluster.divide()).await;
        }
    }

    fn report(&self) {
        let status = status_of(&self.engine, &self.division, *self.has_looked.borrow());
        self.status.send_if_modified(|known| {
            status.log(known);
            mem::replace(known, status) != *known
        });
    }

    fn divide(&self) {
        internal::share(&self.engine, &(self.division.clone() as Arc<dyn Fleet>));
    }
}

fn status_of(engine: &Engine, division: &Division, has_looked: bool) -> ClusterStatus {
    let health = division.link.health.borrow().clone();
    let at_stake = Kind::ALL.into_iter().filter(|_| health.error.is_some());
    let unenforced = (at_stake.flat_map(|kind| engine.rules(kind).fleet_wide()))
        .filter(|rule| rule.fleet_wide().is_some_and(|limit| limit.needs_backend()))
        .map(|rule| rule.resource().to_owned())
        .collect();
    let backend = division.link.backend.as_ref().map(|backend| BackendStatus {
        address: backend.to_string(),
        state: health.state,
        error: health.error,
    });
    let standing = division.standing.lock();
    ClusterStatus {
        instances: standing.instances().unwrap_or(1),
        lacks_size: has_looked && !standing.knows_size(),
        unenforced,
        backend,
    }
}

/// What tells an app's deployments apart. Many have no `env`, but a namespace or a prefix each. The
/// source's hosts are left out, since instances of one fleet may know them by different names.
fn environment(source: &str, env: Option<&str>) -> String {
    let address = split_scheme(source).map_or("", |(_, address)| address);
    let env = env.unwrap_or_default();
    match address.find(['/', '?']) {
        Some(hosts @ 1..) => format!("{env}@{}", Digest::of(&address[hosts..]).short()),
        _ => env.into(),
    }
}

#[cfg_attr(not(feature = "redis"), expect(unused_variables, reason = "only Redis has `env`"))]
fn open_backend(url: &str, app: &str, env: &str) -> Result<Box<dyn Backend>, UrlError> {
    let url = url.trim();
    match split_scheme(url).map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
        Some("sentinel") => Ok(Box::new(TokenServer::new(url, app)?)),
        Some("redis" | "rediss") => cfg_select! {
            feature = "redis" => Ok(Box::new(redis::Redis::new(url, app, env)?)),
            _ => Err(UrlError("this build has no Redis support; run `cargo add rulecast --features redis`".into())),
        },
        _ => Err(UrlError(
            "expected redis://, rediss://, or sentinel:// for Java's token server".into(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::environment;

    #[test]
    fn a_place_in_the_center_is_an_environment_and_its_hosts_are_not() {
        let of = |source| environment(source, None);
        assert_eq!(of("nacos://a:8848/prod"), of("nacos://b:8848,c:8848/prod"));
        assert_ne!(of("nacos://a:8848/prod"), of("nacos://a:8848/staging"));
        assert_ne!(of("nacos://a:8848?group=PROD"), of("nacos://a:8848?group=STAGING"));
        // Hosts may mount one directory in different places.
        for source in ["etcd://a:2379", "/etc/rules", "file:///etc/rules"] {
            assert_eq!(environment(source, Some("prod")), "prod");
        }
    }
}
