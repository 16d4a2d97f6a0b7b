//! The rewrites of a kernel's module that all backends share: bounds checks, each [`Variant`], and the
//! shifts, conversions and unpacking that naga's writers or a driver would get wrong.
//!
//! An expression may refer only to earlier ones, so each function is built anew, in one walk that
//! applies them all.

pub(super) mod builder;
mod counts;
mod entry;
mod helpers;
pub(super) mod hlsl;
pub(super) mod lookups;
mod messages;
mod operands;
mod ranges;
mod rewrite;
pub(super) mod rounding;
mod tables;
#[cfg(test)]
mod tests;
mod textures;
pub(super) mod walk;

use std::num::NonZeroU32;

use naga::{
    AddressSpace, ArraySize, Expression, Function, GlobalVariable, Handle, Module, Scalar, Span,
    Statement, StorageAccess, Type, TypeInner, VectorSize,
};

use super::{
    BoundsPolicy, Files, Program, Role, Shader, Site, Slot, SlotKind, Variant, parse, reflect,
    report,
};
use crate::error::{Error, Result};
use rewrite::Rewriter;

pub(super) fn program(shader: &Shader, variant: Variant) -> Result<Program> {
    let mut output = Output::new(shader, variant);
    output.split_long_tables()?;
    output.adopt_textures();
    output.read_from_device();
    output.rewrite_functions();
    output.send_messages();
    let Output {
        mut module,
        slots,
        sites,
        variant,
        ..
    } = output;
    for (binding, slot) in (0..).zip(&slots) {
        if slot.kind != SlotKind::Immediate {
            module.global_variables[slot.global].binding =
                Some(naga::ResourceBinding { group: 0, binding });
        }
    }
    let info = parse::validate(&module).map_err(|error| {
        let cause = shader.source.validation_error(&error);
        Error::internal(format!("a rewrite broke the kernel: {cause}"))
    })?;
    Ok(Program {
        module,
        info,
        slots,
        sites,
        source: shader.source.clone(),
        options: counts::options(shader, &variant),
        variant,
        interface: shader.interface.clone(),
        lifted: None,
    })
}

/// The program being built. Types, variables and functions keep the handles that they have in the shader.
struct Output<'a> {
    shader: &'a Shader,
    variant: Variant,
    module: Module,
    slots: Vec<Slot>,
    sites: Vec<Site>,
    line_starts: Vec<usize>,
    files: Files,
    /// For each function, the pointer parameters to which some caller passes an unproven element.
    doubtful_parameters: Vec<Vec<u32>>,
    /// See [`Output::first_fault`].
    first_fault: Option<Handle<GlobalVariable>>,
    /// See [`Output::thread`].
    thread: Option<Handle<GlobalVariable>>,
}

impl<'a> Output<'a> {
    fn new(shader: &'a Shader, variant: Variant) -> Self {
        let breaks = shader.source.text.match_indices('\n');
        let mut output = Self {
            shader,
            variant,
            module: shader.module.clone(),
            slots: shader.slots.clone(),
            sites: Vec::new(),
            line_starts: [0].into_iter().chain(breaks.map(|at| at.0 + 1)).collect(),
            files: shader.source.files(),
            doubtful_parameters: vec![Vec::new(); shader.module.functions.len()],
            first_fault: counts::declared_fault(shader),
            thread: None,
        };
        if output.variant.windows {
            for slot in &mut output.slots {
                if let SlotKind::Storage { writable } = &mut slot.kind {
                    *writable = true;
                    output.module.global_variables[slot.global].space = READ_WRITE;
                }
            }
        }
        output
    }

    fn rewrite_functions(&mut self) {
        let Shader { module, info, .. } = self.shader;
        let checked = self.shader.options.bounds != BoundsPolicy::Unchecked;
        let called = module.functions.iter().map(|(handle, _)| &info[handle]);
        let functions: Vec<_> = reflect::functions(module)
            .zip(called.chain([info.get_entry_point(0)]))
            .map(|(function, info)| {
                let unproven = match checked {
                    true => ranges::unproven_accesses(module, function, info),
                    false => vec![false; function.expressions.len()],
                };
                (function, info, unproven)
            })
            .collect();
        for (index, (function, _, unproven)) in functions.iter().enumerate().rev() {
            self.find_doubtful_arguments(index, function, unproven);
        }

        let mut handles = module.functions.iter().map(|(handle, _)| handle);
        for (function, info, unproven) in functions {
            let handle = handles.next();
            let rewritten = Rewriter::new(self, function, info, unproven).run(handle);
            match handle {
                Some(handle) => self.module.functions[handle] = rewritten,
                None => self.module.entry_points[0].function = rewritten,
            }
        }
    }

    /// Notes the calls in `function` that pass a pointer which may be out of bounds. All of its own
    /// callers must have been seen.
    fn find_doubtful_arguments(&mut self, index: usize, function: &Function, unproven: &[bool]) {
        let own = self.doubtful_parameters.get(index).cloned();
        let is_doubtful = |pointer| {
            access_chain(function, pointer).any(|link| match function.expressions[link] {
                Expression::FunctionArgument(at) => own.iter().flatten().any(|&it| it == at),
                _ => unproven[link.index()],
            })
        };
        let module = &self.shader.module;
        naga::proc::any_statement(&function.body, &mut |statement| {
            if let Statement::Call {
                function: callee,
                arguments,
                ..
            } = statement
            {
                let doubtful = &mut self.doubtful_parameters[callee.index()];
                let parameters = &module.functions[*callee].arguments;
                for ((at, &argument), parameter) in (0..).zip(arguments).zip(parameters) {
                    let is_pointer = module.types[parameter.ty].inner.pointer_space().is_some();
                    if is_pointer && is_doubtful(argument) && !doubtful.contains(&at) {
                        doubtful.push(at);
                    }
                }
            }
            false
        });
    }

