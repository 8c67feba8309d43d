//! Standing beside a Java service: it enforces the rules, and the agent is its voice in the fleet.
//!
//! The rules in force become *documents* that Java reads to the same effect. Those go to files, and
//! through the *link* to the service's command port. The fleet is told only what has arrived.

mod calls;
mod document;
mod files;
mod link;
mod loaded;
mod port;
mod voice;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use enum_map::EnumMap;
use futures_util::FutureExt;
use rulecast::{
    Engine,
    internal::{Deputy, Speaker},
    rule::{Kind, Rules},
    status::{Channel, ClusterStatus, Status},
};
use rulecast_core::sync::until_closed;
use tokio::{
    runtime::Handle,
    sync::watch,
    task::spawn_blocking,
    time::{sleep, timeout},
};

pub use self::port::{BadAddress, JavaAddress};
use self::{
    document::{Document, Ingredients},
    files::Files,
    link::Link,
    port::Silence,
    voice::{Fault, Gravity, Voice},
};
use crate::AgentError;

/// How often a command port that is closed is tried again.
const KNOCK_EVERY: Duration = Duration::from_millis(100);
/// How long an agent that is stopping may take to put the stable rules back.
const PARTING_TIME: Duration = Duration::from_millis(1500);

type Documents = EnumMap<Kind, Option<Document>>;

/// A Java service, and the ways in which it gets its rules.
pub(crate) struct Service {
    files: Option<Files>,
    link: Option<Link>,
    has_tokens: bool,
    documents: Documents,
    supply: watch::Sender<Supplied>,
}

/// How far the service has been supplied with its rules.
#[derive(Clone)]
pub(crate) struct Supply(watch::Receiver<Supplied>);

#[derive(Default)]
struct Supplied {
    has_begun: bool,
    /// Why the service may be without rules.
    lack: Option<String>,
}

impl Supply {
    /// Waits until the files of the first load are there, or cannot be.
    pub async fn first_files(&mut self) {
        _ = self.0.wait_for(|supplied| supplied.has_begun).await;
    }

    pub fn lack(&self) -> Option<String> {
        self.0.borrow().lack.clone()
    }
}

impl Service {
    pub fn new(
        directory: Option<PathBuf>,
        address: Option<JavaAddress>,
        token_port: Option<SocketAddr>,
    ) -> Result<Self, AgentError> {
        let open = |directory: PathBuf| {
            Files::open(&directory).map_err(|cause| AgentError::Directory { directory, cause })
        };
        let files = directory.map(open).transpose()?;
        let lack = address.as_ref().map(|address| format!("{address} has not answered yet"));
        Ok(Self {
            supply: watch::Sender::new(Supplied { has_begun: files.is_none(), lack }),
            files,
            link: address.map(|address| Link::new(address, token_port)),
            has_tokens: token_port.is_some(),
            documents: Documents::default(),
        })
    }

    pub fn supply(&self) -> Supply {
        Supply(self.supply.subscribe())
    }

    /// What supplies the service and speaks for it, for as long as the instance runs.
    pub fn into_deputy(mut self) -> Deputy {
        Box::new(|speaker: Speaker, status| {
            let (engine, cluster) = (speaker.engine().clone(), speaker.cluster());
            let (voice, speaking) = Voice::new(speaker);
            let supplying = async move {
                let running = self.run(&engine, status.clone(), cluster.clone(), voice);
                until_closed(status.clone(), running).await;
                let (last, instances) = (status.borrow().clone(), cluster.borrow().instances);
                self.part(&engine, last, instances).await;
            };
            async move {
                // Files and large documents block, and reloads must not wait for them.
                let runtime = Handle::current();
                _ = tokio::join!(spawn_blocking(move || runtime.block_on(supplying)), speaking);
            }
            .boxed()
        })
    }

    async fn run(
        &mut self,
        engine: &Engine,
        mut changes: watch::Receiver<Status<Rules>>,
        mut cluster: watch::Receiver<ClusterStatus>,
        mut voice: Voice,
    ) {
        _ = changes.wait_for(Status::settled).await;
        loop {
            let status = changes.borrow_and_update().clone();
            let instances = cluster.borrow_and_update().instances;
            let pause = match self.deliver(engine, &status, instances).await {
                Ok(faults) => {
                    voice.confirm(status, faults);
                    calls::time_to_next_reading(engine)
                }
                Err(silence) => {
                    voice.lose(&silence);
                    KNOCK_EVERY
                }
            };
            tokio::select! {
                Ok(()) = changes.changed() => {}
                Ok(()) = cluster.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// A service that outlives its agent must not keep what nobody would end: a candidate, or a switch
    /// that is to expire.
    async fn part(&mut self, engine: &Engine, mut status: Status<Rules>, instances: u64) {
        let mut has_changed = false;
        for choice in status.keys.iter_mut().map(|key| &mut key.choice) {
            if choice.channel() == Channel::Candidate {
                (choice.running, has_changed) = (choice.stable.clone(), true);
            }
        }
        for switches in status.switches.iter_mut().map(|layer| &mut layer.in_force) {
            has_changed |= switches.extract_if(.., |one| one.switch.until.is_some()).count() > 0;
        }
        if has_changed {
            _ = timeout(PARTING_TIME, self.deliver(engine, &status, instances)).await;
        }
    }

    async fn deliver(
        &mut self,
        engine: &Engine,
        status: &Status<Rules>,
        instances: u64,
    ) -> Result<Vec<Fault>, Silence> {
        for (kind, document) in &mut self.documents {
            let ingredients = Ingredients::of(status, kind, instances);
            Document::renew(document, ingredients, engine, self.has_tokens);
        }
        let documents = &self.documents;
        let unwritten = self.files.as_mut().map_or_else(Vec::new, |files| files.write(documents));
        let Some(link) = &mut self.link else {
            let lack = unwritten.iter().find(|fault| fault.gravity == Gravity::Undelivered);
            let lack = lack.map(|fault| fault.reason.clone());
            self.supply.send_replace(Supplied { has_begun: true, lack });
            return Ok(unwritten);
        };
        self.supply.send_modify(|supplied| supplied.has_begun = true);
        let outcome = link.exchange(engine, documents).await;
        // A service that is only slow keeps its rules, and must not be taken out of rotation.
        self.supply.send_modify(|supplied| match &outcome {
            Ok(_) => supplied.lack = None,
            Err(Silence::Unanswered(_)) => {}
            Err(silence) => supplied.lack = Some(silence.to_string()),
        });
        // What was pushed has arrived, whatever became of its file.
        let unwritten = unwritten.into_iter().map(|fault| match fault.gravity {
            Gravity::Undelivered => Fault { gravity: Gravity::Refusal, ..fault },
            _ => fault,
        });
        Ok(outcome?.into_iter().chain(unwritten).collect())
    }
}
