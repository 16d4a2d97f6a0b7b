//! Binds images and samplers to a launch, and finds the form of the kernel that is compiled for them.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::bindings::Given;
use super::call::Call;
use super::image::{Image, ImageViewMut};
use super::kernel::Inner;
use crate::error::Result;
use crate::shader::{Binding, ImageFormat, ImageShape, Sampler, Specialization};

/// The forms of one kernel that launches have needed.
pub(super) type Specializations = Mutex<FxHashMap<Specialization, Arc<Inner>>>;

/// What a launch has been given for the kernel's textures and samplers, by name.
#[derive(Default)]
pub(super) struct TextureArguments<'a> {
    images: Vec<(&'a str, ImageShape)>,
    samplers: Vec<(&'a str, Sampler)>,
}

impl<'a> Call<'a> {
    /// Binds an image to the texture called `name`, which the kernel only reads.
    ///
    /// The first launch with each format and number of mip levels compiles the kernel for them.
    pub fn bind_image(self, name: &str, image: &'a Image) -> Self {
        self.give_image(name, image, image.format(), false)
    }

    /// Binds a `&mut Image` of one mip level, or one [level](Image::level_mut) of any, to the `write` or `read_write` storage texture called `name`.
    pub fn bind_image_mut(self, name: &str, image: impl Into<ImageViewMut<'a>>) -> Self {
        let image = image.into();
        self.give_image(name, &image, image.format(), true)
    }

    /// Sets the `sampler` or `sampler_comparison` called `name`.
    ///
    /// The first launch with each choice of filters and address modes compiles the kernel for them.
    pub fn sampler(mut self, name: &str, sampler: Sampler) -> Self {
        let interface = &self.kernel.shader.interface;
        let problem = match interface.samplers().find(|it| it.name == name) {
            None if interface.unused.iter().any(|it| it == name) => None,
            None => Some("is not one of its samplers".to_owned()),
            Some(_) if self.textures.samplers.iter().any(|it| it.0 == name) => {
                Some("is bound twice".to_owned())
            }
            Some(declared) => {
                self.textures.samplers.push((&declared.name, sampler));
                sampler.problem(declared)
            }
        };
        self.refusing(name, problem)
    }

    /// For an image that came from an array, whose channels are in the order RGBA even where the kernel declares BGRA.
    pub(crate) fn bind_array_image(self, name: &str, image: &Image) -> Self {
        let declared = self.kernel.shader.interface.binding(name);
        let bgra = declared.and_then(Binding::format).filter(|it| it.is_bgra());
        self.give_image(name, image, bgra.unwrap_or(image.format()), true)
    }

    /// `format` is what the image counts as.
    fn give_image(
        mut self,
        name: &str,
        image: &Image,
        format: ImageFormat,
        may_write: bool,
    ) -> Self {
        let bindings = &self.kernel.shader.interface.bindings;
        let problem = bindings
            .iter()
            .find(|it| it.name == name)
            .and_then(|binding| {
                self.textures.images.push((&binding.name, *image.shape()));
                match binding.texture {
                    None => Some("is no texture, and takes no image".to_owned()),
                    Some(it) if it.is_writable() && !may_write => {
                        Some("is written, so it needs `bind_image_mut`".to_owned())
                    }
                    Some(it) => (it.format_problem(format)).or(it.shape_problem(image.shape())),
                }
            });
        let region = image.region().clone();
        (self.refusing(name, problem)).give(name, Given::Storage { region, may_write }, None)
    }

    fn refusing(mut self, name: &str, problem: Option<String>) -> Self {
        self.mistake = (self.mistake).or(problem.map(|it| self.kernel.refuse(name, it)));
        self
    }
}

impl TextureArguments<'_> {
    /// The form of `kernel` for these arguments, unless that is `kernel` itself, and its [`Role::Extents`](crate::shader::Role).
    pub fn specialize(&self, kernel: &Inner) -> Result<(Option<Arc<Inner>>, Vec<u8>)> {
        let interface = &kernel.shader.interface;
        let (mut key, mut extents) = (Specialization::default(), Vec::new());
        for binding in interface.bindings.iter().filter(|it| it.texture.is_some()) {
            let given = self.images.iter().find(|it| it.0 == binding.name);
            let missing = || kernel.refuse(&binding.name, "needs an image, through `bind_image`");
            let (_, shape) = given.ok_or_else(missing)?;
            key.textures.push((shape.format, shape.levels));
            extents.extend(shape.extents());
        }
        for declared in interface.samplers() {
            let given = self.samplers.iter().find(|it| it.0 == declared.name);
            let missing = || kernel.refuse(&declared.name, "needs a value, through `sampler`");
            let (_, sampler) = given.ok_or_else(missing)?;
            let [min, max] = sampler.lod.map(f32::to_bits);
            key.samplers.push(sampler.modes);
            extents.push([min, max, 0, 0]);
        }
        let extents = bytemuck::cast_slice(&extents).to_vec();
        if kernel.shader.is_specialized_for(&key) {
            return Ok((None, extents));
        }

        let known = kernel.specializations.lock().get(&key).cloned();
        let specialized = match known {
            Some(specialized) => specialized,
            None => {
                let new = Arc::new(kernel.with_shader(kernel.shader.specialize(&key)?));
                Arc::clone(kernel.specializations.lock().entry(key).or_insert(new))
            }
        };
        Ok((Some(specialized), extents))
    }
}
