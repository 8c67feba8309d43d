//! Writing the rules in force as a tree, or bringing a tree up to date with them.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use futures_util::{StreamExt, TryStreamExt, stream};
use rulecast_base::{Diagnostic, Message};
use rulecast_core::{Layout, key::Key, replace_file};
use rulecast_rules::{diff::diff, rule::Rules};
use serde::Serialize;

use super::{
    error::{Fault, FileError, TreeError},
    hold::Survey,
    read::{Tree, has_extension, is_named_as_rules},
    text,
};
use crate::{Apps, ControlError, Place, apps::AT_ONCE};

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
    /// False if it had these rules already, and was left as it was, with its comments.
    pub written: bool,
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
}

impl Apps {
    /// Writes the stable rules of each app in scope under `root`. A file that exists keeps its
    /// name and format, and a new one is JSON. No file is removed.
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
        let survey = |layout: Layout| async move {
            let (surveys, _) = self.control(layout.clone()).survey_all(true).await?;
            Ok::<_, ControlError>((Place::from(&layout), surveys))
        };
        let surveyed: Vec<_> =
            stream::iter(layouts).map(survey).buffered(AT_ONCE).try_collect().await?;

        let mut export = Export::default();
        for (place, surveys) in surveyed {
            surveys.into_iter().for_each(|survey| export.add(root, tree.as_ref(), &place, survey));
        }
        export.omitted.extend(unclear.into_iter().map(|key| (key, Omission::UnclearOwner)));
        // One app's key may be another's for another kind, where it is not valid.
        let mut seen: BTreeSet<_> = export.files.iter().map(|file| file.key.clone()).collect();
        export.omitted.retain(|(key, _)| seen.insert(key.clone()));
        export.write(root)?;
        Ok(export)
    }
}

impl Export {
    fn add(&mut self, root: &Path, tree: Option<&Tree>, place: &Place, survey: Survey) {
        let (kind, key) = (survey.view.kind(), survey.view.key().clone());
        let existing = tree.and_then(|tree| tree.places.get(place)?.files.get(&kind));
        // A key that was cleared and then deleted is simply gone.
        if survey.view.stable.is_none()
            && !survey.has_rules()
            && survey.enforced.unrecorded.is_none()
        {
            return;
        }
        let directory: PathBuf = [&place.app].into_iter().chain(&place.env).collect();
        let Survey { view, enforced, .. } = survey;
        let rules = match enforced.rules {
            _ if directory.ancestors().any(is_named_as_rules) => Err(Omission::NamedAsFile),
            _ if enforced.unrecorded.is_some() => Err(Omission::HeldByInstances),
            Some(rules) => Ok(rules),
            None => match view.stable.and_then(|stable| stable.rules.err()) {
                Some(error) => Err(Omission::NeverValid { reason: Message::of(&error) }),
                None => return,
            },
        };
        let rules = match rules {
            Ok(rules) => rules,
            Err(omission) => return self.omitted.push((key, omission)),
        };
        let new_path = || root.join(directory).join(format!("{kind}.json"));
        self.files.push(ExportedFile {
            path: existing.map_or_else(new_path, |file| file.path.clone()),
            key,
            written: existing.is_none_or(|file| {
                !diff(&rules, &file.rules.keeping_unknown_fields_of(&rules)).is_empty()
            }),
            from_history: enforced.number,
            refusal: rules.check_writable().err(),
            rules,
        });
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
