//! The files that Java's file data source reads.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use enum_map::EnumMap;
use rulecast::{rule::Kind, status::Digest};
use rulecast_core::replace_file;

use super::{
    Documents,
    document::Document,
    voice::{Fault, Gravity},
};

/// What Java's data source reads of a file, unless it is given a larger buffer.
const USUAL_BUFFER: usize = 1 << 20;

pub(super) struct Files {
    directory: PathBuf,
    /// What each file was last seen to hold, and its time then.
    written: EnumMap<Kind, Option<(Digest, SystemTime)>>,
}

impl Files {
    /// Makes the directory if need be, and sees that it can be written to.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let trial = directory.join(".rulecast");
        replace_file(&trial, b"").and_then(|()| fs::remove_file(&trial))?;
        Ok(Self { directory: directory.into(), written: EnumMap::default() })
    }

    /// Brings each file up to date, also one that someone has changed or removed.
    pub fn write(&mut self, documents: &Documents) -> Vec<Fault> {
        let fault = |(kind, document): (Kind, &Option<Document>)| {
            let path = self.directory.join(format!("{kind}.json"));
            let (reason, gravity) = match write(&path, document.as_ref()?, &mut self.written[kind])
            {
                Ok(Outcome::Current) => return None,
                Ok(Outcome::Spared) => (
                    format!(
                        "{} keeps its rules, as no {kind} document exists; are the source, the app and \
                         the environment right? Publishing [] clears them",
                        path.display()
                    ),
                    Gravity::Notice,
                ),
                Err(error) => {
                    (format!("cannot write {}: {error}", path.display()), Gravity::Undelivered)
                }
            };
            Some(Fault { kind, reason, gravity })
        };
        documents.iter().filter_map(fault).collect()
    }
}

enum Outcome {
    Current,
    /// It has rules, and only the lack of any document speaks against them.
    Spared,
}

fn write(
    path: &Path,
    document: &Document,
    written: &mut Option<(Digest, SystemTime)>,
) -> io::Result<Outcome> {
    let modified = || fs::metadata(path)?.modified();
    let before = modified().ok();
    if before.is_some_and(|time| *written == Some((document.digest, time))) {
        return Ok(Outcome::Current);
    }
    if !fs::read(path).is_ok_and(|held| held == document.text.as_bytes()) {
        if before.is_some() && !document.is_managed {
            return Ok(Outcome::Spared);
        }
        replace_file(path, document.text.as_bytes())?;
        // Java looks only at the time, and some of its versions only at the second.
        let distinct = before.map(|before| before + Duration::from_secs(1));
        if let Some(time) = distinct.filter(|&time| time > SystemTime::now()) {
            File::options().write(true).open(path)?.set_modified(time)?;
        }
        if document.text.len() > USUAL_BUFFER {
            let (path, bytes) = (path.display(), document.text.len());
            tracing::warn!(%path, bytes, "Java's file data source needs a bufSize of at least this");
        }
    }
    *written = Some((document.digest, modified()?));
    Ok(Outcome::Current)
}
