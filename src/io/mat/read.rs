//! Finding one array in a MATLAB file, by a name such as `fibre.betas`, `runs(2).field` or `modes{3}`.
//!
//! The file is streamed, so memory holds that array and no more.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use flate2::read::ZlibDecoder;

use super::element::{Elements, Tag, damaged};
use super::{CODES, COMPRESSED, HEADER_BYTES, IS_COMPLEX, IS_LOGICAL, MATRIX};
use crate::error::{Error, ErrorKind, Result};
use crate::io::array::byte_count;
use crate::io::source::{ReadSeek, Source};
use crate::io::{
    Array, DType, MAX_EXPANDED_BYTES, MAX_MEMBERS, ReadOptions, Shape, invalid_file, listed,
    read_failure,
};

const CELL: u32 = 1;
const STRUCT: u32 = 2;
const CHAR: u32 = 4;
const SPARSE: u32 = 5;
/// A `string`, a `table` or another object of a newer class.
const OPAQUE: u32 = 17;

const MAX_DEPTH: usize = 32;
/// Of a full name.
const MAX_NAME_BYTES: usize = 4096;

/// The full names of what a file holds.
#[derive(Default)]
pub(in crate::io) struct Contents {
    pub arrays: Vec<String>,
    /// Text, sparse matrices and objects.
    others: Vec<String>,
}

impl Contents {
    pub fn all(self) -> Vec<String> {
        [self.others, self.arrays].concat()
    }

    pub fn left_out(&self) -> Option<String> {
        let names = listed(&self.others);
        (!names.is_empty()).then(|| format!("left out, as not full numeric arrays: {names}"))
    }
}

pub(in crate::io) fn list(source: Source) -> Result<Contents> {
    Ok(MatFile::open(source, None)?.search(None)?.contents)
}

/// The array that `options` names, or else the only one. A row or a column has one axis.
pub(in crate::io) fn read(
    source: Source,
    options: &ReadOptions,
    notices: &mut Vec<String>,
) -> Result<Array> {
    let mut file = MatFile::open(source, options.member.as_deref())?;
    let name = match &options.member {
        Some(name) => name.clone(),
        None => {
            let contents = file.search(None)?.contents;
            let default = options.default_member.as_ref();
            match (&contents.arrays[..], default) {
                (all, Some(name)) if all.contains(name) => name.clone(),
                ([only], _) => {
                    notices.extend(contents.left_out());
                    only.clone()
                }
                ([], _) if contents.others.is_empty() => {
                    return Err(invalid_file("it has no variable"));
                }
                ([], _) => contents.others[0].clone(),
                (all, _) => {
                    return Err(Error::invalid_argument(format!(
                        "it has the arrays {}; pick one as FILE.mat:NAME",
                        listed(all)
                    )));
                }
            }
        }
    };
    let Some(array) = file.search(Some(&name))?.found else {
        let mut all = file.search(None)?.contents.all();
        let is_inside = |other: &String| leads_to(&name, other);
        if all.iter().any(is_inside) {
            all.retain(is_inside);
            let names = listed(&all);
            return Err(Error::invalid_argument(format!(
                "`{name}` is not an array, but holds {names}; pick one as FILE.mat:NAME"
            )));
        }
        return Err(invalid_file(match all.is_empty() {
            true => format!("it has no variable `{name}`"),
            false => format!("it has no variable `{name}`, but {}", listed(&all)),
        }));
    };
    match *array.shape() {
        [1, len] | [len, 1] if !options.keeps_axes => array.reshape(&[len]),
        _ => Ok(array),
    }
}

/// Whether `name` is a part of `parent`.
fn leads_to(parent: &str, name: &str) -> bool {
    (name.strip_prefix(parent)).is_some_and(|rest| rest.starts_with(['.', '(', '{']))
}

struct MatFile {
    reader: BufReader<Box<dyn ReadSeek>>,
    size: u64,
    is_big_endian: bool,
}

