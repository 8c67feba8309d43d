//! Merges three versions of one object by its table. Each array of three is base, mine, theirs.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value};

use super::{Cause, Judge, Side};
use crate::table::{Field, Type, is_bookkeeping};

type Object = Map<String, Value>;

/// The value that stands, unless both sides changed it in different ways.
fn agreed([base, mine, theirs]: [&Value; 3]) -> Option<&Value> {
    if mine == base || mine == theirs { Some(theirs) } else { (theirs == base).then_some(mine) }
}

fn values<'a>(versions: [&'a Object; 3], name: &str) -> [&'a Value; 3] {
    versions.map(|object| object.get(name).unwrap_or(&Value::Null))
}

impl Judge<'_> {
    pub(super) fn fields(&mut self, table: &[Field], versions: [&Object; 3]) -> Object {
        let mut merged = Object::new();
        for names in entangled(table, versions) {
            self.choose_fields(&names, versions, &mut merged);
        }
        let names: BTreeSet<_> = versions.iter().flat_map(|object| object.keys()).collect();
        for name in names {
            if merged.contains_key(name) {
                continue;
            }
            let all @ [_, mine, theirs] = values(versions, name);
            let field = table.iter().find(|field| field.name == name);
            let value = if field.is_none() && (name == "id" || is_bookkeeping(name)) {
                Some(if theirs.is_null() { mine } else { theirs }.clone())
            } else {
                agreed(all).cloned().or_else(|| self.by_parts(field?, all))
            };
            match value {
                Some(value) => _ = merged.insert(name.clone(), value),
                None => self.choose_fields(&[name], versions, &mut merged),
            }
        }
        merged.retain(|_, value| !value.is_null());
        merged
    }

    /// Takes all of these fields from one side.
    fn choose_fields(&mut self, names: &[&str], versions: [&Object; 3], merged: &mut Object) {
        let part = |side: usize| -> Object {
            names.iter().map(|&name| (name.into(), values(versions, name)[side].clone())).collect()
        };
        let choice = self.ask(Cause::BothChanged, [0, 1, 2].map(|side| part(side).into()));
        merged.extend(part(if choice == Some(Side::Mine) { 1 } else { 2 }));
    }

    /// Merges a value that both sides changed, if it has parts.
    fn by_parts(&mut self, field: &Field, [base, mine, theirs]: [&Value; 3]) -> Option<Value> {
        self.path.push(field.name.into());
        let merged = match (field.holds, base, mine, theirs) {
            (Type::Names, Value::String(base), Value::String(mine), Value::String(theirs)) => {
                Some(merge_names([base, mine, theirs]).into())
            }
            (
                Type::List { fields },
                Value::Array(base),
                Value::Array(mine),
                Value::Array(theirs),
            ) => Some(self.entries(fields, [base, mine, theirs])),
            (
                Type::Object { fields },
                Value::Object(base),
                Value::Object(mine),
                Value::Object(theirs),
            ) => Some(self.fields(fields, [base, mine, theirs]).into()),
            _ => None,
        };
        self.path.pop();
        merged
    }

    /// Merges a list entry by entry. Of several entries for one value only the last has an
    /// effect, and so only the last is kept.
    fn entries(&mut self, table: &[Field], lists: [&Vec<Value>; 3]) -> Value {
        let role = |entry: &Value| -> String {
            let parts = table.iter().filter(|field| field.role).map(|field| &entry[field.name]);
            parts
                .map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned))
                .collect()
        };
        let by_role = lists
            .map(|list| HashMap::<_, _>::from_iter(list.iter().map(|entry| (role(entry), entry))));
        let mut seen = HashSet::new();
        let mut merged = Vec::new();
        for role in
            lists[2].iter().chain(lists[1]).map(role).filter(|role| seen.insert(role.clone()))
        {
            let all =
                by_role.each_ref().map(|list| list.get(&role).copied().unwrap_or(&Value::Null));
            self.path.push(role);
            merged.push(agreed(all).cloned().unwrap_or_else(|| self.disputed_entry(table, all)));
            self.path.pop();
        }
        merged.into_iter().filter(Value::is_object).collect()
    }

    fn disputed_entry(&mut self, table: &[Field], all: [&Value; 3]) -> Value {
        let cause = match all.map(Value::as_object) {
            [Some(base), Some(mine), Some(theirs)] => {
                return self.fields(table, [base, mine, theirs]).into();
            }
            [None, ..] => Cause::BothAdded,
            _ => Cause::ChangedAndRemoved,
        };
        let choice = self.ask(cause, all.map(Value::clone));
        all[if choice == Some(Side::Mine) { 1 } else { 2 }].clone()
    }
}

/// Their names without those that I removed, and then those that I added.
fn merge_names(lists: [&String; 3]) -> String {
    let [base, mine, theirs] = lists.map(|list| list.split(',').collect::<HashSet<_>>());
    let kept = lists[2].split(',').filter(|name| mine.contains(name) || !base.contains(name));
    let added = lists[1].split(',').filter(|name| !base.contains(name) && !theirs.contains(name));
    kept.chain(added).collect::<Vec<_>>().join(",")
}

/// The sets of fields that must come from one side as a whole: where one side changed a field,
/// such as a grade, and the other a field that depends on it, such as its count.
fn entangled(table: &[Field], versions: [&Object; 3]) -> Vec<Vec<&'static str>> {
    // Whether a side changed a field, to something else than the other side has.
    let changed_by = |side: usize, field: &Field| {
        let all = values(versions, field.name);
        all[side] != all[0] && all[1] != all[2]
    };
    let mut sets: Vec<Vec<&'static str>> = Vec::new();
    for anchor in table {
        let unit = || {
            table.iter().filter(|field| field.name == anchor.name || field.depends_on(anchor.name))
        };
        let clashes =
            |one, other| changed_by(one, anchor) && unit().any(|field| changed_by(other, field));
        if !(clashes(1, 2) || clashes(2, 1)) || unit().count() == 1 {
            continue;
        }
        let differing = unit().filter(|field| changed_by(1, field) || changed_by(2, field));
        let mut names: Vec<_> = differing.map(|field| field.name).collect();
        let overlapping: Vec<_> =
            sets.extract_if(.., |set| set.iter().any(|name| names.contains(name))).collect();
        names.extend(overlapping.into_iter().flatten());
        sets.push(names);
    }
    sets
}
