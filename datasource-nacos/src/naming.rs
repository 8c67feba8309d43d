//! Presence records: the metadata of ephemeral instances of a service named after the fleet.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::{AtomicU64, Ordering},
};

use rulecast_core::store::{Key, Record, StoreError, connection::Connection, outlast_throttling};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{rpc::Rpc, session::Session};

/// Nacos allows an instance's metadata 1,024 characters with their names. A longer record is
/// registered as a batch of instances, each with one part.
const PART_BYTES: usize = 1000;
/// What the metadata of a part takes besides that of a whole record.
const PART_LABEL_BYTES: usize = 12;
const MOST_SERVICES: usize = 20_000;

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
    /// Its number and how many there are, as `02/14`.
    part: Option<String>,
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
    // An address is required. This one cannot resolve, so nothing ever calls it.
    let instance = |port: u64, metadata: Value| {
        json!({
            "ip": format!("{name}.invalid"), "port": port % u64::from(u16::MAX) + 1, "clusterName": "DEFAULT",
            "weight": 1.0, "ephemeral": true, "enabled": true, "healthy": true, "metadata": metadata,
        })
    };
    let request = |name: &'static str,
                   action: &'static str,
                   field: &'static str,
                   content: Value| async move {
        let mut request = about(rpc, fleet);
        (request["type"], request[field]) = (action.into(), content);
        outlast_throttling(|| connection.request(rpc.call(name, &request))).await
    };
    let send = |action, port, metadata| {
        request("InstanceRequest", action, "instance", instance(port, metadata))
    };
    let mut previous = None;
    loop {
        let text = record.borrow_and_update().clone();
        let parts = if *is_official { parts_of(&text) } else { vec![&*text] };
        let port = SEQUENCE.fetch_add(parts.len() as u64, Ordering::Relaxed);
        let metadata = |record: &str| json!({ "record": record, "seq": port.to_string() });
        // r-nacos keeps for ever the metadata that an instance first comes with, so come with none.
        if !is_official {
            send("registerInstance", port, json!({})).await?;
        }
        if let [whole] = parts[..] {
            send("registerInstance", port, metadata(whole)).await?;
        } else {
            let instances = (0..).zip(&parts).map(|(number, part)| {
                let mut metadata = metadata(part);
                metadata["part"] = format!("{number:02}/{}", parts.len()).into();
                instance(port + number, metadata)
            });
            request(
                "BatchInstanceRequest",
                "batchRegisterInstance",
                "instances",
                instances.collect(),
            )
            .await?;
        }
        // Nacos holds one instance or batch of a service for each connection, and r-nacos any number.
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

fn parts_of(mut record: &str) -> Vec<&str> {
    if record.len() <= PART_BYTES {
        return vec![record];
    }
    let mut parts = Vec::new();
    while !record.is_empty() {
        let part;
        (part, record) = record.split_at(record.floor_char_boundary(PART_BYTES - PART_LABEL_BYTES));
        parts.push(part);
    }
    parts
}

pub async fn records(rpc: &Rpc, fleet: &Key) -> Result<Vec<String>, StoreError> {
    let listing: Listing = rpc.call("ServiceQueryRequest", &about(rpc, fleet)).await?.parse()?;
    let instances = listing.service_info.and_then(|service| service.hosts).unwrap_or_default();
    let mut versions = BTreeMap::<_, BTreeMap<_, _>>::new();
    for Instance { ip, metadata } in instances {
        if let Some(Metadata { record: Some(record), seq: Some(seq), part }) = metadata
            && let Ok(seq) = seq.parse::<u64>()
        {
            versions.entry((ip, seq)).or_default().insert(part, record);
        }
    }
    let is_whole = |parts: &BTreeMap<Option<String>, String>| {
        parts.keys().flatten().all(|label| label.ends_with(&format!("/{}", parts.len())))
    };
    let whole = versions.into_iter().filter(|(_, parts)| is_whole(parts));
    let latest: HashMap<_, _> = whole.map(|((ip, _), parts)| (ip, parts)).collect();
    Ok(latest.into_values().map(|parts| parts.into_values().collect()).collect())
}

/// The first services of the group, which may hold the user's own too.
pub async fn fleets(rpc: &Rpc) -> Result<Vec<Key>, StoreError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Services {
        service_names: Option<Vec<String>>,
    }
    let (namespace, group) = (rpc.settings.namespace_id(), &rpc.settings.group);
    let request = json!({
        "namespace": namespace, "groupName": group, "serviceName": "",
        "pageNo": 1, "pageSize": MOST_SERVICES,
    });
    let services: Services = rpc.call("ServiceListRequest", &request).await?.parse()?;
    Ok(services.service_names.iter().flatten().filter_map(|name| Key::new(name).ok()).collect())
}

fn about(rpc: &Rpc, fleet: &Key) -> Value {
    let settings = &rpc.settings;
    json!({ "namespace": settings.namespace_id(), "groupName": settings.group, "serviceName": fleet })
}
