//! The layers that an app inherits, as they concern that app.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures_util::future::join_all;
use rulecast_base::Message;
use rulecast_rules::rule::{AnyRule, Kind, Rules};
use serde::Serialize;

use super::{FleetStatus, KindStatus, ProblemType};
use crate::{Control, ControlError, Instance, InstanceKind, SwitchesStatus};

/// How many layers are believed of what the instances' records say.
const MOST_LAYERS: usize = 16;

/// A layer that an app inherits.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct LayerStatus {
    /// The app whose layer it is.
    pub layer: Arc<str>,
    /// Why nothing else is known of it.
    pub unreadable: Option<Message>,
    /// Each kind's keys.
    pub kinds: Vec<KindStatus>,
    /// Its stable rules. Every rule that no layer lists is the inheriting app's own.
    pub rules: Vec<InheritedRule>,
    /// Its switches. Their counts are those of every app that inherits it.
    pub switches: Option<SwitchesStatus>,
    /// What each of the inheriting app's instances says of it, by the id that it has in that app.
    pub instances: BTreeMap<String, BTreeMap<Kind, InstanceKind>>,
}

/// A rule of an inherited layer.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct InheritedRule {
    /// Its kind.
    pub kind: Kind,
    /// The rule.
    #[cfg_attr(feature = "ts", ts(type = "Rule"))]
    pub rule: AnyRule,
    /// The layer whose rule of the same role runs in its place.
    pub replaced_by: Option<String>,
}

impl Control {
    /// The layers that this app is said to inherit or that `instances` do, the highest first.
    pub(crate) fn inherited(&self, instances: &[Instance]) -> Vec<Self> {
        let reported = instances.iter().flat_map(|instance| instance.inherits.iter().rev());
        let mut layers = Vec::<Self>::new();
        for app in self.inherits.iter().chain(reported) {
            if layers.len() < MOST_LAYERS
                && layers.iter().all(|known| known.layout.app() != app)
                && let Ok(layout) = self.layout.inherited(app)
            {
                layers.push(Self { layout, inherits: Vec::new(), ..self.clone() });
            }
        }
        layers
    }

    /// Adds the inherited layers to `status`, and those of their problems that concern this app.
    /// `above` are the app's own stable rules, which know their layer. The layers' are added to them.
    pub(super) async fn add_inherited(
        &self,
        status: &mut FleetStatus,
        above: &mut Vec<Rules>,
    ) -> Result<(), ControlError> {
        let layers = self.inherited(&status.instances);
        let read = join_all(layers.iter().map(Self::own_status)).await;
        let prefix = format!("{}/", self.layout.app());
        for (control, read) in layers.iter().zip(read) {
            let mut layer = LayerStatus {
                layer: control.layout.app().into(),
                unreadable: None,
                kinds: Vec::new(),
                rules: Vec::new(),
                switches: None,
                instances: BTreeMap::new(),
            };
            match read {
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => layer.unreadable = Some(error.message()),
                Ok((mut its, documents)) => {
                    layer.rules = inherited_rules(above, &documents);
                    above.extend(documents);
                    let own = its.instances.into_iter().filter_map(|instance| {
                        Some((instance.identity.id.strip_prefix(&prefix)?.into(), instance.kinds))
                    });
                    its.switches.local.retain(|local| local.instance.starts_with(&prefix));
                    (layer.kinds, layer.instances) = (its.kinds, own.collect());
                    layer.switches = Some(its.switches);
                    its.problems.retain(|problem| problem.problem != ProblemType::NoPresence);
                    for mut problem in its.problems {
                        let is_general = problem.instances.is_empty();
                        problem.instances.retain(|id| id.starts_with(&prefix));
                        problem.layer = Some(layer.layer.clone());
                        status.problems.extend(
                            (is_general || !problem.instances.is_empty()).then_some(problem),
                        );
                    }
                }
            }
            status.inherited.push(layer);
        }
        Ok(())
    }
}

/// The rules of `documents`, each with the first layer `above` that has its role.
fn inherited_rules(above: &[Rules], documents: &[Rules]) -> Vec<InheritedRule> {
    let above: Vec<_> = above.iter().flat_map(Rules::iter).collect();
    let owners: HashMap<_, _> =
        above.iter().rev().map(|rule| ((rule.kind(), rule.role()), rule.layer())).collect();
    let inherit = |rule: AnyRule| {
        let replaced_by =
            owners.get(&(rule.kind(), rule.role())).copied().flatten().map(Into::into);
        InheritedRule { kind: rule.kind(), replaced_by, rule }
    };
    documents.iter().flat_map(Rules::iter).map(inherit).collect()
}
