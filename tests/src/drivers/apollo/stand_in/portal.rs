//! The stand-in's portal: the Open API, and what an administrator does to set it up.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Call, Outcome, Server, bare,
    database::{Branch, Database, Item, Namespace, Release, Token, random_name},
};
use crate::drivers::{
    ROOT,
    apollo::api::{ENV, USER},
};

const VALUE_LIMIT: usize = 20_000;
const KEY_LIMIT: usize = 128;
/// The time from finding that an item does not exist to making it.
const CREATION_TIME: Duration = Duration::from_millis(1);

type Refusal = (u16, String);

pub async fn answer(server: &Server, call: &Call) -> Outcome {
    let path = call.path();
    let ["openapi", "v1", rest @ ..] = &path[..] else { return administer(server, call) };
    authorize(server, call)?;
    let users = ["dataChangeLastModifiedBy", "releasedBy"].map(|name| call.field(name));
    let mut users = users.into_iter().chain([call.parameter("operator")]);
    if let Some(user) = users.find(|user| !["", USER].contains(user)) {
        return Err((400, format!("user not exists for userName:{user}")));
    }
    match (call.method.as_str(), rest) {
        (_, ["envs", ENV, "apps", app, "clusters", cluster, "namespaces", name, rest @ ..]) => {
            let place = Place { server, app, cluster, name };
            match (call.method.as_str(), rest) {
                ("PUT", ["items" | "encodedItems", _]) => place.put(call).await,
                (method, rest) => place.answer(method, rest, call),
            }
        }
        ("PUT", ["envs", ENV, "releases", id, "rollback"]) => {
            roll_back(server, id.parse().or(bare(400))?)
        }
        ("GET", ["apps", _, "envclusters"]) => Ok(json!([{ "env": ENV }])),
        ("POST", ["apps", ROOT, "appnamespaces"]) => {
            let name = format!("{}.{}", call.field("name"), call.field("format"));
            server.database.lock().names.insert(name.trim_end_matches(".properties").into());
            Ok(Value::Null)
        }
        ("POST", ["envs", ENV, "apps", ROOT, "clusters"]) => {
            server.database.lock().clusters.insert(call.field("name").into());
            Ok(Value::Null)
        }
        _ => bare(404),
    }
}

fn authorize(server: &Server, call: &Call) -> Result<(), Refusal> {
    let mut database = server.database.lock();
    let Some(token) = database.tokens.get_mut(call.header("authorization")) else {
        return bare(401);
    };
    if !token.admits() {
        return bare(429);
    }
    match token.is_granted || call.method == "GET" {
        true => Ok(()),
        false => Err((403, "Access is denied".into())),
    }
}

/// Whoever has not logged in is sent to a form.
fn administer(server: &Server, call: &Call) -> Outcome {
    let mut database = server.database.lock();
    let secret = || format!("{:032x}", fastrand::u128(..));
    Ok(match call.path()[..] {
        _ if !call.header("authorization").starts_with("Basic ") => return bare(302),
        ["apps", _, "navtree"] => json!({ "entities": [{ "code": 200 }] }),
        ["apps"] => {
            database.clusters.insert("default".into());
            database.names.insert("application".into());
            Value::Null
        }
        ["consumers"] => {
            let (token, rate) = (secret(), call.body["rateLimit"].as_u64().unwrap_or(0) as u32);
            database.tokens.insert(token.clone(), Token { rate, ..Token::default() });
            json!({ "token": token })
        }
        ["consumers", token, "assign-role"] => {
            database.tokens.entry(token.into()).or_default().is_granted = true;
            Value::Null
        }
        [.., "accesskeys"] => json!({ "id": 1, "secret": database.secret.insert(secret()) }),
        [.., "enable"] => Value::Null,
        _ => return bare(404),
    })
}

/// Leaves the drafts as they are.
fn roll_back(server: &Server, id: u64) -> Outcome {
    let mut database = server.database.lock();
    let (cluster, name) = database.place_of(id).ok_or((400, "release is not active".into()))?;
    let place = Place { server, app: ROOT, cluster: &cluster, name: &name };
    let releases = &mut place.of(&mut database)?.releases;
    if releases.len() < 2 {
        return Err((
            400,
            "Can't rollback namespace because there is only one active release".into(),
        ));
    }
    releases.retain(|release| release.id != id);
    place.announce(&mut database).map(|()| Value::Null)
}

/// A namespace, as a request names it.
struct Place<'a> {
    server: &'a Server,
    app: &'a str,
    cluster: &'a str,
    name: &'a str,
}

