//! Turns the markers of [`printf`](crate::shader::printf) and `assert` into code that sends their values.

use naga::{
    AddressSpace, AtomicFunction, BinaryOperator, Block, Expression, Function, GlobalVariable,
    Handle, LocalVariable, Scalar, ScalarKind, Span, Statement, VectorSize,
};
use rustc_hash::FxHashMap;

use super::Output;
use super::builder::{Builder, Value};
use super::walk::for_each_block;
use crate::shader::limits::MAX_ASSERTED_WORDS;
use crate::shader::printf::{Marker, Message, log};
use crate::shader::{Role, layout, reflect};

type Local = Handle<LocalVariable>;

/// How much of a condition an error quotes, in characters.
const QUOTED: usize = 200;

/// A `printf` or an `assert`, as a function's variables give it.
struct Call {
    local: Local,
    marker: Marker,
    values: Vec<Local>,
}

fn calls(function: &Function) -> Vec<Call> {
    let mut calls: Vec<Call> = Vec::new();
    for (local, variable) in function.local_variables.iter() {
        match (
            variable.name.as_deref().unwrap_or_default(),
            calls.last_mut(),
        ) {
            (Marker::VALUE, Some(call)) => call.values.push(local),
            (name, _) => calls.extend(Marker::from_name(name).map(|marker| Call {
                local,
                marker,
                values: Vec::new(),
            })),
        }
    }
    calls
}

/// A condition on one line.
fn quote(condition: &str) -> String {
    let words = Vec::from_iter(condition.split_whitespace()).join(" ");
    let mut chars = words.chars();
    let mut quoted = String::from_iter(chars.by_ref().take(QUOTED));
    quoted.extend(chars.next().map(|_| '…'));
    quoted
}

