//! Makes one person's changes again on top of another's.
//!
//! Changes that do not touch each other are both kept. Any others are a [`Conflict`], which only
//! a person's choice settles.
//!
//! ```
//! use rulecast_rules::{merge::{Choices, Side}, rule::{Kind, Rules}};
//!
//! let limit = |count: u32| {
//!     let text = format!("{{resource: pay, count: {count}}}");
//!     Rules::read(Kind::Flow, text.as_bytes()).unwrap().value
//! };
//! let (base, mine, theirs) = (limit(10), limit(20), limit(30));
//! let conflicts = base.merge(&mine, &theirs, &Choices::new()).unwrap_err();
//! let choices = Choices::from([(conflicts[0].id, Side::Mine)]);
//! assert_eq!(base.merge(&mine, &theirs, &choices), Ok(mine));
//! ```

mod fields;
mod lineage;

use std::{collections::HashMap, sync::Arc};

use rulecast_base::{Digest, text::json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::lineage::Lineage;
use crate::{
    diff::changed_fields,
    read::read_rules,
    rule::{Rule, Rules, Spec, pair},
};

/// Whose version to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    /// That of the person who merges.
    Mine,
    /// That of the document as it has become meanwhile.
    Theirs,
}

/// A person's choice for each conflict, by its [`id`](Conflict::id).
pub type Choices = HashMap<Digest, Side>;

/// Two changes that cannot both stand.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Conflict {
    /// A digest of all the rest, so that a choice never settles other values than were shown.
    pub id: Digest,
    /// What happened.
    pub cause: Cause,
    /// The rule that it is about: as it was, or my version of one that is new.
    #[cfg_attr(feature = "ts", ts(type = "Rule"))]
    pub rule: Value,
    /// The way from the rule to the object that the versions below are part of: field names, and
    /// the value of an exception. It is empty for the rule itself.
    pub path: Vec<String>,
    /// What there was. It is an object of the fields at issue, or null for nothing.
    #[cfg_attr(feature = "ts", ts(type = "Rule | null"))]
    pub base: Value,
    /// What I made of it.
    #[cfg_attr(feature = "ts", ts(type = "Rule | null"))]
    pub mine: Value,
    /// What they made of it.
    #[cfg_attr(feature = "ts", ts(type = "Rule | null"))]
    pub theirs: Value,
}

/// Why two changes conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "ConflictCause"))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// Both changed one field, or fields that make sense only together, such as a grade and its
    /// count.
    BothChanged,
    /// One changed a rule or an exception that the other removed.
    ChangedAndRemoved,
    /// Both added a rule of one role, or an exception for one value.
    BothAdded,
    /// Each version of the rule is valid, but their changes together are not.
    InvalidTogether,
}

impl Rules {
    /// `theirs`, with the changes from these rules to `mine`, or the conflicts that `choices` does
    /// not settle. A choice can lead to a further conflict, so ask until there is none.
    pub fn merge(
        &self,
        mine: &Self,
        theirs: &Self,
        choices: &Choices,
    ) -> Result<Self, Vec<Conflict>> {
        let mut judge = Judge { choices, open: Vec::new(), rule: Value::Null, path: Vec::new() };
        let mut merged = Self::empty(theirs.kind());
        for_any_kind!(Self, &mut merged, rules => {
            *rules = Arc::new(judge.documents(self.of(), mine.of(), theirs.of()));
        });
        if judge.open.is_empty() { Ok(merged) } else { Err(judge.open) }
    }
}

/// Settles conflicts by the choices, and keeps those that have none.
struct Judge<'a> {
    choices: &'a Choices,
    open: Vec<Conflict>,
    /// The rule that is being merged, and the way to the object within it.
    rule: Value,
    path: Vec<String>,
}

/// A rule of the merged document, and whose change gave it a role that it did not have.
struct Entry<S> {
    rule: Rule<S>,
    new_role_by: Option<Side>,
}