impl Place<'_> {
    fn of<'d>(&self, database: &'d mut Database) -> Result<&'d mut Namespace, Refusal> {
        let Self { app, cluster, name, .. } = *self;
        let missing = || {
            (
                404,
                format!(
                    "namespace not found for appId:{app} clusterName:{cluster} namespaceName:{name}"
                ),
            )
        };
        database.namespace(cluster, name).filter(|_| app == ROOT).ok_or_else(missing)
    }

    fn answer(&self, method: &str, path: &[&str], call: &Call) -> Outcome {
        let database = &mut *self.server.database.lock();
        let told = |release: &Release| json!({ "id": release.id, "configurations": release.configurations });
        if path == ["releases", "latest"] {
            let latest = self.of(database).ok().and_then(|namespace| namespace.releases.last());
            return Ok(latest.map(told).unwrap_or_default());
        }
        let namespace = self.of(database)?;
        Ok(match (method, path) {
            ("GET", []) => json!({ "items": namespace.drafts }),
            ("DELETE", [form @ ("items" | "encodedItems"), key]) => {
                let mut key = percent_decode_str(key).collect::<Vec<_>>();
                if *form == "encodedItems" {
                    key = BASE64_STANDARD.decode(key).or(bare(400))?;
                }
                let index = find(namespace, &String::from_utf8_lossy(&key))?;
                namespace.drafts.remove(index.ok_or((404, "item not found".into()))?);
                Value::Null
            }
            ("POST", ["releases"]) => {
                let release = database.release(self.cluster, self.name, None);
                self.announce(database)?;
                release.as_ref().map(told).unwrap_or_default()
            }
            ("GET", ["branches"]) => {
                json!(namespace.branch.as_ref().map(|gray| json!({ "clusterName": gray.name })))
            }
            ("POST", ["branches"]) => {
                let name = random_name();
                namespace.branch = Some(Branch { name: name.clone(), ..Branch::default() });
                database.clusters.insert(name.clone());
                json!({ "clusterName": name })
            }
            ("PUT", ["branches", name, "rules"]) => {
                let list = |name| {
                    serde_json::from_value(call.body["ruleItems"][0][name].clone()).or(bare(400))
                };
                let (ips, labels) = (list("clientIpList")?, list("clientLabelList")?);
                namespace.branch = Some(Branch { name: (*name).into(), ips, labels });
                Value::Null
            }
            ("POST", ["branches", _, "releases"]) => {
                self.announce(database).map(|()| Value::Null)?
            }
            ("DELETE", ["branches", _]) => {
                namespace.branch = None;
                self.announce(database).map(|()| Value::Null)?
            }
            _ => return bare(404),
        })
    }

    /// The last write wins, and two creations both succeed.
    async fn put(&self, call: &Call) -> Outcome {
        let [key, value, comment, editor] = ["key", "value", "comment", "dataChangeLastModifiedBy"]
            .map(|name| call.field(name).to_owned());
        for (what, text, limit) in [("key", &key, KEY_LIMIT), ("value", &value, VALUE_LIMIT)] {
            if text.encode_utf16().count() > limit {
                return Err((400, format!("{what} too long. length limit:{limit}")));
            }
        }
        let item = Item { key, value, comment, editor };
        {
            let mut database = self.server.database.lock();
            let namespace = self.of(&mut database)?;
            if let Some(index) = find(namespace, &item.key)? {
                namespace.drafts[index] = item;
                return Ok(Value::Null);
            }
        }
        sleep(CREATION_TIME).await;
        self.of(&mut self.server.database.lock())?.drafts.push(item);
        Ok(Value::Null)
    }

    /// Lays the gray branch over the latest release, and wakes the polls.
    fn announce(&self, database: &mut Database) -> Result<(), Refusal> {
        let id = database.next_id();
        let namespace = self.of(database)?;
        namespace.notification = Some(id);
        if let Some(branch) = namespace.branch.clone() {
            let base = namespace.releases.last().cloned();
            database.release(&branch.name, self.name, base.as_ref());
        }
        self.server.releases.send_replace(());
        Ok(())
    }
}

fn find(namespace: &Namespace, key: &str) -> Result<Option<usize>, Refusal> {
    let mut found = namespace.drafts.iter().enumerate().filter(|(_, item)| item.key == key);
    match (found.next(), found.next()) {
        (first, None) => Ok(first.map(|(index, _)| index)),
        _ => Err((500, "query did not return a unique result".into())),
    }
}