impl Output<'_> {
    /// Whether the kernel has a `printf`, and whether it has an `assert`.
    pub(super) fn prints_and_asserts(&self) -> (bool, bool) {
        let all = reflect::functions(&self.shader.module).flat_map(calls);
        all.fold((false, false), |(prints, asserts), call| {
            let is_assert = call.marker.condition.is_some();
            (prints || !is_assert, asserts || is_assert)
        })
    }

    /// The private `vec3<u32>` in which any function finds the thread's global id.
    pub(super) fn thread(&mut self) -> Handle<GlobalVariable> {
        if let Some(variable) = self.thread {
            return variable;
        }
        let ty = self.words(VectorSize::Tri);
        let variable = self.add_variable("isogpu_printer", AddressSpace::Private, ty);
        *self.thread.insert(variable)
    }

    /// It only adds expressions, so it comes after the functions are rewritten.
    pub(super) fn send_messages(&mut self) {
        let called = Vec::from_iter(self.module.functions.iter().map(|(handle, _)| handle));
        for handle in called {
            let function = std::mem::take(&mut self.module.functions[handle]);
            self.module.functions[handle] = self.send_from(function);
        }
        let function = std::mem::take(&mut self.module.entry_points[0].function);
        self.module.entry_points[0].function = self.send_from(function);
    }

    fn send_from(&mut self, mut function: Function) -> Function {
        let mut calls = FxHashMap::from_iter(calls(&function).into_iter().map(|it| (it.local, it)));
        for &local in calls.keys() {
            function.local_variables[local].name = None;
        }
        let span = Span::UNDEFINED;
        let mut code = Builder { function, span };
        let mut body = code.open();
        for_each_block(&mut body, &mut |block| {
            for statement in block.iter_mut() {
                if let Statement::Store { pointer, .. } = *statement
                    && let Expression::LocalVariable(local) = code.function.expressions[pointer]
                    && let Some(call) = calls.remove(&local)
                {
                    code.span = code.function.local_variables.get_span(local);
                    self.send(&mut code, call);
                    *statement = Statement::Block(code.open());
                }
            }
        });
        code.close(body);
        code.function
    }

    fn send(&mut self, code: &mut Builder, call: Call) {
        let (mut values, mut words) = (Vec::new(), Vec::new());
        for local in call.values {
            let pointer = code.value(Expression::LocalVariable(local));
            let value = code.load(pointer);
            let ty = &self.module.types[code.function.local_variables[local].ty].inner;
            let (size, scalar) = ty.vector_size_and_scalar().unwrap_or((None, Scalar::U32));
            let count = size.map_or(1, |size| size as usize);
            values.push((layout::dtype_of(scalar), count));
            for at in 0..count {
                let component = size.map_or(value, |_| code.element(value, at));
                words.extend(self.as_words(code, component, scalar));
            }
        }
        let site = self.add_site(code.span, String::new(), Scalar::U32);
        let Marker { condition, format } = call.marker;
        match condition {
            Some(_) => self.fail(code, site, words),
            None => self.print(code, site, words),
        }
        let text = &self.shader.source.text;
        self.sites[site as usize].message = Some(Message {
            condition: condition.map(|range| quote(text.get(range).unwrap_or_default())),
            format,
            values,
        });
    }

    fn as_words(&mut self, code: &mut Builder, value: Value, scalar: Scalar) -> Vec<Value> {
        // HLSL cannot see a 64-bit integer as a vector.
        if matches!(scalar, Scalar::I64 | Scalar::U64) {
            let bits = code.word(32);
            let high = code.binary(BinaryOperator::ShiftRight, value, bits);
            return [value, high]
                .map(|half| code.convert(half, Scalar::U32))
                .into();
        }
        if scalar == Scalar::F64 {
            let ty = self.words(VectorSize::Bi);
            let halves = code.value(Expression::Bitcast { expr: value, ty });
            return vec![code.element(halves, 0), code.element(halves, 1)];
        }
        if scalar.kind == ScalarKind::Bool {
            return vec![code.convert(value, Scalar::U32)];
        }
        let expr = code.convert(value, Scalar { width: 4, ..scalar });
        let ty = self.add_type(Scalar::U32.to_inner_scalar());
        vec![code.value(Expression::Bitcast { expr, ty })]
    }

    /// Makes the assertion the thread's fault, unless it has had one before.
    fn fail(&mut self, code: &mut Builder, site: u32, mut words: Vec<Value>) {
        words.resize(MAX_ASSERTED_WORDS, code.word(0));
        words.insert(0, code.word(site + 1));
        let fault = code.compose(self.words(VectorSize::Quad), words);
        let pointer = code.pointer(self.first_fault(), &[]);
        let earlier = code.read(self.first_fault(), &[0]);
        let is_first = code.is_zero(earlier);
        code.when(is_first, |code| code.store(pointer, fault));
    }

    /// Adds a record to the log, or counts it as dropped.
    fn print(&mut self, code: &mut Builder, site: u32, values: Vec<Value>) {
        let (buffer, ticket, thread) =
            (self.slot(Role::Log), self.slot(Role::Ticket), self.thread());
        let ty = self.add_type(Scalar::U32.to_inner_scalar());
        let add = |code: &mut Builder, at: usize, value| {
            let (pointer, comparison) = (code.pointer(buffer, &[at]), false);
            let before = code.declare(Expression::AtomicResult { ty, comparison });
            code.push(Statement::Atomic {
                pointer,
                fun: AtomicFunction::Add,
                value,
                result: Some(before),
            });
            before
        };
        let mut record = Vec::from([0, 1].map(|at| code.read(ticket, &[at])));
        record.push(code.word(site));
        record.extend([0, 1, 2].map(|axis| code.read(thread, &[axis])));
        record.extend(values);

        // A full log stops counting words, or the count could wrap round.
        let [zero, one, size, capacity] =
            [0, 1, record.len(), log::CAPACITY].map(|it| code.word(it as u32));
        let used = code.read(buffer, &[log::USED]);
        let has_room = code.binary(BinaryOperator::Less, used, capacity);
        let wanted = code.select(has_room, size, zero);
        let start = add(code, log::USED, wanted);
        let condition = code.binary(BinaryOperator::Less, start, capacity);

        let enclosing = code.open();
        let base = code.pointer(buffer, &[]);
        for (at, word) in (log::RECORDS as u32..).zip(record) {
            let offset = code.word(at);
            let index = code.binary(BinaryOperator::Add, start, offset);
            let pointer = code.value(Expression::Access { base, index });
            code.store(pointer, word);
        }
        let accept = code.close(Block::new());
        let before = add(code, log::DROPPED, one);
        let after = code.binary(BinaryOperator::Add, before, one);
        let carries = code.is_zero(after);
        code.when(carries, |code| _ = add(code, log::DROPPED + 1, one));
        let reject = code.close(enclosing);
        code.push(Statement::If {
            condition,
            accept,
            reject,
        });
    }
}
