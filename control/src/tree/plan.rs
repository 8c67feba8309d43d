//! One plan for a whole tree, made from reads alone.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::PathBuf,
};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use rulecast_base::{Digest, Kind};
use rulecast_core::{Layout, key::Key, store::StoreError, unless_forbidden};
use rulecast_rules::rule::Rules;
use serde::Serialize;

use super::{
    error::{Fault, FileError, TreeError},
    hold::{Hold, Survey},
    read::{Directory, Tree, TreeFile},
};
use crate::{
    Apps, Cause, Control, ControlError, Note, Place, Plan, Receipt, apps::AT_ONCE,
    enforced::Enforced, fleet::Fleet, plan::Action,
};

/// What an apply may do besides writing the files that differ.
#[derive(Clone, Copy, Debug, Default)]
pub struct Permit {
    /// Clear the keys that have no file.
    pub prune: bool,
    /// Write in spite of any [`Hold`].
    pub force: bool,
}

/// What applying a tree would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TreePlan {
    /// One for each file, and one for each key that has rules and no file.
    pub steps: Vec<Step>,
    /// When pruning, the apps that were applied once and have no directory here. They may be
    /// another tree's, so one is pruned only if the scope names it.
    pub absent: Vec<Place>,
    #[serde(skip)]
    pub(super) force: bool,
}

/// What a [`TreePlan`] does with one key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Whose key it is.
    #[serde(flatten)]
    pub place: Place,
    /// Its file, if it has one.
    pub path: Option<PathBuf>,
    /// What is to happen.
    pub intent: Intent,
    /// What stands against that.
    pub hold: Option<Hold>,
    /// The changes.
    #[serde(flatten)]
    pub plan: Plan,
    #[serde(skip)]
    pub(super) control: Control,
    /// Whether the key has no file, and was there before its app's first apply.
    #[serde(skip)]
    pub(super) is_inherited: bool,
}

/// What a [`Step`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Intent {
    /// The key has the file's rules already.
    Unchanged,
    /// The key gets the file's rules.
    Write,
    /// The key has no file, and is cleared.
    Prune,
    /// The key has no file, and keeps its rules.
    Keep,
}

impl TreePlan {
    /// The steps that change a key.
    pub fn writes(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| !step.plan.is_empty())
    }

    /// Fails if a step has a hold, and the plan is not forced.
    pub fn check(&self) -> Result<(), TreeError> {
        match self.steps.iter().filter(|step| step.hold.is_some() && !self.force).count() {
            0 => Ok(()),
            held => Err(TreeError::Held(held)),
        }
    }
}

impl Apps {
    /// Plans to give each key in scope the rules of its file.
    pub async fn plan_apply(&self, tree: &Tree, permit: Permit) -> Result<TreePlan, TreeError> {
        let in_scope = tree.places.iter().filter(|(place, _)| self.scope.covers(place));
        let mut directories: Vec<_> = in_scope.map(|(_, directory)| directory).collect();
        let mut absent = if permit.prune { self.absent_from(tree).await? } else { Vec::new() };
        let named = absent.extract_if(.., |_| self.scope.app.is_some());
        let named: Vec<_> = named
            .map(|layout| Directory { path: tree.root.clone(), layout, files: BTreeMap::new() })
            .collect();
        let mistaken = named.iter().filter_map(|absent| tree.takes_for_an_app(&absent.layout));
        TreeError::check(mistaken.collect())?;
        directories.extend(&named);
        // A second run finds nothing left of the app that the first has pruned.
        if directories.is_empty() && !(permit.prune && self.scope.app.is_some()) {
            return Err(FileError::new(&tree.root, Fault::OutOfScope).into());
        }

        let filed = tree.files().map(|file| &file.key).collect();
        let planner = Planner { apps: self, tree, permit, filed };
        let planned = directories.into_iter().map(|directory| planner.plan_directory(directory));
        let planned = stream::iter(planned.collect::<Vec<_>>()).buffered(AT_ONCE);
        let (mut steps, mut errors) = (Vec::new(), Vec::new());
        for step in planned.try_concat().await? {
            match step {
                Ok(step) => steps.push(step),
                Err(error) => errors.push(error),
            }
        }
        TreeError::check(errors)?;
        Ok(TreePlan {
            steps,
            absent: absent.iter().map(Place::from).collect(),
            force: permit.force,
        })
    }

