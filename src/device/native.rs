//! The ways round WGSL that built-in operations take: Rust on the CPU, and tuned PTX on CUDA.

use std::sync::Arc;

use super::journal::Label;
use super::list::{CommandList, Effects};
use super::shared::Shared;
use super::{Device, Region};
use crate::backend::{Argument, Code, Command, Dispatch, Handle};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::ptx::Ptx;

/// Hand-written PTX that the driver has compiled.
pub(crate) struct PtxKernel {
    shared: Arc<Shared>,
    kernel: Handle,
    label: Arc<Label>,
}

/// What a [`PtxKernel`] is made from.
#[derive(Clone, Copy)]
pub(crate) struct PtxSource {
    pub text: &'static str,
    pub entry: &'static str,
    pub threads: u32,
    pub dynamic_shared_bytes: u32,
    /// As in [`Options`](crate::shader::Options).
    pub follows_kernel: bool,
}

/// One parameter of a [`PtxKernel`]. A region is passed as its address.
#[derive(Clone, Copy)]
pub(crate) enum PtxArg<'a> {
    Read(&'a Region),
    Write(&'a Region),
    Bytes(&'a [u8]),
}

impl Device {
    /// Whether built-in operations should use [`run_on_host`](Self::run_on_host).
    pub(crate) fn runs_on_host(&self) -> bool {
        self.capabilities().host_functions && !self.has_portable_ops()
    }

    /// Whether built-in operations should try [`ptx_kernel`](Self::ptx_kernel).
    pub(crate) fn runs_native_cuda(&self) -> bool {
        self.capabilities().ptx && !self.has_portable_ops()
    }

    /// Queues `function` on the CPU backend. It runs inside a rayon pool, and must not use the device.
    #[track_caller]
    pub(crate) fn run_on_host(
        &self,
        name: &'static str,
        written: &[Region],
        read: &[Region],
        function: impl Fn(&mut [&mut [u8]], &[&[u8]]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        written
            .iter()
            .chain(read)
            .try_for_each(|region| self.owns(region))?;
        for (index, region) in written.iter().enumerate() {
            if written[..index]
                .iter()
                .chain(read)
                .any(|other| other.overlaps(region))
            {
                return Err(Error::invalid_argument(format!(
                    "{name} was given buffers that overlap"
                )));
            }
        }
        let label = Arc::clone(
            self.caches
                .host_labels
                .lock()
                .entry(name)
                .or_insert_with(|| Label::native(name)),
        );
        let spans = |regions: &[Region]| regions.iter().map(Region::span).collect();
        let command = Command::Host {
            function: Arc::new(function),
            written: spans(written),
            read: spans(read),
        };
        let effects = Effects {
            read: read.iter().map(Region::access).collect(),
            written: written.iter().map(Region::access).collect(),
            origin: Some(label.origin()),
            ticket: None,
        };
        self.shared.submit(CommandList::of(command, effects))
    }

    /// Whether built-in operations should take the paths that check the most.
    pub(crate) fn checks_ops(&self) -> bool {
        self.shared.mode.checked_ops
    }

    /// Compiles `source`. The driver is asked once, even if it refuses.
    pub(crate) fn ptx_kernel(&self, source: PtxSource) -> Result<Arc<PtxKernel>> {
        let (text, entry) = (source.text.as_ptr().addr(), source.entry);
        let key = (text, entry, source.threads, source.dynamic_shared_bytes);
        if let Some(known) = self.caches.ptx_kernels.lock().get(&key) {
            return known.clone();
        }
        let outcome = match self.load_ptx(source) {
            Err(error) if error.kind() != ErrorKind::KernelRejected => return Err(error),
            outcome => outcome.map(Arc::new),
        };
        if let Err(error) = &outcome {
            tracing::warn!(kernel = entry, %error, "the driver refused tuned PTX, so the WGSL runs instead");
        }
        let evicted = self.caches.ptx_kernels.lock().push(key, outcome.clone());
        drop(evicted);
        outcome
    }

    fn load_ptx(&self, source: PtxSource) -> Result<PtxKernel> {
        let entry = source.entry;
        let ptx = Ptx {
            text: source.text.to_owned(),
            entry: entry.to_owned(),
            dynamic_shared_bytes: source.dynamic_shared_bytes,
            takes_rounds: false,
        };
        let code = Code::Ptx {
            ptx: &ptx,
            workgroup_size: [source.threads, 1, 1],
            follows_kernel: source.follows_kernel,
        };
        let loaded = super::kernel::load(&self.shared, code, entry)?;
        Ok(PtxKernel {
            shared: Arc::clone(&self.shared),
            kernel: loaded.kernel,
            label: Label::native(entry),
        })
    }
}

impl PtxKernel {
    /// Queues a one-dimensional grid.
    ///
    /// # Safety
    /// `arguments` must match the kernel's parameters, and the kernel must stay inside their regions.
    #[track_caller]
    pub unsafe fn launch(&self, workgroups: u32, arguments: &[PtxArg<'_>]) -> Result<()> {
        if workgroups == 0 {
            return self.shared.health.alive();
        }
        let mut effects = Effects {
            origin: Some(self.label.origin()),
            ..Effects::default()
        };
        let mut launch = Dispatch {
            kernel: self.kernel.clone(),
            workgroups: [workgroups, 1, 1],
            indirect: None,
            arguments: Vec::with_capacity(arguments.len()),
        };
        for &argument in arguments {
            let (region, used) = match argument {
                PtxArg::Read(region) => (region, &mut effects.read),
                PtxArg::Write(region) => (region, &mut effects.written),
                PtxArg::Bytes(bytes) => {
                    launch.arguments.push(Argument::bytes(bytes));
                    continue;
                }
            };
            region.belongs_to(&self.shared)?;
            used.push(region.access());
            launch.arguments.push(Argument::Address(region.span()));
        }
        self.shared
            .submit(CommandList::of(Command::Launch(launch), effects))
    }
}
