//! Setting an instance up: its settings, and the wiring of source, engine and side tasks.

use std::{io, net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use rulecast_core::{
    fleet::IdentityError,
    sync::{Companion, Feed, SyncOptions, Syncer},
};

use crate::{
    Engine, Event, Identity, Instance, KeyError, Layout, Rulecast, UrlError,
    apply::Applier,
    identity,
    read::Diagnostic,
    report::Reporter,
    rule::{Kind, Rules},
    store::{Ability, Actor, ReadStore, Store},
};

/// A setting that cannot work. A source that is down or empty is not one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The source is not valid.
    #[error(transparent)]
    Source(#[from] UrlError),
    /// The app, the environment, the template or a key is not valid.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The instance's id or labels are not valid.
    #[error(transparent)]
    Identity(#[from] IdentityError),
    /// An environment variable is not valid.
    #[error("{0} must be {1}")]
    Variable(&'static str, &'static str),
    /// The bundled rules of this kind are not valid.
    #[error("the fallback {0} rules: {1}")]
    Fallback(Kind, Box<Diagnostic>),
    /// The command port's settings cannot work, or its address is taken.
    #[error("the command port: {0}")]
    CommandPort(String),
    /// The operating system gave no thread.
    #[error("cannot start watching: {0}")]
    Start(#[from] io::Error),
}

type Listener = Box<dyn FnMut(&Event) + Send>;

/// The settings of a [`Rulecast`]. Any that is wrong is reported when it starts.
#[must_use]
pub struct Builder {
    source: Result<Store, UrlError>,
    app: String,
    env: Option<String>,
    template: Option<String>,
    keys: Vec<(Kind, String)>,
    identity: Identity,
    joins_fleet: bool,
    fallbacks: [Option<Result<Rules, Diagnostic>>; Kind::ALL.len()],
    engine: Option<Engine>,
    listeners: Vec<Listener>,
    options: SyncOptions<Rules>,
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
            template: None,
            keys: Vec::new(),
            identity: Identity::default(),
            joins_fleet: true,
            fallbacks: Default::default(),
            engine: None,
            listeners: Vec::new(),
            options: SyncOptions::default(),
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
    pub fn template(self, template: &str) -> Self {
        Self { template: Some(template.into()), ..self }
    }

    /// Replaces the key of one kind, to adopt a document that exists.
    pub fn key(mut self, kind: Kind, key: &str) -> Self {
        self.keys.push((kind, key.into()));
        self
    }

    /// This instance's id; `RULECAST_INSTANCE`, else the host name, unless set.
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
    pub fn fallback(mut self, kind: Kind, document: impl AsRef<[u8]>) -> Self {
        let rules = Rules::read(kind, document.as_ref());
        self.fallbacks[kind as usize] = Some(rules.map(|parsed| parsed.value));
        self
    }

    /// Where snapshots are kept; `None` keeps none. It is `RULECAST_STATE_DIR`, else `rulecast` in
    /// the user's state directory, unless set.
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
    pub async fn start_async(mut self) -> Result<Rulecast, SetupError> {
        let layout = self.layout()?;
        let store = self.source?;
        let identity = self.joins_fleet.then(|| identity::complete(self.identity)).transpose()?;
        let reader = match identity.as_ref().and_then(|identity| identity.ip) {
            Some(ip) => store.acting_as(Actor::Instance(ip)),
            None => store.clone(),
        };
        let engine = self.engine.unwrap_or_default();
        let applier = Arc::new(Applier::new(engine.clone()));
        let feeds = feeds(&layout, self.fallbacks, &applier)?;

        let mut companions: Vec<Companion<Rules>> = Vec::new();
        #[cfg(feature = "metrics")]
        if let Some(interval) = self.metrics_interval {
            // First, so that a listener that panics hides no reload from the metrics.
            self.listeners.insert(0, Box::new(crate::metrics::event_counter(&layout)));
            companions.push(crate::metrics::exporter(&engine, &layout, interval));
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
        if let Some(identity) = identity.clone()
            && store.can(Ability::Presence).await
        {
            let reporter =
                Reporter { store: reader.clone(), layout: layout.clone(), identity, port, applier };
            companions.push(Box::new(|status| reporter.run(status).boxed()));
        }

        self.options.identity = identity.clone();
        self.options.companion = Some(Box::new(|status| {
            join_all(companions.into_iter().map(|run| run(status.clone()))).map(drop).boxed()
        }));
        if !self.listeners.is_empty() {
            let (layout, mut listeners) = (layout.clone(), self.listeners);
            self.options.on_event = Some(Box::new(move |event| {
                if let Some(event) = Event::of(event, &layout) {
                    listeners.iter_mut().for_each(|listener| listener(&event));
                }
            }));
        }
        let instance = Arc::new(Instance {
            syncer: Syncer::start(reader, feeds, self.options).await?,
            layout,
            identity,
            #[cfg(feature = "command-port")]
            command_port: port,
        });
        Ok(Rulecast { engine: engine.keeping(instance.clone()), instance })
    }

    fn layout(&self) -> Result<Layout, KeyError> {
        let mut layout = Layout::new(&self.app, self.env.as_deref())?;
        if let Some(template) = &self.template {
            layout = layout.with_template(template)?;
        }
        self.keys.iter().try_fold(layout, |layout, (kind, key)| layout.with_key(*kind, key))
    }
}

fn feeds(
    layout: &Layout,
    fallbacks: [Option<Result<Rules, Diagnostic>>; Kind::ALL.len()],
    applier: &Arc<Applier>,
) -> Result<Vec<Feed<Rules>>, SetupError> {
    let feed = |(kind, fallback): (Kind, Option<Result<Rules, Diagnostic>>)| {
        let applier = applier.clone();
        Ok(Feed {
            key: layout.key(kind).clone(),
            converter: Arc::new(kind),
            fallback: fallback
                .transpose()
                .map_err(|error| SetupError::Fallback(kind, error.into()))?,
            apply: Box::new(move |choice| {
                applier.apply(kind, choice);
                Ok(())
            }),
        })
    };
    Kind::ALL.into_iter().zip(fallbacks).map(feed).collect()
}
