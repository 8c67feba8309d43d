//! One row of a kind's table.

use serde::Serialize;

use super::Code;

/// A field of a rule, or of an object within one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Field {
    /// Its name in a document.
    pub name: &'static str,
    /// What it holds.
    #[serde(flatten)]
    pub holds: Type,
    /// What it is when a document leaves it out, to Java and to Rulecast alike.
    pub default: Content<'static>,
    /// Whether a document must give it, whenever it has an effect.
    pub required: bool,
    /// When it has an effect.
    pub effect: Effect,
    /// Its unit and range. The first whose clauses hold applies.
    pub meanings: &'static [Meaning],
    /// The fields that say how to take it, besides those that its clauses name.
    pub goes_with: &'static [&'static str],
    /// Whether it is part of what a rule, or an entry of a list, is about. Of a limit that may be
    /// unset, only whether it is set counts.
    pub role: bool,
    /// Whether it is a limit that any negative number unsets.
    pub negative_is_unset: bool,
    /// Codes that load but act as the default. A form does not offer them.
    pub idle_codes: &'static [i64],
    /// What a message about the missing field says of it.
    #[serde(skip)]
    pub(crate) purpose: &'static str,
    /// Whether a number that is no code reads as the default, as Java takes it.
    #[serde(skip)]
    pub(crate) takes_any_code: bool,
    #[serde(skip)]
    pub(crate) written_at_default: bool,
    /// Whether the summary of a rule names it even at its default.
    #[serde(skip)]
    pub(crate) shown_at_default: bool,
}

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Type {
    /// True or false.
    Flag,
    /// A whole number.
    Integer {
        /// The least that can be stored.
        min: i64,
        /// The most that can be stored.
        max: i64,
    },
    /// Any finite number.
    Number,
    /// Text that is matched exactly. A blank one counts as absent.
    Name,
    /// Names, separated by commas.
    Names,
    /// Any text.
    Text,
    /// One of a few values.
    Code {
        /// The values.
        codes: &'static [Code],
    },
    /// An object.
    Object {
        /// Its table.
        fields: &'static [Field],
    },
    /// A list of objects.
    List {
        /// The table of each.
        fields: &'static [Field],
    },
}

/// The value of a field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(untagged)]
#[non_exhaustive]
pub enum Content<'a> {
    /// No value, or an empty list.
    Absent,
    /// That of a [`Type::Flag`].
    Flag(bool),
    /// That of a [`Type::Integer`] or a [`Type::Code`].
    Integer(i64),
    /// That of a [`Type::Number`].
    Number(f64),
    /// That of a [`Type::Name`], [`Type::Names`] or [`Type::Text`].
    Text(&'a str),
    /// An object, or a list that has entries.
    Nested,
}

impl Content<'_> {
    /// The value as a number, where a flag is 0 or 1.
    #[inline]
    pub(crate) fn number(self) -> Option<f64> {
        match self {
            Self::Flag(flag) => Some(u8::from(flag).into()),
            Self::Integer(number) => Some(number as f64),
            Self::Number(number) => Some(number),
            Self::Absent | Self::Text(_) | Self::Nested => None,
        }
    }
}

/// When a field has an effect. It serializes as a list of clauses, or as null for never.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(untagged)]
pub enum Effect {
    /// Never: Rulecast only passes it on to Java.
    Never,
    /// When all of these hold, which with none is always.
    When(&'static [Clause]),
}

/// That another field of the same object has one of some codes. A flag's codes are 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Clause {
    /// The other field.
    pub field: &'static str,
    /// The codes.
    pub codes: &'static [i64],
}

/// What a number stands for, and its range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Meaning {
    /// It applies when all of these hold.
    pub when: &'static [Clause],
    /// The unit.
    pub unit: Unit,
    /// The least value.
    pub min: f64,
    /// The greatest value, if the type's own bound is not it.
    pub max: Option<f64>,
}

/// What a number counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Unit {
    /// Calls, in the period that another field gives.
    Calls,
    /// Calls a second.
    CallsPerSecond,
    /// Calls at once.
    CallsInFlight,
    /// Calls that failed.
    Errors,
    /// Milliseconds.
    Milliseconds,
    /// Seconds.
    Seconds,
    /// A share, from 0 to 1.
    Ratio,
    /// The one-minute load average.
    Load,
}

