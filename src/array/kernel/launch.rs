//! Separates a kernel's structure from its arguments, and launches it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::fuse::{Fused, Step, Stream, Value};
use super::nest::Piece;
use super::{Engine, MAX_LANES, library, map, matmul, reduce, scan};
use crate::array::graph::Memory;
use crate::array::op::Op;
use crate::device::ARRAY_KERNEL;
use crate::shader::Options;
use crate::{Buffer, DType, Kernel, Result};

/// CUDA passes a uniform of this many words with the launch itself, so the arguments come in several.
pub(super) const BLOCK_WORDS: usize = 32;
pub(super) const BLOCKS: [&str; 6] = ["p0", "p1", "p2", "p3", "p4", "p5"];
/// The arguments start with a zero, the grid's width and its workgroups, and then this many for the sink.
pub(super) const SINK_WORDS: usize = 6;
pub(super) const HEADER_WORDS: usize = 3 + SINK_WORDS;

/// What becomes of the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Sink {
    Map(map::Tile),
    Scatter(map::Update),
    Reduce(reduce::Reduce),
    Scan(scan::Scan),
    Product(matmul::Product),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Mode {
    Read,
    Write,
    Atomic,
}

/// An array of words, or of vectors of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Binding {
    pub dtype: DType,
    /// How many elements are moved at once: 1, or all of a thread's.
    pub lanes: usize,
    pub mode: Mode,
}

impl Binding {
    /// Of an element of the WGSL array.
    pub fn granule_bytes(self) -> usize {
        (self.dtype.size() * self.lanes).clamp(4, 16)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Access {
    pub binding: Option<u8>,
    /// Its stride along the lanes' axis, if that is 0 or 1.
    pub stride: Option<u8>,
}

/// All that a kernel's text depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Program {
    pub sink: Sink,
    pub steps: Vec<(Step, DType)>,
    pub roots: Vec<Value>,
    pub rank: usize,
    pub lanes: Lanes,
    pub streams: Vec<Access>,
    /// The binding of each.
    pub windows: Vec<u8>,
    pub bindings: Vec<Binding>,
    pub constant_words: usize,
}

/// A thread takes `count` neighbours along `axis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lanes {
    pub count: usize,
    pub axis: usize,
}

/// What a kernel writes.
#[derive(Clone, Copy)]
pub(super) enum Output {
    /// The last stream, to which it may write whole vectors.
    Vectors,
    /// The last stream, element by element.
    Elements,
    /// The last window.
    Window(Mode),
}

/// The workgroups of one launch, and the sink's arguments.
pub(super) type Grid = (usize, [usize; SINK_WORDS]);

impl Stream {
    /// Whether each thread's lanes are one aligned vector, which lies inside the memory.
    pub fn is_vector(&self, lanes: Lanes) -> bool {
        let (layout, size) = (&self.layout, self.dtype.size());
        let is_aligned = |(axis, (len, stride)): (usize, (usize, isize))| match axis == lanes.axis {
            true => stride == 1,
            false => len == 1 || stride.unsigned_abs().is_multiple_of(lanes.count),
        };
        let end = self.span(layout.offset, &layout.shape).end;
        self.slots == 1
            && layout.offset.is_multiple_of(lanes.count)
            && layout.axes().enumerate().all(is_aligned)
            && self.memory.as_ref().is_some_and(|memory| {
                memory.is_aligned(16) && end.next_multiple_of(lanes.count) * size <= memory.len()
            })
    }
}

impl Fused {
    /// As many elements as make the widest access, where that is worth the longer code.
    pub(super) fn lanes_for_bandwidth(&self) -> usize {
        const MAX_COST: usize = 200;
        let stored = self.streams.iter().filter(|it| it.memory.is_some());
        let widest = stored.map(|it| it.dtype.size()).fold(4, usize::max);
        match 16 / widest {
            lanes if lanes * self.cost() <= MAX_COST => lanes,
            _ => 1,
        }
    }

