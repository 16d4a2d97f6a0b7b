//! What a CUDA kernel's launch has that WGSL's does not: positions for names, pointers of no known type, variables
//! with initialisers, and a block that the caller chooses.

use std::borrow::Cow;
use std::sync::Arc;

use super::packing::Packing;
use super::{Extent, KernelSpec, PreparedKernel};
use crate::device::{Device, UntouchedKernel};
use crate::error::{Error, Result};
use crate::io::{Array, DType};
use crate::shader::lift::{self, Entry, Place};
use crate::shader::{Binding, BoundsPolicy, Layout, Source};

/// For a launch in one, two and three dimensions.
const USUAL_BLOCKS: [[u32; 3]; 3] = [[256, 1, 1], [16, 16, 1], [8, 8, 4]];
const USUAL_SHARED_BYTES_A_THREAD: u32 = 16;

impl Extent {
    pub fn workgroups(self, size: [u32; 3]) -> [u32; 3] {
        match self {
            Self::Threads(threads) => [0, 1, 2].map(|at| threads[at].div_ceil(size[at].max(1))),
            Self::Workgroups(workgroups) => workgroups,
        }
    }
}

impl KernelSpec {
    /// The PTX kernel that this names.
    pub fn cuda_entry(&self) -> Result<Option<Entry>> {
        if !lift::is_ptx(&self.source) {
            return Ok(None);
        }
        let source = Source {
            name: self.name.clone(),
            text: self.source.clone(),
        };
        lift::entry(&source, self.entry.as_deref()).map(Some)
    }

    /// Fails unless a CUDA kernel has a block, and WGSL has none.
    pub fn check_block(&self) -> Result<()> {
        let problem = match (lift::is_ptx(&self.source), self.block) {
            (false, None) if self.shared.is_none() => return Ok(()),
            (false, _) => "is WGSL, which states its own workgroup's size and memory",
            (true, None)
                if self
                    .cuda_entry()?
                    .is_some_and(|it| it.workgroup_size.is_none()) =>
            {
                "needs the size of its block: --block X[,Y,Z], or `block` in a case"
            }
            (true, _) => return Ok(()),
        };
        Err(Error::invalid_argument(format!("{} {problem}", self.name)))
    }

    /// Guesses a CUDA kernel's block and dynamic shared memory, and says so as
    /// [`Filling::told`](super::Filling::told) does.
    pub fn fill_block(&mut self) -> Result<Vec<String>> {
        let Some(entry) = self.cuda_entry()? else {
            return Ok(Vec::new());
        };
        let start = self.source.find(&format!(".entry {}", entry.symbol));
        let body = self.source[start.unwrap_or(0)..].split("\n}\n").next();
        let body = body.unwrap_or_default();
        let mut told = Vec::new();
        let block = self.block.or(entry.workgroup_size).unwrap_or_else(|| {
            let block = likely_block(body, entry.most_threads);
            let axes = block.iter().rposition(|&it| it > 1).unwrap_or(0) + 1;
            let counts = Vec::from_iter(block[..axes].iter().map(u32::to_string));
            told.push(format!("--block {}", counts.join(",")));
            block
        });
        let mut declared = self
            .source
            .lines()
            .filter(|it| it.starts_with(".extern .shared"));
        let is_used = |line: &str| {
            let symbol = line.split('[').next().and_then(|it| it.rsplit(' ').next());
            symbol.is_some_and(|it| {
                body.contains(&format!(" {it};")) || body.contains(&format!("[{it}"))
            })
        };
        if self.shared.is_none() && declared.any(is_used) {
            let bytes = block
                .into_iter()
                .fold(USUAL_SHARED_BYTES_A_THREAD, u32::saturating_mul);
            told.push(format!("--shared {bytes}"));
            self.shared = Some(bytes);
        }
        self.block = Some(block);
        Ok(told)
    }
}

/// It spans the axes that the kernel reads. A shared array often has a word for each thread.
fn likely_block(body: &str, most_threads: Option<u32>) -> [u32; 3] {
    let reads = |axis| body.contains(&format!("%tid.{axis}"));
    let axes = if reads('z') {
        3
    } else {
        1 + usize::from(reads('y'))
    };
    let shared = body
        .lines()
        .filter(|it| it.trim_start().starts_with(".shared"));
    let words = shared.filter_map(|it| {
        it.split(['[', ']'])
            .nth(1)?
            .parse::<u32>()
            .ok()
            .map(|it| it / 4)
    });
    let words = words
        .filter(|it| it.is_power_of_two() && (32..=1024).contains(it))
        .min();
    let mut block = match (axes, words) {
        (1, Some(words)) => [words.min(USUAL_BLOCKS[0][0]), 1, 1],
        (2, Some(words)) if words.isqrt().pow(2) == words => [words.isqrt(), words.isqrt(), 1],
        _ => USUAL_BLOCKS[axes - 1],
    };
    while block.iter().product::<u32>() > most_threads.unwrap_or(u32::MAX).max(1) {
        block.iter_mut().max().into_iter().for_each(|it| *it /= 2);
    }
    block
}

