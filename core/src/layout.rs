//! Which keys an app's documents have.

use std::sync::Arc;

use enum_map::EnumMap;
use rulecast_base::{DocumentName, Kind};

use crate::{
    Location,
    key::{Key, KeyError, segment_problem},
};

/// What stands in a key in the place of an environment, when there is none.
pub(crate) const NO_ENV: &str = "rules";
/// The default templates, with an environment and without.
pub(crate) const TEMPLATES: [&str; 2] = ["{app}-{kind}-{env}", "{app}-{kind}-rules"];
/// What Java projects usually call the hot-parameter rules of the second template.
pub(crate) const PARAM_FLOW_ALIAS: &str = "{app}-param-rules";
/// The form of the key of an app's switches, whatever the template.
pub(crate) const FLEET: &str = "{app}-fleet-{env}.instances";
pub(crate) const SWITCHES: &str = "{app}-off-{env}.switches";

/// Which keys one app's rules have in one environment.
///
/// ```
/// use rulecast_base::Kind;
/// use rulecast_core::Layout;
///
/// let layout = Layout::new("order-service", Some("prod"))?;
/// assert_eq!(layout.key(Kind::Flow).as_str(), "order-service-flow-prod");
///
/// let adopted = layout.with_template("{app}-{env}-{kind}-rules")?;
/// assert_eq!(adopted.key(Kind::Degrade).as_str(), "order-service-prod-degrade-rules");
/// # Ok::<(), rulecast_core::key::KeyError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    app: Arc<str>,
    env: Option<String>,
    locations: EnumMap<Kind, Location>,
    /// The forms of the keys that were replaced, where they can serve another app too.
    forms: EnumMap<Kind, Option<String>>,
    fleet: Key,
    switches: Key,
}

impl Layout {
    /// The keys `{app}-{kind}-{env}`, or `{app}-{kind}-rules` without an environment. There,
    /// `{app}-param-rules` stands in for `{app}-param-flow-rules` while only it exists.
    pub fn new(app: &str, env: Option<&str>) -> Result<Self, KeyError> {
        for (what, name) in [("the app name", Some(app)), ("the environment", env)] {
            if let Some(name) = name
                && let Some(problem) = segment_problem(name)
            {
                return Err(KeyError { what, text: name.to_owned(), problem });
            }
        }
        if env == Some(NO_ENV) {
            let problem = "would have the same keys as no environment; leave it out, or rename it";
            return Err(KeyError { what: "the environment", text: NO_ENV.into(), problem });
        }
        let own = |form: &str| {
            Key::new(&form.replace("{app}", app).replace("{env}", env.unwrap_or(NO_ENV)))
        };
        let fleet = own(FLEET)?;
        let locations = EnumMap::from_fn(|_| fleet.clone().into());
        let switches = own(SWITCHES)?;
        let (app, forms) = (app.into(), EnumMap::default());
        let mut layout = Self { app, env: env.map(Into::into), locations, forms, fleet, switches };
        for kind in Kind::ALL {
            layout.locations[kind] =
                layout.expand(TEMPLATES[usize::from(env.is_none())], kind)?.into();
        }
        if env.is_none() {
            let alias = layout.expand(PARAM_FLOW_ALIAS, Kind::ParamFlow)?;
            layout.locations[Kind::ParamFlow].alias = Some(alias);
        }
        Ok(layout)
    }

    /// Replaces every key. The template holds `{kind}`, may hold `{app}`, and holds `{env}` exactly
    /// when there is an environment, so that two environments cannot share a key by accident.
    pub fn with_template(mut self, template: &str) -> Result<Self, KeyError> {
        let refuse =
            |problem| Err(KeyError { what: "the template", text: template.into(), problem });
        if !template.contains("{kind}") {
            return refuse("must hold {kind}");
        }
        if self.env.is_some() && !template.contains("{env}") {
            return refuse("must hold {env} when an environment is given");
        }
        for kind in Kind::ALL {
            self.locations[kind] = self.expand(template, kind)?.into();
            self.forms[kind] = Some(template.into());
        }
        Ok(self)
    }

    /// Replaces the key of one kind, to adopt a document that exists. It may hold the placeholders
    /// of a template.
    pub fn with_key(mut self, kind: Kind, key: &str) -> Result<Self, KeyError> {
        if key.contains("{app}") {
            self.forms[kind] = Some(key.into());
        }
        let key = self.expand(key, kind)?;
        if self.kind_of(&key).is_some_and(|owner| owner != kind) {
            let problem = "already belongs to another kind";
            return Err(KeyError { what: "the key", text: key.to_string(), problem });
        }
        self.locations[kind] = key.into();
        Ok(self)
    }

    /// The forms of the keys that were replaced, where they can serve another app too.
    pub fn forms(&self) -> Vec<(Kind, String)> {
        self.forms.iter().filter_map(|(kind, form)| Some((kind, form.clone()?))).collect()
    }

    /// The keys of an app that this one inherits from: in the same environment, and of the same
    /// form. A key that was adopted without `{app}` is this app's alone.
    pub fn inherited(&self, app: &str) -> Result<Self, KeyError> {
        let mut layer = Self { forms: self.forms.clone(), ..Self::new(app, self.env())? };
        for (kind, form) in &self.forms {
            if let Some(form) = form {
                layer.locations[kind] = layer.expand(form, kind)?.into();
            }
        }
        layer.require_apart_from(self)?;
        Ok(layer)
    }

