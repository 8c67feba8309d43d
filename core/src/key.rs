//! The names under which documents are stored.

use std::{fmt, str::FromStr, sync::Arc};

use serde::Serialize;

/// Nacos allows 256 characters and most file systems 255 bytes; the rest is for suffixes.
const MAX_KEY_BYTES: usize = 200;

/// A name or template that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} {text:?} {problem}")]
pub struct KeyError {
    pub(crate) what: &'static str,
    pub(crate) text: String,
    pub(crate) problem: &'static str,
}

/// The name of a document, relative to its source's directory, prefix or group.
///
/// It is made of letters, digits and `-_.:`, in segments that `/` separates. No segment starts
/// with a dot, so a key cannot leave its source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Key(Arc<str>);

impl Key {
    /// Checks a key.
    pub fn new(text: &str) -> Result<Self, KeyError> {
        let problem = if text.len() > MAX_KEY_BYTES {
            Some("is longer than 200 bytes")
        } else {
            text.split('/').find_map(segment_problem)
        };
        match problem {
            Some(problem) => Err(KeyError { what: "the key", text: text.to_owned(), problem }),
            None => Ok(Self(text.into())),
        }
    }

    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Where the rollout of this key is stored.
    pub fn rollout(&self) -> Self {
        Self(format!("{self}.rollout").into())
    }

    /// Where instances list their reports on the rollout of this key.
    pub fn reports(&self) -> Self {
        Self(format!("{self}.health.instances").into())
    }

    /// Where the guard of that rollout lists itself.
    pub fn guards(&self) -> Self {
        Self(format!("{self}.guard.instances").into())
    }

    /// Where the size of the fleet that is listed under this key is told.
    pub fn headcounts(&self) -> Self {
        Self(format!("{}.size.instances", self.0.trim_end_matches(".instances")).into())
    }

    /// Where the history of this key is stored.
    pub fn history(&self) -> Self {
        Self(format!("{self}.history").into())
    }

    /// Where the history of this key keeps the text of one version.
    pub fn history_slot(&self, slot: u8) -> Self {
        Self(format!("{self}.history.{slot}").into())
    }

    /// Where a history of this key is set aside when it cannot be read.
    pub fn damaged_history(&self) -> Self {
        Self(format!("{self}.history.damaged").into())
    }

    /// Whether this key is one that Rulecast keeps beside the rules.
    pub fn is_reserved(&self) -> bool {
        [".rollout", ".history", ".instances", ".switches"]
            .iter()
            .any(|suffix| self.0.ends_with(suffix))
            || is_history_text(&self.0)
    }
}

/// Whether `name` is one of the texts that a history keeps: `K.history.N` or `K.history.damaged`.
/// They are many and may be large, so listings pass over them.
pub fn is_history_text(name: &str) -> bool {
    name.rsplit_once(".history.")
        .is_some_and(|(_, slot)| slot == "damaged" || slot.parse::<u32>().is_ok())
}

pub(crate) fn segment_problem(segment: &str) -> Option<&'static str> {
    if segment.is_empty() {
        Some("is empty, or has an empty part")
    } else if segment.starts_with('.') {
        Some("must not start with a dot")
    } else if !segment.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c)) {
        Some("may hold only letters, digits and - _ . :")
    } else if cfg!(windows) && segment.contains(':') {
        Some("must not hold a colon on Windows")
    } else {
        None
    }
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::new(text)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
