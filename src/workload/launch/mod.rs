//! One launch of a user's kernel, as data: arrays and settings in, arrays out.
//!
//! Every mistake in the request is found without a device, so a [`Launch`] can then run on several.

mod cuda;
mod fill;
mod images;
mod packing;
mod resident;
mod settings;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{self, Array, Loaded, ReadOptions, Scalar};
use crate::shader::lift::Lifted;
use crate::shader::{
    Binding, BoundsPolicy, Interface, Options, Shader, SlotKind, Source, Twin, quoted_list,
};
pub(crate) use fill::{Filling, Request};
pub(crate) use images::Images;
use images::TextureSettings;
use packing::{Form, Packing};
pub(crate) use resident::Placement;
use settings::Uniform;

/// No device takes a uniform this large, so nothing is lost by refusing one before it is allocated.
const MAX_UNIFORM_BYTES: u32 = 16 << 20;

/// A kernel, and all that decides how it is built.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct KernelSpec {
    /// The file's name, for messages.
    pub name: String,
    pub source: String,
    pub entry: Option<String>,
    /// The values of overrides and uniforms: `("params.origin", "1,2,3")`.
    pub settings: Vec<(String, String)>,
    pub ignore_out_of_bounds: bool,
    pub strict_float: bool,
    /// Native code. Whoever fills this in must have the user's leave to run it.
    pub twin: Option<Twin>,
    /// A CUDA kernel's threads to a block, and its bytes of dynamic shared memory.
    pub block: Option<[u32; 3]>,
    pub shared: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Extent {
    Threads([u32; 3]),
    Workgroups([u32; 3]),
}

impl Extent {
    fn threads(self, workgroup_size: [u32; 3]) -> [usize; 3] {
        let (counts, sizes) = match self {
            Self::Threads(threads) => (threads, [1; 3]),
            Self::Workgroups(workgroups) => (workgroups, workgroup_size),
        };
        [0, 1, 2].map(|at| (counts[at] as usize).saturating_mul(sizes[at] as usize))
    }

    /// The threads as the shape of an array: z, y, x, without leading axes of one.
    fn shape(self, workgroup_size: [u32; 3]) -> Vec<usize> {
        let [x, y, z] = self.threads(workgroup_size);
        let outer = [z, y].into_iter().skip_while(|&axis| axis == 1);
        outer.chain([x]).collect()
    }
}

/// The value of an override, from the text of a setting.
pub(crate) fn parse_override(name: &str, text: &str) -> Result<f64> {
    Ok(match settings::parse_number(name, text)? {
        Scalar::Integer(value) => value as f64,
        Scalar::Real(value) | Scalar::Complex(value, _) => value,
    })
}

/// A kernel that is known to compile.
#[derive(Clone, Debug)]
pub(crate) struct PreparedKernel {
    source: Arc<Source>,
    options: Options,
    interface: Arc<Interface>,
    /// For each binding, whether the kernel reads it as data.
    reads: Arc<[bool]>,
    /// The settings of uniforms.
    settings: Vec<(String, String)>,
    textures: TextureSettings,
    /// Set for a CUDA kernel.
    lifted: Option<Arc<Lifted>>,
}

impl PreparedKernel {
    pub fn new(spec: &KernelSpec) -> Result<Self> {
        refuse_repeats("is set", spec.settings.iter().map(|it| &it.0))?;
        spec.check_block()?;
        let source = Arc::new(Source {
            name: spec.name.clone(),
            text: spec.source.clone(),
        });
        let is_on = |name: &str| {
            (spec.settings.iter())
                .any(|it| it.0 == name && parse_override(name, &it.1).is_ok_and(|it| it != 0.0))
        };
        let names = Shader::settable_names(&source, is_on)?;
        let has_ids = !crate::shader::lift::is_ptx(&spec.source);
        let is_override = |(name, _): &(String, String)| {
            names.contains(name) || has_ids && name.parse::<u16>().is_ok()
        };
        let (overrides, settings): (Vec<_>, _) =
            spec.settings.iter().cloned().partition(is_override);
        let overrides = (overrides.into_iter())
            .map(|(name, text)| parse_override(&name, &text).map(|value| (name, value.to_bits())));
        let options = Options {
            entry: spec.entry.clone(),
            overrides: overrides.collect::<Result<_>>()?,
            bounds: match spec.ignore_out_of_bounds {
                true => BoundsPolicy::Ignore,
                false => BoundsPolicy::Report,
            },
            strict_float: spec.strict_float,
            twin: spec.twin.clone(),
            workgroup_size: spec.block,
            dynamic_shared_bytes: spec.shared.unwrap_or(0),
            ..Options::default()
        };
        let shader = Shader::parse(source.clone(), options.clone())?;
        let mut kernel = Self {
            reads: shader.reads().into(),
            interface: shader.interface,
            lifted: shader.lifted,
            source,
            options,
            settings,
            textures: TextureSettings::default(),
        };
        let named =
            (kernel.settings.iter()).map(|(name, text)| (kernel.name_of(name), text.clone()));
        kernel.settings = named.collect();
        kernel.take_texture_settings()?;
        Ok(kernel)
    }

