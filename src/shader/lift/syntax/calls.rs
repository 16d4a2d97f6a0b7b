//! Inlines calls, and makes a table of branches a row of tests.
//!
//! A call's `.param` variables become registers, so a pointer that is passed keeps its provenance.

use super::body::{Frame, Meaning, Reader, Scope};
use super::operands::function_address;
use super::tokens::Cursor;
use super::{Declaration, Instruction, Operand, Reg, Scalar, Space};
use crate::shader::lift::limits::{MAX_DEPTH, MAX_PARAMETER_BYTES};
use crate::shader::lift::names::demangle;
use crate::shader::lift::refusal::{Outcome, Refusal, missing_function};

/// A `.param` variable of a call: a row of registers.
#[derive(Clone, Copy)]
pub(super) struct Argument {
    first: Reg,
    bytes: u32,
}

impl Argument {
    /// The size of each register.
    fn word_bytes(self) -> u32 {
        if self.bytes <= 4 { 4 } else { 8 }
    }

    /// The instruction that moves one whole.
    fn mov(self) -> &'static str {
        if self.bytes <= 4 {
            "mov.b32"
        } else {
            "mov.b64"
        }
    }

    fn words(self) -> std::ops::Range<Reg> {
        self.first..self.first + self.bytes.div_ceil(self.word_bytes()) as usize
    }
}

enum Passed<'a> {
    Argument(Argument),
    Operand(Operand<'a>),
}

impl<'a> Passed<'a> {
    /// Its first word.
    fn operand(&self) -> Operand<'a> {
        match self {
            Self::Argument(it) => Operand::Register(it.first),
            Self::Operand(it) => it.clone(),
        }
    }

    fn fits(&self, declared: &Declaration) -> bool {
        match self {
            Self::Argument(it) => {
                declared.space == Space::Parameter && declared.bytes() == u64::from(it.bytes)
            }
            Self::Operand(_) => !declared.is_array,
        }
    }
}

fn mov(scalar: Option<Scalar>) -> &'static str {
    match scalar.map(|it| it.bits) {
        Some(1) => "mov.pred",
        Some(8 | 16) => "mov.b16",
        Some(32) => "mov.b32",
        _ => "mov.b64",
    }
}

