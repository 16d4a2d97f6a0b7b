//! Arrays from literals and generators.
//!
//! Generators use integer arithmetic, IEEE's basic operations and `libm`, so they give the same bits on
//! every architecture. Stored cases depend on those bits, so they can never change.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::sync::Arc;

use toml::Value;

use super::Attachments;
use super::format::{Action, Count, Counts, Data, Document, Generator, Lists, Size, Step};
use super::sizes::Sizes;
use crate::error::Result;
use crate::io::{Array, DType, Fit, Scalar, Shape, invalid_file};

/// The most that a case may generate, and the most that it may read back.
pub(super) const MAX_DATA_BYTES: u64 = 4 << 30;

/// SplitMix64. Element `i` does not depend on the array's length, so a shorter array is a prefix.
pub(super) struct Random(u64);

impl Random {
    pub fn new(case_seed: u32, own_seed: u32) -> Self {
        Self(Self(u64::from(case_seed) << 32 | u64::from(own_seed)).bits())
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// From 0 up to 1.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// From 0 to `most`, both included.
    fn up_to(&mut self, most: u64) -> u64 {
        ((u128::from(self.bits()) * (u128::from(most) + 1)) >> 64) as u64
    }

    fn normal(&mut self) -> f64 {
        let radius = libm::sqrt(-2.0 * libm::log(1.0 - self.unit()));
        radius * libm::cos(TAU * self.unit())
    }
}

/// FNV-1a.
fn seed_of(name: &str) -> u32 {
    (name.bytes()).fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

impl Document {
    /// The sizes, with one picked from each range by this seed.
    pub fn drawn_sizes(&self) -> BTreeMap<String, Size> {
        let draw = |name: &str, size: &Size| match *size {
            Size::Between([a, b]) => {
                Size::Fixed(a.min(b) + Random::new(self.seed, !seed_of(name)).up_to(a.abs_diff(b)))
            }
            _ => size.clone(),
        };
        (self.sizes.iter())
            .map(|(name, size)| (name.clone(), draw(name, size)))
            .collect()
    }
}

/// An array's type and shape, and its values unless they are all zero.
#[derive(Clone, Debug)]
pub(super) struct Contents {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub values: Option<Arc<Array>>,
}

impl Contents {
    pub fn len(&self) -> usize {
        self.shape.iter().copied().fold(1, usize::saturating_mul)
    }

    pub fn bytes(&self) -> usize {
        self.len().saturating_mul(self.dtype.size())
    }

    pub fn array(&self) -> Result<Arc<Array>> {
        match &self.values {
            Some(array) => Ok(Arc::clone(array)),
            None => Array::zeros(self.dtype, &self.shape).map(Arc::new),
        }
    }
}

/// Makes the arrays of one case.
pub(super) struct Maker<'a> {
    seed: u32,
    pub sizes: Sizes,
    /// What lists have stepped to that is no size, such as a float.
    pub settings: BTreeMap<String, Value>,
    attachments: &'a Attachments,
    generated_bytes: u64,
}

impl<'a> Maker<'a> {
    pub fn new(document: &Document, attachments: &'a Attachments) -> Self {
        let mut maker = Self {
            seed: document.seed,
            sizes: Sizes(document.drawn_sizes()),
            settings: BTreeMap::new(),
            attachments,
            generated_bytes: 0,
        };
        maker.foresee(&document.steps);
        maker
    }

    /// Before its loop, a name that is not among the sizes has its list's first value.
    fn foresee(&mut self, steps: &[Step]) {
        for step in steps {
            if let Action::Repeat { each, steps, .. } = &step.action {
                let mut unknown = each.clone();
                unknown.retain(|it, _| {
                    !self.sizes.0.contains_key(it) && !self.settings.contains_key(it)
                });
                self.step_to(&unknown, 0);
                self.foresee(steps);
            }
        }
    }

    /// Gives each name the value at `turn` in its list.
    pub fn step_to(&mut self, lists: &Lists, turn: usize) {
        for (name, value) in lists.iter().filter_map(|it| Some((it.0, it.1.get(turn)?))) {
            self.settings.remove(name);
            match value {
                &Value::Integer(size @ 0..) => {
                    drop(self.sizes.0.insert(name.clone(), Size::Fixed(size as u64)))
                }
                Value::String(text) => drop(
                    self.sizes
                        .0
                        .insert(name.clone(), Size::Formula(text.clone())),
                ),
                _ => {
                    self.sizes.0.remove(name);
                    self.settings.insert(name.clone(), value.clone());
                }
            }
        }
    }

