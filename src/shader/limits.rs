//! The limits on a kernel that hold on every device. They keep the compiler's time, memory and stack bounded.

use naga::valid::ModuleInfo;
use naga::{AddressSpace, Block, Function, Module, Span, Statement};

use super::{Program, Source, reflect};
use crate::error::Result;

/// Of a kernel and its modules together.
pub(crate) const MAX_SOURCE_BYTES: usize = 4 << 20;
pub(super) const MAX_MODULES: u64 = 1_000;
/// Of `(`, `[`, `{` and template lists together.
pub(super) const MAX_BRACKET_DEPTH: u64 = 256;
/// Each operator of `a + b + c` nests once more, and so does each `else` of a chain.
pub(super) const MAX_NESTING: u64 = 2_000;
pub(super) const MAX_TYPE_DEPTH: u64 = 64;
pub(super) const MAX_TYPE_BYTES: u64 = i32::MAX as u64;
pub(super) const MAX_CALL_DEPTH: u64 = 128;
/// In expressions and statements.
pub(super) const MAX_INLINED_SIZE: u64 = 1 << 20;
/// With vectors, matrices, structs and arrays split into scalars, as CUDA and the CPU need them.
const MAX_SCALAR_OPERATIONS: u64 = 1 << 21;
/// The scalars in all values that are made or copied whole.
const MAX_SCALARS: u64 = 1 << 23;
/// `var<private>` and the local variables of one chain of calls.
const MAX_PRIVATE_BYTES: u64 = 256 << 10;
/// One constant, or one array or struct that is copied whole. A writer may spell out each of its scalars.
pub(super) const MAX_VALUE_BYTES: u64 = 4 << 20;
/// What one SPIR-V instruction can put together.
pub(super) const MAX_PARTS: usize = 65_532;
/// Every device has a lower limit of its own. This one holds for translation too.
const MAX_WORKGROUP_BYTES: u64 = 16 << 20;
/// naga's, along each axis. Every device's is lower.
pub(super) const MAX_WORKGROUP_SIDE: u64 = 1 << 14;
pub(super) const MAX_FORMAT_BYTES: u64 = 1024;
pub(super) const MAX_PRINTED_VALUES: u64 = 32;
/// What a report has room for.
pub(super) const MAX_ASSERTED_WORDS: usize = super::report::ASSERTED.len();

pub(super) fn check_size(source: &Source) -> Result<()> {
    let (found, limit) = (source.text.len() as u64, MAX_SOURCE_BYTES as u64);
    match found > limit {
        true => Err(source.over_limit(Span::UNDEFINED, "the size in bytes", found, limit)),
        false => Ok(()),
    }
}

/// Where the entry point's body starts, which stands for the kernel as a whole.
pub(super) fn start(module: &Module) -> Span {
    let mut spans = module.entry_points[0]
        .function
        .body
        .span_iter()
        .map(|it| *it.1);
    spans.find(Span::is_defined).unwrap_or_default()
}

/// Checks what the module's one entry point comes to with every call inlined.
pub(super) fn check_entry_point(source: &Source, module: &Module) -> Result<()> {
    let mut callees = Vec::with_capacity(module.functions.len());
    for (_, function) in module.functions.iter() {
        callees.push(Cost::of_function(module, function, &callees));
    }
    let cost = Cost::of_function(module, &module.entry_points[0].function, &callees);
    let limits = [
        ("the nesting of blocks", cost.block_depth, MAX_NESTING),
        (
            "the number of operations after inlining",
            cost.size,
            MAX_INLINED_SIZE,
        ),
        (
            "a thread's private and local memory in bytes",
            cost.local_bytes + bytes_in(module, AddressSpace::Private),
            MAX_PRIVATE_BYTES,
        ),
        (
            "the workgroup memory in bytes",
            bytes_in(module, AddressSpace::WorkGroup),
            MAX_WORKGROUP_BYTES,
        ),
    ];
    match limits.into_iter().find(|(_, found, limit)| found > limit) {
        Some((what, found, limit)) => Err(source.over_limit(start(module), what, found, limit)),
        None => Ok(()),
    }
}

