//! From the name of a type to the type.

use std::num::NonZeroU32;

use naga::common::wgsl::ToWgsl;
use naga::{
    AddressSpace, ArraySize, ImageClass, ImageDimension, Scalar, Span, StorageAccess,
    StorageFormat, TypeInner,
};

use super::{Builder, Item, Stage};
use crate::shader::wgsl::constant;
use crate::shader::wgsl::refusal::{Checked, refuse, unsupported};
use crate::shader::wgsl::syntax::tree::{self, Name, Path, Target, Term};
use crate::shader::wgsl::types::{self, Shape, Type};

#[rustfmt::skip]
const SCALARS: [Scalar; 10] = [
    Scalar::F32, Scalar::U32, Scalar::I32, Scalar::BOOL, Scalar::F16, Scalar::F64, Scalar::U64, Scalar::I64,
    Scalar::U16, Scalar::I16,
];

#[rustfmt::skip]
const FORMATS: &[StorageFormat] = {
    use StorageFormat::*;
    &[
        R8Unorm, R8Snorm, R8Uint, R8Sint, R16Unorm, R16Snorm, R16Uint, R16Sint, R16Float, R32Uint, R32Sint,
        R32Float, R64Uint, Rg8Unorm, Rg8Snorm, Rg8Uint, Rg8Sint, Rg16Unorm, Rg16Snorm, Rg16Uint, Rg16Sint,
        Rg16Float, Rg32Uint, Rg32Sint, Rg32Float, Rg11b10Ufloat, Rgb10a2Uint, Rgb10a2Unorm, Rgba8Unorm,
        Rgba8Snorm, Rgba8Uint, Rgba8Sint, Bgra8Unorm, Rgba16Unorm, Rgba16Snorm, Rgba16Uint, Rgba16Sint,
        Rgba16Float, Rgba32Uint, Rgba32Sint, Rgba32Float,
    ]
};

/// The shape that a name such as `vec3f` or `mat2x4` starts with, and the rest of the name.
pub(super) fn shape(name: &str) -> Option<(Shape, &str)> {
    let size = |digit: u8| types::vector_size(digit.wrapping_sub(b'0').into());
    match *name.as_bytes() {
        [b'v', b'e', b'c', count, ..] => Some((Shape::Vector(size(count)?), &name[4..])),
        [b'm', b'a', b't', columns, b'x', rows, ..] => {
            Some((Shape::Matrix(size(columns)?, size(rows)?), &name[6..]))
        }
        _ => None,
    }
}

/// Refuses by name what only a graphics API could run.
pub(super) fn refuse_unsupported(name: &str, span: Span) -> Checked<()> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    let what = match name {
        "binding_array" => "binding arrays",
        "debugPrintf" => "`debugPrintf`",
        "task_payload" => "mesh shaders",
        "acceleration_structure"
        | "hit_object"
        | "incoming_ray_payload"
        | "ray_payload"
        | "ray_query"
        | "RayDesc"
        | "RayIntersection"
        | "reorderThread"
        | "traceRay" => "ray queries",
        _ if starts(&["rayQuery", "hitObject", "RAY_FLAG_", "RAY_QUERY_"]) => "ray queries",
        _ if starts(&["coop_mat", "coopLoad", "coopStore", "coopMultiply"]) => {
            "cooperative matrices"
        }
        _ => return Ok(()),
    };
    unsupported(span, what)
}

pub(super) fn undeclared<T>(path: &Path) -> Checked<T> {
    refuse_unsupported(path.name, path.span)?;
    refuse(path.span, format!("`{}` is not declared", path.name))
}

fn access_mode(Name { text, span }: Name) -> Checked<StorageAccess> {
    match text {
        "read" => Ok(StorageAccess::LOAD),
        "write" => Ok(StorageAccess::STORE),
        "read_write" => Ok(StorageAccess::LOAD | StorageAccess::STORE),
        "atomic" => Ok(StorageAccess::all()),
        _ => refuse(
            span,
            "expected an access mode: `read`, `write` or `read_write`",
        ),
    }
}

pub(super) fn address_space(space: Name, mode: Option<Name>) -> Checked<AddressSpace> {
    refuse_unsupported(space.text, space.span)?;
    Ok(match (space.text, mode) {
        (
            "storage",
            Some(Name {
                text: "write",
                span,
            }),
        ) => {
            return refuse(span, "storage is `read` or `read_write`");
        }
        ("storage", _) => AddressSpace::Storage {
            access: mode.map_or(Ok(StorageAccess::LOAD), access_mode)?,
        },
        (_, Some(mode)) => return refuse(mode.span, "only `storage` takes an access mode"),
        ("function", _) => AddressSpace::Function,
        ("private", _) => AddressSpace::Private,
        ("workgroup", _) => AddressSpace::WorkGroup,
        ("uniform", _) => AddressSpace::Uniform,
        ("immediate", _) => AddressSpace::Immediate,
        ("push_constant", _) => return refuse(space.span, "`push_constant` is now `immediate`"),
        (other, _) => return refuse(space.span, format!("there is no address space `{other}`")),
    })
}

