//! Reading and writing one config over gRPC.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use rulecast_core::store::{Key, StoreError, Stored, Version, is_history_text};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    catalog::Notes,
    rpc::{Rejection, Rpc},
};

const NOT_FOUND: i32 = 300;
/// Nacos creates a missing key whatever the md5, so one that nothing has means "only if missing".
const NO_SUCH_MD5: &str = "00000000000000000000000000000000";
/// How to ask again for a config that the server is just copying into its cache.
const WHILE_CACHING: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(50);
/// How long a read waits for the md5 and the date that belong to the content.
const CACHE_FOLLOWS_WITHIN: Duration = Duration::from_millis(800);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    content: String,
    md5: String,
    last_modified: Option<u64>,
}

pub async fn read(rpc: &Rpc, key: &Key) -> Result<Option<Stored>, StoreError> {
    read_in(rpc, &rpc.settings.group, key).await
}

pub async fn read_in(rpc: &Rpc, group: &str, key: &Key) -> Result<Option<Stored>, StoreError> {
    if key.as_str().starts_with("cipher-") {
        return Err(StoreError::Refused(format!(
            "{key}: Nacos encrypts a dataId that starts with cipher-, and Rulecast cannot decrypt \
             it; use another key"
        )));
    }
    let (request, began) = (about(rpc, group, key), Instant::now());
    let attempt = || async {
        let Config { content, md5: checksum, last_modified } =
            match rpc.ask("ConfigQueryRequest", &request).await? {
                Ok(answer) => answer.parse()?,
                Err(Rejection { code: NOT_FOUND, .. }) => return Ok(None),
                Err(rejection) if rejection.message.contains("being modified") => {
                    return Err(StoreError::Busy(key.clone()));
                }
                Err(rejection) => return Err(rejection.into()),
            };
        // 2.2 on its embedded database takes the content from there, and the rest from its cache.
        let md5 = md5_of(&content);
        let version = match last_modified {
            _ if checksum != md5 && began.elapsed() < CACHE_FOLLOWS_WITHIN => {
                return Err(StoreError::Busy(key.clone()));
            }
            // Beyond ASCII, the server may be set to take its md5 of another encoding.
            _ if checksum != md5 && content.is_ascii() => Version::Checksum(md5),
            Some(millis @ 1..) => Version::Dated { checksum, millis },
            _ => Version::Checksum(checksum),
        };
        Ok(Some(Stored { bytes: content.into_bytes().into(), version }))
    };
    attempt.retry(WHILE_CACHING).when(|error| matches!(error, StoreError::Busy(_))).await
}

/// One write of a config.
#[derive(Clone, Copy)]
pub struct Publication<'a> {
    pub key: &'a Key,
    /// The md5 of the content to replace; `None` to create the config.
    pub replaces: Option<&'a str>,
    pub content: &'a str,
    pub notes: &'a Notes,
    pub author: Option<&'a str>,
}

impl Publication<'_> {
    pub async fn send(self, rpc: &Rpc) -> Result<Result<(), Rejection>, StoreError> {
        let mut additions = json!(self.notes);
        additions["type"] = if is_history_text(self.key.as_str()) { "text" } else { "json" }.into();
        additions["src_user"] = self.author.into();
        additions.as_object_mut().into_iter().for_each(|all| all.retain(|_, one| !one.is_null()));

        let mut request = about(rpc, &rpc.settings.group, self.key);
        request["content"] = self.content.into();
        request["casMd5"] = self.replaces.unwrap_or(NO_SUCH_MD5).into();
        request["additionMap"] = additions;
        Ok(rpc.ask("ConfigPublishRequest", &request).await?.map(drop))
    }
}

pub fn md5_of(content: &str) -> String {
    format!("{:x}", md5::compute(content))
}

fn about(rpc: &Rpc, group: &str, key: &Key) -> Value {
    json!({ "tenant": rpc.settings.namespace, "group": group, "dataId": key })
}
