//! Building a kernel, and holding it to the device's features and limits.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Device;
use super::cache::Caches;
use super::call::Call;
use super::journal::Label;
use super::pending::Pending;
use super::shared::Shared;
use super::textures::Specializations;
use crate::backend::{self, Code, Handle, Loaded};
use crate::error::{Error, ErrorKind, Result};
use crate::info::{DeviceInfo, Feature};
use crate::shader::{
    BoundsPolicy, Counted, Language, Options, Program, Role, Shader, Slot, SlotKind, Source, Twin,
    Variant,
};

/// A compiled entry point of WGSL or PTX, on one device. Clones are cheap.
#[derive(Clone)]
pub struct Kernel(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub shared: Arc<Shared>,
    pub shader: Shader,
    pub name: String,
    is_builtin: bool,
    /// The default variant, which most launches use, and reach with no lock.
    plain: OnceLock<Arc<Compiled>>,
    variants: Mutex<FxHashMap<Variant, Arc<Compiled>>>,
    /// What checks the counts of its launches, once one has had any.
    pub checker: OnceLock<Kernel>,
    /// The device's, which hold kernels.
    caches: Weak<Caches>,
    pub specializations: Specializations,
}

/// One variant of a kernel, as the driver has it.
pub(super) struct Compiled {
    pub kernel: Handle,
    pub roles: Vec<Role>,
    pub label: Arc<Label>,
}

/// Builds a [`Kernel`] with other than the default settings.
#[derive(Debug)]
#[must_use]
pub struct KernelBuilder<'a> {
    device: &'a Device,
    source: Source,
    options: Options,
}

impl Device {
    /// Compiles the entry point `entry` of the WGSL `source`, unless the device still has that kernel. It
    /// keeps those that are in use, and the few that were asked for last.
    ///
    /// An index out of bounds is reported at the next wait; see [`KernelBuilder`] for the alternatives.
    pub fn kernel(&self, source: &str, entry: &str) -> Result<Kernel> {
        self.kernel_builder(source).entry(entry).build()
    }

    /// As [`kernel`](Self::kernel), with a file name, overrides, a bounds policy or strict floats.
    pub fn kernel_builder(&self, source: &str) -> KernelBuilder<'_> {
        let source = Source {
            name: "kernel.wgsl".to_owned(),
            text: source.to_owned(),
        };
        KernelBuilder {
            device: self,
            source,
            options: Options {
                strict_float: self.has_strict_float(),
                ..Options::default()
            },
        }
    }

    /// A user's kernel, with its options as data.
    pub(crate) fn kernel_from(&self, source: Source, options: Options) -> Result<Kernel> {
        self.build_kernel(Arc::new(source), options, false)
    }

    /// A kernel of a built-in operation. The device sets its bounds policy.
    pub(crate) fn builtin_kernel(
        &self,
        name: &str,
        source: &str,
        mut options: Options,
    ) -> Result<Kernel> {
        options.bounds = if self.shared.mode.checked_ops {
            BoundsPolicy::Report
        } else {
            BoundsPolicy::Unchecked
        };
        self.build_kernel(
            Arc::new(Source {
                name: name.to_owned(),
                text: source.to_owned(),
            }),
            options,
            true,
        )
    }

    /// Every kernel that this device has, the generated ones included, for the tests.
    #[doc(hidden)]
    pub fn built_kernels(&self) -> Vec<Kernel> {
        self.caches.kernels()
    }

    /// Has the device keep every kernel that it builds from now on, for the tests.
    #[doc(hidden)]
    pub fn keep_kernels(&self) {
        self.caches.keep_kernels();
    }

    pub(super) fn build_kernel(
        &self,
        source: Arc<Source>,
        options: Options,
        is_builtin: bool,
    ) -> Result<Kernel> {
        self.shared.health.alive()?;
        let key = (source, options, is_builtin);
        if let Some(kernel) = self.caches.kernel(&key) {
            return Ok(kernel);
        }
        let shader = Shader::parse(Arc::clone(&key.0), key.1.clone())?;
        let inner = Inner {
            shared: Arc::clone(&self.shared),
            name: if is_builtin {
                shader.source.name.clone()
            } else {
                shader.interface.entry.clone()
            },
            shader,
            is_builtin,
            plain: OnceLock::new(),
            variants: Mutex::default(),
            checker: OnceLock::new(),
            caches: Arc::downgrade(&self.caches),
            specializations: Default::default(),
        };
        inner.check_interface(self.info())?;
        if !key.1.variants_only {
            inner.compiled(&Variant::default())?;
        }
        Ok(self.caches.add_kernel(key, Kernel(Arc::new(inner))))
    }
}

