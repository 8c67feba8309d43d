//! Each center's client with nothing above it. For Nacos, that is our own.

use std::{sync::mpsc::Sender, time::Instant};

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use rulecast::{open_store, store::Key};
use rulecast_tests::{Center, Product};
use zookeeper_client::AddWatchMode;

/// When a value came into a client's hands, and the value.
pub type Arrival = (Instant, Vec<u8>);

/// Where the test centers' URLs put a key in etcd and ZooKeeper.
fn path(key: &str) -> String {
    format!("/rules/{key}")
}

/// A second client, which overwrites keys that exist.
pub enum Publisher<'a> {
    Nacos(&'a Center),
    Etcd(Box<etcd_client::Client>),
    ZooKeeper(zookeeper_client::Client),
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
            product => bail!("{product} has no client"),
        })
    }

    pub async fn publish(&mut self, key: &str, text: &str) -> Result<()> {
        match self {
            Self::Nacos(center) => center.write(key, text),
            Self::Etcd(etcd) => _ = etcd.put(path(key), text, None).await?,
            Self::ZooKeeper(zk) => _ = zk.set_data(&path(key), text.as_bytes(), None).await?,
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
    }
}
