//! What a write refuses though an instance loads it, as Java does.

use super::{Diagnostic, Finding, about_rule, mistakes};
use crate::{
    rule::{Rule, Rules, Spec},
    table::{Record, nested_in},
};

pub(super) struct Refusal {
    /// The entry of the document that is at fault.
    pub name: String,
    /// The same, if it is a field of the table.
    pub field: Option<&'static str>,
    pub finding: Finding,
}

impl Rules {
    /// Refuses rules that load, but not as their writer meant: with a misspelt field that would
    /// change the rule, with `"enabled": false`, or with a pattern that Java cannot compile.
    pub fn check_writable(&self) -> Result<(), Diagnostic> {
        for_any_kind!(Self, self, rules => (1..).zip(rules.iter()).try_for_each(|(number, rule)| {
            let Err(refusal) = check(rule) else { return Ok(()) };
            let mut diagnostic = about_rule(refusal.finding, number, rule.role().resource);
            diagnostic.field = refusal.field;
            Err(diagnostic)
        }))
    }
}

pub(super) fn check<S: Spec>(rule: &Rule<S>) -> Result<(), Box<Refusal>> {
    if let Some((field, finding)) = rule.refusal_by_java() {
        return Err(Box::new(Refusal { name: field.into(), field: Some(field), finding }));
    }
    check_notes(&rule.spec)?;
    nested_in(&rule.spec).try_for_each(check_notes)
}

fn check_notes(record: &dyn Record) -> Result<(), Box<Refusal>> {
    if record.unused().notes_text().is_none() {
        return Ok(());
    }
    record.unused().notes().into_iter().try_for_each(|(name, value)| {
        let refusal = mistakes::refusal(record, &name, &value);
        refusal.map_or(Ok(()), |finding| Err(Box::new(Refusal { name, field: None, finding })))
    })
}
