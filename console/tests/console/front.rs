//! A proxy in front of the console: a login proxy with TLS, or a link that goes bad.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header::AUTHORIZATION},
    response::{IntoResponse, Response},
    serve::Listener,
};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rulecast_tests::eventually;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    sync::watch,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivatePkcs8KeyDer},
    server::TlsStream,
};

use crate::stage::Console;

/// The header in which the login proxy names the person.
pub const USER: &str = "x-forwarded-user";

/// What happens to the requests whose path has some text.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// They wait for the fault to end, and only then reach the console.
    Hold(&'static str),
    /// The console gets them, and its answers wait.
    HoldAnswer(&'static str),
    /// The console gets them, and the page gets a gateway's error.
    LoseAnswer(&'static str),
}

pub struct Front {
    /// The console's URL, by way of this proxy.
    pub url: String,
    fault: watch::Sender<Option<Fault>>,
    has_held_an_answer: Arc<AtomicBool>,
    _runtime: Runtime,
}

#[derive(Clone)]
struct Upstream {
    address: String,
    person: Option<&'static str>,
    fault: watch::Receiver<Option<Fault>>,
    has_held_an_answer: Arc<AtomicBool>,
}

impl Front {
    pub fn plain(console: &Console) -> Self {
        Self::start(console, None)
    }

    /// It speaks TLS, names `person`, and has its own use for `Authorization`.
    pub fn with_login(console: &Console, person: &'static str) -> Self {
        Self::start(console, Some(person))
    }

    fn start(console: &Console, person: Option<&'static str>) -> Self {
        let (runtime, (fault, faults)) = (Runtime::new().unwrap(), watch::channel(None));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let scheme = if person.is_some() { "https" } else { "http" };
        let own = format!("{scheme}://{}/", listener.local_addr().unwrap());
        let address = console.address().trim_end_matches('/').into();
        let upstream =
            Upstream { address, person, fault: faults, has_held_an_answer: Arc::default() };
        let has_held_an_answer = upstream.has_held_an_answer.clone();
        let router = Router::new().fallback(forward).with_state(upstream);
        runtime.spawn(async move {
            match person {
                Some(_) => axum::serve(Tls(listener, acceptor()), router).await,
                None => axum::serve(listener, router).await,
            }
        });
        Self {
            url: console.url.replace(console.address(), &own),
            fault,
            has_held_an_answer,
            _runtime: runtime,
        }
    }

    pub fn impose(&self, fault: Fault) {
        self.fault.send_replace(Some(fault));
    }

    /// Waits until the console has given an answer that [`Fault::HoldAnswer`] keeps from the page.
    #[track_caller]
    pub fn holds_an_answer(&self) {
        eventually("an answer is held", || self.has_held_an_answer.load(Relaxed));
    }

    pub fn mend(&self) {
        self.fault.send_replace(None);
    }
}

async fn forward(State(mut upstream): State<Upstream>, mut request: Request) -> Response {
    let path = request.uri().to_string();
    *request.uri_mut() = format!("{}{path}", upstream.address).parse().unwrap();
    if let Some(person) = upstream.person {
        request.headers_mut().insert(USER, person.parse().unwrap());
        request.headers_mut().insert(AUTHORIZATION, "Bearer the-proxys-own".parse().unwrap());
    }
    let fault = *upstream.fault.borrow();
    if matches!(fault, Some(Fault::Hold(part)) if path.contains(part)) {
        let _ = upstream.fault.wait_for(Option::is_none).await;
    }
    let answer = Client::builder(TokioExecutor::new()).build_http::<Body>().request(request).await;
    if matches!(fault, Some(Fault::HoldAnswer(part)) if path.contains(part)) {
        upstream.has_held_an_answer.store(true, Relaxed);
        let _ = upstream.fault.wait_for(Option::is_none).await;
    }
    let is_lost = matches!(fault, Some(Fault::LoseAnswer(part)) if path.contains(part));
    answer.ok().filter(|_| !is_lost).ok_or(StatusCode::BAD_GATEWAY).into_response()
}

fn acceptor() -> TlsAcceptor {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    #[allow(deprecated, reason = "the provider that the stores use")]
    let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key.into());
    Arc::new(config.unwrap()).into()
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
