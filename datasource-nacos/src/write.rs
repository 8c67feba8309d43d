//! A swap, with all that it takes to make it safe on Nacos and on r-nacos.

use rulecast_core::store::{Key, ReadStore, StoreError, Version};

use crate::{
    NacosStore,
    catalog::{self, Namespace, Notes},
    config::Publication,
    http::Http,
    lost_race,
};

pub async fn swap(
    store: &NacosStore,
    key: &Key,
    expected: Option<&Version>,
    bytes: &[u8],
) -> Result<(), StoreError> {
    let content = str::from_utf8(bytes)
        .map_err(|_| StoreError::Refused("Nacos stores only UTF-8 text".into()))?;
    let connection = store.connector.connect().await?;
    let (http, is_official) = (&connection.client.rpc.http, connection.client.is_official);
    let notes = match expected {
        None => check_namespace(http).await.map(|()| Notes::default())?,
        // r-nacos keeps the notes by itself.
        Some(_) if is_official && !is_rulecasts_own(key) => notes(http, key).await?,
        Some(_) => Notes::default(),
    };

    // r-nacos ignores the md5 of a write, and Nacos ignores it when the key has been deleted.
    let found = store.read(key).await?.map(|stored| stored.version);
    if !Version::is_expected(found.as_ref(), expected) {
        return Err(StoreError::Conflict(key.clone()));
    }
    let connection = store.connector.connect().await?;
    let rpc = &connection.client.rpc;
    let (replaces, author) = (expected.and_then(Version::checksum), store.author.as_deref());
    let write = Publication { key, replaces, content, notes: &notes, author };
    match connection.request(write.send(rpc)).await? {
        Ok(()) if is_official && expected.is_none() => lost_race::check_creation(rpc, write).await,
        Ok(()) => Ok(()),
        Err(rejection) if rejection.message.contains("Incorrect string value") => {
            Err(StoreError::Refused(format!(
                "{key}: Nacos's MySQL table takes no character of four bytes, such as an emoji; \
                 write it as a JSON escape"
            )))
        }
        Err(rejection) => Err(lost_race::settle_refusal(rpc, write, rejection).await),
    }
}

/// Nobody describes a rollout or a history, and an abort should not wait for the HTTP port.
fn is_rulecasts_own(key: &Key) -> bool {
    key.as_str().ends_with(".rollout") || key.as_str().contains(".history")
}

/// The notes to send again. The rules matter more, so the write goes on if they cannot be had.
async fn notes(http: &Http, key: &Key) -> Result<Notes, StoreError> {
    match catalog::row(http, key).await {
        Ok(row) => Ok(row.notes),
        Err(error @ StoreError::Throttled(_)) => Err(error),
        Err(error) => {
            tracing::warn!(%key, %error, "cannot read the description, so this write erases it");
            Ok(Notes::default())
        }
    }
}

/// Nacos takes a write to any namespace, and its console never shows one that was not created.
/// Such a namespace passes if it holds configs already, since instances may be reading them.
async fn check_namespace(http: &Http) -> Result<(), StoreError> {
    let id = &http.settings.namespace;
    if id.is_empty() {
        return Ok(());
    }
    let known = match catalog::namespaces(http).await {
        Ok(known) => known,
        Err(error @ StoreError::Throttled(_)) => return Err(error),
        Err(_may_not_know) => return Ok(()),
    };
    if known.iter().any(|namespace| namespace.id == *id)
        || catalog::data_ids(http).await.is_ok_and(|data_ids| !data_ids.is_empty())
    {
        return Ok(());
    }
    let describe = |Namespace { id, name }: &Namespace| match id.as_str() {
        "" => "public".to_owned(),
        id if id == name => id.escape_debug().to_string(),
        id => format!("{} (named {name:?})", id.escape_debug()),
    };
    let known: Vec<_> = known.iter().map(describe).collect();
    let known = known.join(", ");
    Err(StoreError::Refused(format!("Nacos has no namespace with the id {id}; it has {known}")))
}
