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
    replace_file_if(path, bytes, || Some(())).map(drop)
}

/// As [`replace_file`], if `permit` gives a guard, which is held until the file is replaced.
///
/// It is asked once the new content is on the disk, so a lock that it takes is held only briefly.
pub fn replace_file_if<G>(
    path: &Path,
    bytes: &[u8],
    permit: impl FnOnce() -> Option<G>,
) -> io::Result<bool> {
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
    let draft = draft.into_temp_path();
    let Some(_guard) = permit() else { return Ok(false) };
    draft.persist(path)?;
    Ok(true)
}
