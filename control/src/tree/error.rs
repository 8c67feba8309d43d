//! Why a tree cannot be read, applied or exported.

use std::{io, path::PathBuf};

use rulecast_base::{Diagnostic, UnknownKind};
use rulecast_core::{
    key::{Key, KeyError},
    store::StoreError,
};

use crate::ControlError;

/// Why a command on a tree wrote nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TreeError {
    /// Everything that is wrong with the tree, in order of path.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Files(Vec<FileError>),
    /// The store failed.
    #[error(transparent)]
    Control(#[from] ControlError),
    /// So many steps of the plan have a [`Hold`](super::Hold).
    #[error(
        "nothing was written, as that would undo changes to {0} of the keys; --force overrides them"
    )]
    Held(usize),
}

/// What is wrong with one path of a tree.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", .path.display())]
pub struct FileError {
    /// The file or directory.
    pub path: PathBuf,
    /// What is wrong with it.
    pub fault: Box<Fault>,
}

/// The sorts of [`FileError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// It is missing, or cannot be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Its rules are not valid.
    #[error(transparent)]
    Rules(#[from] Diagnostic),
    /// Its name is no kind's.
    #[error(transparent)]
    UnknownKind(#[from] UnknownKind),
    /// Its directories are not names of an app and an environment.
    #[error(transparent)]
    Name(#[from] KeyError),
    /// Its key cannot be read, or cannot take these rules.
    #[error(transparent)]
    Key(#[from] Box<ControlError>),
    /// Another file is for the same key.
    #[error("{} is for the key {key} too; keep one of the two", .other.display())]
    SameKey {
        /// The key.
        key: Key,
        /// The other file.
        other: PathBuf,
    },
    /// It is too high or too deep in the tree.
    #[error("a rule file belongs at DIR/APP/ENV/KIND.yaml, or at DIR/APP/KIND.yaml")]
    Misplaced,
    /// The tree is one app's directory, so that this environment would become a new app.
    #[error(
        "it looks like the environment {env} of the app {app}; apply the directory above {app} with --app {app}, or give --app {env} to create an app of that name"
    )]
    EnvironmentAsApp {
        /// The app that exists.
        app: String,
        /// Its environment.
        env: String,
    },
    /// It is named after a kind, but is neither YAML nor JSON.
    #[error("the name of a rule file ends in .yaml, .yml or .json")]
    Extension,
    /// It has the name of a rule file, and is something else.
    #[error("it is not a regular file")]
    NotAFile,
    /// The tree is a file.
    #[error(
        "it is not a directory of rule files; for one file, name its kind, as in `check flow FILE`"
    )]
    NotADirectory,
    /// The tree has no app.
    #[error("it has no rule files, such as APP/ENV/flow.yaml")]
    Empty,
    /// The tree has no app that is in scope.
    #[error("it has nothing for the app or the environment that is given")]
    OutOfScope,
    /// A directory to export into is a link, or the file system takes its name for another.
    #[error("it leads to {}, so nothing is exported into it", .0.display())]
    LeadsElsewhere(PathBuf),
}

impl FileError {
    pub(super) fn new(path: impl Into<PathBuf>, fault: impl Into<Fault>) -> Self {
        Self { path: path.into(), fault: Box::new(fault.into()) }
    }
}

impl TreeError {
    /// Fails if there are any.
    pub(super) fn check(mut errors: Vec<FileError>) -> Result<(), Self> {
        errors.sort_by(|a, b| a.path.cmp(&b.path));
        if errors.is_empty() { Ok(()) } else { Err(Self::Files(errors)) }
    }
}

impl From<FileError> for TreeError {
    fn from(error: FileError) -> Self {
        Self::Files(vec![error])
    }
}

impl From<StoreError> for TreeError {
    fn from(error: StoreError) -> Self {
        Self::Control(error.into())
    }
}
