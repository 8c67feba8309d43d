//! What every write of new rules checks first, and the text that it then stores.

use std::{collections::HashSet, time::Duration};

use rulecast_base::{Message, text::decode};
use rulecast_core::{Naming, absence, store::StoreError, unless_forbidden};
use rulecast_rules::{
    diff::RuleChange,
    read::has_comments,
    rule::{Kind, Rules},
};
use tokio::time::timeout;

use crate::{
    Control, ControlError, Note, Place, document::View, enforced::Enforced, fleet::Fleet,
    status::missing_groups,
};

/// What a document leaves free of the store's limit, for the rollout that may come to hold it.
const ROLLOUT_ROOM: usize = 16 << 10;
/// Nobody reads a longer document by eye, and its defaults would be most of its size.
const MAX_RULES_IN_FULL: usize = 10_000;
const RULES_NAMED: usize = 10;
/// The fleet may be listed in another store, whose outage must not hold up a write for a note.
const LISTING_TIME: Duration = Duration::from_secs(1);

impl Control {
    /// The text to store: every field, or for a document that is long or would not fit, only those
    /// that are not defaults.
    ///
    /// A rollout holds its candidate as a JSON string, and the text must fit there too, unless it
    /// only brings back rules that were `stored_before`.
    pub(crate) fn text_for(
        &self,
        rules: &Rules,
        stored_before: bool,
    ) -> Result<String, StoreError> {
        let key = self.layout.key(rules.kind());
        let check = |text: &str, in_a_rollout: bool| {
            if in_a_rollout {
                let spare = growth_as_a_string(text) + ROLLOUT_ROOM;
                self.store.check(&key.rollout(), text.as_bytes(), spare)?;
            }
            self.store.check(key, text.as_bytes(), 0)
        };
        let fitting = |text: String, in_a_rollout: bool| match check(&text, in_a_rollout) {
            // A tree can be planned against a store that is only read.
            Ok(()) | Err(StoreError::Lacks(_)) => Ok(text),
            Err(error) => Err(error),
        };
        let full = (rules.len() <= MAX_RULES_IN_FULL).then(|| fitting(rules.to_json(), true));
        full.filter(Result::is_ok).unwrap_or_else(|| fitting(rules.to_short_json(), !stored_before))
    }

    /// Refuses a key that is another app's: the flow key of `x-param` is the param-flow key of `x`.
    pub(crate) async fn require_own_key(
        &self,
        view: &View,
        enforced: &Enforced,
    ) -> Result<(), ControlError> {
        if view.rules().is_some_and(|rules| !rules.is_empty()) {
            return Ok(());
        }
        let refuse = |kind| Err(ControlError::ForeignKey { key: view.key().clone(), kind });
        for (rival, kind) in Naming::default().claimants(view.key(), None) {
            let is_rival = kind != view.kind() && rival.app() != self.layout.app();
            if is_rival && !unless_forbidden(self.store.records(rival.fleet()).await)?.is_empty() {
                return refuse(kind);
            }
        }
        let Some(stable) = &view.stable else { return Ok(()) };
        let owner = self.index_if_any(view).await?.history.owner;
        let recorded = owner.and_then(|owner| owner.kind.parse().ok());
        // Where the key used to hold this kind, another's rules were pasted into it by mistake.
        let held = Kind::ALL.into_iter().filter(|_| enforced.rules.is_none()).find(|&other| {
            Rules::read(other, &stable.value.bytes).is_ok_and(|parsed| !parsed.value.is_empty())
        });
        recorded.filter(|&kind| kind != view.kind()).or(held).map_or(Ok(()), refuse)
    }

    /// What an operator should know before `rules` take the place of those in force.
    pub(crate) async fn cautions(
        &self,
        view: &View,
        enforced: &Enforced,
        rules: &Rules,
        changes: &[RuleChange],
        fleet: &Fleet,
    ) -> Vec<Message> {
        let mut notes = warnings(view, enforced, rules);
        notes.extend(self.if_new(view, enforced).await.into_iter().flatten());
        notes.extend(self.effects_beyond(enforced, rules, changes, Some(fleet)).await);
        notes
    }

    /// Those of the [cautions](Self::cautions) that concern other documents.
    pub(crate) async fn effects_beyond(
        &self,
        enforced: &Enforced,
        rules: &Rules,
        changes: &[RuleChange],
        known: Option<&Fleet>,
    ) -> Vec<Message> {
        let mut notes = self.switches_over(changes).await;
        notes.extend(self.if_groups_are_missing(rules).await.map(Message::from));
        notes.extend(self.inherited_rules_replaced(enforced, changes, known).await);
        notes
    }

