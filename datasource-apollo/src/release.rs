//! A released namespace, and the keys that it holds.

use std::{borrow::Cow, sync::OnceLock};

use rulecast_base::Digest;
use rulecast_core::store::{Key, StoreError, Stored, Version};
use serde_json::Value;

use crate::items::{self, Items};

/// The one item of a namespace that is a file.
pub const CONTENT: &str = "content";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Properties,
    Json,
    Yaml,
    /// A file with no members that Rulecast reads.
    Text,
}

impl Format {
    pub fn of(namespace: &str) -> Self {
        match namespace.to_ascii_lowercase().rsplit_once('.') {
            Some((_, "json")) => Self::Json,
            Some((_, "yaml" | "yml")) => Self::Yaml,
            Some((_, "xml" | "txt")) => Self::Text,
            _ => Self::Properties,
        }
    }

    pub fn is_file(self) -> bool {
        self != Self::Properties
    }

    /// Whether `key` is inside the namespace's file, and not an item.
    pub fn is_member(self, key: &Key) -> bool {
        self.is_file() && key.as_str() != CONTENT && !key.is_reserved()
    }
}

pub struct Release {
    /// Apollo's name for it; `None` if nothing has been released.
    pub release_key: Option<String>,
    /// Set if it is a gray release.
    pub branch: Option<String>,
    pub format: Format,
    pub items: Items,
    /// The file, once it has been parsed; `None` if it is malformed.
    tree: OnceLock<Option<Value>>,
}

impl Release {
    pub fn of(items: Items, format: Format) -> Self {
        Self { release_key: None, branch: None, format, items, tree: OnceLock::new() }
    }

    pub fn get(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        let text = if self.format.is_member(key) {
            // The parser's own words would quote the file, which may hold the app's passwords.
            let malformed =
                || StoreError::Refused(format!("the file that holds {key} is malformed"));
            member(self.tree().ok_or_else(malformed)?, key.as_str()).map(|value| match value {
                Value::String(text) => text.into(),
                structure => structure.to_string().into(),
            })
        } else if key.is_reserved() {
            items::joined(&self.items, key.as_str())
        } else {
            self.item(key.as_str()).map(Cow::from)
        };
        Ok(text.map(|text| {
            let checksum = Digest::of(&*text).short();
            let version = match self.branch {
                Some(_) => Version::Gray(checksum),
                None => Version::Checksum(checksum),
            };
            Stored { bytes: text.as_bytes().into(), version }
        }))
    }

    pub fn keys(&self) -> Vec<Key> {
        let members = self.tree().and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
        let items =
            self.items.keys().filter(|name| !items::is_internal(name) && self.item(name).is_some());
        items.chain(members).filter_map(|name| Key::new(name).ok()).collect()
    }

    /// Whether it is a file that holds a list, as a document of rules does.
    pub fn is_one_document(&self) -> bool {
        self.tree().is_some_and(Value::is_array)
    }

    /// An empty file is one that has yet to be written.
    fn item(&self, name: &str) -> Option<&str> {
        let value = self.items.get(name)?;
        (!self.format.is_file() || !value.is_empty()).then_some(value)
    }

    fn tree(&self) -> Option<&Value> {
        let parse = || match (self.format, self.item(CONTENT)) {
            (Format::Json, Some(text)) => serde_json::from_str(text).ok(),
            (Format::Yaml, Some(text)) => serde_saphyr::from_str(text).ok(),
            _ => Some(Value::Null),
        };
        self.tree.get_or_init(parse).as_ref()
    }
}

/// As in Java's client, a dot in `path` may be part of a name, or may step into a member.
fn member<'a>(tree: &'a Value, path: &str) -> Option<&'a Value> {
    tree.get(path).or_else(|| {
        path.match_indices('.')
            .find_map(|(dot, _)| member(tree.get(&path[..dot])?, &path[dot + 1..]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(format: Format, content: &str, key: &str) -> Result<Option<String>, StoreError> {
        let release = Release::of([(CONTENT.into(), content.into())].into(), format);
        let stored = release.get(&key.parse().unwrap())?;
        Ok(stored.map(|stored| String::from_utf8_lossy(&stored.bytes).into()))
    }

    #[test]
    fn a_member_is_a_string_or_a_structure_at_any_depth() {
        let yaml = "a.b:\n  text: '[1]'\n  list:\n    - {count: 2}\n";
        assert_eq!(read(Format::Yaml, yaml, "a.b.text"), Ok(Some("[1]".into())));
        assert_eq!(read(Format::Yaml, yaml, "a.b.list"), Ok(Some(r#"[{"count":2}]"#.into())));
        assert_eq!(read(Format::Yaml, yaml, "a.b.none"), Ok(None));
        assert_eq!(read(Format::Yaml, yaml, CONTENT), Ok(Some(yaml.into())));
    }

    #[test]
    fn a_malformed_file_is_no_deletion_and_is_not_quoted() {
        let error = read(Format::Yaml, "password: [hunter2", "flow").unwrap_err();
        assert!(!error.to_string().contains("hunter2"));
        assert_eq!(read(Format::Json, "{", "flow.rollout"), Ok(None));
    }
}
