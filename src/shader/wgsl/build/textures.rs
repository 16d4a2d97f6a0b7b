//! The built-in functions on textures.

use naga::{
    Expression, ImageClass, ImageDimension, ImageQuery, SampleLevel, Scalar, Span, Statement,
    StorageAccess, TypeInner, VectorSize,
};

use super::expressions::COMPONENTS;
use super::synchronisation::atomic_function;
use super::{Builder, Code, Stage, Value};
use crate::shader::wgsl::refusal::{Checked, invalid, refuse};
use crate::shader::wgsl::syntax::tree;
use crate::shader::wgsl::types::{Shape, Type};

#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    "Dimensions", "Gather", "GatherCompare", "Load", "NumLayers", "NumLevels", "NumSamples", "Sample",
    "SampleBaseClampToEdge", "SampleBias", "SampleCompare", "SampleCompareLevel", "SampleGrad", "SampleLevel",
    "Store", "AtomicAdd", "AtomicAnd", "AtomicMax", "AtomicMin", "AtomicOr", "AtomicXor",
];

pub(super) fn is_texture_function(name: &str) -> bool {
    name.strip_prefix("texture")
        .is_some_and(|it| FUNCTIONS.contains(&it))
}

/// A call whose arguments are being taken, one by one.
struct Call<'a, 'b> {
    name: &'a str,
    span: Span,
    arguments: &'a [tree::Expression<'b>],
}

impl<'a, 'b> Call<'a, 'b> {
    fn take(&mut self, what: &str) -> Checked<&'a tree::Expression<'b>> {
        let missing = || invalid(self.span, format!("`{}` also needs {what}", self.name));
        self.arguments.split_off_first().ok_or_else(missing)
    }
}

#[derive(Clone, Copy)]
struct Texture {
    image: Code,
    ty: Type,
    dimension: ImageDimension,
    is_arrayed: bool,
    class: ImageClass,
}

impl Texture {
    fn coordinates(self) -> Shape {
        match self.dimension {
            ImageDimension::D1 => Shape::Scalar,
            ImageDimension::D2 => Shape::Vector(VectorSize::Bi),
            _ => Shape::Vector(VectorSize::Tri),
        }
    }

    fn scalar(self) -> Scalar {
        match self.class {
            ImageClass::Sampled { kind, .. } => Scalar { kind, width: 4 },
            ImageClass::Storage { format, .. } => format.into(),
            _ => Scalar::F32,
        }
    }

    fn is_depth(self) -> bool {
        matches!(self.class, ImageClass::Depth { .. })
    }

    fn texel(self) -> Shape {
        if self.is_depth() { Shape::Scalar } else { FOUR }
    }

    fn allows(self, function: &str) -> bool {
        let can = |wanted| matches!(self.class, ImageClass::Storage { access, .. } if access.contains(wanted));
        let is_storage = can(StorageAccess::empty());
        let is_flat = matches!(self.dimension, ImageDimension::D2 | ImageDimension::Cube);
        let is_filtered = self.class.is_mipmapped() && self.scalar() == Scalar::F32;
        match function {
            "Dimensions" => true,
            "NumLayers" => self.is_arrayed,
            "NumLevels" => self.class.is_mipmapped(),
            "NumSamples" => self.class.is_multisampled(),
            "Load" => {
                self.dimension != ImageDimension::Cube && (!is_storage || can(StorageAccess::LOAD))
            }
            "Store" => can(StorageAccess::STORE),
            "Gather" => self.class.is_mipmapped() && is_flat,
            "SampleBaseClampToEdge" => {
                let is_plain = self.dimension == ImageDimension::D2 && !self.is_arrayed;
                is_plain && (is_filtered && !self.is_depth() || self.class == ImageClass::External)
            }
            _ if function.contains("Compare") => is_filtered && self.is_depth(),
            _ if function.starts_with("Atomic") => {
                use naga::StorageFormat::{R32Sint, R32Uint, R64Uint};
                can(StorageAccess::ATOMIC)
                    && matches!(
                        self.class,
                        ImageClass::Storage {
                            format: R32Uint | R32Sint | R64Uint,
                            ..
                        }
                    )
            }
            _ => is_filtered,
        }
    }
}

