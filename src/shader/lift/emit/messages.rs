//! `printf`, `assert` and `trap`.

use super::Emitter;
use super::values::resize;
use crate::shader::ir::{Atomic, Binary, Index, Statement, Type};
use crate::shader::lift::provenance::Touch;
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Kind, Modifiers, Operand, Scalar, Space};
use crate::shader::lower::Number;
use crate::shader::printf::Strings;
use crate::shader::{Message, Role, log};

/// A longer variable is not taken for a string.
const MAX_STRING_BYTES: usize = 4096;

impl<'a> Emitter<'a> {
    /// The variables that nothing writes, by their generic addresses.
    fn strings(&mut self) -> Strings {
        let (variables, allocations) = (&self.kernel.body.variables, &self.kernel.allocations);
        let find = || {
            let constant = variables.iter().enumerate().filter(|&(at, it)| {
                matches!(it.declared.space, Space::Global | Space::Constant)
                    && !allocations.all[at].used.writes
                    && it.contents.len() <= MAX_STRING_BYTES
            });
            Strings::new(
                constant.map(|(at, it)| (allocations.address(at, true), it.contents.clone())),
            )
        };
        self.strings.get_or_insert_with(find).clone()
    }

    /// Has `build` write code for each string that `pointer` may be. A compiler merges calls that differ only in that.
    fn for_each_string(
        &mut self,
        m: &Modifiers,
        pointer: &Operand,
        mut build: impl FnMut(&mut Self, String) -> Outcome<()>,
    ) -> Outcome<()> {
        let (kernel, strings) = (self.kernel, self.strings());
        let value = self.read(pointer, Scalar::U64, m.instruction.line)?;
        let addresses = value.constant().map(|it| vec![it]).unwrap_or_else(|| {
            let candidates =
                kernel
                    .provenance
                    .candidates(&kernel.allocations, pointer, None, false);
            candidates
                .into_iter()
                .map(|it| kernel.allocations.address(it, true))
                .collect()
        });
        let texts = Vec::from_iter(
            addresses
                .into_iter()
                .filter_map(|it| Some((it, strings.at(it)?))),
        );
        if texts.is_empty() {
            return Err(m
                .instruction
                .unsupported("a format that is not a string constant"));
        }
        for (address, text) in texts {
            self.check_size(m.instruction.line)?;
            if self.code.is_reachable() {
                self.only_where(value.equals(address as i64), |this| {
                    build(this, text.clone())
                })?;
            }
        }
        Ok(())
    }

    fn fail_with(&mut self, message: Message) {
        let (number, site) = self.add_site();
        site.message = Some(message);
        self.fail(number);
    }

    pub(super) fn trap(&mut self, m: &mut Modifiers) -> Outcome<()> {
        self.settle_checks();
        if let (Some(condition), true) = (m.instruction.operands.first(), self.code.is_reachable())
        {
            self.for_each_string(m, condition, |this, text| {
                this.fail_with(Message::assertion(text));
                Ok(())
            })?;
        }
        let why = match m.take_any(&["$recursion", "$call"]) {
            Some("$recursion") => {
                "a call through a pointer is recursive, which isogpu does not support, or leads to no function"
            }
            Some(_) => "a call through a pointer leads to no function",
            None => "the kernel trapped",
        };
        if self.code.is_reachable() {
            self.fail_with(Message::trap(why));
        }
        Ok(())
    }

    pub(super) fn printf(&mut self, m: &Modifiers) -> Outcome<()> {
        let ([_, format, arguments], line) = (m.operands()?, m.instruction.line);
        let (code, count) = (self.code, self.code.cell(Type::U32));
        self.settle_checks();
        code.write(count, code.word(0));
        self.for_each_string(m, format, |this, text| {
            let message = Message::of_c(&text, this.strings());
            let message = message.map_err(|why| {
                m.instruction
                    .unsupported(format_args!("this `printf`: {why}"))
            })?;
            let (mut words, mut offset) = (Vec::new(), 0u64);
            for bytes in message.sizes() {
                offset = offset.next_multiple_of(bytes.into());
                let scalar = Scalar::new(Kind::Bits, 8 * bytes);
                let touch = Touch {
                    base: arguments,
                    offset,
                    space: None,
                    scalar,
                    count: 1,
                    reads: true,
                    writes: false,
                };
                let value = this.load(&touch, false, line)?[0];
                words.extend(
                    (0..bytes / 4).map(|word| resize(value >> i64::from(32 * word), Type::U32)),
                );
                offset += u64::from(bytes);
            }
            code.write(count, code.word(message.sizes().count() as u32));
            let (number, site) = this.add_site();
            site.message = Some(message);
            this.print(number, words);
            Ok(())
        })?;
        self.give(m, Scalar::U32, code.read(count))
    }

    /// Adds a record to the log, or counts it as dropped.
    fn print(&mut self, site: u32, values: Vec<Number<'a>>) {
        let (code, memory) = (self.code, self.slot(Role::Log));
        let mut record = Vec::from([0, 4].map(|offset| self.launch_word(Role::Ticket, offset)));
        record.push(code.word(site));
        record.extend([0, 1, 2].map(|axis| self.global_id(axis)));
        record.extend(values);
        let word = |at: usize| self.word_at(memory, 4 * at as u32);
        let add = |at, value: Number| {
            self.atomic_step(
                Atomic::Update(Binary::Add, value.operand),
                Type::U32,
                word(at),
            )
        };
        // A full log stops counting words, or the count could wrap round.
        let has_room = self
            .atomic_step(Atomic::Load, Type::U32, word(log::USED))
            .below(log::CAPACITY as i64);
        let start = add(
            log::USED,
            has_room.select(code.word(record.len() as u32), 0),
        );
        let fits = start.below(log::CAPACITY as i64);
        code.when(fits, || {
            for (at, value) in (log::RECORDS..).zip(&record) {
                let (op, mut access) = (Atomic::Store(value.operand), word(at));
                access
                    .indices
                    .extend(start.register().map(|register| Index {
                        register,
                        stride: 4,
                    }));
                code.push(Statement::Atomic {
                    result: None,
                    op,
                    ty: Type::U32,
                    access,
                });
            }
        });
        code.when(!fits, || {
            let carries = add(log::DROPPED, code.word(1)).equals(-1);
            code.when(carries, || _ = add(log::DROPPED + 1, code.word(1)));
        });
    }
}
