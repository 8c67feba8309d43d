//! The rules that the peers are given, too.

use rulecast::{
    Engine,
    rule::{Kind, Rules},
};

/// A threshold that nothing reaches.
pub const OPEN: u32 = 1_000_000_000;

/// The name of one of many resources.
pub fn resource(number: usize) -> String {
    format!("GET:/api/resource-{number}")
}

/// So many flow rules with one count, as JSON. Eight take about 1 KB.
pub fn flow_json(rules: usize, count: u32) -> String {
    let rule = |number| {
        let name = resource(number);
        format!(
            r#"{{"resource":"{name}","limitApp":"default","grade":1,"count":{count},"strategy":0,"controlBehavior":0,"clusterMode":false}}"#
        )
    };
    format!("[{}]", (0..rules).map(rule).collect::<Vec<_>>().join(","))
}

/// Reads a document and puts it in force.
pub fn load(engine: &Engine, kind: Kind, text: &str) {
    engine.load(&Rules::read(kind, text.as_bytes()).expect("a valid document").value);
}

/// The count of the first flow rule in force.
pub fn count_in_force(engine: &Engine) -> Option<u32> {
    engine.flow().rules().first().map(|rule| rule.count as u32)
}
