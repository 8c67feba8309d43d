//! A record as a JSON object, with the names and codes that Java reads.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value};

use super::{Cell, Content, Field, Record, Type, contents};

/// Serializes a record: the id, the fields of its table in order, and then the unused ones.
#[derive(Clone, Copy)]
pub(crate) struct Written<'a> {
    pub record: &'a dyn Record,
    pub id: Option<i64>,
    /// Whether to leave out the defaults, and the `.0` of whole numbers.
    pub short: bool,
}

/// The value of one field, as it is written.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum WrittenValue<'a> {
    Plain(Content<'a>),
    Object(Option<Written<'a>>),
    List(Vec<Written<'a>>),
}

impl<'a> WrittenValue<'a> {
    /// What is written for a field, unless it is left out.
    #[inline]
    pub fn of(field: &Field, cell: &'a dyn Cell, short: bool) -> Option<Self> {
        let content = cell.get();
        if (short || !field.written_at_default) && field.is_default(content) {
            return None;
        }
        let nested = || cell.nested().into_iter().map(|record| Written { record, id: None, short });
        Some(match (field.holds, content) {
            (Type::List { .. }, _) => Self::List(nested().collect()),
            (_, Content::Nested) => Self::Object(nested().next()),
            (_, Content::Absent) if field.default == Content::Absent => return None,
            (_, Content::Absent) => Self::Plain(field.default),
            (_, Content::Number(number)) if short && f64::from(number as i32) == number => {
                Self::Plain(Content::Integer(number as i64))
            }
            _ => Self::Plain(content),
        })
    }
}

impl<'a> Written<'a> {
    pub fn whole(record: &'a dyn Record) -> Self {
        Self { record, id: None, short: false }
    }

    pub fn to_map(self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        }
    }
}

impl Serialize for Written<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        if let Some(id) = &self.id {
            object.serialize_entry("id", id)?;
        }
        for (field, cell) in contents(self.record) {
            if let Some(value) = WrittenValue::of(field, cell, self.short) {
                object.serialize_entry(field.name, &value)?;
            }
        }
        if !self.record.unused().is_empty() {
            for (name, value) in self.record.unused().all().iter().filter(|(_, it)| !it.is_null()) {
                object.serialize_entry(name, value)?;
            }
        }
        object.end()
    }
}
