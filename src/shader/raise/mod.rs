//! From the scalar IR back to a naga module, which wgpu runs.
//!
//! The module is one entry point, and the functions of `shaders/strict` that it calls. A register holds only bits:
//! a `bool`, a `u32`, or a `vec2<u32>` with the low word first. Memory is declared anew, as arrays of words.

mod atomic;
mod cells;
mod control;
mod hardware;
mod library;
mod memory;
mod operation;
#[cfg(feature = "wgpu")]
mod probe;
mod registers;
mod strict;
mod subgroup;
#[cfg(test)]
mod tests;

use naga::compact::{KeepUnused, compact};
use naga::{
    BinaryOperator, Binding, BuiltIn, Expression, Handle, Literal, LocalVariable, MathFunction,
    Module, Scalar, Span, Statement, TypeInner, VectorSize,
};
use rustc_hash::FxHashMap;

use super::ir::{self, Input, Type, Width};
use super::passes::builder::{Builder, Value};
use super::{Program, lower, parse};
use crate::error::{Error, Result};
pub(crate) use hardware::{Hardware, Target};
use library::Library;
#[cfg(feature = "wgpu")]
pub(crate) use probe::Probe;

impl Program {
    /// The same program by way of the scalar IR, with the IR's arithmetic. It recurses as [`lower`] does.
    pub fn raised(&self, target: &Target) -> Result<Self> {
        let (mut kernel, mut target) = (lower(self)?, *target);
        if self.lifted.is_some() {
            // CUDA's maths library rests on a true `fma`, and on sums that no compiler regroups.
            if !std::mem::replace(&mut kernel.strict_float, true) {
                target = target.lenient();
            }
            if !target.has_fences {
                kernel.wait_at_fences();
            }
            let imitates_warps = !target.has_warps && kernel.uses_subgroups();
            if imitates_warps || super::ptx::Parting::may_skip_barrier(&kernel, &self.slots) {
                kernel.keep_in_step(imitates_warps);
            }
        } else if kernel.strict_float {
            // The branch that ends a run keeps a driver from overlapping one round's arithmetic with the next's.
            kernel.unroll(&|body| body.iter().any(strict::is_arithmetic));
        }
        let mut module = Writer::new(self, &kernel, &target)?.finish();
        compact(&mut module, KeepUnused::No);
        let info = parse::validate(&module).map_err(|error| {
            let cause = self.source.validation_error(&error);
            Error::internal(format!("the scalar IR made no valid module: {cause}"))
        })?;
        let is_slot = |space| {
            !matches!(
                space,
                naga::AddressSpace::Private | naga::AddressSpace::WorkGroup
            )
        };
        let globals = module
            .global_variables
            .iter()
            .filter(|it| is_slot(it.1.space));
        let mut slots = self.slots.clone();
        for (slot, (global, _)) in slots.iter_mut().zip(globals) {
            slot.global = global;
        }
        Ok(Self {
            variant: self.variant.clone(),
            module,
            info,
            slots,
            sites: self.sites.clone(),
            source: self.source.clone(),
            options: self.options.clone(),
            interface: self.interface.clone(),
            lifted: None,
        })
    }
}

struct Writer<'a> {
    program: &'a Program,
    kernel: &'a ir::Kernel,
    target: &'a Target,
    module: Module,
    library: Library,
    code: Builder,
    registers: Vec<registers::Home>,
    memories: FxHashMap<ir::Memory, memory::Declared>,
    exits: control::Exits,
    strict: strict::State,
    words: FxHashMap<u32, Value>,
    built_ins: FxHashMap<BuiltIn, Value>,
    /// The thread's place in its subgroup, where no built-in may give it.
    lane: Option<Value>,
}

