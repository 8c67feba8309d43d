//! Each center's client with nothing above it. For Nacos, that is our own, and for Consul plain
//! HTTP. As on ZooKeeper, a Redis client reads the key when it is told of a change.

use std::{sync::mpsc::Sender, time::Instant};

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use redis::{AsyncCommands, aio::MultiplexedConnection};
use rulecast::{
    open_store,
    store::{Key, connection::Lifeline},
};
use rulecast_http_client::{Client, Transport, http::Request, send};
use rulecast_tests::{Center, PATIENCE, Product};
use zookeeper_client::AddWatchMode;

/// When a value came into a client's hands, and the value.
pub type Arrival = (Instant, Vec<u8>);

const SET_AND_PUBLISH: &str =
    "redis.call('SET', KEYS[1], ARGV[1]) redis.call('PUBLISH', KEYS[1], ARGV[1])";

/// Where the test centers' URLs put a key in etcd, ZooKeeper and Consul.
fn path(key: &str) -> String {
    format!("/rules/{key}")
}

fn redis_name(key: &str) -> String {
    format!("rules:{key}")
}

/// A second client, which overwrites keys that exist.
pub enum Publisher<'a> {
    Nacos(&'a Center),
    Etcd(Box<etcd_client::Client>),
    ZooKeeper(zookeeper_client::Client),
    Redis(redis::Client, MultiplexedConnection),
    /// With the address of the key-value API.
    Consul(Client, String),
}

impl<'a> Publisher<'a> {
    pub async fn connect(center: &'a Center) -> Result<Self> {
        let address = center.address();
        Ok(match center.product() {
            Product::Nacos => Self::Nacos(center),
            Product::Etcd => {
                Self::Etcd(etcd_client::Client::connect([address], None).await?.into())
            }
            Product::ZooKeeper => {
                Self::ZooKeeper(zookeeper_client::Client::connect(&address).await?)
            }
            Product::Redis => {
                let client = redis::Client::open(format!("redis://{address}"))?;
                let connection = client.get_multiplexed_async_connection().await?;
                Self::Redis(client, connection)
            }
            Product::Consul => Self::Consul(
                Transport::new(None, &Lifeline::default())?.keeping(1),
                format!("http://{address}/v1/kv"),
            ),
            product => bail!("{product} has no client"),
        })
    }

    pub async fn publish(&mut self, key: &str, text: &str) -> Result<()> {
        match self {
            Self::Nacos(center) => center.write(key, text),
            Self::Etcd(etcd) => _ = etcd.put(path(key), text, None).await?,
            Self::ZooKeeper(zk) => _ = zk.set_data(&path(key), text.as_bytes(), None).await?,
            Self::Redis(_, connection) => {
                let mut script = redis::cmd("EVAL");
                script.arg(SET_AND_PUBLISH).arg(1).arg(redis_name(key)).arg(text);
                script.exec_async(connection).await?;
            }
            Self::Consul(http, api) => {
                let request = Request::put(format!("{api}{}", path(key)));
                send(http, request, text.to_owned(), PATIENCE).await?;
            }
        }
        Ok(())
    }
}

/// Sends an empty arrival when the watch is open, and then each new value of `key`.
pub async fn watch(center: &Center, key: &str, arrivals: Sender<Arrival>) -> Result<()> {
    let arrive = |value: &[u8]| arrivals.send((Instant::now(), value.to_vec()));
    match Publisher::connect(center).await? {
        Publisher::Nacos(_) => {
            let (store, key) = (open_store(&center.url())?, [Key::new(key)?]);
            let mut changes = store.watch(&key).await?;
            arrive(&[])?;
            loop {
                changes.next().await.context("the watch ended")??;
                arrive(&store.read(&key[0]).await?.context("the key is gone")?.bytes)?;
            }
        }
        Publisher::Etcd(mut etcd) => {
            let mut changes = etcd.watch(path(key), None).await?;
            loop {
                let answer = changes.message().await?.context("the watch ended")?;
                arrive(
                    answer
                        .events()
                        .last()
                        .and_then(|event| event.kv())
                        .map_or(&[], |kv| kv.value()),
                )?;
            }
        }
        Publisher::ZooKeeper(zk) => {
            let path = path(key);
            let mut changes = zk.watch(&path, AddWatchMode::Persistent).await?;
            arrive(&[])?;
            loop {
                changes.changed().await;
                arrive(&zk.get_data(&path).await?.0)?;
            }
        }
        Publisher::Redis(client, mut connection) => {
            let (name, mut channel) = (redis_name(key), client.get_async_pubsub().await?);
            channel.subscribe(&name).await?;
            arrive(&[])?;
            loop {
                channel.on_message().next().await.context("the subscription ended")?;
                arrive(&connection.get::<_, Vec<u8>>(&name).await?)?;
            }
        }
        Publisher::Consul(http, api) => {
            let mut index = "0".to_owned();
            loop {
                let request = Request::get(format!("{api}{}?raw&index={index}", path(key)));
                let answer = send(&http, request, "", PATIENCE).await?;
                arrive(answer.body())?;
                index = answer.headers()["X-Consul-Index"].to_str()?.into();
            }
        }
    }
}
