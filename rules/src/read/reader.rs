//! Fills a spec from the tree of one rule, by the kind's table, and gathers the warnings.

use rulecast_base::text::same_name;

use super::{
    Diagnostic, Finding, MAX_WARNINGS, Within, about_rule, dialect,
    entries::{Entries, Fault, Unknown},
    gateway::{self, Interval},
    mistakes,
    node::{Node, Value},
    scalar,
    strict::Refusal,
};
use crate::{
    rule::{
        Kind, PathItem, Rule, Spec,
        api_group::{API_NAME, NESTED},
        names,
    },
    table::{
        Cell, Content, Described, Effect, Field, Record, Type, UnusedText, contents, nested_in,
    },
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

    #[inline(always)]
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
        let takes_patterns = !S::KIND.is_gateway() && !rule.is_default_breaker();
        let mistaken = || {
            let pattern =
                takes_patterns.then(|| names::mistaken_pattern(resource, regex)).flatten();
            Some(("resource", pattern.or_else(|| names::misspelt_method(resource))?))
        };
        if let Some((field, finding)) = rule.refusal_by_java().or_else(mistaken) {
            self.warn(|| entries.fault(field, finding));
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
        let outcome = entries.gather(node, None, S::row_of).and_then(|()| {
            entries.check_dialect(S::KIND)?;
            let interval = if S::KIND == Kind::GwFlow { Interval::take(entries)? } else { None };
            S::try_each_row(
                #[inline(always)]
                |row| self.fill(spec, entries, row, &S::FIELDS[row]),
            )
            .map_err(|fault| entries.other_kind(S::KIND).unwrap_or(fault))?;
            if S::KIND == Kind::GwFlow {
                let converted =
                    interval.map(|interval| interval.give(spec, entries)).transpose()?;
                for warning in
                    converted.flatten().into_iter().chain(gateway::check_for_flow(entries)?)
                {
                    self.warn(|| warning);
                }
            }
            S::try_each_row::<Box<Fault>>(
                #[inline(always)]
                |row| {
                    self.warn_if_idle(spec, entries, row, &S::FIELDS[row]);
                    Ok(())
                },
            )?;
            if !entries.unknown.is_empty() {
                self.keep_unknown(spec, entries);
            }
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

    #[inline(always)]
    fn fill<R: Record + ?Sized>(
        &mut self,
        record: &mut R,
        entries: &Entries<'_>,
        row: usize,
        field: &'static Field,
    ) -> Result<(), Box<Fault>> {
        let is_given = match entries.known[row] {
            Some(node) => self.set(record.cell_mut(row), field, node)?,
            None => false,
        };
        if !is_given && field.is_always_required() { Err(entries.missing(field)) } else { Ok(()) }
    }

    #[inline(always)]
    fn warn_if_idle(
        &mut self,
        record: &dyn Record,
        entries: &Entries<'_>,
        row: usize,
        field: &Field,
    ) {
        if let Some(node) = entries.known[row]
            && !matches!(field.effect, Effect::When([]))
            && !field.is_default(record.cell(row).get())
            && let Some(finding) = idleness(record, entries, field, record.cell(row).get())
        {
            self.warn(|| Fault::new(node.at, Some(field.name), finding));
        }
    }

    /// Sets one field, and tells whether the document gave it a value: a blank gives none.
    #[inline(always)]
    fn set(
        &mut self,
        cell: &mut dyn Cell,
        field: &'static Field,
        node: &Node<'_>,
    ) -> Result<bool, Box<Fault>> {
        let fault = |finding| Fault::new(node.at, Some(field.name), finding);
        let mut spelt = String::new();
        match (field.holds, scalar::parse(field, &node.value, &mut spelt)) {
            (Type::Name, Some(_)) if node.value.is_blank() => return Ok(false),
            (Type::Name, Some(Content::Text(name))) if field.is_default(Content::Text(name)) => {}
            (Type::Name, Some(Content::Text(name))) => {
                if names::has_strays(name) {
                    self.warn(|| fault(Finding::StrayCharacter));
                } else if names::has_full_width(name) {
                    self.warn(|| fault(Finding::FullWidth));
                }
                cell.set(Content::Text(name));
            }
            (_, Some(content)) => cell.set(content),
            (Type::List { .. }, None) if let Value::List(items) = &node.value => {
                self.nest(cell, field.name, items)?;
            }
            (Type::List { .. } | Type::Object { .. }, None) => {
                self.nest(cell, field.name, std::slice::from_ref(node))?;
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
        cell: &mut dyn Cell,
        field: &'static str,
        objects: &[Node<'_>],
    ) -> Result<(), Box<Fault>> {
        for (index, object) in objects.iter().enumerate() {
            let Some(inner) = cell.add_nested() else { break };
            let mut entries = Entries::new(inner.field_table(), object.at);
            entries.gather(object, Some(field), |_| None)?;
            let (within, earlier) = (Some(Within { field, index }), self.faults.len());
            let rows = || entries.table.iter().enumerate();
            rows()
                .try_for_each(|(row, field)| self.fill(inner, &entries, row, field))
                .map_err(|fault| Box::new(Fault { within, ..*fault }))?;
            rows().for_each(|(row, field)| self.warn_if_idle(inner, &entries, row, field));
            self.keep_unknown(inner, &entries);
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
        // An API group warns of a nested one itself.
        let is_nested_group = |name| name == NESTED && entries.table == PathItem::FIELDS;
        for &Unknown { name, node, .. } in entries.notes().filter(|one| !is_nested_group(one.name))
        {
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
    fn place<'n>(&self, rule: &'n Node<'n>, fault: Fault) -> Diagnostic {
        if matches!(fault.finding, Finding::ExpectedList { .. }) {
            return Diagnostic::new(fault.finding).at(self.text, fault.at);
        }
        let mut resource = String::new();
        let own = |object: &'n Node<'n>, wanted| match &object.value {
            Value::Object(fields) => {
                fields.iter().find(|(name, _)| same_name(name, wanted)).map(|(_, node)| node)
            }
            _ => None,
        };
        let wrapped = || own(own(rule, "rule")?, "resource");
        if let Some(node) = own(rule, "resource").or_else(wrapped).or_else(|| own(rule, API_NAME)) {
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
fn idleness(
    record: &dyn Record,
    entries: &Entries<'_>,
    field: &Field,
    content: Content<'_>,
) -> Option<Finding> {
    let Effect::When(clauses) = field.effect else { return Some(Finding::NoEffectInKind) };
    if let Some(unmet) = clauses.iter().find(|clause| !clause.holds(record)) {
        let (other, code) = unmet.subject(record)?;
        if matches!(other.holds, Type::Flag) {
            // The Dashboard writes an idle `clusterConfig` beside each `clusterMode: false`.
            // A short write leaves that flag out, but then the object has no id or number either.
            let row = entries.table.iter().position(|field| field.name == other.name)?;
            let is_meant = nested_in(record).flat_map(contents).any(|(inner, cell)| {
                matches!(field.holds, Type::Object { fields } if fields.contains(inner))
                    && !matches!(inner.holds, Type::Flag)
                    && !inner.is_default(cell.get())
            });
            return (is_meant && entries.known[row].is_none())
                .then_some(Finding::NoEffectWithout { flag: other.name });
        }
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
