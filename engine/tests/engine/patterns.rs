//! The index of patterns misses no match, and leaves few patterns to try.

use rulecast_engine::internal::PatternIndex;
use rulecast_rules::rule::FlowRule;

fn candidates(index: &PatternIndex, name: &str) -> Vec<usize> {
    index.candidates(name).into_iter().collect()
}

#[test]
fn every_pattern_that_matches_is_a_candidate() {
    const PIECES: &str = r"a b ab K s é / \. . .* ? + * {2} {0,2} | (a|b) (ab|) (?:b/)? (?i) (?i:ab)
        (?x) [ab] [^a] \w \v \x61 \Qa.\E \< (?!ab) (?=a) (?<!b) (a)\1 \b ^ $ \p{Alpha}";
    let pieces: Vec<_> = PIECES.split_whitespace().collect();
    let letters =
        ["a", "a", "b", "b", "A", "B", "k", "\u{212a}", "ſ", "é", "É", "/", ".", "<", "\n"];
    let mut random = fastrand::Rng::with_seed(7);
    let mut join = |parts: &[&str]| -> String {
        (0..random.usize(1..5)).map(|_| parts[random.usize(..parts.len())]).collect()
    };
    let rules: Vec<_> =
        (0..600).flat_map(|_| FlowRule::qps(&join(&pieces), 1.0).regex().build()).collect();
    let index = PatternIndex::new(rules.iter().map(|rule| &*rule.resource));
    let mut matches = 0;
    for name in (0..500).map(|_| join(&letters)) {
        let found = candidates(&index, &name);
        for (at, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.covers(&name)) {
            assert!(found.contains(&at), "{:?} matches {name:?}", rule.resource);
            matches += 1;
        }
    }
    assert!(matches > 1000, "{matches}");
}

#[test]
fn a_name_is_tried_against_a_few_of_ten_thousand_patterns() {
    for (form, name) in [
        (r"/api/sN/\w+", "/api/s4242/x"),
        (r"/api/long-common-prefix/v\d+/N/.*", "/api/long-common-prefix/v1/4242/x"),
        (r"(?i).*/(orderN|cartN)", "/Order4242"),
        (r"\Q/api/v1.N/\E.*", "/api/v1.4242/x"),
    ] {
        let patterns: Vec<_> = (0..10_000).map(|n| form.replace('N', &n.to_string())).collect();
        let index = PatternIndex::new(patterns.iter().map(String::as_str));
        let found = candidates(&index, name);
        assert!(found.contains(&4242) && found.len() <= 4, "{form}: {}", found.len());
        assert!(candidates(&index, "/health").is_empty());
    }
}
