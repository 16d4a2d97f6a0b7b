//! Fills and copies. Long ones are made by a kernel where the driver has nothing as fast.

use std::sync::{Arc, OnceLock};

use super::region::Region;
use super::shared::Shared;
use super::{encoder, kernel};
use crate::backend::{Argument, BINDING_ALIGNMENT, Code, Command, Dispatch, Handle};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::{BoundsPolicy, Options, Shader, Source, Variant};

/// Less is done as soon without a kernel, and so never waits for one to be compiled.
const LEAST_FILL_BYTES: u64 = 64 << 10;
const LEAST_COPY_BYTES: u64 = 1 << 20;

/// What the kernels take at a time.
const QUAD_BYTES: u64 = 16;
const WORKGROUP_BYTES: u64 = 1024 * QUAD_BYTES;
const MAX_WORKGROUP_THREADS: u32 = 256;

/// What a pattern that no kernel takes is repeated to, before it is copied over the region.
const TILE_BYTES: usize = 4 << 20;

/// Each is compiled on first use, and is `None` if the driver refused it.
#[derive(Default)]
pub(super) struct BulkKernels {
    fill: OnceLock<Option<Handle>>,
    copy: OnceLock<Option<Handle>>,
}

impl Shared {
    fn bulk_kernel(
        &self,
        cell: &OnceLock<Option<Handle>>,
        name: &str,
        text: &str,
    ) -> Result<Option<Handle>> {
        if let Some(known) = cell.get() {
            return Ok(known.clone());
        }
        let limits = &self.info.limits;
        if limits.workgroup_threads.min(limits.workgroup_size[0]) < MAX_WORKGROUP_THREADS
            || limits.binding_bytes < WORKGROUP_BYTES
        {
            return Ok(None);
        }
        let source = Source {
            name: name.to_owned(),
            text: text.to_owned(),
        };
        let options = Options {
            bounds: BoundsPolicy::Unchecked,
            ..Options::default()
        };
        let program = Shader::parse(Arc::new(source), options)?.program(Variant::default())?;
        let loaded = match kernel::load(self, Code::Program(&program), name) {
            Err(error) if error.kind() == ErrorKind::KernelRejected => {
                tracing::warn!(kernel = name, %error, "the driver refused a kernel, so its own copies are used");
                None
            }
            outcome => Some(outcome?.kernel),
        };
        Ok(cell.get_or_init(|| loaded.clone()).clone())
    }
}

