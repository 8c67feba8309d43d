//! One shared connection to one of a center's servers, for the stores that talk over a network.
//!
//! A connection is never repaired. The first sign of trouble cuts its [`Lifeline`], which fails
//! its requests, breaks its watches and stops its tasks; the next call dials afresh.

use std::{
    error::Error,
    hash::{BuildHasher, RandomState},
    iter,
    sync::Arc,
    time::Duration,
};

use futures_util::{
    Stream, StreamExt,
    stream::{self, FuturesUnordered},
};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, timeout},
};

use super::{Change, Changes, StoreError, url::Server};

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may keep us waiting before the next one is dialed as well.
const HEAD_START: Duration = Duration::from_millis(500);
/// How long a server's refusal of a connection answers for further attempts.
const REFUSAL_STANDS: Duration = Duration::from_secs(5);

/// How a store reaches one server.
pub trait Dial: Send + Sync {
    /// What talks to the server.
    type Client: Send + Sync;

    /// Returns once the server has shown that it serves. Background work belongs on `lifeline`.
    fn dial(
        &self,
        server: &Server,
        lifeline: &Lifeline,
    ) -> impl Future<Output = Result<Self::Client, StoreError>> + Send;

    /// What errors call the server.
    fn name(&self, server: &Server) -> String {
        server.to_string()
    }
}

/// Whether a connection is still trusted, and if not, why.
#[derive(Clone, Debug, Default)]
pub struct Lifeline(watch::Sender<Option<StoreError>>);

impl Lifeline {
    /// Gives the connection up. The first reason is kept.
    pub fn cut(&self, reason: StoreError) {
        self.0.send_modify(|state| _ = state.get_or_insert(reason));
    }

    /// Waits until the connection is given up.
    pub async fn broken(&self) -> StoreError {
        let mut state = self.0.subscribe();
        let reason = state.wait_for(Option::is_some).await.ok().and_then(|state| state.clone());
        reason.unwrap_or_else(closed)
    }

    /// Runs `task` on the current runtime for as long as the connection lasts.
    pub fn spawn(&self, task: impl Future + Send + 'static) {
        let lifeline = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = lifeline.broken() => {}
                _ = task => {}
            }
        });
    }

    /// Makes a watch break when the connection does.
    pub fn guard(
        &self,
        changes: impl Stream<Item = Result<Change, StoreError>> + Send + 'static,
    ) -> Changes {
        let watching = Some((self.clone(), changes.boxed()));
        Box::pin(stream::unfold(watching, |watching| async {
            let (lifeline, mut changes) = watching?;
            let next = tokio::select! {
                biased;
                reason = lifeline.broken() => Err(reason),
                change = changes.next() => change?,
            };
            let rest = next.is_ok().then_some((lifeline, changes));
            Some((next, rest))
        }))
    }

    fn is_cut(&self) -> bool {
        self.0.borrow().is_some()
    }
}

/// Cuts a lifeline when its connection, or the attempt to make it, is dropped.
struct Owner(Lifeline);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.cut(closed());
    }
}

fn closed() -> StoreError {
    StoreError::Unreachable("the connection was closed".into())
}

/// A connection to one server. Dropping it closes it.
pub struct Connection<C> {
    /// What talks to the server. Its requests go through [`request`](Self::request).
    pub client: C,
    server: String,
    owner: Owner,
}

impl<C> Connection<C> {
    /// This connection's lifeline.
    pub fn lifeline(&self) -> &Lifeline {
        &self.owner.0
    }

    /// Runs a request once, with a timeout. If it gets no answer, the connection is given up.
    pub async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let outcome = tokio::select! {
            biased;
            reason = self.lifeline().broken() => return Err(reason),
            outcome = within(REQUEST_TIMEOUT, &self.server, request) => outcome,
        };
        if let Err(reason @ StoreError::Unreachable(_)) = &outcome {
            self.lifeline().cut(reason.clone());
        }
        outcome
    }
}

/// Holds a store's connection, and replaces it when it is broken.
pub struct Connector<D: Dial> {
    dialer: D,
    servers: Vec<Server>,
    state: Mutex<State<D::Client>>,
    salt: RandomState,
}

struct State<C> {
    connection: Option<Arc<Connection<C>>>,
    /// The last attempt's error, which is the answer for all who ask before that time.
    failure: Option<(Instant, StoreError)>,
    /// The server to try first: at random to spread a fleet, then the one after the last used.
    first: usize,
}

impl<D: Dial> Connector<D> {
    /// A connector that has not dialed yet.
    pub fn new(dialer: D, servers: Vec<Server>) -> Self {
        let first = fastrand::usize(..servers.len().max(1));
        let state = Mutex::new(State { connection: None, failure: None, first });
        Self { dialer, servers, state, salt: RandomState::new() }
    }

