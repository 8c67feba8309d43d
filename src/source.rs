//! Which store a source URL names.

use std::sync::Arc;

use rulecast_core::{
    store::Store,
    url::{UrlError, split_scheme, take_read_only},
};

use crate::file::FileStore;

/// The store that `source` names: `nacos://`, `etcd://`, `zk://`, `file:DIR` or a directory.
///
/// It connects when it is first used. With the option `read_only=true`, it is never written.
pub fn open_store(source: &str) -> Result<Store, UrlError> {
    let (source, read_only) = take_read_only(source.trim())?;
    Ok(if read_only { open(&source)?.read_only() } else { open(&source)? })
}

fn open(source: &str) -> Result<Store, UrlError> {
    let scheme = split_scheme(source).map(|(scheme, _)| scheme.to_ascii_lowercase());
    match scheme.as_deref() {
        #[cfg(feature = "nacos")]
        Some("nacos") => Ok(Arc::new(crate::nacos::NacosStore::new(source)?).into()),
        #[cfg(feature = "etcd")]
        Some("etcd") => Ok(Arc::new(crate::etcd::EtcdStore::new(source)?).into()),
        #[cfg(feature = "zk")]
        Some("zk") => Ok(Arc::new(crate::zk::ZkStore::new(source)?).into()),
        None | Some("file") => Ok(Arc::new(FileStore::new(directory(source)?)?).into()),
        Some(scheme) if CENTERS.contains(&scheme) => Err(not_built_in(scheme)),
        Some(scheme) => Err(UrlError(format!("{scheme}:// is not a source; {USAGE}"))),
    }
}

const CENTERS: [&str; 3] = ["nacos", "etcd", "zk"];
const USAGE: &str = "use nacos://, etcd://, zk://, file:DIR or the path of a directory";

/// An address with its scheme mistyped or left out would name a directory that never appears,
/// and the service would run without rules.
fn directory(source: &str) -> Result<&str, UrlError> {
    let path = match source.split_at_checked("file:".len()) {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("file:") => {
            path.strip_prefix("//").unwrap_or(path)
        }
        _ if looks_like_an_address(source) => {
            return Err(UrlError(format!("the source looks like an address; {USAGE}")));
        }
        _ => source,
    };
    if path.is_empty() { Err(UrlError(format!("the source is empty; {USAGE}"))) } else { Ok(path) }
}

fn looks_like_an_address(source: &str) -> bool {
    let first = source.split(['/', '\\']).next().unwrap_or_default();
    let is_drive = first.len() == 2 && first.ends_with(':');
    !is_drive && first.contains([':', '：']) || CENTERS.contains(&first) && source.contains("//")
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
