//! The fields of a document that no table has, kept so that a write does not lose them.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use rulecast_base::text::same_name;
use serde::Serialize;
use serde_json::{Map, Value};

/// What the Dashboard, or an old Sentinel, writes for its own use.
pub(crate) const BOOKKEEPING: [&str; 7] =
    ["app", "ip", "port", "gmtCreate", "gmtModified", "passCount", "cut"];

/// Whether a field is the Dashboard's own, and so earns no warning and counts as no change.
pub(crate) fn is_bookkeeping(name: &str) -> bool {
    BOOKKEEPING.contains(&name) || BOOKKEEPING.iter().any(|known| same_name(known, name))
}

/// The unused fields of one object. They make no difference to equality. A null stands for a
/// field that a write is to remove.
///
/// They are held as one text, which is parsed only when they are needed: the members of a JSON
/// object, each after a comma, with a line end between people's notes and the bookkeeping.
#[derive(Clone, Debug, Default)]
pub struct Unused(Option<Arc<str>>);

impl Unused {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The text of the fields that are not bookkeeping, if any. Equal texts are equal fields.
    pub(crate) fn notes_text(&self) -> Option<&str> {
        Some(self.0.as_ref()?.split_once('\n')?.0).filter(|notes| !notes.is_empty())
    }

    /// The fields that are not bookkeeping, such as a `remark`.
    pub(crate) fn notes(&self) -> Map<String, Value> {
        parse(self.notes_text().unwrap_or_default())
    }

    pub(crate) fn all(&self) -> Map<String, Value> {
        parse(self.0.as_deref().unwrap_or_default().trim_start())
    }
}

fn parse(members: &str) -> Map<String, Value> {
    let object = members.strip_prefix(',').map(|members| format!("{{{members}}}"));
    object.and_then(|object| serde_json::from_str(&object).ok()).unwrap_or_default()
}

impl FromIterator<(String, Value)> for Unused {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(fields: I) -> Self {
        let mut text = UnusedText::default();
        for (name, value) in Map::from_iter(fields) {
            text.push(&name, &value, is_bookkeeping(&name));
        }
        text.take()
    }
}

impl PartialEq for Unused {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Unused {}

impl Hash for Unused {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// Builds one [`Unused`] after another in the same buffers.
#[derive(Default)]
pub(crate) struct UnusedText {
    notes: Vec<u8>,
    bookkeeping: Vec<u8>,
}

impl UnusedText {
    pub fn push(&mut self, name: &str, value: &impl Serialize, is_bookkeeping: bool) {
        let text = if is_bookkeeping { &mut self.bookkeeping } else { &mut self.notes };
        text.push(b',');
        // Neither writing to memory nor a JSON value can fail.
        _ = serde_json::to_writer(&mut *text, name);
        text.push(b':');
        _ = serde_json::to_writer(text, value);
    }

    pub fn take(&mut self) -> Unused {
        if self.notes.is_empty() && self.bookkeeping.is_empty() {
            return Unused(None);
        }
        self.notes.push(b'\n');
        self.notes.append(&mut self.bookkeeping);
        let unused = Unused(str::from_utf8(&self.notes).ok().map(Arc::from));
        self.notes.clear();
        unused
    }
}
