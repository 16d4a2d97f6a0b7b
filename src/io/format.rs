//! Telling a file's format, from its name or from its first bytes.

use std::path::Path;

use super::npy;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum Format {
    Npy,
    Npz,
    Mat,
    Csv,
    Tsv,
    Txt,
    Png,
    Raw,
    #[cfg_attr(feature = "cli", value(skip))]
    Wav,
}

/// How files start that hold numbers in a way that we do not read, and would be garbage as raw bytes.
const FOREIGN: [(&[u8], &str); 18] = [
    (b"\x89HDF\r\n", "an HDF5 file"),
    (b"HDF5-based Julia", "a JLD2 file"),
    (b"CDF\x01", "a netCDF file"),
    (b"CDF\x02", "a netCDF file"),
    (b"SIMPLE  =", "a FITS file"),
    (b"PAR1", "a Parquet file"),
    (b"ARROW1", "an Arrow file"),
    (b"Octave-1-", "in Octave's own binary format"),
    (b"\x80\x04\x95", "a Python pickle"),
    (b"\x80\x05\x95", "a Python pickle"),
    (b"\x1f\x8b\x08", "compressed by gzip"),
    (b"\xfd7zXZ\0", "compressed by xz"),
    (b"\x28\xb5\x2f\xfd", "compressed by zstd"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1", "an .xls workbook"),
    (b"II*\0\x08\0\0\0", "a TIFF picture"),
    (b"\xff\xd8\xff\xe0\0\x10JFIF", "a JPEG picture"),
    (b"fLaC", "FLAC audio"),
    (b"OggS\0", "Ogg audio"),
];

impl Format {
    /// The format that the extension names.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        Some(match extension(path)?.as_str() {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "mat" => Self::Mat,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "txt" => Self::Txt,
            "png" => Self::Png,
            "bin" | "raw" => Self::Raw,
            "wav" => Self::Wav,
            _ => return None,
        })
    }

    /// The format whose signature a file starts with.
    pub(super) fn starting(start: &[u8]) -> Option<Self> {
        let has = |at: usize, signatures: &[&[u8]]| {
            let rest = start.get(at..).unwrap_or_default();
            signatures.iter().any(|it| rest.starts_with(it))
        };
        Some(match () {
            () if has(0, &[npy::MAGIC]) => Self::Npy,
            () if has(0, &[b"PK\x03\x04", b"PK\x05\x06"]) => Self::Npz,
            () if has(0, &[b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file"]) => Self::Mat,
            () if has(0, &[b"\x89PNG\r\n"]) => Self::Png,
            () if has(0, &[b"RIFF", b"RIFX", b"RF64"]) && has(8, &[b"WAVE"]) => Self::Wav,
            () => return None,
        })
    }

    pub(super) fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv | Self::Txt)
    }

    /// Whether it holds arrays by name.
    pub(super) fn is_archive(self) -> bool {
        matches!(self, Self::Npz | Self::Mat)
    }
}

/// What a file that starts so is, if it is known and cannot be read.
pub(super) fn foreign(start: &[u8]) -> Option<&'static str> {
    let found = FOREIGN.iter().find(|it| start.starts_with(it.0));
    found.map(|it| it.1)
}

pub(super) fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

/// Whether the extension names any format of arrays.
pub(crate) fn names_array(path: &Path) -> bool {
    Format::of(path).is_some()
}

/// Whether the extension names a PNG picture.
pub(crate) fn names_picture(path: &Path) -> bool {
    Format::of(path) == Some(Format::Png)
}

/// The file and the array that `FILE.npz:NAME` or `FILE.mat:NAME` means, unless a file has that very name.
pub(crate) fn split_member(path: &Path) -> Option<(&Path, &str)> {
    let text = path.to_str().filter(|_| !path.exists())?;
    let folder = path.parent().filter(|folder| folder.is_dir());
    let start = folder.map_or(0, |folder| folder.as_os_str().len());
    let rest = text.get(start..)?.to_ascii_lowercase();
    let dot = [".npz:", ".mat:"].map(|it| rest.find(it));
    let colon = start + dot.into_iter().flatten().min()? + ".npz".len();
    Some((Path::new(&text[..colon]), &text[colon + 1..]))
}
