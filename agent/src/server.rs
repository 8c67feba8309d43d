//! The agent's HTTP endpoints.

use std::{convert::Infallible, net::IpAddr, sync::Arc};

use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ALLOW, CONTENT_TYPE},
    request::Parts,
};
use hyper::service::service_fn;
use metrics_exporter_prometheus::PrometheusHandle;
use parking_lot::Mutex;
use rulecast::{Rulecast, diff::Printable, internal::http_server, metrics::EngineMetrics};
use tokio::net::TcpListener;

use crate::{checks::Checker, java::Supply};

pub(crate) const MOST_CONNECTIONS: usize = 2048;

pub(crate) type Answer = Response<String>;

pub(crate) struct Server {
    pub rulecast: Rulecast,
    pub checker: Checker,
    pub supply: Supply,
    pub metrics: PrometheusHandle,
    pub calls: Arc<Mutex<EngineMetrics>>,
}

impl Server {
    pub async fn serve(self, listener: TcpListener) -> Infallible {
        let server = Arc::new(self);
        let for_peer = |peer: std::net::SocketAddr| {
            let (server, peer) = (server.clone(), peer.ip().to_canonical());
            service_fn(move |request: Request<_>| {
                let (server, request) = (server.clone(), request.into_parts().0);
                async move { Ok(server.answer(request, peer).await) }
            })
        };
        http_server::serve_each(listener, MOST_CONNECTIONS, for_peer).await
    }

    async fn answer(&self, request: Parts, peer: IpAddr) -> Answer {
        match request.uri.path() {
            // A proxy may ask with the method of the request in question.
            path if path == "/auth" || path.starts_with("/auth/") => {
                self.checker.auth(request, peer).await
            }
            _ if request.method != Method::GET => {
                let mut answer = text(StatusCode::METHOD_NOT_ALLOWED, "use GET");
                answer.headers_mut().insert(ALLOW, HeaderValue::from_static("GET"));
                answer
            }
            "/check" => self.checker.check(request.uri.query().unwrap_or_default()).await,
            "/live" => Answer::default(),
            "/ready" => match self.unreadiness() {
                Some(why) => text(StatusCode::SERVICE_UNAVAILABLE, &why),
                None => text(StatusCode::OK, "ready"),
            },
            "/metrics" => {
                let (metrics, is_ready) = (self.metrics.clone(), self.unreadiness().is_none());
                let calls = self.calls.clone();
                let page = tokio::task::spawn_blocking(move || {
                    calls.lock().record();
                    page_of(&metrics, is_ready)
                });
                let page = page.await;
                typed(StatusCode::OK, "text/plain; version=0.0.4", page.unwrap_or_default())
            }
            _ => text(StatusCode::NOT_FOUND, "there are /check, /auth, /ready, /live and /metrics"),
        }
    }

    fn unreadiness(&self) -> Option<String> {
        let status = self.rulecast.status();
        let lacking = status.keys.iter().filter(|key| !key.ready()).map(|key| key.key.as_str());
        let lacking: Vec<_> = lacking.collect();
        match status.connection_error {
            _ if lacking.is_empty() => self.supply.lack(),
            Some(error) => Some(format!("the rules are not known: {error}")),
            None => Some(format!("the rules are not known: {}", lacking.join(", "))),
        }
    }
}

/// The instance's metrics, as far as they are true of an agent.
fn page_of(metrics: &PrometheusHandle, is_ready: bool) -> String {
    let (page, mut kept) = (metrics.render(), String::new());
    for line in page.split_inclusive('\n') {
        let name = line.trim_start_matches("# TYPE ").split(['{', ' ']).next();
        match (name, line.rsplit_once(' ')) {
            // An agent sees no call end.
            (Some("rulecast_in_flight" | "rulecast_breaker_state"), _) => {}
            (Some("rulecast_ready"), Some((series, _))) if !line.starts_with('#') => {
                kept += &format!("{series} {}\n", u8::from(is_ready));
            }
            _ => kept += line,
        }
    }
    kept
}

/// An answer of one line, which may quote the request.
pub(crate) fn text(status: StatusCode, line: &str) -> Answer {
    typed(status, "text/plain; charset=utf-8", format!("{}\n", Printable(line)))
}

pub(crate) fn typed(status: StatusCode, content_type: &'static str, body: String) -> Answer {
    let mut answer = Answer::new(body);
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}
