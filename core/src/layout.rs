//! Which keys an app's documents have.

use std::sync::Arc;

use enum_map::EnumMap;
use rulecast_base::{DocumentName, Kind};

use crate::{
    Location,
    key::{Key, KeyError, segment_problem},
};

/// What stands in a key in the place of an environment, when there is none.
const NO_ENV: &str = "rules";
/// The default templates, with an environment and without.
pub(crate) const TEMPLATES: [&str; 2] = ["{app}-{kind}-{env}", "{app}-{kind}-rules"];
/// What Java projects usually call the hot-parameter rules of the second template.
pub(crate) const PARAM_FLOW_ALIAS: &str = "{app}-param-rules";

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
    fleet: Key,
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
        let fleet = Key::new(&format!("{app}-fleet-{}.instances", env.unwrap_or(NO_ENV)))?;
        let locations = EnumMap::from_fn(|_| fleet.clone().into());
        let layout = Self { app: app.into(), env: env.map(Into::into), locations, fleet };
        let mut layout = layout.with_template(TEMPLATES[usize::from(env.is_none())])?;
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
        }
        Ok(self)
    }

    /// Replaces the key of one kind, to adopt a document that exists. It may hold the placeholders
    /// of a template.
    pub fn with_key(mut self, kind: Kind, key: &str) -> Result<Self, KeyError> {
        let key = self.expand(key, kind)?;
        if self.kind_of(&key).is_some_and(|owner| owner != kind) {
            let problem = "already belongs to another kind";
            return Err(KeyError { what: "the key", text: key.to_string(), problem });
        }
        self.locations[kind] = key.into();
        Ok(self)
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
            return refuse("must not end in .rollout, .history, .history.N or .instances");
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
    fn one_key_can_be_adopted() {
        let layout =
            Layout::new("app", None).unwrap().with_key(Kind::ParamFlow, "{app}-param-rules");
        let layout = layout.unwrap();
        assert_eq!(layout.key(Kind::ParamFlow).as_str(), "app-param-rules");
        assert_eq!(layout.key(Kind::Flow).as_str(), "app-flow-rules");
    }
}
