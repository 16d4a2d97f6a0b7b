//! Random expressions. None is constant, since WGSL refuses a constant that overflows or divides by zero.
//!
//! Operations are templates, whose holes [`Generator::fill`] describes.

use super::generator::{Access, Function, Generator, Variable, WORDS, list, tame_function};
use super::types::{Scalar, Type};

/// Calls stop once they have added this many characters to a function.
const MAX_INLINED: usize = 3_000;

const BOOLEAN: &[&str] = &[
    "($N < $M)",
    "($N <= $M)",
    "($N > $M)",
    "($N >= $M)",
    "($N == $M)",
    "($N != $M)",
    "(!$T)",
    "($T & $T)",
    "($T | $T)",
    "($T != $T)",
    "$t($N)",
];
const ONE_BOOLEAN: &[&str] = &[
    "($T && $T)",
    "($T || $T)",
    "any($V)",
    "all($V)",
    "(($u & 1u) == 0u)",
];
const INTEGER: &[&str] = &[
    "($T + $L)",
    "($L - $T)",
    "($T * $L)",
    "($S * $T)",
    "($T / $L)",
    "($T % $L)",
    "($T & $L)",
    "($T | $L)",
    "($T ^ $L)",
    "(~$T)",
    "($T << $U)",
    "($T >> $U)",
    "abs($T)",
    "min($T, $L)",
    "max($T, $L)",
    "clamp($T, $T, $T)",
    "$t($N)",
    "$t($N)",
    "$t($B)",
];
const SIGNED_INTEGER: &[&str] = &["(-$T)", "sign($T)"];
const WORD: &[&str] = &[
    "countOneBits($T)",
    "countLeadingZeros($T)",
    "countTrailingZeros($T)",
    "reverseBits($T)",
    "firstLeadingBit($T)",
    "firstTrailingBit($T)",
    "extractBits($T, $u % 40u, $u % 40u)",
    "insertBits($T, $T, $u % 40u, $u % 40u)",
    "bitcast<$t>($U)",
];
const ONE_U32: &[&str] = &[
    "pack4xU8(vec4($u, $u, 7u, $u))",
    "pack4xI8Clamp(vec4($i, -9, $i, $i))",
    "unpack4xU8($u)[$u % 4u]",
    "u32(unpack4xI8($u).z)",
    "dot4U8Packed($u, $u)",
    "u32(dot4I8Packed($u, $u))",
];
/// Exact on multiples of a half from -8 to 8, even in `f16`.
const EXACT_FLOAT: &[&str] = &[
    "($T + $L)",
    "($L - $T)",
    "($T * $L)",
    "($S * $T)",
    "(-$T)",
    "($T * $T + $L)",
    "fma($T, $L, $T)",
    "abs($T)",
    "min($T, $L)",
    "max($T, $L)",
    "floor($T)",
    "ceil($T)",
    "trunc($T)",
    "round($T)",
    "fract($T)",
    "sign($T)",
    "step($T, $L)",
    "saturate($T)",
    "$t($B)",
    "$t($F)",
];
const INEXACT_FLOAT: &[&str] = &[
    "($T / $L)",
    "($T % $L)",
    "sqrt($T)",
    "inverseSqrt($T)",
    "mix($T, $T, $T)",
    "clamp($T, $T, $T)",
    "smoothstep($T, $T, $T)",
    "ldexp($T, $I % 40)",
    "frexp($T).fract",
    "modf($T).fract",
    "$t($N)",
    "$t($N)",
];
const TRANSCENDENTAL: &[&str] = &[
    "sin($T)",
    "cos($T)",
    "tan($T)",
    "asin($T)",
    "acos($T)",
    "atan($T)",
    "atan2($T, $T)",
    "sinh($T)",
    "cosh($T)",
    "tanh($T)",
    "asinh($T)",
    "acosh($T)",
    "atanh($T)",
    "exp($T)",
    "exp2($T)",
    "log($T)",
    "log2($T)",
    "pow($T, $T)",
    "degrees($T)",
];
const GEOMETRY: &[&str] = &[
    "normalize($T)",
    "reflect($T, $T)",
    "refract($T, $T, $S)",
    "faceForward($T, $T, $T)",
];
const ONE_F32: &[&str] = &[
    "length($V)",
    "distance($V, $V)",
    "quantizeToF16($T)",
    "bitcast<f32>($u)",
    "unpack2x16float($u).y",
    "unpack4x8snorm(pack4x8snorm(vec4($T))).z",
    "unpack2x16unorm(pack2x16unorm(vec2($T))).x",
];