fn word<'a>(expression: &tree::Expression<'a>) -> Name<'a> {
    Name {
        text: expression.word().unwrap_or("…"),
        span: expression.span,
    }
}

impl Builder<'_> {
    pub(super) fn check_enabled(&self, scalar: Scalar, span: Span) -> Checked<()> {
        match scalar == Scalar::F16 && !self.linked.enables_f16 {
            true => refuse(span, "`f16` needs `enable f16;` at the top of the file"),
            false => Ok(()),
        }
    }

    pub(super) fn ty(&mut self, path: &Path) -> Checked<Type> {
        self.sized_type(path, Stage::Const)
    }

    /// A type that, if it is an array, has a length that is known by `stage`.
    pub(super) fn sized_type(&mut self, path: &Path, stage: Stage) -> Checked<Type> {
        match (path.target, self.item(path)?) {
            (_, Some(Item::Type(ty))) if path.template.is_empty() => Ok(ty),
            (_, Some(Item::Type(_))) => {
                refuse(path.span, format!("`{}` takes no template list", path.name))
            }
            (Target::Global(_), None) if path.name == "array" => self.array_type(path, stage),
            (Target::Global(_), None) => self
                .predeclared_type(path)?
                .map_or_else(|| undeclared(path), Ok),
            _ => refuse(path.span, format!("`{}` is not a type", path.name)),
        }
    }

    pub(super) fn type_argument(&mut self, argument: &tree::Expression) -> Checked<Type> {
        self.sized_argument(argument, Stage::Const)
    }

    fn sized_argument(&mut self, argument: &tree::Expression, stage: Stage) -> Checked<Type> {
        match &argument.kind {
            Term::Path(path) => self.sized_type(path, stage),
            _ => refuse(argument.span, "expected a type"),
        }
    }

    /// The only argument of `path`, which is a scalar that `is_allowed`.
    fn scalar_argument(&mut self, path: &Path, is_allowed: fn(Scalar) -> bool) -> Checked<Scalar> {
        let name = path.name;
        let [argument] = &path.template[..] else {
            return refuse(path.span, format!("`{name}` needs one scalar type in `<>`"));
        };
        let ty = self.type_argument(argument)?;
        match self.types[ty] {
            TypeInner::Scalar(scalar) if is_allowed(scalar) => Ok(scalar),
            _ => refuse(
                argument.span,
                format!("there is no `{name}` of `{}`", self.types.name(ty)),
            ),
        }
    }

    pub(super) fn predeclared_type(&mut self, path: &Path) -> Checked<Option<Type>> {
        let Path {
            name,
            span,
            ref template,
            ..
        } = *path;
        let bare = match (name, shape(name)) {
            ("sampler", _) => Some(TypeInner::Sampler { comparison: false }),
            ("sampler_comparison", _) => Some(TypeInner::Sampler { comparison: true }),
            ("array", _) => return self.array_type(path, Stage::Const).map(Some),
            ("ptr", _) => return self.pointer_type(path).map(Some),
            ("atomic", _) => {
                let is_allowed = |it| {
                    matches!(
                        it,
                        Scalar::I32 | Scalar::U32 | Scalar::I64 | Scalar::U64 | Scalar::F32
                    )
                };
                let scalar = self.scalar_argument(path, is_allowed)?;
                return Ok(Some(self.types.simple(TypeInner::Atomic(scalar))));
            }
            (_, Some((shape, suffix))) => {
                let is_vector = matches!(shape, Shape::Vector(_));
                let scalar = match suffix {
                    "" if is_vector => self.scalar_argument(path, |_| true)?,
                    "" => self.scalar_argument(path, constant::is_float)?,
                    _ if !template.is_empty() => return Ok(None),
                    "f" => Scalar::F32,
                    "h" => Scalar::F16,
                    "i" if is_vector => Scalar::I32,
                    "u" if is_vector => Scalar::U32,
                    _ => return Ok(None),
                };
                self.check_enabled(scalar, span)?;
                return Ok(Some(self.types.shaped(shape, scalar)));
            }
            _ if name.starts_with("texture_") => {
                return Ok(self.texture_type(path)?.map(|it| self.types.simple(it)));
            }
            _ => SCALARS
                .into_iter()
                .find(|&it| constant::name(it) == name)
                .map(TypeInner::Scalar),
        };
        if bare.is_some() && !template.is_empty() {
            return refuse(span, format!("`{name}` takes no template list"));
        }
        if let Some(TypeInner::Scalar(scalar)) = bare {
            self.check_enabled(scalar, span)?;
        }
        Ok(bare.map(|it| self.types.simple(it)))
    }

    fn array_type(&mut self, path: &Path, stage: Stage) -> Checked<Type> {
        let ([element] | [element, _]) = &path.template[..] else {
            return refuse(
                path.span,
                "`array` needs an element type, and may have a length",
            );
        };
        let base = self.type_argument(element)?;
        let facts = self.types.facts(base);
        if !facts.is_plain || facts.is_runtime_sized {
            return refuse(
                element.span,
                format!("an array cannot hold `{}`", self.types.name(base)),
            );
        }
        let what = match stage {
            Stage::Const => "the length of an array outside workgroup memory",
            _ => "an array's length",
        };
        let length = path
            .template
            .get(1)
            .map(|it| self.count(it, 1, stage, what));
        let length = length.transpose()?.and_then(NonZeroU32::new);
        let size = length.map_or(ArraySize::Dynamic, ArraySize::Constant);
        self.types.array(base, size, path.span)
    }

    fn pointer_type(&mut self, path: &Path) -> Checked<Type> {
        let ([space, target] | [space, target, _]) = &path.template[..] else {
            return refuse(path.span, "`ptr` needs an address space and a type");
        };
        let space = word(space);
        let mode = path
            .template
            .get(2)
            .map(word)
            .filter(|_| space.text == "storage");
        let space = address_space(space, mode)?;
        let base = self.sized_argument(target, Stage::Override)?;
        self.check_storable(base, space, target.span)?;
        Ok(self.types.simple(TypeInner::Pointer { base, space }))
    }

    /// Refuses a type that a variable in `space` cannot have.
    pub(super) fn check_storable(&self, ty: Type, space: AddressSpace, span: Span) -> Checked<()> {
        let facts = self.types.facts(ty);
        let is_storage = matches!(space, AddressSpace::Storage { .. });
        let is_shared =
            is_storage || matches!(space, AddressSpace::Uniform | AddressSpace::Immediate);
        let why = match space {
            _ if !facts.is_plain => "it is not data",
            _ if facts.has_bool && is_shared => "a `bool` has no layout there; use `u32`",
            _ if facts.is_runtime_sized && !is_storage => {
                "an array with no length must be in `storage`"
            }
            AddressSpace::Immediate if facts.has_array => {
                "an array must be in `uniform` or `storage`"
            }
            AddressSpace::WorkGroup => return Ok(()),
            _ if facts.has_atomic && !is_storage => "atomics must be in `workgroup` or `storage`",
            _ => return Ok(()),
        };
        let (ty, space) = (self.types.name(ty), types::space_name(space));
        refuse(span, format!("`{ty}` cannot be in `{space}`: {why}"))
    }

    fn texture_type(&mut self, path: &Path) -> Checked<Option<TypeInner>> {
        let mut rest = &path.name["texture_".len()..];
        let mut strip = |prefix: &str| rest.strip_prefix(prefix).inspect(|it| rest = it).is_some();
        let [is_storage, is_depth, multi] = ["storage_", "depth_", "multisampled_"].map(&mut strip);
        let is_plain = !is_depth && !multi;
        let (dim, arrayed) = match rest {
            _ if is_storage && !is_plain => return Ok(None),
            "2d" => (ImageDimension::D2, false),
            _ if multi => return Ok(None),
            "2d_array" => (ImageDimension::D2, true),
            "1d" if is_plain => (ImageDimension::D1, false),
            "3d" if is_plain => (ImageDimension::D3, false),
            "cube" | "cube_array" if !is_storage => (ImageDimension::Cube, rest != "cube"),
            "external" if is_plain && !is_storage => (ImageDimension::D2, false),
            _ => return Ok(None),
        };
        let class = match &path.template[..] {
            [] if is_depth => ImageClass::Depth { multi },
            [] if rest == "external" => ImageClass::External,
            [format, mode] if is_storage => {
                let Name { text, span } = word(format);
                let Some(&format) = FORMATS.iter().find(|it| it.to_wgsl() == text) else {
                    return refuse(span, format!("there is no texel format `{text}`"));
                };
                let access = access_mode(word(mode))?;
                ImageClass::Storage { format, access }
            }
            _ if is_storage => {
                return refuse(
                    path.span,
                    "a storage texture needs a format and an access mode",
                );
            }
            _ if is_depth || rest == "external" => {
                return refuse(path.span, format!("`{}` takes no template list", path.name));
            }
            _ => {
                let kind = self.scalar_argument(path, |it| it.width == 4)?.kind;
                ImageClass::Sampled { kind, multi }
            }
        };
        Ok(Some(TypeInner::Image {
            dim,
            arrayed,
            class,
        }))
    }
}