    /// The apps in scope that have rules from some tree, and no directory in this one.
    async fn absent_from(&self, tree: &Tree) -> Result<Vec<Layout>, ControlError> {
        let (mut layouts, _) = unless_forbidden(self.list().await)?;
        layouts.retain(|layout| !tree.places.contains_key(&layout.into()));
        let if_applied = |layout: Layout| async move {
            let surveys = match self.control(layout.clone()).survey_all(true).await {
                Err(ControlError::Store(StoreError::Forbidden(_))) => return Ok(None),
                surveys => surveys?.0,
            };
            let is_left = |survey: &Survey| survey.was_applied() && survey.has_rules();
            Ok::<_, ControlError>(surveys.iter().any(is_left).then_some(layout))
        };
        let found: Vec<_> =
            stream::iter(layouts).map(if_applied).buffered(AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}

impl Control {
    /// Reads every kind's keys, and the fleet if one is missing. A history that cannot be opened is
    /// an error unless it is `optional`.
    pub(super) async fn survey_all(
        &self,
        optional: bool,
    ) -> Result<(Vec<Survey>, Fleet), ControlError> {
        let read = |kind| async move {
            let view = self.view(kind).await?;
            let index = match optional {
                true => self.index_if_any(&view).await?,
                false => self.index(&view).await?,
            };
            Ok::<_, ControlError>((view, index))
        };
        let read = try_join_all(Kind::ALL.map(read)).await?;
        let fleet = match read.iter().all(|(view, _)| view.rules().is_some()) {
            true => Fleet::default(),
            false => unless_forbidden(self.fleet().await)?,
        };
        let mut surveys = Vec::new();
        for (view, index) in read {
            let enforced = self.enforced_by(&view, &index, &fleet).await?;
            surveys.push(Survey { view, index, enforced });
        }
        Ok((surveys, fleet))
    }
}

struct Planner<'a> {
    apps: &'a Apps,
    tree: &'a Tree,
    permit: Permit,
    /// The keys that have a file. Another app may have one of them as the key of another kind.
    filed: HashSet<&'a Key>,
}

impl Planner<'_> {
    /// An outage fails it all. Any other trouble is put down to the file, to be shown with the rest.
    async fn plan_directory(
        &self,
        directory: &Directory,
    ) -> Result<Vec<Result<Step, FileError>>, ControlError> {
        let control = self.apps.control(directory.layout.clone());
        let (surveys, fleet) = control.survey_all(self.permit.force).await?;
        let is_managed = surveys.iter().any(Survey::was_applied);
        let is_new = !exists(&surveys, &fleet);
        if is_new && let Some(mistake) = self.mistake_in(directory).await? {
            return Ok(vec![Err(mistake)]);
        }

        let mut steps = Vec::new();
        for survey in surveys {
            let file = directory.files.get(&survey.view.kind());
            let step = match file {
                Some(file) => plan_file(&control, survey, &fleet, file).await,
                None if survey.has_rules() && !self.filed.contains(survey.view.key()) => {
                    self.plan_leftover(&control, &survey, is_managed).await.map_err(at_key)
                }
                None => continue,
            };
            let path = file.map_or(&directory.path, |file| &file.path);
            steps.push(match step {
                Err(Fault::Key(error)) if error.is_transient() => return Err(*error),
                step => step.map_err(|fault| FileError::new(path, fault)),
            });
        }
        if let Some(Ok(first)) = steps.first_mut().filter(|_| is_new) {
            first.plan.note(Note::CreatesApp { app: first.place.to_string() });
        }
        Ok(steps)
    }

