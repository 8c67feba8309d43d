//! What holds for any rules, and for any bytes.

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use rulecast_rules::rule::{
    AuthorityRule, DegradeRule, FlowRule, Kind, ParamFlowRule, Rule, Rules, Spec, SystemRule,
};

use crate::read;

const INT: u32 = i32::MAX.unsigned_abs();

fn name() -> impl Strategy<Value = String> {
    let characters = select("aZ09 /*#:,[]{}\"'\\\n\t下😀".chars().collect::<Vec<_>>());
    vec(characters, 0..8).prop_map(|rest| ['r'].into_iter().chain(rest).collect())
}

fn list_of<S: Spec>(spec: impl Strategy<Value = S>) -> impl Strategy<Value = Rules>
where
    Rules: From<Vec<Rule<S>>>,
{
    vec(spec.prop_map(|spec| Rule::new(spec).unwrap()), 1..4).prop_map(Rules::from)
}

fn any_rules() -> impl Strategy<Value = Rules> {
    let flow = (name(), 0.0..1e12, option::of(name()), option::of(1..INT), option::of(1..INT));
    let flow = flow.prop_map(|(name, count, related, warm_up, queue)| {
        let spec = FlowRule::qps(&name, count);
        let spec = related.iter().fold(spec, |spec, other| spec.relate(other).origin(other));
        let spec = warm_up.into_iter().fold(spec, |spec, seconds| spec.warm_up(seconds));
        queue.into_iter().fold(spec, |spec, wait| spec.queue(wait))
    });
    let degrade = (name(), 0..INT, 0.0..1.0, 1..INT)
        .prop_map(|(name, slow, ratio, open)| DegradeRule::slow_ratio(&name, slow, ratio, open));
    let param = (name(), any::<i32>(), 0..INT, name())
        .prop_map(|(name, at, count, hot)| ParamFlowRule::qps(&name, at, count).item(hot, count));
    let system = (0.0..1.0, any::<u32>())
        .prop_map(|(cpu, calls)| SystemRule::builder().cpu(cpu).concurrency(calls));
    let authority = name().prop_map(|name| AuthorityRule::deny(&name, &["web", "应用"]));
    prop_oneof![
        list_of(flow),
        list_of(degrade),
        list_of(param),
        list_of(system),
        list_of(authority)
    ]
}

/// The same rules as a YAML block list.
fn to_yaml(rules: &Rules) -> String {
    let list: Vec<serde_json::Map<_, _>> = serde_json::from_str(&rules.to_json()).unwrap();
    let lines = list.iter().flat_map(|rule| {
        let fields = rule.iter().map(|(name, value)| format!("  {name}: {value}\n"));
        ["-\n".to_owned()].into_iter().chain(fields)
    });
    lines.collect()
}

const SPLINTERS: &[&str] = &[
    "", "\"", "'", "\\", "/", "/*", "//", "#", ",", ":", ": ", "[", "]", "{", "}", "\n", "\r",
    "\t", "- ", "? ", "&a ", "*a", "<<: ", "!!", "|", "---\n", "-", "1e999", "\\ud800", "\0", "：",
    "\u{a0}", "\u{feff}", "\u{85}",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_reads_back_the_same(rules in any_rules()) {
        prop_assert_eq!(&read(rules.kind(), rules.to_json()).value, &rules);
        prop_assert_eq!(&read(rules.kind(), rules.to_short_json()).value, &rules);
        prop_assert_eq!(&read(rules.kind(), to_yaml(&rules)).value, &rules);
    }

    #[test]
    fn json_that_is_cut_short_is_refused(rules in any_rules(), cut: Index) {
        let json = rules.to_json();
        let part = &json.as_bytes()[..cut.index(json.trim_end().len())];
        prop_assert!(Rules::read(rules.kind(), part).is_err());
    }

    #[test]
    fn a_damaged_document_is_refused_or_can_be_published(
        rules in any_rules(),
        as_yaml: bool,
        edits in vec((any::<Index>(), 0..4_usize, select(SPLINTERS)), 1..5),
    ) {
        let mut bytes = if as_yaml { to_yaml(&rules) } else { rules.to_json() }.into_bytes();
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + removed), inserted.bytes());
        }
        for kind in Kind::ALL {
            match Rules::read(kind, &bytes) {
                Ok(parsed) => prop_assert_eq!(read(kind, parsed.value.to_json()).value, parsed.value),
                Err(error) => prop_assert!(error.position.is_some() || error.code() == "document-blank"),
            }
        }
    }
}
