//! Setting an instance up: its settings, and the wiring of source, engine and side tasks.

use std::{io, net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use enum_map::EnumMap;
use futures_util::{FutureExt, future::join_all};
use rulecast_cluster::{Census, Cluster};
use rulecast_core::sync::{Feed, SwitchOptions, SyncOptions, Syncer};
use rulecast_engine::internal;
use tokio::sync::watch;

use crate::{
    Engine, Event, Instance, Layout, Rulecast, Setup, SetupError,
    engine::BlockLog,
    event::{Listener, Listeners},
    instance::{Composer, Deputy, Pulse, Speaker, identity, local_switches},
    open_presence,
    read::Diagnostic,
    rule::{Kind, Rules},
    source::Naming,
    status::{AgentRole, Identity},
    store::{Ability, Actor, ReadStore, Store, url::UrlError},
};

type Fallbacks = EnumMap<Kind, Option<Result<Rules, Diagnostic>>>;

/// The settings of a [`Rulecast`]. Any that is wrong is reported when it starts.
#[must_use]
pub struct Builder {
    source: Result<Store, UrlError>,
    app: String,
    env: Option<String>,
    naming: Naming,
    inherits: Vec<String>,
    presence: Option<String>,
    cluster: Option<String>,
    identity: Identity,
    joins_fleet: bool,
    fallbacks: Fallbacks,
    engine: Option<Engine>,
    block_log: Option<BlockLog>,
    listeners: Vec<Listener>,
    options: SyncOptions<Rules>,
    pub(crate) agent: Option<AgentRole>,
    pub(crate) deputy: Option<Deputy>,
    #[cfg(feature = "metrics")]
    metrics_interval: Option<Duration>,
    #[cfg(feature = "command-port")]
    command_port: Option<crate::CommandPort>,
}

impl Builder {
    /// Follows a store of your own.
    pub fn on_store(store: impl Into<Store>, app: &str) -> Self {
        Self::new(Ok(store.into()), app)
    }

    /// Follows a store of your own that can only be read. No fleet lists such an instance.
    pub fn on_read_only_store(store: Arc<dyn ReadStore>, app: &str) -> Self {
        Self::on_store(Store::reading(store), app)
    }

    pub(crate) fn new(source: Result<Store, UrlError>, app: &str) -> Self {
        Self {
            source,
            app: app.into(),
            env: None,
            naming: Naming::default(),
            inherits: Vec::new(),
            presence: None,
            cluster: None,
            identity: Identity::default(),
            joins_fleet: true,
            fallbacks: Default::default(),
            engine: None,
            block_log: None,
            listeners: Vec::new(),
            options: SyncOptions::default(),
            agent: None,
            deputy: None,
            #[cfg(feature = "metrics")]
            metrics_interval: None,
            #[cfg(feature = "command-port")]
            command_port: None,
        }
    }

    /// The environment. One never falls back to another.
    pub fn env<'a>(self, env: impl Into<Option<&'a str>>) -> Self {
        Self { env: env.into().map(Into::into), ..self }
    }

    /// Replaces `{app}-{kind}-{env}` as the form of the keys.
    pub fn template(mut self, template: &str) -> Self {
        self.naming.template = Some(template.into());
        self
    }

    /// Replaces the key of one kind, to adopt a document that exists.
    pub fn key(mut self, kind: Kind, key: &str) -> Self {
        self.naming.keys.push((kind, key.into()));
        self
    }

    /// Runs the rules of `app` too, in the same environment, and joins its fleet. A rule of this app
    /// replaces an inherited one that has the same role, and the rest add up.
    ///
    /// Each further call adds a layer that outranks the earlier ones. Without any, the apps are those
    /// in `RULECAST_INHERIT`, separated by commas.
    pub fn inherit(mut self, app: &str) -> Self {
        self.inherits.push(app.into());
        self
    }

    /// Lists the fleet in the store at this URL, for a source that cannot tell which instances are
    /// alive; `RULECAST_PRESENCE`, else the source itself, unless set.
    pub fn presence(self, url: &str) -> Self {
        Self { presence: Some(url.into()), ..self }
    }

    /// Counts the calls of `clusterMode` rules for the whole fleet in Redis, at a `redis://` or
    /// `rediss://` URL, or in Java's token server, at `sentinel://host:18730`. It is
    /// `RULECAST_CLUSTER` unless set. Without either, each instance enforces its share.
    pub fn cluster(self, url: &str) -> Self {
        Self { cluster: Some(url.into()), ..self }
    }

    /// This instance's id. Unless set, it is `RULECAST_INSTANCE`, else the host name, with `:2`, `:3`
    /// and so on for further processes of the app on that host.
    pub fn instance(mut self, id: &str) -> Self {
        self.identity.id = id.into();
        self
    }

    /// Adds a label, which rollouts can select by, to those in `RULECAST_LABELS`.
    pub fn label(mut self, name: &str, value: &str) -> Self {
        self.identity.labels.insert(name.into(), value.into());
        self
    }

    /// The address that rollouts select by; `RULECAST_IP`, else the first interface's, unless set.
    pub fn ip(mut self, ip: IpAddr) -> Self {
        self.identity.ip = Some(ip);
        self
    }

    /// With `false`, follows only the stable rules, and writes nothing to the source.
    pub fn join_fleet(self, joins_fleet: bool) -> Self {
        Self { joins_fleet, ..self }
    }

    /// A JSON or YAML document to run on when neither the source nor a snapshot has this kind.
    /// Give `[]` for a kind that needs no rules, for the instance to be ready without its source.
    /// Inherited layers then count as empty, until they are read.
    pub fn fallback(mut self, kind: Kind, document: impl AsRef<[u8]>) -> Self {
        let rules = Rules::read(kind, document.as_ref());
        self.fallbacks[kind] = Some(rules.map(|parsed| parsed.value));
        self
    }

    /// Where snapshots and local switches are kept; `None` keeps none. It is `RULECAST_STATE_DIR`,
    /// else `rulecast` in the user's state directory, unless set.
    pub fn state_dir(mut self, directory: Option<PathBuf>) -> Self {
        self.options.state_dir = directory;
        self
    }

    /// How long starting waits for the first load; 5 s unless set.
    pub fn first_load_timeout(mut self, timeout: Duration) -> Self {
        self.options.first_load_timeout = timeout;
        self
    }

    /// Feeds this engine, which may have slots or listeners of your own, in place of a new one.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine: Some(engine), ..self }
    }

    /// What the log says of blocked calls; their counts unless set.
    pub fn block_log(self, detail: BlockLog) -> Self {
        Self { block_log: Some(detail), ..self }
    }

    /// Calls `listener` with each event, on a thread where it can delay no reload.
    pub fn on_event(mut self, listener: impl FnMut(&Event) + Send + 'static) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Hands the figures in [`metrics`](crate::metrics) to the global recorder this often.
    #[cfg(feature = "metrics")]
    pub fn metrics(self, interval: Duration) -> Self {
        Self { metrics_interval: Some(interval), ..self }
    }

    /// Opens a command port.
    #[cfg(feature = "command-port")]
    pub fn command_port(self, port: crate::CommandPort) -> Self {
        Self { command_port: Some(port), ..self }
    }

    /// Starts following, and blocks until the first load or its timeout.
    pub fn start(self) -> Result<Rulecast, SetupError> {
        futures_executor::block_on(self.start_async())
    }

    /// [`start`](Self::start) without blocking, on any async runtime.
    pub async fn start_async(self) -> Result<Rulecast, SetupError> {
        let (engine, syncer, setup) = self.start_with(Syncer::start).await?;
        let instance = Arc::new(Instance { syncer, setup });
        Ok(Rulecast { engine: internal::keeping(&engine, instance.clone()), instance })
    }

    /// Wires everything up, and has `start` run the sync loop.
    pub(crate) async fn start_with<S>(
        mut self,
        start: impl AsyncFnOnce(Store, Vec<Feed<Rules>>, SyncOptions<Rules>) -> io::Result<S>,
    ) -> Result<(Engine, S, Setup), SetupError> {
        let layout = self.naming.layout(&self.app, self.env.as_deref())?;
        if self.inherits.is_empty() {
            let named = identity::variable("RULECAST_INHERIT").unwrap_or_default();
            let apps = named.split(',').map(str::trim).filter(|app| !app.is_empty());
            self.inherits = apps.map(Into::into).collect();
        }
        let layouts = layout.layers(&self.inherits)?;
        let mut store = self.source?;
        if let Some(url) = self.presence.or_else(|| identity::variable("RULECAST_PRESENCE")) {
            store = store.with_presence_in(&open_presence(&url)?).map_err(SetupError::Presence)?;
        }
        let joined = self.joins_fleet.then(|| identity::complete(self.identity, layout.fleet()));
        let (identity, default_id) = joined.transpose()?.unzip();
        let reader = match identity.as_ref().and_then(|identity| identity.ip) {
            Some(ip) => store.acting_as(Actor::Instance(ip)),
            None => store.clone(),
        };
        let engine = self.engine.unwrap_or_default();
        if let Some(detail) = self.block_log {
            engine.set_block_log(detail);
        }
        let layers = identity::in_each_layer(identity.as_ref(), &layouts)?;
        let backend = self.cluster.or_else(|| identity::variable("RULECAST_CLUSTER"));
        let cluster = Cluster::new(&engine, &store, &layout, backend.as_deref())
            .map_err(SetupError::Cluster)?;
        let composer = Arc::new(Composer::new(engine.clone(), cluster.clone(), &layouts));
        let feeds = feeds(&layouts, &self.fallbacks, &composer)?;
        let (state_dir, switched) = (self.options.state_dir.as_deref(), composer.clone());
        self.options.switches = Some(SwitchOptions {
            local: state_dir.and_then(|directory| local_switches(directory).ok()),
            apply: Arc::new(move |layers| switched.switch(layers)),
        });

        let mut companions = vec![cluster.start(Census {
            store: reader.clone(),
            layout: layout.clone(),
            identity: identity.clone(),
            state_dir: self.options.state_dir.clone(),
        })?];
        #[cfg(feature = "metrics")]
        if let Some(interval) = self.metrics_interval {
            // First, so that a listener that panics hides no reload from the metrics.
            self.listeners.insert(0, Box::new(crate::metrics::event_counter(&layout)));
            // An agent records its calls when it is scraped.
            let timed = self.agent.is_none().then_some(&engine);
            companions.push(crate::metrics::exporter(timed, &layout, cluster.status(), interval));
        }
        let port = None;
        #[cfg(feature = "command-port")]
        let port = match self.command_port {
            Some(settings) => {
                let (address, server) = settings.open(
                    &engine,
                    &layout,
                    store.can(Ability::Write).await.then(|| store.clone()),
                    identity.as_ref(),
                )?;
                companions.push(server);
                Some(address)
            }
            None => port,
        };
        let speaker = Speaker {
            engine: engine.clone(),
            store: store.can(Ability::Presence).await.then(|| reader.clone()),
            layers: layers.clone(),
            port,
            cluster: cluster.status(),
            agent: self.agent,
        };
        companions.push(Box::new(|status| match self.deputy {
            Some(deputy) => deputy(speaker, status),
            None => {
                async move { speaker.speak(status, watch::channel(Pulse::Alive).1).await }.boxed()
            }
        }));

        if !self.listeners.is_empty() {
            let listeners = Listeners::new(self.listeners);
            companions.push(listeners.clone().follow(cluster.status()));
            self.options.on_event = Some(Box::new(move |event| {
                Event::of(event, &layouts).iter().for_each(|event| listeners.tell(event));
            }));
        }
        self.options.layers = layers;
        self.options.companion = Some(Box::new(|status| {
            join_all(companions.into_iter().map(|run| run(status.clone()))).map(drop).boxed()
        }));
        let setup = Setup {
            layout,
            identity,
            cluster: cluster.status(),
            _default_id: default_id.flatten(),
            #[cfg(feature = "command-port")]
            command_port: port,
        };
        let following = start(reader, feeds, self.options).await?;
        cluster.settled().await;
        Ok((engine, following, setup))
    }
}

fn feeds(
    layers: &[Layout],
    fallbacks: &Fallbacks,
    composer: &Arc<Composer>,
) -> Result<Vec<Feed<Rules>>, SetupError> {
    let mut feeds = Vec::new();
    for (rank, layout) in layers.iter().enumerate() {
        for (kind, fallback) in fallbacks {
            let (document, composer) = (layout.document(kind), composer.clone());
            let fallback = fallback.clone().transpose();
            let fallback = fallback.map_err(|error| SetupError::Fallback(kind, error.into()))?;
            // A bundled document stands in for the whole source, and is the app's own.
            let for_layer = |rules: Rules| match rank {
                0 => rules.in_layer(&document.layer),
                _ => Rules::empty(kind),
            };
            feeds.push(Feed {
                fallback: fallback.map(for_layer),
                location: layout.location(kind).clone(),
                converter: Arc::new(document.clone()),
                document: Some(document),
                apply: Box::new(move |choice| {
                    composer.apply(rank, kind, choice);
                    Ok(())
                }),
            });
        }
    }
    Ok(feeds)
}
