use std::{
    fs,
    io::{self, Write},
    path::Path,
};

/// Replaces a file so that a reader, or a crash, sees the old content or the new, and never a mix.
///
/// The directory is created if need be. An existing file keeps its permissions and, where this
/// process may give it away, its owner.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    // Created as any other file is, since a temporary file's own permissions shut out the reader.
    let mut draft =
        tempfile::Builder::new().make_in(directory, |path| fs::File::create_new(path))?;
    if let Ok(old) = fs::metadata(path) {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(draft.as_file(), Some(old.uid()), None);
            let _ = fchown(draft.as_file(), None, Some(old.gid()));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(())
}
