//! Creating, replacing and listing the nodes that hold documents.

use rulecast_core::store::{Key, StoreError, Version, is_history_text};
use zookeeper_client::{Acls, Client, CreateMode, Error};

use crate::{
    acl::{Inherited, parent},
    session::store_error,
};

/// A listing gives up beyond this many nodes: the root may be shared with other systems.
const MAX_LISTED: usize = 10_000;

pub async fn replace(
    client: &Client,
    path: &str,
    expected: &Version,
    bytes: &[u8],
) -> Result<(), Error> {
    let stat = client.check_stat(path).await?.ok_or(Error::NoNode)?;
    if *expected != Version::Revision(stat.mzxid) {
        return Err(Error::BadVersion);
    }
    client.set_data(path, bytes, Some(stat.version)).await.map(drop)
}

/// Creates the node, and any missing parents.
pub async fn create(
    client: &Client,
    path: &str,
    bytes: &[u8],
    inherited: &Inherited,
) -> Result<(), Error> {
    let options = CreateMode::Persistent.with_acls(Acls::new(&inherited.acls));
    if inherited.lacks_parent {
        client.mkdir(parent(path), &options).await?;
    }
    client.create(path, bytes, &options).await.map(drop)
}

/// The lasting nodes under `root` that hold data and may be read.
pub async fn keys(client: &Client, root: &str) -> Result<Vec<Key>, StoreError> {
    let top = root.strip_suffix('/').filter(|top| !top.is_empty()).unwrap_or(root);
    let (mut keys, mut unvisited, mut found) = (Vec::new(), vec![top.to_owned()], 0);
    while let Some(path) = unvisited.pop() {
        let (mut children, stat) = match client.get_children(&path).await {
            Ok(node) => node,
            Err(Error::NoNode) => continue,
            Err(Error::NoAuth) if path != top => continue,
            Err(error) => return Err(store_error(&path, error)),
        };
        if stat.data_length > 0 && stat.ephemeral_owner == 0 {
            keys.extend(path.strip_prefix(root).and_then(|name| Key::new(name).ok()));
        }
        // A fleet has a node for each instance, and none of them is a key.
        children.retain(|name| !is_history_text(name) && !name.contains(".instances"));
        found += children.len();
        if found > MAX_LISTED {
            return Err(StoreError::Refused(format!("{top} has too many nodes to list")));
        }
        let paths = children.iter().map(|name| format!("{}/{name}", path.trim_end_matches('/')));
        unvisited.extend(paths.filter(|path| path != "/zookeeper"));
    }
    Ok(keys)
}