    /// A setting, with the value of any size or stepped name in it.
    pub fn spell(&self, value: &Value) -> Result<String> {
        let list = |items: &[Value], spell: &dyn Fn(&Value) -> Result<String>| {
            Ok(items
                .iter()
                .map(spell)
                .collect::<Result<Vec<_>>>()?
                .join(","))
        };
        match value {
            Value::String(text) => match self.settings.get(text) {
                Some(Value::Array(items)) => list(items, &|it| Ok(it.to_string())),
                Some(stepped) => Ok(stepped.to_string()),
                None if self.sizes.appear_in(text) => Ok(self.sizes.evaluate(text)?.to_string()),
                None => Ok(text.clone()),
            },
            Value::Array(items) => list(items, &|it| self.spell(it)),
            other => Ok(other.to_string()),
        }
    }

    /// The numbers that the sizes put into `data`.
    pub fn numbers_in(&self, data: &Data) -> Result<Vec<u64>> {
        let shape = data.shape.iter().flat_map(Counts::as_slice);
        (shape.chain(&data.period).chain(&data.at))
            .map(|it| self.count(it))
            .collect()
    }

    pub fn count(&self, count: &Count) -> Result<u64> {
        self.sizes.count(count)
    }

    pub fn counts(&self, counts: &Counts) -> Result<Vec<usize>> {
        let number = |count| Ok(usize::try_from(self.count(count)?).unwrap_or(usize::MAX));
        counts.as_slice().iter().map(number).collect()
    }

    /// The contents of the buffer `name`, or what it is expected to hold if it is already known `like` this.
    pub fn contents(
        &mut self,
        name: &str,
        data: &Data,
        like: Option<&Contents>,
    ) -> Result<Contents> {
        refuse_stray_keys(data)?;
        let attached = data.file.as_ref().map(|file| {
            let missing = || invalid_file(format!("the file `{file}` did not come with the case"));
            self.attachments.get(file).ok_or_else(missing)
        });
        let attached = attached.transpose()?;
        let declared = data.r#type.as_ref().map(|it| it.parse()).transpose()?;
        let dtype = (declared.or(like.map(|it| it.dtype)))
            .or(attached.map(|it| it.dtype()))
            .ok_or_else(|| invalid_file("it needs a `type`"))?;
        let given = match (attached, &data.values, &data.bits) {
            (Some(array), ..) if array.dtype() == dtype => Some(Arc::clone(array)),
            (Some(array), ..) => Some(Arc::new(Array::clone(array).round_to(dtype)?)),
            (_, Some(values), _) => Some(Arc::new(literal(values, dtype, false)?)),
            (_, _, Some(bits)) => Some(Arc::new(literal(bits, dtype, true)?)),
            _ => None,
        };
        let shape = data.shape.as_ref().map(|it| self.counts(it)).transpose()?;
        let shape = (shape.or(like.map(|it| it.shape.clone())))
            .or(given.as_ref().map(|it| it.shape().to_vec()))
            .ok_or_else(|| invalid_file("it needs a `shape`"))?;
        if let Some(like) = like.filter(|it| (it.dtype, &it.shape) != (dtype, &shape)) {
            return Err(invalid_file(format!(
                "it is {dtype} {}, and the buffer is {} {}",
                Shape(&shape),
                like.dtype,
                Shape(&like.shape)
            )));
        }

        let mut contents = Contents {
            dtype,
            shape,
            values: None,
        };
        contents.values = match given {
            Some(array) if array.shape() == contents.shape => Some(array),
            Some(array) => Some(Arc::new(
                (Arc::unwrap_or_clone(array).reshape(&contents.shape))
                    .map_err(|it| invalid_file(it.message()))?,
            )),
            None if data.fill.is_none() && data.generate.is_none() => None,
            None => Some(Arc::new(self.generate(name, data, &contents)?)),
        };
        Ok(contents)
    }

