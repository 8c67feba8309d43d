//! Counters in Redis or Valkey. Each is one key, which one script reads and writes, so a Cluster
//! spreads them over its nodes.

#[cfg(test)]
mod simulation;

use std::{
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use redis::{Script, ToRedisArgs};
use rulecast_base::Digest;
use rulecast_core::store::{StoreError, url::UrlError};
use rulecast_datasource_redis::connection::{Connection, Connector, error_about};
use rulecast_engine::Arg;

use crate::{
    backend::{Ask, Backend, Beat, Grant, Reply, Session},
    ledger::TICK,
    terms::Terms,
};

static SETTLE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("settle.lua")));
static BEAT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("beat.lua")));

const HEARTBEAT: Duration = Duration::from_secs(1);
/// For how long after its last beat an instance is counted.
const LIFETIME: Duration = Duration::from_secs(3);
const MICROSECOND: u64 = 1000;

pub(crate) struct Redis {
    connector: Connector,
    names: Arc<Names>,
}

struct Names {
    /// What the keys of this app and environment start with.
    prefix: String,
    instance: u64,
}

impl Redis {
    pub fn new(url: &str, app: &str, env: &str) -> Result<Self, UrlError> {
        let connector = Connector::new(url)?;
        // Neither an app's name nor an environment's can hold a slash.
        let prefix = format!("{}rulecast/{app}/{env}/", connector.prefix());
        Ok(Self { connector, names: Arc::new(Names { prefix, instance: fastrand::u64(..) }) })
    }
}

impl fmt::Display for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.connector.fmt(f)
    }
}

#[async_trait]
impl Backend for Redis {
    fn is_ours(&self) -> bool {
        true
    }

    fn heartbeat(&self) -> Duration {
        HEARTBEAT
    }

    /// A digest, since a value may be long or personal.
    fn name_of(&self, value: &Arg<'_>, _: &Terms) -> Option<Box<[u8]>> {
        Some(format!("/{}", Digest::of(text_of(value)).half()).into_bytes().into())
    }

    async fn connect(&self) -> Result<Arc<dyn Session>, StoreError> {
        let connection = self.connector.connect().await?;
        Ok(Arc::new(RedisSession { connection, names: self.names.clone() }))
    }
}

/// As in the engine, `7` and `"7"` are one value.
fn text_of(value: &Arg<'_>) -> String {
    match value {
        Arg::Int(number) => number.to_string(),
        Arg::Text(text) => text.to_string(),
        Arg::List(items) => items.iter().map(|item| text_of(item) + "\0").collect(),
        _ => String::new(),
    }
}

struct RedisSession {
    connection: Connection,
    names: Arc<Names>,
}

#[async_trait]
impl Session for RedisSession {
    async fn beat(&self) -> Result<Beat, StoreError> {
        let key = format!("{}instances", self.names.prefix);
        let mut script = BEAT.key(&key);
        script.arg(self.names.instance).arg(LIFETIME.as_millis() as u64);
        let answer = script.invoke_async(&mut self.connection.clone()).await;
        let (at, instances): (u64, u64) = answer.map_err(|error| error_about(&key, error))?;
        Ok(Beat { at: Some(at.saturating_mul(MICROSECOND)), instances })
    }

    async fn settle(&self, terms: &Terms, value: &[u8], ask: &Ask) -> Result<Reply, StoreError> {
        let key = [self.names.prefix.as_bytes(), terms.pool.as_bytes(), value].concat();
        let mut script = SETTLE.key(key);
        script.arg(arguments(ask, terms.window_secs));
        let answer = script.invoke_async(&mut self.connection.clone()).await;
        let named = |error| error_about(&format!("{}{}", self.names.prefix, terms.pool), error);
        Ok(Reply::Granted(grant(answer.map_err(named)?)))
    }
}

/// What `settle.lua` is given.
fn arguments(ask: &Ask, window_secs: u32) -> impl ToRedisArgs {
    let bucket_length = u64::from(window_secs) * TICK / MICROSECOND;
    let [now, next] = ask.lease;
    ((ask.total, bucket_length, ask.seen, ask.pace, ask.need, now, next), &ask.corrections)
}

/// What it answers.
fn grant([at, born, now, next, dry_for, frees_in, is_contended]: [u64; 7]) -> Grant {
    let [at, dry_for, frees_in] =
        [at, dry_for, frees_in].map(|time| time.saturating_mul(MICROSECOND));
    Grant {
        at: Some(at),
        born: Some(born),
        tokens: [now, next],
        dry_for,
        frees_in,
        is_contended: is_contended == 1,
    }
}
