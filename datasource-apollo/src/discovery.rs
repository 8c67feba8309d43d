//! Finding a config service.
//!
//! Each server of the URL is asked, as a meta server, for the config services that it knows. A few
//! of those are tried, and then the server itself, since the addresses that Apollo lists are often
//! those of a private network. The last list is kept for when the meta server is down.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use rulecast_core::store::{
    StoreError,
    connection::{Connector, Dial, Lifeline},
    url::Server,
};
use rulecast_http_client::Transport;
use tokio::time::timeout;

use crate::{
    service::{Reader, Service},
    session::Session,
    settings::{Address, Settings},
};

const LISTING_TIME: Duration = Duration::from_secs(1);
/// How many of the listed services one dial tries.
const TRIED: usize = 3;
/// How long a service may keep us waiting before the next one is tried as well.
const HEAD_START: Duration = Duration::from_millis(300);
/// One socket for the long poll, and one for reads.
const SOCKETS: usize = 2;

pub struct Dialer {
    settings: Arc<Settings>,
    reader: Reader,
    listed: Mutex<Vec<Address>>,
}

impl Dialer {
    pub fn connector(settings: &Arc<Settings>, reader: Reader) -> Arc<Connector<Self>> {
        let dialer = Self { settings: settings.clone(), reader, listed: Mutex::default() };
        Arc::new(Connector::new(dialer, settings.servers.clone()))
    }

    async fn candidates(&self, meta: Service) -> Vec<Address> {
        if self.settings.discovers
            && let Ok(Ok(listed)) = timeout(LISTING_TIME, meta.others()).await
        {
            *self.listed.lock() = listed;
        }
        let mut candidates = self.listed.lock().clone();
        // A list never switches TLS off, nor on without the authorities to trust.
        candidates.retain(|listed| listed.is_secure == meta.address.is_secure);
        fastrand::shuffle(&mut candidates);
        candidates.truncate(TRIED);
        if !candidates.contains(&meta.address) {
            candidates.push(meta.address);
        }
        candidates
    }
}

impl Dial for Dialer {
    type Client = Arc<Session>;

    async fn dial(&self, server: &Server, lifeline: &Lifeline) -> Result<Arc<Session>, StoreError> {
        let transport = Transport::new(self.settings.tls.as_ref(), lifeline)?;
        let service = |address, client| Service {
            settings: self.settings.clone(),
            reader: self.reader,
            address,
            client,
        };
        let named = self.settings.address_of(server);
        let mut untried =
            self.candidates(service(named.clone(), transport.http())).await.into_iter();
        let open = async |address: Address| {
            let opened = Session::open(service(address.clone(), transport.keeping(SOCKETS))).await;
            opened.map_err(|error| match error {
                StoreError::Unreachable(why) if address != named => {
                    StoreError::Unreachable(format!("the config service {}: {why}", address.server))
                }
                error => error,
            })
        };
        let (mut attempts, mut failures) = (FuturesUnordered::new(), Vec::new());
        loop {
            attempts.extend(untried.next().map(open));
            match timeout(HEAD_START, attempts.next()).await {
                Err(_) => {}
                Ok(Some(Err(StoreError::Unreachable(why)))) => failures.push(why),
                Ok(Some(outcome)) => return outcome,
                Ok(None) => return Err(StoreError::Unreachable(failures.join("; "))),
            }
        }
    }
}
