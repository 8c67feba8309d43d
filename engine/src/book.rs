//! The rules of every kind at one moment.

use std::sync::Arc;

use rulecast_rules::rule::{self, Kind, Rules};

use crate::{
    fleet::Fleet,
    meter::Meter,
    rules::{Table, Texts},
    slots::{self, Check, Services, with_kinds},
    switches::Switching,
};

/// The meters of the rollouts that are under way.
pub(crate) type Meters = Arc<Vec<Arc<Meter>>>;

macro_rules! rule_book {
    ($($(#[$doc:meta])* $field:ident: $kind:ident($spec:ident) => $check:ident,)+) => {
        // `Kind` is open to other crates, so the compiler cannot check the matches on it for this.
        const _: () = assert!([$(Kind::$kind),+].len() == Kind::ALL.len(), "slots/mod.rs lacks a kind");

        #[derive(Clone, Default)]
        pub(crate) struct RuleBook {
            /// Rises with each reload.
            pub generation: u64,
            pub meters: Meters,
            /// Set while any rule is switched off.
            pub switching: Option<Switching>,
            pub fleet: Option<Arc<dyn Fleet>>,
            $(pub $field: Arc<Table<rule::$spec>>,)+
        }

        impl RuleBook {
            /// The next book, which has `rules` in place of those of their kind. `None` if these
            /// very rules are in this one.
            pub fn with(&self, rules: &Rules, services: &Services) -> Option<Self> {
                let mut next = Self { generation: self.generation + 1, ..self.clone() };
                match rules {
                    $(Rules::$kind(rules) if Arc::ptr_eq(rules, &self.$field.rules) => return None,
                    Rules::$kind(rules) => {
                        slots::$check::on_load(rules, services);
                        next.$field = Arc::new(Table::new(rules.clone(), &self.$field));
                    })+
                    _ => unreachable!(),
                }
                Some(next)
            }

            pub fn rules(&self, kind: Kind) -> Rules {
                match kind {
                    $(Kind::$kind => Rules::$kind(self.$field.rules.clone()),)+
                    _ => unreachable!(),
                }
            }

            /// For each rule of a kind, whether a call has reached it.
            pub fn reach(&self, kind: Kind) -> Vec<bool> {
                match kind {
                    $(Kind::$kind => self.$field.reach().collect(),)+
                    _ => unreachable!(),
                }
            }

            /// Whether a rule or a switch spells out this resource's name.
            pub fn names(&self, name: &str) -> bool {
                $(self.$field.names(name))||+
                    || self.switching.as_ref().is_some_and(|switching| switching.board.names(name))
            }

            /// Whether any rule's name or pattern has a colon.
            pub fn has_prefixes(&self) -> bool {
                $(self.$field.has_prefixes)||+
            }

            /// The patterns of any kind that match a name, sorted.
            pub fn patterns_matching(&self, name: &str) -> Texts<'_> {
                let mut texts = Texts::new();
                $(self.$field.match_patterns(name, &mut texts);)+
                texts.sort_unstable();
                texts.dedup();
                texts
            }
        }
    };
}

with_kinds!(rule_book);
