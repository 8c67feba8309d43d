//! Rules whose kind is known only at run time.

use std::{any::Any, sync::Arc};

use serde::Serialize;

use super::{
    ApiGroup, AuthorityRule, DegradeRule, FlowRule, GatewayFlowRule, Kind, ParamFlowRule, Role,
    Rule, Spec, SystemRule,
};
use crate::table::{Described, Field};

/// Declares all that has a case for each kind. `$d` is a dollar sign, for the macro within.
macro_rules! kinds {
    ($d:tt $($kind:ident($rule:ty),)+) => {
        // `Kind` is open to other crates, so the compiler cannot check the matches below for this.
        const _: () = assert!([$(Kind::$kind),+].len() == Kind::ALL.len(), "a kind is not listed");

        /// Evaluates the body with a name bound to the content of a [`Rules`] or an [`AnyRule`].
        #[doc(hidden)]
        #[macro_export]
        macro_rules! for_any_kind {
            ($d type:ident, $d value:expr, $d inner:ident => $d body:expr) => {
                match $d value {
                    $($d type::$kind($d inner) => $d body,)+
                }
            };
        }

        /// The table that describes a kind's fields.
        pub fn table_of(kind: Kind) -> &'static [Field] {
            match kind {
                $(Kind::$kind => <<$rule as std::ops::Deref>::Target>::FIELDS,)+
                _ => unreachable!(),
            }
        }

        /// One document's rules. Cheap to clone.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        #[non_exhaustive]
        pub enum Rules {
            $(#[doc = concat!("[`", stringify!($rule), "`]s.")] $kind(Arc<Vec<$rule>>),)+
        }

        /// One rule of any kind.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        #[non_exhaustive]
        pub enum AnyRule {
            $(#[doc = concat!("See [`", stringify!($rule), "`].")] $kind($rule),)+
        }

        impl Rules {
            /// No rules of this kind.
            pub fn empty(kind: Kind) -> Self {
                match kind {
                    $(Kind::$kind => Self::$kind(Arc::default()),)+
                    _ => unreachable!(),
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
    $
    Flow(FlowRule),
    Degrade(DegradeRule),
    ParamFlow(ParamFlowRule),
    System(SystemRule),
    Authority(AuthorityRule),
    GwFlow(GatewayFlowRule),
    GwApiGroup(ApiGroup),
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

    /// Whether the two are clones of one another. It takes no time, unlike `==`.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let address = |all: &Self| for_any_kind!(Self, all, rules => Arc::as_ptr(rules).addr());
        address(self) == address(other)
    }

    /// The rule at this place.
    pub fn get(&self, place: usize) -> Option<AnyRule> {
        for_any_kind!(Self, self, rules => rules.get(place).cloned().map(Into::into))
    }

    /// The rules, or none if they are of another kind than `S`.
    pub(crate) fn of<S: Spec>(&self) -> &[Rule<S>] {
        let rules: &dyn Any = for_any_kind!(Self, self, rules => &**rules);
        rules.downcast_ref::<Vec<Rule<S>>>().map_or(&[], Vec::as_slice)
    }
}

impl AnyRule {
    /// What the rule is about, apart from its thresholds.
    pub fn role(&self) -> Role<'_> {
        for_any_kind!(Self, self, rule => rule.role())
    }

    /// The resource's name or pattern; empty for a system rule.
    pub fn resource(&self) -> &str {
        self.role().resource
    }

    /// Whether [`resource`](Self::resource) is a pattern.
    pub fn is_pattern(&self) -> bool {
        self.role().regex
    }

    /// See [`Rule::is_default_breaker`].
    pub fn is_default_breaker(&self) -> bool {
        for_any_kind!(Self, self, rule => rule.is_default_breaker())
    }

    /// Whether the rule covers the resource of this name.
    pub fn covers(&self, resource: &str) -> bool {
        for_any_kind!(Self, self, rule => rule.covers(resource))
    }
}
