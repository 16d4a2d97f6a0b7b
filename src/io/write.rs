//! Writing arrays in the format that a path names.

use std::io::{IsTerminal, Write};
use std::path::Path;

use super::format::{Format, extension, split_member};
use super::staged::{Staged, check_writable, destination, is_standard_output};
use super::{Array, DType, binary, in_file, listed, mat, npy, npz, one_line, read, table};
use crate::error::{Error, Result};

/// Extensions that promise another program a format that we do not write.
const UNWRITTEN: &str = "arrow bmp bz2 dat exr feather fits flac gif gz h5 hdf hdf5 jld jld2 jpeg jpg \
    json mp3 mtx nc ods ogg parquet pdf pickle pkl pt pth rdata rds safetensors svg tif tiff toml \
    wav webp xls xlsx xml xz yaml zarr zip zst";

/// Where an array goes, and how.
pub(crate) struct Output<'a> {
    /// Without a member's name.
    path: &'a Path,
    member: Option<&'a str>,
    format: Format,
    is_guessed: bool,
}

impl<'a> Output<'a> {
    /// In `format`, or else the one that the extension names, or else `.npy`. A terminal gets text.
    pub(crate) fn new(path: &'a Path, format: Option<Format>) -> Self {
        let (path, member) = split_member(path).map_or((path, None), |it| (it.0, Some(it.1)));
        let stated = format.or(Format::of(path).filter(|&it| it != Format::Wav));
        let usual = || match is_standard_output(path) && std::io::stdout().is_terminal() {
            true => Format::Txt,
            false => Format::Npy,
        };
        Self {
            path,
            member,
            format: stated.unwrap_or_else(usual),
            is_guessed: stated.is_none(),
        }
    }

    pub(crate) fn path(&self) -> &'a Path {
        self.path
    }

    /// Fails now if writing later is bound to. Returns a warning if the file will not be what its name says.
    pub(crate) fn check(&self) -> Result<Option<String>> {
        check_writable(self.path)?;
        if self.member.is_some() {
            self.check_member().map_err(in_file(self.path))?;
        }
        let is_known = |found: &String| UNWRITTEN.split(' ').any(|it| it == found);
        let known = extension(self.path).filter(|it| self.is_guessed && is_known(it));
        Ok(known.map(|extension| {
            format!(
                "isogpu does not write .{extension}, so {} gets NumPy's format; it writes .npy, .npz, .mat, .csv, .tsv, .txt, .png and .bin",
                one_line(self.path)
            )
        }))
    }

    /// Fails if this would replace the archive that `input` is one part of.
    pub(crate) fn check_spares(&self, input: &Path) -> Result<()> {
        let file = split_member(input).map_or(input, |it| it.0);
        if destination(file) != destination(self.path) {
            return Ok(());
        }
        match self.old_members() {
            names if names.len() > 1 => Err(in_file(self.path)(would_lose(&names))),
            _ => Ok(()),
        }
    }

    /// Fails if the format cannot hold such an array.
    pub(crate) fn check_holds(&self, dtype: DType, shape: &[usize]) -> Result<()> {
        match self.format {
            #[cfg(feature = "cli")]
            Format::Png => super::png::picture_of(dtype, shape).map(drop),
            Format::Mat => mat::check_holds(dtype, shape),
            _ => Ok(()),
        }
        .map_err(in_file(self.path))
    }

    /// Writes a file that takes its place when it is committed. An archive calls its array as NumPy would.
    pub(crate) fn stage(&self, array: &Array) -> Result<Staged> {
        self.stage_with(("arr_0", array), &[])
    }

    /// As [`stage`](Self::stage). An archive gets the `others` too, unless its path names one array.
    pub(crate) fn stage_with(
        &self,
        (name, array): (&str, &Array),
        others: &[(&str, &Array)],
    ) -> Result<Staged> {
        self.check_holds(array.dtype(), array.shape())?;
        let mut all = vec![(self.member.unwrap_or(name), array)];
        match self.member {
            Some(_) => self.check_member().map_err(in_file(self.path))?,
            None => all.extend(others),
        }
        Staged::write(self.path, |writer: &mut dyn Write| match self.format {
            Format::Npz => npz::write(writer, &all),
            Format::Mat => mat::write(writer, &all),
            Format::Csv => table::write(writer, array, ','),
            Format::Tsv => table::write(writer, array, '\t'),
            Format::Txt => table::write(writer, array, ' '),
            #[cfg(feature = "cli")]
            Format::Png => super::png::write(writer, array),
            Format::Raw => binary::write(writer, array),
            _ => npy::write(writer, array),
        })
    }

    /// `FILE:NAME` looks as if it added to the file, so it must not replace other arrays.
    fn check_member(&self) -> Result<()> {
        let name = self.member.unwrap_or_default();
        match self.format {
            Format::Mat => mat::check_name(name)?,
            Format::Npz if !name.is_empty() => {}
            Format::Npz => return Err(Error::invalid_argument("no name follows the colon")),
            _ => {
                let message = "only .npz and .mat have names for their arrays";
                return Err(Error::invalid_argument(message));
            }
        }
        match self.old_members() {
            names if names.iter().any(|old| old != name) => Err(would_lose(&names)),
            _ => Ok(()),
        }
    }

    /// All that the file holds now, if it is an archive.
    fn old_members(&self) -> Vec<String> {
        match read::peek(self.path) {
            Some((Format::Npz, source)) => npz::Archive::open(source).map(|it| it.names()).ok(),
            Some((Format::Mat, source)) => mat::list(source).map(mat::Contents::all).ok(),
            _ => None,
        }
        .unwrap_or_default()
    }
}

fn would_lose(names: &[String]) -> Error {
    Error::invalid_argument(format!(
        "it holds {}, and an output replaces the whole file; write to another",
        listed(names)
    ))
}

/// Fails if the format that the extension names cannot hold such an array.
#[cfg(feature = "cli")]
pub(crate) fn check_holds(path: &Path, dtype: DType, shape: &[usize]) -> Result<()> {
    Output::new(path, None).check_holds(dtype, shape)
}

/// Writes the format that the extension names, or `.npy` if it names none.
pub(crate) fn write_array(path: &Path, array: &Array) -> Result<()> {
    stage_array(path, array)?.commit()
}

/// Like [`write_array`], but the file takes its place only when it is committed.
pub(crate) fn stage_array(path: &Path, array: &Array) -> Result<Staged> {
    Output::new(path, None).stage(array)
}
