//! A file or a pipe that is open for reading.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{MAX_UNSIZED_BYTES, invalid_file, read_failure};
use crate::error::{Error, ErrorKind, Result};

/// Enough to see past the titles of a table.
const START_BYTES: u64 = 64 << 10;

pub(super) trait ReadSeek: Read + Seek {}
impl<T: Read + Seek> ReadSeek for T {}

/// Its first bytes can be looked at before it is read.
pub(super) struct Source {
    start: Cursor<Vec<u8>>,
    rest: Rest,
}

enum Rest {
    File(File, u64),
    Pipe(Box<dyn Read>),
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::new(ErrorKind::Io, "it is a folder, not a file"));
        }
        let file = File::open(path).map_err(read_failure)?;
        let metadata = file.metadata().map_err(read_failure)?;
        Self::begin(match metadata.is_file() {
            true => Rest::File(file, metadata.len()),
            false => Rest::Pipe(Box::new(file)),
        })
    }

    pub fn standard_input() -> Result<Self> {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        match IS_TAKEN.swap(true, Ordering::Relaxed) {
            true => Err(Error::invalid_argument(
                "standard input can be read only once",
            )),
            false => Self::begin(Rest::Pipe(Box::new(io::stdin()))),
        }
    }

    fn begin(mut rest: Rest) -> Result<Self> {
        let mut start = Vec::new();
        (rest.reader().take(START_BYTES).read_to_end(&mut start)).map_err(read_failure)?;
        if start.len() < START_BYTES as usize && matches!(rest, Rest::Pipe(_)) {
            // A terminal would wait for a second end of input.
            rest = Rest::Pipe(Box::new(io::empty()));
        }
        let start = Cursor::new(start);
        Ok(Self { start, rest })
    }

    pub fn start(&self) -> &[u8] {
        self.start.get_ref()
    }

    /// A pipe has none.
    pub fn size(&self) -> Option<u64> {
        match self.rest {
            Rest::File(_, size) => Some(size),
            Rest::Pipe(_) => None,
        }
    }

    pub fn read_all(self, max_bytes: u64) -> Result<Vec<u8>> {
        let too_large = || {
            invalid_file(format!("it is larger than the limit of {max_bytes} bytes"))
                .with("limit", max_bytes)
        };
        let expected = self.size().unwrap_or(0);
        if expected > max_bytes {
            return Err(too_large());
        }
        let mut bytes = super::try_collect(expected as usize, [])?;
        (self.take(max_bytes + 1).read_to_end(&mut bytes)).map_err(read_failure)?;
        match bytes.len() as u64 > max_bytes {
            true => Err(too_large()),
            false => Ok(bytes),
        }
    }

    /// The whole of it, and its size. A pipe is held in memory for this.
    pub fn seekable(self) -> Result<(Box<dyn ReadSeek>, u64)> {
        if let Rest::File(mut file, size) = self.rest {
            file.rewind().map_err(read_failure)?;
            return Ok((Box::new(file), size));
        }
        let bytes = self.read_all(MAX_UNSIZED_BYTES)?;
        let size = bytes.len() as u64;
        Ok((Box::new(Cursor::new(bytes)), size))
    }
}

impl Rest {
    fn reader(&mut self) -> &mut dyn Read {
        match self {
            Self::File(file, _) => file,
            Self::Pipe(pipe) => pipe,
        }
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.start.read(buffer)? {
            0 => self.rest.reader().read(buffer),
            count => Ok(count),
        }
    }
}
