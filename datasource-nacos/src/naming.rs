//! Presence records: the metadata of ephemeral instances of a service named after the fleet.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
};

use rulecast_core::store::{Key, Record, StoreError, connection::Connection, outlast_throttling};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{rpc::Rpc, session::Session};

/// Orders the records of one process, whose old connection Nacos may list for a while yet.
static SEQUENCE: AtomicU64 = AtomicU64::new(0);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    service_info: Option<Service>,
}

#[derive(Deserialize)]
struct Service {
    hosts: Option<Vec<Instance>>,
}

#[derive(Deserialize)]
struct Instance {
    ip: String,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    record: Option<String>,
    seq: Option<String>,
}

/// Keeps `record` registered until its sender is dropped.
///
/// Taking an instance offline in Nacos's console pins its metadata to its address and port for
/// good. So each version of the record comes with a port of its own.
pub async fn hold(
    connection: &Connection<Session>,
    fleet: &Key,
    name: &str,
    mut record: Record,
) -> Result<(), StoreError> {
    let Session { rpc, is_official, .. } = &connection.client;
    let send = |action: &'static str, port: u64, metadata: Value| async move {
        let mut request = about(rpc, fleet);
        request["type"] = action.into();
        // An address is required. This one cannot resolve, so nothing ever calls it.
        request["instance"] = json!({
            "ip": format!("{name}.invalid"), "port": port, "clusterName": "DEFAULT", "weight": 1.0,
            "ephemeral": true, "enabled": true, "healthy": true, "metadata": metadata,
        });
        outlast_throttling(|| connection.request(rpc.call("InstanceRequest", &request))).await
    };
    let mut previous = None;
    loop {
        let seq = SEQUENCE.fetch_add(1, Ordering::Relaxed);
        let port = seq % u64::from(u16::MAX) + 1;
        let metadata = json!({ "record": *record.borrow_and_update(), "seq": seq.to_string() });
        // r-nacos keeps for ever the metadata that an instance first comes with, so come with none.
        if !is_official {
            send("registerInstance", port, json!({})).await?;
        }
        send("registerInstance", port, metadata).await?;
        // Nacos holds one instance of a service for each connection, and r-nacos any number.
        if let Some(previous) = previous.replace(port).filter(|_| !is_official) {
            send("deregisterInstance", previous, json!({})).await?;
        }
        tokio::select! {
            reason = connection.lifeline().broken() => return Err(reason),
            changed = record.changed() => if changed.is_err() {
                return send("deregisterInstance", port, json!({})).await.map(drop);
            },
        }
    }
}

pub async fn records(rpc: &Rpc, fleet: &Key) -> Result<Vec<String>, StoreError> {
    let listing: Listing = rpc.call("ServiceQueryRequest", &about(rpc, fleet)).await?.parse()?;
    let instances = listing.service_info.and_then(|service| service.hosts).unwrap_or_default();
    let mut found: Vec<_> = instances
        .into_iter()
        .filter_map(|Instance { ip, metadata }| {
            let Metadata { record, seq } = metadata?;
            Some((seq?.parse::<u64>().ok()?, ip, record?))
        })
        .collect();
    found.sort_unstable();
    let latest: HashMap<_, _> = found.into_iter().map(|(_, ip, record)| (ip, record)).collect();
    Ok(latest.into_values().collect())
}

fn about(rpc: &Rpc, fleet: &Key) -> Value {
    let settings = &rpc.settings;
    json!({ "namespace": settings.namespace_id(), "groupName": settings.group, "serviceName": fleet })
}
