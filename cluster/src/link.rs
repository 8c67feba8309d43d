//! The connection to the backend, and the thread that keeps it.
//!
//! A failure sends every counter to its share. After a new connection they stay there for a little
//! more than a window, and report what passes. The backend then knows the whole window, and all
//! instances are back, before it hands out any token.

use std::{
    convert::Infallible,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, AtomicU8, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rulecast_core::{fleet::BackendState, store::StoreError};
use rulecast_engine::internal::Nanos;
use tokio::{
    runtime,
    sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    backend::{Ask, Backend, Reply, Session},
    ledger::Stance,
    peak::Peak,
    terms::Terms,
};

const CONNECT_TIME: Duration = Duration::from_secs(2);
/// An answer that takes longer than this is a failure.
pub(crate) const ANSWER_TIME: Duration = Duration::from_millis(500);
/// One that comes within this shows that the backend can be waited for again.
const PROMPT: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_millis(200);
const REJOIN_TIME: Duration = Duration::from_millis(1300);
/// For how long the status tells of a rule that the backend has declined.
const COMPLAINT_TIME: Duration = Duration::from_secs(10);
/// The counters that may be settling at once. Any more decide by their share meanwhile.
const MOST_TASKS: usize = 16_384;

const STANCES: [Stance; 4] = [Stance::Counting, Stance::Slow, Stance::Reporting, Stance::Alone];

/// A counter's right to a task.
pub(crate) type Turn = OwnedSemaphorePermit;

/// How the backend is doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Health {
    pub state: BackendState,
    pub error: Option<StoreError>,
    /// How many instances it last heard from.
    pub instances: u64,
}

pub(crate) struct Link {
    pub backend: Option<Box<dyn Backend>>,
    pub health: watch::Sender<Health>,
    clock: Box<dyn Fn() -> Nanos + Send + Sync>,
    /// What the backend's clock is ahead of the engine's.
    offset: AtomicI64,
    /// A place in [`STANCES`].
    stance: AtomicU8,
    session: Mutex<Option<Arc<dyn Session>>>,
    failed: Notify,
    heard: Mutex<Peak>,
    declined_at: Mutex<Option<Instant>>,
    runtime: OnceLock<runtime::Handle>,
    turns: Arc<Semaphore>,
}

impl Link {
    pub fn new(
        backend: Option<Box<dyn Backend>>,
        clock: Box<dyn Fn() -> Nanos + Send + Sync>,
    ) -> Arc<Self> {
        Arc::new(Self {
            backend,
            health: watch::Sender::default(),
            clock,
            offset: AtomicI64::new(0),
            stance: AtomicU8::new(Stance::Alone as u8),
            session: Mutex::default(),
            failed: Notify::new(),
            heard: Mutex::default(),
            declined_at: Mutex::default(),
            runtime: OnceLock::new(),
            turns: Arc::new(Semaphore::new(MOST_TASKS)),
        })
    }

    /// Starts the thread, if there is a backend. It ends when what this returns is dropped.
    pub fn start(self: &Arc<Self>) -> io::Result<oneshot::Sender<()>> {
        let (stop, stopped) = oneshot::channel();
        if self.backend.is_some() {
            let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
            self.runtime.get_or_init(|| runtime.handle().clone());
            let link = self.clone();
            thread::Builder::new().name("rulecast-cluster".into()).spawn(move || {
                runtime.block_on(async {
                    tokio::select! {
                        () = link.keep_connected() => {}
                        _ = stopped => link.disconnect(),
                    }
                });
                runtime.shutdown_background();
            })?;
        }
        Ok(stop)
    }

    #[inline]
    pub fn stance(&self) -> Stance {
        STANCES[usize::from(self.stance.load(Relaxed)) % STANCES.len()]
    }

    fn change_stance(&self, from: Stance, to: Stance) {
        _ = self.stance.compare_exchange(from as u8, to as u8, Relaxed, Relaxed);
    }

    /// A call has waited in vain. No other waits until the backend is prompt again.
    pub fn note_lateness(&self) {
        self.change_stance(Stance::Counting, Stance::Slow);
    }

    pub fn is_ours(&self) -> bool {
        self.backend.as_ref().is_some_and(|backend| backend.is_ours())
    }

    #[inline]
    pub fn to_backend_time(&self, engine_time: Nanos) -> Nanos {
        engine_time.saturating_add_signed(self.offset.load(Relaxed))
    }

    pub fn to_engine_time(&self, backend_time: Nanos) -> Nanos {
        backend_time.saturating_sub_signed(self.offset.load(Relaxed))
    }

    pub fn backend_time(&self) -> Nanos {
        self.to_backend_time((self.clock)())
    }

