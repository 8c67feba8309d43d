//! A merge keeps both people's changes, or asks.

use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};
use rulecast_rules::{
    diff::diff,
    merge::{Cause, Choices, Conflict, Side},
    rule::{
        Kind::{self, Authority, Degrade, Flow, ParamFlow},
        Rules,
    },
};
use serde_json::json;

use crate::read;

/// Rules from their fields, with `|` between one rule and the next.
fn document(kind: Kind, rules: &str) -> Rules {
    let rules: Vec<_> = rules.split_terminator('|').map(|rule| format!("{{{rule}}}")).collect();
    read(kind, format!("[{}]", rules.join(","))).value
}

#[track_caller]
fn assert_merges(kind: Kind, versions: [&str; 3], expected: &str) {
    let [base, mine, theirs] = versions.map(|rules| document(kind, rules));
    let expected = document(kind, expected);
    for merged in
        [base.merge(&mine, &theirs, &Choices::new()), base.merge(&theirs, &mine, &Choices::new())]
    {
        assert_eq!(diff(&merged.unwrap(), &expected), []);
    }
}

/// The one conflict, after checking that each choice gives that side's rules.
#[track_caller]
fn conflict(kind: Kind, versions: [&str; 3]) -> Conflict {
    let [base, mine, theirs] = versions.map(|rules| document(kind, rules));
    let mut conflicts = base.merge(&mine, &theirs, &Choices::new()).unwrap_err();
    assert_eq!(conflicts.len(), 1, "{conflicts:?}");
    for (side, expected) in [(Side::Mine, &mine), (Side::Theirs, &theirs)] {
        let merged = base.merge(&mine, &theirs, &Choices::from([(conflicts[0].id, side)]));
        assert_eq!(diff(&merged.unwrap(), expected), []);
    }
    conflicts.remove(0)
}

fn hot(items: &str) -> String {
    format!("resource: a, paramIdx: 0, count: 1, paramFlowItemList: [{items}]")
}

#[test]
fn changes_to_different_rules_and_fields_are_all_kept() {
    let base = "resource: a, count: 1 | resource: b, count: 1 | resource: c, count: 1";
    let mine = "resource: a, count: 2 | resource: c, count: 1 | resource: m, count: 7";
    let theirs = "resource: a, count: 1, remark: x | resource: b, count: 1 | resource: t, count: 8";
    let both = "resource: a, count: 2, remark: x | resource: t, count: 8 | resource: m, count: 7";
    assert_merges(Flow, [base, mine, theirs], both);
    assert_merges(Flow, [base, mine, mine], mine);
}

#[test]
fn lists_merge_by_entry() {
    let base = hot("{object: 0, count: 1}, {object: 3, count: 1}");
    let mine = hot("{object: 0, count: 1}, {object: 7, count: 5}");
    let theirs = hot("{object: 0, count: 9}, {object: 3, count: 1}");
    assert_merges(
        ParamFlow,
        [&base, &mine, &theirs],
        &hot("{object: 0, count: 9}, {object: 7, count: 5}"),
    );

    let deny = |origins| {
        document(Authority, &format!("resource: a, strategy: deny, limitApp: [{origins}]"))
    };
    let merged =
        deny("old, bot").merge(&deny("bot, scraper"), &deny("old, bot, badbot"), &Choices::new());
    assert_eq!(merged, Ok(deny("bot, badbot, scraper")));
}

#[test]
fn a_rename_is_followed() {
    let edited = "resource: a, count: 2";
    assert_merges(
        Flow,
        ["resource: a, count: 1", "resource: b, count: 1", edited],
        "resource: b, count: 2",
    );
    let (base, renamed) =
        ("id: 4, resource: a, count: 1", "id: 4, resource: b, count: 1, remark: x");
    assert_merges(Flow, [base, renamed, edited], "resource: b, count: 2, remark: x");
}

#[test]
fn a_grade_and_its_count_conflict_as_a_unit() {
    let breaker = |fields| format!("resource: a, timeWindow: 5, {fields}");
    let [base, mine, theirs] =
        ["grade: 1, count: 0.5", "grade: 1, count: 0.6", "grade: 0, count: 0.5"].map(breaker);
    let found = conflict(Degrade, [&base, &mine, &theirs]);
    assert_eq!(
        json!([found.base, found.mine, found.theirs]),
        json!([{"grade": 1, "count": 0.5}, {"grade": 1, "count": 0.6}, {"grade": 0, "count": 0.5}])
    );
    let list = ["limitApp: x", "limitApp: 'x,y'", "limitApp: x, strategy: deny"];
    conflict(
        Authority,
        list.map(|fields| format!("resource: a, {fields}")).each_ref().map(String::as_str),
    );
}

