//! What a device's floats can be trusted to do.

use crate::info::Feature;
use crate::shader::Program;
use crate::shader::ir::Type;

/// The instructions for one float type. At the least, they add and multiply as IEEE 754 does where nothing is subnormal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hardware {
    pub keeps_subnormals: bool,
    /// `fma` rounds once.
    pub fuses: bool,
    /// It fuses, and the compiler leaves a chain of `fma` as it is. Sums and products then need no hiding, since
    /// each can be an `fma` with a hidden constant.
    pub keeps_order: bool,
    /// Every NaN that it computes has the bits that strict mode prescribes.
    pub has_canonical_nan: bool,
}

/// What a module may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Target {
    /// Without it, all arithmetic is done with integers.
    pub f32: Option<Hardware>,
    pub f64: Option<Hardware>,
    pub has_f16: bool,
    pub has_atomic_f32: bool,
    /// Every subgroup has 32 lanes, so a lifted kernel's warps need no imitation.
    pub has_warps: bool,
    /// A memory barrier waits for nobody. Metal's, and lavapipe's, wait for the workgroup.
    pub has_fences: bool,
}

impl Target {
    /// For a device of which nothing is known but that it has the features that `program` needs.
    pub fn least(program: &Program) -> Self {
        let needs = |feature| program.interface.features.contains(&feature);
        Self {
            f32: Some(Hardware::default()),
            f64: needs(Feature::F64).then(Hardware::default),
            has_f16: needs(Feature::F16),
            has_atomic_f32: needs(Feature::AtomicF32),
            has_warps: false,
            has_fences: false,
        }
    }

    /// For a kernel whose arithmetic is to be done as written, but that leaves subnormals and NaNs to the device.
    pub(super) fn lenient(self) -> Self {
        let lenient = |it| Hardware {
            keeps_subnormals: true,
            has_canonical_nan: true,
            ..it
        };
        Self {
            f32: self.f32.map(lenient),
            f64: self.f64.map(lenient),
            ..self
        }
    }

    pub(super) fn hardware(&self, ty: Type) -> Option<Hardware> {
        match ty {
            Type::F64 => self.f64,
            _ => self.f32,
        }
    }
}
