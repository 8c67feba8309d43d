//! Keeping a service's rules what they should be, through its command port.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::{Duration, Instant},
};

use enum_map::EnumMap;
use rulecast::{Engine, rule::Kind, status::Digest};
use serde_json::json;

use super::{
    Documents,
    calls::Readings,
    document::Document,
    loaded,
    port::{JavaAddress, Port, Reply, Silence},
    voice::{Fault, Gravity},
};

/// How long Java waits for a token, in ms. The agent itself may wait for its backend for 20.
const TOKEN_TIMEOUT: u64 = 40;
/// Rules that are found changed twice within this time have a rival.
const RIVALRY: Duration = Duration::from_secs(60);
/// How often a document is given again before a difference is taken for the service's own doing.
const RETRIES: usize = 2;

pub(super) struct Link {
    port: Port,
    token_port: Option<SocketAddr>,
    readings: Readings,
    /// What is known of the service's process. Whatever hints at another one starts it over.
    known: Known,
    /// How many times the rules of some kind have been read back.
    audits: usize,
    /// The last two times that they had been changed.
    changes_found: [Option<Instant>; 2],
}

#[derive(Default)]
struct Known {
    is_sentinel: bool,
    /// Whether it is set up to ask for tokens, once that has been tried.
    asks_for_tokens: Option<bool>,
    kinds: EnumMap<Kind, Option<Given>>,
}

/// A document that the service was given, and what it made of that.
struct Given {
    document: Digest,
    listing: Digest,
    fault: Option<String>,
    /// Whether the fault is that it took the document, but lists other rules.
    differs: bool,
}

impl Link {
    pub fn new(address: JavaAddress, token_port: Option<SocketAddr>) -> Self {
        let (readings, known, audits, changes_found) = Default::default();
        Self { port: Port::new(address), token_port, readings, known, audits, changes_found }
    }

    /// Gives the service whatever it lacks and, once a second, takes its calls.
    pub async fn exchange(
        &mut self,
        engine: &Engine,
        documents: &Documents,
    ) -> Result<Vec<Fault>, Silence> {
        // A kind that has no document anywhere is left to the rules that the service loads itself.
        let managed: Vec<_> = (documents.iter())
            .filter_map(|(kind, document)| Some((kind, document.as_ref()?)))
            .filter(|(_, document)| document.is_managed)
            .collect();
        let exchange = async {
            self.catch_up(engine, &managed).await?;
            if self.readings.is_due(engine) {
                self.audit(&managed).await?;
                self.catch_up(engine, &managed).await?;
                self.readings.take(&self.port, engine).await?;
            }
            Ok(())
        };
        if let Err(silence) = exchange.await {
            (self.known, self.readings) = Default::default();
            return Err(silence);
        }
        Ok(managed.iter().filter_map(|&(kind, document)| self.fault(kind, document)).collect())
    }

    async fn catch_up(
        &mut self,
        engine: &Engine,
        managed: &[(Kind, &Document)],
    ) -> Result<(), Silence> {
        if !self.known.is_sentinel {
            self.port.identify().await?;
            self.known.is_sentinel = true;
        }
        if let (None, Some(token_port)) = (self.known.asks_for_tokens, self.token_port) {
            self.known.asks_for_tokens = Some(self.make_client_of(token_port).await?);
        }
        for &(kind, document) in managed {
            if self.known.kinds[kind].as_ref().is_none_or(|had| had.document != document.digest) {
                self.known.kinds[kind] = Some(self.give(kind, document).await?);
                self.readings.note_change(engine);
            }
        }
        Ok(())
    }

    /// Someone may change the rules before they are read back, so a difference must recur to count.
    async fn give(&mut self, kind: Kind, document: &Document) -> Result<Given, Silence> {
        let (mut given, mut setbacks) = (self.give_once(kind, document).await?, 0);
        while given.differs && setbacks < RETRIES {
            (given, setbacks) = (self.give_once(kind, document).await?, setbacks + 1);
        }
        if given.fault.is_none() {
            (0..setbacks).for_each(|_| self.note_foreign_change());
        }
        Ok(given)
    }

    async fn give_once(&self, kind: Kind, document: &Document) -> Result<Given, Silence> {
        let taken = self.port.set_rules(kind, &document.text).await?;
        let listing = self.port.rules(kind, document.text.len()).await?;
        let answer = taken.as_ref().and(listing.as_ref());
        let fault = match answer {
            Ok(listing) => loaded::difference(&document.text, listing),
            Err(_) if document.is_empty => None,
            Err(words) if words.starts_with("Unknown command") => {
                Some(format!("the service lacks Sentinel's module for {kind} rules"))
            }
            Err(words) => Some(format!("the service turned the rules down: {words:.200}")),
        };
        let differs = answer.is_ok() && fault.is_some();
        Ok(Given { document: document.digest, listing: digest_of(&listing), fault, differs })
    }

    fn note_foreign_change(&mut self) {
        self.changes_found = [self.changes_found[1], Some(Instant::now())];
    }

    /// Reads back the next kind. Someone may have changed it, or the service may have restarted.
    async fn audit(&mut self, managed: &[(Kind, &Document)]) -> Result<(), Silence> {
        self.audits += 1;
        let Some(&(kind, document)) = managed.get(self.audits % managed.len().max(1)) else {
            return Ok(());
        };
        let listing = self.port.rules(kind, document.text.len()).await?;
        let Some(given) = &mut self.known.kinds[kind] else { return Ok(()) };
        let digest = digest_of(&listing);
        if std::mem::replace(&mut given.listing, digest) != digest
            && !listing.is_ok_and(|listing| loaded::difference(&document.text, &listing).is_none())
        {
            tracing::warn!(%kind, "the service has other rules than it was given; giving them again");
            self.known = Known::default();
            self.note_foreign_change();
        }
        Ok(())
    }

    /// Has the service ask the agent for tokens, and tells whether it can.
    async fn make_client_of(&self, token_port: SocketAddr) -> Result<bool, Silence> {
        let host = match token_port.ip() {
            ip if ip == Ipv4Addr::UNSPECIFIED => Ipv4Addr::LOCALHOST.into(),
            ip if ip == Ipv6Addr::UNSPECIFIED => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let server = json!({
            "serverHost": host, "serverPort": token_port.port(), "requestTimeout": TOKEN_TIMEOUT,
        });
        let named = self.port.post("cluster/client/modifyConfig", &server.to_string()).await?;
        Ok(named.is_ok() && self.port.get("setClusterMode?mode=0").await?.is_ok())
    }

    fn fault(&self, kind: Kind, document: &Document) -> Option<Fault> {
        let (reason, gravity) = match &self.known.kinds[kind].as_ref()?.fault {
            _ if self.changes_found[0].is_some_and(|at| at.elapsed() < RIVALRY) => (
                "something else keeps changing the service's rules: another agent, a data source of \
                 its own, or a Dashboard",
                Gravity::UnfitForCandidates,
            ),
            Some(reason) => (&**reason, Gravity::Refusal),
            None if self.readings.are_lost() => (
                "the service has calls, but reports none; can it write to csp.sentinel.log.dir?",
                Gravity::UnfitForCandidates,
            ),
            None if document.needs_tokens && self.known.asks_for_tokens == Some(false) => (
                "the service lacks sentinel-cluster-client-default, so it cannot ask for tokens",
                Gravity::Notice,
            ),
            None => return None,
        };
        Some(Fault { kind, reason: reason.into(), gravity })
    }
}

fn digest_of(reply: &Reply) -> Digest {
    let (Ok(text) | Err(text)) = reply;
    Digest::of(text)
}
