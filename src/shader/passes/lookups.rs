//! Moves constant tables that are indexed at run time into a storage buffer, for wgpu.
//!
//! SPIR-V indexes a constant by copying it to a variable of each thread. lavapipe's time to compile that copy grows with
//! the square of its length, two minutes for 2,048 elements, and NVIDIA's compiler fails on one of 64 KiB.
//!
//! A table's scalars are numbered in order. The buffer has an array with a cell for each, for every type of scalar in it.

use std::num::NonZeroU32;

use naga::compact::{KeepUnused, compact};
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, Arena, ArraySize, BinaryOperator, Constant, EntryPoint, Expression, Function,
    FunctionResult, GlobalVariable, Handle, Literal, MathFunction, MemoryDecorations, Module,
    ResourceBinding, Scalar, ScalarKind, Span, Statement, StorageAccess, StructMember, Type,
    TypeInner,
};

use super::access_chain;
use super::builder::{Builder, Value};
use super::helpers::replace_with_calls;
use super::rewrite::find_uses;
use crate::shader::{parse, reflect};

/// A table of up to this many scalars costs little to copy.
const SHORT: u32 = 64;

/// A larger part of a table is not read scalar by scalar.
const MAX_READ_SCALARS: u32 = 4096;

/// Where the buffer is bound. The kernel's own slots are all in group 0.
const BINDING: ResourceBinding = ResourceBinding {
    group: 1,
    binding: 0,
};

/// A read of a part of a table, which starts at scalar number `first + Σ index × stride`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Lookup {
    table: Handle<Constant>,
    part: TypeInner,
    /// That of `part`, if it has a name.
    named: Option<Handle<Type>>,
    first: u32,
    /// The type and stride of each index.
    indices: Vec<(Scalar, u32)>,
}

/// One of the buffer's arrays.
struct Column {
    table: Handle<Constant>,
    scalar: Scalar,
    cells: u32,
    offset: u64,
}

/// Returns the contents of the buffer that `module` now reads as `@group(1) @binding(0)`. If it has no long table, or
/// they come to over `most_bytes`, they stay in the kernel.
pub(crate) fn move_tables_to_buffer(module: &mut Module, most_bytes: u64) -> Option<Vec<u8>> {
    declare_zero_tables(module);
    (module.constants.iter())
        .find(|(_, it)| scalars(module, &module.types[it.ty].inner) > SHORT)?;
    let info = parse::validate(module).ok()?;
    let infos = (module.functions.iter().map(|it| &info[it.0])).chain([info.get_entry_point(0)]);
    let functions = reflect::functions(module).zip(infos);
    let found: Vec<_> = functions
        .map(|(it, info)| lookups(module, it, info))
        .collect();

    let mut tables: Vec<_> = found.iter().flatten().map(|it| it.1.table).collect();
    tables.sort();
    tables.dedup();
    let (columns, bytes) = lay_out(module, &tables);
    if columns.is_empty() || bytes > most_bytes.min(i32::MAX as u64) {
        return None;
    }
    let mut contents = vec![0; bytes as usize];
    for column in &columns {
        let cells = &mut contents[column.offset as usize..];
        fill(
            module,
            module.constants[column.table].init,
            column.scalar,
            cells,
        );
    }

    let buffer = declare(module, &columns, bytes as u32);
    for function in functions_mut(&mut module.functions, &mut module.entry_points) {
        // Compaction keeps whatever has a name.
        let mut names = std::mem::take(&mut function.named_expressions);
        names.retain(|&value, _| table_of(function, value).is_none());
        function.named_expressions = names;
    }
    replace_with_calls(module, found, |module, lookup| {
        reader(module, lookup, buffer, &columns)
    });
    for table in tables {
        module.constants[table].name = None;
    }
    compact(module, KeepUnused::No);
    Some(contents)
}

fn functions_mut<'a>(
    called: &'a mut Arena<Function>,
    entries: &'a mut [EntryPoint],
) -> impl Iterator<Item = &'a mut Function> {
    let entries = entries.iter_mut().map(|it| &mut it.function);
    called.iter_mut().map(|it| it.1).chain(entries)
}

/// Makes a constant of each array of zeros that is indexed, since that is copied too.
fn declare_zero_tables(module: &mut Module) {
    for function in functions_mut(&mut module.functions, &mut module.entry_points) {
        let bases = function.expressions.iter().filter_map(|it| match *it.1 {
            Expression::Access { base, .. } => Some(base),
            _ => None,
        });
        for base in bases.collect::<Vec<_>>() {
            if let Expression::ZeroValue(ty) = function.expressions[base]
                && matches!(module.types[ty].inner, TypeInner::Array { .. })
            {
                let (name, span) = (None, Span::UNDEFINED);
                let init = (module.global_expressions).append(Expression::ZeroValue(ty), span);
                let table = module.constants.append(Constant { name, ty, init }, span);
                function.expressions[base] = Expression::Constant(table);
            }
        }
    }
}

