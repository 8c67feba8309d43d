//! The guard's sign of life: a presence record that changes while it can see its rollout.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use rulecast_core::{rollout::Beat, store::StoreError, versioned};
use rulecast_rules::rule::Kind;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use crate::{Control, ControlError};

const BEAT_EVERY: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// How long withdrawing the record may take. After that it is left to expire.
const GOODBYE_TIME: Duration = Duration::from_secs(1);

/// The record is withdrawn when this is dropped.
pub(super) struct Heartbeat {
    beat: Beat,
    beat_at: Instant,
    record: watch::Sender<String>,
    announcing: JoinHandle<Result<(), StoreError>>,
}

impl Heartbeat {
    /// Returns once the record is listed, where canaries will look for it.
    pub async fn start(
        control: &Control,
        kind: Kind,
        id: &str,
        patience: Duration,
    ) -> Result<Self, ControlError> {
        let beat =
            Beat { rollout: id.into(), guard: RandomState::new().hash_one(id) as u32, number: 0 };
        let (record, latest) = watch::channel(versioned::encode(&beat));
        let (store, guards) = (control.store.clone(), control.layout.key(kind).guards());
        let name = format!("guard-{}", beat.guard);
        let mut announcing = tokio::spawn(async move {
            loop {
                match store.announce(&guards, &name, latest.clone()).await {
                    Err(error) if error.is_transient() && latest.has_changed().is_ok() => {
                        sleep(RETRY_AFTER).await
                    }
                    ended => return ended,
                }
            }
        });
        let listed = async {
            while !control.beats(kind, id).await.is_ok_and(|beats| beats.contains(&beat)) {
                sleep(RETRY_AFTER / 10).await;
            }
        };
        let silent = || StoreError::Unreachable("the center did not list the guard".into());
        tokio::select! {
            ended = &mut announcing => return Err(ended.ok().and_then(Result::err).unwrap_or_else(silent).into()),
            listed = timeout(patience, listed) => listed.map_err(|_| silent())?,
        }
        Ok(Self { beat, beat_at: Instant::now(), record, announcing })
    }

    /// Tells the canaries that they are still watched.
    pub fn beat(&mut self) {
        if self.beat_at.elapsed() >= BEAT_EVERY {
            (self.beat.number, self.beat_at) = (self.beat.number + 1, Instant::now());
            self.record.send_replace(versioned::encode(&self.beat));
        }
    }

    pub async fn stop(self) {
        drop(self.record);
        let _ = timeout(GOODBYE_TIME, self.announcing).await;
    }
}

impl Control {
    /// The records of the live guards of the rollout that has this id.
    pub(crate) async fn beats(&self, kind: Kind, id: &str) -> Result<Vec<Beat>, StoreError> {
        Ok(Beat::of(id, &self.store.records(&self.layout.key(kind).guards()).await?))
    }
}
