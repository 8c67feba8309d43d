//! Converters of a user's own types.

use rulecast_base::Converter;
use rulecast_rules::{JsonConverter, RuleConverter, YamlConverter, rule::FlowRule};
use serde::{Deserialize, Serialize};

use crate::assert_says;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Pool {
    host: String,
    size: u8,
}

fn pool(converter: impl Converter<str, Pool>, text: &str) -> Result<Pool, String> {
    converter.convert(text).map_err(|error| error.to_string())
}

#[test]
fn json_and_yaml_read_a_serde_type() {
    let expected = Ok(Pool { host: "no".into(), size: 8 });
    assert_eq!(pool(JsonConverter, "{\"host\": \"no\", // 主机\n\"size\": 8,}"), expected);
    assert_eq!(pool(YamlConverter, "host: no\nsize: 8\n"), expected);
    let written: String = JsonConverter.convert(expected.as_ref().unwrap()).unwrap();
    assert_eq!(pool(JsonConverter, &written), expected);
}

#[test]
fn their_errors_have_a_place() {
    let json = "/*\n*/{\"host\": \"a\",\n\"size\": 300}";
    assert_says(pool(JsonConverter, json).unwrap_err(), "line 3, column 11");
    assert_says(pool(YamlConverter, "host: a\nsize: 300").unwrap_err(), "line 2");
}

#[test]
fn they_refuse_endless_nesting() {
    let nested = "[".repeat(100_000);
    assert!(Converter::<str, serde_json::Value>::convert(&JsonConverter, &nested).is_err());
    assert!(Converter::<str, serde_json::Value>::convert(&YamlConverter, &nested).is_err());
}

#[test]
fn a_closure_is_a_converter() {
    let converter = |text: &str| text.parse().map(|size| Pool { host: String::new(), size });
    assert_eq!(pool(converter, "8").unwrap().size, 8);
    assert_says(pool(converter, "x").unwrap_err(), "invalid digit");
}

#[test]
fn the_rule_converter_keeps_the_warnings() {
    let converter = RuleConverter::<FlowRule>::new();
    let parsed = converter.convert_with_warnings("{resource: a, count: 1, note: x}").unwrap();
    assert_eq!((parsed.value.len(), parsed.warnings.len()), (1, 1));
}