fn table_of(function: &Function, value: Value) -> Option<Handle<Constant>> {
    match function.expressions[access_chain(function, value).last()?] {
        Expression::Constant(table) => Some(table),
        _ => None,
    }
}

/// Each read of a long table in `function`, with its indices.
fn lookups(
    module: &Module,
    function: &Function,
    info: &FunctionInfo,
) -> Vec<(Value, Lookup, Vec<Value>)> {
    let type_of = |value: Value| info[value].ty.inner_with(&module.types);
    let lookup = |value: Value| {
        let table = table_of(function, value)?;
        let mut lookup = Lookup {
            table,
            part: type_of(value).clone(),
            named: info[value].ty.handle(),
            first: 0,
            indices: Vec::new(),
        };
        let mut indices = Vec::new();
        for link in access_chain(function, value) {
            match function.expressions[link] {
                Expression::Access { index, .. } => {
                    let stride = scalars(module, type_of(link));
                    lookup.indices.push((type_of(index).scalar()?, stride));
                    indices.push(index);
                }
                Expression::AccessIndex { base, index } => {
                    lookup.first += match type_of(base) {
                        TypeInner::Struct { members, .. } => (members[..index as usize].iter())
                            .map(|it| scalars(module, &module.types[it.ty].inner))
                            .sum(),
                        _ => index * scalars(module, type_of(link)),
                    };
                }
                _ if link == value || scalars(module, type_of(link)) <= SHORT => return None,
                _ => {}
            }
        }
        (scalars(module, &lookup.part) <= MAX_READ_SCALARS).then_some((value, lookup, indices))
    };
    let uses = find_uses(function);
    let values = function.expressions.iter().map(|it| it.0);
    let read = values.filter(|value| uses[value.index()].whole);
    read.filter_map(lookup).collect()
}

fn scalars(module: &Module, ty: &TypeInner) -> u32 {
    let of = |ty: Handle<Type>| scalars(module, &module.types[ty].inner);
    match *ty {
        TypeInner::Vector { size, .. } => size as u32,
        TypeInner::Matrix { columns, rows, .. } => columns as u32 * rows as u32,
        TypeInner::Array { base, .. } => ty.components().unwrap_or(0) * of(base),
        TypeInner::Struct { ref members, .. } => members.iter().map(|it| of(it.ty)).sum(),
        _ => 1,
    }
}

/// Not every device stores 16-bit values, and none stores a `bool`.
fn stored(scalar: Scalar) -> Scalar {
    match scalar.kind {
        ScalarKind::Bool => Scalar::U32,
        _ => Scalar {
            width: scalar.width.max(4),
            ..scalar
        },
    }
}

/// Adds the types in which the scalars of `ty` are stored.
fn stored_types(module: &Module, ty: Handle<Type>, found: &mut Vec<Scalar>) {
    match module.types[ty].inner {
        TypeInner::Array { base, .. } => stored_types(module, base, found),
        TypeInner::Struct { ref members, .. } => {
            (members.iter()).for_each(|it| stored_types(module, it.ty, found));
        }
        ref other => found.extend(other.scalar().map(stored).filter(|it| !found.contains(it))),
    }
}

/// The buffer's arrays, and its size.
fn lay_out(module: &Module, tables: &[Handle<Constant>]) -> (Vec<Column>, u64) {
    let (mut columns, mut bytes) = (Vec::new(), 0);
    for &table in tables {
        let (ty, mut types) = (module.constants[table].ty, Vec::new());
        stored_types(module, ty, &mut types);
        let cells = scalars(module, &module.types[ty].inner);
        for scalar in types {
            columns.push(Column {
                table,
                scalar,
                cells,
                offset: bytes,
            });
            bytes += (u64::from(cells) * u64::from(scalar.width)).next_multiple_of(8);
        }
    }
    (columns, bytes)
}

/// Writes those scalars of `value` that are stored as `scalar` to the start of `cells`. Returns the bytes that it spans.
fn fill(module: &Module, value: Value, scalar: Scalar, cells: &mut [u8]) -> usize {
    let width = usize::from(scalar.width);
    let mut in_turn = |parts: &[Value]| {
        (parts.iter()).fold(0, |at, &it| at + fill(module, it, scalar, &mut cells[at..]))
    };
    match module.global_expressions[value] {
        Expression::Compose { ref components, .. } => in_turn(components),
        Expression::Splat { size, value } => in_turn(&[value; 4][..size as usize]),
        Expression::Constant(it) => in_turn(&[module.constants[it].init]),
        Expression::ZeroValue(ty) => scalars(module, &module.types[ty].inner) as usize * width,
        Expression::Literal(literal) if stored(literal.scalar()) == scalar => {
            cells[..width].copy_from_slice(&stored_bits(literal).to_le_bytes()[..width]);
            width
        }
        _ => width,
    }
}

