//! Finding and validating the rule files of a tree. It needs no store.
//!
//! A repository holds other files too, and those are passed over. A file that was probably meant as
//! rules is an error instead: passed over, its limits would not be enforced, or would be pruned.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use rulecast_base::{Diagnostic, Kind, text::MAX_DOCUMENT_BYTES};
use rulecast_core::{Layout, key::Key};
use rulecast_rules::rule::Rules;
use walkdir::WalkDir;

use super::error::{Fault, FileError, TreeError};
use crate::{Place, Scope};

const RULE_EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
/// Notes on a kind's rules, and what editors and merge tools leave beside them.
const OTHER_EXTENSIONS: [&str; 6] = ["md", "bak", "orig", "rej", "swp", "tmp"];

/// The rule files of a directory, all of which an instance would load.
#[derive(Clone, Debug)]
pub struct Tree {
    pub(super) root: PathBuf,
    pub(super) places: BTreeMap<Place, Directory>,
}

/// The directory of one app in one environment.
#[derive(Clone, Debug)]
pub(super) struct Directory {
    pub path: PathBuf,
    pub layout: Layout,
    pub files: BTreeMap<Kind, TreeFile>,
}

/// One rule file of a [`Tree`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TreeFile {
    /// Its path, which starts with the tree's.
    pub path: PathBuf,
    /// The key that it is for.
    pub key: Key,
    /// Its rules.
    pub rules: Rules,
    /// What looks wrong in it.
    pub warnings: Vec<Diagnostic>,
    /// Why a write refuses it though it loads. That is no error while its key has the same rules.
    pub refusal: Option<Diagnostic>,
}

impl Tree {
    /// Reads every rule file under `root`, in scope or not, and reports all that is wrong at once.
    pub fn read(root: &Path, scope: &Scope) -> Result<Self, TreeError> {
        let tree = Self::read_even_if_empty(root, scope)?;
        if tree.places.is_empty() {
            return Err(FileError::new(root, Fault::Empty).into());
        }
        Ok(tree)
    }

    pub(super) fn read_even_if_empty(root: &Path, scope: &Scope) -> Result<Self, TreeError> {
        if !fs::metadata(root).map_err(|error| FileError::new(root, error))?.is_dir() {
            return Err(FileError::new(root, Fault::NotADirectory).into());
        }
        let mut reader = Reader { root, scope, places: BTreeMap::new(), keys: HashMap::new() };
        let walk = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name();
        let mut errors = Vec::new();
        for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry.path())) {
            errors.extend(match entry {
                Ok(entry) => {
                    let outcome = reader.take(entry.path(), entry.file_type());
                    outcome.err().map(|fault| FileError::new(entry.path(), fault))
                }
                // Emacs locks a file with a link that leads nowhere.
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => None,
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    let cause = error.into_io_error();
                    Some(FileError::new(path, cause.unwrap_or(io::Error::other("it is a loop"))))
                }
            });
        }
        TreeError::check(errors)?;

        // A directory of environments does not also speak for the app without one.
        let mut places = reader.places;
        let with_envs = places.keys().filter(|place| place.env.is_some());
        for bare in with_envs.map(|place| Place { env: None, ..place.clone() }).collect::<Vec<_>>()
        {
            if places.get(&bare).is_some_and(|directory| directory.files.is_empty()) {
                places.remove(&bare);
            }
        }
        Ok(Self { root: root.into(), places })
    }

    /// Its files, in order of app, environment and kind.
    pub fn files(&self) -> impl Iterator<Item = &TreeFile> {
        self.places.values().flat_map(|directory| directory.files.values())
    }

    /// The directory of one app looks like a tree whose apps are that one's environments. This gives
    /// the error for that, if the environment of `meant` is an app here.
    pub(super) fn takes_for_an_app(&self, meant: &Layout) -> Option<FileError> {
        let Place { app, env: Some(env) } = meant.into() else { return None };
        let directory = self.places.get(&Place { app: env.clone(), env: None })?;
        let fault = Fault::EnvironmentAsApp { app, env };
        (!directory.files.is_empty()).then(|| FileError::new(&directory.path, fault))
    }

    /// Fails unless there are files, and each could be written.
    pub fn check(&self) -> Result<(), TreeError> {
        if self.files().next().is_none() {
            return Err(FileError::new(&self.root, Fault::Empty).into());
        }
        let refused = |file: &TreeFile| Some(FileError::new(&file.path, file.refusal.clone()?));
        TreeError::check(self.files().filter_map(refused).collect())
    }
}

