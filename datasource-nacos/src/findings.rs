//! Why the instances may not run what a key in our group holds.

use rulecast_core::store::{Finding, Key};

use crate::{catalog, config, session::Session};

/// Where Spring Cloud Alibaba keeps its dataIds unless told otherwise.
const DEFAULT_GROUP: &str = "DEFAULT_GROUP";

pub async fn about(session: &Session, key: &Key) -> Option<Finding> {
    let rpc = &session.rpc;
    if config::read(rpc, key).await.ok()?.is_some() {
        let ips = if session.is_official { catalog::beta_ips(&rpc.http, key).await } else { None };
        return Some(Finding::Beta { key: key.clone(), ips: ips? });
    }
    // The likeliest group is asked for over gRPC, as the HTTP port may be closed to instances.
    let group = match config::read_in(rpc, DEFAULT_GROUP, key).await {
        Ok(Some(_)) => DEFAULT_GROUP.to_owned(),
        _ => catalog::search(&rpc.http, "", key.as_str(), 1).await.ok()?.into_iter().next()?.group,
    };
    (group != rpc.settings.group).then(|| Finding::InOtherGroup { key: key.clone(), group })
}
