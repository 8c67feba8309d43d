//! The rules of one kind, spelt so that Java does with them what an instance would.
//!
//! Java knows nothing of switches or of shares, keeps one authority rule for a resource, and has its
//! default breakers in a list that no command reaches.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use rulecast::{
    Engine,
    internal::Board,
    rule::{ANY_ORIGIN, AnyRule, AuthorityStrategy, Kind, Rules, Strategy},
    status::{Digest, LayerSwitches, Status},
};
use rulecast_engine::internal::{self, RuleUse, Switchboard};
use serde_json::{Value, json};

/// All that a document is made from.
pub(super) struct Ingredients {
    kind: Kind,
    /// The rules of each layer that has any, if only `[]`. Each outranks the next.
    layers: Vec<Arc<Rules>>,
    switches: Vec<LayerSwitches>,
    instances: u64,
}

pub(super) struct Document {
    pub text: String,
    pub digest: Digest,
    pub is_empty: bool,
    /// Whether it is, or has been, more than the lack of any document.
    pub is_managed: bool,
    pub needs_tokens: bool,
    ingredients: Ingredients,
}

impl Ingredients {
    /// `None` while the app's own rules are not known. The service may hold better ones.
    pub fn of(status: &Status<Rules>, kind: Kind, instances: u64) -> Option<Self> {
        let mut keys =
            status.kinds().filter(|(its, _)| *its == kind).map(|(_, key)| key).peekable();
        keys.peek().filter(|own| own.choice.running.is_some() || own.ready())?;
        let layers = keys.filter_map(|key| Some(key.choice.running.as_ref()?.value.clone()));
        Some(Self { kind, layers: layers.collect(), switches: status.switches.clone(), instances })
    }

    fn are_those_of(&self, other: &Self) -> bool {
        self.layers.iter().map(Arc::as_ptr).eq(other.layers.iter().map(Arc::as_ptr))
            && (&self.switches, self.instances) == (&other.switches, other.instances)
    }
}

impl Document {
    /// Makes the document anew, unless its ingredients are unknown or the same.
    pub fn renew(
        document: &mut Option<Self>,
        ingredients: Option<Ingredients>,
        engine: &Engine,
        has_tokens: bool,
    ) {
        let is_new = |new: &Ingredients| {
            document.as_ref().is_none_or(|old| !old.ingredients.are_those_of(new))
        };
        let Some(ingredients) = ingredients.filter(is_new) else { return };
        let is_counted = |rule: &AnyRule| has_tokens && internal::is_counted(engine, rule);
        let rules = spell(&ingredients, is_counted);
        let lines: Vec<_> = rules.iter().map(Value::to_string).collect();
        let text =
            if lines.is_empty() { "[]\n".into() } else { format!("[\n{}\n]\n", lines.join(",\n")) };
        *document = Some(Self {
            digest: Digest::of(&text),
            text,
            is_empty: rules.is_empty(),
            is_managed: !ingredients.layers.is_empty()
                || document.as_ref().is_some_and(|old| old.is_managed),
            needs_tokens: rules.iter().any(|rule| rule["clusterMode"] == true),
            ingredients,
        });
    }
}

/// A rule's resource, or an API's name.
pub(super) fn name_of(rule: &Value) -> &str {
    rule["resource"].as_str().or(rule["apiName"].as_str()).unwrap_or_default()
}