const FOUR: Shape = Shape::Vector(VectorSize::Quad);

impl Builder<'_> {
    pub(super) fn texture_function(
        &mut self,
        name: &str,
        arguments: &[tree::Expression],
        span: Span,
    ) -> Checked<Option<Value>> {
        let function = &name["texture".len()..];
        let call = &mut Call {
            name,
            span,
            arguments,
        };
        let first = call.take("a texture")?;
        let (mut value, mut component) = (self.value(first)?, 0);
        if function == "Gather" && self.types.shape(value.ty).is_some() {
            component = self.count(first, 0, Stage::Const, "the component")? as usize;
            if component > 3 {
                return refuse(first.span, "the component must be from 0 to 3");
            }
            value = self.value(call.take("a texture")?)?;
        }
        let texture = match self.types[value.ty] {
            TypeInner::Image {
                dim,
                arrayed,
                class,
            } => Some(Texture {
                image: self.code(&value, span),
                ty: value.ty,
                dimension: dim,
                is_arrayed: arrayed,
                class,
            }),
            _ => None,
        };
        let Some(texture) = texture.filter(|it| it.allows(function)) else {
            return refuse(
                span,
                format!("`{name}` does not apply to `{}`", self.types.name(value.ty)),
            );
        };

        let result = match function {
            "Dimensions" | "NumLayers" | "NumLevels" | "NumSamples" => {
                Some(self.query(call, texture)?)
            }
            _ if function.starts_with("Sample") || function.starts_with("Gather") => {
                Some(self.sample(call, texture, component)?)
            }
            _ => self.access_texel(call, texture)?,
        };
        match call.arguments.first() {
            Some(extra) => {
                let ty = self.types.name(texture.ty);
                refuse(
                    extra.span,
                    format!("`{name}` takes fewer arguments for `{ty}`"),
                )
            }
            None => Ok(result),
        }
    }

    fn take_as(
        &mut self,
        call: &mut Call,
        what: &str,
        shape: Shape,
        scalar: Scalar,
    ) -> Checked<Code> {
        let (argument, ty) = (call.take(what)?, self.types.shaped(shape, scalar));
        let value = self.value_as(argument, ty)?;
        Ok(self.code(&value, argument.span))
    }

    /// An argument that may be of `i32` or of `u32`.
    fn take_integer(&mut self, call: &mut Call, what: &str, shape: Shape) -> Checked<Code> {
        let argument = call.take(what)?;
        let value = self.value(argument)?;
        let scalar = self.leaf(&value).filter(|&it| it == Scalar::U32);
        let ty = self.types.shaped(shape, scalar.unwrap_or(Scalar::I32));
        let value = self.expect(&value, ty, argument.span)?;
        Ok(self.code(&value, argument.span))
    }

    fn take_index(&mut self, is_taken: bool, call: &mut Call, what: &str) -> Checked<Option<Code>> {
        is_taken
            .then(|| self.take_integer(call, what, Shape::Scalar))
            .transpose()
    }

    fn query(&mut self, call: &mut Call, texture: Texture) -> Checked<Value> {
        let (query, shape) = match call.name {
            "textureNumLayers" => (ImageQuery::NumLayers, Shape::Scalar),
            "textureNumLevels" => (ImageQuery::NumLevels, Shape::Scalar),
            "textureNumSamples" => (ImageQuery::NumSamples, Shape::Scalar),
            _ => {
                let has_level = texture.class.is_mipmapped() && !call.arguments.is_empty();
                let level = self.take_index(has_level, call, "a level")?;
                let shape = match texture.dimension {
                    ImageDimension::Cube => Shape::Vector(VectorSize::Bi),
                    _ => texture.coordinates(),
                };
                (ImageQuery::Size { level }, shape)
            }
        };
        let (image, ty) = (texture.image, self.types.shaped(shape, Scalar::U32));
        Ok(self.compute(ty, Expression::ImageQuery { image, query }, call.span))
    }

    fn access_texel(&mut self, call: &mut Call, texture: Texture) -> Checked<Option<Value>> {
        let (image, scalar) = (texture.image, texture.scalar());
        let coordinate = self.take_integer(call, "coordinates", texture.coordinates())?;
        let array_index = self.take_index(texture.is_arrayed, call, "a layer")?;
        if call.name == "textureLoad" {
            let load = Expression::ImageLoad {
                image,
                coordinate,
                array_index,
                level: self.take_index(texture.class.is_mipmapped(), call, "a level")?,
                sample: self.take_index(texture.class.is_multisampled(), call, "a sample")?,
            };
            let ty = self.types.shaped(texture.texel(), scalar);
            return Ok(Some(self.compute(ty, load, call.span)));
        }
        let statement = match call
            .name
            .strip_prefix("textureAtomic")
            .and_then(atomic_function)
        {
            Some(fun) => Statement::ImageAtomic {
                image,
                coordinate,
                array_index,
                fun,
                value: self.take_as(call, "a value", Shape::Scalar, scalar)?,
            },
            None => Statement::ImageStore {
                image,
                coordinate,
                array_index,
                value: self.take_as(call, "a value", FOUR, scalar)?,
            },
        };
        self.push(statement, call.span);
        Ok(None)
    }

    fn sample(&mut self, call: &mut Call, texture: Texture, component: usize) -> Checked<Value> {
        let (name, span, shape) = (call.name, call.span, texture.coordinates());
        if let "textureSample" | "textureSampleBias" | "textureSampleCompare" = name {
            self.check_fragment_only(name, span)?;
        }
        let comparison = name.contains("Compare");
        let ty = self.types.simple(TypeInner::Sampler { comparison });
        let sampler = self.value_as(call.take("a sampler")?, ty)?;
        let sampler = self.code(&sampler, span);
        let coordinate = self.take_as(call, "coordinates", shape, Scalar::F32)?;
        let array_index = self.take_index(texture.is_arrayed, call, "a layer")?;
        let depth_ref =
            comparison.then(|| self.take_as(call, "a depth", Shape::Scalar, Scalar::F32));
        let depth_ref = depth_ref.transpose()?;
        let level = match name {
            "textureSample" | "textureSampleCompare" => SampleLevel::Auto,
            "textureSampleBias" => {
                SampleLevel::Bias(self.take_as(call, "a bias", Shape::Scalar, Scalar::F32)?)
            }
            "textureSampleGrad" => SampleLevel::Gradient {
                x: self.take_as(call, "a gradient", shape, Scalar::F32)?,
                y: self.take_as(call, "a gradient", shape, Scalar::F32)?,
            },
            "textureSampleLevel" => SampleLevel::Exact(match texture.is_depth() {
                true => self.take_integer(call, "a level", Shape::Scalar)?,
                false => self.take_as(call, "a level", Shape::Scalar, Scalar::F32)?,
            }),
            _ => SampleLevel::Zero,
        };
        let clamp_to_edge = name == "textureSampleBaseClampToEdge";
        let has_offset = !call.arguments.is_empty()
            && !clamp_to_edge
            && texture.dimension != ImageDimension::Cube;
        let offset = has_offset.then(|| self.offset(call, shape)).transpose()?;
        let gather = name.contains("Gather").then_some(COMPONENTS[component]);
        let sample = Expression::ImageSample {
            image: texture.image,
            sampler,
            gather,
            coordinate,
            array_index,
            offset,
            level,
            depth_ref,
            clamp_to_edge,
        };
        let ty = self
            .types
            .shaped(gather.map_or(texture.texel(), |_| FOUR), texture.scalar());
        Ok(self.compute(ty, sample, span))
    }

    fn offset(&mut self, call: &mut Call, shape: Shape) -> Checked<Code> {
        let argument = call.take("an offset")?;
        let value = self.known(argument, Stage::Const, "an offset")?;
        let ty = self.types.shaped(shape, Scalar::I32);
        let value = self.expect(&value, ty, argument.span)?;
        let mut parts = value.constant().into_iter().flat_map(|it| it.parts());
        match parts.all(|it| (-8..8).contains(&it.int())) {
            true => Ok(self.code(&value, argument.span)),
            false => refuse(argument.span, "an offset must be from -8 to 7"),
        }
    }
}
