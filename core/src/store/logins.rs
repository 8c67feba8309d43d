//! Paces a store's logins. A center hashes a password at each, and may lock an account that fails
//! often, so a fleet with an outdated password must not try it at every request.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::StoreError;

/// After a burst of this many, logins are [`SPACING`] apart: fewer than 12 in any minute.
const BURST: u32 = 3;
const SPACING: Duration = Duration::from_secs(7);

/// The logins of one store, over all its connections.
#[derive(Debug, Default)]
pub struct Logins(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// When the logins so far would have ended, had each taken [`SPACING`].
    paid_until: Option<Instant>,
    last_failure: Option<StoreError>,
}

impl Logins {
    /// Runs `login`, or if it is too soon for another, fails as the last one did. If that one
    /// succeeded, the error is [`StoreError::Throttled`].
    ///
    /// The inner result is the server's answer. An attempt that got none does not count.
    pub async fn attempt<T>(
        &self,
        login: impl Future<Output = Result<Result<T, StoreError>, StoreError>>,
    ) -> Result<T, StoreError> {
        self.0.lock().admit()?;
        let outcome = login.await;
        let mut state = self.0.lock();
        match &outcome {
            Ok(answer) => state.last_failure = answer.as_ref().err().cloned(),
            Err(_) => state.paid_until = state.paid_until.map(|until| until - SPACING),
        }
        outcome?
    }

    /// [`attempt`](Self::attempt), for a login that is unanswered exactly when it fails with
    /// [`StoreError::Unreachable`].
    pub async fn pace<T>(
        &self,
        login: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.attempt(async {
            match login.await {
                Err(error @ StoreError::Unreachable(_)) => Err(error),
                answer => Ok(answer),
            }
        })
        .await
    }
}

impl State {
    fn admit(&mut self) -> Result<(), StoreError> {
        let now = Instant::now();
        let paid_until = self.paid_until.unwrap_or(now).max(now) + SPACING;
        if paid_until > now + SPACING * BURST {
            let too_soon = || StoreError::Throttled("it is too soon to log in again".into());
            return Err(self.last_failure.clone().unwrap_or_else(too_soon));
        }
        self.paid_until = Some(paid_until);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often `outcome` is really produced in a minute of attempts, and the last error.
    async fn logins_in_a_minute(outcome: Result<(), StoreError>) -> (usize, StoreError) {
        let (logins, mut count, mut last) = (Logins::default(), 0, Ok(()));
        for _ in 0..=600 {
            let login = async {
                count += 1;
                outcome.clone()
            };
            last = logins.pace(login).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        (count, last.unwrap_err())
    }

    #[tokio::test(start_paused = true)]
    async fn only_answered_logins_are_paced() {
        let refused = StoreError::BadLogin("no".into());
        assert_eq!(logins_in_a_minute(Err(refused.clone())).await, (11, refused));
        assert!(matches!(logins_in_a_minute(Ok(())).await, (11, StoreError::Throttled(_))));
        let silence = StoreError::Unreachable("down".into());
        assert_eq!(logins_in_a_minute(Err(silence.clone())).await, (601, silence));
    }
}