impl PreparedKernel {
    pub fn is_cuda(&self) -> bool {
        self.lifted.is_some()
    }

    /// `given`, with a parameter's name for any position that it starts with.
    pub fn name_of(&self, given: &str) -> String {
        let head = |name: &str| name.find(['.', '[']).unwrap_or(name.len());
        let (position, rest) = given.split_at(head(given));
        let position = position.parse().ok().filter(|_| self.is_cuda());
        let mut bindings = self.interface.bindings.iter();
        match bindings.find(|it| position.is_some() && it.number() == position) {
            Some(binding) => format!("{}{rest}", &binding.name[..head(&binding.name)]),
            None => given.to_owned(),
        }
    }

    /// Whether `binding` is a `__device__` or `__constant__` variable.
    pub(super) fn is_variable(&self, binding: &Binding) -> bool {
        self.is_cuda() && binding.number().is_none()
    }

    /// Memory whose type was only guessed takes that of its array. So does C's `char`, which stands for any byte.
    pub(super) fn typed<'a>(&self, binding: &'a Binding, dtype: DType) -> Cow<'a, Binding> {
        let dtype = dtype.real();
        let bytes = [DType::U8, DType::I8, DType::Bool];
        let is_of_bytes =
            binding.scalar.is_some_and(|it| bytes.contains(&it)) && bytes.contains(&dtype);
        let is_open = is_guessed(binding) || is_of_bytes && binding.scalar != Some(dtype);
        let size = dtype.size() as u32;
        if !(self.is_cuda()
            && super::is_storage(binding)
            && is_open
            && binding.fixed_bytes.is_multiple_of(size))
        {
            return Cow::Borrowed(binding);
        }
        let length = binding
            .stride
            .is_none()
            .then_some(binding.fixed_bytes / size);
        let layout = Layout::array_of(dtype, length);
        Cow::Owned(Binding {
            type_name: layout.name().to_owned(),
            stride: binding.stride.map(|_| size),
            scalar: Some(dtype),
            layout,
            ..binding.clone()
        })
    }

    /// The same kernel, with each binding [`typed`](Self::typed) by its input.
    pub(super) fn typed_by(&self, inputs: &[(String, Array)]) -> Self {
        let mut kernel = self.clone();
        for (at, binding) in self.interface.bindings.iter().enumerate() {
            let input = inputs.iter().find(|it| it.0 == binding.name);
            if let Some(Cow::Owned(typed)) = input.map(|it| self.typed(binding, it.1.dtype())) {
                Arc::make_mut(&mut kernel.interface).bindings[at] = typed;
            }
        }
        kernel
    }

    /// An input for each variable among `outputs` that has none: what it is set to, or else its initialiser.
    pub fn start_variables(
        &self,
        inputs: &mut Vec<(String, Array)>,
        outputs: &[String],
    ) -> Result<()> {
        let places = self.lifted.iter().flat_map(|it| &it.places);
        for (binding, place) in self.interface.bindings.iter().zip(places) {
            let name = &binding.name;
            if let Place::Variable { contents, .. } = place
                && outputs.contains(name)
                && inputs.iter().all(|it| it.0 != *name)
            {
                let set = self.set_uniforms()?.into_iter().find(|it| it.0 == *name);
                let contents = set.as_ref().map_or(contents, |it| &it.1);
                let packing = Packing::new(binding);
                let array = packing.unpack(&packing.form_over(&[]), |bytes| {
                    bytes
                        .iter_mut()
                        .zip(contents)
                        .for_each(|(to, from)| *to = *from);
                    Ok(())
                })?;
                inputs.push((name.clone(), array));
            }
        }
        Ok(())
    }

    /// The caller must have the user's leave.
    pub fn build_untouched(&self, gpu: &Device) -> Result<UntouchedKernel> {
        gpu.untouched_kernel(Source::clone(&self.source), self.options.clone())
    }

    pub fn ignores_overruns(&self) -> bool {
        self.options.bounds == BoundsPolicy::Ignore
    }

    pub fn workgroup_size(&self) -> [u32; 3] {
        self.interface.workgroup_size
    }
}

/// Whether the PTX came with no type for it.
pub(super) fn is_guessed(binding: &Binding) -> bool {
    binding.scalar.is_some() && binding.layout.dtype().is_none()
}
