//! A file as Windows, an editor or a chat window leaves it reads the same, or says why not.

use rulecast_rules::rule::Kind::Flow;

use crate::{assert_says, read, refusal, rules};

const JSON: &str = "[\n  {\n    \"resource\": \"下单\", // 名称\n    \"count\": 100\n  }\n]\n";
const YAML: &str = "# 限流\n- resource: 下单\n  count: 100\n";

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn marks_and_line_ends_make_no_difference() {
    for clean in [JSON, YAML] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for saved in [
            utf16(&windows, u16::to_le_bytes),
            utf16(&windows, u16::to_be_bytes),
            windows.into(),
            clean.trim_end().into(),
            clean.replace('\n', " \t\n\n").into(),
            clean.replace(": ", ":\t").into(),
        ] {
            assert_eq!(rules(Flow, saved), rules(Flow, JSON));
        }
    }
    assert_eq!(rules(Flow, JSON.replace("  ", "\t")), rules(Flow, JSON));
}

#[test]
fn another_encoding_is_named() {
    let gbk = b"- resource: \xcf\xc2\xb5\xa5\n  count: 100\n".to_vec();
    assert_says(refusal(Flow, gbk), "line 1, column 13: the text is not UTF-8");
    assert_says(refusal(Flow, utf16(JSON, u16::to_le_bytes)), "not UTF-8");
}

#[test]
fn a_look_alike_is_named() {
    for (saved, cause) in [
        (JSON.replace(':', "："), "U+FF1A"),
        (JSON.replace(',', "，"), "U+FF0C"),
        (JSON.replace(' ', "\u{a0}"), "U+00A0"),
        (JSON.replace("\"下单\"", "“下单”"), "U+201C"),
        (r#"[{“resource”: “a”, “count”: 1}]"#.into(), "U+201C"),
        (YAML.replace(": ", "："), "U+FF1A"),
        (YAML.replace("count: ", "count："), "U+FF1A"),
        (YAML.replace(' ', "\u{a0}"), "U+00A0"),
        (YAML.replace("  ", "\u{a0}\u{a0}"), "U+00A0"),
        (YAML.replace("  ", "\u{3000}"), "U+3000"),
        (YAML.replace("100", "１００"), "U+FF11"),
        (YAML.replace("- ", "– "), "U+2013"),
        (YAML.replace("  ", "\t"), "tab"),
        (format!("```json\n{JSON}```"), "Markdown fence"),
    ] {
        assert_says(refusal(Flow, &saved), cause);
    }
}

#[test]
fn a_name_that_is_not_what_it_looks_like_is_a_warning() {
    for name in ["pay ", "a\u{a0}b", "pay\\u0000", "下\u{200b}单", "\u{feff}下单"] {
        let warnings = read(Flow, JSON.replace("下单", name)).warnings;
        assert_says(&warnings[0], "part of the name");
    }
    let curly = read(Flow, YAML.replace("下单", "“下单”"));
    assert_says(&curly.warnings[0], "part of the name");
}
