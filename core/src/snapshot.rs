//! The last good documents of one key, as an instance keeps them on disk.

use std::{
    cmp::Reverse,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rulecast_base::Digest;
use serde::{Deserialize, Serialize};

use crate::{
    clock::millis_at,
    key::Key,
    rollout::Rollout,
    store::url::split_scheme,
    versioned::{self, Versioned},
};

/// What an instance decides from, not what it decided. So instances can share one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The address of the store. A snapshot of release 0.1 has it only in its file's name.
    #[serde(default)]
    pub source: Option<String>,
    /// When the key was known to hold `stable`, in ms since 1970.
    #[serde(default)]
    pub seen_at: u64,
    /// The last good stable document; `None` if the key has never existed.
    pub stable: Option<SavedDocument>,
    /// The last good rollout.
    pub rollout: Option<Arc<Rollout>>,
    /// The digest of its candidate.
    #[serde(default)]
    pub candidate: Option<Digest>,
    /// Whether an edit of the key has been seen to supersede it.
    #[serde(default)]
    pub superseded: bool,
}

/// A valid document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedDocument {
    /// Of the stored bytes, which a byte order mark makes differ from the text.
    pub digest: Digest,
    /// Its text.
    pub text: Arc<str>,
    /// See [`Version::order`](crate::store::Version::order).
    #[serde(default)]
    pub order: Option<u64>,
}

impl Versioned for Snapshot {}

impl SavedDocument {
    /// Whether the text is that of the digest, in one of the encodings that a document may have.
    pub(crate) fn is_intact(&self) -> bool {
        let marked = || format!("\u{feff}{}", self.text);
        let utf16 = |bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
            marked().encode_utf16().flat_map(bytes).collect()
        };
        Digest::of(&*self.text) == self.digest
            || [marked().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
                .iter()
                .any(|bytes| Digest::of(bytes) == self.digest)
    }
}

impl Snapshot {
    /// Reads a file. One whose texts are not those of their digests is refused.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut snapshot: Self = versioned::decode(&fs::read(path)?).map_err(io::Error::other)?;
        let candidate = snapshot.rollout.as_ref().map(|rollout| Digest::of(&rollout.candidate));
        if !snapshot.stable.as_ref().is_none_or(SavedDocument::is_intact)
            || snapshot.candidate.is_some_and(|saved| Some(saved) != candidate)
        {
            return Err(io::Error::other("its text has been changed since it was written"));
        }
        if snapshot.source.is_none() {
            snapshot.seen_at = millis_at(fs::metadata(path)?.modified()?);
        }
        Ok(snapshot)
    }

    /// Every sound snapshot of `key` in `directory`, whatever its source, newest first.
    pub fn all_of(key: &Key, directory: &Path) -> io::Result<Vec<(PathBuf, Self)>> {
        let paths = files_of(key, directory)?.into_iter();
        let mut found: Vec<_> =
            paths.filter_map(|path| Some((path.clone(), Self::read(&path).ok()?))).collect();
        found.sort_by_key(|(_, snapshot)| Reverse(snapshot.seen_at));
        Ok(found)
    }

    /// Whether it was taken of this store: the addresses differ only in their servers, and share one.
    pub fn is_from(&self, source: &str) -> bool {
        fn parts(source: &str) -> Option<((&str, &str), &str)> {
            let (scheme, rest) = split_scheme(source)?;
            let (servers, place) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            Some(((scheme, place), servers))
        }
        let Some(own) = &self.source else { return false };
        own == source
            || parts(own).zip(parts(source)).is_some_and(|((a, ours), (b, theirs))| {
                a == b
                    && ours.split(',').any(|server| theirs.split(',').any(|other| other == server))
            })
    }
}

/// The name of a snapshot of `key`, where `owner` tells it from the others.
pub(crate) fn file_name(key: &Key, owner: Digest) -> String {
    format!("{}{}.json", file_prefix(key), owner.short())
}

fn file_prefix(key: &Key) -> String {
    format!("{}-", key.as_str().replace(['/', ':'], "_"))
}

/// The files in `directory` that have such a name.
pub(crate) fn files_of(key: &Key, directory: &Path) -> io::Result<Vec<PathBuf>> {
    let prefix = file_prefix(key);
    let is_ours = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let owner =
            name.to_str().and_then(|name| name.strip_prefix(&prefix)?.strip_suffix(".json"));
        owner.is_some_and(|owner| owner.len() == 12 && owner.bytes().all(|b| b.is_ascii_hexdigit()))
    };
    Ok(fs::read_dir(directory)?.flatten().filter(is_ours).map(|entry| entry.path()).collect())
}