#[test]
fn every_true_conflict_is_asked_about() {
    let one = "resource: a, count: 1";
    for (versions, cause) in [
        ([one, "resource: a, count: 2", "resource: a, count: 3"], Cause::BothChanged),
        ([one, "resource: b, count: 1", "resource: c, count: 1"], Cause::BothChanged),
        ([one, "resource: a, count: 2", ""], Cause::ChangedAndRemoved),
        ([one, "", "resource: a, count: 1, remark: x"], Cause::ChangedAndRemoved),
        (["", "resource: pay, count: 2", "resource: pay, count: 3"], Cause::BothAdded),
        (
            [
                one,
                "resource: a, count: 1, regex: true",
                "resource: a, count: 1, controlBehavior: 2",
            ],
            Cause::InvalidTogether,
        ),
    ] {
        assert_eq!(conflict(Flow, versions).cause, cause, "{versions:?}");
    }
    let found = conflict(
        ParamFlow,
        [&hot(""), &hot("{object: 7, count: 1}"), &hot("{object: 7, count: 2}")],
    );
    assert_eq!(
        (found.cause, json!(found.path)),
        (Cause::BothAdded, json!(["paramFlowItemList", "7"]))
    );
}

#[test]
fn a_rename_onto_their_new_rule_conflicts() {
    let versions = [
        "resource: a, count: 1",
        "resource: b, count: 1",
        "resource: a, count: 1 | resource: b, count: 2",
    ];
    let [base, mine, theirs] = versions.map(|rules| document(Flow, rules));
    assert_eq!(base.merge(&mine, &theirs, &Choices::new()).unwrap_err()[0].cause, Cause::BothAdded);
}

#[test]
fn a_choice_settles_only_the_values_that_were_shown() {
    let [base, mine, shown, later] =
        [1, 2, 3, 4].map(|n| document(Flow, &format!("resource: a, count: {n}")));
    let id = base.merge(&mine, &shown, &Choices::new()).unwrap_err()[0].id;
    assert!(base.merge(&mine, &later, &Choices::from([(id, Side::Mine)])).is_err());
}

/// A rule's grade, count, remark and the thresholds of two exceptions, or no rule.
type Shape = Option<(bool, u8, Option<bool>, [Option<bool>; 2])>;

fn shape() -> impl Strategy<Value = Shape> {
    option::weighted(
        0.8,
        (any::<bool>(), 1..3_u8, any::<Option<bool>>(), any::<[Option<bool>; 2]>()),
    )
}

fn rules_of(shapes: impl Iterator<Item = Shape>) -> Rules {
    let rules = shapes.enumerate().filter_map(|(at, shape)| {
        let (grade, count, remark, items) = shape?;
        let items = (0..)
            .zip(items)
            .filter_map(|(value, count)| Some(json!({"object": value, "count": u8::from(count?)})));
        Some(json!({
            "resource": format!("r{at}"), "paramIdx": 0, "grade": u8::from(grade), "count": count,
            "remark": remark, "paramFlowItemList": items.collect::<Vec<_>>(), "owner": at,
        }))
    });
    read(ParamFlow, json!(rules.collect::<Vec<_>>()).to_string()).value
}

/// The merge in which `side` wins every conflict, as a sorted list of rules and exceptions.
fn settled(base: &Rules, mine: &Rules, theirs: &Rules, side: Side) -> Vec<String> {
    let mut choices = Choices::new();
    let merged = loop {
        match base.merge(mine, theirs, &choices) {
            Ok(merged) => break json!(merged),
            Err(open) => open.iter().for_each(|one| {
                assert_ne!(one.mine, one.theirs);
                assert_eq!(choices.insert(one.id, side), None);
            }),
        }
    };
    let mut rules = merged.as_array().unwrap().clone();
    for rule in &mut rules {
        rule["paramFlowItemList"].as_array_mut().unwrap().sort_by_key(ToString::to_string);
    }
    let mut rules: Vec<_> = rules.iter().map(ToString::to_string).collect();
    rules.sort();
    rules
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn edits_of_different_rules_all_survive(rows in vec((shape(), shape(), any::<bool>()), 0..5)) {
        let edited_by = |who: &[bool]| {
            rules_of(rows.iter().map(|(old, new, by)| if who.contains(by) { *new } else { *old }))
        };
        let merged = edited_by(&[]).merge(&edited_by(&[true]), &edited_by(&[false]), &Choices::new());
        prop_assert_eq!(diff(&merged.unwrap(), &edited_by(&[true, false])), []);
    }

    #[test]
    fn only_a_choice_favours_a_side(rows in vec([shape(), shape(), shape()], 0..4)) {
        let [base, mine, theirs] = [0, 1, 2].map(|side| rules_of(rows.iter().map(|row| row[side])));
        let merged = settled(&base, &mine, &theirs, Side::Mine);
        prop_assert_eq!(&merged, &settled(&base, &theirs, &mine, Side::Theirs));
        let roles = merged.iter().map(|rule| {
            let rule: serde_json::Value = serde_json::from_str(rule).unwrap();
            [rule["resource"].to_string(), rule["grade"].to_string()]
        });
        prop_assert_eq!(roles.collect::<std::collections::HashSet<_>>().len(), merged.len());
        prop_assert_eq!(diff(&base.merge(&mine, &mine, &Choices::new()).unwrap(), &mine), []);
    }
}
