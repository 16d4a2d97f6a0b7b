//! A run's checkpoint, and the file that keeps it through a kill or a power cut.
//!
//! | part | holds |
//! |---|---|
//! | header | the version, and a checksum of each key of the configuration |
//! | two slots | each a [`Slot`], a spectrum, perhaps a second array of that size, and their checksum |
//! | records | for each row of the energies: that row, its plane if planes are saved, and their checksum |
//!
//! A checkpoint appends its new records, and once they are on the disk, overwrites the older slot. So
//! the newer slot is whole at every moment, and each plane is written once. Numbers are in the host's
//! byte order, and checksums are CRC-32.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
use flate2::Crc;

use super::Method;
use super::dispersion::Dispersion;
use super::model::Model;
use super::solver::{Control, Snapshot};
use crate::io::{Array, in_file, invalid_file, read_failure};
use crate::{Error, ErrorKind, Result};

const MAGIC: [u8; 24] = *b"isogpu propagation run\n\0";
const VERSION: u32 = 1;
const KEYS: usize = 14;
const CHECKSUM_BYTES: usize = 4;

/// In time and in frequency: the first distance with energy at the edge, and the most seen.
pub(super) type Edges = [Option<(f64, f64)>; 2];

/// All that a run needs to go on, besides the first `rows` of its [`History`].
pub(super) struct Checkpoint {
    pub position: u64,
    pub rows: usize,
    pub edges: Edges,
    pub snapshot: Snapshot,
}

/// What a run has kept along the fibre.
pub(super) struct History {
    /// The planes saved so far, among zeros.
    pub planes: Array,
    /// Rows of a distance and each mode's energy. With saves, there is one for each plane.
    pub energies: Vec<f64>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 24],
    version: u32,
    /// Zero until the first checkpoint is whole.
    is_begun: u32,
    keys: [u32; KEYS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    /// Counts the checkpoints from 1.
    number: u64,
    position: u64,
    rows: u64,
    has_companion: u64,
    control: Control,
    /// Zeros for an edge with no energy.
    edges: [[f64; 2]; 2],
}

pub(super) struct CheckpointFile {
    path: PathBuf,
    /// It is made when there is something to put in it.
    file: Option<File>,
    header: Header,
    /// Of the newer slot.
    number: u64,
    rows: usize,
}

impl CheckpointFile {
    /// Returns the checkpoint in the file, if there is one, having read its part of `history`.
    pub fn open(
        path: &Path,
        model: &Model,
        history: &mut History,
    ) -> Result<(Self, Option<Checkpoint>)> {
        let mut opened = Self {
            path: path.to_owned(),
            file: None,
            header: Header {
                magic: MAGIC,
                version: VERSION,
                is_begun: 0,
                keys: fingerprint(model).map(|it| it.1),
            },
            number: 0,
            rows: 0,
        };
        let found = path.exists().then(|| opened.read(model, history));
        let checkpoint = found.transpose().map_err(in_file(path))?.flatten();
        Ok((opened, checkpoint))
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    fn read(&mut self, model: &Model, history: &mut History) -> Result<Option<Checkpoint>> {
        let foreign = || invalid_file("it is not a checkpoint of a propagation");
        if !self.path.is_file() {
            return Err(foreign());
        }
        let opened = File::options().read(true).write(true).open(&self.path);
        let file = self
            .file
            .insert(opened.and_then(locked).map_err(read_failure)?);
        let mut start = Vec::new();
        (file
            .take(size_of::<Header>() as u64)
            .read_to_end(&mut start))
        .map_err(read_failure)?;
        if start.is_empty() {
            return Ok(None);
        }
        let header: Header = bytemuck::try_pod_read_unaligned(&start).map_err(|_| foreign())?;
        if header.magic != MAGIC {
            return Err(foreign());
        }
        check_header(&header, model)?;
        if header.is_begun == 0 {
            return Ok(None);
        }

        let layout = Layout::of(model);
        let mut slots = Vec::new();
        for start in layout.slots {
            let mut slot = Slot::zeroed();
            if read_at(file, start, [bytes_of_mut(&mut slot)])? {
                slots.push((start, slot));
            }
        }
        slots.sort_by_key(|it| std::cmp::Reverse(it.1.number));
        for (start, slot) in slots {
            if let Some(checkpoint) = read_slot(file, start, slot, model)?
                && read_records(file, checkpoint.rows, model, history)?
            {
                (self.header, self.number, self.rows) = (header, slot.number, checkpoint.rows);
                return Ok(Some(checkpoint));
            }
        }
        Err(invalid_file(
            "the checkpoint is damaged or cut short; delete it to start again",
        ))
    }

    /// Returns when the checkpoint is on the disk.
    pub fn write(
        &mut self,
        model: &Model,
        checkpoint: &Checkpoint,
        history: &History,
    ) -> Result<()> {
        self.store(model, checkpoint, history).map_err(|cause| {
            let message = format!("cannot write the checkpoint: {cause}");
            in_file(&self.path)(Error::new(ErrorKind::Io, message).with("stage", "writing"))
        })
    }

    fn store(
        &mut self,
        model: &Model,
        checkpoint: &Checkpoint,
        history: &History,
    ) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(locked(File::create_new(&self.path)?)?),
        };
        let is_first = self.header.is_begun == 0;
        if is_first {
            file.rewind()?;
            file.write_all(bytes_of(&self.header))?;
            file.sync_all()?;
        }
        let layout = Layout::of(model);
        for row in self.rows..checkpoint.rows {
            let energies = &history.energies[row * layout.row_len..][..layout.row_len];
            let plane = &history.planes.bytes()[row * layout.saved_bytes..][..layout.saved_bytes];
            write_checked(file, layout.record(row), [cast_slice(energies), plane])?;
        }
        if checkpoint.rows > self.rows {
            file.sync_all()?;
        }

