//! Telling whether the rules that Java lists are those that it was given. It answers `success` even
//! where it has dropped some.

use std::collections::HashMap;

use serde_json::Value;

use super::document::name_of;

/// Java changes these after a load, or keeps an earlier rule that differs only in them.
const UNSTEADY: [&str; 2] = ["id", "index"];

/// How the rules in `listing` differ from those in `document`, if they do.
pub(super) fn difference(document: &str, listing: &str) -> Option<String> {
    let read = serde_json::from_str::<Vec<Value>>;
    let given = read(document).ok()?;
    let difference = match read(listing) {
        Err(_) => "the service's list of its rules is not JSON".into(),
        Ok(listed) => match (unmatched(&given, &listed, agrees), &listed) {
            (Some(rule), _) => format!("Java did not load {}", describe(rule)),
            (None, listed) => {
                let stray = unmatched(listed, &given, |listed, given| agrees(given, listed))?;
                format!("Java has kept {}", describe(stray))
            }
        },
    };
    let is_garbled = !document.is_ascii() && listing.contains(char::REPLACEMENT_CHARACTER);
    Some(match is_garbled {
        true => "Java garbles names that are not ASCII; run it with -Dfile.encoding=UTF-8".into(),
        false => difference,
    })
}

fn describe(rule: &Value) -> String {
    match name_of(rule) {
        "" => format!("the rule {rule}"),
        name => format!("a rule on {name:.100}"),
    }
}

/// The first of `rules` that `is_like` none of `others`.
fn unmatched<'a>(
    rules: &'a [Value],
    others: &[Value],
    is_like: impl Fn(&Value, &Value) -> bool,
) -> Option<&'a Value> {
    fn key(rule: &Value) -> (&str, &str) {
        // Java's own default, which it fills in.
        (name_of(rule), rule["limitApp"].as_str().filter(|&app| app != "default").unwrap_or(""))
    }
    let mut by_key = HashMap::<_, Vec<_>>::new();
    others.iter().for_each(|other| by_key.entry(key(other)).or_default().push(other));
    let namesakes = |rule| by_key.get(&key(rule)).into_iter().flatten();
    rules.iter().find(|rule| !namesakes(rule).any(|other| is_like(rule, other)))
}

/// Java leaves out the fields that it does not know, adds its defaults, and reorders lists.
fn agrees(given: &Value, listed: &Value) -> bool {
    match (given, listed) {
        (Value::Object(given), Value::Object(listed)) => given.iter().all(|(name, value)| {
            match (&**name, listed.get(name)) {
                (name, _) if UNSTEADY.contains(&name) => true,
                // The first call fixes one that counts from the end.
                ("paramIdx", _) if value.as_i64().is_some_and(i64::is_negative) => true,
                // Before 1.8.7, a pattern is taken for a name.
                ("regex", None) => value != true,
                (_, listed) => listed.is_none_or(|listed| agrees(value, listed)),
            }
        }),
        (Value::Array(given), Value::Array(listed)) => {
            let is_in_order = given.len() == listed.len()
                && given.iter().zip(listed).all(|(given, listed)| agrees(given, listed));
            is_in_order
                || given.iter().all(|given| listed.iter().any(|listed| agrees(given, listed)))
                    && listed.iter().all(|listed| given.iter().any(|given| agrees(given, listed)))
        }
        (Value::Number(given), Value::Number(listed)) => given.as_f64() == listed.as_f64(),
        _ => given == listed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn java_s_own_habits_are_no_difference() {
        let given = r#"[{"id":1,"resource":"a","count":5,"remark":"x","paramIdx":-1,"items":[{"n":1},{"n":2}]},
            {"resource":"b","count":1.5},{"resource":"b","count":1.5}]"#;
        let listed = r#"[{"resource":"b","count":1.5,"limitApp":"default"},
            {"id":2,"resource":"a","count":5.0,"paramIdx":3,"items":[{"n":2},{"n":1}]}]"#;
        assert_eq!(difference(given, listed), None);
    }

    #[test]
    fn a_rule_that_is_dropped_changed_or_kept_is_named() {
        let given = r#"[{"resource":"a.*","regex":true,"count":5}]"#;
        for listed in [
            "[]",
            r#"[{"resource":"a.*","count":5}]"#,
            r#"[{"resource":"a.*","regex":true,"count":6}]"#,
        ] {
            assert_eq!(difference(given, listed).unwrap(), "Java did not load a rule on a.*");
        }
        assert_eq!(difference("[]", given).unwrap(), "Java has kept a rule on a.*");
        assert!(difference("[]", "<html>").unwrap().contains("not JSON"));
        let garbled = difference(r#"[{"resource":"订单"}]"#, "[{\"resource\":\"\u{fffd}").unwrap();
        assert!(garbled.contains("-Dfile.encoding=UTF-8"));
    }
}