fn stored_bits(literal: Literal) -> u64 {
    match literal {
        Literal::F64(it) | Literal::AbstractFloat(it) => it.to_bits(),
        Literal::F32(it) => it.to_bits().into(),
        Literal::F16(it) => it.to_f32().to_bits().into(),
        Literal::U16(it) => it.into(),
        Literal::I16(it) => it as u64,
        Literal::U32(it) => it.into(),
        Literal::I32(it) => it as u64,
        Literal::U64(it) => it,
        Literal::I64(it) | Literal::AbstractInt(it) => it as u64,
        Literal::Bool(it) => it.into(),
    }
}

fn add_type(module: &mut Module, inner: TypeInner) -> Handle<Type> {
    (module.types).insert(Type { name: None, inner }, Span::UNDEFINED)
}

fn declare(module: &mut Module, columns: &[Column], span: u32) -> Handle<GlobalVariable> {
    let members = columns.iter().enumerate().map(|(at, column)| {
        let array = TypeInner::Array {
            base: add_type(module, TypeInner::Scalar(column.scalar)),
            size: ArraySize::Constant(NonZeroU32::new(column.cells).unwrap_or(NonZeroU32::MIN)),
            stride: column.scalar.width.into(),
        };
        StructMember {
            name: Some(format!("table{at}")),
            ty: add_type(module, array),
            binding: None,
            offset: column.offset as u32,
        }
    });
    let members = members.collect();
    let variable = GlobalVariable {
        name: Some("isogpu_tables".to_owned()),
        space: AddressSpace::Storage {
            access: StorageAccess::LOAD,
        },
        binding: Some(BINDING),
        ty: add_type(module, TypeInner::Struct { members, span }),
        init: None,
        memory_decorations: MemoryDecorations::empty(),
    };
    module.global_variables.append(variable, Span::UNDEFINED)
}

/// A function that makes `lookup`, given its indices.
fn reader(
    module: &mut Module,
    lookup: &Lookup,
    buffer: Handle<GlobalVariable>,
    columns: &[Column],
) -> Function {
    let mut code = Builder::default();
    let ty = (lookup.named).unwrap_or_else(|| add_type(module, lookup.part.clone()));
    code.function.result = Some(FunctionResult { ty, binding: None });
    let mut first = code.word(lookup.first);
    for &(scalar, stride) in &lookup.indices {
        let index = code.parameter("index", add_type(module, TypeInner::Scalar(scalar)), None);
        let (index, stride) = (code.convert(index, Scalar::U32), code.word(stride));
        let skipped = code.binary(BinaryOperator::Multiply, index, stride);
        first = code.binary(BinaryOperator::Add, first, skipped);
    }
    // A guarded read is made whatever its index, and only its result is dropped.
    let whole = &module.types[module.constants[lookup.table].ty].inner;
    let last = code.word(scalars(module, whole) - scalars(module, &lookup.part));
    let first = code.value(Expression::Math {
        fun: MathFunction::Min,
        arg: first,
        arg1: Some(last),
        arg2: None,
        arg3: None,
    });

    let mut taken = 0;
    let value = assemble(module, &mut code, ty, &mut |code, scalar| {
        let holds_it = |it: &Column| it.table == lookup.table && it.scalar == stored(scalar);
        let base = code.pointer(buffer, columns.iter().position(holds_it).as_slice());
        let next = code.word(taken);
        taken += 1;
        let index = code.binary(BinaryOperator::Add, first, next);
        let cell = code.value(Expression::Access { base, index });
        let value = code.load(cell);
        code.convert(value, scalar)
    });
    code.push(Statement::Return { value: Some(value) });
    code.function
}

/// A value of type `ty`, made of the scalars that `next` gives.
fn assemble(
    module: &mut Module,
    code: &mut Builder,
    ty: Handle<Type>,
    next: &mut dyn FnMut(&mut Builder, Scalar) -> Value,
) -> Value {
    let parts = match module.types[ty].inner {
        TypeInner::Scalar(scalar) => return next(code, scalar),
        TypeInner::Vector { size, scalar } => {
            vec![add_type(module, TypeInner::Scalar(scalar)); size as usize]
        }
        TypeInner::Matrix {
            columns,
            rows,
            scalar,
        } => vec![add_type(module, scalar.to_inner_vector(rows)); columns as usize],
        ref array @ TypeInner::Array { base, .. } => {
            vec![base; array.components().unwrap_or(0) as usize]
        }
        TypeInner::Struct { ref members, .. } => members.iter().map(|it| it.ty).collect(),
        _ => Vec::new(),
    };
    let parts = (parts.into_iter()).map(|part| assemble(module, code, part, next));
    let parts = parts.collect();
    code.compose(ty, parts)
}
