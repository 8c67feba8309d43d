//! Bringing the index of a history up to date, and keeping it within bounds. No I/O.

use rulecast_base::Digest;
use rulecast_core::{
    history::{Cause, History, IndexEntry, Step, TextSlot},
    rollout::{Rollout, State},
    store::Version,
};

use crate::document::Hashed;

/// How many versions are kept, each in a slot of its own, and how many steps of rollouts.
const KEPT: u8 = 100;
/// How many of the latest texts are kept whatever their size.
const ALWAYS_KEPT: usize = 3;
/// How many writers' announcements are kept at once.
const MAX_ANNOUNCED: usize = 8;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Index {
    pub history: History,
}

impl Index {
    /// The entry of the value that the key was last known to hold.
    pub fn current(&self) -> Option<&IndexEntry> {
        self.history.versions().next()
    }

    fn next_number(&self) -> u64 {
        self.history.entries.last().map_or(1, |last| last.number.saturating_add(1))
    }

    /// Takes the next slot of the ring from whichever entry had it.
    fn take_slot(&mut self, size: usize) -> TextSlot {
        let entries = &mut self.history.entries;
        let last = entries.iter().rev().find_map(|entry| entry.slot);
        let number = last.map_or(0, |last| last.number.wrapping_add(1) % KEPT);
        entries.iter_mut().for_each(|entry| _ = entry.slot.take_if(|slot| slot.number == number));
        TextSlot { number, size, digest: None }
    }

    fn append(&mut self, entry: IndexEntry, size: Option<usize>) {
        let (number, slot) = (self.next_number(), size.map(|size| self.take_slot(size)));
        if entry.is_version() {
            // They were to replace an earlier value, and can no longer be made.
            self.history.announced.clear();
        }
        self.history.entries.push(IndexEntry { number, slot, ..entry });
    }

    /// Gives the texts that format 1 has in the index a slot each, and returns them to be written.
    pub fn move_texts_out(&mut self) -> Vec<(TextSlot, String)> {
        let mut moved = Vec::new();
        for place in 0..self.history.entries.len() {
            let Some(text) = self.history.entries[place].text.take() else { continue };
            let mut slot = self.take_slot(text.len());
            let entry = &mut self.history.entries[place];
            slot.digest = Some(Digest::of(&text)).filter(|digest| Some(*digest) != entry.digest);
            entry.slot = Some(slot);
            moved.push((slot, text));
        }
        moved
    }

    /// Adds what is stored and not yet recorded: the key's value, and the latest steps of its
    /// rollout. An edit whose time the store does not tell gets `noticed`.
    pub fn catch_up(&mut self, stable: Option<&Hashed>, steps: &[&Rollout], noticed: u64) {
        let recorded = self.current().and_then(|current| current.digest);
        // A rollout can start or widen only on its base, so such a step came before any new value.
        let is_earlier = |step: &&&Rollout| step.is_open() && step.base == recorded;
        let (earlier, later): (Vec<&Rollout>, _) = steps.iter().partition(is_earlier);
        earlier.into_iter().for_each(|step| self.catch_up_step(step));
        self.catch_up_value(stable, noticed);
        later.into_iter().for_each(|step| self.catch_up_step(step));
    }

    fn catch_up_value(&mut self, stable: Option<&Hashed>, noticed: u64) {
        let digest = stable.map(|stored| stored.digest);
        let recorded = self.current().and_then(|current| current.digest);
        if digest == recorded {
            return;
        }
        // An abort adds a line feed to stop a promotion. That is the same version.
        let unfenced = stable.and_then(|stored| stored.bytes.strip_suffix(b"\n"));
        if let Some(current) = self.history.entries.iter_mut().rfind(|entry| entry.is_version())
            && unfenced.is_some_and(|bytes| Some(Digest::of(bytes)) == recorded)
        {
            current.digest = digest;
            return;
        }
        let announced = self.history.announced.iter().rfind(|write| write.digest == digest);
        let entry =
            announced.cloned().unwrap_or_else(|| match stable.map(|stored| &stored.version) {
                Some(Version::Dated { millis, .. }) => {
                    IndexEntry::new(Cause::External, digest, *millis)
                }
                _ => IndexEntry::new(Cause::External, digest, noticed),
            });
        let order = stable.and_then(|stored| stored.version.order());
        self.append(IndexEntry { order, ..entry }, stable.map(|stored| stored.bytes.len()));
    }

