//! Reading and writing one config.

use std::time::Duration;

use rulecast_core::{
    key::Key,
    store::{StoreError, Stored, Version},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::rpc::{Rejection, Rpc};

const NOT_FOUND: i32 = 300;
/// Nacos creates a missing key whatever the md5, so one that nothing has means "only if missing".
const NO_SUCH_MD5: &str = "00000000000000000000000000000000";
/// How often to ask for a config that the server is just copying into its cache.
const READ_ATTEMPTS: usize = 50;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub content: String,
    pub md5: String,
    last_modified: Option<u64>,
}

pub async fn read(rpc: &Rpc, key: &Key) -> Result<Option<Stored>, StoreError> {
    let request = about(rpc, key);
    for _ in 0..READ_ATTEMPTS {
        match rpc.ask("ConfigQueryRequest", &request).await? {
            Ok(answer) => {
                let Config { content, md5: checksum, last_modified } = answer.parse()?;
                let version = match last_modified {
                    Some(millis @ 1..) => Version::Dated { checksum, millis },
                    _ => Version::Checksum(checksum),
                };
                return Ok(Some(Stored { bytes: content.into_bytes().into(), version }));
            }
            Err(Rejection { code: NOT_FOUND, .. }) => return Ok(None),
            Err(Rejection { message, .. }) if message.contains("being modified") => {
                sleep(Duration::from_millis(20)).await;
            }
            Err(rejection) => return Err(rejection.into()),
        }
    }
    Err(StoreError::Busy(key.clone()))
}

pub async fn publish(
    rpc: &Rpc,
    key: &Key,
    expected: Option<&Version>,
    content: &str,
) -> Result<Result<(), Rejection>, StoreError> {
    let mut request = about(rpc, key);
    request["content"] = content.into();
    request["additionMap"] = json!({ "type": "json" });
    request["casMd5"] = expected.and_then(Version::checksum).unwrap_or(NO_SUCH_MD5).into();
    Ok(rpc.ask("ConfigPublishRequest", &request).await?.map(drop))
}

fn about(rpc: &Rpc, key: &Key) -> Value {
    json!({ "tenant": rpc.settings.namespace, "group": rpc.settings.group, "dataId": key })
}
