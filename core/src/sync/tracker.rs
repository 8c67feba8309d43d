//! Decides what to run from what was read. It does no I/O and has no clock.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use rulecast_base::{Converter, Digest, text::decode};

use super::{Choice, Refusal, Running, Trial, peers::Enforced};
use crate::{
    fleet::{Channel, Identity, Provenance},
    history::Entry,
    key::Key,
    rollout::{Rollout, State},
    snapshot::{SavedDocument, Snapshot},
    store::{StoreError, Stored},
};

/// How long a canary keeps a promoted candidate while its reads of the stable key lag.
const HOLD_LIMIT: Duration = Duration::from_secs(30);
/// How long a lower sequence number must persist to be a restored backup and not a stale read.
const LOWER_SEQUENCE_WAIT: Duration = Duration::from_secs(10);
/// How long a rollout must stay missing to be deleted, and not yet unknown to a lagging server.
const DELETION_WAIT: Duration = Duration::from_secs(2);
/// How long a text that may be the first part of a longer one must stay as it is.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// How often both keys are read while time has yet to tell.
const WAITING_POLL: Duration = Duration::from_secs(1);

/// The order of a version from the history. Nothing tells whether the key was edited after a rollout
/// began, so such a version counts as later than every rollout, and joins none.
const RECOVERED: u64 = u64::MAX;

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
    /// A valid document that is yet to stay for [`QUIET_TIME`], and when it will have.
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

    /// Takes a reading of the stable key, made at `millis` since 1970.
    pub fn observe_stable(&mut self, reading: &Reading, now: Duration, millis: u64) {
        let (unfinished, last_refusal) = (self.unfinished.take(), self.stable_refusal.take());
        self.missing = matches!(reading, Ok(None));
        self.lost = self.missing;
        let stored = match reading {
            Ok(Some(stored)) => stored,
            Ok(None) => return,
            Err(error) => {
                self.lost = !matches!(error, StoreError::Forbidden(_));
                return self.stable_refusal = Some(self.refusal(None, error));
            }
        };
        let (digest, order) = (Digest::of(&stored.bytes), stored.version.order());
        let is_this = |stable: &Stable<T>| stable.document.digest == digest;
        let read = if let Some(same) = self.stable.take_if(|stable| is_this(stable)) {
            Ok((same, now))
        } else if let Some(waiting) = unfinished.filter(|(stable, _)| is_this(stable)) {
            Ok(waiting)
        } else if let Some(refusal) = last_refusal.filter(|refusal| refusal.digest == Some(digest))
        {
            Err(refusal)
        } else {
            let opened = self.open_bytes(&stored.bytes, digest, Provenance::Center);
            opened.map(|new| {
                let wait = if self.may_be_unfinished(&new) { QUIET_TIME } else { Duration::ZERO };
                (new, now + wait)
            })
        };
        match read {
            Ok((stable, due)) if now < due => self.unfinished = Some((stable, due)),
            Ok((mut stable, _)) => {
                (stable.document.order, stable.running.from) = (order, Provenance::Center);
                self.note_supersession_by(&stable.document);
                (self.stable, self.seen_at, self.lacks) = (Some(stable), millis, None);
            }
            Err(refusal) => (self.stable_refusal, self.lost) = (Some(refusal), true),
        }
    }

    fn may_be_unfinished(&self, new: &Stable<T>) -> bool {
        let watched = self.stable.as_ref().filter(|old| old.running.from == Provenance::Center);
        watched.filter(|_| self.shows_partial_writes).is_some_and(|old| {
            self.converter.may_be_unfinished(
                &new.document.text,
                &new.running.value,
                &old.running.value,
            )
        })
    }

    fn note_supersession_by(&mut self, new: &SavedDocument) {
        let read = self.stable.as_ref().filter(|old| old.running.from == Provenance::Center);
        let old = read.map(|old| old.document.digest);
        let Some(known) = &mut self.rollout else { return };
        let Rollout { base, since, .. } = *known.document;
        let is_stale_read = new.order.zip(since).is_some_and(|(order, since)| order < since);
        known.superseded |=
            old.is_some() && old == base && Some(new.digest) != base && !is_stale_read;
    }

    /// Whether this version of the history is later than the one in force. Clocks decide only where
    /// the store's order of writes is not known.
    pub fn predates(&self, entry: &Entry) -> bool {
        let Some(Stable { document, .. }) = &self.stable else { return true };
        let orders = document.order.filter(|&own| own != RECOVERED).zip(entry.order);
        entry.digest != Some(document.digest)
            && orders.map_or(self.seen_at < entry.millis(), |(own, its)| own < its)
    }

    /// Takes a version from the history, if it is valid.
    pub fn recover(&mut self, bytes: &[u8], digest: Digest, millis: u64) -> bool {
        let Ok(mut stable) = self.open_bytes(bytes, digest, Provenance::History) else {
            return false;
        };
        stable.document.order = Some(RECOVERED);
        (self.stable, self.seen_at) = (Some(stable), millis);
        true
    }

    /// Whether to look at what the other instances enforce: for the first time, or `again`.
    pub fn wants_peers(&self, again: bool) -> bool {
        self.is_guessing() && (again || self.lacks.is_none())
    }

    pub fn observe_peers(&mut self, peers: &Enforced) {
        self.lacks = Some(match &self.stable {
            Some(own) => peers.outdates(&own.document.digest.short(), own.running.from),
            // The canaries of a key's first rules have nothing that this instance lacks.
            None => peers.has_stable() || peers.any && self.rollout_under_way().is_none(),
        });
    }

    pub fn knows_it_is_behind(&self) -> bool {
        self.lacks == Some(true)
    }

    /// Whether the key is lost, and this run has never read a valid document from it.
    fn is_guessing(&self) -> bool {
        self.lost
            && self.stable.as_ref().is_none_or(|stable| stable.running.from != Provenance::Center)
    }

    /// Whether other instances may enforce a document that this one cannot get.
    pub fn is_behind(&self) -> bool {
        self.is_guessing() && self.lacks.unwrap_or(self.stable.is_none() && self.missing)
    }

    /// Takes a reading of the rollout key.
    pub fn observe_rollout(&mut self, reading: &Reading, now: Duration) {
        let lower_since = self.lower_sequence_since.take().unwrap_or(now);
        let refusal = |digest, reason| Refusal { key: self.key.rollout(), digest, reason };
        let decoded = match reading {
            Ok(None) => Ok(None),
            Ok(Some(stored)) => Rollout::read(stored).map(Some).map_err(|error| {
                refusal(Some(Digest::of(&stored.bytes)), format!("the rollout is ignored: {error}"))
            }),
            Err(error) => Err(refusal(None, error.to_string())),
        };
        self.rollout_refusal = None;
        match decoded {
            Err(refusal) => self.rollout_refusal = Some(refusal),
            Ok(None) if self.rollout.is_some() && now < lower_since + DELETION_WAIT => {
                self.lower_sequence_since = Some(lower_since);
            }
            Ok(None) => self.rollout = None,
            Ok(Some(rollout))
                if self.sequence().is_some_and(|known| rollout.sequence < known)
                    && now < lower_since + LOWER_SEQUENCE_WAIT =>
            {
                self.lower_sequence_since = Some(lower_since);
            }
            Ok(Some(rollout)) => _ = self.accept_rollout(Arc::new(rollout), Provenance::Center),
        }
    }

    fn accept_rollout(&mut self, document: Arc<Rollout>, from: Provenance) -> &mut KnownRollout<T> {
        let last = self.rollout.take();
        let superseded =
            last.as_ref().is_some_and(|last| last.superseded && last.document.id == document.id);
        let candidate = document.is_open().then(|| {
            let digest = Digest::of(&document.candidate);
            match last.and_then(|last| last.candidate) {
                Some(Ok(same)) if same.digest == Some(digest) => Ok(Running { from, ..same }),
                _ => (self.convert(&document.candidate, digest, Channel::Candidate, from))
                    .map_err(|refusal| Refusal { key: self.key.rollout(), ..refusal }),
            }
        });
        self.rollout.insert(KnownRollout { document, candidate, superseded })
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
            choice.trial = Some(Trial {
                stable: stable.map(|running| running.value.clone()),
                candidate: candidate.value.clone(),
                shadowed: selected && rollout.shadow,
            });
            if selected && !rollout.shadow {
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
