//! Decides what to run from what was read. No I/O and no clock, so that it can be simulated.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use rulecast_base::{Converter, Digest, text::decode};

use super::{
    Channel, Choice, Provenance, Refusal, Running, Snapshot, Trial, snapshot::SavedDocument,
};
use crate::{
    fleet::Identity,
    key::Key,
    rollout::{Rollout, State},
    versioned,
};

/// How long a canary keeps a promoted candidate while its reads of the stable key lag.
pub const HOLD_LIMIT: Duration = Duration::from_secs(30);
/// How long a lower sequence number must persist to be a restored backup and not a stale read.
pub const LOWER_SEQUENCE_WAIT: Duration = Duration::from_secs(10);
/// How long a rollout must stay missing to be deleted, and not yet unknown to a lagging server.
const DELETION_WAIT: Duration = Duration::from_secs(2);

/// One instance's view of one key and its rollout. Times are durations since any fixed instant.
pub struct Tracker<T> {
    key: Key,
    converter: Arc<dyn Converter<str, T>>,
    identity: Option<Identity>,
    fallback: Option<Running<T>>,
    stable: Option<(SavedDocument, Running<T>)>,
    missing: bool,
    stable_refusal: Option<Refusal>,
    rollout: Option<KnownRollout<T>>,
    rollout_refusal: Option<Refusal>,
    lower_sequence_since: Option<Duration>,
    canary: Option<Canary<T>>,
}

struct KnownRollout<T> {
    document: Arc<Rollout>,
    /// Read only while the rollout is open.
    candidate: Option<Result<Running<T>, Refusal>>,
}

/// The candidate in force, kept so that it can outlast its rollout document.
struct Canary<T> {
    base: Option<Digest>,
    running: Running<T>,
    holding_since: Option<Duration>,
}

