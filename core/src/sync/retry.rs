use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::store::StoreError;

/// Jittered, growing pauses that stay short enough to notice a center's return within seconds.
pub(super) struct Retry(ExponentialBackoff);

impl Retry {
    const LONGEST: Duration = Duration::from_millis(600);

    pub fn new() -> Self {
        let policy = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(40))
            .with_max_delay(Self::LONGEST)
            .without_max_times()
            .with_jitter();
        Self(policy.build())
    }

    /// The pause after `error`. A refusal seldom passes by itself, so it is retried less often.
    pub fn after(&mut self, error: &StoreError) -> Duration {
        let pause = self.0.next().unwrap_or(Self::LONGEST);
        if error.is_transient() { pause } else { pause * 5 }
    }
}
