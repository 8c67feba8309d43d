//! Fills a spec from the tree of one rule, by the kind's table, and gathers the warnings.

use rulecast_base::text::{excerpt, same_name};

use super::{
    Diagnostic, Finding, MAX_WARNINGS, Within, about_rule, dialect,
    entries::{Entries, Fault, Unknown},
    mistakes,
    node::{Node, Value},
    scalar,
    strict::Refusal,
};
use crate::{
    rule::{Rule, Spec, java_syntax, names},
    table::{Content, Effect, Field, Record, Type, UnusedText},
};

/// Keys that tell fastjson how to read an object. Written back, they could make it fail.
const FASTJSON_DIRECTIVES: [&str; 2] = ["@type", "$ref"];

/// What lasts from one rule of a document to the next.
pub(super) struct Reader<'t> {
    text: &'t str,
    rules_read: usize,
    warnings: Vec<Diagnostic>,
    warnings_left_out: usize,
    /// The warnings about the rule that is being read.
    faults: Vec<Fault>,
    saw_wrapper: bool,
    unused: UnusedText,
}

impl<'t> Reader<'t> {
    pub fn new(text: &'t str) -> Self {
        Self {
            text,
            rules_read: 0,
            warnings: Vec::new(),
            warnings_left_out: 0,
            faults: Vec::new(),
            saw_wrapper: false,
            unused: UnusedText::default(),
        }
    }

    pub fn rule<S: Spec>(&mut self, node: &Node<'_>, defaults: &S) -> Result<Rule<S>, Diagnostic> {
        let mut entries = Entries::new(S::FIELDS, node.at);
        let mut spec = defaults.clone();
        self.read(node, &mut entries, &mut spec)?;
        let mut warn = |field, finding| self.warn(|| entries.fault(field, finding));
        spec.review(&mut warn);
        let mut rule = Rule::new(spec)
            .map_err(|error| self.place(node, *entries.fault(error.field, *error.finding)))?;
        rule.id = entries.id;
        let (resource, regex) = (rule.role().resource, rule.role().regex);
        let not_java = regex.then(|| java_syntax::refusal(resource)).flatten();
        if let Some(finding) = not_java.or_else(|| names::mistaken_pattern(resource, regex)) {
            self.warn(|| entries.fault("resource", finding));
        }
        if !self.faults.is_empty() {
            for fault in std::mem::take(&mut self.faults) {
                self.warnings.push(self.place(node, fault));
            }
        }
        Ok(rule)
    }

    /// Reads a rule's fields without checking their values or compiling its pattern.
    pub fn unchecked<S: Spec>(&mut self, node: &Node<'_>, defaults: &S) -> Result<S, Diagnostic> {
        let mut spec = defaults.clone();
        self.read(node, &mut Entries::new(S::FIELDS, node.at), &mut spec)?;
        Ok(spec)
    }

