//! No document can take much more time than its size warrants.

use std::time::{Duration, Instant};

use rulecast_rules::{
    read::{MAX_DEPTH, MAX_DOCUMENT_BYTES},
    rule::{Kind::Flow, Rules},
};

use crate::{assert_says, read, refusal};

/// The best of a few runs, since the machine may be busy.
fn time_to_read(document: &str) -> Duration {
    let once = |_| {
        let start = Instant::now();
        drop(Rules::read(Flow, document.as_bytes()));
        start.elapsed()
    };
    (0..3).map(once).min().unwrap()
}

#[track_caller]
fn assert_refused_within_a_second(document: &str, reason: &str) {
    assert_says(refusal(Flow, document), reason);
    assert!(time_to_read(document) < Duration::from_secs(1));
}

#[test]
fn a_17_mib_document_is_refused() {
    assert_refused_within_a_second(&format!("[{}]", " ".repeat(17 << 20)), "16 MiB");
}

#[test]
fn a_document_of_exactly_the_limit_is_read() {
    let rule = r#"[{"resource":"a","count":1}]"#;
    let comment = "#".repeat(MAX_DOCUMENT_BYTES - rule.len());
    assert_eq!(read(Flow, rule.to_owned() + &comment).value.len(), 1);
}

#[test]
fn deep_nesting_is_refused() {
    for (before, opening) in [("", "["), ("", "{\"a\":"), ("", "- "), ("a: ", "["), ("", "{a: ")] {
        let document = before.to_owned() + &opening.repeat(100_000);
        assert_refused_within_a_second(&document, "nested more than 32 deep");
    }
}

#[test]
fn nesting_up_to_the_limit_is_read() {
    for quote in ["\"", ""] {
        let document = |depth: usize| {
            let note = "[".repeat(depth - 2) + &"]".repeat(depth - 2);
            format!("[{{'resource': 'a', 'count': 1, 'note': {note}}}]").replace('\'', quote)
        };
        assert_eq!(read(Flow, document(MAX_DEPTH)).value.len(), 1);
        assert_says(refusal(Flow, document(MAX_DEPTH + 1)), "nested");
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let mut bomb = "- resource: a\n  count: 1\n  n0: &n0 [x, x]\n".to_owned();
    for level in 1..20 {
        let aliases = format!("*n{}, ", level - 1).repeat(9);
        bomb += &format!("  n{level}: &n{level} [{aliases}]\n");
    }
    assert_refused_within_a_second(&bomb, "aliases expand to too much");
    let wide = format!("- &r {{resource: {}, count: 1}}\n", "a".repeat(50_000));
    assert_refused_within_a_second(&(wide + &"- *r\n".repeat(10_000)), "aliases expand");
    assert_refused_within_a_second("- &r [*r]", "alias");
}

#[test]
fn a_huge_pattern_is_refused() {
    let document = format!("resource: {}\nregex: true\ncount: 1", r"\d{".repeat(100_000));
    assert_refused_within_a_second(&document, "longer than");
}

fn patterns(count: usize, pattern: impl Fn(usize) -> String) -> String {
    let rule = |number| serde_json::json!({"resource": pattern(number), "regex": true, "count": 1});
    (0..count).map(rule).collect::<serde_json::Value>().to_string()
}

#[test]
fn a_pattern_that_is_costly_to_compile_is_refused() {
    for pattern in [
        r"\pL{300}".into(),
        r"((a{999}){999}){999}".into(),
        r"(?=\pL{100})".repeat(5000),
        format!("(?i){}", r"[\x00-\x{10FFFF}]".repeat(3000)),
        format!("(?i){}", r"[\D.]".repeat(3000)),
        r"(a)\g<1>".into(),
    ] {
        let document = patterns(1, |_| String::clone(&pattern));
        assert_refused_within_a_second(&document, "weighs more than 500000");
    }
}

#[test]
fn patterns_that_are_costly_together_are_refused_before_most_are_compiled() {
    let document = patterns(3000, |number| format!(r"{number}\pL{{2}}"));
    assert_says(refusal(Flow, &document), "weigh more than a document's limit of 5000000");
    let twentieth = patterns(150, |number| format!(r"{number}\pL{{2}}"));
    assert!((0..5).any(|_| time_to_read(&document) < time_to_read(&twentieth)));
}

#[test]
fn thousands_of_ordinary_patterns_are_read() {
    let document = patterns(3000, |number| format!(r"/api/v{number}/orders/\d+/items/[^/]+"));
    assert_eq!(read(Flow, document).value.len(), 3000);
}

#[test]
fn warnings_are_capped() {
    let warnings = read(Flow, "- {resource: a, count: 1, note: x}\n".repeat(150)).warnings;
    assert_eq!(warnings.len(), 101);
    assert_eq!(warnings[100].to_string(), "and 50 more");
}

#[test]
fn time_is_linear_in_size() {
    for (before, repeated, after) in [
        ("[", r#"{"resource":"a","count":1},"#, "]"),
        ("[", r#"{"resource":"a","count":1,"limitAp":"x","warmUpPeriodSec":5},"#, "]"),
        ("[", r#"{"resource":"a","count":1,"id":"not a number"},"#, "]"),
        ("[", r#"{"resource":"a","count":-1},"#, "]"),
        ("[", r#"{"resource":"a","count":1},"#, "{}]"),
        (r#"{"resource":"a","#, r#""note":1,"#, "}"),
        ("", "- resource: a\n  count: 1\n  note: x\n", ""),
        ("- &r {resource: a, count: 1}\n", "- <<: *r\n", ""),
    ] {
        let time = |times| time_to_read(&format!("{before}{}{after}", repeated.repeat(times)));
        // A quadratic reader would take 256 times as long.
        let is_linear = |_| time(3200) < time(200) * 64;
        assert!((0..5).any(is_linear), "{repeated}");
    }
}
