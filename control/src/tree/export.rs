//! Writing the rules in force as a tree, or bringing a tree up to date with them.
//!
//! A file may have edits that are yet to be applied. Those are never overwritten: what has changed
//! in its key since the last apply is merged into them.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use futures_util::{StreamExt, TryStreamExt, stream};
use rulecast_base::{Diagnostic, Message};
use rulecast_core::{Layout, key::Key, replace_file};
use rulecast_rules::{diff::diff, merge::Choices, rule::Rules};
use serde::Serialize;

use super::{
    error::{Fault, FileError, TreeError},
    hold::{Survey, has_rules_of},
    read::{Tree, has_extension, is_named_as_rules},
    text,
};
use crate::{Apps, Control, ControlError, Place, apps::AT_ONCE};

/// What an export did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Export {
    /// A file for each document.
    pub files: Vec<ExportedFile>,
    /// The keys that got none.
    pub omitted: Vec<(Key, Omission)>,
}

/// One file of an [`Export`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExportedFile {
    /// Its path, which starts with the tree's.
    pub path: PathBuf,
    /// The key whose rules it has.
    pub key: Key,
    /// False if it lacked nothing, and was left as it was, with its comments.
    pub written: bool,
    /// Whether it has edits that are yet to be applied, which it has kept.
    pub unapplied: bool,
    /// If the key is deleted or broken, the version of its history that instances enforce.
    pub from_history: Option<u64>,
    /// What has to be mended before the file passes `check`, or a change of it can be applied.
    pub refusal: Option<Diagnostic>,
    #[serde(skip)]
    rules: Rules,
}

/// Why a key is not exported.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each sentence documents its variant")]
pub enum Omission {
    #[error("its name fits several apps; name its own with --app and --env")]
    UnclearOwner,
    #[error("it is not valid, and its history has no version that is: {reason}")]
    NeverValid { reason: Message },
    #[error("only instances have its rules; `rulecast restore` brings them back")]
    HeldByInstances,
    #[error("the directory of its app or environment would have the name of a rule file")]
    NamedAsFile,
    #[error(
        "it has changes that cannot be merged with {path}, which is left as it is; edit that file, or remove it and export again"
    )]
    Conflict { path: String },
}

impl Apps {
    /// Writes the stable rules of each app in scope under `root`. A file that exists keeps its
    /// name, its format and its unapplied edits, and a new one is JSON. No file is removed.
    pub async fn export(&self, root: &Path) -> Result<Export, TreeError> {
        let tree =
            root.exists().then(|| Tree::read_even_if_empty(root, &self.scope)).transpose()?;
        let (mut layouts, unclear) = self.list().await?;
        // The tree knows the owners of its own keys, where the source alone does not tell.
        let directories = tree.iter().flat_map(|tree| &tree.places);
        for (_, directory) in directories.filter(|(place, _)| self.scope.covers(place)) {
            if !directory.files.is_empty() && !layouts.contains(&directory.layout) {
                layouts.push(directory.layout.clone());
            }
        }
        let tree = tree.as_ref();
        let of_app = |layout: Layout| async move {
            let (control, mut part) = (self.control(layout), Export::default());
            for survey in control.survey_all(true).await?.0 {
                part.add(&control, root, tree, &survey).await?;
            }
            Ok::<_, ControlError>(part)
        };
        let parts: Vec<_> =
            stream::iter(layouts).map(of_app).buffered(AT_ONCE).try_collect().await?;

        let mut export = Export::default();
        for part in parts {
            export.files.extend(part.files);
            export.omitted.extend(part.omitted);
        }
        export.omitted.extend(unclear.into_iter().map(|key| (key, Omission::UnclearOwner)));
        // One app's key may be another's for another kind, where it is not valid.
        let mut seen: BTreeSet<_> = export.files.iter().map(|file| file.key.clone()).collect();
        export.omitted.retain(|(key, _)| seen.insert(key.clone()));
        export.write(root)?;
        Ok(export)
    }
}

impl Survey {
    /// The rules to export into `directory`, if the key has or had any.
    fn exportable(&self, directory: &Path) -> Result<Option<&Rules>, Omission> {
        let Self { view, enforced, .. } = self;
        // A key that was cleared and then deleted is simply gone.
        if view.stable.is_none() && !self.has_rules() && enforced.unrecorded.is_none() {
            return Ok(None);
        }
        let invalid = view.stable.as_ref().and_then(|stable| stable.rules().err());
        match (&enforced.rules, invalid) {
            _ if directory.ancestors().any(is_named_as_rules) => Err(Omission::NamedAsFile),
            _ if enforced.unrecorded.is_some() => Err(Omission::HeldByInstances),
            (None, Some(error)) => Err(Omission::NeverValid { reason: Message::of(error) }),
            (rules, _) => Ok(rules.as_ref()),
        }
    }
}

