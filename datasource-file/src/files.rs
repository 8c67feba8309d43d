//! Which file holds a key, and reading and replacing it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    thread,
    time::{Duration, UNIX_EPOCH},
};

use rulecast_base::text::MAX_DOCUMENT_BYTES;
use rulecast_core::{
    replace_file_if,
    store::{Ability, Key, StoreError, Stored, Version, is_history_text},
};
use xxhash_rust::xxh3::xxh3_128;

use crate::{if_present, store_error};

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
/// The directory that holds the texts of every key's history.
const HISTORY: &str = ".history";
/// Over the longest step of the clock from which a kernel dates files.
const CLOCK_TICK: Duration = Duration::from_millis(if cfg!(windows) { 17 } else { 11 });

#[derive(Debug)]
pub(crate) struct Files {
    pub root: PathBuf,
    /// Whether a write makes the directory if it is missing.
    pub creates_root: bool,
    /// The one key of a source that was given a file and not a directory, and that file.
    pub only: Option<(Key, PathBuf)>,
}

impl Files {
    /// The paths that a key may have, the one to create first. None, if it cannot exist here.
    pub fn candidates(&self, key: &Key) -> Vec<PathBuf> {
        match &self.only {
            Some((only, path)) => Vec::from_iter((only == key).then(|| path.clone())),
            None if is_history_text(key.as_str()) => {
                vec![self.root.join(HISTORY).join(key.as_str())]
            }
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
        let Some((real_path, stored)) = if_present(path, read_bounded(path, about.len()))? else {
            // It was there a moment ago, as when Kubernetes removes the previous `..data`.
            return Err(StoreError::Busy(key.clone()));
        };
        within_limit(stored.bytes.len())?;
        Ok(Some((real_path, stored)))
    }

    pub fn swap(
        &self,
        key: &Key,
        expected: Option<Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        if !self.creates_root && !self.root.exists() {
            let name = self.root.file_name().unwrap_or_default().display();
            return Err(StoreError::Refused(format!(
                "there is no directory {name}; write ./{name} to make one, or for a config \
                 center, its whole URL, such as nacos://{name}"
            )));
        }
        fs::create_dir_all(&self.root).map_err(|error| store_error(&self.root, &error))?;
        let compare = || {
            let (path, version) =
                self.read(key)?.map(|(path, stored)| (path, stored.version)).unzip();
            match Version::is_expected(version.as_ref(), expected.as_ref()) {
                true => Ok(path),
                false => Err(StoreError::Conflict(key.clone())),
            }
        };
        let found = compare()?;
        let path = found.clone().or_else(|| self.candidates(key).into_iter().next());
        let path = path.ok_or(StoreError::Lacks(Ability::Write))?;
        if !is_history_text(key.as_str()) {
            self.let_the_clock_tick();
        }
        // The lock keeps other Rulecast writers out. Editors take none, and some systems cannot lock
        // a directory; for those, comparing just before the write has to do.
        let lock_if_unchanged = || {
            let lock = File::open(&self.root).inspect(|directory| drop(directory.lock()));
            (compare().as_ref() == Ok(&found)).then_some(lock)
        };
        match replace_file_if(&path, bytes, lock_if_unchanged) {
            Ok(true) => Ok(()),
            Ok(false) => Err(StoreError::Conflict(key.clone())),
            Err(error) => Err(store_error(&path, &error)),
        }
    }

    /// Waits until a new file would be dated later than the last one that was put in the directory.
    fn let_the_clock_tick(&self) {
        if let Ok(changed) = fs::metadata(&self.root).and_then(|about| about.modified()) {
            thread::sleep(CLOCK_TICK.saturating_sub(changed.elapsed().unwrap_or_default()));
        }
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

fn read_bounded(path: &Path, expected_size: u64) -> io::Result<(PathBuf, Stored)> {
    let path = fs::canonicalize(path)?;
    let file = File::open(&path)?;
    let mut bytes = Vec::with_capacity(expected_size as usize + 1);
    (&file).take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let checksum = format!("{:032x}", xxh3_128(&bytes));
    let version = match file.metadata()?.modified()?.duration_since(UNIX_EPOCH) {
        Ok(date) if !is_projected(&path) => {
            Version::Dated { checksum, millis: date.as_millis() as u64 }
        }
        _ => Version::Checksum(checksum),
    };
    Ok((path, Stored { bytes: bytes.into(), version }))
}

/// Whether Kubernetes put the file there. At each update of a ConfigMap it writes all the files
/// anew, into a directory named `..DATE`, so their dates do not tell which one changed.
fn is_projected(real_path: &Path) -> bool {
    real_path.iter().any(|part| part.as_encoded_bytes().starts_with(b".."))
}

fn within_limit(size: usize) -> Result<(), StoreError> {
    let limit = MAX_DOCUMENT_BYTES;
    if size > limit { Err(StoreError::TooLarge { size, limit }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: &str) -> Key {
        text.parse().unwrap()
    }

    #[test]
    fn a_source_of_one_file_has_no_other_key() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let only = Some((key("flow"), file.path().to_owned()));
        let files = Files { root: std::env::temp_dir(), creates_root: false, only };
        assert!(files.read(&key("flow")).unwrap().is_some());
        for other in ["flow.rollout", "flow.history", "flow.history.1"] {
            assert_eq!(files.read(&key(other)), Ok(None));
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_file_of_a_config_map_has_no_date() {
        let root = tempfile::TempDir::new().unwrap();
        let (root, projected) = (root.path().to_owned(), "..2027_01_02/flow.json");
        rulecast_core::replace_file(&root.join(projected), b"[]").unwrap();
        std::os::unix::fs::symlink(projected, root.join("flow.json")).unwrap();
        let files = Files { root, creates_root: false, only: None };
        assert_eq!(files.read(&key("flow")).unwrap().unwrap().1.version.order(), None);
    }
}