impl Generator {
    pub fn expression(&mut self, ty: &Type, depth: u32) -> String {
        if depth == 0 || self.random.one_in(8) {
            return self.leaf(ty);
        }
        if let Some(function) = self.callable(Some(ty)).filter(|_| self.random.one_in(2))
            && let Some(call) = self.call(&function, depth - 1)
        {
            return call;
        }
        match *ty {
            Type::Vector(scalar, width) => self.vector(scalar, width, depth - 1),
            Type::Matrix(columns, rows) => self.matrix(columns, rows, depth - 1),
            _ if self.random.one_in(2) => self.leaf(ty),
            _ => self.compose(ty, depth - 1),
        }
    }

    /// Puts an expression in each hole of `template`, for a result of type `ty`.
    ///
    /// `$T` is of that type, `$L` too but perhaps a literal, `$S` of its scalar, `$V` a vector of its
    /// scalar, and `$t` is its name. `$U`, `$I`, `$B`, `$F` and `$N` have its width and hold `u32`, `i32`,
    /// `bool`, some float and some number; `$M` is as `$N` but perhaps a literal. `$u`, `$i` and `$b` are scalars.
    pub fn fill(&mut self, template: &str, ty: &Type, depth: u32) -> String {
        let (scalar, width) = match *ty {
            Type::Vector(scalar, width) => (scalar, width),
            _ => (Scalar::F32, 1),
        };
        let number = self.random.pick(&self.dialect.scalars);
        let float = if number.is_float() {
            number
        } else {
            Scalar::F32
        };
        let wide = self.random.between(2, 4);

        let mut pieces = template.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (hole, rest) = piece.split_at(1);
            let ty = match hole {
                "T" | "L" | "t" => ty.clone(),
                "S" => Type::Vector(scalar, 1),
                "V" => Type::Vector(scalar, wide),
                "U" => Type::Vector(Scalar::U32, width),
                "I" => Type::Vector(Scalar::I32, width),
                "B" => Type::Vector(Scalar::Bool, width),
                "F" => Type::Vector(float, width),
                "N" | "M" => Type::Vector(number, width),
                "u" => Type::U32,
                "i" => Type::I32,
                "b" => Type::BOOL,
                _ => panic!("`{template}` has an unknown hole"),
            };
            text += &match hole {
                "t" => ty.to_string(),
                "L" | "M" if self.random.one_in(3) => self.literal(&ty),
                _ => self.expression(&ty, depth),
            };
            text += rest;
        }
        text
    }

    fn vector(&mut self, scalar: Scalar, width: u32, depth: u32) -> String {
        let ty = Type::Vector(scalar, width);
        let (is_one, is_strict) = (width == 1, self.dialect.strict_float);
        let (is_bool, is_float, is_f32) = (
            scalar == Scalar::Bool,
            scalar.is_float(),
            scalar == Scalar::F32,
        );
        let is_integer = !is_bool && !is_float;
        match self.random.below(12) {
            0 if !is_one => return self.compose(&ty, depth),
            1 => {
                let from = self.random.between(2, 4);
                let pattern: String = (0..width)
                    .map(|_| self.random.pick(&['x', 'y', 'z', 'w'][..from as usize]))
                    .collect();
                return format!(
                    "{}.{pattern}",
                    self.expression(&Type::Vector(scalar, from), depth)
                );
            }
            2 if is_f32 => return self.matrix_product(width, depth),
            _ => {}
        }

        let families: [(bool, &[&str]); 14] = [
            (true, &["select($T, $T, $B)", "select($T, $T, $b)"]),
            (!is_one, &["$t($S)"]),
            (is_one && !is_bool, &["dot($V, $V)"]),
            (is_bool, BOOLEAN),
            (is_bool && is_one, ONE_BOOLEAN),
            (is_integer, INTEGER),
            (is_integer && scalar.is_signed(), SIGNED_INTEGER),
            (matches!(scalar, Scalar::I32 | Scalar::U32), WORD),
            (ty == Type::U32, ONE_U32),
            (is_float, EXACT_FLOAT),
            (is_float && is_strict, INEXACT_FLOAT),
            (
                is_float && is_strict && scalar != Scalar::F64,
                TRANSCENDENTAL,
            ),
            (is_float && is_strict && !is_one, GEOMETRY),
            (is_f32 && is_strict && is_one, ONE_F32),
        ];
        let families = families.into_iter().filter(|family| family.0);
        let mut templates: Vec<&str> = families.flat_map(|family| family.1).copied().collect();
        templates.extend((is_float && width == 3).then_some("cross($T, $T)"));
        let template = self.random.pick(&templates);
        let text = self.fill(template, &ty, depth);
        self.tame(&ty, text)
    }

    /// A determinant, or a matrix times a vector.
    fn matrix_product(&mut self, width: u32, depth: u32) -> String {
        let other = self.random.between(2, 4);
        let text = match width {
            1 => format!(
                "determinant({})",
                self.expression(&Type::Matrix(other, other), depth)
            ),
            _ => {
                let vector = self.expression(&Type::Vector(Scalar::F32, other), depth);
                match self.random.one_in(2) {
                    true => format!(
                        "({} * {vector})",
                        self.expression(&Type::Matrix(other, width), depth)
                    ),
                    false => format!(
                        "({vector} * {})",
                        self.expression(&Type::Matrix(width, other), depth)
                    ),
                }
            }
        };
        self.tame(&Type::Vector(Scalar::F32, width), text)
    }

    fn matrix(&mut self, columns: u32, rows: u32, depth: u32) -> String {
        let (ty, inner) = (Type::Matrix(columns, rows), self.random.between(2, 4));
        match self.random.below(4) {
            0 => format!(
                "transpose({})",
                self.expression(&Type::Matrix(rows, columns), depth)
            ),
            1 if self.dialect.strict_float => {
                let left = self.expression(&Type::Matrix(inner, rows), depth);
                format!(
                    "({left} * {})",
                    self.expression(&Type::Matrix(columns, inner), depth)
                )
            }
            2 if self.dialect.strict_float => self.fill("($T - $T * $S)", &ty, depth),
            _ => self.compose(&ty, depth),
        }
    }

    fn compose(&mut self, ty: &Type, depth: u32) -> String {
        let parts = ty.parts();
        let depth = depth.min(u32::from(ty.count_scalars() <= 4));
        let parts = parts.iter().map(|part| self.expression(part, depth));
        format!("{ty}({})", list(parts))
    }

    fn tame(&mut self, ty: &Type, text: String) -> String {
        if self.dialect.strict_float || !matches!(ty, Type::Vector(scalar, _) if scalar.is_float())
        {
            return text;
        }
        if !self.tamed.contains(ty) {
            self.tamed.push(ty.clone());
        }
        format!("{}({text})", tame_function(ty))
    }

    /// Never zero, so that it can be a divisor.
    fn literal(&mut self, ty: &Type) -> String {
        let Type::Vector(scalar, _) = *ty else {
            return self.leaf(ty);
        };
        let sign = if scalar.is_signed() && self.random.one_in(3) {
            "-"
        } else {
            ""
        };
        let value = match scalar {
            _ if scalar.is_float() => self
                .random
                .pick(&["0.5", "1.0", "1.5", "2.0", "3.0", "7.5"]),
            Scalar::I64 | Scalar::U64 if self.random.one_in(2) => {
                self.random
                    .pick(&["0x100000000", "0x123456789abcdef", "0x7fffffffffffffff"])
            }
            _ => self.random.pick(&[
                "1",
                "2",
                "3",
                "7",
                "16",
                "31",
                "255",
                "1000",
                "0x10000",
                "0x7fffffff",
            ]),
        };
        format!("{ty}({sign}{value})")
    }

    fn leaf(&mut self, ty: &Type) -> String {
        let stored = self.place(ty, |_| true).filter(|_| !self.random.one_in(4));
        stored.unwrap_or_else(|| self.fresh(ty))
    }

    /// A value made from the thread's words.
    fn fresh(&mut self, ty: &Type) -> String {
        let Type::Vector(scalar, 1) = *ty else {
            let parts = ty.parts();
            return format!("{ty}({})", list(parts.iter().map(|part| self.fresh(part))));
        };
        let [word, other] = [(); 2].map(|()| format!("words[{}]", self.random.below(WORDS)));
        match scalar {
            Scalar::Bool => format!("({word} % 2u == 1u)"),
            Scalar::U32 => word,
            Scalar::I32 => format!("i32({word})"),
            Scalar::I64 | Scalar::U64 => {
                format!("({scalar}(i32({word})) ^ ({scalar}({other}) << 32u))")
            }
            _ if !self.dialect.strict_float => format!("({scalar}({word} % 32u) * 0.5 - 8)"),
            _ if self.random.one_in(4) => format!("{scalar}(bitcast<f32>({word}))"),
            _ => format!("{scalar}(f32(i32({word}) % 3000) * 0.01)"),
        }
    }

    /// A variable that `is_allowed`, or a part of one, of type `ty`.
    pub fn place(&mut self, ty: &Type, is_allowed: impl Fn(&Variable) -> bool) -> Option<String> {
        let holders = self
            .scope
            .iter()
            .filter(|it| is_allowed(it) && it.ty.holds(ty));
        let holders: Vec<_> = holders.cloned().collect();
        let Variable {
            mut text,
            ty: mut whole,
            ..
        } = (!holders.is_empty()).then(|| self.random.pick(&holders))?;
        while whole != *ty {
            (text, whole) = self.part(&text, &whole, |part| part.holds(ty));
        }
        Some(text)
    }

    /// One of the parts of `text`, a `whole`, for which `is_wanted` holds.
    pub fn part(
        &mut self,
        text: &str,
        whole: &Type,
        is_wanted: impl Fn(&Type) -> bool,
    ) -> (String, Type) {
        let parts = whole.parts();
        let wanted: Vec<_> = (0..parts.len())
            .filter(|&at| is_wanted(&parts[at]))
            .collect();
        let at = self.random.pick(&wanted);
        let text = match whole {
            Type::Struct(..) => format!("{text}.m{at}"),
            _ if self.random.one_in(2) => format!("{text}[{at}]"),
            _ => format!("{text}[{}]", self.index(parts.len())),
        };
        (text, parts[at].clone())
    }

    fn index(&mut self, length: usize) -> String {
        let is_plain = |it: &Variable| it.ty == Type::U32;
        let word = self
            .place(&Type::U32, is_plain)
            .filter(|_| self.random.one_in(2));
        let word = word.unwrap_or_else(|| self.fresh(&Type::U32));
        let last = length - 1;
        match self
            .random
            .below(if self.dialect.wild_indices { 6 } else { 4 })
        {
            0 => format!("min({word}, {last}u)"),
            1 => format!("clamp(i32({word}), 0, {last})"),
            2 | 3 => format!("{word} % {length}u"),
            4 => format!("i32({word}) % {}", length + 2),
            _ => word,
        }
    }

    /// A function that is cheap enough to call, and that returns `result` if that is given.
    pub fn callable(&mut self, result: Option<&Type>) -> Option<Function> {
        let fits = |it: &&Function| {
            self.inlined + it.size <= MAX_INLINED
                && result.is_none_or(|ty| it.result.as_ref() == Some(ty))
        };
        let functions: Vec<_> = self.functions.iter().filter(fits).cloned().collect();
        (!functions.is_empty()).then(|| self.random.pick(&functions))
    }

    /// `None` if there is nothing for its pointer to point to.
    pub fn call(&mut self, function: &Function, depth: u32) -> Option<String> {
        let mut arguments = Vec::new();
        if let Some(ty) = &function.pointee {
            // WGSL has no pointer to a vector's component.
            let is_scalar = ty.parts().is_empty();
            let can_lend =
                |it: &Variable| it.access == Access::Local && (!is_scalar || it.ty == *ty);
            arguments.push(format!("&{}", self.place(ty, can_lend)?));
        }
        self.inlined += function.size;
        arguments.extend(
            function
                .parameters
                .iter()
                .map(|ty| self.expression(ty, depth)),
        );
        Some(format!("{}({})", function.name, list(arguments)))
    }

    /// A `u32` that depends on every bit of the vector `text` that the dialect pins down.
    pub fn digest(&self, text: &str, scalar: Scalar, width: u32) -> String {
        let of = |scalar| Type::Vector(scalar, width);
        let (words, longs) = (of(Scalar::U32), of(Scalar::U64));
        let halves = |long: &str| format!("({words}({long}) ^ {words}({long} >> {words}(32u)))");
        let bits = match scalar {
            Scalar::I64 | Scalar::U64 => halves(text),
            // This drops the sign of zero, which WGSL leaves open.
            _ if scalar.is_float() && !self.dialect.strict_float => {
                format!("{words}({text} * 2 + 16)")
            }
            Scalar::F64 if self.dialect.strict_float => {
                halves(&format!("bitcast<{longs}>({text})"))
            }
            _ if scalar.is_float() => format!("bitcast<{words}>({}({text}))", of(Scalar::F32)),
            _ => format!("{words}({text})"),
        };
        match width {
            1 => bits,
            _ => format!(
                "dot({bits}, {words}({}))",
                list((0..width).map(|at| (2 * at + 1).to_string()))
            ),
        }
    }
}
