//! What a gateway rule may hold besides the fields of its table: the Dashboard's way to give an
//! interval, and the fields of the flow rule that it was copied from.

use rulecast_base::text::same_name;

use super::{
    Finding, dialect,
    entries::{Entries, Fault},
    node::Node,
    scalar,
};
use crate::{
    rule::{Kind, gateway::INTERVAL_SEC},
    table::{Code, Content, Field, Record, Type},
};

const MAX_SECONDS: i64 = i32::MAX as i64;
const INTERVAL: Field = Field::new("interval").holding(Type::Integer { min: 1, max: MAX_SECONDS });
const UNIT: Field = Field::new("intervalUnit").holding(Type::Code {
    codes: &[
        Code { code: 0, name: "second", aliases: &["seconds"] },
        Code { code: 1, name: "minute", aliases: &["minutes"] },
        Code { code: 2, name: "hour", aliases: &["hours"] },
        Code { code: 3, name: "day", aliases: &["days"] },
    ],
});
const SECONDS_OF_UNIT: [i64; 4] = [1, 60, 3600, 86_400];

/// The fields that say which calls a flow rule is for. A gateway rule would ignore them.
const FLOW_FIELDS: [&str; 5] = ["limitApp", "strategy", "refResource", "regex", "clusterMode"];

/// The seconds that a rule's `interval` and `intervalUnit` come to, and where they stood.
pub(super) struct Interval {
    seconds: i64,
    at: usize,
}

impl Interval {
    /// Takes both fields out of a rule, so that they are not written back beside `intervalSec`.
    pub fn take(entries: &mut Entries<'_>) -> Result<Option<Self>, Box<Fault>> {
        let (length, unit) = (take(entries, &INTERVAL)?, take(entries, &UNIT)?);
        let of_unit = SECONDS_OF_UNIT[unit.map_or(0, |(code, _)| code as usize)];
        match (length, unit) {
            (Some((length, at)), _) if length * of_unit > MAX_SECONDS => {
                let max = (MAX_SECONDS / of_unit) as f64;
                Err(Fault::new(at, Some(INTERVAL.name), Finding::OutOfRange { min: 1.0, max }))
            }
            (Some((length, at)), _) => Ok(Some(Self { seconds: length * of_unit, at })),
            (None, Some((1.., at))) => {
                let purpose = "how many of intervalUnit";
                let finding = Finding::Required { purpose, misspelt: None };
                Err(Fault::new(at, Some(INTERVAL.name), finding))
            }
            (None, _) => Ok(None),
        }
    }

    /// Gives a rule that has been filled its `intervalSec`. It warns if Java would not have that.
    pub fn give(
        self,
        rule: &mut dyn Record,
        entries: &Entries<'_>,
    ) -> Result<Option<Box<Fault>>, Box<Fault>> {
        let Self { seconds, at } = self;
        let Some(row) = entries.row_named(INTERVAL_SEC) else { return Ok(None) };
        match entries.known[row].filter(|node| !node.value.is_blank()) {
            _ if rule.cell(row).get() == Content::Integer(seconds) => Ok(None),
            Some(node) => {
                let (first, second) = (node.value.to_string(), format!("{seconds} (interval)"));
                Err(Fault::new(at, Some(INTERVAL_SEC), Finding::GivenTwice { first, second }))
            }
            None => {
                rule.cell_mut(row).set(Content::Integer(seconds));
                let finding = Finding::DashboardInterval { seconds };
                Ok(Some(Fault::new(at, Some(INTERVAL.name), finding)))
            }
        }
    }
}

/// Removes a field that no table has, and gives its number and its place.
fn take(entries: &mut Entries<'_>, field: &Field) -> Result<Option<(i64, usize)>, Box<Fault>> {
    let mut given: Option<&Node<'_>> = None;
    let named = entries.unknown.iter().filter(|entry| same_name(entry.name, field.name));
    for node in named.map(|entry| entry.node) {
        if !node.is_null()
            && !node.value.is_blank()
            && let Some(first) = given.replace(node).filter(|&first| first != node)
        {
            let (first, second) = (first.value.to_string(), node.value.to_string());
            let finding = Finding::GivenTwice { first, second };
            return Err(Fault::new(node.at, Some(field.name), finding));
        }
    }
    entries.unknown.retain(|entry| !same_name(entry.name, field.name));
    let Some(node) = given else { return Ok(None) };
    match scalar::parse(field, &node.value, &mut String::new()) {
        Some(Content::Integer(number)) => Ok(Some((number, node.at))),
        _ => Err(Fault::new(node.at, Some(field.name), scalar::mismatch(field, &node.value))),
    }
}

/// Refuses a flow rule that would mean something else as a gateway rule, and warns of any other.
pub(super) fn check_for_flow(entries: &Entries<'_>) -> Result<Option<Box<Fault>>, Box<Fault>> {
    let mut warning = None;
    for entry in entries.notes().filter(|entry| !entry.node.value.is_blank()) {
        let field = dialect::field_of_any_kind(entry.name);
        let Some(field) = field.filter(|field| FLOW_FIELDS.contains(&field.name)) else { continue };
        let fault = |finding| Fault::new(entry.node.at, Some(field.name), finding);
        if scalar::parse(field, &entry.node.value, &mut String::new()) != Some(field.default) {
            let (found, expected) = (Kind::Flow, Kind::GwFlow);
            return Err(fault(Finding::OtherKind { found, expected, needs: None }));
        }
        warning.get_or_insert_with(|| fault(Finding::FlowAsGateway));
    }
    Ok(warning)
}