    /// A note for each inherited layer that has rules with a role that `changes` are the first to take.
    /// The fleet tells which layers there are, and is listed unless it is `known`.
    pub(crate) async fn inherited_rules_replaced(
        &self,
        enforced: &Enforced,
        changes: &[RuleChange],
        known: Option<&Fleet>,
    ) -> Vec<Message> {
        let may_be_new = changes.iter().filter(|change| match change {
            RuleChange::Changed { fields, .. } => fields.iter().any(|one| one.field != "count"),
            other => matches!(other, RuleChange::Added { .. }),
        });
        let mut notes = Vec::new();
        let Some(kind) = may_be_new.clone().next().map(|change| change.rule().kind()) else {
            return notes;
        };
        let layers = match known {
            Some(fleet) => self.inherited(&fleet.instances),
            None => {
                let fleet = timeout(LISTING_TIME, self.fleet()).await.ok().and_then(Result::ok);
                self.inherited(&fleet.unwrap_or_default().instances)
            }
        };
        if layers.is_empty() {
            return notes;
        }
        let old: Vec<_> = enforced.rules.iter().flat_map(Rules::iter).collect();
        let mut roles: HashSet<_> = may_be_new.map(|one| one.rule().role()).collect();
        old.iter().for_each(|rule| _ = roles.remove(&rule.role()));
        for layer in layers {
            let Ok(view) = layer.view(kind).await else { continue };
            let mut replaced = (view.rules().into_iter().flat_map(Rules::iter))
                .filter(|rule| roles.contains(&rule.role()))
                .map(|rule| format!("{} {}", rule.resource(), rule.outline()));
            let rules: Vec<_> = replaced.by_ref().take(RULES_NAMED).collect();
            let (layer, more) = (layer.layout.app().into(), replaced.count());
            if !rules.is_empty() {
                notes.push(Note::ReplacesInherited { layer, rules, more }.into());
            }
        }
        notes
    }

    /// Gateway rules and their groups are two documents, and a name can go wrong in either.
    async fn if_groups_are_missing(&self, new: &Rules) -> Option<Note> {
        let stored = async |kind| {
            let view = self.view(kind).await.ok()?;
            Some(view.rules().cloned().unwrap_or_else(|| Rules::empty(kind)))
        };
        let names = match new.kind() {
            Kind::GwFlow => missing_groups(new, &stored(Kind::GwApiGroup).await?),
            Kind::GwApiGroup => missing_groups(&stored(Kind::GwFlow).await?, new),
            _ => None,
        };
        Some(Note::LeavesNoGroups { names: names? })
    }

    /// Says so if this app and environment have neither a key nor an instance, as after a misspelling.
    pub(crate) async fn if_new(&self, view: &View, enforced: &Enforced) -> Option<Vec<Message>> {
        (view.stable.is_none() && enforced.version().is_none()).then_some(())?;
        for kind in Kind::ALL {
            self.layout.location(kind).read(&self.store).await.ok()?.is_none().then_some(())?;
        }
        unless_forbidden(self.fleet().await).ok()?.instances.is_empty().then_some(())?;
        let keys = Kind::ALL.map(|kind| self.layout.key(kind).clone());
        let (findings, nearest) =
            tokio::join!(self.store.findings(&keys, None), absence::nearest(&self.store, &keys));
        let app = Place::from(&self.layout).to_string();
        let keys: Vec<_> = nearest.into_iter().map(|(_, near)| near.to_string()).collect();
        let mut notes = vec![Note::CreatesApp { app }.into()];
        notes.extend((!keys.is_empty()).then(|| Note::SimilarKeys { keys }.into()));
        notes.extend(findings.iter().map(Message::of));
        Some(notes)
    }
}

/// How many bytes stored JSON gains as a JSON string: the quotes around it, and its escapes.
fn growth_as_a_string(json: &str) -> usize {
    // Summed as bytes, many are compared at a time.
    let escapes = |part: &[u8]| -> u8 {
        part.iter().map(|&byte| u8::from((byte == b'"') | (byte == b'\\') | (byte == b'\n'))).sum()
    };
    2 + json.as_bytes().chunks(128).map(|part| usize::from(escapes(part))).sum::<usize>()
}

/// Those of the [cautions](Control::cautions) that take no further read.
pub(crate) fn warnings(view: &View, enforced: &Enforced, rules: &Rules) -> Vec<Message> {
    let (kind, mut notes) = (view.kind(), Vec::new());
    if let Some(stable) = &view.stable {
        let invalid = stable.rules().err();
        notes.extend(invalid.map(|error| Note::StoredInvalid { reason: Message::of(error) }));
        let key = stable.key.clone();
        notes.extend(
            (invalid.is_none()
                && decode(&stable.value.bytes).is_ok_and(|text| has_comments(&text)))
            .then_some(Note::LosesComments { key }),
        );
    }
    notes.extend(match (enforced.unrecorded.clone(), enforced.number) {
        (Some((version, instances)), _) => Some(Note::AgainstUnknown { kind, version, instances }),
        (None, number) => number.map(|number| Note::AgainstHistory { number }),
    });
    let had_rules =
        enforced.unrecorded.is_some() || enforced.rules.as_ref().is_some_and(|old| !old.is_empty());
    notes.extend((had_rules && rules.is_empty()).then_some(Note::RemovesEveryRule { kind }));
    notes.into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use rulecast_base::text::json;

    use super::*;

    #[test]
    fn the_size_in_a_rollout_is_exact() {
        let rule = r#"{"resource": "订单 🔥 \"a\" \\ \n \u0001 \u007f", "count": 1}"#;
        let document = format!("[{}]", [rule; 20].join(","));
        let rules = Rules::read(Kind::Flow, document.as_bytes()).unwrap().value;
        for text in [rules.to_json(), rules.to_short_json()] {
            assert_eq!(text.len() + growth_as_a_string(&text), json(&text).len());
        }
    }
}
