//! How the keys of a whole source are named, from an app to its keys and back.

use rulecast_base::Kind;

use crate::{
    Layout,
    key::{Key, KeyError},
    layout::{FLEET, NO_ENV, PARAM_FLOW_ALIAS, SWITCHES, TEMPLATES},
};

/// The forms that keys have, for any app and environment.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// See [`Layout::with_template`].
    pub template: Option<String>,
    /// See [`Layout::with_key`].
    pub keys: Vec<(Kind, String)>,
}

/// What `{app}` and `{env}` stand for in a key.
#[derive(Clone, Copy, Default)]
struct Names<'a> {
    app: Option<&'a str>,
    env: Option<&'a str>,
}

impl Naming {
    /// The keys of one app in one environment.
    pub fn layout(&self, app: &str, env: Option<&str>) -> Result<Layout, KeyError> {
        let mut layout = Layout::new(app, env)?;
        if let Some(template) = &self.template {
            layout = layout.with_template(template)?;
        }
        self.keys.iter().try_fold(layout, |layout, (kind, key)| layout.with_key(*kind, key))
    }

    /// The app and environment whose switches this key holds, if it fits only one.
    pub fn owner_of_switches(&self, key: &Key) -> Option<Layout> {
        self.sole_owner(SWITCHES, key)
    }

    /// The app and environment whose instances are listed under this name, if it fits only one.
    pub fn owner_of_fleet(&self, fleet: &Key) -> Option<Layout> {
        self.sole_owner(FLEET, fleet)
    }

    fn sole_owner(&self, form: &str, key: &Key) -> Option<Layout> {
        let mut splits = Vec::new();
        split(form, key.as_str(), Names::default(), &mut splits);
        let [Names { app, env }] = splits[..] else { return None };
        self.layout(app?, env.filter(|&env| env != NO_ENV)).ok()
    }

    /// Every app, environment and kind whose key this would be. The parts of a key are only joined
    /// by dashes, so there may be several. `app` serves for a template that lacks `{app}`.
    pub fn claimants(&self, key: &Key, app: Option<&str>) -> Vec<(Layout, Kind)> {
        let usual = [TEMPLATES[0], TEMPLATES[1], PARAM_FLOW_ALIAS];
        let mut forms = self.template.as_deref().map_or(usual.to_vec(), |own| vec![own]);
        forms.extend(self.keys.iter().map(|(_, form)| form.as_str()));

        let mut splits = Vec::new();
        for (form, kind) in forms.iter().flat_map(|form| Kind::ALL.map(|kind| (form, kind))) {
            let form = form.replace("{kind}", kind.name());
            split(&form, key.as_str(), Names::default(), &mut splits);
        }
        let mut claimants = Vec::new();
        for Names { app: named, env } in splits {
            if let Some(Ok(layout)) = named.or(app).map(|app| self.layout(app, env))
                && let Some(kind) = layout.kind_of(key)
                && !claimants.iter().any(|(known, _)| *known == layout)
            {
                claimants.push((layout, kind));
            }
        }
        claimants
    }
}

/// Adds each way in which `text` fills the placeholders of `form`.
fn split<'a>(form: &str, text: &'a str, names: Names<'a>, found: &mut Vec<Names<'a>>) {
    let Some((literal, rest)) = form.split_once('{') else {
        return found.extend((form == text).then_some(names));
    };
    let Some((text, (placeholder, form))) = text.strip_prefix(literal).zip(rest.split_once('}'))
    else {
        return;
    };
    for (value, text) in (1..=text.len()).filter_map(|end| text.split_at_checked(end)) {
        let mut names = names;
        let name = if placeholder == "app" { &mut names.app } else { &mut names.env };
        if *name.get_or_insert(value) == value {
            split(form, text, names, found);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claimants(template: Option<&str>, key: &str) -> Vec<String> {
        let naming = Naming { template: template.map(Into::into), keys: Vec::new() };
        let claimants = naming.claimants(&key.parse().unwrap(), None).into_iter();
        claimants
            .map(|(of, kind)| format!("{} {} {kind}", of.app(), of.env().unwrap_or("-")))
            .collect()
    }

    #[test]
    fn a_key_has_every_owner_that_its_name_allows() {
        assert_eq!(claimants(None, "shop-system-rules"), ["shop - system"]);
        assert_eq!(claimants(None, "shop-param-rules"), ["shop - param-flow"]);
        assert_eq!(
            claimants(None, "a-param-flow-prod"),
            ["a-param prod flow", "a prod param-flow"]
        );
        assert_eq!(
            claimants(Some("{app}-{env}-{kind}"), "shop-pre-prod-flow"),
            ["shop pre-prod flow", "shop-pre prod flow"]
        );
        assert_eq!(claimants(None, "shop-flow-prod.history"), [""; 0]);
    }
}
