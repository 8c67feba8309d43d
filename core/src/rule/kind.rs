use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A kind of rule. Each kind has a document of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Rate and concurrency limits.
    Flow,
    /// Circuit breakers.
    Degrade,
    /// Limits for each value of an argument.
    ParamFlow,
    /// Limits on all inbound traffic together.
    System,
    /// Allow and deny lists of callers.
    Authority,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 5] =
        [Self::Flow, Self::Degrade, Self::ParamFlow, Self::System, Self::Authority];

    /// The name in keys and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Flow => "flow",
            Self::Degrade => "degrade",
            Self::ParamFlow => "param-flow",
            Self::System => "system",
            Self::Authority => "authority",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is not one of the five kinds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a kind of rule; use flow, degrade, param-flow, system or authority")]
pub struct UnknownKind(String);

impl FromStr for Kind {
    type Err = UnknownKind;

    fn from_str(text: &str) -> Result<Self, UnknownKind> {
        let found = Self::ALL.into_iter().find(|kind| super::same_name(kind.name(), text));
        found.ok_or_else(|| UnknownKind(text.to_owned()))
    }
}