        let Snapshot {
            spectrum,
            companion,
            control,
        } = &checkpoint.snapshot;
        let slot = Slot {
            number: self.number + 1,
            position: checkpoint.position,
            rows: checkpoint.rows as u64,
            has_companion: companion.is_some().into(),
            control: *control,
            edges: checkpoint.edges.map(|it| it.unwrap_or_default().into()),
        };
        let companion = companion.as_ref().map_or(&[][..], Array::bytes);
        let start = layout.slots[slot.number as usize % 2];
        write_checked(file, start, [bytes_of(&slot), spectrum.bytes(), companion])?;
        file.sync_all()?;
        (self.number, self.rows) = (slot.number, checkpoint.rows);

        if is_first {
            self.header.is_begun = 1;
            file.rewind()?;
            file.write_all(bytes_of(&self.header))?;
            file.sync_all()?;
            // So that the file's name is on the disk too, where a folder can be opened.
            let path = self.path.canonicalize()?;
            let _ = path.parent().map(|it| File::open(it)?.sync_all());
        }
        Ok(())
    }
}

/// Whether a run is keeping its checkpoint in this file now.
#[cfg(feature = "cli")]
pub(crate) fn is_in_use(path: &Path) -> bool {
    let file = File::options().write(true).open(path);
    file.is_ok_and(|file| locked(file).is_err())
}

/// A file system with no locks is no reason to keep no checkpoint.
fn locked(file: File) -> io::Result<File> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another run is using it")),
        _ => Ok(file),
    }
}

/// Where the parts of the file are.
struct Layout {
    slots: [u64; 2],
    records: u64,
    row_len: usize,
    /// Of the plane in a record.
    saved_bytes: usize,
}

impl Layout {
    fn of(model: &Model) -> Self {
        // The parts share no page, so a torn write harms only its own.
        const PAGE: u64 = 4096;
        let plane = model.field.array().bytes().len();
        let slot = (size_of::<Slot>() + CHECKSUM_BYTES) as u64 + 2 * plane as u64;
        let slot = slot.next_multiple_of(PAGE);
        Self {
            slots: [PAGE, PAGE + slot],
            records: PAGE + 2 * slot,
            row_len: 1 + model.modes(),
            saved_bytes: model.saves.map_or(0, |_| plane),
        }
    }

    fn record(&self, row: usize) -> u64 {
        let bytes = self.row_len * size_of::<f64>() + self.saved_bytes + CHECKSUM_BYTES;
        self.records + row as u64 * bytes as u64
    }
}

fn check_header(header: &Header, model: &Model) -> Result<()> {
    if header.version != VERSION {
        let message = format!(
            "it is a checkpoint of version {}, and this isogpu reads version {VERSION}",
            header.version
        );
        return Err(Error::new(ErrorKind::Unsupported, message).with("version", header.version));
    }
    let keys = fingerprint(model).into_iter().zip(header.keys);
    let changed = Vec::from_iter(keys.filter(|(new, old)| new.1 != *old).map(|it| it.0.0));
    match changed.first() {
        None => Ok(()),
        Some(&first) => Err(invalid_file(format!(
            "it is the checkpoint of another configuration, which differs in `{}`",
            changed.join("`, `")
        ))
        .with("key", first)),
    }
}

