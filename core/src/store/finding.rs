//! What a center knows that explains why rules are not where they are expected.

use serde::Serialize;

use crate::key::Key;

/// Something about a store that an operator should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "StoreFinding"))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Finding {
    /// A key that is missing exists in another group.
    #[error("{key} exists in the group {group}; add ?group={group} to the source")]
    InOtherGroup {
        /// The key.
        key: Key,
        /// That group.
        group: String,
    },
    /// Some instances are served another text of a key than the one that commands read.
    #[error(
        "{key} has a beta in Nacos, which instances at {ips} run instead; stop or publish it there"
    )]
    Beta {
        /// The key.
        key: Key,
        /// The addresses that get the beta, with commas between them.
        ips: String,
    },
    /// A gray release gives some instances another text of a key.
    #[error(
        "{key} has a gray release in Apollo, {branch}, which some instances run instead; merge or abandon it there"
    )]
    Gray {
        /// The key.
        key: Key,
        /// The name of the gray branch.
        branch: String,
    },
    /// The directory of a file source is not there.
    #[error("the directory {path} does not exist")]
    NoDirectory {
        /// Its path.
        path: String,
    },
    /// A key is missing, and one with a similar name exists.
    #[error("{key} does not exist, but {near} does")]
    NearKey {
        /// The key that is missing.
        key: Key,
        /// The one that exists.
        near: Key,
    },
}
