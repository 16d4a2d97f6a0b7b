//! The functions that kernels call, from `shaders/array`.
//!
//! A name ends in the type that it takes, as in `exp_f32`, or in a letter that stands for two: `T` for the floats, `C`
//! for the complex types, `I` for `u32` and `i32`, and `W` for `u64` and `i64`. In such a template the letters are those
//! types, and `T` is also a complex type's part. A kernel gets only what it uses, so it needs no feature for the rest.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Floats;
use crate::DType;
use crate::array::types;

const FILES: [&str; 7] = [
    include_str!("../../../shaders/array/convert.wgsl"),
    include_str!("../../../shaders/array/integer.wgsl"),
    include_str!("../../../shaders/array/float.wgsl"),
    include_str!("../../../shaders/array/exponential.wgsl"),
    include_str!("../../../shaders/array/trigonometric.wgsl"),
    include_str!("../../../shaders/array/complex.wgsl"),
    include_str!("../../../shaders/array/random.wgsl"),
];

/// Each template's letter, and what its letters stand for in each of its types: in a name, and as a type.
type Letters = &'static [(&'static str, &'static str, &'static str)];
const SINGLE: Letters = &[("T", "f32", "f32"), ("C", "c64", "vec2f")];
const DOUBLE: Letters = &[("T", "f64", "f64"), ("C", "c128", "vec2<f64>")];
const TEMPLATES: [Letters; 6] = [
    SINGLE,
    DOUBLE,
    &[("I", "u32", "u32")],
    &[("I", "i32", "i32")],
    &[("W", "u64", "vec2u")],
    &[("W", "i64", "vec2u")],
];

/// Taylor series: the name, the terms that `f32` and `f64` need, and the coefficient of `x^i`.
type Series = (&'static str, [i32; 2], fn(i32) -> f64);
const SERIES: [Series; 5] = [
    ("exp_series", [6, 12], |i| 1.0 / factorial(i + 2)),
    ("sin_series", [4, 8], |i| 1.0 / factorial(2 * i + 3)),
    ("cos_series", [4, 7], |i| 1.0 / factorial(2 * i + 4)),
    ("log_series", [5, 11], |i| 1.0 / f64::from(2 * i + 3)),
    ("atan_series", [8, 20], |i| 1.0 / f64::from(2 * i + 3)),
];

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// Each declaration, by its name.
static ITEMS: LazyLock<FxHashMap<&'static str, &'static str>> = LazyLock::new(|| {
    let mut items = FxHashMap::default();
    for file in FILES {
        let mut starts: Vec<_> = ["\nfn ", "\nconst "]
            .iter()
            .flat_map(|keyword| file.match_indices(keyword))
            .map(|(at, keyword)| (at, at + keyword.len()))
            .collect();
        starts.sort_unstable();
        let ends = starts.iter().skip(1).map(|it| it.0).chain([file.len()]);
        for (&(start, name), end) in starts.iter().zip(ends) {
            items.extend(
                names(&file[name..])
                    .next()
                    .map(|name| (name, &file[start..end])),
            );
        }
    }
    items
});

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !is_in_name(letter))
        .filter(|name| !name.is_empty())
}

/// The name of the function that does `operation` on `dtype`. A narrow type may share its carrier's.
pub(super) fn function(operation: &str, dtype: DType) -> String {
    let own = format!("{operation}_{dtype}");
    match ITEMS.contains_key(own.as_str()) {
        true => own,
        false => format!("{operation}_{}", types::widened(dtype)),
    }
}

/// `text` with no comments, and its letters replaced.
fn instantiate(text: &str, letters: Letters) -> String {
    let mut out = String::with_capacity(text.len());
    let code = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    for line in code {
        for piece in line.split_inclusive(|letter| !is_in_name(letter)) {
            let name = piece.trim_end_matches(|letter| !is_in_name(letter));
            let (stem, last) = name.split_at(name.rfind('_').map_or(0, |at| at + 1));
            let found = letters.iter().find(|it| it.0 == last);
            let last = found.map_or(last, |it| if stem.is_empty() { it.2 } else { it.1 });
            out.extend([stem, last, &piece[name.len()..]]);
        }
        out.push('\n');
    }
    out
}

fn declaration(name: &str, floats: Floats) -> Option<String> {
    let flag = |value: bool| Some(format!("const {name} = {value};\n"));
    match name {
        "HIDES_RESULTS" => return flag(floats != Floats::Exact),
        "IGNORES_NANS" => return flag(matches!(floats, Floats::Loose | Floats::Estimated)),
        "MENDS_ESTIMATES" => return flag(floats == Floats::Estimated),
        _ => {}
    }
    // Where isogpu itself expands these, they are as good as the library's, and quicker.
    if matches!(name, "exp_f32" | "sin_f32" | "cos_f32")
        && matches!(floats, Floats::Exact | Floats::Contracted)
    {
        return Some(format!(
            "fn {name}(x: f32) -> f32 {{ return {}(x); }}\n",
            &name[..3]
        ));
    }
    if let Some(text) = ITEMS.get(name) {
        return Some(instantiate(text, &[]));
    }
    let (stem, ty) = name.rsplit_once('_')?;
    if let Some((_, terms, coefficient)) = SERIES.iter().find(|it| it.0 == stem) {
        let last = terms[usize::from(ty == "f64")] - 1;
        let innermost = format!("{:e}", coefficient(last));
        let sum = (0..last).rfold(innermost, |sum, at| {
            format!("{:e} + x * ({sum})", coefficient(at))
        });
        return Some(format!("fn {name}(x: {ty}) -> {ty} {{ return {sum}; }}\n"));
    }
    TEMPLATES.iter().find_map(|letters| {
        let letter = letters.iter().find(|it| it.1 == ty)?.0;
        Some(instantiate(
            ITEMS.get(format!("{stem}_{letter}").as_str())?,
            letters,
        ))
    })
}

/// `source`, and all that it needs of the library.
pub(super) fn link(mut source: String, floats: Floats) -> String {
    let (mut seen, mut searched) = (FxHashSet::default(), 0);
    while searched < source.len() {
        let wanted = names(&source[searched..])
            .filter(|name| name.contains('_') && seen.insert(name.to_string()));
        let added: String = wanted
            .filter_map(|name| declaration(name, floats))
            .collect();
        searched = source.len();
        source.push_str(&added);
    }
    source
}
