//! Keeps a document's patterns, taken together, from being too costly to compile.

use super::{Diagnostic, Finding, Walk, about_rule, reader::Reader};
use crate::rule::{
    Spec,
    pattern::{self, MAX_DOCUMENT_WEIGHT as MAX_WEIGHT},
};

/// How much is compiled before the whole document is weighed, which takes a second reading.
const UNCHECKED_WEIGHT: u64 = MAX_WEIGHT / 100;

/// The weight of the patterns that have been compiled.
#[derive(Default)]
pub(super) struct PatternBudget(u64);

impl PatternBudget {
    /// Adds a pattern, and tells whether the time has come to [`check`] the document.
    pub fn spend(&mut self, weight: u64) -> bool {
        let before = self.0;
        self.0 += weight;
        before <= UNCHECKED_WEIGHT && self.0 > UNCHECKED_WEIGHT
    }
}

/// Weighs every pattern of a document without compiling any.
pub(super) fn check<S: Spec>(text: &str, walk: Walk<'_>, defaults: &S) -> Result<(), Diagnostic> {
    let (mut reader, mut total, mut number) = (Reader::new(text), 0, 0);
    walk(&mut |node| {
        number += 1;
        total += pattern::weigh_all(&reader.unchecked(node, defaults)?);
        if total <= MAX_WEIGHT {
            return Ok(());
        }
        Err(about_rule(Finding::PatternsTooHeavy { limit: MAX_WEIGHT }, number, "")
            .at(text, node.at))
    })
}
