//! Why an instance could not be set up.

use std::io;

use rulecast_base::{BoxError, Diagnostic, Kind};
use rulecast_core::{
    fleet::IdentityError,
    key::KeyError,
    store::{StoreError, url::UrlError},
};

/// A setting that cannot work. A source that is down or empty is not one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The source is not valid.
    #[error(transparent)]
    Source(#[from] UrlError),
    /// The store that is to list the fleet cannot.
    #[error("the presence store: {0}")]
    Presence(StoreError),
    /// The URL of the fleet-wide limits' backend is not valid.
    #[error("the cluster backend: {0}")]
    Cluster(UrlError),
    /// The app, the environment, the template or a key is not valid.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The instance's id or labels are not valid.
    #[error(transparent)]
    Identity(#[from] IdentityError),
    /// An environment variable is not valid.
    #[error("{0} must be {1}")]
    Variable(&'static str, &'static str),
    /// An environment variable that [`Builder::from_env`](crate::Builder::from_env) needs is blank
    /// or not set.
    #[error("{0} must be set")]
    MissingVariable(&'static str),
    /// An environment variable gives a setting that cannot work.
    #[error("{name}: {cause}")]
    BadVariable {
        /// The variable.
        name: &'static str,
        /// What is wrong with its value.
        cause: BoxError,
    },
    /// The bundled rules of this kind are not valid.
    #[error("the fallback {0} rules: {1}")]
    Fallback(Kind, Box<Diagnostic>),
    /// The command port's settings cannot work, or its address is taken.
    #[error("the command port: {0}")]
    CommandPort(String),
    /// The operating system gave no thread.
    #[error("cannot start watching: {0}")]
    Start(#[from] io::Error),
}