impl MatFile {
    fn open(source: Source, wanted: Option<&str>) -> Result<Self> {
        let resave = match wanted.and_then(|name| name.split(['.', '(', '{']).next()) {
            Some(name) => format!("load it and run save('{name}.mat', '{name}', '-v7')"),
            None => "load it and run save('data.mat', '-v7')".to_owned(),
        };
        let is_big_endian = match source.start().get(124..HEADER_BYTES as usize) {
            Some(b"\x00\x01IM") => false,
            Some(b"\x01\x00MI") => true,
            Some(b"\x00\x02IM" | b"\x02\x00MI") => {
                let message = format!(
                    "it is a MATLAB v7.3 file, which isogpu does not read; in MATLAB, {resave}"
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            _ => {
                return Err(invalid_file(format!(
                    "it is not a MATLAB level-5 file; in MATLAB or Octave, {resave}"
                )));
            }
        };
        let (reader, size) = source.seekable()?;
        Ok(Self {
            reader: BufReader::new(reader),
            size,
            is_big_endian,
        })
    }

    /// Reads the array `wanted`, or else lists everything.
    fn search<'a>(&mut self, wanted: Option<&'a str>) -> Result<Search<'a>> {
        let mut search = Search {
            wanted,
            ..Search::default()
        };
        let mut start = HEADER_BYTES;
        while start < self.size && search.found.is_none() {
            (self.reader.seek(SeekFrom::Start(start))).map_err(read_failure)?;
            let mut elements = Elements::new(&mut self.reader, self.is_big_endian);
            let tag = elements.tag(u64::MAX)?;
            start += tag.end;
            if start > self.size {
                return Err(read_failure(io::ErrorKind::UnexpectedEof.into()));
            }
            search.is_compressed = tag.kind == COMPRESSED;
            if !search.is_compressed {
                search.visit(&mut elements, tag, None, 0)?;
                continue;
            }
            let mut inflated = BufReader::new(ZlibDecoder::new(elements.take(tag.len)));
            let mut elements = Elements::new(&mut inflated, self.is_big_endian);
            let tag = elements.tag(u64::MAX)?;
            search.visit(&mut elements, tag, None, 0)?;
            if search.found.is_some() {
                // The checksum is tested at the stream's end.
                elements.skip_to(tag.end)?;
                if io::copy(&mut elements.take(8), &mut io::sink()).map_err(read_failure)? == 8 {
                    return Err(damaged("a variable is longer than it says"));
                }
            }
        }
        Ok(search)
    }
}

#[derive(Default)]
struct Search<'a> {
    wanted: Option<&'a str>,
    found: Option<Array>,
    contents: Contents,
    /// Of the variable that is being read.
    is_compressed: bool,
}

/// What every `MATRIX` starts with.
struct Heading {
    flags: u32,
    shape: Vec<usize>,
    name: String,
}

impl Heading {
    fn read(elements: &mut Elements, end: u64) -> Result<Self> {
        let tag = elements.tag(end)?;
        let flags = elements.words(tag)?.first().copied();
        let flags = flags.ok_or_else(|| damaged("an array has no class"))?;
        let (mut tag, mut shape) = (elements.tag(end)?, Vec::new());
        // An opaque object has its name, in bytes, where others have their shape.
        if flags & 0xFF != OPAQUE || tag.kind != 1 {
            shape.extend(elements.words(tag)?.iter().map(|&axis| axis as usize));
            tag = elements.tag(end)?;
        }
        let name = name_in(&elements.bytes(tag)?);
        Ok(Self { flags, shape, name })
    }

    fn class(&self) -> u32 {
        self.flags & 0xFF
    }

    fn len(&self) -> usize {
        (self.shape.iter()).fold(1, |len, &axis| len.saturating_mul(axis))
    }

    /// None unless it is a full numeric array.
    fn dtype(&self) -> Option<DType> {
        let real = CODES.iter().find(|it| it.1 == self.class())?.0;
        Some(match () {
            () if self.flags & IS_COMPLEX != 0 => real.complex(),
            () if self.flags & IS_LOGICAL != 0 => DType::Bool,
            () => real,
        })
    }
}

fn name_in(bytes: &[u8]) -> String {
    let name = bytes.split(|&byte| byte == 0).next();
    String::from_utf8_lossy(name.unwrap_or_default()).into()
}

