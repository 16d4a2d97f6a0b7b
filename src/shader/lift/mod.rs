//! From PTX to the scalar IR.
//!
//! [`syntax`] reads one kernel with its calls inlined. [`graph`] and [`structure`] give its branches the IR's shape,
//! [`provenance`] finds which of its [`allocations`] each address may be in, and [`emit`] writes the IR, with a check
//! before each access that it cannot prove to be in bounds.

mod allocations;
mod declarations;
mod emit;
mod graph;
mod layouts;
mod limits;
mod lines;
mod names;
mod program;
mod provenance;
mod refusal;
mod registers;
mod signature;
mod structure;
mod syntax;

use std::sync::Arc;

use self::allocations::Allocations;
use self::graph::Graph;
use self::lines::Lines;
use self::provenance::{Provenance, Touch};
use self::refusal::{Outcome, Refusal};
use self::registers::Registers;
use self::signature::{Bindings, Signature};
use self::syntax::{Body, Function, Module, Space};
use super::variation::Variation;
use super::{Interface, Options, Source, Variant, with_deep_stack};
use crate::error::{ErrorKind, Result};
use crate::info::Feature;

pub(crate) use declarations::{CType, Declarations, Field};
pub(crate) use limits::MAX_PTX_BYTES;
pub(crate) use program::Emitted;
pub(super) use program::{program, shader, varied};

/// Whether a kernel's text is PTX.
pub(crate) fn is_ptx(text: &str) -> bool {
    syntax::starts_with_version(text)
}

/// A kernel in a PTX file.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) struct Entry {
    pub symbol: String,
    /// Its `.reqntid`.
    pub workgroup_size: Option<[u32; 3]>,
    /// Its `.maxntid`.
    pub most_threads: Option<u32>,
}

impl Entry {
    fn of(kernel: &Function) -> Self {
        Self {
            symbol: kernel.name.to_owned(),
            workgroup_size: kernel.workgroup_size,
            most_threads: kernel.most_threads,
        }
    }
}

fn with_module<T: Send>(
    source: &Source,
    work: impl FnOnce(&Module, &Lines) -> Outcome<T> + Send,
) -> Result<T> {
    if source.text.len() > MAX_PTX_BYTES {
        let refusal = Refusal::over_limit(0, "the size of the PTX in bytes", MAX_PTX_BYTES);
        return Err(refusal.into_error(source, None));
    }
    with_deep_stack(|| {
        let module = Module::parse(&source.text).map_err(|it| it.into_error(source, None))?;
        let lines = Lines::new(source, &module);
        work(&module, &lines).map_err(|it| it.into_error(source, Some(&lines)))
    })
}

/// For each kernel, a name that chooses it.
pub(crate) fn entries(source: &Source) -> Result<Vec<String>> {
    with_module(source, |module, _| Ok(names::distinct(module)))
}

/// The kernel that [`Options::entry`] would choose.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) fn entry(source: &Source, name: Option<&str>) -> Result<Entry> {
    with_module(source, |module, _| {
        names::choose(module, name).map(Entry::of)
    })
}

/// What a binding is to the kernel in the PTX.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) enum Place {
    Value {
        parameter: usize,
    },
    Pointer {
        parameter: usize,
        offset: u32,
    },
    /// `contents` has its first bytes. The rest start as zeros.
    Variable {
        symbol: String,
        contents: Vec<u8>,
    },
}

/// How a launch passes a binding, beside the slot that a buffer has.
#[derive(Clone, Debug)]
pub(crate) struct Passing {
    /// Where [`Role::Parameters`](super::Role) has a value or, for a pointer, two words: the byte of its slot at which
    /// the buffer starts, and its length in bytes.
    pub at: u32,
    /// Where it has a pointer's address, and that address.
    pub address: Option<(u32, u64)>,
    /// Of the accesses, in bytes.
    pub widest: u32,
    pub narrowest: u32,
    /// It has atomics of 16 bits, which touch the whole word around them.
    pub needs_whole_words: bool,
    /// As [`Shader::reads`](super::Shader::reads) means it.
    pub is_read: bool,
}

/// What a launch needs to know of a kernel that was PTX.
#[derive(Debug)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) struct Lifted {
    pub symbol: String,
    /// The size of each.
    pub parameters: Vec<u32>,
    /// One of each for each of the interface's bindings.
    pub places: Vec<Place>,
    pub passings: Vec<Passing>,
    /// Of [`Role::Parameters`](super::Role).
    pub packed_bytes: u32,
    default_variant: Arc<Emitted>,
}

/// All that is known of a kernel before any IR is written.
struct Analysis<'a> {
    body: Body<'a>,
    lines: &'a Lines,
    graph: Graph,
    registers: Registers,
    allocations: Allocations,
    provenance: Provenance,
    bindings: Bindings,
    workgroup_size: [u32; 3],
}

