//! What the passes add at the start and the end of the entry point.

use naga::{
    AtomicFunction, BinaryOperator, Binding, BuiltIn, Expression, Function, Handle, Scalar, Span,
    Statement, Type, TypeInner, VectorSize,
};

use super::Output;
use super::builder::{Builder, Value};
use crate::shader::{Role, report};

/// Gives the entry point the ids that it would see if its grid were launched whole.
pub(super) struct Inputs<'a, 'b> {
    output: &'a mut Output<'b>,
    code: &'a mut Builder,
    global_id: Option<Value>,
}

impl<'a, 'b> Inputs<'a, 'b> {
    pub fn new(output: &'a mut Output<'b>, code: &'a mut Builder) -> Self {
        Self {
            output,
            code,
            global_id: None,
        }
    }

    /// What the kernel sees for each of its arguments.
    pub fn adjust_all(&mut self, arguments: &[naga::FunctionArgument]) -> Vec<Value> {
        let adjusted = (0..).zip(arguments).map(|(at, argument)| {
            let given = self.code.value(Expression::FunctionArgument(at));
            self.adjust(given, argument.ty, &argument.binding)
        });
        adjusted.collect()
    }

    /// `given` is an argument, or a member of one.
    fn adjust(&mut self, given: Value, ty: Handle<Type>, binding: &Option<Binding>) -> Value {
        if let TypeInner::Struct { members, .. } = self.output.module.types[ty].inner.clone() {
            let members = members.iter().enumerate().map(|(at, member)| {
                let given = self.code.element(given, at);
                self.adjust(given, member.ty, &member.binding)
            });
            let members = members.collect();
            return self.code.compose(ty, members);
        }

        let built_in = binding.as_ref().and_then(Binding::to_built_in);
        let counts_on_device =
            built_in == Some(BuiltIn::NumWorkGroups) && self.output.variant.counted.is_some();
        let seen = match built_in.filter(|_| self.output.variant.split_grid) {
            _ if counts_on_device => self.three_of(Role::Counts, &[]),
            Some(BuiltIn::NumWorkGroups) => self.grid(1),
            Some(BuiltIn::WorkGroupId) => {
                let first = self.grid(0);
                self.code.binary(BinaryOperator::Add, given, first)
            }
            Some(BuiltIn::GlobalInvocationId) => {
                let size = self.output.shader.interface.workgroup_size;
                let size = size.map(|threads| self.code.word(threads));
                let size = self.code.compose(ty, size.to_vec());
                let first = self.grid(0);
                let first = self.code.binary(BinaryOperator::Multiply, first, size);
                self.code.binary(BinaryOperator::Add, given, first)
            }
            _ => given,
        };
        if built_in == Some(BuiltIn::GlobalInvocationId) {
            self.global_id = Some(seen);
        }
        seen
    }

    /// Gives `printf` the thread's id. If the kernel `reports_bounds` or asserts, returns the function that a
    /// thread calls as it ends, and its argument.
    pub fn finish(mut self, reports_bounds: bool) -> Option<(Handle<Function>, Value)> {
        let (prints, asserts) = self.output.prints_and_asserts();
        let reports = reports_bounds || asserts;
        let thread = (prints || reports).then(|| self.global_id())?;
        if prints {
            let pointer = self.code.pointer(self.output.thread(), &[]);
            self.code.store(pointer, thread);
        }
        reports.then(|| (add_reporter(self.output), thread))
    }

    /// The thread's global id, for which an argument is added if the kernel has none.
    fn global_id(&mut self) -> Value {
        self.global_id.unwrap_or_else(|| {
            let ty = self.output.words(VectorSize::Tri);
            let binding = Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId));
            let given = self.code.parameter("isogpu_thread", ty, binding.clone());
            self.adjust(given, ty, &binding)
        })
    }

    fn grid(&mut self, row: usize) -> Value {
        self.three_of(Role::Grid, &[row])
    }

    fn three_of(&mut self, role: Role, path: &[usize]) -> Value {
        let vector = self.code.read(self.output.slot(role), path);
        self.code.value(Expression::Swizzle {
            size: VectorSize::Tri,
            vector,
            pattern: naga::SwizzleComponent::XYZW,
        })
    }
}

/// Adds the function that a thread calls as it ends, with its global id. It moves the thread's first
/// bad access or failed assertion, if it had one, to the [`report`].
fn add_reporter(output: &mut Output) -> Handle<Function> {
    let mut code = Builder::default();
    code.function.name = Some("isogpu_report_fault".to_owned());
    let thread = code.parameter("thread", output.words(VectorSize::Tri), None);
    let (buffer, ticket) = (output.slot(Role::Report), output.slot(Role::Ticket));
    let word = output.add_type(Scalar::U32.to_inner_scalar());

    let fault = code.read(output.first_fault(), &[]);
    let [site, index, length, high] = [0, 1, 2, 3].map(|at| code.element(fault, at));
    let (zero, one) = (code.word(0), code.word(1));
    let went_wrong = code.binary(BinaryOperator::NotEqual, site, zero);
    code.when(went_wrong, |code| {
        let [origin, launch] = [0, 1].map(|at| code.read(ticket, &[at]));
        let claimed = code.declare(Expression::AtomicResult {
            ty: word,
            comparison: false,
        });
        let swap = AtomicFunction::Exchange { compare: None };
        for (at, fun, value, result) in [
            (report::LAST_LAUNCH, AtomicFunction::Max, launch, None),
            (report::CLAIMED, swap, one, Some(claimed)),
        ] {
            let pointer = code.pointer(buffer, &[at]);
            code.push(Statement::Atomic {
                pointer,
                fun,
                value,
                result,
            });
        }

        let is_first = code.is_zero(claimed);
        code.when(is_first, |code| {
            let site = code.binary(BinaryOperator::Subtract, site, one);
            let thread = [0, 1, 2].map(|axis| (report::THREAD + axis, code.element(thread, axis)));
            let fields = [
                (report::ORIGIN, origin),
                (report::LAUNCH, launch),
                (report::SITE, site),
                (report::INDEX, index),
                (report::INDEX_HIGH, high),
                (report::LENGTH, length),
            ];
            for (at, value) in fields.into_iter().chain(thread) {
                let pointer = code.pointer(buffer, &[at]);
                code.store(pointer, value);
            }
        });
    });
    code.push(Statement::Return { value: None });
    let functions = &mut output.module.functions;
    functions.append(code.function, Span::UNDEFINED)
}