    fn catch_up_step(&mut self, rollout: &Rollout) {
        let is_its = |entry: &&IndexEntry| {
            entry.step.as_ref().is_some_and(|step| step.rollout == rollout.id)
        };
        let last = self.history.entries.iter().rfind(is_its);
        let cause = match (rollout.state, last.and_then(|last| last.step.as_ref())) {
            (_, Some(last)) if last.sequence >= rollout.sequence => return,
            // A promotion's entry is the version that it writes.
            (State::Promoting | State::Promoted, _) => return,
            // Its place would be among entries that have their numbers.
            (State::Aborted, None)
                if self.current().is_some_and(|current| current.at > rollout.at) =>
            {
                return;
            }
            (State::Aborted, _) => Cause::Abort,
            (State::Active, None) => Cause::Start,
            (State::Active, Some(_)) => Cause::Widen,
        };
        // A step that was given no reason shows the previous one's, which is not its own.
        let mut reasons = self.history.entries.iter().filter(is_its).map(|entry| &entry.message);
        let is_own = reasons.rfind(|reason| !reason.is_empty()) != Some(&rollout.message);
        let entry = IndexEntry {
            author: rollout.author.clone(),
            message: if is_own { rollout.message.clone() } else { String::new() },
            step: Some(Step { rollout: rollout.id.clone(), sequence: rollout.sequence }),
            ..IndexEntry::new(
                cause,
                Some(Digest::of(&rollout.candidate)),
                rollout.at.saturating_mul(1000),
            )
        };
        self.append(entry, None);
    }

    /// Makes a history that starts after a wipe show that the key had rules before.
    pub fn begin_with_a_loss(&mut self, noticed: u64) {
        self.append(IndexEntry::new(Cause::External, None, noticed), None);
    }

    /// Notes a write that is about to be made, so that it is credited even if its command is killed.
    pub fn announce(&mut self, write: &mut IndexEntry) {
        write.number = self.next_number();
        let announced = &mut self.history.announced;
        announced.push(write.clone());
        announced.drain(..announced.len().saturating_sub(MAX_ANNOUNCED));
    }

    /// Records a write that was made, and that the key `still_holds` or not. A later writer may have
    /// come across its value first.
    pub fn confirm(&mut self, write: &IndexEntry, size: usize, still_holds: bool) {
        self.history.announced.retain(|other| other.digest != write.digest);
        let is_later = |entry: &IndexEntry| entry.step.is_none() && entry.number >= write.number;
        let entries = &mut self.history.entries;
        if let Some(found) =
            entries.iter_mut().find(|entry| is_later(entry) && entry.digest == write.digest)
        {
            let IndexEntry { number, slot, overwritten, .. } = *found;
            *found = IndexEntry { number, slot, overwritten, ..write.clone() };
        } else {
            let was_followed = entries.iter().any(|entry| is_later(entry) && entry.is_version());
            let overwritten = !still_holds && (write.overwritten || was_followed);
            self.append(IndexEntry { overwritten, ..write.clone() }, Some(size));
        }
    }

    /// Drops the oldest entries and texts beyond the bounds, and returns the slots to be emptied.
    pub fn trim(&mut self, max_text_bytes: usize) -> Vec<TextSlot> {
        self.history.applied = self.history.last_applied();
        let entries = &mut self.history.entries;
        let steps = entries.iter().filter(|entry| entry.step.is_some()).count();
        let mut excess =
            [entries.len() - steps, steps].map(|count| count.saturating_sub(KEPT.into()));
        entries.retain(|entry| {
            let excess = &mut excess[usize::from(entry.step.is_some())];
            std::mem::replace(excess, excess.saturating_sub(1)) == 0
        });

        let (mut total, mut emptied) = (0_usize, Vec::new());
        let slots =
            entries.iter_mut().rev().map(|entry| &mut entry.slot).filter(|slot| slot.is_some());
        for (newer, slot) in slots.enumerate() {
            total = total.saturating_add(slot.map_or(0, |slot| slot.size));
            emptied.extend(slot.take_if(|_| newer >= ALWAYS_KEPT && total > max_text_bytes));
        }
        emptied
    }
}