impl KernelBuilder<'_> {
    /// The file name that errors show. The default is `kernel.wgsl`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.source.name = name.into();
        self
    }

    /// The entry point. Without this, the source must have exactly one.
    pub fn entry(mut self, entry: impl Into<String>) -> Self {
        self.options.entry = Some(entry.into());
        self
    }

    /// Supplies a module that the kernel may import. `path` is its file's within the package, so
    /// `"lib/noise.wesl"` is `package::lib::noise`. [`read_kernel`](crate::read_kernel) finds them on disk instead.
    pub fn module(mut self, path: &str, source: &str) -> Self {
        crate::shader::add_module(&mut self.source.text, path, source);
        self
    }

    /// Gives the `override` called `name` a value, or turns a condition of `@if` on or off.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<f64>) -> Self {
        let name = name.into();
        self.options
            .overrides
            .retain(|(earlier, _)| *earlier != name);
        self.options.overrides.push((name, value.into().to_bits()));
        self
    }

    /// The threads along each dimension of a block, for PTX, which leaves that to the launch. The default is the
    /// kernel's `.reqntid`. WGSL declares its own.
    pub fn workgroup_size(mut self, threads: [u32; 3]) -> Self {
        self.options.workgroup_size = Some(threads);
        self
    }

    /// The size of the `extern __shared__` array, for PTX.
    pub fn dynamic_shared_bytes(mut self, bytes: u32) -> Self {
        self.options.dynamic_shared_bytes = bytes;
        self
    }

    /// The `Ignore` policy: out of bounds, stores are dropped and loads give zero, with no error.
    pub fn ignore_out_of_bounds(mut self) -> Self {
        self.options.bounds = BoundsPolicy::Ignore;
        self
    }

    /// The `Unchecked` policy: no index is checked.
    ///
    /// # Safety
    /// No launch of the kernel may index out of bounds. One that does can overwrite any memory of the
    /// device, which may be the host's.
    pub unsafe fn unchecked(mut self) -> Self {
        self.options.bounds = BoundsPolicy::Unchecked;
        self
    }

    /// Builds the kernel as those of built-in operations are built. Its workgroup memory is not zeroed,
    /// and its indices are checked only on a device with
    /// [`checked_ops`](crate::DeviceBuilder::checked_ops), as tests should open it.
    ///
    /// # Safety
    /// As for [`unchecked`](Self::unchecked), and the kernel must write workgroup memory before it reads it,
    /// and end.
    pub unsafe fn audited(mut self) -> Self {
        self.options.skip_workgroup_zeroing = true;
        self.options.bounds = match self.device.shared.mode.checked_ops {
            true => BoundsPolicy::Report,
            false => BoundsPolicy::Unchecked,
        };
        self
    }

    /// No contraction, subnormals kept, and isogpu's own maths functions, so that every device gives the
    /// same bits. The default is [`Device::has_strict_float`].
    pub fn strict_float(mut self, strict: bool) -> Self {
        self.options.strict_float = strict;
        self
    }

    /// Has CUDA run `twin` in place of the WGSL. Other backends ignore it.
    ///
    /// # Safety
    /// The twin is native code, which nothing checks. It must stay inside the buffers that it is given,
    /// and write only those that the WGSL declares `read_write`.
    pub unsafe fn twin(mut self, twin: Twin) -> Self {
        self.options.twin = Some(twin);
        self
    }

    /// Compiles the kernel.
    pub fn build(self) -> Result<Kernel> {
        self.device.kernel_from(self.source, self.options)
    }

    /// Compiles the kernel on a thread of its own.
    pub fn build_async(self) -> Result<Pending<Kernel>> {
        let (device, source, options) = (self.device.clone(), self.source, self.options);
        device.shared.health.alive()?;
        Pending::on_new_thread(move || device.kernel_from(source, options))
    }
}