fn workgroup_size(kernel: &Function, options: &Options) -> Outcome<[u32; 3]> {
    let (name, required) = (names::demangle(kernel.name), kernel.workgroup_size);
    let refuse = |problem: String| {
        Err(Refusal::new(
            ErrorKind::InvalidArgument,
            0,
            format!("`{name}` {problem}"),
        ))
    };
    let Some(size @ [x, y, z]) = options.workgroup_size.or(required) else {
        return refuse("needs the size of a block, which PTX leaves to the launch".to_owned());
    };
    let threads = x.saturating_mul(y).saturating_mul(z);
    let most = kernel.most_threads.unwrap_or(u32::MAX);
    match required {
        Some([a, b, c]) if [a, b, c] != size => refuse(format!(
            "needs a block of {a} by {b} by {c} threads, not {x} by {y} by {z}"
        )),
        _ if !(1..=1 << 16).contains(&threads) => {
            refuse(format!("cannot have a block of {x} by {y} by {z} threads"))
        }
        _ if threads > most => refuse(format!("allows a block {most} threads, not {threads}")),
        _ => Ok(size),
    }
}

impl<'a> Analysis<'a> {
    fn new(
        text: &str,
        module: &Module<'a>,
        kernel: &Function<'a>,
        lines: &'a Lines,
        options: &Options,
    ) -> Outcome<Self> {
        if kernel.has_clusters {
            return Err(Refusal::unsupported(kernel.line, "clusters"));
        }
        if u64::from(options.dynamic_shared_bytes) > limits::MAX_SHARED_BYTES {
            return Err(Refusal::over_limit(
                0,
                "the dynamic shared memory in bytes",
                limits::MAX_SHARED_BYTES,
            ));
        }
        let body = Body::of(module, kernel, lines)?;
        let graph = Graph::of(&body)?;
        let registers = Registers::of(&body, &graph);
        let mut signature = Signature::new(text, kernel)?;
        signature.infer_pointers(&body, &registers)?;
        let (pointers, dynamic_bytes) = (signature.pointers(), options.dynamic_shared_bytes);
        let mut allocations = Allocations::new(
            &body,
            kernel.name,
            &signature.names,
            &pointers,
            dynamic_bytes,
        )?;
        let provenance = Provenance::of(&body, &registers, &allocations);
        provenance.note_uses(&body, &mut allocations);
        Ok(Self {
            bindings: signature.bindings(&body, &allocations),
            workgroup_size: workgroup_size(kernel, options)?,
            body,
            lines,
            graph,
            registers,
            allocations,
            provenance,
        })
    }

    fn interface(&self, kernel: &Function) -> Interface {
        let shared = self
            .allocations
            .all
            .iter()
            .filter(|it| it.space == Space::Shared);
        let atomics = self.body.instructions.iter().filter_map(Touch::of);
        let has_wide_atomics = atomics
            .into_iter()
            .any(|it| it.reads && it.writes && it.scalar.bits == 64);
        Interface {
            entry: names::demangle(kernel.name),
            workgroup_size: self.workgroup_size,
            workgroup_bytes: shared
                .filter_map(|it| it.bytes)
                .map(|it| it.next_multiple_of(16))
                .sum(),
            bindings: self.bindings.all.clone(),
            with_samplers: Vec::new(),
            unused: Vec::new(),
            features: has_wide_atomics
                .then_some(Feature::AtomicInt64)
                .into_iter()
                .collect(),
        }
    }
}

fn lift(
    source: &Source,
    options: &Options,
    variant: &Variant,
    variation: Option<Variation>,
) -> Result<(Interface, Lifted)> {
    with_module(source, |module, lines| {
        if let Some((name, _)) = options.overrides.first() {
            let message = format!("PTX has no overrides, so `{name}` cannot be set");
            return Err(Refusal::new(ErrorKind::InvalidArgument, 0, message));
        }
        if options.twin.is_some() {
            return Err(Refusal::new(
                ErrorKind::InvalidArgument,
                0,
                "only WGSL can have a twin",
            ));
        }
        let kernel = names::choose(module, options.entry.as_deref())?;
        let analysis = Analysis::new(&source.text, module, kernel, lines, options)?;
        let emitted = emit::emit(&analysis, options, variant, variation)?;
        let interface = analysis.interface(kernel);
        let lifted = Lifted {
            symbol: kernel.name.to_owned(),
            parameters: kernel
                .parameters
                .iter()
                .map(|it| it.bytes() as u32)
                .collect(),
            places: analysis.bindings.places,
            passings: analysis.bindings.passings,
            packed_bytes: analysis.bindings.packed_bytes,
            default_variant: Arc::new(emitted),
        };
        Ok((interface, lifted))
    })
}
