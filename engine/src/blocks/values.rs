//! The argument values that a hot-parameter rule has blocked most often, in constant memory.

use std::cmp::Reverse;

use crate::arg::Arg;

const TRACKED: usize = 16;
const SHOWN: usize = 5;
const MAX_VALUE_CHARS: usize = 64;

/// A Misra-Gries summary: it keeps every value that has more than a `TRACKED`th of the blocks. Its
/// counts are exact until more values than that are seen, and are too low after that.
#[derive(Default)]
pub(super) struct FrequentValues(Vec<(String, u64)>);

impl FrequentValues {
    pub fn add(&mut self, value: &Arg<'_>) {
        let value = match value {
            Arg::Int(number) => number.to_string(),
            Arg::Text(text) => text.chars().take(MAX_VALUE_CHARS).collect(),
            Arg::Null | Arg::List(_) => return,
        };
        if let Some((_, blocks)) = self.0.iter_mut().find(|(known, _)| *known == value) {
            *blocks += 1;
        } else if self.0.len() < TRACKED {
            self.0.push((value, 1));
        } else {
            self.0.iter_mut().for_each(|(_, blocks)| *blocks -= 1);
            self.0.retain(|&(_, blocks)| blocks > 0);
        }
    }

    /// The most frequent, as `"ada" 31, "bob" 2`; `None` if there are none.
    pub fn into_text(mut self) -> Option<String> {
        self.0.sort_by_key(|&(_, blocks)| Reverse(blocks));
        let shown = self.0.iter().take(SHOWN).map(|(value, blocks)| format!("{value:?} {blocks}"));
        (!self.0.is_empty()).then(|| shown.collect::<Vec<_>>().join(", "))
    }
}
