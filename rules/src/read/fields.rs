//! Hands each spec its fields by name, and accounts for those that it did not ask for.

use std::sync::Arc;

use super::{
    Diagnostic, dialect, excerpt, look_alike,
    node::{Node, Value},
    scalar::Scalar,
};
use crate::rule::{
    ANY_ORIGIN, Code, Field, Kind, Rule, Spec, Unused, same_name, unused::is_bookkeeping,
};

/// A document can earn a warning a line; the first ones say enough.
const MAX_WARNINGS: usize = 100;

/// What lasts from one rule of a document to the next.
pub(super) struct Reader<'t> {
    text: &'t str,
    rules_read: usize,
    warnings: Vec<Diagnostic>,
    warnings_left_out: usize,
    saw_wrapper: bool,
    any_origin: Arc<str>,
}

impl<'t> Reader<'t> {
    pub fn new(text: &'t str) -> Self {
        let any_origin = ANY_ORIGIN.into();
        let warnings = Vec::new();
        Self { text, rules_read: 0, warnings, warnings_left_out: 0, saw_wrapper: false, any_origin }
    }

    pub fn rule<S: Spec>(&mut self, node: &Node<'_>) -> Result<Rule<S>, Diagnostic> {
        self.rules_read += 1;
        let mut fields = Fields::new(self, node, None);
        fields.gather(node, "a rule")?;
        fields.unwrap_dashboard_rule()?;
        fields.check_is(S::KIND)?;
        // The id means nothing to a rule, so one that Java could not read is simply dropped.
        let id = fields.take(Field::Id).and_then(|node| i64::from_value(&node.value));
        let mut rule = Rule::new(S::read(&mut fields)?)
            .map_err(|error| fields.diagnostic(error.field, error.problem))?;
        (rule.id, rule.unused) = (id, fields.unused());
        fields.warn_of_unread();
        Ok(rule)
    }

    pub fn into_warnings(mut self) -> Vec<Diagnostic> {
        if self.warnings_left_out > 0 {
            self.warnings.push(Diagnostic::new(format!("and {} more", self.warnings_left_out)));
        }
        self.warnings
    }
}

/// The fields of one object.
pub struct Fields<'r, 't> {
    reader: &'r mut Reader<'t>,
    at: usize,
    /// The resource of the rule that this object is part of.
    resource: Option<&'r Node<'r>>,
    known: [Option<&'r Node<'r>>; Field::ALL.len()],
    unknown: Vec<(&'r str, &'r Node<'r>)>,
    /// Bit sets, by [`Field`].
    present: u64,
    asked: u64,
}

impl<'r, 't> Fields<'r, 't> {
    fn new(reader: &'r mut Reader<'t>, node: &Node<'_>, resource: Option<&'r Node<'r>>) -> Self {
        let known = [None; Field::ALL.len()];
        Self { reader, at: node.at, resource, known, unknown: Vec::new(), present: 0, asked: 0 }
    }

    fn gather(&mut self, object: &'r Node<'r>, what: &str) -> Result<(), Diagnostic> {
        let Value::Object(entries) = &object.value else {
            let message = format!("expected {what} with its fields, found {}", object.value);
            return Err(self.locate(object.at, message));
        };
        for (name, node) in entries {
            let Some(field) = Field::named(name) else {
                self.unknown.push((name, node));
                continue;
            };
            if matches!(node.value, Value::Null) {
                continue;
            }
            if field == Field::Resource {
                self.resource.get_or_insert(node);
            }
            self.present |= 1 << field as u32;
            if let Some(first) = self.known[field as usize].replace(node)
                && !first.value.means(&node.value)
                && field != Field::Id
            {
                let problem = format!("is given twice, as {} and as {}", first.value, node.value);
                return Err(self.diagnostic(field, problem));
            }
        }
        Ok(())
    }

    fn unwrap_dashboard_rule(&mut self) -> Result<(), Diagnostic> {
        let Some(inner) = self.take(Field::Rule) else { return Ok(()) };
        self.gather(inner, "a rule")?;
        let first = !std::mem::replace(&mut self.reader.saw_wrapper, true);
        let note = "was unwrapped; Java Sentinel cannot read the Dashboard's nested form";
        self.warn_if(first, Field::Rule, note);
        Ok(())
    }

