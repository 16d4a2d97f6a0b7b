//! Makes up whatever a launch was not given, so that a stranger's kernel can be checked as it is.
//!
//! Nothing says what a kernel expects, so the values are those least likely to send a sound one out of bounds: every
//! array has an element for each thread, a uniform that is named like a size gets the launch's, and an integer in a
//! buffer is an index into any other.

use super::packing::{Packing, for_each_leaf};
use super::settings::Uniform;
use super::{Extent, KernelSpec, PreparedKernel, WRITABLE};
use crate::error::Result;
use crate::io::{Array, DType, Scalar, Shape};
use crate::shader::{Binding, Layout, SlotKind, Translator};

/// Threads along each axis of a launch in one, two and three dimensions.
const USUAL_THREADS: [usize; 3] = [1024, 64, 16];
/// Along an axis of a texture that the launch does not span.
const USUAL_TEXELS: usize = 16;
/// It also fits a byte, and a histogram's usual bins.
const MAX_INTEGER: usize = 255;
/// Of one array that is made up.
const MAX_BYTES: usize = 1 << 30;

/// What the user said about a launch.
pub(crate) struct Request<'a> {
    pub extent: Option<Extent>,
    pub inputs: &'a [(String, Array)],
    pub outputs: &'a [String],
    pub shapes: &'a [(String, Vec<usize>)],
    /// An output is to be saved, so what the kernel may write starts as zeros, as it does in a plain run.
    pub saves: bool,
}

/// The contents of a buffer or a texture.
pub(crate) struct Seeded {
    pub name: String,
    /// Zeros, if there is a `range`.
    pub array: Array,
    /// Unless its elements are of several types, they are to be drawn from here. An integer's ends are included.
    pub range: Option<[i64; 2]>,
}

/// All that was made up.
pub(crate) struct Filling {
    pub extent: Extent,
    pub settings: Vec<(String, String)>,
    pub arrays: Vec<Seeded>,
    /// Each of them, for the user.
    pub told: Vec<String>,
}

impl KernelSpec {
    /// Sets to 1 each override that has neither a value nor a default, and says so as [`Filling::told`] does.
    pub fn fill_overrides(&mut self) -> Result<Vec<String>> {
        let overrides = Translator::new(&self.source).name(&self.name).overrides()?;
        let mut told = Vec::new();
        for unset in overrides.iter().filter(|it| it.is_required()) {
            let id = unset.id().map(|id| id.to_string());
            let names_it = |name: &String| name == unset.name() || Some(name) == id.as_ref();
            if !self.settings.iter().any(|it| names_it(&it.0)) {
                told.push(format!("--set {}=1", unset.name()));
                self.settings
                    .push((unset.name().to_owned(), "1".to_owned()));
            }
        }
        Ok(told)
    }
}

impl PreparedKernel {
    /// `random` gives numbers from 0 up to 1.
    pub fn fill(&self, request: &Request, random: &mut dyn FnMut() -> f64) -> Result<Filling> {
        let extent = (request.extent).unwrap_or_else(|| self.likely_extent(request));
        let threads = extent.threads(self.interface.workgroup_size);
        let mut filling = Filling {
            extent,
            settings: Vec::new(),
            arrays: Vec::new(),
            told: Vec::new(),
        };
        if request.extent.is_none() {
            let axes = extent.shape(self.interface.workgroup_size);
            let counts = Vec::from_iter(axes.iter().rev().map(usize::to_string));
            filling.told.push(format!("--threads {}", counts.join(",")));
        }

        let has_input = |name: &str| request.inputs.iter().any(|it| it.0 == name);
        let set = self.uniforms_from_settings()?;
        for (binding, &is_read) in self.interface.bindings.iter().zip(&*self.reads) {
            let name = &binding.name;
            let shape = request.shapes.iter().find(|it| it.0 == *name);
            let starts_as_zeros = binding.kind == WRITABLE
                && (!is_read || request.saves || shape.is_some() || request.outputs.contains(name));
            if has_input(name) || starts_as_zeros || binding.is_optional() {
                continue;
            }
            if let SlotKind::Storage { .. } = binding.kind {
                filling.add_array(self.seeded(binding, shape.map(|it| &it.1), extent, random)?);
                continue;
            }
            let untouched = Uniform::new(binding);
            let uniform = set.iter().find(|it| it.name() == name);
            for (name, layout) in uniform.unwrap_or(&untouched).unset() {
                let values = uniform_values(&name, layout, threads, random)?;
                filling.add_setting(name, &values);
            }
        }
        for sampler in self.unset_samplers() {
            let (member, value) = match sampler.is_comparison() {
                true => ("compare", "less"),
                false => ("filter", "nearest"),
            };
            filling.add_setting(format!("{}.{member}", sampler.name), &[value.to_owned()]);
        }
        Ok(filling)
    }