    fn checks_indices(&self) -> bool {
        self.steps
            .iter()
            .any(|it| matches!(it.0, Step::Apply(Op::CheckIndex, ..)))
    }
}

impl Engine {
    /// Launches the kernel for `fused` on each of its pieces of `shape`.
    pub(super) fn launch(
        &self,
        fused: &Fused,
        (sink, lanes, output): (Sink, Lanes, Output),
        shape: &[usize],
        grid: impl Fn(&Piece) -> Grid,
    ) -> Result<()> {
        let (program, owners) = self.program(fused, sink, lanes, output);
        let (bindings, streams) = (program.bindings.clone(), program.streams.clone());
        let kernel = self.kernel(program)?;
        for piece in fused.pieces(shape) {
            // Each binding's memory, and the number of its first element.
            let mut bound = SmallVec::<[(Buffer<u8>, usize); 4]>::new();
            for (&owner, &binding) in owners.iter().zip(&bindings) {
                let stream = &fused.streams[owner];
                if let Some(memory) = &stream.memory {
                    let span = match memory.len() <= self.machine.binding_bytes {
                        true => 0..memory.len() / stream.dtype.size(),
                        false => stream.span(stream.start(&piece), &piece.shape),
                    };
                    bound.push(bind(memory, binding, span));
                }
            }
            for (window, &binding) in fused.windows.iter().zip(&bindings[owners.len()..]) {
                bound.push(bind(&window.memory, binding, window.range.clone()));
            }

            let (groups, sink_words) = grid(&piece);
            // Not every driver takes more than 65,535 workgroups along one axis.
            let rows = groups.div_ceil(65_535);
            let width = groups.div_ceil(rows);
            let header = [0, width, groups].into_iter().chain(sink_words);
            let mut words: Vec<u32> = Vec::with_capacity(2 * BLOCK_WORDS);
            words.extend(
                header
                    .chain(piece.shape.iter().copied())
                    .map(|it| it as u32),
            );
            for (stream, access) in fused.streams.iter().zip(&streams) {
                let first = access.binding.map_or(0, |at| bound[usize::from(at)].1);
                words.push((stream.start(&piece) - first) as u32);
                words.extend(stream.layout.strides.iter().map(|&stride| stride as u32));
            }
            for window in &fused.windows {
                words.extend([window.range.start as u32, window.range.len() as u32]);
            }
            words.extend_from_slice(&fused.constants);
            words.resize(words.len().next_multiple_of(BLOCK_WORDS), 0);

            let mut call = kernel.call().workgroups([width as u32, rows as u32]);
            let mut rest = &words[..];
            for (at, name) in BLOCKS.iter().enumerate().take(words.len() / BLOCK_WORDS) {
                let block;
                (block, rest) = rest.split_at(if at + 1 < BLOCKS.len() {
                    BLOCK_WORDS
                } else {
                    rest.len()
                });
                call = call.uniform_bytes(name, bytemuck::cast_slice(block));
            }
            for (at, (buffer, _)) in bound.iter_mut().enumerate() {
                call = call.bind_mut(&BINDING_NAMES[at * 3..][..3], buffer);
            }
            call.launch()?;
        }
        Ok(())
    }