    fn check_is(&self, kind: Kind) -> Result<(), Diagnostic> {
        let given = self.unknown.iter().filter(|(_, node)| !matches!(node.value, Value::Null));
        for (name, node) in given.filter(|(name, _)| !is_bookkeeping(name)) {
            if let Some(dialect) = dialect::foreign(name) {
                let name = excerpt(name);
                return Err(self.locate(node.at, format!("{name:?} is a field of {dialect}")));
            }
            if self.present == 0 && matches!(node.value, Value::List(_) | Value::Object(_)) {
                let name = excerpt(name);
                let message =
                    format!("expected a list of rules, found a map with the key {name:?}");
                return Err(Diagnostic::new(message).at(self.reader.text, node.at));
            }
        }
        let Some((found, field)) = dialect::other_kind(kind, |field| self.has(field)) else {
            return Ok(());
        };
        let lacking = match kind {
            Kind::Flow if !self.has(Field::Count) => ", which needs count",
            Kind::Degrade if !self.has(Field::TimeWindow) => ", which needs timeWindow",
            Kind::ParamFlow => ", which needs paramIdx",
            _ => "",
        };
        Err(self
            .diagnostic(field, format!("marks this rule's kind as {found}, not {kind}{lacking}")))
    }

    pub(crate) fn has(&self, field: Field) -> bool {
        self.known[field as usize].is_some()
    }

    fn take(&mut self, field: Field) -> Option<&'r Node<'r>> {
        self.asked |= 1 << field as u32;
        self.known[field as usize]
    }

    /// A field's value. Null, and an empty string that is not a valid value, count as absent.
    pub(crate) fn get<T: Scalar>(&mut self, field: Field) -> Result<Option<T>, Diagnostic> {
        let Some(Node { value, .. }) = self.take(field) else { return Ok(None) };
        match T::from_value(value) {
            None if !is_blank(value) => {
                Err(self.diagnostic(field, format!("must be {}, found {value}", T::EXPECTED)))
            }
            parsed => Ok(parsed),
        }
    }

    pub(crate) fn require<T: Scalar>(&mut self, field: Field, why: &str) -> Result<T, Diagnostic> {
        self.get(field)?.ok_or_else(|| self.missing(field, why))
    }

    pub(crate) fn missing(&self, field: Field, why: &str) -> Diagnostic {
        let misspelt = self.unknown.iter().find(|(name, _)| likeness(name, field) > MIN_LIKENESS);
        let hint = misspelt.map(|(name, _)| format!("; is {:?} meant to be it?", excerpt(name)));
        self.diagnostic(field, format!("is required ({why}){}", hint.unwrap_or_default()))
    }

    /// An enum, by its code or one of its names.
    pub(crate) fn code<T: Code + Default>(&mut self, field: Field) -> Result<T, Diagnostic> {
        let Some(Node { value, .. }) = self.take(field).filter(|node| !is_blank(&node.value))
        else {
            return Ok(T::default());
        };
        let number = i64::from_value(value);
        let found = T::VALUES.iter().find(|(_, code, names)| match (number, value) {
            (None, Value::Text(text) | Value::Word(text)) => {
                names.iter().any(|name| same_name(name, text))
            }
            _ => number == Some(*code),
        });
        found.map(|(variant, ..)| *variant).ok_or_else(|| {
            let choices = T::VALUES.iter().map(|(_, code, names)| format!("{code} ({})", names[0]));
            let choices = choices.collect::<Vec<_>>().join(", ");
            self.diagnostic(field, format!("must be one of {choices}; found {value}"))
        })
    }

    /// A name that is matched exactly. A blank one counts as absent.
    pub(crate) fn name(&mut self, field: Field) -> Result<Option<Arc<str>>, Diagnostic> {
        let name = self.get::<Arc<str>>(field)?.filter(|name| !name.trim().is_empty());
        let note = "holds a space, a quote or an invisible character, which is part of the name";
        self.warn_if(name.as_deref().is_some_and(look_alike::has_strays), field, note);
        Ok(name)
    }

    pub(crate) fn resource(&mut self) -> Result<Arc<str>, Diagnostic> {
        self.name(Field::Resource)?.ok_or_else(|| self.missing(Field::Resource, "what to protect"))
    }

    pub(crate) fn count(&mut self) -> Result<f64, Diagnostic> {
        self.require(Field::Count, "Java's default of 0 would block every call")
    }

    pub(crate) fn origin(&mut self) -> Result<Arc<str>, Diagnostic> {
        let named = match self.take(Field::LimitApp) {
            Some(node) if node.value.text() == Some(ANY_ORIGIN) => None,
            _ => self.name(Field::LimitApp)?,
        };
        Ok(named.unwrap_or_else(|| self.reader.any_origin.clone()))
    }

    /// The `limitApp` of a kind that ignores it.
    pub(crate) fn idle_origin(&mut self) -> Result<Arc<str>, Diagnostic> {
        let origin = self.origin()?;
        let note = "has no effect: this kind of rule covers every caller";
        self.warn_if(&*origin != ANY_ORIGIN, Field::LimitApp, note);
        Ok(origin)
    }