    /// A thread for each texel or element of what was given: of a texture that is written, else of the largest.
    fn likely_extent(&self, request: &Request) -> Extent {
        let workgroup = self.interface.workgroup_size.map(|it| it as usize);
        let written = self
            .interface
            .bindings
            .iter()
            .filter(|it| it.kind == WRITABLE);
        let spanned = workgroup.iter().rposition(|&it| it > 1).unwrap_or(0) + 1;
        let dimensions =
            (written.filter_map(|it| Some(it.texture?.dimensions))).fold(spanned, usize::max);

        let inputs =
            (request.inputs.iter()).map(|(name, array)| (name, array.dtype(), array.shape()));
        let shapes = (request.shapes.iter()).map(|(name, shape)| (name, DType::F32, &shape[..]));
        let inputs = inputs.filter(|it| !request.shapes.iter().any(|shape| shape.0 == *it.0));
        let grids = inputs.chain(shapes).filter_map(|(name, dtype, shape)| {
            let binding = self.interface.bindings.iter().find(|it| it.name == *name)?;
            let mut grid = match self.level(name) {
                Some(level) => shape.get(..level.axes())?.to_vec(),
                None => Packing::new(binding).grid(dtype, shape)?,
            };
            if grid.len() > dimensions && binding.texture.is_none() {
                grid = vec![grid.iter().copied().fold(1, usize::saturating_mul)];
            }
            let threads = [0, 1, 2].map(|axis| grid.iter().rev().nth(axis).copied().unwrap_or(1));
            let is_target = binding.texture.is_some() && binding.kind == WRITABLE;
            Some((
                is_target,
                threads.into_iter().fold(1, usize::saturating_mul),
                threads,
            ))
        });
        let usual = [0, 1, 2].map(|axis| match axis < dimensions {
            true => USUAL_THREADS[dimensions - 1].next_multiple_of(workgroup[axis]),
            false => 1,
        });
        let threads = grids.max().map_or(usual, |it| it.2);
        Extent::Threads(threads.map(|it| it.try_into().unwrap_or(u32::MAX)))
    }

    fn seeded(
        &self,
        binding: &Binding,
        shape: Option<&Vec<usize>>,
        extent: Extent,
        random: &mut dyn FnMut() -> f64,
    ) -> Result<Seeded> {
        let (name, workgroup) = (binding.name.clone(), self.interface.workgroup_size);
        let threads = extent.threads(workgroup);
        let most = threads[0].saturating_sub(1).min(MAX_INTEGER) as i64;
        if let Some(level) = self.level(&name) {
            let [x, y, z] = threads.map(|it| if it > 1 { it } else { USUAL_TEXELS });
            let usual = level.shape_over(match level.ty.is_cube {
                true => [USUAL_TEXELS, USUAL_TEXELS, 6],
                false => [x, y, z],
            });
            let array = within_limit(binding, level.zeros(shape.unwrap_or(&usual))?)?;
            let bits = 8 * array.dtype().size();
            let range = match array.dtype() {
                DType::F16 | DType::F32 => [0, 1],
                DType::I8 | DType::I16 if level.usual_format().sampled_type() == "f32" => {
                    [0, (1 << (bits - 1)) - 1]
                }
                _ if level.usual_format().sampled_type() == "f32" => [0, (1 << bits) - 1],
                _ => [0, most.min(i8::MAX.into())],
            };
            let range = Some(range);
            return Ok(Seeded { name, array, range });
        }

        let packing = Packing::new(binding);
        let form = match shape {
            Some(shape) => packing.form_with(shape)?,
            None => packing.form_over(&extent.shape(workgroup)),
        };
        let mut array = within_limit(binding, Array::zeros(form.dtype, &form.shape)?)?;
        if form.dtype.is_integer() || binding.scalar.is_some() {
            let range = Some([0, if form.dtype.is_integer() { most } else { 1 }]);
            return Ok(Seeded { name, array, range });
        }
        let mut slots = array.as_mut_slice::<f64>()?.iter_mut();
        for_each_leaf(&binding.layout, 0, form.elements, &mut |leaf| {
            // Every type of float holds a multiple of 1/2048 exactly.
            let value = match leaf.dtype.is_integer() {
                true => (random() * (most + 1) as f64).floor(),
                false => (random() * 2048.0).floor() / 2048.0,
            };
            slots.next().into_iter().for_each(|slot| *slot = value);
            Ok(())
        })?;
        let range = None;
        Ok(Seeded { name, array, range })
    }
}

