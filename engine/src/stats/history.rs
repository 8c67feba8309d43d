//! The last minute, second by second. Idle seconds take no room.

use std::collections::VecDeque;

use super::Counts;

const SECONDS_KEPT: u64 = 60;

/// Packed to 24 bytes, since this is most of what a resource costs.
#[derive(Clone, Copy)]
struct Second {
    start: u32,
    passed: u32,
    blocked: u32,
    completed: u32,
    errors: u32,
    rt_micros: f32,
}

impl Second {
    fn pack(start: u64, counts: Counts) -> Self {
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        Self {
            start: narrow(start),
            passed: narrow(counts.passed),
            blocked: narrow(counts.blocked),
            completed: narrow(counts.completed),
            errors: narrow(counts.errors),
            rt_micros: counts.rt_micros as f32,
        }
    }

    fn unpack(self) -> (u64, Counts) {
        let counts = Counts {
            passed: self.passed.into(),
            blocked: self.blocked.into(),
            completed: self.completed.into(),
            errors: self.errors.into(),
            rt_micros: self.rt_micros as u64,
        };
        (self.start.into(), counts)
    }
}

#[derive(Default)]
pub(super) struct History(VecDeque<Second>);

impl History {
    /// Adds to `second`, which is no earlier than any before it.
    pub fn add(&mut self, second: u64, counts: Counts) {
        let earlier = self.0.pop_back_if(|last| u64::from(last.start) == second);
        while self.0.pop_front_if(|first| u64::from(first.start) + SECONDS_KEPT < second).is_some()
        {
        }
        let earlier = earlier.map(|earlier| earlier.unpack().1).unwrap_or_default();
        self.0.push_back(Second::pack(second, earlier + counts));
    }

    /// The seconds from `first` on.
    pub fn since(&self, first: u64) -> impl DoubleEndedIterator<Item = (u64, Counts)> {
        self.0.iter().map(|second| second.unpack()).filter(move |(start, _)| *start >= first)
    }
}
