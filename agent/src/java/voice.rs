//! Listing the service in its fleet: while it lives, and with what it has confirmed.

use std::time::{Duration, Instant};

use rulecast::{
    diff::Printable,
    internal::{Pulse, Speaker},
    rule::{Kind, Rules},
    status::{Channel, Refusal, Status},
};
use tokio::sync::{mpsc, watch};

use super::port::Silence;

/// For how long a service that does not answer stays listed. If its agent is stopped meanwhile, the
/// two are leaving together, and that is no crash.
const GRACE: Duration = Duration::from_secs(5);

/// Why the service does not have all the rules of one kind.
#[derive(Clone, PartialEq)]
pub(super) struct Fault {
    pub kind: Kind,
    pub reason: String,
    pub gravity: Gravity,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gravity {
    /// It amounts to a refusal of the document.
    Refusal,
    /// The same, and the service still has the rules that it had.
    Undelivered,
    /// A refusal only for a candidate, which could do harm unseen.
    UnfitForCandidates,
    /// It only needs attention.
    Notice,
}

pub(super) struct Voice {
    lives: mpsc::UnboundedSender<(watch::Receiver<Status<Rules>>, watch::Receiver<Pulse>)>,
    life: Option<Life>,
    faults: Vec<Fault>,
    silent_since: Option<Instant>,
    has_warned: bool,
}

/// One process of the service. Dropping this takes it out of the fleet.
struct Life {
    status: watch::Sender<Status<Rules>>,
    pulse: watch::Sender<Pulse>,
    /// Whether its port has been closed, so that whatever answers next is another process.
    has_ended: bool,
}

impl Voice {
    /// Gives too what does the listing. That ends after this is dropped.
    pub fn new(speaker: Speaker) -> (Self, impl Future<Output = ()>) {
        let (lives, mut to_list) = mpsc::unbounded_channel();
        let (life, faults, silent_since, has_warned) = Default::default();
        (Self { lives, life, faults, silent_since, has_warned }, async move {
            while let Some((status, pulse)) = to_list.recv().await {
                speaker.speak(status, pulse).await;
            }
        })
    }

    /// Tells the fleet that the service runs what `status` says, but for `faults`.
    pub fn confirm(&mut self, mut status: Status<Rules>, faults: Vec<Fault>) {
        for Fault { kind, reason, .. } in faults.iter().filter(|new| !self.faults.contains(new)) {
            tracing::warn!(%kind, "{}", Printable(reason));
        }
        (self.faults, self.silent_since, self.has_warned) = (faults, None, false);
        for fault in &self.faults {
            let told = self.life.as_ref().map(|life| life.status.borrow());
            fault.add_to(&mut status, told.as_deref());
        }
        self.bury_if(|life| life.has_ended);
        match &self.life {
            Some(life) => {
                life.pulse.send_replace(Pulse::Alive);
                life.status.send_replace(status);
            }
            None => {
                tracing::info!("listing the service in the fleet");
                let (status, pulse) =
                    (watch::Sender::new(status), watch::Sender::new(Pulse::Alive));
                _ = self.lives.send((status.subscribe(), pulse.subscribe()));
                self.life = Some(Life { status, pulse, has_ended: false });
            }
        }
    }

    /// Takes note that the service has not answered.
    pub fn lose(&mut self, silence: &Silence) {
        if let Some(life) = &mut self.life {
            life.pulse.send_replace(Pulse::Silent);
            life.has_ended |= !matches!(silence, Silence::Unanswered(_));
        }
        let is_gone = self.silent_since.get_or_insert_with(Instant::now).elapsed() > GRACE;
        self.bury_if(|_| is_gone);
        if is_gone && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("the fleet does not list this instance while {silence}");
        }
    }

    fn bury_if(&mut self, is_dead: impl FnOnce(&mut Life) -> bool) {
        if let Some(life) = self.life.take_if(is_dead) {
            life.pulse.send_replace(Pulse::Dead);
        }
    }
}

impl Fault {
    /// The service has one document for a kind, so each layer that has a part in that is told.
    fn add_to(&self, status: &mut Status<Rules>, told: Option<&Status<Rules>>) {
        let keys = status.keys.iter_mut();
        let of_kind =
            keys.filter(|key| key.document.as_ref().is_some_and(|its| its.kind == self.kind));
        for (rank, key) in of_kind.enumerate() {
            let running = key.choice.running.as_ref();
            if rank == 0 || running.is_some() {
                let refused = running.filter(|running| match self.gravity {
                    Gravity::Refusal | Gravity::Undelivered => true,
                    Gravity::UnfitForCandidates => running.channel == Channel::Candidate,
                    Gravity::Notice => false,
                });
                let digest = refused.and_then(|running| running.digest);
                let reason = self.reason.clone();
                key.refusals.push(Refusal { key: key.key.clone(), digest, reason });
            }
            if self.gravity == Gravity::Undelivered {
                let before = told.and_then(|told| told.keys.iter().find(|its| its.key == key.key));
                key.choice.running = before.and_then(|before| before.choice.running.clone());
            }
        }
        let told = told.filter(|_| self.gravity == Gravity::Undelivered);
        for (new, old) in status.switches.iter_mut().zip(told.iter().flat_map(|it| &it.switches)) {
            if new.in_force != old.in_force {
                let (key, reason) = (new.key.clone(), self.reason.clone());
                let refusal = Some(Refusal { key, digest: new.digest, reason });
                *new = old.clone();
                new.refusal = refusal;
            }
        }
    }
}