    /// The names of the buffers that the kernel may write.
    pub fn writable(&self) -> Vec<String> {
        let bindings = self.interface.bindings.iter();
        let writable = bindings.filter(|binding| binding.kind == WRITABLE);
        writable.map(|binding| binding.name.clone()).collect()
    }

    /// Reads the file for the binding `name`. A table or raw bytes are taken to be of its type.
    #[cfg(feature = "cli")]
    pub fn read_input(&self, name: &str, path: &Path, options: ReadOptions) -> Result<Loaded> {
        if let Some(level) = self.level(name) {
            let default_dtype = Some(level.usual_format().elements().0);
            let mut loaded = io::read_array(
                path,
                &ReadOptions {
                    default_dtype,
                    ..options
                },
            )?;
            loaded.array = level.conform(loaded.array, io::names_picture(path))?;
            return Ok(loaded);
        }
        let binding = self.find(name)?;
        let is_table = io::names_table(path);
        // Raw bytes have one type, which a struct of several does not tell.
        let typed = binding.filter(|it| is_table || it.scalar.is_some());
        let options = ReadOptions {
            default_dtype: typed.map(|it| Packing::new(it).dtype()),
            ..options
        };
        let mut loaded = io::read_array(path, &options)?;
        if let Some(mixed) = binding.filter(|it| is_table && it.scalar.is_none()) {
            Packing::new(mixed).round_decimals(&mut loaded.array)?;
        }
        Ok(loaded)
    }

    /// Fills every binding. `outputs` are read back after the launch, and `shapes` size what no input does.
    pub fn bind(
        &self,
        extent: Extent,
        mut inputs: Vec<(String, Array)>,
        outputs: &[String],
        shapes: &[(String, Vec<usize>)],
    ) -> Result<Launch> {
        self.start_variables(&mut inputs, outputs)?;
        self.typed_by(&inputs)
            .bind_typed(extent, inputs, outputs, shapes)
    }

