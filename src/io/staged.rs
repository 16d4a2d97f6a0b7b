//! Output files that are written whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tempfile::TempPath;

use super::{one_line, split_member};
use crate::error::{Error, ErrorKind, Result};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Each temporary file that exists now, so that an interrupted process can remove it, and its destination.
static UNFINISHED: Mutex<Vec<(PathBuf, PathBuf)>> = Mutex::new(Vec::new());
static IS_STANDARD_OUTPUT_TAKEN: AtomicBool = AtomicBool::new(false);

/// Replaces `path` with what `contents` writes. On any failure the old file stays as it was.
pub(crate) fn write_file(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    Staged::write(path, contents)?.commit()
}

/// Fails now if writing `path` later is bound to, so that no long run is wasted.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let path = split_member(path).map_or(path, |it| it.0);
    match is_stream(path) {
        true => {
            IS_STANDARD_OUTPUT_TAKEN.fetch_or(is_standard_output(path), Ordering::Relaxed);
            Ok(())
        }
        false => Staged::create(path).map(drop).map_err(cannot_create(path)),
    }
}

/// Whether an output goes to standard output, so that nothing else may.
#[cfg(feature = "cli")]
pub(crate) fn is_standard_output_taken() -> bool {
    IS_STANDARD_OUTPUT_TAKEN.load(Ordering::Relaxed)
}

/// Removes every unfinished file and exits with what `farewell` returns. No file is put in place
/// in between.
#[cfg(feature = "cli")]
pub(crate) fn discard_unfinished_and_exit(farewell: impl FnOnce() -> i32) -> ! {
    let unfinished = UNFINISHED.lock();
    for (path, _) in unfinished.iter() {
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
        let fill = |file: &mut dyn Write| {
            let mut writer = BufWriter::with_capacity(1 << 16, file);
            contents(&mut writer).and_then(|()| writer.flush())
        };
        if !is_stream(path) {
            let (staged, mut file) = Self::create(path).map_err(cannot_create(path))?;
            // Some file systems report a full disk only when they are made to store the data.
            (fill(&mut file).and_then(|()| file.sync_all())).map_err(cannot_finish(path))?;
            return Ok(staged);
        }
        match fill(&mut open_stream(path).map_err(cannot_create(path))?) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(cannot_finish(path)(error))
            }
            _ => Ok(Self {
                destination: path.to_owned(),
                temporary: None,
            }),
        }
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        let Some(temporary) = self.temporary.take() else {
            return Ok(());
        };
        let mut unfinished = UNFINISHED.lock();
        unfinished.retain(|it| it.0 != *temporary);
        (temporary.persist(&self.destination))
            .map_err(|failure| cannot_finish(&self.destination)(failure.error))
    }

    fn create(path: &Path) -> io::Result<(Self, File)> {
        let destination = destination(path);
        if destination.is_symlink() {
            return Err(io::Error::other("its links go round in a circle"));
        }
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
        if unfinished.iter().any(|it| it.1 == destination) {
            return Err(io::Error::other("another output goes to the same file"));
        }
        // Created as any new file is, since tempfile's own are readable by their owner alone.
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".isogpu-")
            .make_in(folder, |path| File::create_new(path))?
            .into_parts();
        if let Some(old) = old {
            // A file system without permissions refuses this, and then nothing is lost.
            let _ = file.set_permissions(old.permissions());
        }
        unfinished.push((temporary.to_path_buf(), destination.clone()));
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
            UNFINISHED.lock().retain(|it| it.0 != *temporary);
        }
    }
}

/// The file that writing `path` would make or replace, through any links, whether or not it exists yet.
pub(crate) fn destination(path: &Path) -> PathBuf {
    if path == Path::new("-") {
        return "/dev/fd/1".into();
    }
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    for _ in 0..MAX_LINKS {
        let folder = path.parent().and_then(|it| it.canonicalize().ok());
        // `x/` can only be a folder.
        let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        let (Some(folder), Some(name), false) = (folder, path.file_name(), is_folder) else {
            break;
        };
        // These link to whatever the shell opened, which is not ours to replace.
        if folder.starts_with(format!("/proc/{}", std::process::id())) && folder.ends_with("fd") {
            return Path::new("/dev/fd").join(name);
        }
        path = folder.join(name);
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => break,
        }
    }
    path
}

/// The number of the open file that `path` stands for, as `/dev/stdout` does for 1.
fn descriptor(path: &Path) -> Option<u32> {
    let destination = destination(path);
    let name = destination.strip_prefix("/dev/fd").ok()?;
    name.to_str()?.parse().ok()
}

pub(super) fn is_standard_output(path: &Path) -> bool {
    descriptor(path) == Some(1)
}

/// Whether `path` is a pipe, a device or a file that is already open, all of which are written directly.
pub(crate) fn is_stream(path: &Path) -> bool {
    descriptor(path).is_some()
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn open_stream(path: &Path) -> io::Result<Box<dyn Write>> {
    Ok(match descriptor(path) {
        Some(1) => {
            IS_STANDARD_OUTPUT_TAKEN.store(true, Ordering::Relaxed);
            Box::new(io::stdout())
        }
        Some(2) => Box::new(io::stderr()),
        Some(_) => Box::new(File::options().append(true).open(path)?),
        None => Box::new(File::create(path)?),
    })
}

fn cannot_create(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let message = format!("cannot write {}: {cause}", one_line(path));
        Error::new(ErrorKind::Io, message).with("file", path.display().to_string())
    }
}

/// The `stage` field tells a full disk, which is no fault of the call, from a wrong path.
fn cannot_finish(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| cannot_create(path)(cause).with("stage", "writing")
}