    /// The current connection, or a new one. Callers that wait together share one attempt.
    pub async fn connect(&self) -> Result<Arc<Connection<D::Client>>, StoreError> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        state.connection.take_if(|connection| connection.lifeline().is_cut());
        if let Some(connection) = &state.connection {
            return Ok(connection.clone());
        }
        if let Some((until, error)) = &state.failure
            && *until > asked
        {
            return Err(error.clone());
        }
        match self.dial_any(state.first).await {
            Ok((index, connection)) => {
                tracing::debug!(server = %connection.server, "connected");
                state.first = index + 1;
                Ok(state.connection.insert(Arc::new(connection)).clone())
            }
            Err(error) => {
                state.first += 1;
                let stands = if error.is_transient() { Duration::ZERO } else { REFUSAL_STANDS };
                state.failure = Some((Instant::now() + stands, error.clone()));
                Err(error)
            }
        }
    }

    /// Runs a request that is safe to repeat, and repeats it once if the connection proves dead.
    pub async fn query<T, F>(
        &self,
        request: impl Fn(Arc<Connection<D::Client>>) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut may_repeat = true;
        loop {
            let connection = self.connect().await?;
            match connection.request(request(connection.clone())).await {
                Err(StoreError::Unreachable(_)) if may_repeat => may_repeat = false,
                outcome => return outcome,
            }
        }
    }

    /// A name for the presence record of `instance`. It outlasts reconnects, so a new record
    /// replaces the old one, and it differs from that of any other process.
    pub fn record_name(&self, instance: &str) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let readable: String = instance.chars().take(40).map(plain).collect();
        format!("{readable}-{:016x}", self.salt.hash_one(instance))
    }

    /// Dials the servers in turn, without waiting long for a silent one. The first to serve wins.
    async fn dial_any(&self, first: usize) -> Result<(usize, Connection<D::Client>), StoreError> {
        let count = self.servers.len();
        let mut untried = (first..first + count).map(|index| index % count);
        let mut attempts = FuturesUnordered::new();
        let mut failure = StoreError::Unreachable("no server is configured".into());
        loop {
            attempts.extend(untried.next().map(|index| self.dial(index)));
            let Ok(finished) = timeout(HEAD_START, attempts.next()).await else { continue };
            match finished {
                Some(Err(error @ StoreError::Unreachable(_))) => failure = error,
                // A refusal is an answer, and the other servers would give the same.
                Some(outcome) => return outcome,
                None => return Err(failure),
            }
        }
    }

    async fn dial(&self, index: usize) -> Result<(usize, Connection<D::Client>), StoreError> {
        let server = self.dialer.name(&self.servers[index]);
        let owner = Owner(Lifeline::default());
        let dialing = self.dialer.dial(&self.servers[index], &owner.0);
        let client = within(DIAL_TIMEOUT, &server, dialing).await?;
        Ok((index, Connection { client, server, owner }))
    }
}

/// Bounds `work` in time, and names the server that could not be reached.
async fn within<T>(
    limit: Duration,
    server: &str,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let problem = tokio::select! {
        biased;
        outcome = work => match outcome {
            Err(StoreError::Unreachable(problem)) => problem,
            outcome => return outcome,
        },
        () = sleep(limit) => format!("no answer in {limit:?}"),
    };
    Err(StoreError::Unreachable(format!("{server}: {problem}")))
}

/// A transport error as [`StoreError::Unreachable`], told by its innermost cause.
pub fn unreachable(error: &(dyn Error + 'static)) -> StoreError {
    let cause = iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    StoreError::Unreachable(cause.to_string())
}

#[cfg(test)]
mod tests {
    use std::{
        future::pending,
        sync::atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use futures_util::future::join_all;

    use super::*;

    /// Servers that behave as they are named.
    #[derive(Default)]
    struct Named {
        dials: AtomicUsize,
    }

    impl Dial for Named {
        type Client = String;

        async fn dial(&self, server: &Server, _: &Lifeline) -> Result<String, StoreError> {
            self.dials.fetch_add(1, Relaxed);
            match server.host.as_str() {
                "silent" => pending().await,
                "down" => Err(closed()),
                host => Ok(host.to_owned()),
            }
        }
    }

    fn connector(hosts: &[&str]) -> Connector<Named> {
        let servers = hosts.iter().map(|&host| Server { host: host.into(), port: 1 });
        Connector::new(Named::default(), servers.collect())
    }

    #[tokio::test(start_paused = true)]
    async fn passes_over_silent_and_dead_servers() {
        let began = Instant::now();
        let connector = connector(&["silent", "down", "up"]);
        assert_eq!(connector.dial_any(0).await.unwrap().1.client, "up");
        assert_eq!(began.elapsed(), HEAD_START);
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_callers_share_one_failure() {
        let connector = connector(&["silent"]);
        let outcomes = join_all((0..5).map(|_| connector.connect())).await;
        assert!(outcomes.iter().all(Result::is_err));
        assert_eq!(connector.dialer.dials.load(Relaxed), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unanswered_request_breaks_watches_and_moves_on() {
        let connector = connector(&["a", "b"]);
        let first = connector.connect().await.unwrap();
        let mut changes = first.lifeline().guard(stream::pending());
        let error = first.request(pending::<Result<(), _>>()).await.unwrap_err();
        assert_eq!(changes.next().await.unwrap().unwrap_err(), error);
        assert!(changes.next().await.is_none());
        assert_ne!(connector.connect().await.unwrap().client, first.client);
    }
}