    pub fn take_turn(&self) -> Option<Turn> {
        self.turns.clone().try_acquire_owned().ok()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(runtime) = self.runtime.get() {
            runtime.spawn(task);
        }
    }

    /// The backend's reply, unless it has failed.
    pub async fn settle(&self, terms: &Terms, value: &[u8], ask: &Ask) -> Option<Reply> {
        let session = self.session.lock().clone()?;
        let time_of = |reply: &Reply| match reply {
            Reply::Granted(grant) => grant.at,
            Reply::Declined(_) => None,
        };
        match self.timed(session.settle(terms, value, ask), time_of).await {
            Ok(reply) => {
                if let Reply::Declined(reason) = &reply {
                    *self.declined_at.lock() = Some(Instant::now());
                    self.report(|health| health.error = Some(StoreError::Refused(reason.clone())));
                }
                Some(reply)
            }
            Err(error) => {
                if self.session.lock().take_if(|open| Arc::ptr_eq(open, &session)).is_some() {
                    self.fail(error);
                    self.failed.notify_waiters();
                }
                None
            }
        }
    }

    /// Waits for an answer, and learns the backend's time and speed from it.
    async fn timed<T>(
        &self,
        answer: impl Future<Output = Result<T, StoreError>>,
        time_of: impl Fn(&T) -> Option<Nanos>,
    ) -> Result<T, StoreError> {
        let (sent, began) = ((self.clock)(), Instant::now());
        let answer = timeout(ANSWER_TIME, answer).await.map_err(|_| silence(ANSWER_TIME))??;
        if let Some(at) = time_of(&answer) {
            // The backend read its clock between the two readings of ours.
            let ahead_of = |ours: Nanos| at.wrapping_sub(ours) as i64;
            let offset =
                self.offset.load(Relaxed).min(ahead_of(sent)).max(ahead_of((self.clock)()));
            self.offset.store(offset, Relaxed);
        }
        if began.elapsed() < PROMPT {
            self.change_stance(Stance::Slow, Stance::Counting);
        }
        Ok(answer)
    }

    async fn keep_connected(&self) {
        let Some(backend) = &self.backend else { return };
        loop {
            let failure = tokio::select! {
                Err(error) = self.serve(&**backend) => Some(error),
                () = self.failed.notified() => None,
            };
            let is_lasting = failure.as_ref().is_some_and(|error| !error.is_transient());
            failure.into_iter().for_each(|error| self.fail(error));
            sleep(RETRY_AFTER * if is_lasting { 5 } else { 1 }).await;
        }
    }

    /// Connects, and keeps the backend hearing from this instance until that fails.
    async fn serve(&self, backend: &dyn Backend) -> Result<Infallible, StoreError> {
        let session =
            timeout(CONNECT_TIME, backend.connect()).await.map_err(|_| silence(CONNECT_TIME))??;
        self.beat(&*session).await?;
        let is_first = self.health.borrow().state == BackendState::Connecting;
        *self.session.lock() = Some(session.clone());
        self.change_stance(Stance::Alone, Stance::Reporting);
        if !is_first {
            self.report(|health| health.state = BackendState::Rejoining);
            let until = Instant::now() + REJOIN_TIME;
            sleep(REJOIN_TIME / 2).await;
            self.beat(&*session).await?;
            sleep_until(until).await;
        }
        self.change_stance(Stance::Reporting, Stance::Counting);
        self.report(|health| (health.state, health.error) = (BackendState::Counting, None));
        loop {
            self.beat(&*session).await?;
            if self.declined_at.lock().take_if(|at| at.elapsed() > COMPLAINT_TIME).is_some() {
                self.report(|health| health.error = None);
            }
            sleep(backend.heartbeat()).await;
        }
    }

    async fn beat(&self, session: &dyn Session) -> Result<(), StoreError> {
        let beat = self.timed(session.beat(), |beat| beat.at).await?;
        let instances = self.heard.lock().read(beat.instances);
        self.report(|health| health.instances = instances);
        Ok(())
    }

    fn fail(&self, error: StoreError) {
        self.disconnect();
        self.report(|health| (health.state, health.error) = (BackendState::Down, Some(error)));
    }

    fn disconnect(&self) {
        self.stance.store(Stance::Alone as u8, Relaxed);
        self.session.lock().take();
        self.heard.lock().interrupt();
    }

    fn report(&self, change: impl FnOnce(&mut Health)) {
        self.health.send_if_modified(|health| {
            let before = health.clone();
            change(health);
            *health != before
        });
    }
}

fn silence(time: Duration) -> StoreError {
    StoreError::Unreachable(format!("no answer within {} ms", time.as_millis()))
}
