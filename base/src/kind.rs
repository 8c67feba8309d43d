//! The kinds of rule, and the names of documents.

use std::{fmt, str::FromStr, sync::Arc};

use enum_map::Enum;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray, VariantNames};

use crate::text::same_name;

/// A kind of rule. Each layer has a document of each kind.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Enum,
    Display,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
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
    /// Limits on the HTTP requests of a route or an API group.
    GwFlow,
    /// Names for the HTTP requests with certain paths.
    GwApiGroup,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; <Self as VariantArray>::VARIANTS.len()] =
        *<Self as VariantArray>::VARIANTS.first_chunk().unwrap();

    /// The name in keys and on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it is one of the two kinds that are about HTTP requests.
    pub fn is_gateway(self) -> bool {
        matches!(self, Self::GwFlow | Self::GwApiGroup)
    }
}

/// A name that is not a kind's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a kind of rule; use one of {kinds}", kinds = <Kind as VariantNames>::VARIANTS.join(", "))]
pub struct UnknownKind(String);

impl FromStr for Kind {
    type Err = UnknownKind;

    fn from_str(text: &str) -> Result<Self, UnknownKind> {
        let found = Self::ALL.into_iter().find(|kind| same_name(kind.name(), text));
        found.ok_or_else(|| UnknownKind(text.to_owned()))
    }
}

/// Names a document of rules, wherever it is stored. It displays as `order-service/flow`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DocumentName {
    /// The app whose document it is.
    pub layer: Arc<str>,
    /// The kind of its rules.
    pub kind: Kind,
}

impl fmt::Display for DocumentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.layer, self.kind)
    }
}
