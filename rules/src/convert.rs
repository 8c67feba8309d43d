use std::marker::PhantomData;

use rulecast_base::{BoxError, Converter, DocumentName};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    read::{self, Parsed},
    rule::{Kind, Rule, Rules, Spec, pair},
};

/// Reads rules from JSON or YAML, as [`read::read_rules`] does.
///
/// The kind follows from where the rules go, or is named: `RuleConverter::<FlowRule>::new()`.
#[derive(Debug)]
pub struct RuleConverter<R>(PhantomData<fn() -> R>);

impl<R> RuleConverter<R> {
    /// The converter.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<R> Default for RuleConverter<R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Spec> Converter<str, Vec<Rule<S>>> for RuleConverter<Rule<S>> {
    fn convert(&self, text: &str) -> Result<Vec<Rule<S>>, BoxError> {
        Ok(self.convert_with_warnings(text)?.value)
    }

    fn convert_with_warnings(&self, text: &str) -> Result<Parsed<Vec<Rule<S>>>, BoxError> {
        Ok(read::read_rules(text.as_bytes())?)
    }

    fn may_be_unfinished(&self, text: &str, new: &Vec<Rule<S>>, old: &Vec<Rule<S>>) -> bool {
        read::is_open_ended(text) && lacks_a_role(new, old)
    }
}

fn lacks_a_role<S: Spec>(new: &[Rule<S>], old: &[Rule<S>]) -> bool {
    let partners = pair(old.iter().map(|rule| &**rule), new.iter().map(|rule| &**rule));
    partners.iter().flatten().count() < old.len()
}

/// A kind reads documents of its rules.
impl Converter<str, Rules> for Kind {
    fn convert(&self, text: &str) -> Result<Rules, BoxError> {
        Ok(self.convert_with_warnings(text)?.value)
    }

    fn convert_with_warnings(&self, text: &str) -> Result<Parsed<Rules>, BoxError> {
        Ok(Rules::read(*self, text.as_bytes())?)
    }

    fn may_be_unfinished(&self, text: &str, new: &Rules, old: &Rules) -> bool {
        read::is_open_ended(text) && for_any_kind!(Rules, new, new => lacks_a_role(new, old.of()))
    }
}

/// Reads rules of the document's kind, which then know their [layer](crate::rule::Rule::layer).
impl Converter<str, Rules> for DocumentName {
    fn convert(&self, text: &str) -> Result<Rules, BoxError> {
        Ok(self.convert_with_warnings(text)?.value)
    }

    fn convert_with_warnings(&self, text: &str) -> Result<Parsed<Rules>, BoxError> {
        Ok(Rules::read(self.kind, text.as_bytes())?.map(|rules| rules.in_layer(&self.layer)))
    }

    fn may_be_unfinished(&self, text: &str, new: &Rules, old: &Rules) -> bool {
        self.kind.may_be_unfinished(text, new, old)
    }
}

/// Reads a serde type from JSON with comments and trailing commas, and writes any as plain JSON.
#[derive(Clone, Copy, Debug, Default)]
pub struct JsonConverter;

impl<T: DeserializeOwned> Converter<str, T> for JsonConverter {
    fn convert(&self, text: &str) -> Result<T, BoxError> {
        Ok(read::deserialize_json(text)?)
    }
}

impl<T: Serialize> Converter<T, String> for JsonConverter {
    fn convert(&self, value: &T) -> Result<String, BoxError> {
        Ok(serde_json::to_string_pretty(value)? + "\n")
    }
}

/// Reads a serde type from YAML.
#[derive(Clone, Copy, Debug, Default)]
pub struct YamlConverter;

impl<T: DeserializeOwned> Converter<str, T> for YamlConverter {
    fn convert(&self, text: &str) -> Result<T, BoxError> {
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        Ok(serde_saphyr::from_str_with_options(text, options)?)
    }
}
