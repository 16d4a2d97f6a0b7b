//! The instructions for each [`Operation`].

use super::{Printer, Term, bits_suffix, emit, suffix};
use crate::shader::ir::{
    Approximation, Binary, Compare, Input, Operation, Register, Type, Unary, Width,
};

impl Printer<'_> {
    pub(super) fn assign(&mut self, result: Register, operation: Operation) {
        let to = self.register(result);
        let width = self.kernel.registers[result.index()];
        match operation {
            Operation::Copy(a) => {
                let a = self.bits(a);
                emit!(self, "mov.{} {to}, {a}", bits_suffix(width));
            }
            Operation::Input(input) => self.input(to, input),
            Operation::Unary(op, ty, a) => {
                let a = self.in_register(a, ty.width());
                self.unary(op, ty, to, a);
            }
            Operation::Binary(op, ty, a, b) => {
                self.binary(op, ty, to, self.operand(a, ty), self.operand(b, ty));
            }
            Operation::Compare(op, ty, a, b) => {
                let [a, b] = [a, b].map(|it| self.operand(it, ty));
                let test = match op {
                    Compare::Equal => "eq",
                    Compare::NotEqual if ty.is_float() => "neu",
                    Compare::NotEqual => "ne",
                    Compare::Less => "lt",
                    Compare::LessEqual => "le",
                };
                emit!(self, "setp.{test}.{} {to}, {a}, {b}", suffix(ty));
            }
            Operation::MultiplyAdd(_, ty, operands) => {
                let [a, b, c] = operands.map(|it| self.operand(it, ty));
                emit!(self, "fma.rn.{} {to}, {a}, {b}, {c}", suffix(ty));
                self.settle_nan(ty, to);
            }
            Operation::Select {
                condition,
                accept,
                reject,
            } => {
                // Lowering leaves no select among `Bool`s.
                let [condition, a, b] = [condition, accept, reject].map(|it| self.bits(it));
                emit!(
                    self,
                    "selp.{} {to}, {a}, {b}, {condition}",
                    bits_suffix(width)
                );
            }
            Operation::Convert {
                from,
                to: ty,
                value,
            } => {
                self.convert(from, ty, to, self.operand(value, from));
            }
        }
    }

    fn input(&mut self, to: Term, input: Input) {
        let (special, axis) = match input {
            Input::LocalId(axis) => ("tid", axis),
            Input::WorkgroupId(axis) => match self.workgroup_id {
                Some(id) => return emit!(self, "mov.u32 {to}, {}", id[usize::from(axis)]),
                None => ("ctaid", axis),
            },
            Input::Workgroups(axis) => ("nctaid", axis),
            Input::SubgroupSize => return emit!(self, "mov.u32 {to}, 32"),
            Input::SubgroupId => {
                let index = self.local_index();
                return emit!(self, "shr.u32 {to}, {index}, 5");
            }
            Input::Lane => return emit!(self, "mov.u32 {to}, %laneid"),
            Input::Length(slot) => return emit!(self, "ld.param.u32 {to}, [$length{slot}]"),
        };
        emit!(self, "mov.u32 {to}, %{special}.{}", char::from(b'x' + axis));
    }

    fn unary(&mut self, op: Unary, ty: Type, to: Term, a: Term) {
        let (typed, bits) = (suffix(ty), bits_suffix(ty.width()));
        let magnitude = ty.ones() >> 1;
        let rounding = match op {
            // `neg` and `abs` may change a NaN's other bits.
            Unary::Negate if self.kernel.strict_float => {
                return emit!(self, "xor.{bits} {to}, {a}, {:#x}", magnitude + 1);
            }
            Unary::Abs if self.kernel.strict_float => {
                return emit!(self, "and.{bits} {to}, {a}, {magnitude:#x}");
            }
            Unary::Negate => return emit!(self, "neg.{typed} {to}, {a}"),
            Unary::Abs => return emit!(self, "abs.{typed} {to}, {a}"),
            Unary::Not => return emit!(self, "not.{bits} {to}, {a}"),
            Unary::InverseSqrt => return emit!(self, "rsqrt.approx.ftz.f32 {to}, {a}"),
            Unary::Exp2 => return emit!(self, "ex2.approx.f32 {to}, {a}"),
            Unary::Log2 => return emit!(self, "lg2.approx.f32 {to}, {a}"),
            Unary::Approximate { function, flushes } => {
                let name = match function {
                    Approximation::Reciprocal => "rcp",
                    Approximation::Sqrt => "sqrt",
                    Approximation::InverseSqrt => "rsqrt",
                    Approximation::Exp2 => "ex2",
                    Approximation::Log2 => "lg2",
                    Approximation::Sin => "sin",
                    Approximation::Cos => "cos",
                };
                let ftz = if flushes { ".ftz" } else { "" };
                return emit!(self, "{name}.approx{ftz}.{typed} {to}, {a}");
            }
            Unary::CountOnes => return emit!(self, "popc.b32 {to}, {a}"),
            Unary::LeadingZeros => return emit!(self, "clz.b32 {to}, {a}"),
            Unary::ReverseBits => return emit!(self, "brev.b32 {to}, {a}"),
            Unary::ToHalf => {
                let convert = format_args!("cvt.rn.f16.f32 %h, {a}; cvt.u32.u16 {to}, %h;");
                return self.line(format_args!("    {{ .reg .b16 %h; {convert} }}"));
            }
            Unary::FromHalf => {
                let convert = format_args!("cvt.u16.u32 %h, {a}; cvt.f32.f16 {to}, %h;");
                return self.line(format_args!("    {{ .reg .b16 %h; {convert} }}"));
            }
            Unary::Sqrt => {
                emit!(self, "sqrt.rn.{typed} {to}, {a}");
                return self.settle_nan(ty, to);
            }
            Unary::Floor => "rmi",
            Unary::Ceil => "rpi",
            Unary::Trunc => "rzi",
            Unary::Round => "rni",
        };
        emit!(self, "cvt.{rounding}.{typed}.{typed} {to}, {a}");
        self.settle_nan(ty, to);
    }

    /// An explicit rounding keeps the driver from contracting what lowering chose not to.
    pub(super) fn binary(&mut self, op: Binary, ty: Type, to: Term, a: Term, b: Term) {
        if ty == Type::I32 && matches!(op, Binary::Min | Binary::Max) {
            return self.signed_extreme(op, to, [a, b]);
        }
        let (typed, bits) = (suffix(ty), bits_suffix(ty.width()));
        let (name, suffix) = match (op, ty.is_float()) {
            (Binary::Add, true) => ("add.rn", typed),
            (Binary::Add, false) => ("add", typed),
            (Binary::Subtract, true) => ("sub.rn", typed),
            (Binary::Subtract, false) => ("sub", typed),
            (Binary::Multiply, true) => ("mul.rn", typed),
            (Binary::Multiply, false) => ("mul.lo", typed),
            (Binary::MultiplyHigh, _) => ("mul.hi", typed),
            (Binary::Divide, true) => ("div.rn", typed),
            (Binary::Divide, false) => ("div", typed),
            (Binary::Remainder, _) => ("rem", typed),
            (Binary::Min, _) => ("min", typed),
            (Binary::Max, _) => ("max", typed),
            (Binary::And, _) => ("and", bits),
            (Binary::Or, _) => ("or", bits),
            (Binary::Xor, _) => ("xor", bits),
            (Binary::ShiftLeft, _) => ("shl", bits),
            (Binary::ShiftRight, _) => ("shr", typed),
        };
        emit!(self, "{name}.{suffix} {to}, {a}, {b}");
        self.settle_nan(ty, to);
    }

    /// For `sm_90`, the compilers of CUDA 12.9 and 13.0 fuse two `max.s32` or `min.s32` and drop a negation
    /// of an operand: `max(max(a, -b), c)` becomes `max(a, b, c)`. They find negations that we cannot see,
    /// as they unroll and fold, so no such instruction is printed. With the sign bits flipped, the unsigned
    /// one gives the same order.
    fn signed_extreme(&mut self, op: Binary, to: Term, operands: [Term; 2]) {
        const SIGN: u64 = 1 << 31;
        let [a, b] = operands.map(|operand| match operand {
            Term::Constant(_, bits) => Term::Constant(Type::U32, bits ^ SIGN),
            register => {
                let flipped = self.temporary(Width::Bits32);
                emit!(self, "xor.b32 {flipped}, {register}, {SIGN:#x}");
                flipped
            }
        });
        self.binary(op, Type::U32, to, a, b);
        emit!(self, "xor.b32 {to}, {to}, {SIGN:#x}");
    }

    fn convert(&mut self, from: Type, ty: Type, to: Term, a: Term) {
        let rounding = match (from.is_float(), ty.is_float()) {
            (true, false) => ".rzi",
            (_, true) if (from, ty) != (Type::F32, Type::F64) => ".rn",
            _ => "",
        };
        emit!(
            self,
            "cvt{rounding}.{}.{} {to}, {a}",
            suffix(ty),
            suffix(from)
        );
        let is_wide = from.width() == Width::Bits64 || ty.width() == Width::Bits64;
        match (from.is_float() && is_wide, ty.is_float()) {
            // Only from 32 bits to 32 does a NaN give 0 by itself.
            (true, false) => self.replace_nan(from, a, to, Term::Constant(ty, 0), ty),
            (true, true) if self.kernel.strict_float => self.make_nan_canonical(ty, to),
            _ => {}
        }
    }

    /// The hardware gives one `f32` NaN, but passes on the payload of an `f64`.
    fn settle_nan(&mut self, ty: Type, result: Term) {
        if ty == Type::F64 && self.kernel.strict_float {
            self.make_nan_canonical(ty, result);
        }
    }

    fn make_nan_canonical(&mut self, ty: Type, result: Term) {
        let nan = Term::Constant(ty, ty.float_bits(f64::NAN));
        self.replace_nan(ty, result, result, nan, ty);
    }

    /// Sets `result`, a `ty`, to `instead` if `tested` is a NaN.
    fn replace_nan(&mut self, float: Type, tested: Term, result: Term, instead: Term, ty: Type) {
        let is_nan = self.temporary(Width::Bool);
        emit!(
            self,
            "setp.nan.{} {is_nan}, {tested}, {tested}",
            suffix(float)
        );
        emit!(
            self,
            "selp.{} {result}, {instead}, {result}, {is_nan}",
            suffix(ty)
        );
    }
}
