//! Dividing a total.

/// Redis's scripts count in doubles, which hold whole numbers only so far.
const LARGEST_TOTAL: f64 = (1_u64 << 50) as f64;

/// An instance's place in its fleet, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Seat {
    pub place: f64,
    /// Whether the places are spread evenly enough to hand out what a division leaves over.
    pub is_even: bool,
}

/// A counter's limit, for the fleet and for this instance on its own.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowance {
    /// The counter's tokens in a window.
    pub total: u64,
    /// This instance's part of the fleet's, and the same in whole tokens.
    pub share: f64,
    pub whole_share: u64,
    /// This instance's place in the fleet, from 0 to 1.
    pub place: f64,
    pub ticks_in_a_bucket: u64,
}

impl Allowance {
    /// `total` is the fleet's tokens in a window. The counter is for `members` of its `instances`.
    pub fn new(total: f64, members: u64, instances: u64, seat: Seat, window_secs: u32) -> Self {
        // A product that should be whole may fall just short of it.
        let total = (total.min(LARGEST_TOTAL) * (1.0 + 2.0 * f64::EPSILON)).floor();
        let share = total / instances as f64;
        // Added to each instance's share, the places round up just as many as are left over.
        let rounding = if seat.is_even { seat.place } else { 0.0 };
        Self {
            total: (total * members as f64 / instances as f64).max(total.min(1.0)) as u64,
            share,
            whole_share: if share < 1.0 { 0 } else { (share + rounding) as u64 },
            place: seat.place,
            ticks_in_a_bucket: window_secs.into(),
        }
    }
}