    fn bind_typed(
        &self,
        extent: Extent,
        mut inputs: Vec<(String, Array)>,
        outputs: &[String],
        shapes: &[(String, Vec<usize>)],
    ) -> Result<Launch> {
        refuse_repeats("has an input", inputs.iter().map(|it| &it.0))?;
        refuse_repeats("is an output", outputs)?;
        refuse_repeats("has a shape", shapes.iter().map(|it| &it.0))?;
        for name in (inputs.iter().map(|it| &it.0)).chain(shapes.iter().map(|it| &it.0)) {
            self.find(name)?;
        }
        let outputs = outputs.iter().map(|name| self.output_index(name));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;

        for (name, array) in &mut inputs {
            if let (Some(binding), Some((_, shape))) =
                (self.find(name)?, shapes.iter().find(|it| it.0 == *name))
            {
                let reshaped =
                    std::mem::replace(array, Array::zeros(array.dtype(), &[0])?).reshape(shape);
                *array = reshaped.map_err(|it| Packing::new(binding).mismatch(it.message()))?;
            }
        }

        let mut uniforms = self.uniforms_from_settings()?;
        let mut contents = Vec::new();
        for (index, binding) in self.interface.bindings.iter().enumerate() {
            let (name, packing) = (&binding.name, Packing::new(binding));
            let shape = shapes.iter().find(|it| it.0 == *name).map(|it| &it.1);
            if let Some(level) = self.level(name) {
                let is_its_own = |it: &mut (String, Array)| it.0.split('.').next() == Some(name);
                let mut levels = Vec::from_iter(inputs.extract_if(.., is_its_own));
                if levels.is_empty() {
                    let threads = level.shape_over(extent.threads(self.interface.workgroup_size));
                    let shape = shape.or(outputs.contains(&index).then_some(&threads));
                    let shape = shape.filter(|_| binding.kind == WRITABLE);
                    let shape = shape.ok_or_else(|| self.binding_error(name, "has no value"))?;
                    levels.push((name.clone(), level.zeros(shape)?));
                }
                contents.push(Contents::Texture(levels));
                continue;
            }
            let input = inputs.iter().position(|it| it.0 == *name);
            let input = input.map(|at| inputs.swap_remove(at).1);
            let set = uniforms.iter().position(|it| it.name() == name);
            let set = set.map(|at| uniforms.swap_remove(at));

            contents.push(match (input, set, shape) {
                (Some(_), Some(_), _)
                    if !(self.is_variable(binding) && outputs.contains(&index)) =>
                {
                    return Err(packing.mismatch("it has an input and is set too"));
                }
                (Some(array), ..) => {
                    let (packed, form) = packing.pack(array)?;
                    match binding.kind {
                        SlotKind::Storage { .. } => Contents::Buffer(Some(packed), form),
                        _ => Contents::Uniform(packed.bytes().to_vec()),
                    }
                }
                (None, Some(uniform), _) => Contents::Uniform(uniform.finish()?),
                (None, None, Some(shape))
                    if binding.kind == WRITABLE || self.is_cuda() && is_storage(binding) =>
                {
                    Contents::Buffer(None, packing.form_with(shape)?)
                }
                (None, None, None) if outputs.contains(&index) => {
                    let threads = extent.shape(self.interface.workgroup_size);
                    Contents::Buffer(None, packing.form_over(&threads))
                }
                _ if binding.is_optional() => Contents::Absent,
                _ => return Err(self.binding_error(name, "has no value")),
            });
        }
        let levels = contents.iter().flat_map(Contents::levels);
        Ok(Launch {
            images: self
                .images(levels.map(|(name, it)| (name.as_str(), it.dtype(), it.shape())))?,
            kernel: self.clone(),
            extent,
            contents,
            outputs,
        })
    }

    /// The binding called `name`, or `None` if the entry point does not use it.
    fn find(&self, name: &str) -> Result<Option<&Binding>> {
        let found = self.interface.bindings.iter().find(|it| it.name == name);
        let found = found.or(self.level(name).map(|it| it.binding));
        if found.is_none() && !self.interface.unused.iter().any(|it| it == name) {
            return Err(self.binding_error(name, "is not in the kernel"));
        }
        Ok(found)
    }

    fn output_index(&self, name: &str) -> Result<usize> {
        self.find(name)?;
        let mut bindings = self.interface.bindings.iter();
        let index = bindings.position(|it| it.name == name && it.kind == WRITABLE);
        index
            .ok_or_else(|| self.binding_error(name, "is no output, for the kernel never writes it"))
    }

    /// The uniforms of which the settings fill any part.
    fn uniforms_from_settings(&self) -> Result<Vec<Uniform<'_>>> {
        let mut uniforms = Vec::new();
        for binding in &self.interface.bindings {
            match binding.kind {
                SlotKind::Storage { .. } if !self.is_variable(binding) => {}
                SlotKind::Storage { .. } if binding.fixed_bytes > MAX_UNIFORM_BYTES => {}
                _ if binding.fixed_bytes <= MAX_UNIFORM_BYTES => {
                    uniforms.push(Uniform::new(binding))
                }
                _ => return Err(Packing::new(binding).mismatch("it is too large for a uniform")),
            }
        }
        for (name, text) in &self.settings {
            let path: Vec<_> = name.split('.').collect();
            if let Some(uniform) = uniforms.iter_mut().find(|it| it.name() == path[0]) {
                uniform.set(&path[1..], text)?;
                continue;
            }
            // A member's name is enough where only one uniform has it.
            let mut owners: Vec<_> = uniforms.iter_mut().filter(|it| it.has(&path)).collect();
            match &mut owners[..] {
                [owner] => owner.set(&path, text)?,
                [] if self.interface.unused.iter().any(|it| it == path[0]) => {}
                [] if self.is_cuda() => {
                    let problem =
                        "is no parameter that takes a value, nor a member of one, nor a variable";
                    return Err(self.binding_error(name, problem));
                }
                [] => {
                    return Err(
                        self.binding_error(name, "is no override, uniform or member of one")
                    );
                }
                several => {
                    let names: Vec<_> = several
                        .iter()
                        .map(|it| format!("{}.{name}", it.name()))
                        .collect();
                    let problem = format!("could be any of {}", quoted_list(&names));
                    return Err(self.binding_error(name, &problem));
                }
            }
        }
        uniforms.retain(|uniform| !uniform.is_untouched());
        Ok(uniforms)
    }

    fn binding_error(&self, name: &str, problem: &str) -> Error {
        let message = format!(
            "{}: `{name}` {problem}. The kernel expects {}",
            self.source.name,
            self.interface.declarations()
        );
        Error::new(ErrorKind::InvalidBinding, message).with("binding", name)
    }
}

