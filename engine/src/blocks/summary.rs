//! The log's summary of blocked calls.
//!
//! A counter that has news puts itself on a list. The first on the list starts a thread, which logs
//! the summaries and ends once the blocks do, so no call waits for the log and no idle engine has a
//! timer. On a manual clock housekeeping logs them.

use std::{
    cmp::Reverse,
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rulecast_base::Printable;

use super::BlockCounter;
use crate::{
    clock::{Clock, Nanos, SECOND},
    panics::contain,
};

const TARGET: &str = "rulecast::blocks";
/// From the first block after a lull to its summary.
const FIRST_DELAY: Nanos = SECOND;
const INTERVAL: Nanos = 10 * SECOND;
const MAX_LINES: usize = 20;
const MAX_TEXT_BYTES: usize = 200;

/// What the `tracing` log says of blocked calls, at `INFO` with the target `rulecast::blocks`.
///
/// A summary comes a second after the first block, and then every ten seconds for as long as calls
/// are blocked. It has a line for each of the 20 resources, rules and origins with the most blocks,
/// and one for the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
#[non_exhaustive]
pub enum BlockLog {
    /// Nothing.
    Off,
    /// How many were blocked, by resource, rule and origin.
    #[default]
    Counts,
    /// Also the five values that each hot-parameter rule blocked most, which may be personal.
    Values,
}

pub(super) struct Summarizer {
    clock: Clock,
    detail: Mutex<BlockLog>,
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    listed: Vec<Arc<BlockCounter>>,
    /// When the time began that the next summary covers.
    since: Nanos,
    /// When the next summary is due, or the earliest that it may be if nothing is listed.
    due: Nanos,
    has_thread: bool,
}

/// What one counter has added since the last summary.
struct Line {
    counter: Arc<BlockCounter>,
    blocked: u64,
    values: Option<String>,
}

impl Summarizer {
    pub fn new(clock: Clock, detail: BlockLog) -> Self {
        Self { clock, detail: detail.into(), state: Mutex::default(), finished: Condvar::new() }
    }

    pub fn detail(&self) -> BlockLog {
        *self.detail.lock()
    }

    pub fn set_detail(&self, detail: BlockLog) {
        *self.detail.lock() = detail;
    }

    /// Has the next summary look at `counter`.
    pub fn list(self: &Arc<Self>, counter: &Arc<BlockCounter>, now: Nanos) {
        let mut state = self.state.lock();
        if state.listed.is_empty() {
            (state.since, state.due) = (now, state.due.max(now + FIRST_DELAY));
        }
        state.listed.push(counter.clone());
        if !state.has_thread && self.clock.real_wait(FIRST_DELAY).is_some() {
            let (thread, this) =
                (thread::Builder::new().name("rulecast-blocks".into()), self.clone());
            state.has_thread = thread.spawn(move || this.log_until_quiet()).is_ok();
        }
    }

    fn log_until_quiet(&self) {
        let mut state = self.state.lock();
        while !state.listed.is_empty() {
            let now = self.clock.now();
            match self.clock.real_wait(state.due.saturating_sub(now)) {
                Some(wait) => drop(self.finished.wait_for(&mut state, wait)),
                None => self.log(&mut state, now),
            }
        }
        state.has_thread = false;
    }

    pub fn log_if_due(&self, now: Nanos) {
        if let Some(mut state) = self.state.try_lock()
            && !state.has_thread
            && !state.listed.is_empty()
            && now >= state.due
        {
            self.log(&mut state, now);
        }
    }

    /// Logs what is left, and lets the thread end.
    pub fn finish(&self) {
        self.log(&mut self.state.lock(), self.clock.now());
        self.finished.notify_all();
    }

    fn log(&self, state: &mut MutexGuard<'_, State>, now: Nanos) {
        let listed = mem::take(&mut state.listed);
        let seconds = ((now.saturating_sub(state.since) + SECOND / 2) / SECOND).max(1);
        state.due = now + INTERVAL;
        // A subscriber may be slow, or may itself make calls that are blocked.
        MutexGuard::unlocked(state, || {
            let lines = listed.into_iter().map(Line::take);
            let lines = lines.filter(|line| line.blocked > 0).collect();
            contain(|| write(lines, seconds, self.detail()));
        });
    }
}

impl Line {
    /// Takes a counter off the list. Its next block puts it back.
    fn take(counter: Arc<BlockCounter>) -> Self {
        let mut unlogged = counter.unlogged.lock();
        unlogged.is_listed = false;
        counter.report_at.store(0, Relaxed);
        let total = counter.counts.total_blocked();
        let blocked = total - mem::replace(&mut unlogged.logged, total);
        let values = mem::take(&mut unlogged.values).into_text();
        drop(unlogged);
        Self { counter, blocked, values }
    }
}

fn write(mut lines: Vec<Line>, seconds: u64, detail: BlockLog) {
    if detail == BlockLog::Off {
        return;
    }
    lines.sort_by_key(|line| Reverse(line.blocked));
    let rest = lines.split_off(MAX_LINES.min(lines.len()));
    for Line { counter, blocked, values } in lines {
        tracing::info!(
            target: TARGET,
            resource = shown(&counter.resource),
            kind = shown(counter.cause.name()),
            rule = counter.cause.rule().map(|rule| shown(&rule.outline())),
            origin = counter.origin.as_deref().map(shown),
            values = values.filter(|_| detail == BlockLog::Values).map(tracing::field::display),
            blocked,
            seconds,
            "calls were blocked",
        );
    }
    if !rest.is_empty() {
        let (groups, blocked) = (rest.len(), rest.iter().map(|line| line.blocked).sum::<u64>());
        tracing::info!(target: TARGET, groups, blocked, seconds, "more calls were blocked");
    }
}

fn shown(text: &str) -> String {
    let (head, rest) = text.split_at(text.floor_char_boundary(MAX_TEXT_BYTES));
    format!("{}{}", Printable(head), if rest.is_empty() { "" } else { "…" })
}
