//! How some calls ended, in a form that adds up across instances.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// The nanoseconds in which the edges of latency classes are whole numbers.
const QUARTER_MS: u64 = 250_000;

/// Some calls, by how they ended. It is stored as one short array.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub struct Tally {
    /// Calls that were blocked.
    pub blocked: u64,
    /// In a shadow, calls that would have been blocked with the candidate in force.
    pub would_block: u64,
    /// Calls that ran, and failed.
    pub errors: u64,
    /// Of the blocked calls, those that a breaker or a system rule shed, unless its kind is what changes.
    pub tripped: u64,
    /// The calls that ran, by [class](Self::class_of). Empty classes at the end may be left out.
    pub latencies: Vec<u64>,
}

impl Tally {
    /// How many classes of latency there are. The last begins at about 49 s.
    pub const CLASSES: usize = 64;

    /// The class of a latency: 0 under 1 ms, and then four to each doubling.
    #[inline]
    pub fn class_of(nanos: u64) -> usize {
        if nanos < 4 * QUARTER_MS {
            return 0;
        }
        let quarters = nanos / QUARTER_MS;
        let doublings = quarters.ilog2() - 2;
        let class = 1 + 4 * doublings as usize + (quarters >> doublings & 3) as usize;
        class.min(Self::CLASSES - 1)
    }

    /// The calls that ran.
    pub fn finished(&self) -> u64 {
        self.latencies.iter().fold(0, |sum, &calls| sum.saturating_add(calls))
    }

    /// All the calls.
    pub fn calls(&self) -> u64 {
        self.finished().saturating_add(self.blocked)
    }

    /// The latency in ms that this fraction of the calls stayed under, if any ran. It is at least 1.
    pub fn latency_ms(&self, fraction: f64) -> Option<f64> {
        let start_of = |class: usize| match class.checked_sub(1) {
            Some(above) => ((4 + above as u64 % 4) << (above / 4)) as f64 / 4.0,
            None => 1.0,
        };
        let mut rank = fraction.clamp(0.0, 1.0) * self.finished() as f64;
        let mut latency = None;
        for (class, &calls) in self.latencies.iter().enumerate().filter(|(_, calls)| **calls > 0) {
            let (start, end) = (start_of(class), start_of(class + 1));
            latency = Some(start + (end - start) * (rank / calls as f64).min(1.0));
            rank -= calls as f64;
            if rank <= 0.0 {
                break;
            }
        }
        latency
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.latencies.resize(self.latencies.len().max(other.latencies.len()), 0);
        let counts =
            [&mut self.blocked, &mut self.would_block, &mut self.errors, &mut self.tripped];
        let added = [&other.blocked, &other.would_block, &other.errors, &other.tripped];
        let pairs =
            counts.into_iter().zip(added).chain(self.latencies.iter_mut().zip(&other.latencies));
        pairs.for_each(|(count, &added)| *count = count.saturating_add(added));
    }
}

/// The four counts, the first class that has calls, and the classes from there on. Zeros at the
/// end are left out.
impl From<Tally> for Vec<u64> {
    fn from(tally: Tally) -> Self {
        let first = tally.latencies.iter().position(|&calls| calls > 0).unwrap_or(0);
        let mut numbers =
            vec![tally.blocked, tally.would_block, tally.errors, tally.tripped, first as u64];
        numbers.extend(&tally.latencies[first..]);
        while numbers.pop_if(|last| *last == 0).is_some() {}
        numbers
    }
}

impl From<Vec<u64>> for Tally {
    fn from(numbers: Vec<u64>) -> Self {
        let mut numbers = numbers.into_iter();
        let [blocked, would_block, errors, tripped, first] =
            [(); 5].map(|()| numbers.next().unwrap_or(0));
        let empty = (0..first).map(|_| 0);
        let latencies = empty.chain(numbers).take(Self::CLASSES).collect();
        Self { blocked, would_block, errors, tripped, latencies }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(nanos: u64) -> Tally {
        let mut latencies = vec![0; Tally::class_of(nanos) + 1];
        latencies[Tally::class_of(nanos)] = 1;
        Tally { latencies, ..Tally::default() }
    }

    #[test]
    fn a_latency_is_within_its_class() {
        for nanos in (0..1000).map(|step| (1e6 * 1.0107_f64.powi(step)) as u64) {
            let [start, end] = [0.0, 1.0].map(|fraction| of(nanos).latency_ms(fraction).unwrap());
            assert!((start..end).contains(&(nanos as f64 / 1e6)) && end <= 1.25 * start, "{nanos}");
        }
        assert_eq!(of(0).latency_ms(0.5), Some(1.0));
        assert_eq!(of(u64::MAX).latencies.len(), Tally::CLASSES);
        assert_eq!(Tally::default().latency_ms(0.5), None);
    }

    #[test]
    fn it_is_stored_without_its_zeros_and_any_array_opens() {
        let mut tally = Tally { blocked: 7, errors: 1, ..of(2_000_000) };
        tally += &of(3_000_000);
        assert_eq!(serde_json::to_string(&tally).unwrap(), "[7,0,1,0,5,1,0,1]");
        assert_eq!(serde_json::from_str::<Tally>("[7,0,1,0,5,1,0,1]").unwrap(), tally);
        let mut odd = Tally::from(vec![u64::MAX; 100]);
        odd += &tally;
        assert_eq!((odd.calls(), odd.finished()), (u64::MAX, 2));
    }
}
