//! Diffs that are too long to read.

use serde_json::{Value, json};

use crate::Sandbox;

/// A sandbox with the rules `r0` to `r199` published, and these in the file `new`.
fn changing_to(new: impl Iterator<Item = Value>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("old", Value::from_iter((0..200).map(|n| rule(n, 1))).to_string());
    sandbox.write("new", Value::from_iter(new).to_string());
    sandbox.ok("publish flow old");
    sandbox
}

fn rule(number: usize, count: u32) -> Value {
    json!({ "resource": format!("r{number}"), "count": count })
}

#[test]
fn a_long_diff_shows_some_changes_of_each_sort_and_counts_the_rest() {
    let mut new: Vec<_> = (7..202).map(|n| rule(n, 2)).collect();
    new[143]["grade"] = 0.into();
    let sandbox = changing_to(new.into_iter());
    let expected = "\
shop-flow-prod: 202 changes
  r0 removed: count 1
  r1 removed: count 1
  r2 removed: count 1
  r3 removed: count 1
  r4 removed: count 1
  and 2 more removed
  r200 added: count 2
  r201 added: count 2
  r7 count 1 -> 2
  r8 count 1 -> 2
  r9 count 1 -> 2
  r10 count 1 -> 2
  r11 count 1 -> 2
  and 187 more changed in count
  r150 count 1 -> 2, grade 1 -> 0
  --full-diff lists all 202
";
    assert_eq!(sandbox.ok("diff flow new"), expected);
    assert_eq!(sandbox.ok("diff flow new --full-diff").lines().count(), 1 + 202);
    assert_eq!(sandbox.json("diff flow new").as_array().unwrap().len(), 202);

    assert!(sandbox.ok("publish flow new").starts_with(expected));
    assert!(sandbox.ok("history flow").contains("\n    and 187 more changed in count\n"));
    assert!(sandbox.ok("history flow --full-diff").contains("\n    r199 count 1 -> 2\n"));
    assert_eq!(sandbox.json("rollback flow")["plan"]["changes"].as_array().unwrap().len(), 202);
}

#[test]
fn fifty_changes_are_listed_whole() {
    for (changed, lines) in [(50, 1 + 50), (51, 1 + 5 + 2)] {
        let sandbox = changing_to((0..200).map(|n| rule(n, if n < changed { 2 } else { 1 })));
        assert_eq!(sandbox.ok("diff flow new").lines().count(), lines);
    }
}

#[test]
fn changes_of_many_sorts_stay_short_and_hide_no_removal() {
    let noted = |n| json!({ "resource": format!("r{n}"), "count": 1, format!("note-{n}"): "x" });
    let shown = changing_to((0..199).map(noted)).ok("diff flow new");
    assert!(shown.contains("r199 removed") && shown.contains("and 190 changed in other fields"));
    assert_eq!(shown.lines().count(), 1 + 10 + 2);
}

#[test]
fn long_json_is_whole_and_cannot_drive_a_terminal() {
    let name = |n| format!("订单\u{9b}\u{202e}\u{7f}{n}");
    let sandbox = changing_to((0..2000).map(|n| json!({ "resource": name(n), "count": 1 })));
    let ran = sandbox.run("diff flow new --json");
    assert!(!ran.out.contains(['\u{9b}', '\u{202e}', '\u{7f}']));
    let changes: Value = serde_json::from_str(&ran.out).unwrap();
    assert!((0..2000).all(|n| changes[n]["rule"]["resource"] == name(n)));
}