fn spell(ingredients: &Ingredients, is_counted: impl Fn(&AnyRule) -> bool) -> Vec<Value> {
    let Ingredients { kind, layers, switches, instances } = ingredients;
    let rules = layers.iter().fold(Rules::empty(*kind), |upper, lower| upper.over(lower));
    let (board, mut ids_taken) = (Board::of(switches), HashSet::new());
    let mut spelt = Vec::new();
    for rule in rules.iter() {
        let mut fields = json!(rule);
        if let Some(limit) = rule.fleet_wide() {
            let has_id = is_counted(&rule) && ids_taken.insert(limit.flow_id);
            share(&mut fields, if limit.is_total { *instances } else { 1 });
            fields["clusterMode"] = (has_id && can_ask_for_tokens(&rule)).into();
            fields["clusterConfig"]["fallbackToLocalWhenFail"] = limit.falls_back.into();
        }
        if rule.is_default_breaker() {
            let others = rules.iter().filter(|other| !other.is_default_breaker());
            fields["resource"] = all_but(others.map(|other| pattern_of(&other)), ".*").into();
            fields["regex"] = true.into();
        }
        match &board {
            Some(board) => spelt.extend(what_stays_on(&rule, fields, board)),
            None => spelt.push(fields),
        }
    }
    match rules.kind() {
        Kind::Authority => one_list_each(spelt),
        Kind::System => lowest_limits(&spelt),
        _ => spelt,
    }
}

/// Java spends a token before it looks at the caller, and drops a pattern that is in cluster mode.
fn can_ask_for_tokens(rule: &AnyRule) -> bool {
    let is_for_some = matches!(rule, AnyRule::Flow(rule)
        if &*rule.limit_app != ANY_ORIGIN || rule.strategy != Strategy::Direct);
    !is_for_some && !rule.is_pattern()
}

/// Divides a rule's thresholds. Java goes by them whenever it gets no token.
fn share(rule: &mut Value, instances: u64) {
    let part = |whole: &Value| {
        let whole = whole.as_f64().unwrap_or_default();
        (whole / instances as f64).max(whole.min(1.0))
    };
    rule["count"] = part(&rule["count"]).into();
    if let Some(burst) = rule.get_mut("burstCount") {
        *burst = (part(burst) as u64).into();
    }
    let items = rule.get_mut("paramFlowItemList").and_then(Value::as_array_mut);
    for item in items.into_iter().flatten() {
        item["count"] = (part(&item["count"]) as u64).into();
    }
}

/// What the switches leave of a rule. They may turn a pattern off, or on, for single resources.
fn what_stays_on(rule: &AnyRule, mut fields: Value, board: &Board) -> Vec<Value> {
    let (kind, layer, target) = (rule.kind(), rule.layer(), rule.resource());
    let is_off = |resource| board.is_off(RuleUse { kind, layer, target, resource });
    let is_pattern = fields["regex"] == true;
    let is_mostly_off = is_off((!is_pattern).then_some(target));
    let exceptions = board.named().filter(|name| is_pattern && is_off(Some(name)) != is_mostly_off);
    let exceptions: BTreeSet<_> = exceptions.collect();
    let (names, pattern) = (|| exceptions.iter().map(|name| quoted(name)), name_of(&fields));
    fields["resource"] = match (is_mostly_off, exceptions.is_empty()) {
        (true, true) => return Vec::new(),
        (false, true) => return vec![fields],
        (false, false) => all_but(names(), pattern),
        (true, false) => format!("(?=(?:{})\\z)(?:{pattern})", Vec::from_iter(names()).join("|")),
    }
    .into();
    vec![fields]
}

/// A pattern for the names that match `pattern`, and none of `others`.
fn all_but(others: impl Iterator<Item = String>, pattern: &str) -> String {
    let others: Vec<_> = BTreeSet::from_iter(others).into_iter().collect();
    match others.is_empty() {
        true => pattern.into(),
        false => format!("(?!(?:{})\\z)(?:{pattern})", others.join("|")),
    }
}

fn pattern_of(rule: &AnyRule) -> String {
    if rule.is_pattern() { format!("(?:{})", rule.resource()) } else { quoted(rule.resource()) }
}

fn quoted(name: &str) -> String {
    let escape =
        |letter: char| letter.is_ascii_punctuation().then_some('\\').into_iter().chain([letter]);
    name.chars().flat_map(escape).collect()
}

