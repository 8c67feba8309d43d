//! Keeps a document's patterns, taken together, from being too costly to compile.

use std::{marker::PhantomData, sync::Arc};

use serde::Serialize;

use super::{Diagnostic, EachRule, Fields, fields::Reader};
use crate::rule::{Field, Kind, Role, RuleError, Spec, pattern};

/// The most that the patterns of one document may weigh.
const MAX_WEIGHT: u64 = 5_000_000;
/// How much is compiled before the whole document is weighed, which takes a second reading.
const UNCHECKED_WEIGHT: u64 = MAX_WEIGHT / 100;

/// The weight of the patterns that have been compiled.
#[derive(Default)]
pub(super) struct Budget(u64);

impl Budget {
    /// Adds a pattern, and tells whether the time has come to [`check`] the document.
    pub fn spend(&mut self, weight: u64) -> bool {
        let before = self.0;
        self.0 += weight;
        before <= UNCHECKED_WEIGHT && self.0 > UNCHECKED_WEIGHT
    }
}

/// Weighs every pattern of a document without compiling any.
pub(super) fn check<S: Spec>(
    text: &str,
    parse: impl Fn(EachRule<'_>) -> Result<(), Diagnostic>,
) -> Result<(), Diagnostic> {
    let (mut reader, mut total, mut number) = (Reader::new(text), 0, 0);
    parse(&mut |node| {
        number += 1;
        total += reader.rule::<Weighed<S>>(node)?.weight;
        if total <= MAX_WEIGHT {
            return Ok(());
        }
        let message = format!(
            "the patterns up to here weigh more than a document's limit of {MAX_WEIGHT}; {}",
            pattern::HOW_TO_LIGHTEN
        );
        Err(Diagnostic { rule: Some(number), ..Diagnostic::new(message).at(text, node.at) })
    })
}

/// A rule of the kind `S`, of which only the pattern is read.
#[derive(Clone, Debug, PartialEq, Serialize)]
struct Weighed<S> {
    resource: Arc<str>,
    weight: u64,
    kind: PhantomData<S>,
}

impl<S: Spec> Spec for Weighed<S> {
    const KIND: Kind = S::KIND;

    fn role(&self) -> Role<'_> {
        Role::of(&self.resource, false)
    }

    fn validate(&self) -> Result<(), RuleError> {
        Ok(())
    }

    fn read(fields: &mut Fields<'_, '_>) -> Result<Self, Diagnostic> {
        let resource = fields.resource()?;
        let is_pattern = fields.get(Field::Regex)?.unwrap_or(false);
        // What is wrong with one pattern is told when its turn comes to be compiled.
        let weight = if is_pattern { pattern::weigh(&resource).unwrap_or(0) } else { 0 };
        Ok(Self { resource, weight, kind: PhantomData })
    }
}
