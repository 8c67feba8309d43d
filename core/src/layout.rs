use rulecast_base::Kind;

use crate::key::{Key, KeyError, segment_problem};

/// What stands in a key in the place of an environment, when there is none.
const NO_ENV: &str = "rules";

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
    app: String,
    env: Option<String>,
    keys: Vec<Key>,
    fleet: Key,
}

impl Layout {
    /// The keys `{app}-{kind}-{env}`, or `{app}-{kind}-rules` without an environment.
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
        let layout = Self { app: app.into(), env: env.map(Into::into), keys: Vec::new(), fleet };
        layout.with_template(if env.is_some() {
            "{app}-{kind}-{env}"
        } else {
            "{app}-{kind}-rules"
        })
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
        let keys = Kind::ALL.iter().map(|&kind| self.expand(template, kind));
        self.keys = keys.collect::<Result<_, _>>()?;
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
        self.keys[kind as usize] = key;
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
            return refuse("must not end in .rollout, .history or .instances");
        }
        Ok(key)
    }

    /// The app and environment that the default templates turn into this key, if any do.
    pub fn owner_of(key: &Key) -> Option<(&str, Option<&str>)> {
        let mut longest_first = Kind::ALL.map(|kind| format!("-{kind}-"));
        longest_first.sort_by_key(|name| std::cmp::Reverse(name.len()));
        let (app, env) = longest_first.iter().find_map(|kind| key.as_str().rsplit_once(kind))?;
        let env = Some(env).filter(|&env| env != NO_ENV);
        Self::new(app, env).ok().map(|_| (app, env))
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
        &self.keys[kind as usize]
    }

    /// The kind that has this key.
    pub fn kind_of(&self, key: &Key) -> Option<Kind> {
        Kind::ALL.into_iter().find(|&kind| self.key(kind) == key)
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

    #[test]
    fn a_key_tells_its_owner() {
        let owner = |key: &str| Layout::owner_of(&key.parse().unwrap()).map(|o| format!("{o:?}"));
        assert_eq!(owner("a-b-param-flow-prod").unwrap(), r#"("a-b", Some("prod"))"#);
        assert_eq!(owner("shop-system-rules").unwrap(), r#"("shop", None)"#);
        assert_eq!(owner("shop-flow-prod.history"), None);
    }
}
