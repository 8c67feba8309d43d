//! A write inherits the id and the unknown fields that a rule leaves out. The editor shows them
//! all, so there a field that is left out was deleted.

use rulecast::{read::Diagnostic, rule::Rules};
use serde_json::{Value, json};

/// The edited rules, with a null for each unknown field that they would inherit from `stored`.
pub fn spelt_out(edited: &Rules, stored: &Rules) -> Result<Rules, Diagnostic> {
    if edited.keeping_unknown_fields_of(stored).to_json() == edited.to_json() {
        return Ok(edited.clone());
    }
    let read = |rules: &Value| Rules::read(edited.kind(), rules.to_string().as_bytes());
    // JSON of the rules lacks the nulls that the person typed, so those are found again too.
    let mut own = json!(edited);
    let inheriting = json!(read(&own)?.value.keeping_unknown_fields_of(stored));
    add_nulls(&mut own, &inheriting);
    Ok(read(&own)?.value)
}

fn add_nulls(own: &mut Value, inheriting: &Value) {
    match (own, inheriting) {
        (Value::Array(own), Value::Array(inheriting)) => {
            own.iter_mut().zip(inheriting).for_each(|(own, other)| add_nulls(own, other));
        }
        (Value::Object(own), Value::Object(inheriting)) => {
            for (name, value) in inheriting {
                add_nulls(own.entry(name).or_insert(Value::Null), value);
            }
        }
        _ => {}
    }
}
