//! Finding the store's own among all the keys of a database.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use redis::{
    Cmd, Value,
    cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo, SingleNodeRoutingInfo},
    cmd, from_redis_value,
};
use rulecast_core::store::{Key, StoreError};

use crate::connection::{route::Route, session::Open, store_error};

/// `SCAN` looks at every key, whatever its prefix, so a large cache would take minutes.
const MOST_KEYS: u64 = 1_000_000;
const KEYS_A_PAGE: u32 = 2000;

/// Those of one `sort`: a document is a `string`, and a fleet a `hash`.
pub async fn keys(connection: Arc<Open>, prefix: &str, sort: &str) -> Result<Vec<Key>, StoreError> {
    let mut route = connection.client.route.clone();
    if connection.client.ask::<u64>(&cmd("DBSIZE")).await? > MOST_KEYS {
        let problem = format!("this Redis holds over {MOST_KEYS} keys, which is too many to list");
        return Err(StoreError::Refused(problem));
    }
    // A backslash makes any character of a pattern stand for itself.
    let pattern: Vec<_> = prefix.bytes().flat_map(|byte| [b'\\', byte]).chain(*b"*").collect();
    let mut keys = BTreeSet::new();
    for master in masters(&mut route).await.map_err(store_error)? {
        let mut cursor = Some(0);
        while let Some(from) = cursor {
            let mut scan = cmd("SCAN");
            scan.arg(from).arg("MATCH").arg(&pattern).arg("COUNT").arg(KEYS_A_PAGE);
            scan.arg("TYPE").arg(sort);
            let (next, names) = page(&mut route, &master, scan).await.map_err(store_error)?;
            let names = names.iter().filter_map(|name| str::from_utf8(name).ok());
            keys.extend(names.filter_map(|name| Key::new(name.strip_prefix(prefix)?).ok()));
            cursor = (next != 0).then_some(next);
        }
    }
    Ok(keys.into_iter().collect())
}

/// The way to each master. Outside a Cluster there is one, and any way leads to it.
async fn masters(route: &mut Route) -> redis::RedisResult<Vec<SingleNodeRoutingInfo>> {
    let Route::Cluster(cluster) = route else { return Ok(vec![SingleNodeRoutingInfo::Random]) };
    let all = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
    let answers: HashMap<String, Value> =
        from_redis_value(cluster.route_command(cmd("PING"), all).await?)?;
    let by_address = |address: &String| {
        let (host, port) = address.rsplit_once(':')?;
        Some(SingleNodeRoutingInfo::ByAddress { host: host.into(), port: port.parse().ok()? })
    };
    Ok(answers.keys().filter_map(by_address).collect())
}

async fn page(
    route: &mut Route,
    master: &SingleNodeRoutingInfo,
    scan: Cmd,
) -> redis::RedisResult<(u64, Vec<Vec<u8>>)> {
    let Route::Cluster(cluster) = route else { return scan.query_async(route).await };
    let answer = cluster.route_command(scan, RoutingInfo::SingleNode(master.clone())).await?;
    Ok(from_redis_value(answer.extract_error()?)?)
}
