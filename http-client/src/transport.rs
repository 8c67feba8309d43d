//! HTTP clients that reach the given server only: they follow no redirect and use no proxy.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use rulecast_core::store::{StoreError, connection::Lifeline, url::Tls};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

/// Short, so that a store soon goes on without a port whose packets a firewall drops.
const HTTP_CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);

/// A client for `http://` and `https://`. Clones share its sockets.
pub type Client<B = Full<Bytes>> = legacy::Client<HttpsConnector<HttpConnector>, B>;

/// Makes the clients of one connection.
pub struct Transport {
    tls: ClientConfig,
    tasks: Tasks,
}

impl Transport {
    /// Reads the files of `tls`. Without it, no certificate is trusted.
    pub fn new(tls: Option<&Tls>, lifeline: &Lifeline) -> Result<Self, StoreError> {
        Ok(Self { tls: tls_config(tls)?, tasks: Tasks(lifeline.clone()) })
    }

    /// A client that keeps one HTTP/2 connection.
    #[cfg(feature = "http2")]
    pub fn http2<B: hyper::body::Body<Data: Send> + Send>(&self) -> Client<B> {
        let connector = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone());
        legacy::Client::builder(self.tasks.clone())
            .http2_only(true)
            .pool_idle_timeout(None)
            .build(connector.https_or_http().enable_http2().wrap_connector(tcp()))
    }

    /// A client that keeps no connection, for the rare login or listing.
    pub fn http(&self) -> Client {
        self.keeping(0)
    }

    /// An HTTP/1 client that keeps up to `idle` unused connections to each server.
    pub fn keeping(&self, idle: usize) -> Client {
        let mut tcp = tcp();
        tcp.set_connect_timeout(Some(HTTP_CONNECT_TIMEOUT));
        let connector = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone());
        legacy::Client::builder(self.tasks.clone())
            .pool_max_idle_per_host(idle)
            .build(connector.https_or_http().enable_http1().wrap_connector(tcp))
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Without this, each request waits for a delayed acknowledgement.
    tcp.set_nodelay(true);
    tcp
}

fn tls_config(tls: Option<&Tls>) -> Result<ClientConfig, StoreError> {
    let pem = tls.map(Tls::read).transpose()?;
    let mut roots = RootCertStore::empty();
    if let Some(pem) = &pem {
        roots.add_parsable_certificates(match &pem.ca {
            Some(ca) => certificates(ca)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
    }
    // Naming the provider keeps rustls from panicking in a build that has two.
    #[allow(deprecated, reason = "ring needs no more than a C compiler, and builds quickly")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .with_root_certificates(roots);
    let Some((cert, key)) = pem.and_then(|pem| pem.identity) else {
        return Ok(config.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| unusable("the key file holds no private key"))?;
    config.with_client_auth_cert(certificates(&cert)?, key).map_err(unusable)
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| unusable("a file holds no certificate"))
}

fn unusable(problem: impl std::fmt::Display) -> StoreError {
    StoreError::Refused(format!("TLS: {problem}"))
}

/// Ends the clients' tasks, and so their sockets, with the connection.
#[derive(Clone)]
struct Tasks(Lifeline);

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}
