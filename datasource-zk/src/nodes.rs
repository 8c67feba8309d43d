//! Creating, replacing and listing the nodes that hold documents.

use rulecast_core::{
    key::Key,
    store::{StoreError, Version, is_history_text},
};
use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, Error, Permission};

use crate::session::store_error;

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

pub async fn create(client: &Client, path: &str, bytes: &[u8]) -> Result<(), Error> {
    let acls = make_parents(client, path).await?;
    client.create(path, bytes, &CreateMode::Persistent.with_acls(Acls::new(&acls))).await.map(drop)
}

/// Creates the missing parents of `path`, and returns the ACL that it should inherit.
///
/// ZooKeeper has no inheritance, so without this a new node would be open in a guarded tree.
pub async fn make_parents(client: &Client, path: &str) -> Result<Vec<Acl>, Error> {
    let mut nearest = parent(path);
    let acls = loop {
        match client.get_acl(nearest).await {
            Err(Error::NoNode) if nearest != "/" => nearest = parent(nearest),
            found => break inheritable(found?.0),
        }
    };
    if nearest != parent(path) {
        client.mkdir(parent(path), &CreateMode::Persistent.with_acls(Acls::new(&acls))).await?;
    }
    Ok(acls)
}

/// Only an admin of a node is shown the digests in its ACL. Others can grant just themselves.
fn inheritable(mut acls: Vec<Acl>) -> Vec<Acl> {
    let is_masked = |acl: &Acl| acl.scheme() == "digest" && acl.id().ends_with(":x");
    if acls.iter().any(is_masked) {
        acls.retain(|acl| !is_masked(acl));
        acls.push(Acl::new(Permission::ALL, AuthId::authed()));
    }
    acls
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|p| !p.is_empty()).unwrap_or("/")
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
        // A fleet's node has a child for each instance, and holds no key.
        children.retain(|name| !is_history_text(name) && !name.ends_with(".instances"));
        found += children.len();
        if found > MAX_LISTED {
            return Err(StoreError::Refused(format!("{top} has too many nodes to list")));
        }
        let paths = children.iter().map(|name| format!("{}/{name}", path.trim_end_matches('/')));
        unvisited.extend(paths.filter(|path| path != "/zookeeper"));
    }
    Ok(keys)
}