struct Reader<'a> {
    root: &'a Path,
    scope: &'a Scope,
    places: BTreeMap<Place, Directory>,
    /// The file that each key has so far.
    keys: HashMap<Key, PathBuf>,
}

impl Reader<'_> {
    fn take(&mut self, path: &Path, file_type: fs::FileType) -> Result<(), Fault> {
        let kind = path.file_stem().unwrap_or_default().to_string_lossy().parse::<Kind>();
        let parent = path.parent().unwrap_or(self.root);
        if file_type.is_dir() && !is_named_as_rules(path) {
            // A directory that is no app's matters only once a rule file is found in it.
            let _ = self.directory(path);
            return Ok(());
        }
        if !has_extension(path, &RULE_EXTENSIONS) {
            let is_misnamed =
                kind.is_ok() && parent != self.root && !has_extension(path, &OTHER_EXTENSIONS);
            return if is_misnamed { Err(Fault::Extension) } else { Ok(()) };
        }
        // The top of a repository has the settings of its tools.
        if kind.is_err() && parent == self.root {
            return Ok(());
        }
        let kind = kind?;
        if !file_type.is_file() {
            return Err(Fault::NotAFile);
        }
        let location = self.directory(parent)?.layout.location(kind).clone();
        for key in location.keys() {
            if let Some(other) = self.keys.insert(key.clone(), path.into()) {
                return Err(Fault::SameKey { key: key.clone(), other });
            }
        }
        let file = TreeFile::read(path, kind, location.key)?;
        self.directory(parent)?.files.insert(kind, file);
        Ok(())
    }

    fn directory(&mut self, path: &Path) -> Result<&mut Directory, Fault> {
        let names = path.strip_prefix(self.root).into_iter().flatten();
        let place = match &*names.map(OsStr::to_string_lossy).collect::<Vec<_>>() {
            [app] => Place { app: app.to_string(), env: None },
            [app, env] => Place { app: app.to_string(), env: Some(env.to_string()) },
            _ => return Err(Fault::Misplaced),
        };
        let layout = self.scope.layout(&place)?;
        let directory = Directory { path: path.into(), layout, files: BTreeMap::new() };
        Ok(self.places.entry(place).or_insert(directory))
    }
}

impl TreeFile {
    fn read(path: &Path, kind: Kind, key: Key) -> Result<Self, Fault> {
        let mut bytes = Vec::new();
        // One byte over the limit is enough to be refused.
        File::open(path)?.take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        let (parsed, refusal) = match Rules::read_for_writing(kind, &bytes) {
            Ok(parsed) => (parsed, None),
            Err(refusal) => (Rules::read(kind, &bytes)?, Some(refusal)),
        };
        Ok(Self { path: path.into(), key, rules: parsed.value, warnings: parsed.warnings, refusal })
    }
}

/// Whether its name is such as `flow.yaml`, which no directory of a tree may have.
pub(super) fn is_named_as_rules(path: &Path) -> bool {
    let stem = path.file_stem().and_then(OsStr::to_str);
    has_extension(path, &RULE_EXTENSIONS) && stem.is_some_and(|stem| stem.parse::<Kind>().is_ok())
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|one| own.eq_ignore_ascii_case(one)))
}

/// Such as `.git`, and the backups `flow.yaml~` and `#flow.yaml#`. No app can have such a name.
fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    matches!(name, [b'.' | b'#', ..] | [.., b'~'])
}
