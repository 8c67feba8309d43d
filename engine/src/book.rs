//! The rules of every kind at one moment.

use std::sync::Arc;

use rulecast_rules::rule::{self, Kind, Rules};

use crate::{
    fleet::Fleet,
    http::GroupIndex,
    meter::Meter,
    rules::{Coverage, Table, Texts},
    slots::{self, Check, Services, with_kinds},
    switches::{RuleUse, Switching},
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
            pub groups: Arc<GroupIndex>,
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
                if let Rules::GwApiGroup(groups) = rules {
                    next.groups = Arc::new(GroupIndex::new(groups.to_vec()));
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

            /// Takes all the rules of a resource for reached, as its calls are not seen one by one.
            pub fn mark_reached(&self, name: &str) {
                let coverage = Coverage::Name(name.into());
                $(self.$field.select(&coverage).iter().for_each(|loaded| loaded.mark_reached());)+
            }

            /// Whether a rule or a switch spells out this resource's name.
            #[inline]
            pub fn names(&self, name: &str, hash: u64) -> bool {
                $(self.$field.names(name, hash))||+
                    || self.switching.as_ref().is_some_and(|switching| switching.board.names(name))
            }

            /// The hashes of the names that rules spell out, and some more.
            pub fn name_hashes(&self) -> impl Iterator<Item = u64> {
                std::iter::empty()$(.chain(self.$field.name_hashes()))+
            }

            /// Whether a rule's name or pattern has a colon, or that of a rule in a rollout may.
            pub fn minds_prefixes(&self) -> bool {
                $(self.$field.has_prefixes)||+ || !self.meters.is_empty()
            }

            #[inline]
            pub fn has_patterns(&self) -> bool {
                $(self.$field.has_patterns())||+
            }

            /// The patterns of any kind that match a name, sorted.
            #[inline]
            pub fn patterns_matching(&self, name: &str) -> Texts<'_> {
                let mut texts = Texts::new();
                if self.has_patterns() {
                    $(self.$field.match_patterns(name, &mut texts);)+
                    texts.sort_unstable();
                    texts.dedup();
                }
                texts
            }
        }
    };
}

with_kinds!(rule_book);

impl RuleBook {
    /// Whether a request's path makes any difference.
    pub fn minds_paths(&self) -> bool {
        !self.gw_api_group.rules.is_empty()
            || self.meters.iter().any(|meter| meter.kind == Kind::GwApiGroup)
    }

    /// What a switch sees of a rule: its API group, while that is off, or else the rule itself.
    pub fn switched_as<'a>(&'a self, rule: RuleUse<'a>) -> RuleUse<'a> {
        let name = rule.resource.filter(|_| rule.kind != Kind::System);
        let group = name.and_then(|name| self.gw_api_group.first_named(name));
        let is_off =
            |group: &RuleUse<'_>| self.switching.as_ref().is_some_and(|it| it.board.is_off(*group));
        group.map(|group| RuleUse::of(group, name)).filter(is_off).unwrap_or(rule)
    }
}
