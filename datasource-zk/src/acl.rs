//! The ACL of a new node. ZooKeeper has no inheritance, so without a copy of its ancestor's, a
//! node would be open in a guarded tree.

use rulecast_core::store::StoreError;
use zookeeper_client::{Acl, AuthId, Client, Error};

/// What a new node takes from its nearest ancestor.
pub struct Inherited {
    pub acls: Vec<Acl>,
    /// Whether that ancestor is further up than its parent.
    pub lacks_parent: bool,
}

/// `None` if a copy would shut other users out: only an admin of a node is shown their digests.
pub async fn inherited(
    client: &Client,
    path: &str,
    user: Option<&str>,
) -> Result<Option<Inherited>, Error> {
    let mut nearest = parent(path);
    let shown = loop {
        match client.get_acl(nearest).await {
            Err(Error::NoNode) if nearest != "/" => nearest = parent(nearest),
            found => break found?.0,
        }
    };
    let copy = |acl: Acl| match acl.id().strip_suffix(":x").filter(|_| acl.scheme() == "digest") {
        None => Some(acl),
        masked => (masked == user).then(|| Acl::new(acl.permission(), AuthId::authed())),
    };
    let acls = shown.into_iter().map(copy).collect::<Option<_>>();
    Ok(acls.map(|acls| Inherited { acls, lacks_parent: nearest != parent(path) }))
}

/// Why `path` is not created when nothing can be [`inherited`].
pub fn hidden(path: &str) -> StoreError {
    StoreError::Forbidden(format!(
        "{path}: creating it takes the admin permission (a) on its nearest ancestor, to copy the \
         ACL for that node's other users"
    ))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|p| !p.is_empty()).unwrap_or("/")
}
