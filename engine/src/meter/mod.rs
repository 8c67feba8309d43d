//! Metering for a rollout: how the calls end that each changed rule covers, and those of every
//! other resource. A route is compiled with its counters, so a call looks nothing up.

mod counter;
mod taps;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use rulecast_base::Tally;
use rulecast_rules::{
    rule::{ANY_RESOURCE, AnyRule, Kind},
    subject::Subject,
};

use self::counter::Counter;
pub(crate) use self::taps::{Sample, Taps};
use crate::{
    http::{GroupIndex, Path},
    rules::{Coverage, PatternIndex},
    stopwatch::Lot,
};

/// How many resources are metered one by one, and how long their names may be.
const MOST_RESOURCES: usize = 1000;
const LONGEST_NAME: usize = 200;
/// The name under which the rest are metered together.
const THE_REST: &str = "(the rest)";

/// The calls since a meter was last read. What had none is left out.
#[derive(Debug, Default)]
pub struct Reading {
    /// By the name of a changed rule's [`Subject`].
    pub rules: Vec<(Arc<str>, Tally)>,
    /// By resource, for those that are not a subject as a whole.
    pub resources: Vec<(Arc<str>, Tally)>,
}

/// The counters of one rollout.
pub(crate) struct Meter {
    pub kind: Kind,
    subjects: Vec<Arc<Metered>>,
    /// The places in `subjects` of those on each name or pattern.
    by_resource: HashMap<(Arc<str>, bool), Vec<usize>>,
    /// The place of one subject of each pattern, in the order in which `index` knows them.
    patterns: Vec<usize>,
    index: PatternIndex,
    /// In a rollout of API groups, the group of each subject.
    groups: GroupIndex,
    resources: Mutex<BTreeMap<Arc<str>, Arc<Counter>>>,
}

struct Metered {
    subject: Subject,
    name: Arc<str>,
    /// Made when a route first needs it, since most rules of a large change see no call.
    counter: OnceLock<Arc<Counter>>,
}

impl Metered {
    fn counter(&self) -> &Arc<Counter> {
        self.counter.get_or_init(Arc::default)
    }

    fn is_all_of(&self, resource: &str) -> bool {
        *self.name == *resource && !self.subject.rule.is_pattern()
    }
}

impl Meter {
    pub fn new(kind: Kind, subjects: Vec<Subject>) -> Self {
        let (mut by_resource, mut patterns) = (HashMap::<_, Vec<_>>::default(), Vec::new());
        for (place, Subject { rule, .. }) in subjects.iter().enumerate() {
            let places =
                by_resource.entry((rule.resource().into(), rule.is_pattern())).or_default();
            patterns.extend((rule.is_pattern() && places.is_empty()).then_some(place));
            places.push(place);
        }
        let index =
            PatternIndex::new(patterns.iter().map(|&place| subjects[place].rule.resource()));
        let groups = subjects.iter().filter_map(|subject| match &subject.rule {
            AnyRule::GwApiGroup(group) => Some(group.clone()),
            _ => None,
        });
        let groups = GroupIndex::new(groups.collect());
        let metered = |subject: Subject| {
            Arc::new(Metered {
                name: subject.name.as_str().into(),
                subject,
                counter: OnceLock::new(),
            })
        };
        let subjects = subjects.into_iter().map(metered).collect();
        Self { kind, subjects, by_resource, patterns, index, groups, resources: Mutex::default() }
    }

    pub fn read(&self) -> Reading {
        let read =
            |name: &Arc<str>, counter: &Counter| counter.read().map(|tally| (name.clone(), tally));
        let resources = self.resources.lock().clone();
        Reading {
            rules: self
                .subjects
                .iter()
                .filter_map(|one| read(&one.name, one.counter.get()?))
                .collect(),
            resources: resources.iter().filter_map(|(name, counter)| read(name, counter)).collect(),
        }
    }

    /// Adds calls that are known only by their resource, or with `None` as all the inbound ones.
    /// A subject that is a small part of a resource's calls gets none, as they could hide its harm.
    pub fn add(&self, resource: Option<&str>, tally: &Tally) {
        let name: Arc<str> = resource.unwrap_or_default().into();
        let subjects = match resource {
            None if self.kind != Kind::System => return,
            _ => self.subjects_on(&Coverage::Name(name.clone()), resource.is_none()),
        };
        if resource.is_some() && !subjects.iter().any(|one| one.is_all_of(&name)) {
            self.counter_of(&name).add(tally);
        }
        let is_narrow = |subject: &Subject| subject.is_about_callers() || subject.value.is_some();
        subjects
            .iter()
            .filter(|one| !is_narrow(&one.subject))
            .for_each(|one| one.counter().add(tally));
    }

    /// The changed rules that cover a name.
    pub fn rules_on(&self, name: &str) -> impl Iterator<Item = &AnyRule> {
        let subjects = self.subjects_on(&Coverage::Name(name.into()), false);
        subjects.into_iter().map(|one| &one.subject.rule)
    }

    /// The counters of API groups that take a request. They go by its path and not by a route, since
    /// the instances that lack a group must count its requests too.
    pub fn samples_of(&self, path: &Path<'_>, lot: Lot) -> Vec<Sample> {
        let counters = self.groups.matching(path).map(|(place, _)| self.subjects[place].counter());
        counters.filter_map(|counter| Sample::take(counter, lot)).collect()
    }

    /// The subjects whose rules apply to a resource.
    fn subjects_on(&self, coverage: &Coverage, inbound: bool) -> Vec<&Arc<Metered>> {
        let rule = |&place: &usize| &self.subjects[place].subject.rule;
        let mut texts: Vec<(&str, bool)> = match coverage {
            _ if self.kind == Kind::GwApiGroup => Vec::new(),
            _ if self.kind == Kind::System => {
                return self.subjects.iter().filter(|_| inbound).collect();
            }
            Coverage::Name(name) => {
                let candidates =
                    self.index.candidates(name).into_iter().map(|at| rule(&self.patterns[at]));
                let matching = candidates.filter(|rule| rule.covers(name));
                matching.map(|rule| (rule.resource(), true)).chain([(&**name, false)]).collect()
            }
            Coverage::Patterns(texts) => texts.iter().map(|text| (&**text, true)).collect(),
            Coverage::EveryPattern => {
                self.patterns.iter().map(|at| (rule(at).resource(), true)).collect()
            }
        };
        if self.kind == Kind::Degrade && !texts.contains(&(ANY_RESOURCE, false)) {
            texts.push((ANY_RESOURCE, false));
        }
        let places = texts
            .into_iter()
            .filter_map(|(text, is_pattern)| self.by_resource.get(&(text.into(), is_pattern)));
        places.flatten().map(|&place| &self.subjects[place]).collect()
    }

    fn counter_of(&self, resource: &Arc<str>) -> Arc<Counter> {
        let mut resources = self.resources.lock();
        let has_room = resources.len() < MOST_RESOURCES && resource.len() <= LONGEST_NAME;
        let is_apart = has_room || resources.contains_key(resource);
        resources
            .entry(if is_apart { resource.clone() } else { THE_REST.into() })
            .or_default()
            .clone()
    }
}
