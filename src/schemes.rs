//! Which store a source URL names.

use std::sync::Arc;

use rulecast_core::store::{
    Store,
    url::{UrlError, split_scheme, take_read_only},
};

use crate::file::FileStore;

type Open = fn(&str) -> Result<Store, UrlError>;

/// Pairs each scheme with the way to open it, if this build has the feature of the same name.
macro_rules! centers {
    ($($scheme:literal => $open:expr,)+) => {
        &[$(($scheme, cfg_select! { feature = $scheme => Some($open), _ => None }),)+]
    };
}

/// Every config center that a URL can name.
const CENTERS: &[(&str, Option<Open>)] = centers! {
    "nacos" => |url| Ok(Arc::new(crate::nacos::NacosStore::new(url)?).into()),
    "etcd" => |url| Ok(Arc::new(crate::etcd::EtcdStore::new(url)?).into()),
    "zk" => |url| Ok(Arc::new(crate::zk::ZkStore::new(url)?).into()),
    "apollo" => |url| Ok(crate::apollo::ApolloStore::new(url)?.into()),
    "redis" => |url| Ok(Arc::new(crate::redis::RedisStore::new(url)?).into()),
    "consul" => |url| Ok(Arc::new(crate::consul::ConsulStore::new(url)?).into()),
};

/// The schemes that log in with a user and a password.
const WITH_USERS: [&str; 5] = ["nacos", "etcd", "zk", "redis", "rediss"];

/// The store that `source` names: `nacos://`, `apollo://`, `etcd://`, `zk://`, `redis://`,
/// `rediss://`, `consul://`, `file:DIR` or a directory.
///
/// It connects when it is first used. With the option `read_only=true`, it is never written.
pub fn open_store(source: &str) -> Result<Store, UrlError> {
    let (source, read_only) = take_read_only(source.trim())?;
    let scheme = split_scheme(&source).map(|(scheme, _)| scheme.to_ascii_lowercase());
    let store = match scheme.as_deref() {
        None | Some("file") => Arc::new(directory(&source)?).into(),
        Some("rediss") => center("redis")?(&source)?,
        Some(scheme) => center(scheme)?(&source)?,
    };
    Ok(if read_only { store.read_only() } else { store })
}

/// The store that `url` names, to list instances in.
///
/// A URL with no user is not given `RULECAST_USERNAME`, which is the login of the source.
pub fn open_presence(url: &str) -> Result<Store, UrlError> {
    match split_scheme(url.trim()) {
        Some((scheme, rest))
            if !rest.contains('@') && WITH_USERS.contains(&&*scheme.to_ascii_lowercase()) =>
        {
            open_store(&format!("{scheme}://@{rest}"))
        }
        _ => open_store(url),
    }
}

fn center(scheme: &str) -> Result<Open, UrlError> {
    let Some((_, open)) = CENTERS.iter().find(|(name, _)| *name == scheme) else {
        return Err(misuse(&format!("{scheme}:// is not a source")));
    };
    open.ok_or_else(|| not_built_in(scheme))
}

/// An address with its scheme mistyped or left out would name a directory that never appears,
/// and the service would run without rules. A bare word may be a host's name too, so a write does
/// not make a directory of it.
fn directory(source: &str) -> Result<FileStore, UrlError> {
    let path = match source.split_at_checked("file:".len()) {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("file:") => {
            path.strip_prefix("//").unwrap_or(path)
        }
        _ if looks_like_an_address(source) => {
            return Err(misuse("the source looks like an address"));
        }
        _ => source,
    };
    if path.is_empty() {
        return Err(misuse("the source is empty"));
    }
    if path.split_once('?').is_some_and(|(_, options)| options.contains('=')) {
        return Err(UrlError("unknown option; a directory takes only read_only".into()));
    }
    let is_bare_word = path == source && !path.contains(std::path::is_separator);
    if is_bare_word { FileStore::existing(path) } else { FileStore::new(path) }
}

fn looks_like_an_address(source: &str) -> bool {
    let first = source.split(['/', '\\']).next().unwrap_or_default();
    let is_drive = first.len() == 2 && first.ends_with(':');
    let is_scheme = CENTERS.iter().any(|(scheme, _)| *scheme == first);
    !is_drive && first.contains([':', '：']) || is_scheme && source.contains("//")
}

fn misuse(problem: &str) -> UrlError {
    let schemes: String = CENTERS.iter().map(|(scheme, _)| format!("{scheme}://, ")).collect();
    UrlError(format!("{problem}; use {schemes}file:DIR or the path of a directory"))
}

fn not_built_in(scheme: &str) -> UrlError {
    let tool = if scheme == "etcd" { "install protoc, then " } else { "" };
    UrlError(format!(
        "this build has no {scheme} support; {tool}run `cargo add rulecast --features {scheme}`, \
         or for the command, `cargo install --path cli --features {scheme}`"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_can_be_named_in_every_usual_way() {
        for source in
            ["/srv/rules", "file:/srv/rules", "file:///srv/rules", " FILE:/srv/rules/\r\n"]
        {
            assert_eq!(open_store(source).unwrap().to_string(), "file:/srv/rules");
        }
    }

    #[tokio::test]
    async fn a_write_makes_no_directory_of_a_bare_word() {
        let key = "shop-flow-rules".parse().unwrap();
        let word = open_store("nacos-prod").unwrap();
        let refusal = word.write(&key, None, b"[]").await.unwrap_err().to_string();
        assert!(refusal.contains("write ./nacos-prod to make one"), "{refusal}");
        assert_eq!(word.read(&key).await, Ok(None));
        assert!(!std::fs::exists("nacos-prod").unwrap());

        let scratch = tempfile::TempDir::new().unwrap();
        let path = open_store(&format!("{}/new", scratch.path().display())).unwrap();
        path.write(&key, None, b"[]").await.unwrap();
    }

    #[test]
    fn a_misspelt_option_is_not_taken_for_part_of_a_directory() {
        assert!(open_store("./rules?read-only=true").is_err());
    }

    #[test]
    fn a_mistyped_address_is_not_taken_for_a_directory() {
        let sources =
            ["", "localhost:8848", "nacos:/host", "nacos//host", "u:secret@host", "http://h"];
        for source in sources {
            let error = open_store(source).expect_err(source).to_string();
            assert!(error.contains("use nacos://") && !error.contains("secret"), "{error}");
        }
    }
}