impl<'a> Writer<'a> {
    fn new(program: &'a Program, kernel: &'a ir::Kernel, target: &'a Target) -> Result<Self> {
        let module = library::parse(target, "")?;
        Ok(Self {
            program,
            kernel,
            target,
            library: Library::of(&module),
            module,
            code: Builder::default(),
            registers: Vec::new(),
            memories: FxHashMap::default(),
            exits: control::Exits::default(),
            strict: strict::State::default(),
            words: FxHashMap::default(),
            built_ins: FxHashMap::default(),
            lane: None,
        })
    }

    fn finish(mut self) -> Module {
        self.declare_memories();
        self.place_registers();
        self.count_lanes();
        if self.kernel.strict_float {
            self.start_strict();
        }
        self.body();

        let name = self.program.interface.entry.clone();
        self.code.function.name = Some(name.clone());
        self.module.entry_points.push(naga::EntryPoint {
            name,
            stage: naga::ShaderStage::Compute,
            early_depth_test: None,
            workgroup_size: self.kernel.workgroup_size,
            workgroup_size_overrides: None,
            function: self.code.function,
            mesh_info: None,
            task_payload: None,
            incoming_ray_payload: None,
        });
        self.module
    }

    fn add_type(&mut self, inner: TypeInner) -> Handle<naga::Type> {
        let ty = naga::Type { name: None, inner };
        self.module.types.insert(ty, Span::UNDEFINED)
    }

    /// The type of one to four words.
    fn words_type(&mut self, count: u32) -> Handle<naga::Type> {
        self.add_type(match count {
            1 => TypeInner::Scalar(Scalar::U32),
            2 => Scalar::U32.to_inner_vector(VectorSize::Bi),
            3 => Scalar::U32.to_inner_vector(VectorSize::Tri),
            _ => Scalar::U32.to_inner_vector(VectorSize::Quad),
        })
    }

    fn bits_type(&mut self, width: Width) -> Handle<naga::Type> {
        match width {
            Width::Bool => self.add_type(TypeInner::Scalar(Scalar::BOOL)),
            Width::Bits32 => self.words_type(1),
            Width::Bits64 => self.words_type(2),
        }
    }

    fn word(&mut self, value: u32) -> Value {
        *(self.words.entry(value)).or_insert_with(|| self.code.word(value))
    }

    fn truth(&mut self, holds: bool) -> Value {
        self.code.value(Expression::Literal(Literal::Bool(holds)))
    }

    fn constant(&mut self, width: Width, bits: u64) -> Value {
        match width {
            Width::Bool => self.truth(bits != 0),
            Width::Bits32 => self.word(bits as u32),
            Width::Bits64 => {
                let words = [bits as u32, (bits >> 32) as u32].map(|it| self.word(it));
                self.join(&words)
            }
        }
    }

    /// One word as it is, or several as a vector.
    fn join(&mut self, words: &[Value]) -> Value {
        if let [only] = *words {
            return only;
        }
        let ty = self.words_type(words.len() as u32);
        self.code.compose(ty, words.to_vec())
    }

    /// The reverse of [`join`](Self::join).
    fn split(&mut self, value: Value, count: u32) -> Vec<Value> {
        match count {
            1 => vec![value],
            _ => (0..count as usize)
                .map(|at| self.code.element(value, at))
                .collect(),
        }
    }

    /// `word op constant`.
    fn with_word(&mut self, word: Value, op: BinaryOperator, constant: u32) -> Value {
        use BinaryOperator::{Add, Divide, Multiply, ShiftLeft, ShiftRight, Subtract};
        if let (Add | Subtract | ShiftLeft | ShiftRight, 0) | (Multiply | Divide, 1) =
            (op, constant)
        {
            return word;
        }
        let constant = self.word(constant);
        self.code.binary(op, word, constant)
    }

    fn not(&mut self, expr: Value) -> Value {
        let op = naga::UnaryOperator::LogicalNot;
        self.code.value(Expression::Unary { op, expr })
    }

    fn math(&mut self, fun: MathFunction, arguments: &[Value]) -> Value {
        self.code.value(Expression::Math {
            fun,
            arg: arguments[0],
            arg1: arguments.get(1).copied(),
            arg2: arguments.get(2).copied(),
            arg3: None,
        })
    }

