//! Tests of the public API.

mod converters;
mod diagnostics;
mod gateways;
mod limits;
mod merging;
mod properties;
mod saved_forms;
mod syntax;
mod tables;
mod traps;
mod writing;

use rulecast_rules::{
    read::{Diagnostic, Parsed},
    rule::{Kind, Rules},
};

#[track_caller]
fn read(kind: Kind, document: impl AsRef<[u8]>) -> Parsed<Rules> {
    let document = document.as_ref();
    match Rules::read(kind, document) {
        Ok(parsed) => parsed,
        Err(error) => panic!("{error}\n{}", String::from_utf8_lossy(document)),
    }
}

/// The rules of a document that earns no warning.
#[track_caller]
fn rules(kind: Kind, document: impl AsRef<[u8]>) -> Rules {
    let parsed = read(kind, document);
    assert_eq!(parsed.warnings, []);
    parsed.value
}

#[track_caller]
fn refusal(kind: Kind, document: impl AsRef<[u8]>) -> Diagnostic {
    Rules::read(kind, document.as_ref()).map(|parsed| parsed.value.to_json()).unwrap_err()
}

#[track_caller]
fn assert_says(message: impl ToString, part: &str) {
    let message = message.to_string();
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}