/// Zeros take no memory until they are written.
fn within_limit(binding: &Binding, zeros: Array) -> Result<Array> {
    match zeros.bytes().len() {
        ..=MAX_BYTES => Ok(zeros),
        bytes => Err(Packing::new(binding).mismatch(format!(
            "seeded values for it would take {bytes} bytes, over the limit of {MAX_BYTES}"
        ))),
    }
}

impl Filling {
    fn add_array(&mut self, seeded: Seeded) {
        let Seeded { name, array, range } = &seeded;
        let range = range.map_or(String::new(), |[low, high]| {
            format!(" from {low} to {high}")
        });
        (self.told).push(format!(
            "`{name}` as {} {}{range}",
            array.dtype(),
            Shape(array.shape())
        ));
        self.arrays.push(seeded);
    }

    fn add_setting(&mut self, name: String, values: &[String]) {
        let text = values.join(",");
        self.told.push(match values.len() {
            ..=4 => format!("--set {name}={text}"),
            count => format!("`{name}` as {count} values"),
        });
        self.settings.push((name, text));
    }
}

/// For the scalar, vector, matrix or array that a uniform calls `name`.
fn uniform_values(
    name: &str,
    layout: &Layout,
    threads: [usize; 3],
    random: &mut dyn FnMut() -> f64,
) -> Result<Vec<String>> {
    let words = words(name.rsplit('.').next().unwrap_or(name));
    let says = |any: &str| any.split(' ').any(|word| words.iter().any(|it| it == word));
    let is_size = says(
        "n m k w h len length count num total size dim dims dimensions shape extent resolution",
    ) || says("width height depth rows cols columns");
    let is_start = says("offset start first base origin level mip lod layer");
    let first_axis = match (says("h height rows y"), says("depth z")) {
        (true, _) => 1,
        (_, true) => 2,
        _ => 0,
    };

    let mut values = Vec::new();
    for_each_leaf(layout, 0, 0, &mut |leaf| {
        let spanned = threads.get(first_axis + values.len()).filter(|&&it| it > 1);
        let size = Scalar::Integer(*spanned.unwrap_or(&threads[0]) as i128);
        let is_whole = leaf.dtype.is_integer();
        let holds_size = is_whole && leaf.dtype.size() >= 4 || says("resolution width height");
        values.push(match is_whole {
            true if is_start => "0".to_owned(),
            _ if is_size && holds_size => size.to_string(),
            true => (1 + (random() * 4.0) as u32).to_string(),
            false => format!("{:.2}", 0.1 + 0.9 * random()),
        });
        Ok(())
    })?;
    Ok(values)
}

/// The words of `numParticles` or `num_particles`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if letter == '_' || letter.is_uppercase() && follows_lower_case {
            words.push(String::new());
        }
        follows_lower_case = letter.is_lowercase();
        if let Some(word) = words.last_mut().filter(|_| letter != '_') {
            word.extend(letter.to_lowercase());
        }
    }
    words
}
