//! Rules whose kind is known only at run time.

use std::sync::Arc;

use serde::Serialize;

use super::{AuthorityRule, DegradeRule, FlowRule, Kind, ParamFlowRule, SystemRule};
use crate::read::{Diagnostic, Parsed, read_rules};

/// Evaluates `$body` with `$inner` bound to the content of a [`Rules`] or an [`AnyRule`].
#[doc(hidden)]
#[macro_export]
macro_rules! for_any_kind {
    ($type:ident, $value:expr, $inner:ident => $body:expr) => {
        match $value {
            $type::Flow($inner) => $body,
            $type::Degrade($inner) => $body,
            $type::ParamFlow($inner) => $body,
            $type::System($inner) => $body,
            $type::Authority($inner) => $body,
        }
    };
}

macro_rules! kinds {
    ($($kind:ident($rule:ty),)+) => {
        /// One document's rules. Cheap to clone.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Rules {
            $(#[doc = concat!("[`", stringify!($rule), "`]s.")] $kind(Arc<Vec<$rule>>),)+
        }

        /// One rule of any kind.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum AnyRule {
            $(#[doc = concat!("See [`", stringify!($rule), "`].")] $kind($rule),)+
        }

        impl Rules {
            /// No rules of this kind.
            pub fn empty(kind: Kind) -> Self {
                match kind {
                    $(Kind::$kind => Self::$kind(Arc::default()),)+
                }
            }

            /// Reads a JSON or YAML document; see [`read_rules`].
            pub fn read(kind: Kind, document: &[u8]) -> Result<Parsed<Self>, Diagnostic> {
                match kind {
                    $(Kind::$kind => Ok(read_rules(document)?.map(|r| Self::$kind(Arc::new(r)))),)+
                }
            }

            /// The kind.
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind,)+
                }
            }
        }

        impl AnyRule {
            /// The kind.
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind,)+
                }
            }
        }

        $(
            impl From<Vec<$rule>> for Rules {
                fn from(rules: Vec<$rule>) -> Self {
                    Self::$kind(Arc::new(rules))
                }
            }

            impl From<$rule> for AnyRule {
                fn from(rule: $rule) -> Self {
                    Self::$kind(rule)
                }
            }
        )+
    };
}

kinds! {
    Flow(FlowRule),
    Degrade(DegradeRule),
    ParamFlow(ParamFlowRule),
    System(SystemRule),
    Authority(AuthorityRule),
}

impl Rules {
    /// How many rules there are.
    pub fn len(&self) -> usize {
        for_any_kind!(Self, self, rules => rules.len())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A plain JSON array that Java Sentinel reads as it is, one rule a line.
    pub fn to_json(&self) -> String {
        for_any_kind!(Self, self, rules => {
            let lines: Vec<_> = rules.iter().map(rulecast_base::text::json).collect();
            if lines.is_empty() { "[]\n".into() } else { format!("[\n  {}\n]\n", lines.join(",\n  ")) }
        })
    }
}

impl AnyRule {
    /// The resource's name or pattern; empty for a system rule.
    pub fn resource(&self) -> &str {
        for_any_kind!(Self, self, rule => super::Spec::role(&**rule).resource)
    }

    /// Whether [`resource`](Self::resource) is a pattern.
    pub fn is_pattern(&self) -> bool {
        for_any_kind!(Self, self, rule => super::Spec::role(&**rule).regex)
    }

    /// Whether the rule covers the resource of this name.
    pub fn covers(&self, resource: &str) -> bool {
        for_any_kind!(Self, self, rule => rule.covers(resource))
    }
}