/// A checksum of each key's value, as the model has it.
fn fingerprint(model: &Model) -> [(&'static str, u32); KEYS] {
    let number = |value: f64| checksum([bytes_of(&value)]);
    let (field, is_mpa) = (model.field.array(), model.method == Method::Mpa);
    let form = [model.modes() as u64, model.points() as u64];
    let betas = match &model.betas {
        Dispersion::Taylor(betas) => checksum([cast_slice(betas)]),
        Dispersion::Table(splines) => checksum(
            (splines.iter()).flat_map(|it| [cast_slice(&it.knots), cast_slice(&it.values)]),
        ),
    };
    [
        ("field", checksum([bytes_of(&form), field.bytes()])),
        ("betas", betas),
        ("coupling", checksum([cast_slice(&model.coupling)])),
        ("wavelength", number(model.wavelength)),
        ("dt", number(model.dt)),
        ("length", number(model.length)),
        ("steps", number(model.steps as f64)),
        ("raman_fraction", number(model.raman_fraction)),
        ("self_steepening", model.self_steepening.into()),
        ("method", is_mpa.into()),
        ("planes", if is_mpa { model.planes as u32 } else { 0 }),
        (
            "tolerance",
            if is_mpa { number(model.tolerance) } else { 0 },
        ),
        ("saves", model.saves.unwrap_or(0) as u32),
        ("step_tolerance", model.step_tolerance.map_or(0, number)),
    ]
}

/// None if it is not whole.
fn read_slot(file: &mut File, start: u64, slot: Slot, model: &Model) -> Result<Option<Checkpoint>> {
    let input = model.field.array();
    let zeros = || Array::zeros(input.dtype(), input.shape());
    let (mut spectrum, mut companion) =
        (zeros()?, (slot.has_companion != 0).then(zeros).transpose()?);
    let parts = [
        &mut [0; size_of::<Slot>()][..],
        spectrum.bytes_mut(),
        companion.as_mut().map_or(&mut [][..], Array::bytes_mut),
    ];
    let rows = usize::try_from(slot.rows).unwrap_or(usize::MAX);
    let is_possible = slot.position <= model.end()
        && slot.control.is_possible(model, slot.position)
        && model
            .saves
            .is_none_or(|saves| slot.rows == 1 + slot.position / (model.end() / saves as u64));
    if !is_possible || !read_checked(file, start, parts)? {
        return Ok(None);
    }
    let edge = |[distance, most]: [f64; 2]| (most > 0.0).then_some((distance, most));
    Ok(Some(Checkpoint {
        position: slot.position,
        rows,
        edges: slot.edges.map(edge),
        snapshot: Snapshot {
            spectrum,
            companion,
            control: slot.control,
        },
    }))
}

/// Whether all are whole.
fn read_records(
    file: &mut File,
    rows: usize,
    model: &Model,
    history: &mut History,
) -> Result<bool> {
    let layout = Layout::of(model);
    let mut energies = vec![0.0; layout.row_len];
    history.energies.clear();
    for row in 0..rows {
        let plane = &mut history.planes.bytes_mut()[row * layout.saved_bytes..];
        let parts = [
            cast_slice_mut(&mut energies),
            &mut plane[..layout.saved_bytes],
        ];
        if !read_checked(file, layout.record(row), parts)? {
            return Ok(false);
        }
        history.energies.extend(&energies);
    }
    Ok(true)
}

fn checksum<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u32 {
    let mut crc = Crc::new();
    parts.into_iter().for_each(|part| crc.update(part));
    crc.sum()
}

fn write_checked<const N: usize>(file: &mut File, start: u64, parts: [&[u8]; N]) -> io::Result<()> {
    file.seek(SeekFrom::Start(start))?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    file.write_all(bytes_of(&checksum(parts)))
}

/// Whether the file has these parts, and they match the checksum that follows.
fn read_checked<const N: usize>(
    file: &mut File,
    start: u64,
    mut parts: [&mut [u8]; N],
) -> Result<bool> {
    let mut stored = [0; CHECKSUM_BYTES];
    let all = (parts.iter_mut().map(|part| &mut **part)).chain([&mut stored[..]]);
    let is_there = read_at(file, start, all)?;
    Ok(is_there && checksum(parts.iter().map(|part| &**part)) == u32::from_ne_bytes(stored))
}

/// Whether the file is long enough to fill the parts.
fn read_at<'a>(
    file: &mut File,
    start: u64,
    parts: impl IntoIterator<Item = &'a mut [u8]>,
) -> Result<bool> {
    file.seek(SeekFrom::Start(start)).map_err(read_failure)?;
    match parts.into_iter().try_for_each(|part| file.read_exact(part)) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        other => other.map(|()| true).map_err(read_failure),
    }
}
