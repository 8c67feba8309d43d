//! The stand-in's config service, which is its meta server too.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    Call, Outcome, Server, bare,
    database::{Database, Release},
};
use crate::drivers::{ROOT, apollo::api::signature};

const HOLDS_A_POLL: Duration = Duration::from_secs(60);
/// A release can be read before it is announced.
const ANNOUNCES_AFTER: Duration = Duration::from_millis(20);
const CLOCK_TOLERANCE_MS: u128 = 60_000;

pub async fn answer(server: &Server, call: &Call) -> Outcome {
    match call.path()[..] {
        ["services", "config"] => {
            let url = format!("http://127.0.0.1:{}/", server.config_port);
            Ok(
                json!([{ "appName": "apollo-configservice", "instanceId": url, "homepageUrl": url }]),
            )
        }
        ["configs", app, cluster, namespace] => {
            authenticate(server, call, app)?;
            config(&mut server.database.lock(), call, app, cluster, namespace)
        }
        ["notifications", "v2"] => {
            authenticate(server, call, call.parameter("appId"))?;
            timeout(HOLDS_A_POLL, notification(server, call)).await.unwrap_or(bare(304))
        }
        _ => bare(404),
    }
}

fn authenticate(server: &Server, call: &Call, app: &str) -> Result<(), (u16, String)> {
    let secret = server.database.lock().secret.clone();
    let Some(secret) = secret.filter(|_| app == ROOT) else { return Ok(()) };
    let (millis, now) = (call.header("timestamp"), SystemTime::UNIX_EPOCH.elapsed().unwrap());
    let is_recent =
        millis.parse().is_ok_and(|then: u128| then.abs_diff(now.as_millis()) < CLOCK_TOLERANCE_MS);
    let signed = format!("Apollo {app}:{}", signature(&secret, millis, &call.uri.to_string()));
    if is_recent && call.header("authorization") == signed { Ok(()) } else { bare(401) }
}

fn config(database: &mut Database, call: &Call, app: &str, cluster: &str, name: &str) -> Outcome {
    let found =
        [cluster, "default"].into_iter().find_map(|cluster| served(database, call, cluster, name));
    let Some((cluster, release)) = found.filter(|_| app == ROOT) else { return bare(404) };
    if release.key == call.parameter("releaseKey") {
        return bare(304);
    }
    Ok(json!({
        "appId": app, "cluster": cluster, "namespaceName": name,
        "configurations": release.configurations, "releaseKey": release.key,
    }))
}

/// The release that this caller gets from a cluster, and the cluster or branch that it is of.
fn served(
    database: &mut Database,
    call: &Call,
    cluster: &str,
    name: &str,
) -> Option<(String, Release)> {
    let ip = call.query.get("ip").map_or("127.0.0.1", String::as_str);
    let takes = |listed: &[String], own: &str| listed.iter().any(|one| one == "*" || one == own);
    let branch = database.namespace(cluster, name)?.branch.clone().filter(|branch| {
        (takes(&branch.ips, ip) || takes(&branch.labels, call.parameter("label")))
            && database.namespace(&branch.name, name).is_some_and(|gray| !gray.releases.is_empty())
    });
    let cluster = branch.map_or(cluster.into(), |branch| branch.name);
    let release = database.namespace(&cluster, name)?.releases.last()?.clone();
    Some((cluster, release))
}

/// Answers at once only if there is a higher id than the caller's, and else at the next release.
async fn notification(server: &Server, call: &Call) -> Outcome {
    let asked: Value = serde_json::from_str(call.parameter("notifications")).or(bare(400))?;
    let name = asked[0]["namespaceName"].as_str().unwrap_or_default();
    let latest = || {
        let mut database = server.database.lock();
        let clusters = [call.parameter("cluster"), "default"].into_iter();
        clusters
            .filter_map(|cluster| Some((database.namespace(cluster, name)?.notification?, cluster)))
            .max()
    };
    let (mut releases, before) = (server.releases.subscribe(), latest());
    if before.is_none_or(|(id, _)| Some(id as i64) <= asked[0]["notificationId"].as_i64()) {
        while latest() == before {
            releases.changed().await.or(bare(500))?;
        }
        sleep(ANNOUNCES_AFTER).await;
    }
    let (id, cluster) = latest().expect("a release");
    let details = json!({ format!("{ROOT}+{cluster}+{name}"): id });
    Ok(json!([{ "namespaceName": name, "notificationId": id, "messages": { "details": details } }]))
}
