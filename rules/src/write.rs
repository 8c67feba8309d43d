//! What a write adds to rules, leaves out of them, and refuses.

use std::sync::Arc;

use rulecast_base::text::{excerpt, json};
use serde_json::{Map, Value, json};

use crate::{
    diff::{continued, fields_of},
    for_any_kind,
    read::{Diagnostic, Parsed, misspelt_field, read_rules, refuse_rule},
    rule::{Kind, Rule, Rules, Spec, Unused, java_syntax, unused::switches_off},
};

impl Rules {
    /// Reads a document that is about to be stored. Besides what [`read`](Self::read) refuses, it
    /// refuses what [`check_writable`](Self::check_writable) does.
    pub fn read_for_writing(kind: Kind, document: &[u8]) -> Result<Parsed<Self>, Diagnostic> {
        let parsed = Self::read(kind, document)?;
        parsed.value.check_writable().map_err(|refusal| refuse_rule(document, refusal))?;
        Ok(parsed)
    }

    /// Refuses rules that load, but not as their writer meant: with a misspelt field that would
    /// change the rule, with `"enabled": false`, or with a pattern that Java cannot compile.
    pub fn check_writable(&self) -> Result<(), Diagnostic> {
        for_any_kind!(Self, self, rules => (1..).zip(rules.iter()).try_for_each(|(number, rule)| {
            let Some(message) = unwritable(rule) else { return Ok(()) };
            let resource = Some(excerpt(rule.role().resource).into());
            Err(Diagnostic { rule: Some(number), resource, ..Diagnostic::new(message) })
        }))
    }

    /// These rules, each with the id and the unknown fields that it does not give itself, from
    /// the stored rule that it continues. A field that is given as null is removed.
    #[must_use]
    pub fn keeping_unknown_fields_of(&self, stored: &Self) -> Self {
        match (self, stored) {
            (Self::Flow(new), Self::Flow(old)) => Self::Flow(inherit(new, old)),
            (Self::Degrade(new), Self::Degrade(old)) => Self::Degrade(inherit(new, old)),
            (Self::ParamFlow(new), Self::ParamFlow(old)) => Self::ParamFlow(inherit(new, old)),
            (Self::System(new), Self::System(old)) => Self::System(inherit(new, old)),
            (Self::Authority(new), Self::Authority(old)) => Self::Authority(inherit(new, old)),
            _ => self.clone(),
        }
    }

    /// As [`to_json`](Self::to_json), without the fields that are at Java's own default.
    pub fn to_short_json(&self) -> String {
        for_any_kind!(Self, self, rules => {
            let lines: Vec<_> = rules.iter().map(|rule| json(&short(rule))).collect();
            if lines.is_empty() { "[]\n".into() } else { format!("[\n{}\n]\n", lines.join(",\n")) }
        })
    }
}

fn reread<S: Spec>(fields: &Map<String, Value>) -> Option<Rule<S>> {
    read_rules(json(fields).as_bytes()).ok()?.value.pop()
}

fn defaults<S: Spec>() -> Map<String, Value> {
    let least = match S::KIND {
        Kind::Flow => json!({"resource": "r", "count": 0}),
        Kind::Degrade => json!({"resource": "r", "count": 0, "timeWindow": 1}),
        Kind::ParamFlow => json!({"resource": "r", "count": 0, "paramIdx": 0}),
        Kind::System => json!({"qps": -1}),
        Kind::Authority => json!({"resource": "r", "limitApp": "r"}),
    };
    let least = fields_of(&least);
    let mut defaults = fields_of(&reread::<S>(&least));
    defaults.retain(|name, _| !least.contains_key(name));
    defaults
}

fn short<S: Spec>(rule: &Rule<S>) -> Map<String, Value> {
    let (whole, defaults) = (fields_of(rule), defaults::<S>());
    let mut short = whole.clone();
    short.retain(|name, value| defaults.get(name) != Some(value));
    if rule.unused.is_empty() || reread::<S>(&short).is_some() { short } else { whole }
}

fn unwritable<S: Spec>(rule: &Rule<S>) -> Option<String> {
    let role = rule.role();
    if let Some(part) = role.regex.then(|| java_syntax::refused_part(role.resource)).flatten() {
        let part = excerpt(part);
        return Some(format!("Java cannot compile this pattern from {part:?} on"));
    }
    rule.unused.fields().iter().find_map(|(name, value)| harm(rule, name, value))
}

fn harm<S: Spec>(rule: &Rule<S>, name: &str, value: &Value) -> Option<String> {
    if switches_off(name, value) {
        return Some(format!("{name:?} does not switch a rule off; remove the rule"));
    }
    let meant = misspelt_field(name).filter(|_| !value.is_null())?;
    let mut fields = fields_of(&**rule);
    let replaced = fields.insert(meant.into(), value.clone());
    let changes = replaced.as_ref() == defaults::<S>().get(meant) && reread(&fields)? != *rule;
    changes.then(|| format!("unknown field {name:?} is ignored; did you mean {meant}?"))
}

fn inherit<S: Spec>(new: &[Rule<S>], old: &[Rule<S>]) -> Arc<Vec<Rule<S>>> {
    let heirs = new.iter().zip(continued(old, new)).map(|(rule, stored)| {
        let Some(stored) = stored.map(|index| &old[index]) else { return rule.clone() };
        let is_kept = |(name, value): &(String, Value)| {
            let is_mended = |meant| fields_of(&**rule).get(meant) != defaults::<S>().get(meant);
            harm(rule, name, value).is_none() && !misspelt_field(name).is_some_and(is_mended)
        };
        let inherited = stored.unused.fields().into_iter().filter(is_kept);
        let unused: Unused = inherited.chain(rule.unused.fields()).collect();
        let mut heir = rule.clone();
        (heir.id, heir.unused) = (rule.id.or(stored.id), unused);
        heir
    });
    Arc::new(heirs.collect())
}
