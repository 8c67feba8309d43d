//! The rows and checks that several kinds share.

use super::{ANY_ORIGIN, Warn};
use crate::{
    finding::Finding,
    table::{Content, Field},
};

pub(super) const RESOURCE: Field =
    Field::new("resource").required("what to protect").goes_with(&["regex"]).role();
pub(super) const REGEX: Field = Field::new("regex").omitted_at_default().role();
pub(super) const LIMIT_APP: Field = Field::new("limitApp").default(Content::Text(ANY_ORIGIN));
pub(super) const COUNT: Field =
    Field::new("count").required("Java's default of 0 would block every call");
/// The field of a gateway rule's or an API group's item.
pub(super) const PATTERN: &str = "pattern";

/// What people put between names besides the comma that a list takes.
pub(super) const WRONG_SEPARATORS: [char; 4] = [';', '；', '、', '|'];

pub(super) fn is_fraction(count: f64) -> bool {
    count > 0.0 && count < 1.0
}

/// Warns of a threshold that admits only whole calls, and is less than one.
pub(super) fn warn_if_under_one_call(field: &'static str, count: f64, warn: Warn<'_>) {
    if is_fraction(count) {
        warn(field, Finding::BlocksEverything { count });
    }
}
