//! A stand-in for Apollo 2.4.0 with one app, since the real server must be built from source.
//!
//! It has the real one's traps, and the tests `apollo::the_server_*` hold the two to the same
//! answers. It differs in announcing a release after 20 ms, where Apollo takes up to a second.

mod config_service;
mod database;
mod portal;

use std::{collections::HashMap, fs, path::PathBuf, sync::Arc};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    extract::{Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    runtime::{self, Runtime},
    sync::watch,
};

use self::database::Database;
use crate::proxy::bind;

pub struct StandIn {
    server: Arc<Server>,
    file: PathBuf,
    runtime: Option<Runtime>,
}

struct Server {
    database: Mutex<Database>,
    /// Rises with each release.
    releases: watch::Sender<()>,
    config_port: u16,
}

struct Call {
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    query: HashMap<String, String>,
    body: Value,
}

impl Call {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    fn field(&self, name: &str) -> &str {
        self.body[name].as_str().unwrap_or_default()
    }

    fn path(&self) -> Vec<&str> {
        self.uri.path().split('/').skip(1).collect()
    }
}

/// A body, or else a status and its message. Null stands for no body.
type Outcome = Result<Value, (u16, String)>;

impl StandIn {
    /// Serves the database in `file`, or an empty one.
    pub fn start(config_port: u16, portal_port: u16, file: PathBuf) -> Result<Self> {
        let saved = fs::read(&file).ok().map(|saved| serde_json::from_slice(&saved));
        let database = Mutex::new(saved.transpose()?.unwrap_or_default());
        let server = Arc::new(Server { database, releases: watch::Sender::new(()), config_port });
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        for port in [config_port, portal_port] {
            let listener = bind(port)?;
            listener.set_nonblocking(true)?;
            let router = Router::new().fallback(serve).with_state((server.clone(), port));
            runtime.spawn(async {
                let listener =
                    TcpListener::from_std(listener)?.tap_io(|socket| _ = socket.set_nodelay(true));
                axum::serve(listener, router).await
            });
        }
        Ok(Self { server, file, runtime: Some(runtime) })
    }

    /// Closes every socket, and saves the database.
    pub fn stop(mut self) -> Result<()> {
        drop(self.runtime.take());
        Ok(fs::write(&self.file, serde_json::to_vec(&*self.server.database.lock())?)?)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.runtime.take().map(Runtime::shutdown_background).unwrap_or_default();
    }
}

async fn serve(
    State((server, port)): State<(Arc<Server>, u16)>,
    Query(query): Query<HashMap<String, String>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let call = Call { method, uri, headers, query, body };
    let outcome = match port == server.config_port {
        true => config_service::answer(&server, &call).await,
        false => portal::answer(&server, &call).await,
    };
    let (status, body) = match outcome {
        Ok(body) => (200, body),
        Err((status @ ..400, _)) => (status, Value::Null),
        Err((status, message)) if message.is_empty() => (status, json!({ "status": status })),
        Err((status, message)) => (status, json!({ "status": status, "message": message })),
    };
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let status = StatusCode::from_u16(status).expect("a status");
    (status, [("content-type", "application/json;charset=UTF-8")], body).into_response()
}

/// A status that comes with no message.
fn bare<T>(status: u16) -> Result<T, (u16, String)> {
    Err((status, String::new()))
}