    fn read<'r, S: Spec>(
        &mut self,
        node: &'r Node<'r>,
        entries: &mut Entries<'r>,
        spec: &mut S,
    ) -> Result<(), Diagnostic> {
        self.rules_read += 1;
        let outcome = entries.gather(node, None).and_then(|()| {
            entries.check_dialect(S::KIND)?;
            self.fill(spec, entries)
                .map_err(|fault| entries.other_kind(S::KIND).unwrap_or(fault))?;
            if entries.known.iter().all(Option::is_none) {
                let fields = S::FIELDS.iter().map(|field| field.name).collect();
                return Err(Fault::new(node.at, None, Finding::RequiredOneOf { fields }));
            }
            Ok(())
        });
        if let Some(at) = entries.wrapper_at
            && !std::mem::replace(&mut self.saw_wrapper, true)
        {
            self.warn(|| Fault::new(at, Some("rule"), Finding::Unwrapped));
        }
        outcome.map_err(|fault| self.place(node, *fault))
    }

    fn fill(&mut self, record: &mut dyn Record, entries: &Entries<'_>) -> Result<(), Box<Fault>> {
        for (row, (field, node)) in entries.table.iter().zip(&entries.known).enumerate() {
            let is_given = match node {
                Some(node) => self.set(record, row, field, node)?,
                None => false,
            };
            if !is_given && field.is_always_required() {
                let misspelt = entries.notes().find(|entry| mistakes::resembles(entry.name, field));
                let misspelt = misspelt.map(|entry| excerpt(entry.name).into());
                let finding = Finding::Required { purpose: field.purpose, misspelt };
                return Err(entries.fault(field.name, finding));
            }
        }
        for (row, (field, node)) in entries.table.iter().zip(&entries.known).enumerate() {
            if let Some(node) = node
                && !matches!(field.effect, Effect::When([]))
                && let Some(finding) = idleness(record, field, record.cell(row).get())
            {
                self.warn(|| Fault::new(node.at, Some(field.name), finding));
            }
        }
        if !entries.unknown.is_empty() {
            self.keep_unknown(record, entries);
        }
        Ok(())
    }

    /// Sets one field, and tells whether the document gave it a value: a blank gives none.
    #[inline]
    fn set(
        &mut self,
        record: &mut dyn Record,
        row: usize,
        field: &'static Field,
        node: &Node<'_>,
    ) -> Result<bool, Box<Fault>> {
        let fault = |finding| Fault::new(node.at, Some(field.name), finding);
        let mut spelt = String::new();
        match (field.holds, scalar::parse(field, &node.value, &mut spelt)) {
            (Type::Name, Some(_)) if node.value.is_blank() => return Ok(false),
            (Type::Name, Some(Content::Text(name))) => {
                if names::has_strays(name) {
                    self.warn(|| fault(Finding::StrayCharacter));
                }
                record.cell_mut(row).set(Content::Text(name));
            }
            (_, Some(content)) => record.cell_mut(row).set(content),
            (Type::List { .. }, None) if let Value::List(items) = &node.value => {
                self.nest(record, row, items)?;
            }
            (Type::List { .. } | Type::Object { .. }, None) => {
                self.nest(record, row, std::slice::from_ref(node))?;
            }
            (_, None) if node.value.is_blank() => return Ok(false),
            (_, None)
                if field.takes_any_code
                    && scalar::integer(&node.value).is_some()
                    && let Content::Integer(default) = field.default
                    && let Some(read_as) = field.code(default) =>
            {
                let found = node.value.to_string();
                self.warn(|| fault(Finding::CodeReadAsDefault { read_as, found }));
            }
            (_, None) => return Err(fault(scalar::mismatch(field, &node.value))),
        }
        Ok(true)
    }

    fn nest(
        &mut self,
        record: &mut dyn Record,
        row: usize,
        objects: &[Node<'_>],
    ) -> Result<(), Box<Fault>> {
        let field = record.field_table()[row].name;
        for (index, object) in objects.iter().enumerate() {
            let Some(inner) = record.cell_mut(row).add_nested() else { break };
            let mut entries = Entries::new(inner.field_table(), object.at);
            entries.gather(object, Some(field))?;
            let (within, earlier) = (Some(Within { field, index }), self.faults.len());
            self.fill(inner, &entries).map_err(|fault| Box::new(Fault { within, ..*fault }))?;
            self.faults[earlier..].iter_mut().for_each(|fault| fault.within = within);
        }
        Ok(())
    }

    fn keep_unknown(&mut self, record: &mut dyn Record, entries: &Entries<'_>) {
        for entry in &entries.unknown {
            if !FASTJSON_DIRECTIVES.contains(&entry.name) {
                self.unused.push(entry.name, &entry.node.value, entry.is_bookkeeping);
            }
        }
        *record.unused_mut() = self.unused.take();
        for &Unknown { name, node, .. } in entries.notes() {
            let Some(field) = dialect::field_of_any_kind(name) else {
                self.warn(|| {
                    Fault::new(node.at, None, mistakes::unknown(entries.table, name, &node.value))
                });
                continue;
            };
            // Java writes some fields of other kinds, at their defaults.
            if scalar::parse(field, &node.value, &mut String::new()) != Some(field.default) {
                self.warn(|| Fault::new(node.at, Some(field.name), Finding::NoEffectInKind));
            }
        }
    }

    fn has_room_for_warning(&mut self) -> bool {
        let has_room = self.warnings.len() + self.faults.len() < MAX_WARNINGS;
        self.warnings_left_out += usize::from(!has_room);
        has_room
    }

    #[cold]
    fn warn(&mut self, fault: impl FnOnce() -> Box<Fault>) {
        if self.has_room_for_warning() {
            self.faults.push(*fault());
        }
    }

    /// Warns of a rule that was read earlier.
    pub fn warn_of_rule(&mut self, warning: impl FnOnce() -> Diagnostic) {
        if self.has_room_for_warning() {
            self.warnings.push(warning());
        }
    }

    /// Places a write's refusal of the rule that was read last.
    pub fn refuse(&self, rule: &Node<'_>, refusal: Refusal) -> Diagnostic {
        let Refusal { name, field, finding } = refusal;
        let at = rule.find(&|other| same_name(other, &name)).unwrap_or(rule).at;
        self.place(rule, Fault { at, field, within: None, finding })
    }

    #[cold]
    fn place(&self, rule: &Node<'_>, fault: Fault) -> Diagnostic {
        if matches!(fault.finding, Finding::ExpectedList { .. }) {
            return Diagnostic::new(fault.finding).at(self.text, fault.at);
        }
        let mut resource = String::new();
        if let Some(node) = rule.find(&|name| same_name(name, "resource")) {
            scalar::spell(&node.value, &mut resource);
        }
        let mut diagnostic = about_rule(fault.finding, self.rules_read, &resource);
        (diagnostic.field, diagnostic.within) = (fault.field, fault.within.map(Box::new));
        diagnostic.at(self.text, fault.at)
    }

    pub fn into_warnings(mut self) -> Vec<Diagnostic> {
        self.warnings.sort_by_key(|warning| warning.rule);
        if self.warnings_left_out > 0 {
            let count = self.warnings_left_out;
            self.warnings.push(Diagnostic::new(Finding::MoreWarnings { count }));
        }
        self.warnings
    }
}

/// Why a field that is not at its default makes no difference to its rule.
fn idleness(record: &dyn Record, field: &Field, content: Content<'_>) -> Option<Finding> {
    if field.is_default(content) {
        return None;
    }
    let Effect::When(clauses) = field.effect else { return Some(Finding::NoEffectInKind) };
    if let Some(unmet) = clauses.iter().find(|clause| !clause.holds(record)) {
        // A flag has no codes, and so the Dashboard's idle `clusterConfig` earns no warning.
        let (other, code) = unmet.subject(record)?;
        let is = other.code(code)?;
        let offered = unmet.codes.iter().filter(|code| !other.idle_codes.contains(code));
        let needs = offered.filter_map(|&code| other.code(code)).collect();
        return Some(Finding::NoEffectWhen { field: other.name, is, needs });
    }
    match content {
        Content::Integer(code) if field.idle_codes.contains(&code) => {
            Some(Finding::NoEffectAs { is: field.code(code)? })
        }
        _ => None,
    }
}
