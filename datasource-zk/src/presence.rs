//! Presence records: ephemeral nodes under the fleet's node.
//!
//! An instance that cannot see the other users' digests could make that node only for itself, and
//! lock the operators out. Its record is `FLEET@NAME` instead, beside where the node would be.

use rulecast_core::store::{Key, Record, StoreError, connection::Connection};
use zookeeper_client::{Acls, Client, CreateMode, Error, MultiReadResult};

use crate::{
    acl::{self, parent},
    nodes,
    session::{if_present, store_error},
};

/// How many records one request reads.
const BATCH: usize = 500;

/// The path for the record `name`. It makes the fleet's node, if it can do so for every user.
pub async fn place(
    client: &Client,
    fleet: &str,
    name: &str,
    user: Option<&str>,
) -> Result<String, StoreError> {
    let failed = |error| store_error(fleet, error);
    let beside = format!("{fleet}@{name}");
    // A record that an earlier session left there is replaced, and not doubled.
    if client.check_stat(&beside).await.map_err(failed)?.is_some() {
        return Ok(beside);
    }
    if client.check_stat(fleet).await.map_err(failed)?.is_none() {
        let Some(inherited) = acl::inherited(client, fleet, user).await.map_err(failed)? else {
            return Ok(beside);
        };
        match nodes::create(client, fleet, &[], &inherited).await {
            Ok(()) | Err(Error::NodeExists) => {}
            Err(error) => return Err(failed(error)),
        }
    }
    Ok(format!("{fleet}/{name}"))
}

/// Keeps `record` at `path` until its sender is dropped.
pub async fn hold(
    connection: &Connection<Client>,
    path: &str,
    mut record: Record,
) -> Result<(), StoreError> {
    let client = &connection.client;
    loop {
        let text = record.borrow_and_update().clone();
        let put = async { put(client, path, &text).await.map_err(|e| store_error(path, e)) };
        connection.request(put).await?;
        tokio::select! {
            reason = connection.lifeline().broken() => return Err(reason),
            changed = record.changed() => if changed.is_err() { break },
        }
    }
    connection.request(async { if_present(path, client.delete(path, None).await) }).await.map(drop)
}

/// Replaces the node in one step. Setting its data would not do: it may belong to our previous
/// session, and vanish with that.
async fn put(client: &Client, path: &str, text: &str) -> Result<(), Error> {
    // Finding a record takes the right to list its parent, which is guarded like the rules.
    let ephemeral = CreateMode::Ephemeral.with_acls(Acls::anyone_read());
    let mut replace = client.new_multi_writer();
    replace.add_delete(path, None)?;
    replace.add_create(path, text.as_bytes(), &ephemeral)?;
    match replace.commit().await.map_err(Error::from) {
        Err(Error::NoNode) => client.create(path, text.as_bytes(), &ephemeral).await.map(drop),
        outcome => outcome.map(drop),
    }
}

pub async fn records(client: &Client, fleet: &str) -> Result<Vec<String>, StoreError> {
    let (mut paths, beside) = (children(client, fleet).await?, format!("{fleet}@"));
    let siblings = children(client, parent(fleet)).await?;
    paths.extend(siblings.into_iter().filter(|path| path.starts_with(&beside)));
    read_all(client, &paths).await.map_err(|error| store_error(fleet, error))
}

pub async fn fleets(client: &Client, root: &str) -> Result<Vec<Key>, StoreError> {
    let top = root.strip_suffix('/').filter(|top| !top.is_empty()).unwrap_or(root);
    let paths = children(client, top).await?;
    let names = paths.iter().filter_map(|path| path.strip_prefix(root)?.split('@').next());
    Ok(names.filter_map(|name| Key::new(name).ok()).collect())
}

async fn children(client: &Client, path: &str) -> Result<Vec<String>, StoreError> {
    let names = if_present(path, client.list_children(path).await)?.unwrap_or_default();
    Ok(names.iter().map(|name| format!("{}/{name}", path.trim_end_matches('/'))).collect())
}

async fn read_all(client: &Client, paths: &[String]) -> Result<Vec<String>, Error> {
    let mut records = Vec::new();
    for batch in paths.chunks(BATCH) {
        let mut reader = client.new_multi_reader();
        for path in batch {
            reader.add_get_data(path)?;
        }
        records.extend(reader.commit().await?.into_iter().filter_map(|result| match result {
            MultiReadResult::Data { data, .. } => String::from_utf8(data).ok(),
            // The instance left after the listing.
            _ => None,
        }));
    }
    Ok(records)
}