/// Checks what the entry point has come to so far as scalar code.
pub(super) fn check_lowered(program: &Program, operations: u64, scalars: u64) -> Result<()> {
    let (what, found, limit) = if operations > MAX_SCALAR_OPERATIONS {
        let what = "the number of scalar operations after inlining";
        (what, operations, MAX_SCALAR_OPERATIONS)
    } else if scalars > MAX_SCALARS {
        ("the number of scalars in all values", scalars, MAX_SCALARS)
    } else {
        return Ok(());
    };
    Err((program.source).over_limit(start(&program.module), what, found, limit))
}

/// Checks the size of each value that the module computes or loads.
pub(super) fn check_values(source: &Source, module: &Module, info: &ModuleInfo) -> Result<()> {
    let called = module.functions.iter().map(|(handle, _)| &info[handle]);
    let infos = called.chain([info.get_entry_point(0)]);
    for (function, info) in reflect::functions(module).zip(infos) {
        for (value, _) in function.expressions.iter() {
            let bytes = info[value].ty.handle().map_or(0, |ty| size_of(module, ty));
            if bytes > MAX_VALUE_BYTES {
                let span = function.expressions.get_span(value);
                let what = "the size of one value in bytes";
                return Err(source.over_limit(span, what, bytes, MAX_VALUE_BYTES));
            }
        }
    }
    Ok(())
}

/// The size of all variables in `space`, each rounded up to 16 bytes as WebGPU counts them.
pub(super) fn bytes_in(module: &Module, space: AddressSpace) -> u64 {
    let variables = module.global_variables.iter();
    variables
        .filter(|(_, variable)| variable.space == space)
        .map(|(_, variable)| size_of(module, variable.ty).next_multiple_of(16))
        .sum()
}

fn size_of(module: &Module, ty: naga::Handle<naga::Type>) -> u64 {
    let size = module.types[ty].inner.try_size(module.to_ctx());
    size.unwrap_or(u32::MAX).into()
}

/// What some code comes to with its calls inlined.
#[derive(Clone, Copy, Default)]
struct Cost {
    size: u64,
    block_depth: u64,
    local_bytes: u64,
}

impl Cost {
    fn of_function(module: &Module, function: &Function, callees: &[Cost]) -> Self {
        let body = Self::of_block(&function.body, callees);
        let locals = function.local_variables.iter();
        let own_bytes: u64 = locals.map(|(_, local)| size_of(module, local.ty)).sum();
        Self {
            size: body.size.saturating_add(function.expressions.len() as u64),
            block_depth: body.block_depth,
            local_bytes: body.local_bytes + own_bytes,
        }
    }

    fn of_block(block: &Block, callees: &[Cost]) -> Self {
        let nested = |block| Self::of_block(block, callees);
        let costs = block.iter().map(|statement| match statement {
            Statement::Block(body) => nested(body),
            Statement::If { accept, reject, .. } => nested(accept).and(nested(reject)),
            Statement::Loop {
                body, continuing, ..
            } => nested(body).and(nested(continuing)),
            Statement::Switch { cases, .. } => {
                let bodies = cases.iter().map(|case| nested(&case.body));
                bodies.fold(Self::default(), Self::and)
            }
            Statement::Call { function, .. } => callees[function.index()],
            _ => Self::default(),
        });
        let all = costs.fold(Self::default(), Self::and);
        Self {
            size: all.size.saturating_add(block.len() as u64),
            block_depth: all.block_depth + 1,
            ..all
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            size: self.size.saturating_add(other.size),
            block_depth: self.block_depth.max(other.block_depth),
            local_bytes: self.local_bytes.max(other.local_bytes),
        }
    }
}
