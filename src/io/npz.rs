//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use flate2::read::DeflateDecoder;
use parking_lot::Mutex;
use rawzip::{
    CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipArchiveWriter, ZipLocator,
};

use super::source::{ReadSeek, Source};
use super::{
    Array, MAX_EXPANDED_BYTES, MAX_MEMBERS, ReadOptions, invalid_file, listed, npy, read_failure,
};
use crate::error::{Error, ErrorKind, Result};

/// rawzip has the like, but does not export its type.
struct Seeker(Mutex<Box<dyn ReadSeek>>);

impl ReaderAt for Seeker {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut reader = self.0.lock();
        reader.seek(io::SeekFrom::Start(offset))?;
        reader.read(buffer)
    }
}

pub(super) struct Archive {
    zip: ZipArchive<Seeker>,
    /// By the array's name, which is the member's without `.npy`.
    members: BTreeMap<String, (ZipArchiveEntryWayfinder, CompressionMethod)>,
}

fn damaged(cause: rawzip::Error) -> Error {
    invalid_file(format!(
        "it is a zip archive that is damaged or cut short: {cause}"
    ))
}

impl Archive {
    pub fn open(source: Source) -> Result<Self> {
        let (reader, size) = source.seekable()?;
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let zip = ZipLocator::new()
            .locate_in_reader(Seeker(Mutex::new(reader)), &mut buffer, size)
            .map_err(|(_, cause)| damaged(cause))?;
        let (mut members, mut entries) = (BTreeMap::new(), zip.entries(&mut buffer));
        let mut has_others = false;
        while let Some(entry) = entries.next_entry().map_err(damaged)? {
            let path = String::from_utf8_lossy(entry.file_path().as_bytes());
            // macOS adds the second kind when it zips a folder.
            let Some(name) = (path.strip_suffix(".npy")).filter(|it| !it.starts_with("__MACOSX/"))
            else {
                has_others = true;
                continue;
            };
            let member = (entry.wayfinder(), entry.compression_method());
            if members.insert(name.to_owned(), member).is_some() {
                return Err(invalid_file(format!("it has two arrays called `{name}`")));
            }
            if members.len() > MAX_MEMBERS {
                return Err(invalid_file(format!(
                    "it is over the limit of {MAX_MEMBERS} arrays"
                )));
            }
        }
        if members.is_empty() && has_others {
            return Err(invalid_file(
                "it is a zip archive with no .npy file in it, such as .xlsx; save the array as .npy or .csv",
            ));
        }
        Ok(Self { zip, members })
    }

    pub fn names(&self) -> Vec<String> {
        self.members.keys().cloned().collect()
    }

    /// The array that `options` names, or else the only one.
    pub fn read(&self, options: &ReadOptions, notices: &mut Vec<String>) -> Result<Array> {
        let default = (options.default_member.as_ref()).filter(|it| self.members.contains_key(*it));
        let name = options.member.as_ref().or(default);
        let found = match name {
            Some(name) => self.members.get_key_value(name),
            None => self
                .members
                .first_key_value()
                .filter(|_| self.members.len() == 1),
        };
        let Some((name, &(wayfinder, method))) = found else {
            let names = listed(self.members.keys());
            return Err(Error::invalid_argument(match name {
                _ if names.is_empty() => "the archive is empty".to_owned(),
                Some(name) => format!("it has no array `{name}`, only {names}"),
                None => format!("it has the arrays {names}; pick one as FILE.npz:NAME"),
            }));
        };
        let array = self.expand(wayfinder, method, notices);
        array.map_err(|error| error.context(format_args!("array `{name}`")))
    }

    fn expand(
        &self,
        wayfinder: ZipArchiveEntryWayfinder,
        method: CompressionMethod,
        notices: &mut Vec<String>,
    ) -> Result<Array> {
        let entry = self.zip.get_entry(wayfinder).map_err(damaged)?;
        let bytes = wayfinder.uncompressed_size_hint();
        let contents: Box<dyn Read + '_> = match method {
            CompressionMethod::STORE if bytes <= self.zip.end_offset() => Box::new(entry.reader()),
            CompressionMethod::STORE => {
                return Err(invalid_file(
                    "it is said to be larger than the whole archive",
                ));
            }
            CompressionMethod::DEFLATE if bytes <= MAX_EXPANDED_BYTES => {
                Box::new(DeflateDecoder::new(entry.reader()))
            }
            CompressionMethod::DEFLATE => {
                let message = format!(
                    "it expands to {bytes} bytes, over the limit of {MAX_EXPANDED_BYTES}; save it without compression"
                );
                return Err(invalid_file(message).with("limit", MAX_EXPANDED_BYTES));
            }
            _ => {
                let message = format!("it is compressed by {method}, which NumPy does not write");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        let mut contents = entry.verifying_reader(contents.take(bytes));
        let mut start = [0; npy::MAGIC.len()];
        contents.read_exact(&mut start).map_err(read_failure)?;
        if start != *npy::MAGIC {
            return Err(invalid_file("it does not start as a .npy file does"));
        }
        let array = npy::read(&mut contents, Some(bytes), notices)?;
        // The checksum is tested at the member's end.
        io::copy(&mut contents, &mut io::sink()).map_err(read_failure)?;
        Ok(array)
    }
}

/// Uncompressed, as `numpy.savez` writes.
pub(super) fn write(writer: &mut dyn Write, arrays: &[(&str, &Array)]) -> io::Result<()> {
    // A closed pipe has to be seen for what it is.
    let plain = |error: rawzip::Error| match error.kind() {
        rawzip::ErrorKind::IO(cause) => io::Error::new(cause.kind(), cause.to_string()),
        _ => io::Error::other(error),
    };
    let mut zip = ZipArchiveWriter::new(writer);
    for (name, array) in arrays {
        let name = format!("{name}.npy");
        let (mut entry, config) = zip.new_file(name.as_str()).start().map_err(plain)?;
        let mut member = config.wrap(&mut entry);
        npy::write(&mut member, array)?;
        let (_, descriptor) = member.finish().map_err(plain)?;
        entry.finish(descriptor).map_err(plain)?;
    }
    zip.finish().map(drop).map_err(plain)
}