impl Kernel {
    /// Starts to describe a launch.
    pub fn call(&self) -> Call<'_> {
        Call::new(&self.0)
    }

    /// The threads along each dimension of a workgroup.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.0.shader.interface.workgroup_size
    }

    /// The kernel's text, for the tests.
    #[doc(hidden)]
    pub fn wgsl(&self) -> &str {
        &self.0.shader.source.text
    }

    /// The PTX of a launch whose grid is on the device, and whether it loops, for the tests.
    #[doc(hidden)]
    pub fn counted_ptx(&self, compute_capability: u32) -> Result<(String, bool)> {
        let program = self.0.shader.program(Variant {
            counted: Some(Counted::Rounds),
            ..Variant::default()
        })?;
        let ptx = crate::shader::ptx::translate(&program, compute_capability)?;
        Ok((ptx.text, ptx.takes_rounds))
    }

    /// The kernel in `language`, for the tests to hand to that language's compiler.
    #[doc(hidden)]
    pub fn translate(&self, language: Language, compute_capability: u32) -> Result<Vec<u8>> {
        self.0.shader.translate(language, compute_capability)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} on {})", self.0.name, self.0.shared.info.id)
    }
}

/// Has the driver compile `code`.
pub(super) fn load(shared: &Shared, code: Code<'_>, name: &str) -> Result<Loaded> {
    let start = Instant::now();
    let loaded = shared.drive(|driver| driver.load(code, name))?;
    tracing::debug!(kernel = name, device = %shared.info.id, time = ?start.elapsed(), "compiled a kernel");
    Ok(loaded)
}

