//! The one or two keys under which a document may be stored.

use crate::{
    key::Key,
    store::{Store, StoreError, Stored},
};

/// Where a document is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// Its own key. Its rollout and its history are beside this one, whichever key holds it.
    pub key: Key,
    /// Holds the document while `key` does not exist.
    pub alias: Option<Key>,
}

impl From<Key> for Location {
    fn from(key: Key) -> Self {
        Self { key, alias: None }
    }
}

impl Location {
    /// The key, and the alias if there is one.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        [&self.key].into_iter().chain(&self.alias)
    }

    /// The document, and the key that holds it.
    pub async fn read(&self, store: &Store) -> Result<Option<(Key, Stored)>, StoreError> {
        if let Some(stored) = store.read(&self.key).await? {
            return Ok(Some((self.key.clone(), stored)));
        }
        let Some(alias) = &self.alias else { return Ok(None) };
        let stored = unless_forbidden(store.read(alias).await)?;
        Ok(stored.map(|stored| (alias.clone(), stored)))
    }
}

/// Nothing, in place of what the credentials do not cover or the store does not have. Credentials
/// that cover only the rules are an ordinary set-up.
pub fn unless_forbidden<T: Default>(read: Result<T, StoreError>) -> Result<T, StoreError> {
    match read {
        Err(StoreError::Forbidden(_) | StoreError::Lacks(_)) => Ok(T::default()),
        read => read,
    }
}