    fn generate(&mut self, name: &str, data: &Data, form: &Contents) -> Result<Array> {
        self.generated_bytes = self.generated_bytes.saturating_add(form.bytes() as u64);
        if self.generated_bytes > MAX_DATA_BYTES {
            return Err(invalid_file(format!(
                "the case generates {} bytes, over the limit of {MAX_DATA_BYTES}",
                self.generated_bytes
            )));
        }
        let dtype = form.dtype;
        let mut array = Array::zeros(dtype, &form.shape)?;
        let mut random = Random::new(self.seed, data.seed.unwrap_or_else(|| seed_of(name)));
        let or = |value: &Option<Value>, default| {
            value.as_ref().map_or(Ok(Scalar::Integer(default)), number)
        };
        match data.generate {
            None => {
                let one = literal(data.fill.as_ref().unwrap_or(&0.into()), dtype, false)?;
                if one.len() != 1 {
                    return Err(invalid_file("`fill` takes one element"));
                }
                (array.bytes_mut().chunks_exact_mut(dtype.size()))
                    .for_each(|slot| slot.copy_from_slice(one.bytes()));
            }
            Some(Generator::Bits) if dtype != DType::Bool => {
                for word in array.bytes_mut().chunks_mut(8) {
                    word.copy_from_slice(&random.bits().to_le_bytes()[..word.len()]);
                }
            }
            Some(Generator::Uniform) if dtype.is_integer() => {
                let (least, most) = integer_range(dtype);
                match (or(&data.low, least)?, or(&data.high, most)?) {
                    (Scalar::Integer(low), Scalar::Integer(high))
                        if least <= low && low <= high && high <= most =>
                    {
                        store_each(&mut array, dtype, |_| {
                            Scalar::Integer(low + i128::from(random.up_to((high - low) as u64)))
                        })?
                    }
                    _ => {
                        return Err(invalid_file(format!(
                            "`low` to `high` is no range of {dtype}"
                        )));
                    }
                }
            }
            Some(Generator::Uniform) => {
                let (low, high) = (real(or(&data.low, -1)?), real(or(&data.high, 1)?));
                store_each(&mut array, dtype.real(), |_| {
                    Scalar::Real(low + (high - low) * random.unit())
                })?
            }
            Some(Generator::Normal) if !dtype.is_integer() => {
                store_each(&mut array, dtype.real(), |_| Scalar::Real(random.normal()))?
            }
            Some(Generator::Phase) if dtype.is_complex() => store_each(&mut array, dtype, |_| {
                let (sin, cos) = libm::sincos(TAU * random.unit());
                Scalar::Complex(cos, sin)
            })?,
            Some(Generator::Ramp) => {
                let (start, step) = (or(&data.start, 0)?, or(&data.step, 1)?);
                let period = data.period.as_ref().map(|it| self.count(it)).transpose()?;
                store_each(&mut array, dtype, |index| {
                    let index = index.checked_rem(period.unwrap_or(0)).unwrap_or(index);
                    match (start, step) {
                        (Scalar::Integer(start), Scalar::Integer(step)) => {
                            Scalar::Integer(start.saturating_add(step.saturating_mul(index.into())))
                        }
                        _ => Scalar::Real(real(start) + real(step) * index as f64),
                    }
                })?
            }
            Some(Generator::Impulse) => {
                let at = data.at.as_ref().map_or(Ok(0), |it| self.count(it))?;
                if at >= array.len() as u64 {
                    return Err(invalid_file(format!("`at` is {at}, past the last element")));
                }
                store_each(&mut array, dtype, |index| {
                    Scalar::Integer((index == at).into())
                })?
            }
            Some(Generator::Gaussian) if !dtype.is_integer() => {
                let (peak, width) = (real(or(&data.high, 1)?), real(or(&data.width, 1)?));
                let row = form.shape.last().map_or(1, |&len| len as u64);
                store_each(&mut array, dtype, |index| {
                    let offset = ((index % row) as f64 - (row / 2) as f64) / width;
                    Scalar::Real(peak * libm::exp(-offset * offset / 2.0))
                })?
            }
            Some(_) => return Err(invalid_file(format!("this generator makes no {dtype}"))),
        }
        Ok(array)
    }
}

/// A key that would be ignored is a mistake, as an unknown one is.
fn refuse_stray_keys(data: &Data) -> Result<()> {
    use Generator::*;
    let sources = [
        data.file.is_some(),
        data.values.is_some(),
        data.bits.is_some(),
        data.fill.is_some(),
        data.generate.is_some(),
    ];
    if sources.into_iter().filter(|&is_given| is_given).count() > 1 {
        let message = "give only one of `file`, `values`, `bits`, `fill` and `generate`";
        return Err(invalid_file(message));
    }
    let options: [(&str, bool, &[Generator]); 9] = [
        ("column", data.column.is_some(), &[]),
        ("seed", data.seed.is_some(), &[Uniform, Normal, Bits, Phase]),
        ("low", data.low.is_some(), &[Uniform]),
        ("high", data.high.is_some(), &[Uniform, Gaussian]),
        ("width", data.width.is_some(), &[Gaussian]),
        ("start", data.start.is_some(), &[Ramp]),
        ("step", data.step.is_some(), &[Ramp]),
        ("period", data.period.is_some(), &[Ramp]),
        ("at", data.at.is_some(), &[Impulse]),
    ];
    let stray = options.into_iter().find(|(_, is_given, owners)| {
        *is_given && !data.generate.is_some_and(|it| owners.contains(&it))
    });
    stray.map_or(Ok(()), |(key, ..)| {
        Err(invalid_file(format!(
            "`{key}` does not go with these contents"
        )))
    })
}

fn integer_range(dtype: DType) -> (i128, i128) {
    let values = 1i128 << (8 * dtype.size());
    match dtype {
        DType::Bool => (0, 1),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => (-values / 2, values / 2 - 1),
        _ => (0, values - 1),
    }
}

fn real(scalar: Scalar) -> f64 {
    match scalar {
        Scalar::Integer(value) => value as f64,
        Scalar::Real(value) | Scalar::Complex(value, _) => value,
    }
}

/// TOML's integers end at 2^63, so a larger one is written as text.
fn number(value: &Value) -> Result<Scalar> {
    let whole = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    match value {
        Value::Integer(value) => Some(Scalar::Integer((*value).into())),
        Value::Float(value) => Some(Scalar::Real(*value)),
        Value::Boolean(value) => Some(Scalar::Integer((*value).into())),
        Value::String(text) => whole(text).map(|it| Scalar::Integer(it.into())),
        _ => None,
    }
    .ok_or_else(|| invalid_file(format!("{value} is not a number")))
}

/// Fills `array` with values of `unit`, which is its own type or that of its parts.
fn store_each(array: &mut Array, unit: DType, mut value: impl FnMut(u64) -> Scalar) -> Result<()> {
    for (slot, index) in array.bytes_mut().chunks_exact_mut(unit.size()).zip(0..) {
        let value = value(index);
        if value.store(unit, slot) > Fit::Rounded {
            let message = format!("value {index} is {value}, which {unit} cannot hold");
            return Err(invalid_file(message));
        }
    }
    Ok(())
}

/// Nested lists, of which the innermost are `[re, im]` for a complex type.
fn literal(value: &Value, dtype: DType, are_bits: bool) -> Result<Array> {
    fn flatten(value: &Value, shape: &[usize], numbers: &mut Vec<Scalar>) -> Result<()> {
        match (value, shape) {
            (_, []) => number(value).map(|number| numbers.push(number)),
            (Value::Array(items), [length, inner @ ..]) if items.len() == *length => {
                (items.iter()).try_for_each(|item| flatten(item, inner, numbers))
            }
            _ => Err(invalid_file("the rows are not all of one length")),
        }
    }
    let lists = std::iter::successors(value.as_array(), |items| items.first()?.as_array());
    let mut shape: Vec<usize> = lists.map(Vec::len).collect();
    let mut numbers = Vec::new();
    flatten(value, &shape, &mut numbers)?;
    if dtype.is_complex() && !numbers.is_empty() && shape.pop() != Some(2) {
        return Err(invalid_file("write each complex number as [re, im]"));
    }
    let unit = match (are_bits, dtype.real().size()) {
        (true, 1) if dtype != DType::Bool => DType::U8,
        (true, 2) => DType::U16,
        (true, 4) => DType::U32,
        (true, 8) => DType::U64,
        _ => dtype.real(),
    };
    let mut array = Array::zeros(dtype, &shape)?;
    store_each(&mut array, unit, |index| numbers[index as usize])?;
    Ok(array)
}
