//! Why a store failed.

use rulecast_base::Printable;

use super::Ability;
use crate::key::Key;

/// Why a store could not do what was asked. No message holds a credential.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StoreError {
    /// No server answered. The outcome of a write is unknown.
    #[error("unreachable: {0}")]
    Unreachable(String),
    /// The server refused the credentials themselves, so no request can succeed.
    #[error("forbidden: {0}")]
    BadLogin(String),
    /// The credentials lack a permission.
    #[error("forbidden: {0}")]
    Forbidden(String),
    /// The value is no longer the version that the writer saw.
    #[error("conflict: {0} was changed by someone else")]
    Conflict(Key),
    /// The value was written, and someone else's replaced it before it was confirmed.
    #[error("conflict: {0} was written, but someone else replaced it at once")]
    Overwritten(Key),
    /// The server asks for fewer requests. This one had no effect.
    #[error("throttled: {0}")]
    Throttled(String),
    /// The store cannot do this at all.
    #[error("this source cannot {}{}", .0, .0.remedy())]
    Lacks(Ability),
    /// The value is larger than the store or Rulecast accepts.
    #[error("{size} bytes is over the limit of {limit}")]
    TooLarge {
        /// The size of the value in bytes.
        size: usize,
        /// The most bytes allowed.
        limit: usize,
    },
    /// The value has more characters than the store accepts.
    #[error("{length} characters is over the limit of {limit}")]
    TooLong {
        /// The length of the value, in UTF-16 units.
        length: usize,
        /// The most that are allowed.
        limit: usize,
    },
    /// Someone has edits that the center would release along with this write.
    #[error(
        "unreleased edits of {}{} would go out with this write; release or revoke them in the portal first",
        Printable(&.items.join(", ")),
        if .editors.is_empty() { String::new() } else { format!(", by {},", Printable(&.editors.join(", "))) }
    )]
    Unreleased {
        /// The first few items.
        items: Vec<String>,
        /// Who has made them, as far as the center tells.
        editors: Vec<String>,
    },
    /// The value is being written just now; a wake-up follows when it is complete.
    #[error("{0} is still being written")]
    Busy(Key),
    /// The store works, but cannot serve this request.
    #[error("{0}")]
    Refused(String),
}

impl StoreError {
    /// Whether it is likely to pass by itself, and soon.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Busy(_) | Self::Throttled(_))
    }

    /// Whether someone else's write won.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::Overwritten(_))
    }
}