    /// Also returns a stream of each binding that streams have. The windows' bindings follow those.
    fn program(
        &self,
        fused: &Fused,
        sink: Sink,
        lanes: Lanes,
        output: Output,
    ) -> (Program, Vec<usize>) {
        let (mut bindings, mut owners) = (Vec::<Binding>::new(), Vec::<usize>::new());
        // The lanes past an end must repeat a real index, not check whatever lies there.
        let reads_vectors = !fused.checks_indices();
        let mut streams = Vec::with_capacity(fused.streams.len());
        for (at, stream) in fused.streams.iter().enumerate() {
            let written = (at + 1 == fused.streams.len()).then_some(output);
            let binding = stream.memory.as_ref().map(|memory| {
                let shares = |&owner: &usize| {
                    let owner: &Stream = &fused.streams[owner];
                    owner
                        .memory
                        .as_ref()
                        .is_some_and(|it| Arc::ptr_eq(it, memory))
                        && (memory.len() <= self.machine.binding_bytes
                            || owner.layout.coincides(&stream.layout))
                };
                let index = owners.iter().position(shares).unwrap_or_else(|| {
                    owners.push(at);
                    bindings.push(Binding {
                        dtype: stream.dtype,
                        lanes: lanes.count,
                        mode: Mode::Read,
                    });
                    bindings.len() - 1
                });
                let (takes_vectors, mode) = match written {
                    Some(Output::Vectors) => (true, Mode::Write),
                    Some(Output::Elements) => (false, Mode::Write),
                    _ => (reads_vectors, Mode::Read),
                };
                let binding = &mut bindings[index];
                if !(takes_vectors && stream.is_vector(lanes)) {
                    binding.lanes = 1;
                }
                // Threads share the words of narrow elements.
                binding.mode = match mode {
                    Mode::Write if binding.lanes * stream.dtype.size() < 4 => Mode::Atomic,
                    mode => mode,
                };
                index as u8
            });
            streams.push(Access {
                binding,
                stride: match stream.layout.strides[lanes.axis] {
                    _ if fused.shape[lanes.axis] == 1 => Some(1),
                    stride @ 0..=1 => Some(stride as u8),
                    _ => None,
                },
            });
        }
        let windows = fused.windows.iter().enumerate().map(|(at, window)| {
            bindings.push(Binding {
                dtype: window.dtype,
                lanes: 1,
                mode: match output {
                    Output::Window(mode) if at + 1 == fused.windows.len() => mode,
                    _ => Mode::Read,
                },
            });
            bindings.len() as u8 - 1
        });
        let program = Program {
            windows: windows.collect(),
            sink,
            steps: fused.steps.clone(),
            roots: fused.roots.clone(),
            rank: fused.shape.len(),
            lanes,
            streams,
            bindings,
            constant_words: fused.constants.len(),
        };
        (program, owners)
    }

    fn kernel(&self, program: Program) -> Result<Kernel> {
        let key = (program, self.gpu.has_strict_float());
        if let Some(kernel) = self.common.kernels.lock().get(&key) {
            return Ok(kernel.clone());
        }
        let source = library::link(key.0.wgsl(), self.machine.floats);
        let (job, resident_workgroups) = match key.0.sink {
            Sink::Map(_) => ("map", None),
            Sink::Scatter(_) => ("scatter", None),
            Sink::Reduce(_) => ("reduce", None),
            Sink::Scan(_) => ("scan", None),
            Sink::Product(product) => ("matmul", product.resident_workgroups()),
        };
        // It runs unchecked. Every stream's layout lies inside its memory, threads clamp their coordinates to the
        // loops' extents, and an index from data is compared with its window.
        let options = Options {
            strict_float: key.1,
            skip_workgroup_zeroing: true,
            resident_workgroups,
            ..Options::default()
        };
        let kernel = self
            .gpu
            .builtin_kernel(&format!("{ARRAY_KERNEL} {job}"), &source, options)?;
        let _evicted = self.common.kernels.lock().push(key, kernel.clone());
        Ok(kernel)
    }
}

/// Three characters each, as `wgsl` declares them.
const BINDING_NAMES: &str =
    "b00b01b02b03b04b05b06b07b08b09b10b11b12b13b14b15b16b17b18b19b20b21b22b23";

/// The part of `memory` around the elements `span` that every driver can bind, and its first element.
fn bind(memory: &Memory, binding: Binding, span: std::ops::Range<usize>) -> (Buffer<u8>, usize) {
    let (size, granule) = (binding.dtype.size(), binding.granule_bytes());
    let start = span.start * size / 256 * 256;
    let end = (span.end.next_multiple_of(MAX_LANES) * size).min(memory.len());
    (memory.alias(start..end / granule * granule), start / size)
}