    /// Refuses the directory of a new app if the tree's root is named after an app that has such an
    /// environment.
    async fn mistake_in(&self, directory: &Directory) -> Result<Option<FileError>, ControlError> {
        let (scope, root) = (&self.apps.scope, &self.tree.root);
        let own = Place::from(&directory.layout);
        if own.env.is_some() || scope.app.is_some() {
            return Ok(None);
        }
        let paths = [root.clone(), root.canonicalize().unwrap_or_default()];
        let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
        for app in names.collect::<BTreeSet<_>>() {
            let layout_in = |env| scope.layout(&Place { app: app.into(), env });
            let (Ok(meant), Ok(bare)) = (layout_in(Some(own.app.clone())), layout_in(None)) else {
                continue;
            };
            let (mut surveys, fleet) = match self.apps.control(meant.clone()).survey_all(true).await
            {
                Err(error) if !error.is_transient() => continue,
                surveyed => surveyed?,
            };
            // An adopted key may be the same in every environment, and then tells nothing of this one.
            surveys.retain(|one| *one.view.key() != bare.location(one.view.kind()).key);
            if exists(&surveys, &fleet) {
                return Ok(self.tree.takes_for_an_app(&meant));
            }
        }
        Ok(None)
    }

    /// For a key that has rules and no file. `is_managed` is whether its app has been applied.
    async fn plan_leftover(
        &self,
        control: &Control,
        survey: &Survey,
        is_managed: bool,
    ) -> Result<Step, ControlError> {
        let Survey { view, enforced, .. } = survey;
        let is_inherited = !is_managed;
        if !self.permit.prune {
            let plan = Plan::nothing(view, Receipt::stable(view.kind(), view.digest()));
            return Ok(Step { is_inherited, ..Step::new(control, Intent::Keep, plan) });
        }
        let none = Rules::empty(view.kind());
        let plan = control.plan_write(view, enforced, &none, Cause::Apply).await?;
        let hold = control.hold(survey, &none).await?;
        let hold =
            hold.or_else(|| (is_managed && !survey.was_applied()).then(|| survey.created_since()));
        Ok(Step { hold, is_inherited, ..Step::new(control, Intent::Prune, plan) })
    }
}

/// Whether an app has any key, history or instance.
fn exists(surveys: &[Survey], fleet: &Fleet) -> bool {
    let is_stored = |one: &Survey| one.view.stable.is_some() || one.index.current().is_some();
    !fleet.instances.is_empty() || surveys.iter().any(is_stored)
}

async fn plan_file(
    control: &Control,
    mut survey: Survey,
    fleet: &Fleet,
    file: &TreeFile,
) -> Result<Step, Fault> {
    let TreeFile { path, rules, refusal, .. } = file;
    // After a wipe of the center, the version that instances still run may be this very file.
    if let Some((running, _)) = &survey.enforced.unrecorded
        && let digests = [Rules::to_json, Rules::to_short_json].map(|text| Digest::of(text(rules)))
        && let digest @ Some(_) = digests.into_iter().find(|digest| digest.short() == *running)
    {
        survey.enforced = Enforced { rules: Some(rules.clone()), digest, ..Enforced::default() };
    }
    let mut plan = match control
        .plan_write(&survey.view, &survey.enforced, rules, Cause::Apply)
        .await
    {
        Err(ControlError::Unwritable(why)) => return Err(refusal.clone().unwrap_or(*why).into()),
        plan => plan.map_err(at_key)?,
    };
    plan.notes.extend(
        control.inherited_rules_replaced(&survey.enforced, &plan.changes, Some(fleet)).await,
    );
    let (intent, hold) = match plan.action {
        Action::Nothing(_) => (Intent::Unchanged, None),
        _ => (Intent::Write, control.hold(&survey, rules).await.map_err(at_key)?),
    };
    Ok(Step { path: Some(path.clone()), hold, ..Step::new(control, intent, plan) })
}

fn at_key(error: ControlError) -> Fault {
    Fault::Key(error.into())
}

impl Step {
    fn new(control: &Control, intent: Intent, plan: Plan) -> Self {
        let (place, control) = (control.layout().into(), control.clone());
        Self { place, path: None, intent, hold: None, plan, control, is_inherited: false }
    }
}