impl Control {
    /// What a file is to hold: `stored`, with the file's unapplied edits. `None` if they conflict,
    /// or if the history no longer tells them from the key's changes.
    async fn updated(
        &self,
        survey: &Survey,
        file: &Rules,
        stored: &Rules,
    ) -> Result<Option<Rules>, ControlError> {
        if has_rules_of(file, stored) {
            return Ok(Some(stored.clone()));
        }
        let last_applied = survey.index.history.last_applied();
        let applied = match last_applied {
            Some(number) => self.rules_of_version(survey, number).await?,
            None => None,
        };
        if applied.as_ref().is_some_and(|applied| diff(applied, stored).is_empty()) {
            return Ok(Some(file.clone()));
        }
        let base = match self.likely_origin(survey, file).await? {
            // An earlier export of a change is no edit.
            Some((number, origin))
                if Some(number) >= last_applied && has_rules_of(file, &origin) =>
            {
                return Ok(Some(stored.clone()));
            }
            _ if last_applied.is_some() || survey.was_restored() => applied,
            Some((_, origin)) if !diff(&origin, stored).is_empty() => Some(origin),
            _ => return Ok(Some(file.clone())),
        };
        let file = file.keeping_unknown_fields_of(stored);
        Ok(base.and_then(|base| base.merge(&file, stored, &Choices::new()).ok()))
    }
}

impl Export {
    async fn add(
        &mut self,
        control: &Control,
        root: &Path,
        tree: Option<&Tree>,
        survey: &Survey,
    ) -> Result<(), ControlError> {
        let (kind, key) = (survey.view.kind(), survey.view.key().clone());
        let place = Place::from(control.layout());
        let existing = tree.and_then(|tree| tree.places.get(&place)?.files.get(&kind));
        let directory: PathBuf = [&place.app].into_iter().chain(&place.env).collect();
        let found = match (survey.exportable(&directory), existing) {
            (Ok(None), _) => return Ok(()),
            (Err(omission), _) => Err(omission),
            (Ok(Some(stored)), None) => Ok((stored, stored.clone())),
            (Ok(Some(stored)), Some(file)) => {
                let rules = control.updated(survey, &file.rules, stored).await?;
                let conflict = || Omission::Conflict { path: file.path.display().to_string() };
                rules.map(|rules| (stored, rules)).ok_or_else(conflict)
            }
        };
        let new_path = || root.join(directory).join(format!("{kind}.json"));
        match found {
            Err(omission) => self.omitted.push((key, omission)),
            Ok((stored, rules)) => self.files.push(ExportedFile {
                path: existing.map_or_else(new_path, |file| file.path.clone()),
                key,
                written: existing.is_none_or(|file| !has_rules_of(&file.rules, &rules)),
                unapplied: !has_rules_of(&rules, stored),
                from_history: survey.enforced.number,
                refusal: rules.check_writable().err(),
                rules,
            }),
        }
        Ok(())
    }

    /// Makes every directory first, so that one that cannot be used stops it before any file.
    fn write(&self, root: &Path) -> Result<(), FileError> {
        let made = fs::create_dir_all(root).and_then(|()| root.canonicalize());
        let real_root = made.map_err(|error| FileError::new(root, error))?;
        let files = || self.files.iter().filter(|file| file.written);
        let within = files().filter_map(|file| file.path.parent()?.strip_prefix(root).ok());
        for directory in within.flat_map(Path::ancestors).collect::<BTreeSet<_>>() {
            make_directory(&real_root.join(directory))
                .map_err(|fault| FileError::new(root.join(directory), fault))?;
        }
        files().try_for_each(|ExportedFile { path, rules, .. }| {
            let format = if has_extension(path, &["json"]) { text::json } else { text::yaml };
            replace_file(path, format(rules).as_bytes())
                .map_err(|error| FileError::new(path, error))
        })
    }
}

/// Makes sure that `path` is a directory of its own: no link, and not `Shop` taken for `shop`.
fn make_directory(path: &Path) -> Result<(), Fault> {
    match fs::create_dir(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ if !path.is_dir() => return Err(Fault::NotADirectory),
        _ => {}
    }
    let real = path.canonicalize()?;
    if real == path { Ok(()) } else { Err(Fault::LeadsElsewhere(real)) }
}
