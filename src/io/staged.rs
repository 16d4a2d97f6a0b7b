//! Output files that are written whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempPath;

use crate::error::{Error, ErrorKind, Result};

/// Temporary files that exist now, so that an interrupted process can remove them.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Replaces `path` with what `contents` writes. On any failure the old file stays as it was.
pub(crate) fn write_file(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    Staged::write(path, contents)?.commit()
}

/// Fails now if writing `path` later is bound to, so that no long run is wasted.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    match is_stream(path) {
        true => Ok(()),
        false => Staged::create(path).map(drop).map_err(cannot_create(path)),
    }
}

/// Removes every unfinished file and exits with what `farewell` returns. No file is put in place
/// in between.
#[cfg(feature = "cli")]
pub(crate) fn discard_unfinished_and_exit(farewell: impl FnOnce() -> i32) -> ! {
    let unfinished = UNFINISHED.lock();
    for path in unfinished.iter() {
        let _ = fs::remove_file(path);
    }
    std::process::exit(farewell())
}

/// A complete file that waits beside its destination. Dropping it leaves the destination alone.
///
/// A command with several outputs stages all of them before it commits any.
#[must_use]
pub(crate) struct Staged {
    destination: PathBuf,
    /// None for a pipe or device, which is written directly.
    temporary: Option<TempPath>,
}

impl Staged {
    pub(crate) fn write(
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Self> {
        let (staged, file) = Self::create(path).map_err(cannot_create(path))?;
        let mut writer = BufWriter::with_capacity(1 << 16, &file);
        let written = contents(&mut writer).and_then(|()| writer.flush());
        match written {
            // Some file systems report a full disk only when they are made to store the data.
            Ok(()) if staged.temporary.is_some() => file.sync_all(),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
        .map_err(cannot_finish(path))?;
        Ok(staged)
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        let Some(temporary) = self.temporary.take() else {
            return Ok(());
        };
        let mut unfinished = UNFINISHED.lock();
        unfinished.retain(|path| *path != *temporary);
        (temporary.persist(&self.destination))
            .map_err(|failure| cannot_finish(&self.destination)(failure.error))
    }

    fn create(path: &Path) -> io::Result<(Self, File)> {
        if is_stream(path) {
            let staged = Self {
                destination: path.to_owned(),
                temporary: None,
            };
            return Ok((staged, File::create(path)?));
        }
        // Write through a symbolic link instead of replacing it.
        let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let old = fs::metadata(&destination).ok();
        let folder = match destination.parent() {
            Some(folder) if !old.as_ref().is_some_and(fs::Metadata::is_dir) => folder,
            _ => return Err(io::Error::other("it is a folder")),
        };
        if !folder.is_dir() {
            return Err(io::Error::other("its folder does not exist"));
        }
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(io::Error::other("it is read-only"));
        }

        let mut unfinished = UNFINISHED.lock();
        // Created as any new file is, since tempfile's own are readable by their owner alone.
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".isogpu-")
            .make_in(folder, |path| File::create_new(path))?
            .into_parts();
        if let Some(old) = old {
            // A file system without permissions refuses this, and then nothing is lost.
            let _ = file.set_permissions(old.permissions());
        }
        unfinished.push(temporary.to_path_buf());
        let staged = Self {
            destination,
            temporary: Some(temporary),
        };
        Ok((staged, file))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(temporary) = self.temporary.take() {
            UNFINISHED.lock().retain(|path| *path != *temporary);
        }
    }
}

fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn cannot_create(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let message = format!("cannot write {}: {cause}", path.display());
        Error::new(ErrorKind::Io, message).with("file", path.display().to_string())
    }
}

/// The `stage` field tells a full disk, which is no fault of the call, from a wrong path.
fn cannot_finish(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| cannot_create(path)(cause).with("stage", "writing")
}
