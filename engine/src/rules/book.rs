//! All five kinds' rules at one moment.

use std::sync::Arc;

use rulecast_rules::rule::{
    AnyRule, AuthoritySpec, DegradeSpec, FlowSpec, Kind, ParamFlowSpec, Rules, Spec, SystemSpec,
};

use super::Table;
use crate::Engine;

/// Which rules a resource is subject to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    /// Those that cover this name.
    Name(Arc<str>),
    /// Those with one of these patterns.
    Patterns(Vec<Box<str>>),
    EveryPattern,
}

/// A kind of rule that an engine has a manager for.
pub trait Managed: Spec {
    #[doc(hidden)]
    fn table(book: &RuleBook) -> &Arc<Table<Self>>;

    #[doc(hidden)]
    fn table_mut(book: &mut RuleBook) -> &mut Arc<Table<Self>>;
}

macro_rules! rule_book {
    ($($field:ident: $spec:ty = $kind:ident,)+) => {
        #[derive(Clone, Default)]
        pub struct RuleBook {
            pub(crate) generation: u64,
            pub(crate) shadows: Vec<(Kind, Engine)>,
            $(pub(crate) $field: Arc<Table<$spec>>,)+
        }

        $(impl Managed for $spec {
            fn table(book: &RuleBook) -> &Arc<Table<Self>> {
                &book.$field
            }

            fn table_mut(book: &mut RuleBook) -> &mut Arc<Table<Self>> {
                &mut book.$field
            }
        })+

        impl RuleBook {
            pub(crate) fn rules(&self, kind: Kind) -> Rules {
                match kind {
                    $(Kind::$kind => Rules::$kind(self.$field.rules.clone()),)+
                }
            }

            pub(crate) fn reach(&self, kind: Kind) -> Vec<bool> {
                match kind {
                    $(Kind::$kind => self.$field.reach().collect(),)+
                }
            }

            pub(crate) fn unreached(&self, kind: Kind) -> Vec<AnyRule> {
                match kind {
                    $(Kind::$kind => self.$field.unreached().map(AnyRule::from).collect(),)+
                }
            }

            pub(crate) fn len(&self) -> usize {
                0 $(+ self.$field.rules.len())+
            }

            /// Whether a rule spells out this resource's name.
            pub(crate) fn names(&self, name: &str) -> bool {
                false $(|| self.$field.names(name))+
            }

            pub(crate) fn patterns_matching(&self, name: &str) -> Vec<Box<str>> {
                let mut texts = Vec::new();
                $(for loaded in self.$field.patterns().filter(|loaded| loaded.rule.covers(name)) {
                    texts.push(loaded.rule.role().resource.into());
                })+
                texts.sort_unstable();
                texts.dedup();
                texts
            }
        }
    };
}

rule_book! {
    flow: FlowSpec = Flow,
    degrade: DegradeSpec = Degrade,
    param: ParamFlowSpec = ParamFlow,
    system: SystemSpec = System,
    authority: AuthoritySpec = Authority,
}

impl RuleBook {
    /// A copy to change and put in this one's place.
    pub(crate) fn next(&self) -> Self {
        Self { generation: self.generation + 1, ..self.clone() }
    }

    pub(crate) fn needs_load_probe(&self) -> bool {
        let mut rules = self.system.rules.iter();
        rules.any(|rule| rule.highest_system_load.or(rule.highest_cpu_usage).is_some())
    }
}
