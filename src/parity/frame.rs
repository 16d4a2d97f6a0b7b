//! The container of a report, and of each message to and from a worker.
//!
//! ```text
//! isogpu KIND VERSION\n
//! section: JSON, {"arrays": [{"dtype", "shape"}, …], "body": …}
//! section: the first array's little-endian bytes, and so on
//! ```
//! A section is its length as a little-endian u64, its bytes, and their CRC-32.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::io::{Array, DType, invalid_file};

pub(super) const VERSION: u32 = 1;
const MAX_JSON_BYTES: u64 = 128 << 20;
const MAX_LINE_BYTES: u64 = 1024;
/// What a login script, a driver or an untouched CUDA kernel may print ahead of a worker's message.
const MAX_NOISE_LINES: usize = 1 << 18;

#[derive(Serialize, Deserialize)]
struct Head<T> {
    arrays: Vec<Form>,
    body: T,
}

#[derive(Serialize, Deserialize)]
struct Form {
    dtype: String,
    shape: Vec<usize>,
}

pub(super) type Arrays = Vec<Arc<Array>>;

pub(super) fn write(
    writer: &mut dyn Write,
    kind: &str,
    body: &impl Serialize,
    arrays: &[Arc<Array>],
) -> io::Result<()> {
    let forms = arrays.iter().map(|array| Form {
        dtype: array.dtype().name().to_owned(),
        shape: array.shape().to_vec(),
    });
    let json = serde_json::to_vec(&Head {
        arrays: forms.collect(),
        body,
    })?;
    if json.len() as u64 > MAX_JSON_BYTES {
        let message = format!("its description is over the limit of {MAX_JSON_BYTES} bytes");
        return Err(io::Error::other(message));
    }
    writeln!(writer, "isogpu {kind} {VERSION}")?;
    for section in std::iter::once(&json[..]).chain(arrays.iter().map(|it| it.bytes())) {
        writer.write_all(&(section.len() as u64).to_le_bytes())?;
        writer.write_all(section)?;
        writer.write_all(&checksum(section))?;
    }
    writer.flush()
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

pub(super) struct Reader<R> {
    source: R,
    position: u64,
    /// A file's size. A stream has none, and may have other text between its frames.
    size: Option<u64>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R, size: Option<u64>) -> Self {
        Self {
            source,
            position: 0,
            size,
        }
    }

    pub fn is_at_end(&mut self) -> bool {
        self.source.fill_buf().is_ok_and(<[u8]>::is_empty)
    }

    pub fn read<T: DeserializeOwned>(&mut self, kind: &str) -> Result<(T, Arrays)> {
        self.title(kind)?;
        let (start, length) = (self.position, self.length("the description")?);
        if length > MAX_JSON_BYTES {
            return Err(self.corrupt("the description", start));
        }
        let mut json = vec![0; length as usize];
        self.section("the description", &mut json)?;
        let head: Head<T> = serde_json::from_slice(&json)
            .map_err(|error| invalid_file(format!("the description is wrong: {error}")))?;
        drop(json);

        let mut arrays = Vec::new();
        for (form, number) in head.arrays.iter().zip(1..) {
            let what = format!("array {number} of {}", head.arrays.len());
            let (start, length) = (self.position, self.length(&what)?);
            let bytes = |dtype: DType| {
                (form.shape.iter()).try_fold(dtype.size(), |bytes, &axis| bytes.checked_mul(axis))
            };
            let dtype = form.dtype.parse().ok();
            let dtype = dtype.filter(|&dtype| bytes(dtype).map(|it| it as u64) == Some(length));
            let dtype = dtype.ok_or_else(|| self.corrupt(&what, start))?;
            let mut array = Array::zeros(dtype, &form.shape).map_err(|it| it.context(&what))?;
            self.section(&what, array.bytes_mut())?;
            arrays.push(Arc::new(array));
        }
        Ok((head.body, arrays))
    }

    fn title(&mut self, kind: &str) -> Result<()> {
        let title = format!("isogpu {kind} ");
        for _ in 0..if self.size.is_some() {
            1
        } else {
            MAX_NOISE_LINES
        } {
            let mut line = Vec::new();
            let read = (&mut self.source)
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line);
            self.position += read.map_err(failure)? as u64;
            let line = String::from_utf8_lossy(&line);
            match line.rsplit_once(&title).map(|it| it.1.strip_suffix('\n')) {
                Some(Some(version)) if version == VERSION.to_string() => return Ok(()),
                Some(Some(version)) if version.ends_with('\r') => {
                    let message =
                        "its line ends were changed, as by a terminal or a transfer as text";
                    return Err(invalid_file(message));
                }
                Some(Some(version)) => {
                    return Err(invalid_file(format!(
                        "the {kind} has format version {version}, and this isogpu reads version {VERSION}"
                    )));
                }
                _ if line.is_empty() => return Err(self.cut("the first line")),
                _ => {}
            }
        }
        Err(invalid_file(format!(
            "it does not start as an isogpu {kind} does"
        )))
    }

    /// Refuses a length that the file cannot hold, before anything of that size is allocated.
    fn length(&mut self, what: &str) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill(what, &mut bytes)?;
        let length = u64::from_le_bytes(bytes);
        match self.size {
            Some(size) if length > size.saturating_sub(self.position) => Err(self.cut(what)),
            _ => Ok(length),
        }
    }

    fn section(&mut self, what: &str, bytes: &mut [u8]) -> Result<()> {
        let (start, mut stored) = (self.position, [0; 4]);
        self.fill(what, bytes)?;
        self.fill(what, &mut stored)?;
        match stored == checksum(bytes) {
            true => Ok(()),
            false => Err(self.corrupt(what, start)),
        }
    }

    fn fill(&mut self, what: &str, bytes: &mut [u8]) -> Result<()> {
        self.source
            .read_exact(bytes)
            .map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => self.cut(what),
                _ => failure(error),
            })?;
        self.position += bytes.len() as u64;
        Ok(())
    }

    fn cut(&self, what: &str) -> Error {
        let end = self.size.unwrap_or(self.position);
        invalid_file(format!("it is cut short at byte {end}, in {what}")).with("cut_at", end)
    }

    fn corrupt(&self, what: &str, start: u64) -> Error {
        invalid_file(format!("{what}, from byte {start} on, is corrupt"))
    }
}

pub(super) fn failure(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot read it: {cause}"))
}