    /// `bits` as a value of naga's type for `ty`.
    fn typed(&mut self, ty: Type, bits: Value) -> Value {
        if matches!(ty, Type::Bool | Type::U32) {
            return bits;
        }
        let ty = self.add_type(TypeInner::Scalar(scalar(ty)));
        self.code.value(Expression::Bitcast { expr: bits, ty })
    }

    /// The reverse of [`typed`](Self::typed).
    fn bits(&mut self, ty: Type, expr: Value) -> Value {
        if matches!(ty, Type::Bool | Type::U32) {
            return expr;
        }
        let ty = self.bits_type(ty.width());
        self.code.value(Expression::Bitcast { expr, ty })
    }

    /// A pointer to a new variable.
    fn variable(&mut self, name: &str, width: Width) -> Value {
        let variable = LocalVariable {
            name: Some(name.to_owned()),
            ty: self.bits_type(width),
            init: None,
        };
        let variables = &mut self.code.function.local_variables;
        let variable = variables.append(variable, Span::UNDEFINED);
        self.code.value(Expression::LocalVariable(variable))
    }

    /// The statements that `build` adds, as a block of their own.
    fn nested(&mut self, build: impl FnOnce(&mut Self)) -> naga::Block {
        let enclosing = self.code.open();
        build(self);
        self.code.close(enclosing)
    }

    fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let (accept, reject) = (self.nested(then), naga::Block::new());
        self.code.push(Statement::If {
            condition,
            accept,
            reject,
        });
    }

    fn break_if(&mut self, condition: Value) {
        self.code
            .when(condition, |code| code.push(Statement::Break));
    }

    fn repeat(&mut self, body: impl FnOnce(&mut Self)) {
        let body = self.nested(body);
        self.code.push(endless(body));
    }

    fn built_in(&mut self, built_in: BuiltIn) -> Value {
        if let Some(&known) = self.built_ins.get(&built_in) {
            return known;
        }
        let (name, words) = match built_in {
            BuiltIn::LocalInvocationId => ("local_id", 3),
            BuiltIn::WorkGroupId => ("workgroup_id", 3),
            BuiltIn::NumWorkGroups => ("workgroups", 3),
            BuiltIn::SubgroupSize => ("subgroup_size", 1),
            BuiltIn::SubgroupId => ("subgroup_id", 1),
            _ => ("lane", 1),
        };
        let ty = self.words_type(words);
        let value = (self.code).parameter(name, ty, Some(Binding::BuiltIn(built_in)));
        *self.built_ins.entry(built_in).or_insert(value)
    }

    fn input(&mut self, input: Input) -> Value {
        let (built_in, axis) = match input {
            Input::LocalId(axis) => (BuiltIn::LocalInvocationId, axis),
            Input::WorkgroupId(axis) => (BuiltIn::WorkGroupId, axis),
            Input::Workgroups(axis) => (BuiltIn::NumWorkGroups, axis),
            Input::SubgroupSize => return self.built_in(BuiltIn::SubgroupSize),
            Input::SubgroupId => return self.subgroup_id(),
            Input::Lane => return self.lane(),
            Input::Length(slot) => return self.length(slot),
        };
        let vector = self.built_in(built_in);
        self.code.element(vector, axis.into())
    }
}

fn scalar(ty: Type) -> Scalar {
    match ty {
        Type::Bool => Scalar::BOOL,
        Type::U32 => Scalar::U32,
        Type::I32 => Scalar::I32,
        Type::F32 => Scalar::F32,
        Type::U64 => Scalar::U64,
        Type::I64 => Scalar::I64,
        Type::F64 => Scalar::F64,
    }
}

fn endless(body: naga::Block) -> Statement {
    Statement::Loop {
        body,
        continuing: naga::Block::new(),
        break_if: None,
    }
}
