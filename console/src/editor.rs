//! What the editor asks: the stored document, what the reader makes of a text, and what became of
//! the document meanwhile.

use axum::Json;
use rulecast::{
    control::Document,
    diff::{RuleChange, diff},
    merge::{Choices, Conflict},
    read::{Diagnostic, Parsed},
    rule::{Kind, Rules},
    status::Digest,
};
use serde::{Deserialize, Serialize, Serializer, ser::Error as _};
use serde_json::{Value, value::RawValue};
use tokio::task::spawn_blocking;

use crate::{error::Answer, places::ChosenDocument};

/// The largest whole number that JavaScript holds exactly.
const LARGEST_EXACT: u64 = (1 << 53) - 1;
/// A longer document opens without its defaults and comments, which are most of its bytes.
const LONGEST_TEXT: usize = 256 << 10;

#[derive(Deserialize)]
pub struct Text {
    text: String,
}

#[derive(Deserialize)]
pub struct Draft {
    /// The document that the editor loaded, if there was one.
    base: Option<String>,
    text: String,
    #[serde(default)]
    choices: Choices,
}

/// A stored document. A missing key reads as no rules.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Stored {
    digest: Option<Digest>,
    /// Left out if it is long, and `reading` has its rules.
    text: Option<String>,
    /// Whether instances load it. A write may refuse its text all the same.
    loads: bool,
    reading: Reading,
}

/// What the reader makes of a text that is to be written.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Reading {
    /// Each rule as JSON, without its defaults.
    lines: Option<Vec<String>>,
    warnings: Vec<Diagnostic>,
    error: Option<Diagnostic>,
}

/// What became of a document while it was being edited.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Comparison {
    stored: Stored,
    /// Whether that has the draft's rules, as after a publish or a promotion of them.
    holds_draft: bool,
    /// How that differs from the draft's base, unless one of the two is not valid.
    changes: Option<Vec<RuleChange>>,
    /// The draft's changes on top of it, if all three are valid and no conflict is open.
    merged: Option<Vec<String>>,
    /// The conflicts that the choices leave open.
    #[serde(serialize_with = "exactly")]
    conflicts: Vec<Conflict>,
}

pub async fn load(ChosenDocument(control, kind): ChosenDocument) -> Answer<Stored> {
    let document = control.get(kind).await?;
    Ok(Json(spawn_blocking(move || Stored::of(kind, document.as_ref())).await?))
}

pub async fn check(
    ChosenDocument(_, kind): ChosenDocument,
    Json(Text { text }): Json<Text>,
) -> Answer<Reading> {
    Ok(Json(spawn_blocking(move || Reading::of(kind, &text)).await?))
}

pub async fn compare(
    ChosenDocument(control, kind): ChosenDocument,
    Json(draft): Json<Draft>,
) -> Answer<Comparison> {
    let document = control.get(kind).await?;
    Ok(Json(spawn_blocking(move || draft.compare(kind, document.as_ref())).await?))
}

impl Draft {
    fn compare(&self, kind: Kind, document: Option<&Document>) -> Comparison {
        let read = |text: Option<&str>| match text {
            Some(text) => Rules::read(kind, text.as_bytes()).ok().map(|parsed| parsed.value),
            None => Some(Rules::empty(kind)),
        };
        let both = read(self.base.as_deref()).zip(read(document.map(|stored| &*stored.text)));
        let mine = read(Some(&self.text));
        let merge = (both.as_ref().zip(mine.as_ref()))
            .map(|((base, theirs), mine)| base.merge(mine, theirs, &self.choices));
        let theirs = document.and_then(|stored| stored.rules.as_ref().ok());
        Comparison {
            stored: Stored::of(kind, document),
            holds_draft: (theirs.zip(mine))
                .is_some_and(|(theirs, mine)| diff(&theirs.value, &mine).is_empty()),
            changes: both.map(|(base, theirs)| diff(&base, &theirs)),
            merged: merge.as_ref().and_then(|merge| merge.as_ref().ok()).map(lines_of),
            conflicts: merge.and_then(Result::err).unwrap_or_default(),
        }
    }
}

impl Stored {
    fn of(kind: Kind, document: Option<&Document>) -> Self {
        let text = document.map_or("[]\n", |stored| &stored.text);
        let refusal = document.and_then(|stored| stored.rules.as_ref().err());
        let mut reading =
            refusal.cloned().map_or_else(|| Reading::of(kind, text), Reading::refused);
        let has_text = text.len() <= LONGEST_TEXT || reading.lines.is_none();
        if !has_text {
            reading.warnings.iter_mut().for_each(|warning| warning.position = None);
        }
        Self {
            digest: document.map(|stored| stored.digest),
            text: has_text.then(|| text.into()),
            loads: refusal.is_none(),
            reading,
        }
    }
}

impl Reading {
    fn of(kind: Kind, text: &str) -> Self {
        match Rules::read_for_writing(kind, text.as_bytes()) {
            Ok(Parsed { value, warnings }) => {
                Self { lines: Some(lines_of(&value)), warnings, error: None }
            }
            Err(error) => Self::refused(error),
        }
    }

    fn refused(error: Diagnostic) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

fn lines_of(rules: &Rules) -> Vec<String> {
    let all = rules.to_short_json();
    let rules: Vec<&RawValue> = serde_json::from_str(&all).unwrap_or_default();
    rules.into_iter().map(|rule| rule.get().into()).collect()
}

/// The page would round a 64-bit id. The reader takes a quoted number as that number.
fn exactly<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
    let mut value = serde_json::to_value(value).map_err(S::Error::custom)?;
    quote_large_numbers(&mut value);
    value.serialize(serializer)
}

fn quote_large_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(quote_large_numbers),
        Value::Object(fields) => fields.values_mut().for_each(quote_large_numbers),
        Value::Number(n) if n.as_i64().is_some_and(|n| n.unsigned_abs() > LARGEST_EXACT) => {
            *value = n.to_string().into();
        }
        _ => {}
    }
}
