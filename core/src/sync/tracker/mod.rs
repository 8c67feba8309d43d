//! Decides what to run from what was read. It does no I/O and has no clock.

mod loss;
mod rollout;
mod stable;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use rulecast_base::{Converter, Digest, text::decode};

use super::{Choice, Refusal, Running, Trial};
use crate::{
    fleet::{Channel, Identity, Provenance},
    key::Key,
    rollout::{Rollout, State},
    snapshot::{SavedDocument, Snapshot},
    store::{StoreError, Stored},
};

/// How long a canary keeps a promoted candidate while its reads of the stable key lag.
const HOLD_LIMIT: Duration = Duration::from_secs(30);
/// How often both keys are read while time has yet to tell.
const WAITING_POLL: Duration = Duration::from_secs(1);

/// What a key held, or why a store that answers would not give it.
pub(super) type Reading = Result<Option<Stored>, StoreError>;

/// One instance's view of one key and its rollout. `now` is the time since any fixed instant.
pub(super) struct Tracker<T> {
    key: Key,
    converter: Arc<dyn Converter<str, T>>,
    identity: Option<Identity>,
    shows_partial_writes: bool,
    fallback: Option<Running<T>>,

    stable: Option<Stable<T>>,
    /// When the key was last known to hold `stable`, in ms since 1970.
    seen_at: u64,
    /// A valid document that is yet to stay for a quiet time, and when it will have.
    unfinished: Option<(Stable<T>, Duration)>,
    missing: bool,
    /// Whether the key was deleted or broken when it was last read.
    lost: bool,
    stable_refusal: Option<Refusal>,
    /// Whether other instances were found to enforce what this one lacks, once it has looked.
    lacks: Option<bool>,

    rollout: Option<KnownRollout<T>>,
    rollout_refusal: Option<Refusal>,
    lower_sequence_since: Option<Duration>,
    canary: Option<Canary<T>>,
    /// The id of the rollout whose guard has been heard lately.
    heard: Option<String>,
}

struct Stable<T> {
    document: SavedDocument,
    running: Running<T>,
}

type Candidate<T> = Result<Running<T>, Refusal>;

struct KnownRollout<T> {
    document: Arc<Rollout>,
    /// Read only while the rollout is open.
    candidate: Option<Candidate<T>>,
    /// Whether the key has been seen to leave its base. This is all that a store without an order
    /// of writes has to tell by when the base comes back.
    superseded: bool,
}

/// The candidate in force, kept so that it can outlast its rollout document.
struct Canary<T> {
    rollout: Arc<Rollout>,
    running: Running<T>,
    holding_since: Option<Duration>,
}

