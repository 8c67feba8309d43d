//! Consul's key-value API.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rulecast_core::store::{StoreError, Stored, Version};
use rulecast_http_client::http::Method;
use serde::{Deserialize, Deserializer, de::DeserializeOwned, de::Error};

use crate::agent::{Agent, Query};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

/// Without this, a leader that has just started or been deposed answers with outdated values.
pub const CONSISTENT: (&str, &str) = ("consistent", "");

/// What a query found, and the index after which to wait for a change to it.
pub struct Found<T> {
    pub items: Vec<T>,
    pub index: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Entry {
    #[serde(deserialize_with = "from_base64")]
    pub value: Vec<u8>,
    modify_index: i64,
    /// The session that holds it.
    pub session: Option<String>,
}

impl Entry {
    pub fn is_held(&self, session: &str, text: &str) -> bool {
        self.session.as_deref() == Some(session) && self.value == text.as_bytes()
    }
}

impl Found<Entry> {
    /// The value that a query for one key found.
    pub fn stored(mut self) -> Option<Stored> {
        let Entry { value, modify_index, .. } = self.items.pop()?;
        Some(Stored { bytes: value.into(), version: Version::Revision(modify_index) })
    }
}

/// Gets entries, or with the parameter `keys` their names.
pub async fn get<T: DeserializeOwned>(
    agent: &Agent,
    path: &str,
    query: Query<'_>,
) -> Result<Found<T>, StoreError> {
    let answer = agent.exchange(Method::GET, &address(path), query, "").await?;
    let index = answer.headers().get("X-Consul-Index");
    let index = index.and_then(|index| index.to_str().ok()?.parse().ok());
    // A proxy's 404 has no index, and must not pass for a deletion.
    let is_missing = answer.status() == 404 && index.is_some();
    let items =
        if is_missing { Vec::new() } else { agent.result(&answer, &format!("read {path}"))? };
    Ok(Found { items, index: index.unwrap_or_default() })
}

/// All under `prefix`, by the parameter `keys` or `recurse`.
///
/// Consul leaves out what a token may not read. So before it is believed that there is nothing,
/// one key there is asked for, which Consul does refuse.
pub async fn list<T: DeserializeOwned>(
    agent: &Agent,
    prefix: &str,
    parameter: &str,
) -> Result<Vec<T>, StoreError> {
    let found = get(agent, prefix, &[(parameter, ""), CONSISTENT]).await?;
    if found.items.is_empty() {
        get::<Entry>(agent, &format!("{prefix}*"), &[]).await?;
    }
    Ok(found.items)
}

/// Whether the key was at `index`, or missing if that is 0, and so was written.
pub async fn swap(agent: &Agent, path: &str, index: i64, bytes: &[u8]) -> Result<bool, StoreError> {
    // Writing a key's own value again would leave its index as it is, but for new flags.
    let index = index.to_string();
    let query = [("cas", &*index), ("flags", &*index)];
    let answer = agent.exchange(Method::PUT, &address(path), &query, bytes.to_vec()).await?;
    agent.result(&answer, &format!("write {path}"))
}

fn address(path: &str) -> String {
    format!("kv/{}", utf8_percent_encode(path, ESCAPED))
}

/// An empty value is null.
fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    BASE64_STANDARD.decode(text.unwrap_or_default()).map_err(D::Error::custom)
}
