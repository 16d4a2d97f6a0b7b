//! Seeded random kernels, run on the CPU and on every other device.
//!
//! `ISOGPU_TEST_SEEDS=1000..6000` picks other kernels than the usual ones.

mod indices;
mod mutation;
mod strict;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use isogpu::{Backend, Device, DeviceId, ErrorKind, Feature, Language, Result, Translator};

use crate::common::{announce, device_ids, skip};
use crate::portability::{complaint, has_checker};
pub use isogpu::random_kernels::Random;
use isogpu::random_kernels::{self as generator, Dialect, MAX_CELL_BYTES, Scalar, THREADS};

/// The driver's compiler dropped a negation from a chain of `min` or `max` in each of these.
const ONCE_WRONG_ON_CUDA: [u64; 8] = [787, 1235, 1632, 1930, 2510, 2658, 2776, 4963];

pub fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("ISOGPU_TEST_SEEDS").map_or(usual, |text| {
        let (start, end) = text.split_once("..").expect("a range, such as 0..100");
        start.parse().unwrap()..end.parse().unwrap()
    })
}

/// All that both `gpu` and `cpu` can run.
fn common_dialect(gpu: &Device, cpu: &Device) -> Dialect {
    let info = gpu.info();
    let optional = [
        (Feature::Int64, Scalar::I64),
        (Feature::Int64, Scalar::U64),
        (Feature::F16, Scalar::F16),
        (Feature::F64, Scalar::F64),
    ];
    let optional = optional
        .into_iter()
        .filter(|it| info.has(it.0))
        .map(|it| it.1);
    Dialect {
        scalars: [Scalar::I32, Scalar::U32, Scalar::F32]
            .into_iter()
            .chain(optional)
            .collect(),
        strict_float: matches!(info.id.backend(), Backend::Cuda | Backend::Cpu),
        subgroups: gpu.limits().subgroup_size == cpu.limits().subgroup_size,
        // After such a loop, lavapipe 22 gives some threads wrong values. Version 26 is right.
        uneven_break_if: !info.driver.contains("llvmpipe Mesa 22."),
        wild_indices: false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Policy {
    Report,
    Ignore,
    Unchecked,
}

struct Case {
    source: String,
    policy: Policy,
    strict_float: bool,
}

struct Results {
    hashes: Vec<u32>,
    cells: Vec<u8>,
    totals: Vec<u32>,
}

impl Case {
    fn new(seed: u64, dialect: &Dialect) -> Self {
        let policy = [Policy::Report, Policy::Ignore, Policy::Unchecked][(seed % 3) as usize];
        let dialect = Dialect {
            wild_indices: policy == Policy::Ignore,
            ..dialect.clone()
        };
        Self {
            source: generator::kernel(seed, &dialect),
            policy,
            strict_float: dialect.strict_float,
        }
    }

    fn run(&self, gpu: &Device) -> Result<Results> {
        let builder = gpu
            .kernel_builder(&self.source)
            .strict_float(self.strict_float);
        let builder = match self.policy {
            Policy::Report => builder,
            Policy::Ignore => builder.ignore_out_of_bounds(),
            // SAFETY: without `wild_indices` the generator keeps every index in bounds.
            Policy::Unchecked => unsafe { builder.unchecked() },
        };
        let (mut hashes, mut totals) = (gpu.alloc(THREADS as usize)?, gpu.alloc(3)?);
        let mut cells = gpu.alloc((THREADS * MAX_CELL_BYTES) as usize)?;
        (builder.build()?.call())
            .bind_mut("hashes", &mut hashes)
            .bind_mut("cells", &mut cells)
            .bind_mut("totals", &mut totals)
            .threads(THREADS)
            .launch()?;
        Ok(Results {
            hashes: hashes.download()?,
            cells: cells.download()?,
            totals: totals.download()?,
        })
    }

    /// How the two devices disagree, if they do.
    fn difference(&self, devices: [&Device; 2]) -> Option<String> {
        let [ours, theirs] = devices.map(|gpu| self.run(gpu));
        let (ours, theirs) = match (ours, theirs) {
            (Ok(ours), Ok(theirs)) => (ours, theirs),
            (ours, theirs) => return Some(format!("{:?}", [ours.err(), theirs.err()])),
        };
        // Outside strict mode a zero may have either sign.
        let is_sign = |a: u8, b: u8| !self.strict_float && a ^ b == 0x80 && a & b == 0;
        let mut hashes = ours.hashes.iter().zip(&theirs.hashes);
        let mut cells = ours.cells.iter().zip(&theirs.cells);
        (hashes
            .position(|(a, b)| a != b)
            .map(|at| format!("the hash of thread {at}")))
        .or(cells
            .position(|(&a, &b)| a != b && !is_sign(a, b))
            .map(|at| format!("byte {at} of `cells`")))
        .or((ours.totals != theirs.totals).then(|| "`totals`".to_owned()))
    }
}

/// What went wrong, and the kernel.
type Finding = Option<(String, String)>;

/// Runs `check` on each seed with the CPU and the device `id`, and fails with all that it finds.
pub fn each_seed(
    seeds: &Range<u64>,
    id: DeviceId,
    check: &(dyn Fn(u64, [&Device; 2]) -> Finding + Sync),
) {
    /// A device keeps every kernel that it has built.
    const KERNELS_PER_HANDLE: usize = 500;
    let (next, failures) = (AtomicU64::new(seeds.start), AtomicU64::new(0));
    let folder = tempfile::tempdir().unwrap();
    let work = || {
        let mut own = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|&seed| seed < seeds.end)
            .peekable();
        while own.peek().is_some() {
            let (cpu, gpu) = (
                Device::open("cpu").unwrap(),
                Device::builder().device(id).open().unwrap(),
            );
            for seed in own.by_ref().take(KERNELS_PER_HANDLE) {
                if seed >= 250 && seed % 50 == 0 {
                    announce(format_args!("at seed {seed} of {seeds:?}"));
                }
                if let Some((finding, source)) = check(seed, [&cpu, &gpu]) {
                    let file = folder.path().join(format!("{seed}.wgsl"));
                    announce(format_args!("{}: {finding}", file.display()));
                    std::fs::write(file, source).unwrap();
                    failures.fetch_add(1, Relaxed);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..rayon::current_num_threads() {
            scope.spawn(work);
        }
    });
    match failures.into_inner() {
        0 => {}
        count => panic!("{count} kernels failed; they are in {:?}", folder.keep()),
    }
}

/// CUDA is held to the CPU's bits in strict mode, on any float arithmetic.
#[test]
fn every_device_agrees_with_the_cpu() {
    let mut others = device_ids().to_vec();
    others.retain(|id| id.backend() != Backend::Cpu);
    if others.is_empty() {
        return skip("there is only the CPU");
    }
    for id in others {
        // CUDA's driver compiles one kernel at a time in a process, about five a second.
        let seeds = seeds(if id.backend() == Backend::Cuda {
            0..40
        } else {
            0..200
        });
        let compare = |seed, [cpu, gpu]: [&Device; 2]| {
            let case = Case::new(seed, &common_dialect(gpu, cpu));
            let difference = case.difference([cpu, gpu])?;
            Some((
                format!("{id}, under {:?}: {difference}", case.policy),
                case.source,
            ))
        };
        each_seed(&seeds, id, &compare);
        if id.backend() == Backend::Cuda {
            for seed in ONCE_WRONG_ON_CUDA {
                each_seed(&(seed..seed + 1), id, &compare);
            }
        }
        announce(format_args!(
            "{id} agrees with the CPU on the random kernels {seeds:?}"
        ));
    }
}

#[test]
fn ptxas_and_spirv_val_accept_their_translations() {
    let mut languages = vec![Language::Ptx, Language::Spirv];
    languages.retain(|&language| has_checker(language));
    each_seed(&seeds(0..40), "cpu".parse().unwrap(), &|seed, [cpu, _]| {
        languages.iter().find_map(|&language| {
            let strict_float = language == Language::Ptx;
            let source = Case::new(
                seed,
                &Dialect {
                    strict_float,
                    ..common_dialect(cpu, cpu)
                },
            )
            .source;
            let translator = Translator::new(&source).strict_float(strict_float && seed % 2 == 0);
            let finding = match translator.to(language) {
                Ok(code) => complaint(language, &code)?,
                Err(error) => error.to_string(),
            };
            Some((finding, source))
        })
    });
}

/// Random kernels that use nothing beyond the standard.
pub fn standard_kernels() -> impl Iterator<Item = String> {
    (0..40).map(indices::kernel)
}

#[test]
fn no_wild_index_escapes_its_check() {
    let (seeds, proved) = (seeds(0..400), AtomicU64::new(0));
    each_seed(&seeds, "cpu".parse().unwrap(), &|seed, [cpu, _]| {
        let mut random = Random(!seed);
        let mut input = || match random.below(8) {
            0 => random.bits() as u32,
            1 => random.pick(&[u32::MAX, 1 << 31, u32::MAX - 4]),
            _ => random.below(indices::LENGTH + 3),
        };
        let inputs: Vec<u32> = (0..indices::THREADS + 2).map(|_| input()).collect();
        let run = |source: &str| -> Result<_> {
            let kernel = cpu.kernel_builder(source).ignore_out_of_bounds().build()?;
            let table: Vec<u32> = (1..=indices::LENGTH).collect();
            let (inputs, table) = (cpu.upload(&inputs)?, cpu.upload(&table)?);
            let mut hashes = cpu.alloc::<u32>(indices::THREADS as usize)?;
            let call = kernel.call().bind("inputs", &inputs).bind("table", &table);
            call.bind_mut("hashes", &mut hashes)
                .workgroups(1)
                .launch()?;
            let metal = String::from_utf8(kernel.translate(Language::Msl, 0)?).unwrap();
            Ok((hashes.download()?, metal.matches("if (").count()))
        };
        let source = indices::kernel(seed);
        match (run(&source), run(&indices::with_every_check(&source))) {
            (Ok((found, guards)), Ok((expected, all))) if found == expected => {
                proved.fetch_add((all - guards) as u64, Relaxed);
                None
            }
            (found, expected) => Some((format!("{:?}", [found.err(), expected.err()]), source)),
        }
    });
    assert!(
        proved.into_inner() > seeds.end - seeds.start,
        "too few checks were dropped to test the analysis"
    );
}

/// Nothing is launched, since a damaged loop may never end.
#[test]
fn a_damaged_kernel_is_translated_or_refused_but_never_breaks_the_compiler() {
    let (seeds, valid) = (seeds(0..200), AtomicU64::new(0));
    each_seed(&seeds, "cpu".parse().unwrap(), &|seed, [cpu, _]| {
        let mut random = Random(seed);
        let mut source = match random.one_in(4) {
            true => Case::new(seed, &common_dialect(cpu, cpu)).source,
            false => random.pick(mutation::SPECIMENS).to_owned(),
        };
        // Damage that leaves the kernel valid stays, so that it adds up.
        for _ in 0..5 {
            let damaged = mutation::mutate(&source, &mut random);
            let translator = Translator::new(&damaged).strict_float(random.one_in(2));
            match (translator.to(Language::Ptx)).and_then(|_| cpu.kernel_builder(&damaged).build())
            {
                // A detail is naga's own text, for a mistake that the front end let through.
                Err(error) if error.kind() == ErrorKind::Internal || error.detail().is_some() => {
                    return Some((error.to_string(), damaged));
                }
                Err(_) => continue,
                Ok(_) => source = damaged,
            }
            valid.fetch_add(1, Relaxed);
        }
        None
    });
    assert!(
        valid.into_inner() > (seeds.end - seeds.start) / 2,
        "too few reached the lowering"
    );
}
