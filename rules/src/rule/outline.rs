//! A rule in a few words, for an error or a log that has already named the resource.

use rulecast_base::Printable;

use super::{
    AnyRule,
    api_group::API_NAME,
    common::{REGEX, RESOURCE},
};
use crate::table::{Record, Type, Written, contents};

impl AnyRule {
    /// What tells the rule from others on a resource, as `limitApp "web", count 20`: its pattern,
    /// and the fields that are not at their default. Control characters are escaped. Hot-parameter
    /// items and unused fields, which may be personal, are left out.
    pub fn outline(&self) -> String {
        let spec: &dyn Record = for_any_kind!(Self, self, rule => &rule.spec);
        let mut values = Written::whole(spec).to_map();
        values.remove(API_NAME);
        if let Some(resource) = values.remove(RESOURCE.name) {
            values.insert(REGEX.name.into(), resource);
        }
        let telling = contents(spec).filter(|(field, cell)| {
            !matches!(field.holds, Type::Object { .. } | Type::List { .. })
                && (field.shown_at_default || !field.is_default(cell.get()))
        });
        let parts = telling.filter_map(|(field, _)| {
            let value = values.get(field.name)?;
            let text =
                value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string());
            Some(format!("{} {text}", field.name))
        });
        let items = if let Self::GwApiGroup(group) = self { &*group.predicate_items } else { &[] };
        let parts =
            parts.chain(items.iter().filter_map(|item| item.pattern.as_deref().map(Into::into)));
        let parts = parts.chain(self.role().item.map(|item| format!("for each {item}")));
        Printable(&parts.collect::<Vec<_>>().join(", ")).to_string()
    }
}
