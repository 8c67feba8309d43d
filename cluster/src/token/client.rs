//! One connection to a token server, on which any number of requests may be under way.

use std::{collections::HashMap, io};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, stream};
use parking_lot::Mutex;
use rulecast_core::store::{StoreError, url::Server};
use std::sync::Arc;
use tokio::{
    net::TcpStream,
    sync::{mpsc, oneshot},
};
use tokio_util::codec::Framed;

use super::wire::{Request, Response, codec};

/// Java's ids wrap here.
const LAST_XID: i32 = 999_999_999;

/// The connection closes when this is dropped.
pub(super) struct Client {
    outbox: mpsc::UnboundedSender<Bytes>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    last_xid: i32,
    open: HashMap<i32, oneshot::Sender<Response>>,
    /// Why the connection has ended.
    ending: Option<String>,
}

impl Client {
    pub async fn connect(server: &Server) -> Result<Self, StoreError> {
        let unreachable = |error| StoreError::Unreachable(format!("{server}: {error}"));
        let socket = TcpStream::connect(server.to_string()).await.map_err(unreachable)?;
        socket.set_nodelay(true).map_err(unreachable)?;
        let (outbox, requests) = mpsc::unbounded_channel();
        let client = Self { outbox, calls: Arc::default() };
        let (calls, server) = (client.calls.clone(), server.clone());
        tokio::spawn(async move {
            let ending = match converse(socket, requests, &calls).await {
                Ok(()) => format!("{server} closed the connection"),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    format!("{server} is not a token server")
                }
                Err(error) => format!("{server}: {error}"),
            };
            *calls.lock() = Calls { ending: Some(ending), ..Calls::default() };
        });
        Ok(client)
    }

    pub async fn call(&self, request: Request<'_>) -> Result<Response, StoreError> {
        let (sender, response) = oneshot::channel();
        {
            let calls = &mut *self.calls.lock();
            calls.last_xid = calls.last_xid % LAST_XID + 1;
            if calls.ending.is_none() && self.outbox.send(request.encode(calls.last_xid)).is_ok() {
                calls.open.insert(calls.last_xid, sender);
            } else {
                drop(sender);
            }
        }
        let ending =
            |_| StoreError::Unreachable(self.calls.lock().ending.clone().unwrap_or_default());
        response.await.map_err(ending)
    }
}

async fn converse(
    socket: TcpStream,
    mut requests: mpsc::UnboundedReceiver<Bytes>,
    calls: &Mutex<Calls>,
) -> io::Result<()> {
    let (mut sink, mut frames) = Framed::new(socket, codec()).split();
    let mut requests = stream::poll_fn(|context| requests.poll_recv(context)).map(Ok);
    let listen = async {
        while let Some(frame) = frames.next().await {
            let response = Response::decode(&frame?).ok_or(io::ErrorKind::InvalidData)?;
            if let Some(caller) = calls.lock().open.remove(&response.xid) {
                _ = caller.send(response);
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = sink.send_all(&mut requests) => ended,
        ended = listen => ended,
    }
}