impl Unit {
    /// A number of this unit that is `min` or more.
    pub(crate) const fn at_least(self, min: f64) -> Meaning {
        let max = if matches!(self, Self::Ratio) { Some(1.0) } else { None };
        Meaning { when: &[], unit: self, min, max }
    }
}

impl Meaning {
    pub(crate) const fn when(self, when: &'static [Clause]) -> Self {
        Self { when, ..self }
    }

    #[inline]
    pub(crate) fn admits(&self, number: f64) -> bool {
        number >= self.min && number <= self.max.unwrap_or(f64::MAX)
    }
}

impl Field {
    /// An optional field that always has an effect. Its type comes from its struct.
    pub(crate) const fn new(name: &'static str) -> Self {
        Self {
            name,
            holds: Type::Name,
            default: Content::Absent,
            required: false,
            effect: Effect::When(&[]),
            meanings: &[],
            goes_with: &[],
            role: false,
            negative_is_unset: false,
            idle_codes: &[],
            purpose: "",
            takes_any_code: false,
            written_at_default: true,
            shown_at_default: false,
        }
    }

    /// Fills in the type and the default of the struct's field, where the row states none.
    pub(crate) const fn typed(self, holds: Type, default: Content<'static>) -> Self {
        let holds = if matches!(self.holds, Type::Name) { holds } else { self.holds };
        let default = if matches!(self.default, Content::Absent) { default } else { self.default };
        Self { holds, default, ..self }
    }

    pub(crate) const fn holding(self, holds: Type) -> Self {
        Self { holds, ..self }
    }

    pub(crate) const fn default(self, default: Content<'static>) -> Self {
        Self { default, ..self }
    }

    pub(crate) const fn required(self, purpose: &'static str) -> Self {
        Self { required: true, purpose, ..self }
    }

    pub(crate) const fn when(self, clauses: &'static [Clause]) -> Self {
        Self { effect: Effect::When(clauses), ..self }
    }

    pub(crate) const fn only_for_java(self) -> Self {
        Self { effect: Effect::Never, ..self }
    }

    pub(crate) const fn means(self, meanings: &'static [Meaning]) -> Self {
        Self { meanings, ..self }
    }

    pub(crate) const fn goes_with(self, goes_with: &'static [&'static str]) -> Self {
        Self { goes_with, ..self }
    }

    pub(crate) const fn role(self) -> Self {
        Self { role: true, ..self }
    }

    /// A limit that is written as `unset` when there is none.
    pub(crate) const fn unset_as(self, unset: Content<'static>) -> Self {
        Self { negative_is_unset: true, default: unset, ..self }
    }

    pub(crate) const fn idle_codes(self, idle_codes: &'static [i64]) -> Self {
        Self { idle_codes, ..self }
    }

    pub(crate) const fn taking_any_code(self) -> Self {
        Self { takes_any_code: true, ..self }
    }

    pub(crate) const fn omitted_at_default(self) -> Self {
        Self { written_at_default: false, ..self }
    }

    pub(crate) const fn shown_at_default(self) -> Self {
        Self { shown_at_default: true, ..self }
    }

    #[inline]
    pub(crate) fn is_always_required(&self) -> bool {
        self.required && matches!(self.effect, Effect::When([]))
    }

    /// Whether a document that leaves the field out gives it this value.
    #[inline]
    pub(crate) fn is_default(&self, content: Content<'_>) -> bool {
        content == Content::Absent || content == self.default
    }

    /// Whether this field's effect or meaning depends on the field of that name.
    pub fn depends_on(&self, name: &str) -> bool {
        let effect = if let Effect::When(clauses) = self.effect { clauses } else { &[] };
        let mut clauses = effect.iter().chain(self.meanings.iter().flat_map(|one| one.when));
        self.goes_with.contains(&name) || clauses.any(|clause| clause.field == name)
    }

    /// The code of this number, if the field has one.
    #[inline]
    pub(crate) fn code(&self, number: i64) -> Option<Code> {
        let Type::Code { codes } = self.holds else { return None };
        codes.iter().copied().find(|code| code.code == number)
    }
}