    /// Required text, or a list of texts joined by commas.
    pub(crate) fn joined(&mut self, field: Field, why: &str) -> Result<String, Diagnostic> {
        let Some(Node { value: Value::List(items), .. }) = self.take(field) else {
            return Ok(self.require::<Arc<str>>(field, why)?.to_string());
        };
        let texts: Option<Vec<Arc<str>>> =
            items.iter().map(|item| Scalar::from_value(&item.value)).collect();
        texts.map(|texts| texts.join(",")).ok_or_else(|| self.diagnostic(field, "must list names"))
    }

    pub(crate) fn object<T>(
        &mut self,
        field: Field,
        read: impl Fn(&mut Fields<'_, '_>) -> Result<T, Diagnostic>,
    ) -> Result<Option<T>, Diagnostic> {
        self.take(field).map(|node| self.nested(field, node, &read)).transpose()
    }

    /// A list of objects, or one in place of the list.
    pub(crate) fn objects<T>(
        &mut self,
        field: Field,
        read: impl Fn(&mut Fields<'_, '_>) -> Result<T, Diagnostic>,
    ) -> Result<Vec<T>, Diagnostic> {
        let nodes = match self.take(field) {
            Some(Node { value: Value::List(items), .. }) => items.as_slice(),
            other => other.map_or(&[][..], std::slice::from_ref),
        };
        nodes.iter().map(|node| self.nested(field, node, &read)).collect()
    }

    fn nested<T>(
        &mut self,
        field: Field,
        node: &'r Node<'r>,
        read: impl Fn(&mut Fields<'_, '_>) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let mut inner = Fields::new(self.reader, node, self.resource);
        inner.gather(node, field.name())?;
        let value = read(&mut inner)?;
        inner.warn_of_unread();
        Ok(value)
    }

    #[inline]
    pub(crate) fn warn_if(&mut self, condition: bool, field: Field, message: &str) {
        if condition {
            self.warn(|fields| fields.diagnostic(field, message));
        }
    }

    #[cold]
    fn warn(&mut self, warning: impl FnOnce(&Self) -> Diagnostic) {
        if self.reader.warnings.len() < MAX_WARNINGS {
            let warning = warning(self);
            self.reader.warnings.push(warning);
        } else {
            self.reader.warnings_left_out += 1;
        }
    }

    /// The fields that have not been asked for.
    pub(crate) fn unused(&self) -> Unused {
        let unread = members(self.present & !self.asked)
            .filter_map(|field| Some((field.name(), self.known[field as usize]?)));
        let all = unread.chain(self.unknown.iter().copied());
        all.map(|(name, node)| (name.to_owned(), node.value.to_json())).collect()
    }

    fn warn_of_unread(&mut self) {
        for field in members(self.present & !self.asked) {
            self.warn_if(true, field, "has no effect in this kind of rule");
        }
        for (name, node) in std::mem::take(&mut self.unknown) {
            if is_bookkeeping(name) || matches!(node.value, Value::Null) {
                continue;
            }
            self.warn(|fields| {
                let nearest = members(fields.asked)
                    .map(|field| (likeness(name, field), field))
                    .filter(|(likeness, _)| *likeness > MIN_LIKENESS)
                    .max_by(|a, b| a.0.total_cmp(&b.0));
                let hint = nearest.map(|(_, field)| format!("; did you mean {field}?"));
                let (name, hint) = (excerpt(name), hint.unwrap_or_default());
                fields.locate(node.at, format!("unknown field {name:?} is ignored{hint}"))
            });
        }
    }

    fn diagnostic(&self, field: Field, problem: impl Into<String>) -> Diagnostic {
        let at = self.known[field as usize].map_or(self.at, |node| node.at);
        Diagnostic { field: Some(field.name()), ..self.locate(at, problem) }
    }

    fn locate(&self, at: usize, message: impl Into<String>) -> Diagnostic {
        let resource = self.resource.and_then(|node| <Arc<str>>::from_value(&node.value));
        Diagnostic {
            rule: Some(self.reader.rules_read),
            resource: resource.map(|name| excerpt(&name).into()),
            ..Diagnostic::new(message).at(self.reader.text, at)
        }
    }
}

const MIN_LIKENESS: f64 = 0.55;

fn likeness(name: &str, field: Field) -> f64 {
    let [name, field] = [excerpt(name), field.name()].map(str::to_ascii_lowercase);
    strsim::normalized_damerau_levenshtein(&name, &field)
}

/// The field that an unknown one is most likely a misspelling of.
pub(crate) fn misspelt_field(name: &str) -> Option<&'static str> {
    let fields = Field::ALL.iter().map(|&field| (likeness(name, field), field.name()));
    let nearest = fields.max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.filter(|(likeness, _)| (0.75..1.0).contains(likeness)).map(|(_, name)| name)
}

fn members(mut set: u64) -> impl Iterator<Item = Field> {
    std::iter::from_fn(move || {
        let lowest = Field::ALL.get(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(*lowest)
    })
}

fn is_blank(value: &Value<'_>) -> bool {
    matches!(value, Value::Text(text) if text.trim().is_empty())
}