impl Region {
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        source.belongs_to(self.shared())?;
        self.expect_bytes(source.bytes())?;
        if self.overlaps(source) {
            return Err(Error::invalid_argument(
                "a copy's source and destination overlap",
            ));
        }
        let copy = |to: &Self, start| Command::Copy {
            from: source.slice(start, to.bytes()).span(),
            to: to.span(),
        };
        let (shared, text) = (
            self.shared(),
            include_str!("../../shaders/memory/copy.wgsl"),
        );
        // wgpu binds no buffer both ways, and an application may have wrapped one of its own twice.
        let is_bindable = !self.shares_allocation(source)
            && !self.allocation().is_foreign()
            && !source.allocation().is_foreign()
            && self.offset() % BINDING_ALIGNMENT == source.offset() % BINDING_ALIGNMENT;
        if (shared.capabilities.slow_copy || shared.mode.portable_ops)
            && is_bindable
            && self.bytes() >= LEAST_COPY_BYTES
            && let Some(kernel) = shared.bulk_kernel(&shared.bulk.copy, "copy", text)?
        {
            let quads = |to: &Self, start| source.slice(start, to.bytes()).quads();
            return self.replace_by_kernel(&kernel, Some(source), quads, copy);
        }
        self.replace(copy(self, 0), Some(source))
    }

    /// Repeats `pattern`, whose length divides the region's.
    pub(super) fn fill(&self, pattern: &[u8]) -> Result<()> {
        if self.bytes() == 0 || pattern.iter().all(|&byte| byte == 0) {
            return self.zero();
        }
        let (shared, text) = (
            self.shared(),
            include_str!("../../shaders/memory/fill.wgsl"),
        );
        if (!shared.capabilities.host_functions || shared.mode.portable_ops)
            && QUAD_BYTES.is_multiple_of(pattern.len() as u64)
            && self.bytes() > LEAST_FILL_BYTES
            && let Some(kernel) = shared.bulk_kernel(&shared.bulk.fill, "fill", text)?
        {
            let bytes = |start: u64, count: u64| {
                let repeated = pattern.iter().copied().cycle();
                (repeated.skip(start as usize % pattern.len())).take(count as usize)
            };
            let quad = |_: &Self, start| Argument::Bytes(bytes(start, QUAD_BYTES).collect());
            let write = |to: &Self, start| Command::Write {
                data: bytes(start, to.bytes()).collect(),
                to: to.span(),
            };
            return self.replace_by_kernel(&kernel, None, quad, write);
        }
        self.fill_by_copies(pattern)
    }

    fn fill_by_copies(&self, pattern: &[u8]) -> Result<()> {
        let (shared, bytes) = (self.shared(), self.bytes());
        // Four copies make whole words, which wgpu copies fastest.
        let copies = (TILE_BYTES / pattern.len()).max(1).next_multiple_of(4) as u64;
        let tile = pattern.repeat(copies.min(bytes / pattern.len() as u64) as usize);
        if tile.len() as u64 == bytes {
            return self.write(&tile);
        }
        let source = Self::allocate(shared, tile.len() as u64, || ())?;
        encoder::paused(shared.key(), || source.write(&tile))?;
        shared.operation(|| {
            if self.is_whole() {
                // Copying piece by piece would leave an old fault on the buffer.
                self.zero()?;
            }
            (0..bytes).step_by(tile.len()).try_for_each(|offset| {
                let bytes = source.bytes().min(bytes - offset);
                self.slice(offset, bytes).copy_from(&source.slice(0, bytes))
            })
        })
    }

    /// Has `kernel` write all that it can bind, with `second` for its other argument, and `edge` the few bytes
    /// at each end. Both are given a part, and where that starts in the region.
    fn replace_by_kernel(
        &self,
        kernel: &Handle,
        source: Option<&Self>,
        second: impl Fn(&Self, u64) -> Argument,
        edge: impl Fn(&Self, u64) -> Command,
    ) -> Result<()> {
        let limits = &self.shared().info.limits;
        let most_workgroups = (limits.binding_bytes / WORKGROUP_BYTES)
            .min(limits.workgroups[0].clamp(1, 1 << 17).into());
        let head = self.offset().wrapping_neg() % BINDING_ALIGNMENT;
        let tail = self.bytes() - (self.bytes() - head) % QUAD_BYTES;
        self.shared().operation(|| {
            let mut start = 0;
            while start < self.bytes() {
                let (end, is_edge) = match start {
                    _ if start < head => (head, true),
                    _ if start < tail => {
                        (tail.min(start + most_workgroups * WORKGROUP_BYTES), false)
                    }
                    _ => (self.bytes(), true),
                };
                let part = self.slice(start, end - start);
                let command = match is_edge {
                    true => edge(&part, start),
                    false => Command::Bulk(Dispatch {
                        kernel: kernel.clone(),
                        workgroups: [part.bytes().div_ceil(WORKGROUP_BYTES) as u32, 1, 1],
                        indirect: None,
                        arguments: vec![part.quads(), second(&part, start)],
                    }),
                };
                // An old fault goes with the last part, once all of the contents are new.
                let written = if end == self.bytes() { self } else { &part };
                written.replace(command, source)?;
                start = end;
            }
            Ok(())
        })
    }

    fn quads(&self) -> Argument {
        Argument::Storage {
            span: self.span(),
            elements: (self.bytes() / QUAD_BYTES) as u32,
        }
    }
}
