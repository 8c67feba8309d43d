//! Parts of a document that stand for other parts: YAML's aliases and fastjson's references.

use memchr::memmem;

use super::{
    Diagnostic, Finding, MAX_DEPTH, TOO_DEEP,
    node::{Node, Value},
};

/// What a node weighs besides its text.
const NODE_WEIGHT: usize = 32;
const MIN_ALLOWANCE: usize = 4 << 20;
const MAX_ALLOWANCE: usize = 64 << 20;

/// How much more a document's aliases or references may expand to.
pub(super) struct CopyAllowance(usize);

impl CopyAllowance {
    pub fn for_text(text: &str) -> Self {
        Self((text.len() * 32).clamp(MIN_ALLOWANCE, MAX_ALLOWANCE))
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Finding> {
        self.0 = self.0.saturating_sub(NODE_WEIGHT + bytes);
        if self.0 > 0 { Ok(()) } else { Err(Finding::AliasesTooLarge) }
    }

    /// Pays for a copy of `node`, and checks how deep it would reach.
    pub fn charge(&mut self, node: &Node<'_>, depth: usize) -> Result<(), Finding> {
        self.spend(node.value.text().map_or(0, str::len))?;
        match &node.value {
            Value::List(_) | Value::Object(_) if depth >= MAX_DEPTH => Err(TOO_DEEP),
            Value::List(items) => items.iter().try_for_each(|item| self.charge(item, depth + 1)),
            Value::Object(fields) => {
                self.0 = self.0.saturating_sub(fields.iter().map(|(name, _)| name.len()).sum());
                fields.iter().try_for_each(|(_, value)| self.charge(value, depth + 1))
            }
            _ => Ok(()),
        }
    }
}

/// Hands on each rule of `text` with its references replaced by what they refer to.
///
/// fastjson writes an object that it has already written as `{"$ref": "$[0].clusterConfig"}`. A
/// reference that leads nowhere, or to too much, stays as it is.
pub(super) fn resolving_references<'a>(
    text: &'a str,
    each: &mut dyn FnMut(&Node<'_>) -> Result<(), Diagnostic>,
) -> impl FnMut(&Node<'a>) -> Result<(), Diagnostic> {
    let mut references = memmem::find(text.as_bytes(), b"\"$ref\"")
        .map(|_| References { rules: Vec::new(), allowance: CopyAllowance::for_text(text) });
    move |rule| {
        let Some(references) = &mut references else { return each(rule) };
        references.rules.push(rule.clone());
        let mut resolved = rule.clone();
        references.resolve(&mut resolved, 1);
        each(&resolved)
    }
}

struct References<'a> {
    /// The rules so far, as they were written.
    rules: Vec<Node<'a>>,
    allowance: CopyAllowance,
}

impl<'a> References<'a> {
    fn resolve(&mut self, node: &mut Node<'a>, depth: usize) {
        if let Value::Object(fields) = &node.value
            && let [(name, path)] = fields.as_slice()
            && name == "$ref"
            && let Some(target) = path.value.text().and_then(|path| self.copy_of(path, depth))
        {
            node.value = target;
        }
        match &mut node.value {
            Value::List(items) => items.iter_mut().for_each(|item| self.resolve(item, depth + 1)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(_, value)| self.resolve(value, depth + 1));
            }
            _ => {}
        }
    }

    /// Follows a path such as `$[0].rule.paramFlowItemList[1]`, or `$.rule` in a lone rule.
    fn copy_of(&mut self, path: &str, depth: usize) -> Option<Value<'a>> {
        let index = |step: &str| step.strip_suffix(']')?.parse::<usize>().ok();
        let mut steps = path.strip_prefix('$')?.split(['.', '[']).skip(1);
        let rule = if path.starts_with("$[") { index(steps.next()?)? } else { 0 };
        let mut node = self.rules.get(rule)?;
        for step in steps {
            node = match &node.value {
                Value::List(items) => items.get(index(step)?)?,
                Value::Object(fields) => {
                    self.allowance.spend(fields.len()).ok()?;
                    &fields.iter().find(|(name, _)| name == step)?.1
                }
                _ => return None,
            };
        }
        self.allowance.charge(node, depth).ok()?;
        Some(node.value.clone())
    }
}