impl Search<'_> {
    /// Looks into the `MATRIX` whose data comes next. A part of another has its `name` from that.
    fn visit(
        &mut self,
        elements: &mut Elements,
        tag: Tag,
        name: Option<&str>,
        depth: usize,
    ) -> Result<()> {
        if tag.kind != MATRIX {
            return Err(damaged("something else stands where an array should"));
        }
        if depth > MAX_DEPTH {
            let message = format!("its structs and cells nest over the limit of {MAX_DEPTH} deep");
            return Err(invalid_file(message).with("limit", MAX_DEPTH));
        }
        // A part that was never set has not even a heading.
        if tag.len == 0 {
            if name.is_some() && name == self.wanted {
                self.found = Some(Array::zeros(DType::F64, &[0, 0])?);
            }
            return Ok(());
        }
        let heading = Heading::read(elements, tag.end)?;
        let name = name.unwrap_or(&heading.name);
        if name.len() > MAX_NAME_BYTES {
            return Err(damaged("a name is too long"));
        }
        // What has no name is MATLAB's own store for objects.
        if name.is_empty() || !self.cares_for(name) {
            return Ok(());
        }
        match heading.class() {
            CELL => (1..=heading.len()).try_for_each(|number| {
                self.visit_part(elements, tag.end, &format!("{name}{{{number}}}"), depth)
            }),
            STRUCT => self.visit_struct(elements, tag.end, name, heading.len(), depth),
            _ if self.wanted.is_none() => self.note(name, &heading),
            _ if self.wanted == Some(name) => {
                let array = self.load(elements, tag.end, &heading);
                self.found = Some(array.map_err(|it| it.context(format_args!("`{name}`")))?);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn cares_for(&self, name: &str) -> bool {
        (self.wanted).is_none_or(|wanted| wanted == name || leads_to(name, wanted))
    }

    fn visit_struct(
        &mut self,
        elements: &mut Elements,
        end: u64,
        name: &str,
        len: usize,
        depth: usize,
    ) -> Result<()> {
        let tag = elements.tag(end)?;
        let width = elements.words(tag)?.first().map_or(1, |&it| it.max(1));
        let tag = elements.tag(end)?;
        let fields = elements.bytes(tag)?;
        if width as usize > MAX_NAME_BYTES {
            return Err(damaged("a name is too long"));
        }
        if fields.is_empty() {
            return Ok(());
        }
        for number in 1..=len {
            for field in fields.chunks(width as usize) {
                let part = match len {
                    1 => format!("{name}.{}", name_in(field)),
                    _ => format!("{name}({number}).{}", name_in(field)),
                };
                self.visit_part(elements, end, &part, depth)?;
            }
        }
        Ok(())
    }

    fn visit_part(
        &mut self,
        elements: &mut Elements,
        end: u64,
        name: &str,
        depth: usize,
    ) -> Result<()> {
        let tag = elements.tag(end)?;
        if self.found.is_none() && self.cares_for(name) {
            self.visit(elements, tag, Some(name), depth + 1)?;
        }
        elements.skip_to(tag.end)
    }

    fn note(&mut self, name: &str, heading: &Heading) -> Result<()> {
        let Contents { arrays, others } = &mut self.contents;
        if arrays.len() + others.len() == MAX_MEMBERS {
            return Err(invalid_file(format!(
                "it is over the limit of {MAX_MEMBERS} arrays that can be listed; pick one that it has as FILE.mat:NAME"
            )));
        }
        match heading.dtype() {
            Some(_) => arrays.push(name.to_owned()),
            None => others.push(name.to_owned()),
        }
        Ok(())
    }

    fn load(&self, elements: &mut Elements, end: u64, heading: &Heading) -> Result<Array> {
        let Some(dtype) = heading.dtype() else {
            let what = match heading.class() {
                CHAR => "text",
                SPARSE => "a sparse matrix, which full() makes one",
                _ => "an object",
            };
            return Err(invalid_file(format!(
                "it is not a full numeric array, but {what}"
            )));
        };
        let bytes = byte_count(dtype, &heading.shape).map(|bytes| bytes as u64);
        if self.is_compressed && !bytes.as_ref().is_ok_and(|&it| it <= MAX_EXPANDED_BYTES) {
            let message = format!(
                "its {dtype} of shape {} expand to over the limit of {MAX_EXPANDED_BYTES} bytes; save it with '-v6', which does not compress",
                Shape(&heading.shape[..heading.shape.len().min(8)])
            );
            return Err(invalid_file(message).with("limit", MAX_EXPANDED_BYTES));
        }
        bytes.map_err(|error| damaged(error.message()))?;

        let stored = elements.tag(end)?.dtype(heading.len())?;
        let mut array = Array::zeros(dtype, &heading.shape)?;
        elements.values(stored, &mut array, 0)?;
        if dtype.is_complex() {
            let stored = elements.tag(end)?.dtype(heading.len())?;
            elements.values(stored, &mut array, 1)?;
        }
        Ok(array)
    }
}
