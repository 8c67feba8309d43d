//! What Nacos tells only over HTTP: which configs and namespaces exist, and what its database
//! holds about one config.

use rulecast_core::store::{Key, StoreError};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::http::{Http, encode};

/// A search gives the content of each config, so a page of the largest must fit in an answer.
const PAGE_SIZE: usize = 10;

/// A config's name, as a listing gives it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub data_id: String,
    #[serde(alias = "groupName")]
    pub group: String,
}

/// A config as the database has it. Reads over gRPC come from a cache.
#[derive(Deserialize)]
pub struct Row {
    pub content: String,
    pub md5: String,
    #[serde(flatten)]
    pub notes: Notes,
}

/// What people have entered about a config. A publish erases whatever of it is not sent again.
#[derive(Default, Deserialize, Serialize)]
pub struct Notes {
    desc: Option<String>,
    r#use: Option<String>,
    effect: Option<String>,
    schema: Option<String>,
}

#[derive(Deserialize)]
pub struct Namespace {
    #[serde(rename = "namespace")]
    pub id: String,
    #[serde(rename = "namespaceShowName")]
    pub name: String,
}

/// The dataIds in the group.
pub async fn data_ids(http: &Http) -> Result<Vec<String>, StoreError> {
    let settings = &http.settings;
    let v1 = format!("/v1/cs/history/configs?{}", encode(&[("tenant", &settings.namespace)]));
    let v3 = encode(&[("namespaceId", settings.namespace_id())]);
    // This index leaves out the content. r-nacos lacks it, and it takes the right to read the
    // whole namespace.
    let index = http.get(&v1, &format!("/v3/admin/cs/history/configs?{v3}")).await;
    let mut listed: Vec<Listed> = Vec::new();
    match index.and_then(|index| parse(index, "list of dataIds")) {
        Ok(index) => listed = index,
        Err(error) if error.is_transient() => return Err(error),
        Err(_) => {
            for number in 1.. {
                listed.extend(search(http, &settings.group, "", number).await?);
                if listed.len() < number * PAGE_SIZE {
                    break;
                }
            }
        }
    }
    let ours = listed.into_iter().filter(|config| config.group == settings.group);
    Ok(ours.map(|config| config.data_id).collect())
}

/// One page of the configs in the namespace. An empty group or dataId stands for any.
pub async fn search(
    http: &Http,
    group: &str,
    data_id: &str,
    page: usize,
) -> Result<Vec<Listed>, StoreError> {
    let query = format!("search=accurate&pageSize={PAGE_SIZE}&pageNo={page}");
    let mut answer = configs(http, "/list", group, data_id, &query).await?;
    parse(answer.get_mut("pageItems").map(Value::take).unwrap_or_default(), "list of dataIds")
}

/// Only for an official Nacos: r-nacos answers with the bare content.
pub async fn row(http: &Http, key: &Key) -> Result<Row, StoreError> {
    let answer = configs(http, "", &http.settings.group, key.as_str(), "show=all").await?;
    parse(answer, "details of the config")
}

/// The addresses that get a beta of the key, if it has one. Only for an official Nacos.
pub async fn beta_ips(http: &Http, key: &Key) -> Option<String> {
    let beta =
        configs(http, "/beta", &http.settings.group, key.as_str(), "beta=true").await.ok()?;
    let rule_of_v3: Value =
        beta["grayRule"].as_str().and_then(|rule| rule.parse().ok()).unwrap_or_default();
    Some(beta["betaIps"].as_str().or(rule_of_v3["expr"].as_str())?.into())
}

pub async fn namespaces(http: &Http) -> Result<Vec<Namespace>, StoreError> {
    let answer = http.get("/v1/console/namespaces", "/v3/admin/core/namespace/list").await?;
    parse(answer, "list of namespaces")
}

async fn configs(
    http: &Http,
    v3_path: &str,
    group: &str,
    data_id: &str,
    query: &str,
) -> Result<Value, StoreError> {
    let settings = &http.settings;
    let v1 = encode(&[("tenant", &settings.namespace), ("group", group), ("dataId", data_id)]);
    let v3 = [("namespaceId", settings.namespace_id()), ("groupName", group), ("dataId", data_id)];
    let v3 = format!("/v3/admin/cs/config{v3_path}?{}&{query}", encode(&v3));
    http.get(&format!("/v1/cs/configs?{v1}&{query}"), &v3).await
}

fn parse<T: DeserializeOwned>(answer: Value, what: &str) -> Result<T, StoreError> {
    serde_json::from_value(answer).map_err(|_| StoreError::Refused(format!("Nacos gave no {what}")))
}