const WRITABLE: SlotKind = SlotKind::Storage { writable: true };

fn is_storage(binding: &Binding) -> bool {
    matches!(binding.kind, SlotKind::Storage { .. })
}

fn refuse_repeats<'a>(what: &str, names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    match names.into_iter().find(|&name| !seen.insert(name)) {
        Some(name) => Err(Error::invalid_argument(format!("`{name}` {what} twice"))),
        None => Ok(()),
    }
}

#[derive(Debug)]
enum Contents {
    /// The bytes of the array, or else zeros.
    Buffer(Option<Array>, Form),
    Uniform(Vec<u8>),
    /// Each of its mip levels, by name.
    Texture(Vec<(String, Array)>),
    /// For a binding that needs none.
    Absent,
}

impl Contents {
    fn levels(&self) -> &[(String, Array)] {
        match self {
            Self::Texture(levels) => levels,
            _ => &[],
        }
    }
}

/// A kernel with a value for each of its bindings.
#[derive(Debug)]
pub(crate) struct Launch {
    kernel: PreparedKernel,
    extent: Extent,
    /// In the order of the interface's bindings.
    contents: Vec<Contents>,
    images: Images,
    outputs: Vec<usize>,
}

impl Launch {
    /// Launches the kernel on fresh copies of the inputs, and returns the outputs by name.
    pub fn run(&self, gpu: &Device) -> Result<Vec<(String, Array)>> {
        let kernel = self.kernel.build(gpu)?;
        let bindings = &self.kernel.interface.bindings;
        let (mut buffers, mut uniforms) = (BTreeMap::new(), Vec::new());
        for (binding, contents) in bindings.iter().zip(&self.contents) {
            let name = binding.name.as_str();
            match contents {
                Contents::Buffer(Some(array), _) => {
                    buffers.extend([(name, gpu.upload(array.bytes())?)])
                }
                Contents::Buffer(None, form) => {
                    buffers.extend([(name, gpu.alloc::<u8>(Packing::new(binding).bytes(form))?)])
                }
                Contents::Absent => {}
                Contents::Uniform(bytes) => uniforms.push((name.to_owned(), bytes.clone())),
                Contents::Texture(levels) => {
                    for (name, array) in levels {
                        buffers.insert(name, gpu.upload(array.bytes())?);
                    }
                }
            }
        }
        let storage = buffers
            .iter()
            .map(|(&name, it)| (name, it.region().clone()));
        (self.images).launch(gpu, &kernel, self.extent, storage.collect(), &uniforms)?;
        gpu.sync()?;

        let outputs = self.outputs.iter().map(|&index| {
            let binding = &bindings[index];
            let read = |bytes: &mut [u8]| buffers[binding.name.as_str()].read(0, bytes);
            let array = match &self.contents[index] {
                Contents::Buffer(_, form) => Packing::new(binding).unpack(form, read)?,
                texture => {
                    let (_, like) = &texture.levels()[0];
                    let mut array = Array::zeros(like.dtype(), like.shape())?;
                    read(array.bytes_mut())?;
                    array
                }
            };
            Ok((binding.name.clone(), array))
        });
        outputs.collect()
    }
}
