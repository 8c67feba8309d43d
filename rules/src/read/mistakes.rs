//! Tells the unknown fields that are mistakes from those that are only notes.

use rulecast_base::text::{excerpt, same_name};
use serde_json::Value as Json;

use super::{Finding, field_of_any_kind, node::Value, scalar};
use crate::table::{Content, Field, Record, Type};

/// The likeness of two names, from 0 to 1, above which a message suggests one for the other.
const RESEMBLES: f64 = 0.55;
/// The likeness at which a name is a misspelling, if its value suits the field.
const MISSPELLS: f64 = 0.75;
/// The likeness at which a name is a misspelling, whatever its value.
const SURELY_MISSPELLS: f64 = 0.85;
/// The fewest letters that can stand for a longer name, as `burst` does for `burstCount`.
const SHORTEST_ABBREVIATION: usize = 5;

/// Fields that switch a rule on in other systems, and those that switch it off.
const ON_SWITCHES: [&str; 8] =
    ["enabled", "enable", "isEnabled", "isEnable", "active", "isActive", "switch", "open"];
const OFF_SWITCHES: [&str; 7] =
    ["disabled", "disable", "isDisabled", "inactive", "paused", "deleted", "isDeleted"];
/// These take only words for "off", since a status of 0 means "in use" just as often.
const STATUSES: [&str; 2] = ["status", "state"];

fn letters(name: &str) -> String {
    excerpt(name).chars().filter(|c| !"_- ".contains(*c)).map(|c| c.to_ascii_lowercase()).collect()
}

fn likeness(name: &str, field: &Field) -> f64 {
    strsim::normalized_damerau_levenshtein(&letters(name), &letters(field.name))
}

pub(super) fn resembles(name: &str, field: &Field) -> bool {
    likeness(name, field) > RESEMBLES
}

/// The warning about a field that no table has.
pub(super) fn unknown(table: &[Field], name: &str, value: &Value<'_>) -> Finding {
    if switches_off(name, value) {
        return Finding::NoSwitch { name: excerpt(name).into() };
    }
    if let Some((row, _)) = home(table, name) {
        return Finding::Misplaced { name: excerpt(name).into(), within: table[row].name };
    }
    let nearest = table.iter().filter(|field| resembles(name, field));
    let nearest = nearest.max_by(|a, b| likeness(name, a).total_cmp(&likeness(name, b)));
    Finding::UnknownField { name: excerpt(name).into(), meant: nearest.map(|field| field.name) }
}

/// The row of the object that has a field of this name, and that field's row in the object.
fn home(table: &[Field], name: &str) -> Option<(usize, usize)> {
    let found = table.iter().enumerate().find_map(|(row, outer)| {
        let Type::Object { fields } = outer.holds else { return None };
        Some((row, fields.iter().position(|field| same_name(field.name, name))?))
    });
    found.filter(|_| field_of_any_kind(name).is_none())
}

/// Whether a field's writer means it to switch the rule off, as with `"enabled": false`.
fn switches_off(name: &str, value: &Value<'_>) -> bool {
    let among = |names: &[&str], name: &str| names.iter().any(|known| same_name(known, name));
    let says = |words: &[&str]| {
        let mut word = String::new();
        scalar::spell(value, &mut word).is_some() && among(words, &word)
    };
    let says_off =
        || says(&["false", "no", "n", "off", "disabled", "disable", "inactive", "paused"]);
    among(&ON_SWITCHES, name) && (says_off() || says(&["0"]))
        || among(&STATUSES, name) && says_off()
        || among(&OFF_SWITCHES, name) && says(&["true", "yes", "y", "on", "1"])
}

/// The row that an unknown field is a misspelling of, and whether its value is not the default.
fn misspelt_row(table: &[Field], name: &str, value: &Value<'_>) -> Option<(usize, bool)> {
    let word = letters(name);
    let candidates =
        table.iter().enumerate().filter(|(_, field)| shares_letters(&word, field.name));
    let matches = candidates.filter_map(|(row, field)| {
        let mut spelt = String::new();
        let content = match (field.holds, value) {
            (Type::List { .. }, Value::List(items)) if items.is_empty() => Some(Content::Absent),
            (Type::List { .. } | Type::Object { .. }, Value::List(_) | Value::Object(_)) => {
                Some(Content::Nested)
            }
            _ if value.is_blank() => Some(Content::Absent),
            _ => scalar::parse(field, value, &mut spelt),
        };
        let (likeness, whole) = (likeness(name, field), letters(field.name));
        // Any value suits a text, so there only the name can tell.
        let is_variant = !matches!(field.holds, Type::Name | Type::Names | Type::Text)
            && (word.len() >= SHORTEST_ABBREVIATION
                && (whole.starts_with(&word) || whole.ends_with(&word))
                || word.strip_prefix("is") == Some(&whole));
        let is_meant = likeness >= SURELY_MISSPELLS
            || content.is_some() && (likeness >= MISSPELLS || is_variant);
        let differs = content.is_none_or(|content| !field.is_default(content));
        is_meant.then_some((likeness, row, differs))
    });
    matches.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, row, differs)| (row, differs))
}

/// Rules out most names cheaply: at most a third of a misspelling's letters are not the field's.
fn shares_letters(word: &str, field: &str) -> bool {
    let bit = |byte: u8| 1_u32 << (byte % 32);
    let own = field.bytes().fold(0, |set, byte| set | bit(byte));
    word.bytes().filter(|&byte| own & bit(byte) == 0).count() * 3 <= word.len()
}

fn as_value(json: &Json) -> Value<'_> {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => Value::Word(number.to_string().into()),
        Json::String(text) => Value::Text(text.into()),
        Json::Array(items) if items.is_empty() => Value::List(Vec::new()),
        Json::Array(_) | Json::Object(_) => Value::Object(Vec::new()),
    }
}

/// Why a write must refuse this unknown field of `record`: its writer expects an effect of it.
pub(crate) fn refusal(record: &dyn Record, name: &str, value: &Json) -> Option<Finding> {
    let (table, value) = (record.field_table(), as_value(value));
    if switches_off(name, &value) {
        return Some(Finding::NoSwitch { name: excerpt(name).into() });
    }
    if let Some((row, inner)) = home(table, name)
        && let Type::Object { fields } = table[row].holds
    {
        let (field, mut spelt) = (&fields[inner], String::new());
        let objects = record.cell(row).nested();
        let is_given = objects.iter().any(|object| !field.is_default(object.cell(inner).get()));
        let is_idle = value.is_blank()
            || scalar::parse(field, &value, &mut spelt).is_some_and(|one| field.is_default(one));
        return (!is_given && !is_idle).then(|| unknown(table, name, &value));
    }
    let (row, differs) = misspelt_row(table, name, &value).filter(|_| value != Value::Null)?;
    let field = &table[row];
    let matters = field.has_effect(record) || matches!(field.holds, Type::Object { .. });
    (differs && matters && field.is_default(record.cell(row).get()))
        .then(|| Finding::Misspelt { name: excerpt(name).into(), meant: field.name })
}

/// Whether this unknown field is a misspelling of an optional one that `record` gives, or
/// belongs inside an object that it gives.
pub(crate) fn is_mended(record: &dyn Record, name: &str, value: &Json) -> bool {
    let table = record.field_table();
    if let Some((row, _)) = home(table, name) {
        return !record.cell(row).nested().is_empty();
    }
    misspelt_row(table, name, &as_value(value)).is_some_and(|(row, _)| {
        !table[row].is_always_required() && !table[row].is_default(record.cell(row).get())
    })
}