impl<T: 'static> Tracker<T> {
    /// A tracker that has read nothing yet.
    pub fn new(
        key: Key,
        converter: Arc<dyn Converter<str, T>>,
        identity: Option<Identity>,
        fallback: Option<T>,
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
            fallback,
            stable: None,
            missing: false,
            stable_refusal: None,
            rollout: None,
            rollout_refusal: None,
            lower_sequence_since: None,
            canary: None,
        }
    }

    /// Starts from an earlier run's snapshot.
    pub fn restore(&mut self, snapshot: Snapshot) {
        match snapshot.stable {
            Some(document) => self.accept_stable(document, Provenance::Snapshot),
            None => self.missing = true,
        }
        if let Some(rollout) = snapshot.rollout {
            self.accept_rollout(rollout, Provenance::Snapshot);
        }
        self.choose(Duration::ZERO);
    }

    /// What to keep for the next run, once there is anything good to keep.
    pub fn snapshot(&self) -> Option<Snapshot> {
        (self.stable.is_some() || self.missing).then(|| Snapshot {
            stable: self.stable.as_ref().map(|(document, _)| document.clone()),
            rollout: self.rollout.as_ref().map(|known| known.document.clone()),
        })
    }

    /// Takes what the stable key holds, or why it could not be read.
    pub fn observe_stable(&mut self, read: Result<Option<&[u8]>, String>) {
        self.missing = matches!(read, Ok(None));
        self.stable_refusal = None;
        let refusal = |digest, reason| Some(Refusal { key: self.key.clone(), digest, reason });
        match read {
            Err(reason) => self.stable_refusal = refusal(None, reason),
            Ok(None) => {}
            Ok(Some(bytes)) => {
                let digest = Digest::of(bytes);
                match (&mut self.stable, decode(bytes)) {
                    (Some((known, running)), _) if known.digest == digest => {
                        running.from = Provenance::Center;
                    }
                    (_, Err(error)) => {
                        self.stable_refusal = refusal(Some(digest), error.to_string())
                    }
                    (_, Ok(text)) => {
                        self.accept_stable(
                            SavedDocument { digest, text: text.into() },
                            Provenance::Center,
                        );
                    }
                }
            }
        }
    }

    /// Takes what the rollout key holds, or why it could not be read.
    pub fn observe_rollout(&mut self, read: Result<Option<&[u8]>, String>, now: Duration) {
        let lower_since = self.lower_sequence_since.take().unwrap_or(now);
        let digest = read.as_ref().ok().and_then(|bytes| bytes.map(Digest::of));
        let decoded = read.and_then(|bytes| {
            let rollout = bytes.map(versioned::decode::<Rollout>).transpose();
            rollout.map_err(|error| format!("the rollout is ignored: {error}"))
        });
        self.rollout_refusal = None;
        match decoded {
            Err(reason) => {
                self.rollout_refusal = Some(Refusal { key: self.key.rollout(), digest, reason });
            }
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
            Ok(Some(rollout)) => self.accept_rollout(Arc::new(rollout), Provenance::Center),
        }
    }

    fn accept_stable(&mut self, document: SavedDocument, from: Provenance) {
        match self.convert(&document.text, document.digest, Channel::Stable, from) {
            Ok(running) => self.stable = Some((document, running)),
            Err(refusal) => self.stable_refusal = Some(refusal),
        }
    }

    fn accept_rollout(&mut self, document: Arc<Rollout>, from: Provenance) {
        let candidate = document.is_open().then(|| {
            let digest = Digest::of(&document.candidate);
            match self.rollout.take().and_then(|known| known.candidate) {
                Some(Ok(same)) if same.digest == Some(digest) => Ok(Running { from, ..same }),
                _ => self.convert(&document.candidate, digest, Channel::Candidate, from),
            }
        });
        self.rollout = Some(KnownRollout { document, candidate });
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
        let parsed = parsed.map_err(|error| Refusal {
            key: if channel == Channel::Stable { self.key.clone() } else { self.key.rollout() },
            digest: Some(digest),
            reason: error.to_string(),
        })?;
        let (value, warnings) = (Arc::new(parsed.value), parsed.warnings.into());
        Ok(Running { value, digest: Some(digest), channel, from, warnings })
    }

    /// What to run now.
    pub fn choose(&mut self, now: Duration) -> Choice<T> {
        let stable = self.stable.as_ref().map(|(_, running)| running).or(self.fallback.as_ref());
        let mut choice =
            Choice { running: stable.cloned(), trial: None, sequence: self.sequence() };
        let previous = self.canary.take();

        if let Some((rollout, Ok(candidate))) = self.rollout_under_way() {
            let selected = self.is_selected(rollout);
            choice.trial = Some(Trial {
                stable: stable.map(|running| running.value.clone()),
                candidate: candidate.value.clone(),
                shadowed: selected && rollout.shadow,
            });
            if selected && !rollout.shadow {
                let running = candidate.clone();
                self.canary = Some(Canary { base: rollout.base, running, holding_since: None });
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
    fn rollout_under_way(&self) -> Option<(&Rollout, &Result<Running<T>, Refusal>)> {
        let known = self.rollout.as_ref().filter(|known| known.document.base == self.base())?;
        Some((&known.document, known.candidate.as_ref()?))
    }

    /// Whether the candidate has become the stable document, though reads of that do not show it.
    fn was_promoted(&self, canary: &Canary<T>) -> bool {
        let candidate = canary.running.digest;
        canary.base == self.base()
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
        self.stable.as_ref().map(|(document, _)| document.digest)
    }

    fn sequence(&self) -> Option<u64> {
        self.rollout.as_ref().map(|known| known.document.sequence)
    }

    /// Whether a change of the stable key can be judged only together with a fresh rollout.
    pub fn needs_rollout(&self) -> bool {
        self.rollout.as_ref().is_some_and(|known| known.document.is_open()) || self.is_waiting()
    }

    /// Whether time alone can change the choice, so that both keys should be read again soon.
    pub fn is_waiting(&self) -> bool {
        self.lower_sequence_since.is_some()
            || self.canary.as_ref().is_some_and(|canary| canary.holding_since.is_some())
    }

    /// Whether the stable key did not exist when it was last read.
    pub fn is_missing(&self) -> bool {
        self.missing
    }

    /// The documents meant for this instance that it does not run, the candidate first.
    pub fn refusals(&self) -> Vec<Refusal> {
        let own = self.rollout_under_way().filter(|(rollout, _)| self.is_selected(rollout));
        let candidate = own.and_then(|(_, candidate)| candidate.as_ref().err());
        let all = [candidate, self.stable_refusal.as_ref(), self.rollout_refusal.as_ref()];
        all.into_iter().flatten().cloned().collect()
    }
}
