//! Sorts the entries of one object by the rows of its table.

use rulecast_base::text::{excerpt, same_name};
use smallvec::SmallVec;

use super::{
    Finding, Within, dialect, mistakes,
    node::{Node, Value},
    scalar,
};
use crate::{
    rule::{Kind, gateway::PARAM_ITEM},
    table::{BOOKKEEPING, Field, MAX_ROWS, is_bookkeeping},
};

/// A finding at a byte offset, before the rule that it is about has been named.
pub(super) struct Fault {
    pub at: usize,
    pub field: Option<&'static str>,
    pub within: Option<Within>,
    pub finding: Finding,
}

impl Fault {
    #[cold]
    pub fn new(at: usize, field: Option<&'static str>, finding: Finding) -> Box<Self> {
        Box::new(Self { at, field, within: None, finding })
    }
}

/// An entry that the table has no row for.
pub(super) struct Unknown<'r> {
    pub name: &'r str,
    pub node: &'r Node<'r>,
    pub is_bookkeeping: bool,
}

pub(super) struct Entries<'r> {
    pub at: usize,
    pub table: &'static [Field],
    /// What the object gives each row. A null gives nothing.
    pub known: [Option<&'r Node<'r>>; MAX_ROWS],
    pub unknown: SmallVec<[Unknown<'r>; 8]>,
    /// The Dashboard's id of a rule.
    pub id: Option<i64>,
    /// Where the Dashboard's nested `rule` stood.
    pub wrapper_at: Option<usize>,
}

impl<'r> Entries<'r> {
    #[inline]
    pub fn new(table: &'static [Field], at: usize) -> Self {
        let known = [None; MAX_ROWS];
        Self { at, table, known, unknown: SmallVec::new(), id: None, wrapper_at: None }
    }

    /// Takes the entries of a rule, or of an object that the field `holder` holds. `row_of` finds
    /// the row of a name that is spelt exactly.
    pub fn gather(
        &mut self,
        object: &'r Node<'r>,
        holder: Option<&'static str>,
        row_of: impl Fn(&str) -> Option<usize> + Copy,
    ) -> Result<(), Box<Fault>> {
        let Value::Object(entries) = &object.value else {
            let found = object.value.to_string();
            let finding = match holder {
                Some(_) => Finding::NotAnObject { found },
                None => Finding::ExpectedRule { found },
            };
            return Err(Fault::new(object.at, holder, finding));
        };
        let is_rule = holder.is_none();
        for (name, node) in entries {
            // The exact spellings come first, since they are much cheaper to compare.
            if let Some(row) = row_of(name) {
                self.give(row, node)?;
            } else if BOOKKEEPING.iter().any(|known| known == name) {
                self.unknown.push(Unknown { name, node, is_bookkeeping: true });
            } else if is_rule && (name == "id" || same_name(name, "id")) {
                // An id means nothing to a rule, so one that Java could not read is dropped.
                self.id = scalar::integer(&node.value).or(self.id);
            } else if holder == Some(PARAM_ITEM) && name == "index" {
                // Java's loader numbers the items, and its dumps show that.
            } else if let Some(row) = self.row_named(name) {
                self.give(row, node)?;
            } else if !(is_rule && same_name(name, "rule")) {
                self.unknown.push(Unknown { name, node, is_bookkeeping: is_bookkeeping(name) });
            } else if !node.is_null() {
                self.wrapper_at = Some(node.at);
                self.gather(node, None, row_of)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn give(&mut self, row: usize, node: &'r Node<'r>) -> Result<(), Box<Fault>> {
        if !node.is_null()
            && let Some(first) = self.known[row].replace(node)
            && first != node
        {
            let (first, second) = (first.value.to_string(), node.value.to_string());
            let finding = Finding::GivenTwice { first, second };
            return Err(Fault::new(node.at, Some(self.table[row].name), finding));
        }
        Ok(())
    }

    pub fn row_named(&self, name: &str) -> Option<usize> {
        self.table.iter().position(|field| same_name(field.name, name))
    }

    /// The unknown entries that a person wrote, and gave a value.
    pub fn notes(&self) -> impl Iterator<Item = &Unknown<'r>> {
        self.unknown.iter().filter(|entry| !entry.is_bookkeeping && !entry.node.is_null())
    }

    fn node_named(&self, name: &str) -> Option<&'r Node<'r>> {
        match self.row_named(name) {
            Some(row) => self.known[row],
            None => self.notes().find(|entry| same_name(entry.name, name)).map(|entry| entry.node),
        }
    }

    /// A finding at the field of this name, or at the object if that lacks it.
    pub fn fault(&self, field: &'static str, finding: Finding) -> Box<Fault> {
        let within = || {
            self.known.iter().flatten().find_map(|node| node.find(&|name| same_name(name, field)))
        };
        let node =
            self.node_named(field).or_else(|| (self.row_named(field).is_none()).then(within)?);
        Fault::new(node.map_or(self.at, |node| node.at), Some(field), finding)
    }

    #[cold]
    pub fn missing(&self, field: &Field) -> Box<Fault> {
        let misspelt = self.notes().find(|entry| mistakes::resembles(entry.name, field));
        let misspelt = misspelt.map(|entry| excerpt(entry.name).into());
        self.fault(field.name, Finding::Required { purpose: field.purpose, misspelt })
    }

    /// Refuses a rule whose unknown fields show it to be of another kind or another Sentinel.
    pub fn check_dialect(&self, kind: Kind) -> Result<(), Box<Fault>> {
        for &Unknown { name, node, .. } in self.notes() {
            if let Some(finding) = dialect::foreign(name) {
                return Err(Fault::new(node.at, None, finding));
            }
            let is_nested = matches!(node.value, Value::List(_) | Value::Object(_));
            if is_nested
                && self.known.iter().all(Option::is_none)
                && !dialect::hints_at_a_kind(name)
            {
                let finding = Finding::ExpectedList { key: excerpt(name).into() };
                return Err(Fault::new(node.at, None, finding));
            }
        }
        let has_field_of_other_kind =
            self.notes().any(|entry| dialect::hints_at_a_kind(entry.name));
        has_field_of_other_kind.then(|| self.other_kind(kind)).flatten().map_or(Ok(()), Err)
    }

    /// The refusal of a rule whose fields point to another kind than `kind`.
    pub fn other_kind(&self, kind: Kind) -> Option<Box<Fault>> {
        let (field, finding) = dialect::other_kind(kind, |name| self.node_named(name).is_some())?;
        Some(self.fault(field, finding))
    }
}