    /// This layout, and then those of `inherited`, from the last named to the first: each outranks
    /// the ones after it. An app that is named twice, or that is this one, counts once.
    pub fn layers(&self, inherited: &[impl AsRef<str>]) -> Result<Vec<Self>, KeyError> {
        let mut layers = vec![self.clone()];
        for app in inherited.iter().rev().map(AsRef::as_ref) {
            if layers.iter().all(|layer| layer.app() != app) {
                let layer = self.inherited(app)?;
                layers.iter().try_for_each(|other| layer.require_apart_from(other))?;
                layers.push(layer);
            }
        }
        Ok(layers)
    }

    fn require_apart_from(&self, other: &Self) -> Result<(), KeyError> {
        let mut keys = self.locations.values().flat_map(Location::keys);
        keys.find(|key| other.kind_of(key).is_some()).map_or(Ok(()), |key| {
            let problem = "would belong to two layers; to inherit, each app needs keys of its own";
            Err(KeyError { what: "the key", text: key.to_string(), problem })
        })
    }

    fn expand(&self, template: &str, kind: Kind) -> Result<Key, KeyError> {
        let refuse = |problem| Err(KeyError { what: "the key", text: template.into(), problem });
        let text = template.replace("{app}", &self.app).replace("{kind}", kind.name());
        let key = match &self.env {
            Some(env) => Key::new(&text.replace("{env}", env))?,
            None if text.contains("{env}") => return refuse("holds {env}, but none is given"),
            None => Key::new(&text)?,
        };
        if key.is_reserved() {
            return refuse(
                "must not end in .rollout, .history, .history.N, .instances or .switches",
            );
        }
        Ok(key)
    }

    /// The app's name.
    pub fn app(&self) -> &str {
        &self.app
    }

    /// The environment.
    pub fn env(&self) -> Option<&str> {
        self.env.as_deref()
    }

    /// The key of one kind.
    pub fn key(&self, kind: Kind) -> &Key {
        &self.locations[kind].key
    }

    /// The key of one kind, and its alias.
    pub fn location(&self, kind: Kind) -> &Location {
        &self.locations[kind]
    }

    /// The name of this app's document of one kind.
    pub fn document(&self, kind: Kind) -> DocumentName {
        DocumentName { layer: self.app.clone(), kind }
    }

    /// The kind that has this key.
    pub fn kind_of(&self, key: &Key) -> Option<Kind> {
        Kind::ALL.into_iter().find(|&kind| self.location(kind).keys().any(|own| own == key))
    }

    /// The name under which the instances list themselves.
    pub fn fleet(&self) -> &Key {
        &self.fleet
    }

    /// The key of the app's switches.
    pub fn switches(&self) -> &Key {
        &self.switches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_source() {
        for name in ["", ".", "..", "../x", "a/b", "a\\b", "/etc", "a b", "a\0", "a\n", "{env}"] {
            assert!(Layout::new(name, None).is_err(), "{name:?}");
            assert!(Layout::new("app", Some(name)).is_err(), "{name:?}");
        }
        let layout = Layout::new("app", None).unwrap();
        assert!(layout.clone().with_template("../{kind}").is_err());
        assert!(layout.with_key(Kind::Flow, "/etc/passwd").is_err());
    }

    #[test]
    fn keys_cannot_collide() {
        let prod = Layout::new("app", Some("prod")).unwrap();
        assert!(Layout::new("app", Some("prod.rollout")).is_err());
        assert!(Layout::new("app", Some("rules")).is_err());
        assert!(prod.clone().with_template("{app}-{kind}").is_err());
        assert!(prod.clone().with_template("{app}-{env}").is_err());
        assert!(prod.with_key(Kind::Degrade, "app-flow-prod").is_err());
    }

    #[test]
    fn an_inherited_layer_has_the_form_of_the_keys_but_no_adopted_one() {
        let shop = Layout::new("shop", Some("prod")).unwrap();
        let own = shop.clone().with_template("{env}/{app}/{kind}").unwrap();
        let own = own.with_key(Kind::Flow, "legacy").unwrap();
        let layers = own.with_key(Kind::System, "{app}-load").unwrap();
        let layers = layers.layers(&["platform", "shop", "team", "platform"]).unwrap();
        let keys = |kind| layers.iter().map(|layer| layer.key(kind).as_str()).collect::<Vec<_>>();
        assert_eq!(keys(Kind::Flow), ["legacy", "prod/platform/flow", "prod/team/flow"]);
        assert_eq!(keys(Kind::System), ["shop-load", "platform-load", "team-load"]);

        assert!(shop.inherited("shop-param").is_err());
        assert!(shop.with_template("{kind}-{env}").unwrap().inherited("platform").is_err());
    }

    #[test]
    fn one_key_can_be_adopted() {
        let layout =
            Layout::new("app", None).unwrap().with_key(Kind::ParamFlow, "{app}-param-rules");
        let layout = layout.unwrap();
        assert_eq!(layout.key(Kind::ParamFlow).as_str(), "app-param-rules");
        assert_eq!(layout.key(Kind::Flow).as_str(), "app-flow-rules");
    }
}
