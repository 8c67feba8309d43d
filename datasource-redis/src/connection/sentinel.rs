//! Finding the master through Redis Sentinel, and noticing when it is replaced.
//!
//! A master that has been replaced may hang, or go on taking writes that are then lost. So a
//! connection to it ends as soon as a sentinel names another.

use std::{sync::Arc, time::Duration};

use redis::{PushInfo, aio::MultiplexedConnection};
use rulecast_core::store::{
    StoreError,
    connection::{Connector, Dial, Lifeline},
    url::Server,
};
use tokio::{sync::Notify, time::timeout};

use super::{
    node::{Access, Role},
    settings::Settings,
    store_error,
};

/// How often a sentinel is asked, in case that its announcement does not arrive.
const ASK_EVERY: Duration = Duration::from_secs(5);

/// Dials the sentinels of a URL.
#[derive(Clone)]
pub struct Sentinels {
    settings: Arc<Settings>,
    /// Notified when a sentinel announces a failover, or hangs up.
    news: Arc<Notify>,
}

impl Dial for Sentinels {
    type Client = MultiplexedConnection;

    async fn dial(&self, server: &Server, _: &Lifeline) -> Result<Self::Client, StoreError> {
        let credentials = self.settings.sentinel_credentials();
        let access = Access::new(credentials.as_ref(), 0, self.settings.url.tls.as_ref())?;
        let news = self.news.clone();
        let pushes = move |_: PushInfo| {
            news.notify_one();
            Ok::<_, ()>(())
        };
        match access.open(server, pushes).await {
            Ok((mut sentinel, Role::Sentinel)) => {
                // A user who may not subscribe learns of a failover by asking.
                let _ = sentinel.subscribe("+switch-master").await;
                Ok(sentinel)
            }
            Ok(_) => Err(StoreError::Refused(format!(
                "{server} is no sentinel; check the port, or leave out the option master"
            ))),
            Err(StoreError::BadLogin(_)) => Err(StoreError::BadLogin(format!(
                "the sentinel {server} refused the login; check sentinel_user and sentinel_password"
            ))),
            Err(error) => Err(error),
        }
    }
}

impl Sentinels {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, news: Arc::default() }
    }

    /// Where `sentinel` says that the master is.
    pub async fn master(&self, mut sentinel: MultiplexedConnection) -> Result<Server, StoreError> {
        let name = self.settings.master().unwrap_or_default();
        let mut question = redis::cmd("SENTINEL");
        let answer = question.arg("GET-MASTER-ADDR-BY-NAME").arg(name).query_async(&mut sentinel);
        match answer.await.map_err(store_error)? {
            Some((host, port)) => Ok(Server { host, port }),
            None => Err(StoreError::Refused(format!("the sentinels know no master named {name}"))),
        }
    }

    /// Returns once `master` has been replaced. It asks `first` for as long as that one answers,
    /// and then any other. While none answers, the master stays.
    pub async fn replacement_of(self, master: Server, first: MultiplexedConnection) -> StoreError {
        let any = Connector::new(self.clone(), self.settings.url.servers.clone());
        let mut first = Some(first);
        loop {
            let _ = timeout(ASK_EVERY, self.news.notified()).await;
            let current = match first.clone() {
                Some(sentinel) => timeout(ASK_EVERY, self.master(sentinel)).await.ok(),
                None => Some(any.query(|sentinel| self.master(sentinel.client.clone())).await),
            };
            match current {
                Some(Ok(current)) if current != master => {
                    return StoreError::Unreachable(format!("the master has moved to {current}"));
                }
                Some(Ok(_)) => {}
                _ if first.take().is_some() => self.news.notify_one(),
                _ => {}
            }
        }
    }
}
