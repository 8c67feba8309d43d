use std::time::Duration;

use tokio::time::Instant;

/// For how long a fleet must have been smaller before that is believed.
const HOLD: Duration = Duration::from_secs(5);

/// A fleet's size, which grows at once and shrinks late. A server that has restarted lists the
/// instances again one by one, and meanwhile each would take too large a share.
#[derive(Default)]
pub(crate) struct Peak {
    size: u64,
    lower_since: Option<Instant>,
}

impl Peak {
    /// One that a smaller reading has to outlast.
    pub fn of(size: u64) -> Self {
        Self { size, lower_since: None }
    }

    /// The size to go by, after this reading.
    pub fn read(&mut self, size: u64) -> u64 {
        if size >= self.size || self.lower_since.get_or_insert_with(Instant::now).elapsed() >= HOLD
        {
            *self = Self::of(size);
        }
        self.size
    }

    /// Notes a time without readings, which does not count as one of a smaller fleet.
    pub fn interrupt(&mut self) {
        self.lower_since = None;
    }
}
