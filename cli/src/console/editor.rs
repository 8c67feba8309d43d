//! What the editor asks: the stored document, what the reader makes of a text, and what became of
//! the document meanwhile.

use std::collections::HashMap;

use axum::{Json, extract::Path};
use rulecast::{
    control::Document,
    diff::diff,
    read::{Diagnostic, Parsed},
    rule::{Kind, Rules},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{api::Answer, places::Chosen};

/// The largest whole number that JavaScript holds exactly.
const LARGEST_EXACT: u64 = (1 << 53) - 1;

#[derive(Deserialize)]
pub struct Text {
    text: String,
}

#[derive(Deserialize)]
pub struct Draft {
    /// The document that the editor loaded, if there was one.
    base: Option<String>,
    text: String,
}

pub async fn load(Chosen(control): Chosen, Path(kind): Path<Kind>) -> Answer {
    let stored = control.get(kind).await?;
    Ok(Json(spawn_blocking(move || document(kind, stored.as_ref())).await?))
}

pub async fn check(Path(kind): Path<Kind>, Json(Text { text }): Json<Text>) -> Answer {
    Ok(Json(spawn_blocking(move || reading(&Rules::read(kind, text.as_bytes()))).await?))
}

/// The stored document, how it differs from the draft's base, and the draft's changes on top of it.
/// What an invalid document leaves unknown is null, and so is a merge that has a conflict.
pub async fn compare(
    Chosen(control): Chosen,
    Path(kind): Path<Kind>,
    Json(draft): Json<Draft>,
) -> Answer {
    let stored = control.get(kind).await?;
    let compare = move || {
        let read = |text: Option<&str>| match text {
            Some(text) => Rules::read(kind, text.as_bytes()).ok().map(|parsed| parsed.value),
            None => Some(Rules::empty(kind)),
        };
        let both = read(draft.base.as_deref()).zip(read(stored.as_ref().map(|one| &*one.text)));
        let merged = (both.as_ref().zip(read(Some(&draft.text))))
            .and_then(|((base, theirs), mine)| base.merge(&mine, theirs, &HashMap::new()).ok());
        json!({
            "stored": document(kind, stored.as_ref()),
            "changes": both.map(|(base, theirs)| diff(&base, &theirs)),
            "merged": merged.map(|rules| rules.to_json()),
        })
    };
    Ok(Json(spawn_blocking(compare).await?))
}

/// A missing key reads as no rules.
fn document(kind: Kind, stored: Option<&Document>) -> Value {
    let none = Ok(Parsed { value: Rules::empty(kind), warnings: Vec::new() });
    json!({
        "digest": stored.map(|stored| stored.digest),
        "text": stored.map_or("[]\n", |stored| &stored.text),
        "reading": reading(stored.map_or(&none, |stored| &stored.rules)),
    })
}

fn reading(read: &Result<Parsed<Rules>, Diagnostic>) -> Value {
    match read {
        Ok(Parsed { value, warnings }) => {
            let mut rules = json!(value);
            quote_large_numbers(&mut rules);
            json!({ "rules": rules, "plain": value.to_json(), "warnings": warnings, "error": null })
        }
        Err(error) => json!({ "rules": null, "plain": null, "warnings": [], "error": error }),
    }
}

/// The page would round a 64-bit id. The reader takes a quoted number as that number.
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
