//! The tables of `status` that span an app's layers: inherited rules, and switches.

use rulecast::{
    control::{FleetStatus, LocalSwitches, SwitchStatus},
    rule::AnyRule,
};

use crate::output::{self, table};

/// How many inherited rules are printed. Those that are replaced come first.
const RULES_SHOWN: usize = 50;
const ENDLESS: &str = "no expiry";

/// The outline of a pattern's rule has the pattern already.
pub fn describe_rule(rule: &AnyRule) -> String {
    let name = if rule.is_pattern() { "" } else { rule.resource() };
    format!("{name} {}", rule.outline()).trim_start().into()
}

pub fn inherited_rules(status: &FleetStatus) -> Option<String> {
    let layers = status.inherited.iter();
    let mut rules: Vec<_> =
        layers.clone().flat_map(|of| of.rules.iter().map(|rule| (&of.layer, rule))).collect();
    rules.sort_by_key(|(_, one)| one.replaced_by.is_none());
    let rows = rules.iter().take(RULES_SHOWN).map(|(layer, one)| {
        let replaced_by = one.replaced_by.clone().unwrap_or_default();
        [describe_rule(&one.rule), one.kind.to_string(), layer.to_string(), replaced_by]
    });
    let mut parts = Vec::new();
    parts.extend(
        (!rules.is_empty()).then(|| table(["INHERITED RULE", "KIND", "FROM", "REPLACED BY"], rows)),
    );
    if rules.len() > RULES_SHOWN {
        parts.push(format!("and {} more, which --json lists\n", rules.len() - RULES_SHOWN));
    }
    parts.extend(layers.filter_map(|of| {
        Some(format!("the inherited layer {} is unknown: {}\n", of.layer, of.unreadable.as_ref()?))
    }));
    (!parts.is_empty()).then(|| parts.concat())
}

pub fn switches(status: &FleetStatus) -> Option<String> {
    let own = status.kinds.first().map(|of| (&of.layer, &status.switches));
    let inherited =
        status.inherited.iter().filter_map(|of| Some((&of.layer, of.switches.as_ref()?)));
    let mut rows = Vec::new();
    for (layer, switches) in own.into_iter().chain(inherited) {
        let mut add = |what: String, until: &str, would_block: Option<u64>, why: String| {
            let would_block = would_block.map_or("unknown".into(), |calls| calls.to_string());
            rows.push([what, layer.to_string(), until.into(), would_block, why]);
        };
        if switches.in_force.is_none() {
            add(format!("unknown: {} cannot be read", switches.key), "", None, String::new());
        }
        for SwitchStatus { switch, would_block, .. } in switches.in_force.iter().flatten() {
            let until = switch.until.map_or(ENDLESS.into(), |at| output::time(at).to_string());
            add(
                switch.to_string(),
                &until,
                *would_block,
                format!("{}  {}", switch.author, switch.message),
            );
        }
        for LocalSwitches { instance, switches, endless, until, would_block, .. } in &switches.local
        {
            let what = format!("by local switches ({switches}) on {instance}");
            let otherwise = if *endless { ENDLESS } else { "unknown" };
            let until = until.map_or(otherwise.into(), |at| output::time(at).to_string());
            add(what, &until, Some(*would_block), String::new());
        }
    }
    let header = ["DISABLED", "LAYER", "UNTIL", "WOULD BLOCK", "BY"];
    (!rows.is_empty()).then(|| table(header, rows.into_iter()))
}
