//! The server's side of the token protocol.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt};
use rulecast_engine::Arg;
use rulecast_rules::rule::Kind;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};
use tokio_util::codec::Framed;

use super::wire::{Asked, Question, Status, codec};

const MOST_CONNECTIONS: usize = 1024;
/// The requests of one connection that may be waiting for the backend.
const MOST_AT_ONCE: usize = 1024;

/// A client's request for tokens.
#[derive(Debug, PartialEq, Eq)]
pub struct Demand {
    /// Flow, or hot-parameter. Each has ids of its own.
    pub kind: Kind,
    /// The rule's `flowId`.
    pub flow_id: i64,
    /// How many.
    pub count: u32,
    /// For a hot-parameter rule, the values that each need so many.
    pub values: Vec<Arg<'static>>,
}

/// Decides what a token server answers.
pub trait Issuer: Send + Sync + 'static {
    /// How many instances share the limits.
    fn clients(&self) -> u64;

    /// Whether the tokens are granted; `None` if there is no such rule.
    fn issue(&self, demand: Demand) -> impl Future<Output = Option<bool>> + Send;
}

/// Answers Java's token clients for as long as it is awaited.
pub async fn serve_tokens(listener: TcpListener, issuer: Arc<impl Issuer>) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((socket, _)) => _ = connections.spawn(converse(socket, issuer.clone())),
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
            Some(ended) = connections.join_next() => if let Ok(Err(error)) = ended {
                tracing::debug!(%error, "a token client has gone");
            }
        }
    }
}

async fn converse(socket: TcpStream, issuer: Arc<impl Issuer>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (answers, frames) = Framed::new(socket, codec()).split();
    let issuer = &*issuer;
    let answer = |frame: bytes::BytesMut| async move {
        let Asked { head, question } = Asked::decode(&frame).ok_or(io::ErrorKind::InvalidData)?;
        let (status, number) = match question {
            Some(Question::Ping) => (Status::Granted, issuer.clients()),
            Some(Question::Tokens(demand)) => match issuer.issue(demand).await {
                Some(true) => (Status::Granted, 0),
                Some(false) => (Status::Blocked, 0),
                None => (Status::NoRule, 0),
            },
            None => (Status::BadRequest, 0),
        };
        Ok(head.answer(status, number.try_into().unwrap_or(i32::MAX)))
    };
    frames.map_ok(answer).try_buffer_unordered(MOST_AT_ONCE).forward(answers).await
}
