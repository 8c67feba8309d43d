//! Which file holds a key, and reading and replacing it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use rulecast_base::{Digest, text::MAX_DOCUMENT_BYTES};
use rulecast_core::{
    key::Key,
    replace_file,
    store::{StoreError, Stored, Version},
};

use crate::{if_present, store_error};

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

#[derive(Debug)]
pub(crate) struct Files {
    pub root: PathBuf,
    /// The one file of a source that was given a file and not a directory.
    pub only: Option<PathBuf>,
}

impl Files {
    /// The paths that a key may have, the one to create first.
    pub fn candidates(&self, key: &Key) -> Vec<PathBuf> {
        match &self.only {
            Some(path) => vec![path.clone()],
            None => EXTENSIONS.map(|extension| self.root.join(format!("{key}.{extension}"))).into(),
        }
    }

    /// The key's content, and its file with every symlink resolved.
    pub fn read(&self, key: &Key) -> Result<Option<(PathBuf, Stored)>, StoreError> {
        let mut present = Vec::new();
        for path in self.candidates(key) {
            present.extend(if_present(&path, fs::metadata(&path))?.map(|about| (path, about)));
        }
        let (path, about) = match present.as_slice() {
            [] => return Ok(None),
            [(path, about)] if about.is_file() => (path, about),
            [(path, _)] => return Err(store_error(path, &io::Error::other("not a regular file"))),
            [(first, _), (second, _), ..] => {
                let both = format!("both {} and {} exist", first.display(), second.display());
                return Err(StoreError::Refused(format!("{both}; remove one")));
            }
        };
        within_limit(usize::try_from(about.len()).unwrap_or(usize::MAX))?;
        let Some((real_path, bytes)) = if_present(path, read_bounded(path, about.len()))? else {
            // It was there a moment ago, as when Kubernetes removes the previous `..data`.
            return Err(StoreError::Busy(key.clone()));
        };
        within_limit(bytes.len())?;
        let version = Version::Checksum(Digest::of(&bytes).short());
        Ok(Some((real_path, Stored { bytes: bytes.into(), version })))
    }

    pub fn swap(
        &self,
        key: &Key,
        expected: Option<Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        fs::create_dir_all(&self.root).map_err(|error| store_error(&self.root, &error))?;
        // Keeps other Rulecast writers out. Editors take no lock, and some systems cannot lock a
        // directory; for those, comparing just before the write has to do.
        let _lock = File::open(&self.root).inspect(|directory| drop(directory.lock()));
        let (path, version) = self.read(key)?.map(|(path, stored)| (path, stored.version)).unzip();
        if version != expected {
            return Err(StoreError::Conflict(key.clone()));
        }
        let path = path.unwrap_or_else(|| self.candidates(key).swap_remove(0));
        replace_file(&path, bytes).map_err(|error| store_error(&path, &error))
    }

    pub fn keys(&self) -> Result<Vec<Key>, StoreError> {
        let entries = if_present(&self.root, fs::read_dir(&self.root))?.into_iter().flatten();
        let keys = entries.filter_map(|entry| {
            let name = entry.ok()?.file_name();
            let (stem, extension) = name.to_str()?.rsplit_once('.')?;
            Key::new(stem).ok().filter(|_| EXTENSIONS.contains(&extension))
        });
        Ok(keys.collect::<BTreeSet<_>>().into_iter().collect())
    }
}

fn read_bounded(path: &Path, expected_size: u64) -> io::Result<(PathBuf, Vec<u8>)> {
    let path = fs::canonicalize(path)?;
    let mut bytes = Vec::with_capacity(expected_size as usize + 1);
    File::open(&path)?.take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok((path, bytes))
}

fn within_limit(size: usize) -> Result<(), StoreError> {
    let limit = MAX_DOCUMENT_BYTES;
    if size > limit { Err(StoreError::TooLarge { size, limit }) } else { Ok(()) }
}