impl<'a> Reader<'_, 'a> {
    pub(super) fn new_argument(&mut self, declared: &Declaration) -> Outcome<Argument> {
        let bytes = u32::try_from(declared.bytes()).unwrap_or(u32::MAX).max(1);
        if bytes > MAX_PARAMETER_BYTES {
            let what = "the size of an argument in bytes";
            return Err(Refusal::over_limit(
                declared.line,
                what,
                MAX_PARAMETER_BYTES,
            ));
        }
        let first = self.body.registers.len();
        let argument = Argument { first, bytes };
        for word in argument.words() {
            self.new_register(if bytes <= 4 { Scalar::U32 } else { Scalar::U64 });
            self.push(
                argument.mov(),
                vec![Operand::Register(word), Operand::Integer(0)],
            );
        }
        self.spend(0).map(|()| argument)
    }

    /// Reads the operands of `head` if it is a load or a store of an [`Argument`], and says whether it is.
    pub(super) fn pass_argument(
        &mut self,
        head: &Instruction<'a>,
        cursor: &mut Cursor<'_, 'a>,
    ) -> Outcome<bool> {
        let is_load = head.name() == "ld";
        if !(is_load || head.name() == "st") || !head.opcode.contains(".param") {
            return Ok(false);
        }
        let mut ahead = *cursor;
        let mut values = Operand::Sink;
        if is_load {
            values = self.operand(&mut ahead)?;
            ahead.expect(",")?;
        }
        ahead.expect("[")?;
        let Some(Meaning::Argument(argument)) = self.meaning(ahead.next()) else {
            return Ok(false);
        };
        let mut offset = Self::offset(&mut ahead)?;
        ahead.expect("]")?;
        if !is_load {
            ahead.expect(",")?;
            values = self.operand(&mut ahead)?;
        }
        *cursor = ahead;
        let scalar = head.scalar().filter(|it| it.bits >= 8);
        let scalar = scalar.ok_or_else(|| head.damaged("has no type"))?;
        let bytes = u64::from(scalar.bytes());
        let word_bytes = u64::from(argument.word_bytes());
        for value in values.parts().iter().cloned() {
            let word = argument
                .first
                .saturating_add((offset / word_bytes) as usize);
            if !argument.words().contains(&word) || bytes > word_bytes || offset % bytes != 0 {
                return Err(head.damaged("is outside its argument, or misaligned"));
            }
            let (word, shift) = (
                Operand::Register(word),
                Operand::Integer(offset % word_bytes * 8),
            );
            let (opcode, operands) = match is_load {
                true => ("$extract", vec![value, word, shift, Operand::Type(scalar)]),
                false => {
                    let rest = if bytes == word_bytes {
                        Operand::Integer(0)
                    } else {
                        word.clone()
                    };
                    (
                        "$insert",
                        vec![word, rest, value, shift, Operand::Type(scalar)],
                    )
                }
            };
            self.push_guarded(head.guard, opcode, operands);
            offset += bytes;
        }
        Ok(true)
    }

    /// Reads the operands of `head` if it is a `call`, a `ret` or a `brx`, and says whether it is.
    pub(super) fn transfer(
        &mut self,
        head: &Instruction<'a>,
        cursor: &mut Cursor<'_, 'a>,
    ) -> Outcome<bool> {
        if !matches!(head.name(), "call" | "ret" | "brx") {
            return Ok(false);
        }
        let mut modifiers = head.modifiers();
        modifiers.ignore(|it| matches!(it, "uni" | "idx"));
        modifiers.finish()?;
        if head.name() == "ret" {
            match self.frame.end {
                Some(end) => self.push_guarded(head.guard, "bra", vec![Operand::Label(end)]),
                None => self.push_guarded(head.guard, "exit", Vec::new()),
            }
            return Ok(true);
        }
        let skip = self.skip_unless(head.guard);
        match head.name() {
            "call" => self.call(cursor)?,
            _ => self.branch_table(cursor)?,
        }
        skip.into_iter().for_each(|it| self.put_label(it));
        Ok(true)
    }

    /// Branches to a label, which the caller places, where `guard` does not hold.
    pub(super) fn skip_unless(&mut self, guard: Option<(Reg, bool)>) -> Option<usize> {
        let ((predicate, holds), after) = (guard?, self.new_label());
        self.push_guarded(
            Some((predicate, !holds)),
            "bra",
            vec![Operand::Label(after)],
        );
        Some(after)
    }

    fn branch_if(&mut self, test: &'static str, [a, b]: [Operand<'a>; 2], label: usize) {
        let predicate = self.new_register(Scalar::PREDICATE);
        self.push(test, vec![Operand::Register(predicate), a, b]);
        self.push_guarded(Some((predicate, true)), "bra", vec![Operand::Label(label)]);
    }

    fn branch_table(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<()> {
        let index = self.simple_operand(cursor)?;
        cursor.expect(",")?;
        let Some(Meaning::Label(_, at)) = self.meaning(cursor.peek()) else {
            return Err(cursor.expected("a list of branch targets"));
        };
        cursor.next();
        let mut list = Cursor { at, ..*cursor };
        list.expect(".branchtargets")?;
        for case in 0.. {
            let label = self.label(&mut list)?;
            self.spend(2)?;
            if !list.eat(",") {
                self.push("bra", vec![Operand::Label(label)]);
                break;
            }
            self.branch_if(
                "setp.eq.u32",
                [index.clone(), Operand::Integer(case)],
                label,
            );
        }
        Ok(())
    }

    fn passed(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<Vec<Passed<'a>>> {
        let mut list = Vec::new();
        while !cursor.eat(")") {
            if !list.is_empty() {
                cursor.expect(",")?;
            }
            list.push(match self.meaning(cursor.peek()) {
                Some(Meaning::Argument(it)) => cursor.name().map(|_| Passed::Argument(it))?,
                _ => Passed::Operand(self.simple_operand(cursor)?),
            });
        }
        Ok(list)
    }

    fn call(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<()> {
        let (mut results, mut arguments) = (Vec::new(), Vec::new());
        if cursor.eat("(") {
            results = self.passed(cursor)?;
            cursor.expect(",")?;
        }
        let direct = self.module.function_numbers.get(cursor.peek()).copied();
        let pointer = match direct {
            Some(_) => cursor.name().map(|_| 0)?,
            None => (self.register(cursor)).map_err(|_| cursor.expected("a function"))?,
        };
        if cursor.peek() == "," && cursor.ahead(1) == "(" {
            cursor.at += 2;
            arguments = self.passed(cursor)?;
        }
        if let Some(number) = direct {
            return self.inline(number, &results, &arguments);
        }
        cursor.expect(",")?;
        self.label(cursor)?;
        let (end, mut skipped_recursion) = (self.new_label(), false);
        for number in self.address_taken() {
            self.spend(1)?;
            if !self.fits(number, &results, &arguments) {
                continue;
            }
            if self.calls.contains(&number) {
                skipped_recursion = true;
                continue;
            }
            let next = self.new_label();
            self.branch_if(
                "setp.ne.u64",
                [Operand::Register(pointer), function_address(number)],
                next,
            );
            self.inline(number, &results, &arguments)?;
            self.push("bra", vec![Operand::Label(end)]);
            self.put_label(next);
        }
        self.push(
            if skipped_recursion {
                "trap.$recursion"
            } else {
                "trap.$call"
            },
            Vec::new(),
        );
        self.put_label(end);
        Ok(())
    }

    /// The functions that are named elsewhere than before a list of arguments.
    fn address_taken(&mut self) -> Vec<usize> {
        let module = self.module;
        let find = || {
            let uses = module.tokens.windows(4).filter(|it| {
                matches!(it[0].text, "," | "{" | "=" | "(")
                    && (it[2].text, it[3].text) != (",", "(")
            });
            let numbers = uses.filter_map(|it| module.function_numbers.get(it[1].text).copied());
            let mut numbers = Vec::from_iter(numbers.filter(|&it| {
                module.functions[it].body.is_some() && !module.functions[it].is_kernel
            }));
            numbers.sort_unstable();
            numbers.dedup();
            numbers
        };
        self.address_taken.get_or_insert_with(find).clone()
    }

    fn fits(&self, number: usize, results: &[Passed], arguments: &[Passed]) -> bool {
        let function = &self.module.functions[number];
        let fit = |passed: &[Passed], declared: &[Declaration]| {
            passed.len() == declared.len() && passed.iter().zip(declared).all(|(a, b)| a.fits(b))
        };
        fit(results, &function.results) && fit(arguments, &function.parameters)
    }

    fn inline(
        &mut self,
        number: usize,
        results: &[Passed<'a>],
        arguments: &[Passed<'a>],
    ) -> Outcome<()> {
        let (module, line) = (self.module, self.line);
        let function = &module.functions[number];
        if !self.fits(number, results, arguments) {
            let message = format!(
                "the call does not match the parameters of `{}`",
                function.name
            );
            return Err(Refusal::damaged(line, message));
        }
        let Some(at) = function.body.filter(|_| !function.is_kernel) else {
            let operands = results
                .iter()
                .chain(arguments)
                .map(Passed::operand)
                .collect();
            match (function.name, results.len(), arguments.len()) {
                ("vprintf", 1, 2) => self.push("$printf", operands),
                ("__assertfail", 0, 5) => self.push("$assert", operands),
                (name, ..) => return Err(missing_function(line, name)),
            }
            return Ok(());
        };
        if self.calls.contains(&number) {
            let what = format!("recursion (`{}`)", demangle(function.name));
            return Err(Refusal::unsupported(line, what));
        }
        if self.calls.len() >= MAX_DEPTH {
            return Err(Refusal::over_limit(line, "the nesting of calls", MAX_DEPTH));
        }
        let tokens = &module.tokens[..];
        let mut cursor = Cursor { tokens, at };
        let (mut scope, mut returned) = (Scope::default(), Vec::new());
        let formal = function.results.iter().chain(&function.parameters);
        for (at, (declared, passed)) in formal.zip(results.iter().chain(arguments)).enumerate() {
            let meaning = match passed {
                &Passed::Argument(it) if at >= results.len() => {
                    self.receive(declared, it, cursor)?
                }
                &Passed::Argument(it) => Meaning::Argument(it),
                Passed::Operand(operand) => {
                    let meaning = self.declare(declared)?;
                    let (Meaning::Register(own) | Meaning::Argument(Argument { first: own, .. })) =
                        meaning
                    else {
                        return Err(Refusal::damaged(
                            declared.line,
                            "expected `.param` or `.reg`",
                        ));
                    };
                    let [own, operand] = [Operand::Register(own), operand.clone()];
                    match at < results.len() {
                        true => returned.push((mov(declared.scalar), vec![operand, own])),
                        false => self.push(mov(declared.scalar), vec![own, operand]),
                    }
                    meaning
                }
            };
            scope.names.insert(declared.name, meaning);
        }
        let (end, place, mut frame) = (self.new_label(), self.place, Frame::default());
        (frame.scopes, frame.end) = (vec![scope], Some(end));
        let caller = std::mem::replace(&mut self.frame, frame);
        self.calls.push(number);
        self.block(&mut cursor)?;
        self.calls.pop();
        (self.frame, self.place, self.line) = (caller, place, line);
        self.put_label(end);
        returned
            .into_iter()
            .for_each(|(opcode, operands)| self.push(opcode, operands));
        Ok(())
    }

    /// A parameter whose address the function at `body` takes is copied to local memory.
    fn receive(
        &mut self,
        declared: &Declaration<'a>,
        argument: Argument,
        body: Cursor<'_, 'a>,
    ) -> Outcome<Meaning> {
        let mut end = body;
        end.skip_braces()?;
        self.spend((end.at - body.at) / 16)?;
        let mut pairs = body.tokens[body.at..end.at].windows(2);
        if !pairs.any(|it| it[1].text == declared.name && it[0].text != "[") {
            return Ok(Meaning::Argument(argument));
        }
        let mut local = declared.clone();
        (local.space, local.scalar) = (Space::Local, Some(Scalar::U64));
        local.count = argument.words().len() as u64;
        let variable = self.variable(&local)?;
        for (offset, word) in (0..).step_by(8).zip(argument.words()) {
            let address = Operand::Address(Box::new(Operand::Variable(variable, 0)), offset);
            let store = if argument.bytes <= 4 {
                "st.local.b32"
            } else {
                "st.local.b64"
            };
            self.push(store, vec![address, Operand::Register(word)]);
        }
        Ok(Meaning::Variable(variable))
    }
}
