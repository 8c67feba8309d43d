//! A record as a JSON object, with the names and codes that Java reads.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value};

use super::{Content, Record, Type, contents};

/// Serializes a record: the id, the fields of its table in order, and then the unused ones.
#[derive(Clone, Copy)]
pub(crate) struct Written<'a> {
    pub record: &'a dyn Record,
    pub id: Option<i64>,
    /// Whether to leave out the defaults, and the `.0` of whole numbers.
    pub short: bool,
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
            let content = cell.get();
            if (self.short || !field.written_at_default) && field.is_default(content) {
                continue;
            }
            let nested =
                || cell.nested().into_iter().map(|record| Self { record, id: None, ..*self });
            match (field.holds, content) {
                (Type::List { .. }, _) => {
                    object.serialize_entry(field.name, &Vec::from_iter(nested()))
                }
                (_, Content::Nested) => object.serialize_entry(field.name, &nested().next()),
                (_, Content::Absent) if field.default == Content::Absent => continue,
                (_, Content::Absent) => object.serialize_entry(field.name, &field.default),
                (_, Content::Number(number))
                    if self.short && f64::from(number as i32) == number =>
                {
                    object.serialize_entry(field.name, &(number as i32))
                }
                _ => object.serialize_entry(field.name, &content),
            }?;
        }
        for (name, value) in self.record.unused().all() {
            if !value.is_null() {
                object.serialize_entry(&name, &value)?;
            }
        }
        object.end()
    }
}
