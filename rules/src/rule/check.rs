//! Checks a spec against its table.

use super::names;
use crate::{
    finding::Finding,
    table::{Cell, Content, Described, Field, Record, Type, Unit, contents},
};

/// A field whose value no rule may have.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field} {finding}")]
pub struct RuleError {
    pub(crate) field: &'static str,
    pub(crate) finding: Box<Finding>,
}

/// The numbers in a finding are a table's bounds, and so never NaN.
impl Eq for RuleError {}

impl RuleError {
    pub(crate) fn new(field: &'static str, finding: Finding) -> Self {
        Self { field, finding: Box::new(finding) }
    }

    /// The field, by its name in a document.
    pub fn field(&self) -> &'static str {
        self.field
    }

    /// What is wrong with it.
    pub fn finding(&self) -> &Finding {
        &self.finding
    }
}

pub(super) fn check_fields<R: Described>(record: &R) -> Result<(), RuleError> {
    R::try_each_row(
        #[inline(always)]
        |row| check_field(record, &R::FIELDS[row], record.cell(row)),
    )
}

fn check_nested(cell: &dyn Cell) -> Result<(), RuleError> {
    cell.nested().into_iter().try_for_each(|record| {
        contents(record).try_for_each(|(field, cell)| check_field(record, field, cell))
    })
}

#[inline(always)]
fn check_field(record: &dyn Record, field: &Field, cell: &dyn Cell) -> Result<(), RuleError> {
    let refusal = |finding| Err(RuleError::new(field.name, finding));
    match cell.get() {
        Content::Absent if field.required && field.has_effect(record) => {
            refusal(Finding::Required { purpose: field.purpose, misspelt: None })
        }
        Content::Text(text)
            if matches!(field.holds, Type::Name)
                && names::is_blank(text)
                && field.has_effect(record) =>
        {
            refusal(Finding::Blank)
        }
        Content::Number(number) => check_range(record, field, number),
        Content::Integer(number) => check_range(record, field, number as f64),
        Content::Nested => check_nested(cell),
        _ => Ok(()),
    }
}

#[inline(always)]
fn check_range(record: &dyn Record, field: &Field, number: f64) -> Result<(), RuleError> {
    let most = if let Type::Integer { max, .. } = field.holds { max as f64 } else { f64::MAX };
    // A number that suits every meaning needs no look at the other fields.
    if number <= most && field.meanings.iter().all(|meaning| meaning.admits(number)) {
        return Ok(());
    }
    check_meaning(record, field, number, most)
}

fn check_meaning(
    record: &dyn Record,
    field: &Field,
    number: f64,
    most: f64,
) -> Result<(), RuleError> {
    let mut meanings = field.meanings.iter();
    let meaning = meanings.find(|meaning| meaning.when.iter().all(|clause| clause.holds(record)));
    if number <= most && meaning.is_none_or(|meaning| meaning.admits(number)) {
        return Ok(());
    }
    let min = meaning.map_or(0.0, |meaning| meaning.min);
    let finding = match meaning.map(|meaning| meaning.unit) {
        Some(Unit::Ratio) => Finding::NotARatio {
            percent: if (2.0..=100.0).contains(&number) { number as u8 } else { 50 },
        },
        _ if most <= i32::MAX.into() => Finding::OutOfRange { min, max: most },
        _ => Finding::TooSmall { min },
    };
    Err(RuleError::new(field.name, finding))
}
