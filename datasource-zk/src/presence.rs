//! Presence records: ephemeral nodes under the fleet's node.

use rulecast_core::{connection::Connection, store::StoreError};
use tokio::sync::watch;
use zookeeper_client::{Acls, Client, CreateMode, Error, MultiReadResult};

use crate::{
    nodes::make_parents,
    session::{if_present, store_error},
};

/// How many records one request reads.
const BATCH: usize = 500;

/// Keeps `record` at `path` until its sender is dropped.
pub async fn hold(
    connection: &Connection<Client>,
    path: &str,
    mut record: watch::Receiver<String>,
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
    // Finding a record takes the right to list the fleet's node, which is guarded like the rules.
    let ephemeral = CreateMode::Ephemeral.with_acls(Acls::anyone_read());
    let mut replace = client.new_multi_writer();
    replace.add_delete(path, None)?;
    replace.add_create(path, text.as_bytes(), &ephemeral)?;
    match replace.commit().await.map_err(Error::from) {
        Err(Error::NoNode) => {
            make_parents(client, path).await?;
            client.create(path, text.as_bytes(), &ephemeral).await.map(drop)
        }
        outcome => outcome.map(drop),
    }
}

pub async fn records(client: &Client, fleet: &str) -> Result<Vec<String>, Error> {
    let mut records = Vec::new();
    for names in client.list_children(fleet).await?.chunks(BATCH) {
        let mut reader = client.new_multi_reader();
        for name in names {
            reader.add_get_data(&format!("{fleet}/{name}"))?;
        }
        records.extend(reader.commit().await?.into_iter().filter_map(|result| match result {
            MultiReadResult::Data { data, .. } => String::from_utf8(data).ok(),
            // The instance left after the listing.
            _ => None,
        }));
    }
    Ok(records)
}