/// For each resource, the one list that lets in whom all its lists do.
fn one_list_each(rules: Vec<Value>) -> Vec<Value> {
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for rule in rules {
        by_resource
            .entry((name_of(&rule).to_owned(), rule["regex"] == true))
            .or_default()
            .push(rule);
    }
    let merge = |mut lists: Vec<Value>| {
        let origins = |list: &Value| -> BTreeSet<String> {
            list["limitApp"].as_str().unwrap_or_default().split(',').map(Into::into).collect()
        };
        let (allowing, denying): (Vec<_>, Vec<_>) =
            lists.iter().partition(|list| list["strategy"] == AuthorityStrategy::Allow as i64);
        let denied: BTreeSet<_> = denying.into_iter().flat_map(origins).collect();
        let (strategy, listed) = match allowing.into_iter().map(origins).reduce(|a, b| &a & &b) {
            Some(allowed) => (AuthorityStrategy::Allow, &allowed - &denied),
            None => (AuthorityStrategy::Deny, denied),
        };
        let mut list = lists.swap_remove(0);
        // Java drops a list that is blank, and this one names nobody too.
        let listed = if listed.is_empty() { ",".into() } else { Vec::from_iter(listed).join(",") };
        (list["strategy"], list["limitApp"]) = ((strategy as i64).into(), listed.into());
        list
    };
    by_resource.into_values().map(merge).collect()
}

/// A rule for each limit that is set, as Java lists them. One that sets none would turn all off.
fn lowest_limits(rules: &[Value]) -> Vec<Value> {
    let lowest = |field: &str| {
        let set = rules.iter().filter_map(|rule| Some((rule[field].as_f64()?, &rule[field])));
        let (_, limit) =
            set.filter(|(limit, _)| *limit >= 0.0).min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(json!({ field: limit }))
    };
    rulecast::rule::table_of(Kind::System).iter().filter_map(|field| lowest(field.name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(kind: Kind, rules: &str, fields: &[&str]) -> Value {
        let rules = Rules::read(kind, rules.as_bytes()).unwrap().value;
        let ingredients =
            Ingredients { kind, layers: vec![rules.into()], switches: Vec::new(), instances: 4 };
        let row = |rule: Value| Value::from_iter(fields.iter().map(|field| rule[field].clone()));
        spell(&ingredients, |_| true).into_iter().map(row).collect()
    }

    #[test]
    fn a_total_becomes_a_share_and_only_what_java_can_count_asks_for_tokens() {
        let rule = |more: &str, id: u8, kind: u8| {
            format!(
                "{{{more}, clusterMode: true, clusterConfig: {{flowId: {id}, thresholdType: {kind}}}}}"
            )
        };
        let rules = [
            rule("resource: a, count: 200", 1, 1),
            rule("resource: b, count: 2", 1, 1),
            rule("resource: c, count: 200, limitApp: x", 2, 1),
            rule("resource: d, count: 200", 3, 0),
        ];
        assert_eq!(
            spelt(Kind::Flow, &format!("[{}]", rules.join(",")), &["count", "clusterMode"]),
            json!([[50.0, true], [1.0, false], [50.0, false], [200.0, true]])
        );
    }

    #[test]
    fn the_lists_of_one_resource_become_one() {
        let rules = "[{resource: a, limitApp: 'x,y,z'}, {resource: a, limitApp: y, strategy: 1},
            {resource: b, limitApp: x, strategy: 1}, {resource: b, limitApp: y, strategy: 1},
            {resource: c, limitApp: x}, {resource: c, limitApp: y}]";
        assert_eq!(
            spelt(Kind::Authority, rules, &["resource", "strategy", "limitApp"]),
            json!([["a", 0, "x,z"], ["b", 1, "x,y"], ["c", 0, ","]])
        );
    }

    #[test]
    fn system_rules_become_their_lowest_limits() {
        let rules = "[{qps: 9, maxThread: 3}, {qps: 5}, {qps: -1}]";
        assert_eq!(
            spelt(Kind::System, rules, &["qps", "maxThread"]),
            json!([[5.0, null], [null, 3]])
        );
    }
}