impl Judge<'_> {
    /// The side that was chosen, or `None` if the conflict is open.
    fn ask(&mut self, cause: Cause, [base, mine, theirs]: [Value; 3]) -> Option<Side> {
        let (rule, path) = (self.rule.clone(), self.path.clone());
        let id = Digest::of(json(&(cause, &rule, &path, &base, &mine, &theirs)));
        let choice = self.choices.get(&id).copied();
        if choice.is_none() {
            self.open.push(Conflict { id, cause, rule, path, base, mine, theirs });
        }
        choice
    }

    fn choose_rule<S: Spec>(
        &mut self,
        cause: Cause,
        versions: [Option<&Rule<S>>; 3],
    ) -> Option<Rule<S>> {
        let [base, mine, theirs] = versions;
        self.rule = json!(base.or(mine));
        match self.ask(cause, versions.map(|rule| json!(rule)))? {
            Side::Mine => mine.cloned(),
            Side::Theirs => theirs.cloned(),
        }
    }

    /// The merged rules are in their order, and then come those that only I have.
    fn documents<S: Spec>(
        &mut self,
        base: &[Rule<S>],
        mine: &[Rule<S>],
        theirs: &[Rule<S>],
    ) -> Vec<Rule<S>> {
        let (my, their) = (Lineage::of(base, mine), Lineage::of(base, theirs));
        let added =
            |rule: &Rule<S>, side| Some(Entry { rule: rule.clone(), new_role_by: Some(side) });
        let mut entries = Vec::new();
        for (rule, ancestor) in theirs.iter().zip(&their.ancestors) {
            entries.push(match *ancestor {
                Some(index) => {
                    self.entry(&base[index], my.heirs[index].map(|at| &mine[at]), Some(rule))
                }
                None => added(rule, Side::Theirs),
            });
        }
        for (rule, ancestor) in mine.iter().zip(&my.ancestors) {
            entries.push(match *ancestor {
                Some(index) if their.heirs[index].is_some() => continue,
                Some(index) => self.entry(&base[index], Some(rule), None),
                None => added(rule, Side::Mine),
            });
        }
        self.settle_new_roles(&mut entries);
        entries.into_iter().flatten().map(|entry| entry.rule).collect()
    }

    /// What becomes of a rule of the base. While a conflict over it is open, it is `None`.
    fn entry<S: Spec>(
        &mut self,
        base: &Rule<S>,
        mine: Option<&Rule<S>>,
        theirs: Option<&Rule<S>>,
    ) -> Option<Entry<S>> {
        let is_same = |one: &Rule<S>, other: Option<&Rule<S>>| {
            other.is_some_and(|other| changed_fields(one, other).is_empty())
        };
        let rule = match (mine, theirs) {
            _ if is_same(base, mine) => theirs?.clone(),
            (None, _) if is_same(base, theirs) => return None,
            (Some(mine), Some(theirs)) => self.both_versions(base, mine, theirs)?,
            _ => self.choose_rule(Cause::ChangedAndRemoved, [Some(base), mine, theirs])?,
        };
        let lacks_role =
            |version: Option<&Rule<S>>| version.is_none_or(|it| it.role() != rule.role());
        let new_role_by = match (lacks_role(Some(base)), lacks_role(mine), lacks_role(theirs)) {
            (true, _, true) => Some(Side::Mine),
            (true, true, false) => Some(Side::Theirs),
            _ => None,
        };
        Some(Entry { rule, new_role_by })
    }

    fn both_versions<S: Spec>(
        &mut self,
        base: &Rule<S>,
        mine: &Rule<S>,
        theirs: &Rule<S>,
    ) -> Option<Rule<S>> {
        let versions = [base, mine, theirs].map(|rule| rule.written().to_map());
        self.rule = json!(base);
        let open_before = self.open.len();
        let merged = self.fields(S::FIELDS, versions.each_ref());
        if self.open.len() > open_before {
            return None;
        }
        match read_rules(json(&merged).as_bytes()) {
            Ok(mut parsed) => parsed.value.pop(),
            Err(_) => self.choose_rule(Cause::InvalidTogether, [base, mine, theirs].map(Some)),
        }
    }

    /// Where each side brought a rule of one role, by adding or by renaming, only one stays.
    fn settle_new_roles<S: Spec>(&mut self, entries: &mut [Option<Entry<S>>]) {
        let brought_by = |side| -> Vec<(usize, Rule<S>)> {
            let all =
                entries.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.as_ref()?)));
            all.filter(|(_, entry)| entry.new_role_by == Some(side))
                .map(|(at, entry)| (at, entry.rule.clone()))
                .collect()
        };
        let (mine, theirs) = (brought_by(Side::Mine), brought_by(Side::Theirs));
        let rivals =
            pair(theirs.iter().map(|(_, rule)| &**rule), mine.iter().map(|(_, rule)| &**rule));
        for ((my_place, mine), rival) in mine.iter().zip(rivals) {
            let Some((their_place, theirs)) = rival.map(|index| &theirs[index]) else { continue };
            entries[*my_place] = None;
            if !changed_fields(mine, theirs).is_empty() {
                let chosen = self.choose_rule(Cause::BothAdded, [None, Some(mine), Some(theirs)]);
                entries[*their_place] = chosen.map(|rule| Entry { rule, new_role_by: None });
            }
        }
    }
}