impl<T: 'static> Tracker<T> {
    pub fn new(
        key: Key,
        converter: Arc<dyn Converter<str, T>>,
        identity: Option<Identity>,
        fallback: Option<T>,
        shows_partial_writes: bool,
    ) -> Self {
        let fallback = fallback.map(|value| Running {
            value: Arc::new(value),
            digest: None,
            channel: Channel::Stable,
            from: Provenance::Fallback,
            warnings: Arc::default(),
        });
        Self {
            key,
            converter,
            identity,
            shows_partial_writes,
            fallback,
            stable: None,
            seen_at: 0,
            unfinished: None,
            missing: false,
            lost: false,
            stable_refusal: None,
            lacks: None,
            rollout: None,
            rollout_refusal: None,
            lower_sequence_since: None,
            canary: None,
            heard: None,
        }
    }

    /// Starts from an earlier run's snapshot.
    pub fn restore(&mut self, snapshot: Snapshot) {
        match snapshot.stable.map(|document| self.open(document, Provenance::Snapshot)) {
            Some(Ok(stable)) => (self.stable, self.seen_at) = (Some(stable), snapshot.seen_at),
            Some(Err(refusal)) => self.stable_refusal = Some(refusal),
            None => self.missing = true,
        }
        if let Some(rollout) = snapshot.rollout {
            self.accept_rollout(rollout, Provenance::Snapshot).superseded = snapshot.superseded;
        }
        self.choose(Duration::ZERO);
    }

    /// What to keep for the next run, once there is anything good to keep.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let rollout = self.rollout.as_ref();
        (self.stable.is_some() || self.missing && !self.is_behind()).then(|| Snapshot {
            source: None,
            seen_at: self.seen_at,
            stable: self.stable.as_ref().map(|stable| stable.document.clone()),
            rollout: rollout.map(|known| known.document.clone()),
            candidate: rollout.map(|known| Digest::of(&known.document.candidate)),
            superseded: rollout.is_some_and(|known| known.superseded),
        })
    }

    fn open_bytes(
        &self,
        bytes: &[u8],
        digest: Digest,
        from: Provenance,
    ) -> Result<Stable<T>, Refusal> {
        let text = decode(bytes).map_err(|error| self.refusal(Some(digest), error))?.into();
        self.open(SavedDocument { digest, text, order: None }, from)
    }

    fn open(&self, document: SavedDocument, from: Provenance) -> Result<Stable<T>, Refusal> {
        let running = self.convert(&document.text, document.digest, Channel::Stable, from)?;
        Ok(Stable { document, running })
    }

    fn convert(
        &self,
        text: &str,
        digest: Digest,
        channel: Channel,
        from: Provenance,
    ) -> Result<Running<T>, Refusal> {
        let converted =
            catch_unwind(AssertUnwindSafe(|| self.converter.convert_with_warnings(text)));
        let parsed = converted.unwrap_or_else(|_| Err("the converter panicked".into()));
        let parsed = parsed.map_err(|error| self.refusal(Some(digest), error))?;
        let (value, warnings) = (Arc::new(parsed.value), parsed.warnings.into());
        Ok(Running { value, digest: Some(digest), channel, from, warnings })
    }

    fn refusal(&self, digest: Option<Digest>, reason: impl ToString) -> Refusal {
        Refusal { key: self.key.clone(), digest, reason: reason.to_string() }
    }

    /// What to run now.
    pub fn choose(&mut self, now: Duration) -> Choice<T> {
        let stable = self.stable.as_ref().map(|stable| &stable.running).or(self.fallback.as_ref());
        let mut choice = Choice {
            running: stable.cloned(),
            stable: stable.cloned(),
            trial: None,
            sequence: self.sequence(),
        };
        let previous = self.canary.take();
        if let Some((rollout, Ok(candidate))) = self.rollout_under_way() {
            let selected = self.is_selected(rollout);
            let is_in =
                selected && (!rollout.is_guarded() || self.heard.as_ref() == Some(&rollout.id));
            choice.trial = Some(Trial {
                rollout: rollout.clone(),
                stable: stable.map(|running| running.value.clone()),
                candidate: candidate.value.clone(),
                selected,
                shadowed: is_in && rollout.shadow,
            });
            if is_in && !rollout.shadow {
                let (rollout, running) = (rollout.clone(), candidate.clone());
                self.canary = Some(Canary { rollout, running, holding_since: None });
            }
        } else if let Some(mut canary) = previous.filter(|canary| self.was_promoted(canary))
            && now < *canary.holding_since.get_or_insert(now) + HOLD_LIMIT
        {
            self.canary = Some(canary);
        }
        if let Some(canary) = &self.canary {
            choice.running = Some(canary.running.clone());
        }
        choice
    }

    /// The open rollout and its candidate, unless an edit of the stable key has superseded it.
    fn rollout_under_way(&self) -> Option<(&Arc<Rollout>, &Candidate<T>)> {
        let known = self
            .rollout
            .as_ref()
            .filter(|known| !known.superseded && self.is_at_base_of(&known.document))?;
        Some((&known.document, known.candidate.as_ref()?))
    }

    /// Whether the stable document is still the very write that `rollout` began on.
    fn is_at_base_of(&self, rollout: &Rollout) -> bool {
        let order = self.stable.as_ref().and_then(|stable| stable.document.order);
        rollout.base == self.base() && !rollout.began_before(order)
    }

    /// Whether the candidate has become the stable document, though reads of that do not show it.
    fn was_promoted(&self, canary: &Canary<T>) -> bool {
        let candidate = canary.running.digest;
        self.is_at_base_of(&canary.rollout)
            && self.rollout.as_ref().is_some_and(|KnownRollout { document, .. }| {
                document.base == candidate
                    || document.state == State::Promoted
                        && Some(Digest::of(&document.candidate)) == candidate
            })
    }

    fn is_selected(&self, rollout: &Rollout) -> bool {
        self.identity.as_ref().is_some_and(|identity| rollout.selects(identity))
    }

    fn base(&self) -> Option<Digest> {
        self.stable.as_ref().map(|stable| stable.document.digest)
    }

    fn sequence(&self) -> Option<u64> {
        self.rollout.as_ref().map(|known| known.document.sequence)
    }

    pub fn takes_rollouts(&self) -> bool {
        self.identity.is_some()
    }

    /// Whether a change of the stable key can be judged only together with a fresh rollout.
    pub fn needs_rollout(&self) -> bool {
        self.rollout.as_ref().is_some_and(|known| known.document.is_open()) || self.is_waiting()
    }

    /// Whether time alone can change the choice.
    pub fn is_waiting(&self) -> bool {
        self.lower_sequence_since.is_some()
            || self.canary.as_ref().is_some_and(|canary| canary.holding_since.is_some())
    }

    /// How soon both keys should be read again, if they must be.
    pub fn patience(&self, now: Duration) -> Option<Duration> {
        // Once it is due, only a read that failed can have left it waiting.
        let quiet =
            self.unfinished.as_ref().map(|(_, due)| due.checked_sub(now).unwrap_or(WAITING_POLL));
        quiet.or(self.is_waiting().then_some(WAITING_POLL))
    }

    pub fn is_missing(&self) -> bool {
        self.missing
    }

    pub fn has_lost_its_key(&self) -> bool {
        self.lost
    }

    /// The documents meant for this instance that it does not run, the candidate first.
    pub fn refusals(&self) -> Vec<Refusal> {
        let own = self.rollout_under_way().filter(|(rollout, _)| self.is_selected(rollout));
        let candidate = own.and_then(|(_, candidate)| candidate.as_ref().err());
        let all = [candidate, self.stable_refusal.as_ref(), self.rollout_refusal.as_ref()];
        all.into_iter().flatten().cloned().collect()
    }
}
