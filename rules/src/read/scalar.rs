//! The spellings that are accepted for each type of field.

use std::fmt::Write;

use rulecast_base::text::same_name;

use super::{Finding, node::Value};
use crate::table::{Content, Field, Type};

/// What a value gives a field that holds no objects, or `None` if it is not of the field's type.
/// Text that the document does not hold as such is put in `spelt`.
#[inline(always)]
pub(super) fn parse<'a>(
    field: &Field,
    value: &'a Value<'_>,
    spelt: &'a mut String,
) -> Option<Content<'a>> {
    let content = match field.holds {
        Type::Flag => Content::Flag(flag(value)?),
        Type::Number => Content::Number(number(value)?),
        Type::Integer { min, max } => {
            Content::Integer(integer(value).filter(|number| (min..=max).contains(number))?)
        }
        Type::Code { codes } => {
            let code = integer(value).map(|number| field.code(number)).unwrap_or_else(|| {
                let is_named = |name: &&str| value.text().is_some_and(|text| same_name(name, text));
                let mut codes = codes.iter().copied();
                codes.find(|code| is_named(&code.name) || code.aliases.iter().any(is_named))
            });
            Content::Integer(code?.code)
        }
        Type::Name | Type::Names | Type::Text if let Some(text) = value.text() => {
            Content::Text(text)
        }
        Type::Names if let Value::List(items) = value => {
            for item in items {
                spell(&item.value, spelt)?;
                spelt.push(',');
            }
            Content::Text(spelt)
        }
        Type::Name | Type::Names | Type::Text => {
            spell(value, spelt)?;
            Content::Text(spelt)
        }
        Type::Object { .. } | Type::List { .. } => return None,
    };
    let is_unset = field.negative_is_unset && content.number().is_some_and(|number| number < 0.0);
    Some(if is_unset { Content::Absent } else { content })
}

/// Says what a field takes in place of `value`.
pub(super) fn mismatch(field: &Field, value: &Value<'_>) -> Finding {
    let found = value.to_string();
    match field.holds {
        Type::Flag => Finding::NotAFlag { found },
        Type::Number => Finding::NotANumber { found },
        Type::Integer { min, max } => Finding::NotAWholeNumber { min, max, found },
        Type::Code { codes } => Finding::NotACode { codes, found },
        Type::Name | Type::Names | Type::Text => Finding::NotText { found },
        Type::Object { .. } | Type::List { .. } => Finding::NotAnObject { found },
    }
}

/// Appends a string, a number or a flag as text.
pub(super) fn spell(value: &Value<'_>, spelt: &mut String) -> Option<()> {
    match value {
        Value::Text(text) | Value::Word(text) => spelt.write_str(text).ok(),
        Value::Null | Value::List(_) | Value::Object(_) => None,
        number_or_flag => write!(spelt, "{number_or_flag}").ok(),
    }
}

fn number(value: &Value<'_>) -> Option<f64> {
    let number = match value {
        Value::Integer(number) => *number as f64,
        Value::Float(number) => *number,
        _ => value.text()?.trim().parse().ok()?,
    };
    // Adding zero turns -0 into 0.
    number.is_finite().then_some(number + 0.0)
}

#[inline]
pub(super) fn integer(value: &Value<'_>) -> Option<i64> {
    match value {
        Value::Integer(number) => Some(*number),
        _ => value.text().and_then(|text| text.trim().parse().ok()).or_else(|| {
            let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < i64::MAX as f64;
            number(value).filter(is_whole).map(|number| number as i64)
        }),
    }
}

fn flag(value: &Value<'_>) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::Integer(number @ (0 | 1)) => Some(*number == 1),
        _ => match value.text()?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        },
    }
}
