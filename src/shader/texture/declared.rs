//! The textures and samplers that a kernel declares, and what may be bound to them.

use naga::common::wgsl::ToWgsl;
use naga::{GlobalVariable, Handle, ImageClass, Module, Scalar, StorageAccess, TypeInner};

use super::{ImageFormat, ImageShape};
use crate::error::{ErrorKind, Result};
use crate::shader::{Binding, Interface, SlotKind, Source, layout, reflect};

/// What a texture's texels are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextureClass {
    /// Of any format that gives this type: `"f32"`, `"u32"` or `"i32"`.
    Sampled(&'static str),
    Depth,
    Storage(ImageFormat),
}

/// The type of a texture variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TextureType {
    /// Two for a cube, whose faces are layers.
    pub dimensions: usize,
    pub is_cube: bool,
    pub is_array: bool,
    pub class: TextureClass,
    pub(super) access: StorageAccess,
}

impl TextureType {
    pub fn is_writable(&self) -> bool {
        self.access != StorageAccess::LOAD
    }

    pub fn has_layers(&self) -> bool {
        self.is_array || self.is_cube
    }

    /// The format that the kernel is built for until an image is bound.
    pub fn default_format(&self) -> ImageFormat {
        match self.class {
            TextureClass::Sampled("u32") => ImageFormat::Rgba32Uint,
            TextureClass::Sampled("i32") => ImageFormat::Rgba32Sint,
            TextureClass::Sampled(_) => ImageFormat::Rgba32Float,
            TextureClass::Depth => ImageFormat::R32Float,
            TextureClass::Storage(format) => format,
        }
    }

    pub fn takes(&self, format: ImageFormat) -> bool {
        match self.class {
            TextureClass::Sampled(scalar) => format.sampled_type() == scalar,
            TextureClass::Depth => matches!(format, ImageFormat::R32Float | ImageFormat::R16Unorm),
            TextureClass::Storage(own) => format == own,
        }
    }

    /// Why an image of this format cannot be bound, as the rest of a sentence that starts with the variable.
    pub fn format_problem(&self, format: ImageFormat) -> Option<String> {
        let needed = match self.class {
            _ if self.takes(format) => return None,
            TextureClass::Sampled("f32") => "a float, unorm or snorm format",
            TextureClass::Sampled("u32") => "a uint format",
            TextureClass::Sampled(_) => "a sint format",
            TextureClass::Depth => "r32float or r16unorm",
            TextureClass::Storage(own) => own.name(),
        };
        Some(format!("takes {needed}, not {format}"))
    }

    /// As [`format_problem`](Self::format_problem), for an image's shape.
    pub fn shape_problem(&self, shape: &ImageShape) -> Option<String> {
        let ImageShape {
            size,
            layers,
            levels,
            ..
        } = *shape;
        let faces = if self.is_cube { 6 } else { 1 };
        let needed = if size[self.dimensions..].iter().any(|&axis| axis > 1) {
            ["a height and depth of 1", "a depth of 1"][self.dimensions - 1]
        } else if !self.is_array && layers != faces {
            ["one layer", "six layers"][usize::from(self.is_cube)]
        } else if self.is_cube && (size[0] != size[1] || !layers.is_multiple_of(faces)) {
            "square layers, six for each cube"
        } else if levels > 1 && matches!(self.class, TextureClass::Storage(_)) {
            "one mip level"
        } else {
            return None;
        };
        Some(format!("takes an image with {needed}, not {shape}"))
    }
}

#[derive(Debug)]
pub(super) struct Texture {
    pub global: Handle<GlobalVariable>,
    pub name: String,
    pub ty: TextureType,
}

/// Each list is in order of group and binding.
#[derive(Debug, Default)]
pub(super) struct Declared {
    pub textures: Vec<Texture>,
    pub samplers: Vec<Handle<GlobalVariable>>,
}

impl Declared {
    pub fn of(source: &Source, module: &Module) -> Result<Self> {
        let mut variables = Vec::from_iter(module.global_variables.iter());
        variables.sort_by_key(|(_, variable)| variable.binding);
        let mut declared = Self::default();
        for (global, variable) in variables {
            let name = variable.name.clone().unwrap_or_default();
            match module.types[variable.ty].inner {
                TypeInner::Sampler { .. } => declared.samplers.push(global),
                TypeInner::Image {
                    dim,
                    arrayed,
                    class,
                } => {
                    let ty = texture_type(dim, arrayed, class).map_err(|what| {
                        let span = module.global_variables.get_span(global);
                        let message = format!("isogpu does not support {what}");
                        source.error(ErrorKind::Unsupported, span, &message)
                    })?;
                    declared.textures.push(Texture { global, name, ty });
                }
                _ => {}
            }
        }
        Ok(declared)
    }

    /// Has the `interface` of the module without textures speak of them as `original` did.
    pub fn restore(&self, interface: &mut Interface, original: &Module) {
        let layouts = layout::of_types(original);
        for binding in &mut interface.bindings {
            if let Some(texture) = self.textures.iter().find(|it| it.name == binding.name) {
                let ty = original.global_variables[texture.global].ty;
                binding.type_name = layouts[ty.index()].name().to_owned();
                (binding.texture, binding.scalar) = (Some(texture.ty), None);
            }
        }
        if self.samplers.is_empty() {
            return;
        }
        let samplers = self.samplers.iter().map(|&global| Binding {
            is_sampler: true,
            ..reflect::binding(
                &original.global_variables[global],
                SlotKind::Uniform,
                &layouts,
            )
        });
        let mut all = Vec::from_iter(samplers.chain(interface.bindings.iter().cloned()));
        all.sort_by_key(|it| (it.place.is_none(), it.place));
        (interface.unused).retain(|name| all.iter().all(|it| it.name != *name));
        interface.with_samplers = all;
    }
}

/// Fails with the name of what is not supported.
fn texture_type(
    dim: naga::ImageDimension,
    is_array: bool,
    class: ImageClass,
) -> Result<TextureType, String> {
    let (class, access) = match class {
        _ if class.is_multisampled() => return Err("multisampled textures".to_owned()),
        ImageClass::External => return Err("`texture_external`; use `texture_2d<f32>`".to_owned()),
        ImageClass::Sampled { kind, .. } => {
            let scalar = layout::dtype_of(Scalar { kind, width: 4 }).name();
            (TextureClass::Sampled(scalar), StorageAccess::LOAD)
        }
        ImageClass::Depth { .. } => (TextureClass::Depth, StorageAccess::LOAD),
        ImageClass::Storage { format, access } => {
            let name = format.to_wgsl();
            let format = name.parse().map_err(|_| format!("the format `{name}`"))?;
            (TextureClass::Storage(format), access)
        }
    };
    Ok(TextureType {
        dimensions: match dim {
            naga::ImageDimension::D1 => 1,
            naga::ImageDimension::D2 | naga::ImageDimension::Cube => 2,
            naga::ImageDimension::D3 => 3,
        },
        is_cube: dim == naga::ImageDimension::Cube,
        is_array,
        class,
        access,
    })
}