impl Inner {
    /// Another form of this kernel, which is compiled when it is first launched.
    pub fn with_shader(&self, shader: Shader) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            shader,
            name: self.name.clone(),
            is_builtin: self.is_builtin,
            plain: OnceLock::new(),
            variants: Mutex::default(),
            checker: self.checker.clone(),
            caches: Weak::clone(&self.caches),
            specializations: Default::default(),
        }
    }

    /// A handle to its device, though the application may have dropped all of its own.
    pub fn device(&self) -> Device {
        Device {
            shared: Arc::clone(&self.shared),
            caches: self.caches.upgrade().unwrap_or_default(),
            skipped: Arc::default(),
            strict_float: false,
        }
    }

    pub fn compiled(&self, variant: &Variant) -> Result<Cow<'_, Arc<Compiled>>> {
        if *variant == Variant::default() {
            if let Some(known) = self.plain.get() {
                return Ok(Cow::Borrowed(known));
            }
            let ours = self.compile(variant)?;
            return Ok(Cow::Borrowed(self.plain.get_or_init(|| ours)));
        }
        if let Some(known) = self.variants.lock().get(variant) {
            return Ok(Cow::Owned(Arc::clone(known)));
        }
        let ours = self.compile(variant)?;
        // If another thread was quicker, ours is freed after the lock is released.
        let mut variants = self.variants.lock();
        let first = variants.entry(variant.clone());
        Ok(Cow::Owned(Arc::clone(
            first.or_insert_with(|| Arc::clone(&ours)),
        )))
    }

    fn compile(&self, variant: &Variant) -> Result<Arc<Compiled>> {
        let program = self.shader.program(variant.clone())?;
        if self.shared.capabilities.ptx && program.options.twin != self.shader.options.twin {
            tracing::info!(
                kernel = self.name,
                "a twin cannot read counts or uniforms on the device, so the WGSL runs"
            );
        }
        self.check_slots(&program)?;
        let loaded = load(&self.shared, Code::Program(&program), &self.name);
        let loaded = loaded.map_err(|error| self.about(error))?;
        self.check_registers(loaded.registers)?;
        let label = Label::new(&self.name, program.sites);
        Ok(Arc::new(Compiled {
            kernel: loaded.kernel,
            roles: program.slots.iter().map(|slot| slot.role).collect(),
            label,
        }))
    }

    /// Says which kernel `error` is about. A loss keeps its own blame.
    pub fn about(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::DeviceLost => error,
            _ => error
                .context(format_args!("kernel `{}`", self.name))
                .with("kernel", self.name.as_str()),
        }
    }

    fn within(
        &self,
        what: impl fmt::Display,
        requested: u64,
        limit: u32,
        unit: &str,
    ) -> Result<()> {
        match requested <= limit.into() {
            true => Ok(()),
            false => Err(self.about(Error::over_limit(what, requested, limit.into(), unit))),
        }
    }

    fn check_interface(&self, info: &DeviceInfo) -> Result<()> {
        let (interface, limits) = (&self.shader.interface, &info.limits);
        let strict = self
            .shader
            .options
            .strict_float
            .then_some(&Feature::StrictFloat);
        if let Some(feature) = interface
            .features
            .iter()
            .chain(strict)
            .find(|&&feature| !info.has(feature))
        {
            let error = Error::missing_feature(format_args!("kernel `{}`", self.name), feature);
            return Err(error.with("kernel", self.name.as_str()));
        }
        let threads = interface
            .workgroup_size
            .iter()
            .fold(1u64, |all, &size| all.saturating_mul(size.into()));
        self.within("a workgroup", threads, limits.workgroup_threads, "threads")?;
        for (axis, (size, limit)) in ["x", "y", "z"].iter().zip(
            interface
                .workgroup_size
                .into_iter()
                .zip(limits.workgroup_size),
        ) {
            self.within(
                format_args!("a workgroup's {axis} dimension"),
                size.into(),
                limit,
                "threads",
            )?;
        }
        self.within(
            "workgroup memory",
            interface.workgroup_bytes.into(),
            limits.workgroup_bytes,
            "bytes",
        )?;
        interface.bindings.iter().try_for_each(|binding| {
            let limit = match binding.kind {
                SlotKind::Storage { .. } => limits.binding_bytes.min(u32::MAX.into()) as u32,
                SlotKind::Uniform => limits.uniform_bytes,
                SlotKind::Immediate => limits.immediate_bytes,
            };
            self.within(
                format_args!("`{}`", binding.name),
                binding.fixed_bytes.into(),
                limit,
                "bytes",
            )
        })
    }

    fn check_slots(&self, program: &Program) -> Result<()> {
        let limits = &self.shared.info.limits;
        let is_storage: fn(SlotKind) -> bool = |kind| matches!(kind, SlotKind::Storage { .. });
        let is_uniform: fn(SlotKind) -> bool = |kind| kind == SlotKind::Uniform;
        let is_buffer: fn(SlotKind) -> bool = |kind| kind != SlotKind::Immediate;
        let buffers = limits.buffers.unwrap_or(u32::MAX);
        for (is_counted, limit, unit) in [
            (is_storage, limits.storage_buffers, "storage bindings"),
            (is_uniform, limits.uniform_buffers, "uniform bindings"),
            (is_buffer, buffers, "storage and uniform bindings"),
        ] {
            // What only CUDA's rounds read takes no binding on the device that it may be imitating.
            let is_used = |slot: &Slot| !program.info.get_entry_point(0)[slot.global].is_empty();
            let is_bound = |slot: &&Slot| {
                slot.role != Role::Counts || program.lifted.is_some() || is_used(slot)
            };
            let slots = || {
                program
                    .slots
                    .iter()
                    .filter(is_bound)
                    .filter(|slot| is_counted(slot.kind))
            };
            let unreported = slots()
                .filter(|slot| !matches!(slot.role, Role::Report | Role::Log | Role::Ticket));
            self.within("it", unreported.count() as u64, limit, unit)?;
            let what = match program.sites.iter().any(|site| site.message.is_some()) {
                true => "with `printf`, `assert` and any report of its bounds, it",
                false => {
                    "to report an access out of bounds, which the `Ignore` policy does not, it"
                }
            };
            self.within(what, slots().count() as u64, limit, unit)?;
        }
        Ok(())
    }

    /// Imitates a device with fewer registers. Built-in kernels are exempt: that device's own compiler
    /// would have made them fit.
    fn check_registers(&self, registers: Option<u32>) -> Result<()> {
        let threads: u32 = self.shader.interface.workgroup_size.iter().product();
        match (registers, self.shared.info.limits.workgroup_registers) {
            (Some(registers), Some(limit))
                if !self.is_builtin && threads.saturating_mul(registers) > limit =>
            {
                Err(self.about(backend::too_many_registers(threads, registers, limit)))
            }
            _ => Ok(()),
        }
    }
}
