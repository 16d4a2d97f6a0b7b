//! Makes an asynchronous copy a load and a store, which leaves nothing to wait for.

use super::body::Reader;
use super::{Instruction, Operand, Scalar};
use crate::shader::lift::refusal::Outcome;

impl<'a> Reader<'_, 'a> {
    /// `copy` is a `cp.async`, with its operands.
    pub(super) fn copy_now(&mut self, copy: &Instruction<'a>) -> Outcome<()> {
        let mut m = copy.modifiers();
        m.one_of(&["async"])?;
        if m.take_any(&["commit_group", "wait_group", "wait_all"])
            .is_some()
        {
            return m.finish();
        }
        m.ignore(|it| {
            matches!(
                it,
                "ca" | "cg"
                    | "shared"
                    | "shared::cta"
                    | "global"
                    | "L2::64B"
                    | "L2::128B"
                    | "L2::256B"
            )
        });
        m.finish()?;
        let (to, from, bytes, taken) = match &copy.operands[..] {
            [to, from, Operand::Integer(bytes @ (4 | 8 | 16)), rest @ ..] if rest.len() < 2 => {
                (to, from, *bytes, rest.first())
            }
            _ => return Err(copy.damaged("has the wrong operands")),
        };
        let skip = self.skip_unless(copy.guard);
        match taken.filter(|it| **it != Operand::Integer(bytes)) {
            None => {
                let (load, store) = match bytes {
                    4 => ("ld.global.b32", "st.shared.b32"),
                    8 => ("ld.global.v2.b32", "st.shared.v2.b32"),
                    _ => ("ld.global.v4.b32", "st.shared.v4.b32"),
                };
                let words =
                    (0..bytes / 4).map(|_| Operand::Register(self.new_register(Scalar::U32)));
                let words = Operand::Vector(words.collect());
                self.push(load, vec![words.clone(), from.clone()]);
                self.push(store, vec![to.clone(), words]);
            }
            Some(taken) => (0..bytes).for_each(|at| self.copy_byte([to, from], at, taken)),
        }
        skip.into_iter().for_each(|it| self.put_label(it));
        Ok(())
    }

    /// `taken` is the number of bytes to read, or a predicate that says to read none. The others become zeros.
    fn copy_byte(&mut self, addresses: [&Operand<'a>; 2], at: u64, taken: &Operand<'a>) {
        let [to, from] = addresses.map(|it| match it.clone() {
            Operand::Address(base, offset) => Operand::Address(base, offset.wrapping_add(at)),
            other => other,
        });
        let guard = match *taken {
            Operand::Register(it) if self.body.registers[it] == Scalar::PREDICATE => (it, false),
            _ => {
                let reads = self.new_register(Scalar::PREDICATE);
                self.push(
                    "setp.gt.u32",
                    vec![
                        Operand::Register(reads),
                        taken.clone(),
                        Operand::Integer(at),
                    ],
                );
                (reads, true)
            }
        };
        let byte = Operand::Register(self.new_register(Scalar::U32));
        self.push("mov.b32", vec![byte.clone(), Operand::Integer(0)]);
        self.push_guarded(Some(guard), "ld.global.u8", vec![byte.clone(), from]);
        self.push("st.shared.u8", vec![to, byte]);
    }
}