    /// Registers a guarded access, and returns its index.
    fn add_site(&mut self, span: Span, variable: String, index: Scalar) -> u32 {
        let start = span.to_range().map_or(0, |range| range.start);
        let line = self.line_starts.partition_point(|&line| line <= start);
        let (file, line) = self.files.locate(line as u32);
        self.sites.push(Site {
            file: file.to_owned(),
            line,
            variable,
            signed: index.kind == naga::ScalarKind::Sint,
            wide: index.width == 8,
            message: None,
            axis: None,
            reach: None,
        });
        self.sites.len() as u32 - 1
    }

    fn add_type(&mut self, inner: TypeInner) -> Handle<Type> {
        let ty = Type { name: None, inner };
        self.module.types.insert(ty, Span::UNDEFINED)
    }

    fn type_handle(&mut self, ty: &naga::proc::TypeResolution) -> Handle<Type> {
        let inner = ty.inner_with(&self.shader.module.types);
        ty.handle().unwrap_or_else(|| self.add_type(inner.clone()))
    }

    fn words(&mut self, size: VectorSize) -> Handle<Type> {
        self.add_type(Scalar::U32.to_inner_vector(size))
    }

    fn add_array(&mut self, base: Handle<Type>, length: usize) -> Handle<Type> {
        let stride = self.module.types[base].inner.size(self.module.to_ctx());
        let length = NonZeroU32::new(length as u32).unwrap_or(NonZeroU32::MIN);
        let size = ArraySize::Constant(length);
        self.add_type(TypeInner::Array { base, size, stride })
    }

    fn add_variable(
        &mut self,
        name: &str,
        space: AddressSpace,
        ty: Handle<Type>,
    ) -> Handle<GlobalVariable> {
        let variable = GlobalVariable {
            name: Some(name.to_owned()),
            space,
            binding: None,
            ty,
            init: None,
            memory_decorations: naga::MemoryDecorations::empty(),
        };
        let variables = &mut self.module.global_variables;
        variables.append(variable, Span::UNDEFINED)
    }

    /// The private `vec4<u32>` that holds a thread's first bad access until the thread ends: its site
    /// plus one, the index, the length, and the index's high word. Zero stands for none.
    ///
    /// Writing the report where the access happens would put atomics behind every load, and keep a
    /// GPU's compiler from issuing a kernel's loads together.
    fn first_fault(&mut self) -> Handle<GlobalVariable> {
        if let Some(variable) = self.first_fault {
            return variable;
        }
        let ty = self.words(VectorSize::Quad);
        let variable = self.add_variable("isogpu_first_fault", AddressSpace::Private, ty);
        *self.first_fault.insert(variable)
    }

    /// The variable behind a slot that isogpu fills itself. It is added on first use.
    fn slot(&mut self, role: Role) -> Handle<GlobalVariable> {
        if let Some(slot) = self.slots.iter().find(|slot| slot.role == role) {
            return slot.global;
        }
        let quad = self.words(VectorSize::Quad);
        let bindings = self.shader.slots.len();
        let (name, ty) = match role {
            Role::Binding(_) | Role::Extents | Role::Parameters => {
                unreachable!("these have slots from the start")
            }
            Role::Report => {
                let word = self.add_type(Scalar::U32.to_inner_atomic());
                ("isogpu_report", self.add_array(word, report::WORDS))
            }
            Role::Log => {
                let word = self.add_type(Scalar::U32.to_inner_atomic());
                ("isogpu_log", self.add_array(word, super::log::WORDS))
            }
            Role::Ticket => ("isogpu_ticket", quad),
            Role::Counts => ("isogpu_counts", quad),
            Role::Grid => ("isogpu_grid", self.add_array(quad, 2)),
            Role::Windows => ("isogpu_windows", self.add_array(quad, bindings)),
        };
        let (space, kind) = match role {
            Role::Report | Role::Log => (READ_WRITE, SlotKind::Storage { writable: true }),
            Role::Counts => counts::READ_ONLY,
            _ => (AddressSpace::Uniform, SlotKind::Uniform),
        };
        let global = self.add_variable(name, space, ty);
        let bytes = self.module.types[ty].inner.size(self.module.to_ctx());
        self.slots.push(Slot {
            role,
            kind,
            global,
            bytes,
        });
        global
    }
}

const READ_WRITE: AddressSpace = AddressSpace::Storage {
    access: StorageAccess::LOAD.union(StorageAccess::STORE),
};

/// `expression`, what it is an element or member of, and so on up to the whole.
fn access_chain(
    function: &Function,
    expression: Handle<Expression>,
) -> impl Iterator<Item = Handle<Expression>> {
    std::iter::successors(Some(expression), |&link| match function.expressions[link] {
        Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => Some(base),
        _ => None,
    })
}

/// How many elements can be indexed in a value of type `ty`, or behind it if it is a pointer.
/// `None` for a runtime-sized array.
fn fixed_length(module: &Module, ty: &TypeInner) -> Option<u32> {
    match ty {
        TypeInner::Pointer { base, .. } => fixed_length(module, &module.types[*base].inner),
        TypeInner::ValuePointer { size, .. } => size.map(u32::from),
        _ => ty.components(),
    }
}
