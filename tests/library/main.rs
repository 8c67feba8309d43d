//! The `rulecast` crate as a service uses it, on files and over real sockets.

mod attribute;
mod client_layer;
mod command_port;
mod environment;
mod examples;
mod gateways;
mod grpc;
mod layer;
mod metrics;
mod one_writer;
mod reloads;
mod shared_rules;
mod switches;

use std::{
    fs,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use rulecast::{
    Builder, Engine, ManualClock, Rulecast,
    rule::{Kind, Rules},
};
use tempfile::TempDir;

/// A directory of rules for the app `shop` in `prod`.
struct Source(TempDir);

impl Source {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn url(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn path(&self, kind: Kind) -> PathBuf {
        self.0.path().join(format!("shop-{kind}-prod.json"))
    }

    fn write(&self, kind: Kind, text: &str) {
        fs::write(self.path(kind), text).unwrap();
    }

    fn builder(&self) -> Builder {
        Rulecast::builder(self.url(), "shop").env("prod").instance("web-1").state_dir(None)
    }
}

/// An engine whose clock stands still, so that no window moves under a slow test.
fn still_engine(documents: &[(Kind, &str)]) -> (Engine, ManualClock) {
    let clock = ManualClock::new();
    let engine = Engine::builder().clock(clock.clone()).build();
    for (kind, text) in documents {
        engine.load(&Rules::read(*kind, text.as_bytes()).unwrap().value);
    }
    (engine, clock)
}

fn passes(engine: &Engine, resource: &str, calls: usize) -> usize {
    (0..calls).filter(|_| engine.entry(resource).is_ok()).count()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "it did not happen within 20 s");
        thread::sleep(Duration::from_millis(5));
    }
}

fn http() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    config.timeout_global(Some(Duration::from_secs(20))).build().into()
}

type Answer = (u16, String);

fn answer(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Answer {
    let mut response = response.unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

fn get(url: &str, headers: &[(&str, &str)]) -> Answer {
    answer(
        headers
            .iter()
            .fold(http().get(url), |request, &(name, value)| request.header(name, value))
            .call(),
    )
}

/// Serves on loopback until the runtime is dropped, and gives the address.
fn serve(runtime: &tokio::runtime::Runtime, app: axum::Router) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async { axum::serve(listener, app).await });
    format!("http://{address}")
}
