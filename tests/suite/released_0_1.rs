//! A program written against version 0.1, which uses every public item that it had.
//!
//! This file is never edited: if it stops compiling or passing, the library has broken a user's program. It needs
//! only isogpu, bytemuck and serde, and CI also builds it against the library with no features.

// A later release may deprecate an item, and a later compiler may frown on the style.
#![allow(warnings, clippy::all)]

use std::collections::BTreeSet;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::{ControlFlow, Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytemuck::Pod;
use isogpu::propagate::{
    Field, Method, Outcome, Progress, Propagation, PropagationBuilder, Run, Warning,
};
use isogpu::{
    Agreement, Backend, Buffer, Call, Comparable, Complex, Device, DeviceBuilder, DeviceId,
    DeviceInfo, DeviceKind, Disagreement, Error, ErrorKind, Extent, Faults, Feature, Fft,
    FftBuilder, FftDescription, Kernel, KernelBuilder, Language, Limits, MemoryUse, Norm, Number,
    Profile, Real, RealFft, Recovered, Reduction, Result, Sequence, Skipped, Sorter, Survey,
    Translator, Twin, View, ViewMut, assert_devices_agree,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Compiles only if each of the types meets the bounds.
macro_rules! implement {
    ($($types:ty),+ => $($bounds:tt)+) => {
        const _: fn() = || {
            fn meets<T: $($bounds)+>() {}
            $(meets::<$types>();)+
        };
    };
}

/// An element type with no auto trait, which must not take any from its buffer.
type Awkward = (*mut std::cell::Cell<&'static mut u8>, std::marker::PhantomPinned);

implement!(
    Agreement, Backend, DeviceBuilder, DeviceId, DeviceInfo, DeviceKind, Disagreement, Error,
    ErrorKind, Faults, Feature, FftDescription, Language, Limits, MemoryUse, Norm, Profile,
    Reduction, Skipped, Survey, Translator<'static>, Twin, Field, Method, Outcome, Progress,
    Propagation, PropagationBuilder, Run, Warning
    => Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe
);
implement!(
    Buffer<Awkward>, View<'static, Awkward>, ViewMut<'static, Awkward>, Call<'static>, Device,
    Fft<f32>, Fft<f64>, FftBuilder<f32>, FftBuilder<f64>, RealFft<f32>, RealFft<f64>, Kernel,
    KernelBuilder<'static>, Recovered<u32>, Sequence, Sorter<'static>
    => Debug + Send + Sync + Unpin
);
implement!(
    Agreement, Device, DeviceBuilder, DeviceInfo, Disagreement, Error, Fft<f32>, FftBuilder<f32>,
    FftDescription, Kernel, Limits, Profile, RealFft<f32>, Skipped, Survey, Translator<'static>,
    Twin, Field, Outcome, Propagation, PropagationBuilder, Warning
    => Clone
);
implement!(
    Backend, DeviceId, DeviceKind, ErrorKind, Faults, Feature, Language, MemoryUse, Norm, Reduction,
    Sorter<'static>, Method, Progress
    => Copy
);
implement!(Agreement, DeviceBuilder, Faults, MemoryUse, Norm, Survey, Method => Default);
implement!(
    DeviceBuilder, DeviceInfo, Error, FftDescription, Profile, Skipped, Survey, Field, Progress,
    Warning
    => PartialEq
);
implement!(Faults, MemoryUse, Method => Eq);
implement!(DeviceKind, ErrorKind, Language, Limits, Norm, Reduction, Twin => Eq + Hash);
implement!(Backend, DeviceId, Feature => Ord + Hash);
implement!(
    Backend, DeviceId, DeviceKind, ErrorKind, Feature, FftDescription, Language, Skipped, Warning
    => Display
);
implement!(Error, Disagreement => std::error::Error + 'static);
implement!(
    Backend, DeviceId, DeviceInfo, DeviceKind, Error, ErrorKind, Feature, Limits, Norm, Profile,
    Skipped, Survey, Twin, Method
    => Serialize + DeserializeOwned
);
implement!(FftDescription, Warning => Serialize);
implement!(DeviceId, Language => FromStr<Err = Error>);
implement!(DeviceId => TryFrom<String, Error = Error> + Into<String>);
implement!(View<'static, u8> => Deref<Target = Buffer<u8>>);
implement!(ViewMut<'static, u8> => DerefMut<Target = Buffer<u8>>);

implement!(f32, f64 => Real);
implement!(u32, i32, f32, u64, i64, f64 => Number);
implement!(u8, i8, u16, i16, u32, i32, u64, i64, f32, f64, Complex<f32>, Complex<f64> => Comparable);
implement!(
    i32, [i32; 1], [i32; 2], [i32; 3], u32, [u32; 1], [u32; 2], [u32; 3], u64, [u64; 1], [u64; 2],
    [u64; 3], usize, [usize; 1], [usize; 2], [usize; 3]
    => Extent
);

/// What generic code may take for granted.
fn supertraits<R: Real, N: Number, C: Comparable>() {
    fn shared<T: Pod + Send + Sync>() {}
    fn plain<T: Pod>() {}
    (shared::<R>(), shared::<N>(), plain::<C>());
}

type Borrowers<'a> = (
    View<'a, u8>,
    ViewMut<'a, u8>,
    Call<'a>,
    KernelBuilder<'a>,
    Sorter<'a>,
    Translator<'a>,
);

fn lifetimes_shorten<'short, 'long: 'short>(all: Borrowers<'long>) -> Borrowers<'short> {
    all
}

const SCALE: &str = "
    override bias: f32 = 0;
    @group(0) @binding(0) var<storage, read> input: array<f32>;
    @group(0) @binding(1) var<storage, read_write> output: array<f32>;
    @group(0) @binding(2) var<uniform> factor: f32;
    @compute @workgroup_size(2) fn scale(@builtin(global_invocation_id) id: vec3u) {
        output[id.x] = input[id.x] * factor + bias;
    }";

fn cpu() -> Result<Device> {
    Device::open("cpu")
}

fn on_cpu() -> Result<DeviceBuilder> {
    Ok(Device::builder().device("cpu".parse()?).blocking(false))
}

fn scale(gpu: &Device, kernel: &Kernel, threads: impl Extent) -> Result<Vec<f32>> {
    let (input, mut output) = (gpu.upload(&[1f32, 2.0])?, gpu.alloc::<f32>(2)?);
    let call: Call<'_> = kernel.call().bind::<f32>("input", &input);
    let call = call.bind_mut::<f32>("output", &mut output);
    call.uniform::<f32>("factor", 3.0).threads(threads).launch()?;
    output.download()
}

#[test]
fn errors() {
    use ErrorKind::*;
    let kinds = [
        (NoDevice, "no-device"),
        (InvalidArgument, "invalid-argument"),
        (WrongDevice, "wrong-device"),
        (LimitExceeded, "limit-exceeded"),
        (OutOfMemory, "out-of-memory"),
        (MissingFeature, "missing-feature"),
        (InvalidKernel, "invalid-kernel"),
        (Unsupported, "unsupported"),
        (KernelRejected, "kernel-rejected"),
        (InvalidBinding, "invalid-binding"),
        (OutOfBounds, "out-of-bounds"),
        (DataRace, "data-race"),
        (DivergentBarrier, "divergent-barrier"),
        (DeviceLost, "device-lost"),
        (Io, "io"),
        (InvalidFile, "invalid-file"),
        (Diverged, "diverged"),
        (Interrupted, "interrupted"),
        (Internal, "internal"),
    ];
    for (at, (kind, name)) in kinds.into_iter().enumerate() {
        let named: &'static str = kind.name();
        assert_eq!((named, kind as usize), (name, at));
    }
    assert!(DeviceLost.is_device_failure() && !OutOfBounds.is_device_failure());

    let own: Result<(), Error> = Err(Error::new(Io, "mine"));
    let own: std::result::Result<(), Error> = own;
    let own = own.unwrap_err();
    let (message, detail): (&str, Option<&str>) = (own.message(), own.detail());
    assert_eq!((own.kind(), message, detail), (Io, "mine", None));

    let gpu = cpu().unwrap();
    let overrun = scale(&gpu, &gpu.kernel(SCALE, "scale").unwrap(), 3).unwrap_err();
    let (length, kernel): (Option<i128>, Option<&str>) =
        (overrun.number("length"), overrun.text("kernel"));
    assert_eq!((overrun.kind(), length, kernel), (OutOfBounds, Some(2), Some("scale")));
}

#[test]
fn names_of_devices() -> Result<()> {
    use Backend::*;
    let backends: [&'static str; 5] = [Cuda, Metal, Vulkan, Dx12, Cpu].map(Backend::name);
    assert_eq!(backends, ["cuda", "metal", "vulkan", "dx12", "cpu"]);
    let id = DeviceId::try_from("vulkan:1".to_owned())?;
    assert_eq!((id.backend(), id.index()), (Vulkan, 1u32));
    assert_eq!(String::from(id), "vulkan:1");

    let kinds = [DeviceKind::Discrete, DeviceKind::Integrated, DeviceKind::Software, DeviceKind::Cpu];
    assert_eq!(kinds.map(|kind| kind as u8), [0, 1, 2, 3]);

    use Feature::*;
    let features = [
        F16, F64, Int16, Int64, AtomicInt64, AtomicF32, Subgroups, Immediates, StrictFloat,
        ForwardProgress, Timestamps,
    ];
    let features: [&'static str; 11] = features.map(Feature::name);
    assert_eq!(
        features.join(" "),
        "f16 f64 int16 int64 atomic-int64 atomic-f32 subgroups immediates strict-float forward-progress timestamps"
    );
    Ok(())
}

#[test]
fn what_a_device_is() -> Result<()> {
    let Survey { devices, missing, .. } = Device::list();
    let (devices, missing): (Vec<DeviceInfo>, Vec<Skipped>) = (devices, missing);
    for Skipped { device, error, .. } in missing {
        let _: (String, Error) = (device, error);
    }
    let best: Device = Device::best()?;
    let _: &[Skipped] = best.skipped();
    assert!(devices.iter().any(|info| info.id == best.info().id));

    let gpu = cpu()?;
    let info: &DeviceInfo = gpu.info();
    assert!(info.has(Feature::F64) && !info.is_hardware());
    let DeviceInfo { id, name, driver, kind, features, limits, like, .. } = info.clone();
    let _: (DeviceId, String, String, BTreeSet<Feature>) = (id, name, driver, features);
    assert_eq!((kind, like), (DeviceKind::Cpu, None::<String>));

    let it: &Limits = gpu.limits();
    assert_eq!(it, &limits);
    let _: [u64; 2] = [it.buffer_bytes, it.binding_bytes];
    let _: [u32; 4] = [it.uniform_bytes, it.immediate_bytes, it.storage_buffers, it.uniform_buffers];
    let _: [u32; 2] = [it.workgroup_bytes, it.workgroup_threads];
    let _: ([u32; 3], [u32; 3], [u32; 2]) = (it.workgroup_size, it.workgroups, it.subgroup_size);
    let _: [Option<u64>; 2] = [it.memory_bytes, it.cache_bytes];
    let _: [Option<u32>; 2] = [it.workgroup_registers, it.compute_units];

    let names: &'static [&'static str] = Profile::NAMES;
    let released = "jetson-nano jetson-xavier-nx jetson-orin-nano apple-m1 intel-uhd raspberry-pi-5 webgpu";
    for name in released.split(' ') {
        assert!(names.contains(&name));
        assert_eq!(Profile::load(PathBuf::from(name))?.name(), name);
    }
    let like_itself = on_cpu()?.like(Profile::from(info)).open()?;
    assert_eq!(like_itself.info().features, info.features);
    Ok(())
}

#[test]
fn opening_and_recovering() -> Result<()> {
    let id: DeviceId = "cpu".parse()?;
    let builder: DeviceBuilder = DeviceBuilder::default()
        .devices([id])
        .hardware_only(false)
        .like(Profile::load("apple-m1")?)
        .blocking(true)
        .pool_cap(1u64 << 20)
        .faults(Faults::new())
        .sanitize(true)
        .portable_ops(true)
        .checked_ops(true);
    let all: Vec<Device> = builder.open_all()?;
    assert!(all[0].has_portable_ops() && !builder.open()?.info().has(Feature::F64));

    let mut calls = 0;
    let Recovered { value, device, given_up, .. } = builder.run::<usize>(|gpu: &Device| {
        calls += 1;
        Ok(gpu.alloc::<u8>(3)?.len())
    })?;
    let (device, given_up): (Device, Vec<Skipped>) = (device, given_up);
    assert_eq!((value, calls, device.info().id, given_up.len()), (3, 1, id, 0));

    for (faults, kind) in [
        (Faults::new().fail_allocation(1u64), ErrorKind::OutOfMemory),
        (Faults::new().limit_memory(0u64), ErrorKind::OutOfMemory),
        (Faults::new().lose_device_at(1u64), ErrorKind::DeviceLost),
        (Faults::new().lose_device_at_launch(1u64), ErrorKind::DeviceLost),
    ] {
        let gpu = cpu()?;
        let kernel = gpu.kernel(SCALE, "scale")?;
        let () = gpu.inject(faults);
        assert_eq!(scale(&gpu, &kernel, 2).unwrap_err().kind(), kind);
    }
    Ok(())
}

#[test]
fn buffers() -> Result<()> {
    fn length_of<T>(buffer: &Buffer<T>) -> (usize, bool) {
        (buffer.len(), buffer.is_empty())
    }
    fn round_trip<T: Pod>(gpu: &Device, data: &[T]) -> Result<Vec<T>> {
        gpu.upload::<T>(data)?.download()
    }
    let gpu = cpu()?;
    assert_eq!(round_trip(&gpu, &[[1u8, 2, 3]])?, [[1, 2, 3]]);

    let mut numbers: Buffer<u32> = gpu.alloc::<u32>(6usize)?;
    assert_eq!(length_of(&numbers), (6, false));
    let () = numbers.fill(9)?;
    let () = numbers.write(0usize, &[1, 2])?;
    let mut last: ViewMut<'_, u32> = numbers.view_mut(5..)?;
    last.fill(7)?;
    drop(last);
    let (front, mut back): (ViewMut<'_, u32>, ViewMut<'_, u32>) = numbers.split_at_mut(2usize)?;
    let () = back.view_mut(..=1)?.copy_from(&front)?;
    drop((front, back));
    numbers.cast_mut::<i32>()?.write(4, &[-1])?;
    let mut two = [0; 2];
    let () = numbers.read(2usize, &mut two)?;
    let part: View<'_, u32> = numbers.view(4..6)?;
    let signed: View<'_, i32> = part.cast::<i32>()?;
    assert_eq!((two, signed.download()?), ([1, 2], vec![-1, 7]));

    let ((), ()) = (gpu.flush()?, gpu.sync()?);
    let () = gpu.trim();
    let MemoryUse { live, pooled, peak, driver_allocations, .. } = gpu.memory();
    let _: [u64; 4] = [live, pooled, peak, driver_allocations];
    assert!(peak >= live && live >= 24);
    Ok(())
}

#[test]
fn kernels() -> Result<()> {
    let gpu = on_cpu()?.open()?;
    let plain: Kernel = gpu.kernel(SCALE, "scale")?;
    assert_eq!(plain.workgroup_size(), [2u32, 1, 1]);
    assert_eq!(scale(&gpu, &plain, [2usize, 1])?, [3.0, 6.0]);

    // The builder outlives the text, and the call outlives its names.
    let builder = || -> KernelBuilder<'_> { gpu.kernel_builder(&SCALE.to_owned()) };
    let biased = builder().name("scale.wgsl").entry(String::from("scale")).set("bias", 1u8);
    let biased = biased.strict_float(true).ignore_out_of_bounds().build()?;
    assert_eq!(scale(&gpu, &biased, 64)?, [4.0, 7.0]);

    let twins: [Twin; 2] = [Twin::ptx("").entry("scale"), Twin::cuda_c(String::new())];
    // SAFETY: two threads stay inside two elements, there is no workgroup memory, and the CPU runs no twin.
    let trusted = unsafe { [builder().unchecked(), builder().audited(), builder().twin(twins[0].clone())] };
    for builder in trusted {
        assert_eq!(scale(&gpu, &builder.build()?, 2)?, [3.0, 6.0]);
    }

    let (input, mut output) = (gpu.upload(&[1f32, 2.0])?, gpu.alloc::<f32>(2)?);
    let sequence: Sequence = gpu.record(|| {
        let call = plain.call().bind(&String::from("input"), &input);
        let call = call.uniform_bytes("factor", &5f32.to_ne_bytes().to_vec());
        call.bind_mut("output", &mut output).workgroups(1).launch()
    })?;
    assert_eq!(output.download()?, [0.0, 0.0]);
    let once = String::new();
    let _: Duration = gpu.time(|| {
        drop(once);
        sequence.run()
    })?;
    assert_eq!(output.download()?, [5.0, 10.0]);
    Ok(())
}

#[test]
fn translation() -> Result<()> {
    let translator: Translator<'_> = Translator::new(SCALE)
        .name("scale.wgsl")
        .entry("scale")
        .set("bias", 0.5f32)
        .strict_float(false)
        .compute_capability(90u32)
        .ignore_out_of_bounds()
        .unchecked();
    use Language::*;
    for (language, name) in [(Ptx, "ptx"), (Spirv, "spirv"), (Msl, "msl"), (Hlsl, "hlsl")] {
        let named: &'static str = language.name();
        assert_eq!((named, name.parse::<Language>()?), (name, language));
        let code: Vec<u8> = translator.to(language)?;
        assert!(String::from_utf8_lossy(&code).contains("scale"));
    }
    Ok(())
}

fn sorts_and_scans<N: Number + From<u8> + PartialEq + Debug>(gpu: &Device) -> Result<()> {
    let of = |values: [u8; 4]| values.map(N::from);
    let (mixed, rising) = (of([3, 1, 4, 2]), of([1, 2, 3, 4]));

    let (mut keys, mut values) = (gpu.upload(&mixed)?, gpu.upload(&[[0u8; 4], [1; 4], [2; 4], [3; 4]])?);
    let order: Buffer<u32> = gpu.argsort::<N>(&keys)?;
    let () = gpu.sort_pairs::<N, [u8; 4]>(&mut keys, &mut values)?;
    let () = gpu.sort::<N>(&mut keys)?;
    assert_eq!((order.download()?, values.download()?[0]), (vec![1, 3, 0, 2], [1; 4]));
    assert_eq!(keys.download()?, rising);

    let reported = AtomicBool::new(false);
    let report = |_: f64| reported.store(true, Ordering::Relaxed);
    let sorter: Sorter<'_> = gpu.sorter().descending(true).row_len(2usize).progress(&report);
    let order: Buffer<u32> = sorter.argsort::<N>(&keys)?;
    let () = sorter.sort_pairs::<N, [u8; 4]>(&mut keys, &mut values)?;
    let () = sorter.sort::<N>(&mut keys)?;
    assert_eq!((order.download()?, keys.download()?), (vec![1, 0, 1, 0], of([2, 1, 4, 3]).to_vec()));

    let (mut slice, mut values) = (rising, [5u64, 6, 7, 8]);
    let order: Vec<u64> = sorter.argsort_slice::<N>(&slice)?;
    let () = sorter.sort_slice_pairs::<N, u64>(&mut slice, &mut values)?;
    let () = sorter.sort_slice::<N>(&mut slice)?;
    assert_eq!((order, slice, values), (vec![1, 0, 1, 0], of([2, 1, 4, 3]), [6, 5, 8, 7]));
    assert!(reported.into_inner());

    let mut numbers = gpu.upload(&mixed)?;
    let least: N = gpu.reduce::<N>(&numbers, Reduction::Min)?;
    let () = gpu.scan::<N>(&mut numbers, Reduction::Max)?;
    let () = gpu.exclusive_scan::<N>(&mut numbers, Reduction::Sum)?;
    assert_eq!((least, numbers.download()?), (N::from(1), of([0, 3, 6, 10]).to_vec()));
    Ok(())
}

#[test]
fn sorting_and_scanning() -> Result<()> {
    sorts_and_scans::<u32>(&cpu()?)?;
    sorts_and_scans::<f64>(&cpu()?)
}

fn transforms<T: Real + From<f32> + PartialEq + Debug>(gpu: &Device) -> Result<()> {
    let of = |values: [f32; 2]| values.map(|re| Complex::new(T::from(re), T::from(0.0)));
    let builder: FftBuilder<T> = gpu.fft::<T>(&[2usize]).batch(1usize).axes(&[-1isize]);
    let fft: Fft<T> = builder.norm(Norm::Backward).plan()?;
    assert_eq!((fft.len(), fft.is_empty()), (2usize, false));

    let (mut a, mut b) = (gpu.upload(&of([3.0, 1.0]))?, gpu.alloc(2)?);
    let () = fft.forward(&mut a)?;
    let () = fft.inverse_into(&a, &mut b)?;
    assert_eq!((a.download()?, b.download()?), (of([4.0, 2.0]).to_vec(), of([3.0, 1.0]).to_vec()));
    let () = fft.forward_into(&b, &mut a)?;
    let () = fft.inverse(&mut a)?;
    let swap = gpu.upload(&of([1.0, -1.0]))?;
    let () = fft.convolve(&mut a, &swap)?;
    let () = fft.convolve_into(&a, &swap, &mut b)?;
    assert_eq!((a.download()?, b.download()?), (of([1.0, 3.0]).to_vec(), of([3.0, 1.0]).to_vec()));

    let real: RealFft<T> = gpu.fft(&[2]).norm(Norm::Forward).plan_real()?;
    let sizes: (usize, usize, Vec<usize>) = (real.real_len(), real.spectrum_len(), real.spectrum_shape());
    assert_eq!((sizes.0, sizes.1, sizes.2.last()), (2, 2, Some(&2)));
    let (samples, mut back) = (gpu.upload(&[3.0, 1.0].map(T::from))?, gpu.alloc::<T>(2)?);
    let () = real.forward(&samples, &mut a)?;
    let () = real.inverse(&a, &mut back)?;
    assert_eq!((a.download()?, back.download()?), (of([2.0, 1.0]).to_vec(), samples.download()?));

    for description in [fft.describe()?, fft.describe_convolution()?, real.describe()?, real.describe_inverse()?] {
        let FftDescription { kernels, launches, trips, scratch_bytes, .. } = description;
        let _: (Vec<String>, usize, f64, u64) = (kernels, launches, trips, scratch_bytes);
    }
    Ok(())
}

#[test]
fn fourier_transforms() -> Result<()> {
    assert_ne!(Norm::default(), Norm::Ortho);
    transforms::<f32>(&cpu()?)?;
    transforms::<f64>(&cpu()?)
}

#[test]
fn agreement() -> Result<()> {
    let mut calls = 0;
    let mut work = |gpu: &Device| {
        calls += 1;
        gpu.upload(&[1f32])?.download()
    };
    let alone: Agreement = Agreement::new().on(on_cpu()?).exact().ulps(1u64).absolute(0.1f64).relative(0.1f64);
    let checked: Result<Result<Vec<f32>>, Disagreement> = alone.check::<f32>(&mut work);
    let odd: Option<DeviceId> = checked.unwrap_err().odd_one_out();
    let agreed: Vec<f32> = alone.allow_single_device().assert::<f32>(&mut work)?;
    assert_eq!((odd, agreed, calls), (None, vec![1.0], 2));

    // It panics on a machine with one device.
    let everywhere = || -> Result<Vec<u8>> { assert_devices_agree::<u8>(|gpu| gpu.upload(&[7])?.download()) };
    if Device::list().devices.len() > 1 {
        assert_eq!(everywhere()?, [7]);
    }
    Ok(())
}

#[test]
fn propagation() -> Result<()> {
    let pulse = Vec::from_iter((0..64).map(|at| Complex::from(if at < 16 { 1.0 } else { 0.0 })));
    let field: Field = Field::new::<f64>(1usize, &pulse)?;
    let (shape, samples): (&[usize], &[Complex<f64>]) = (field.shape(), field.samples::<f64>()?);
    let plane: Option<Vec<Complex<f64>>> = field.plane(0usize);
    assert_eq!((shape, plane.as_deref()), (&[1, 64][..], Some(samples)));
    assert_eq!((field.modes(), field.points(), field.is_f64()), (1usize, 64usize, true));

    let builder: PropagationBuilder = Propagation::builder(field.clone())
        .betas::<f64>(&[0.0, 0.0, -1.0])
        .coupling(&[1e10f64])
        .gamma(1f64)
        .wavelength(1550e-9f64)
        .dt(0.1f64)
        .length(0.5f64)
        .steps(4u64)
        .raman_fraction(0f64)
        .self_steepening(false)
        .saves(2usize);
    let parallel = builder.clone().method(Method::Mpa).planes(2usize).tolerance(1e-3f64);
    assert_eq!(parallel.build()?.method(), Method::Mpa);
    let job: Propagation = builder.build()?;
    let _: &[String] = job.notices();
    assert_eq!((job.input(), job.method(), job.steps()), (&field, Method::Rk4ip, 4u64));
    assert_eq!([job.length(), job.dt(), job.wavelength()], [0.5f64, 0.1, 1550e-9]);

    let gpu = cpu()?;
    let outcome: Outcome = job.run(&gpu)?;
    let [energy, drift, _]: [f64; 3] = [outcome.energy(), outcome.energy_drift(), outcome.photon_drift()];
    assert!((energy - 1.6).abs() < 1e-3 && drift.abs() < 1e-3);
    let warnings: &[Warning] = outcome.warnings();
    let measures = warnings.iter().map(|warning| match *warning {
        Warning::TimeEdge { distance, fraction, .. } => distance + fraction,
        Warning::FrequencyEdge { distance, fraction, .. } => distance + fraction,
        Warning::Drift { drift, .. } => drift,
        _ => 0f64,
    });
    assert!(measures.sum::<f64>() > 0.0, "the pulse starts at the edge of the window");

    let mut run: Run = job.start().checkpoint_every(Duration::ZERO);
    let Progress { step, distance, .. } = run.checkpoint();
    assert_eq!((step, distance), (0u64, 0f64));
    let mut seen = 0;
    let resumed: Outcome = run.resume(&gpu, |progress: Progress| {
        seen = progress.step;
        ControlFlow::<()>::Continue(())
    })?;
    let result: &Field = resumed.field();
    assert_eq!((result.shape(), seen), (outcome.field().shape(), 4));

    let text = "wavelength = 1550e-9\ndt = 0.02\nlength = 1\nsteps = 10\nbetas = [0, 0, -0.02]
        coupling = { gamma = 1.2e-3 }
        field = { shape = 'sech', width = 1.0, peak_power = [150], points = 1024 }";
    assert_eq!(Propagation::from_toml(text, ".")?.steps(), 10);
    let missing = Propagation::load(Path::new("no such file.toml"));
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::Io);
    Ok(())
}
