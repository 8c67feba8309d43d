//! A directory, which is down while it is moved away.

use std::{fs, io, path::PathBuf, process::Command, sync::Arc};

use anyhow::Result;

use super::{Driver, ROOT, Site};

pub struct Files(pub Arc<Site>);

impl Files {
    fn path(&self, key: &str) -> PathBuf {
        let name = if key.contains(".history.") {
            format!(".history/{key}")
        } else {
            format!("{key}.json")
        };
        self.0.file(&format!("{ROOT}/{name}")).into()
    }
}

impl Driver for Files {
    fn launch(&self, node: usize) -> Result<Option<Command>> {
        fs::rename(self.0.home(node), self.0.file(ROOT))?;
        Ok(None)
    }

    fn check(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn killed(&self) -> Result<()> {
        Ok(fs::rename(self.0.file(ROOT), self.0.home(0))?)
    }

    fn write(&self, _: usize, key: &str, text: &str) -> Result<()> {
        let path = self.path(key);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(fs::write(path, text)?)
    }

    fn delete(&self, _: usize, key: &str) -> Result<()> {
        if_present(fs::remove_file(self.path(key))).map(drop)
    }

    fn read(&self, _: usize, key: &str) -> Result<Option<String>> {
        if_present(fs::read_to_string(self.path(key)))
    }
}

fn if_present<T>(outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
