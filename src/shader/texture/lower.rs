//! The pass itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use naga::compact::{KeepUnused, compact};
use naga::{AddressSpace, Expression, Function, GlobalVariable, Handle, Module, Scalar, Span};

use super::declared::{Declared, Texture};
use super::library::Library;
use super::link::Linker;
use super::uses::{Finder, Operation, Use};
use super::{
    AddressMode, EXTENTS, FIRST_FAULT, Lowered, SamplerModes, Specialization, TextureSite,
};
use crate::error::{Error, Result};
use crate::shader::passes::walk::renumber_calls;
use crate::shader::{Axis, BoundsPolicy, Shader, limits, parse, reflect};

/// Without a `specialization`, images have the default format and one level, and samplers take the nearest texel.
pub(super) fn shader(
    original: &Arc<Shader>,
    specialization: Option<&Specialization>,
) -> Result<Shader> {
    let declared = Declared::of(&original.source, &original.module)?;
    let default = Specialization {
        textures: Vec::from_iter(
            declared
                .textures
                .iter()
                .map(|it| (it.ty.default_format(), 1)),
        ),
        samplers: vec![SamplerModes::default(); declared.samplers.len()],
    };
    let specialization = specialization.unwrap_or(&default);
    let mut pass = Pass::new(original, &declared, specialization);
    pass.run()?;
    let Pass {
        mut module, sites, ..
    } = pass;
    compact(&mut module, KeepUnused::No);
    limits::check_entry_point(&original.source, &module)?;
    let info = parse::validate(&module).map_err(|error| {
        let cause = original.source.validation_error(&error);
        Error::internal(format!("the texture pass broke the kernel: {cause}"))
    })?;

    let unused = original.interface.unused.clone();
    let (mut interface, slots) = reflect::interface(&module, &info, unused, &original.options);
    declared.restore(&mut interface, &original.module);
    Ok(Shader {
        interface: Arc::new(interface),
        module,
        info,
        slots,
        textures: Some(Lowered {
            original: Arc::clone(original),
            specialization: specialization.clone(),
            sites,
        }),
        ..Shader::clone(original)
    })
}

/// A texture's variable, a sampler's, and whether the sampler is to clamp: what one [`Library`] serves.
type Pairing = (Handle<GlobalVariable>, Option<Handle<GlobalVariable>>, bool);

struct Pass<'a> {
    original: &'a Shader,
    declared: &'a Declared,
    specialization: &'a Specialization,
    module: Module,
    sites: Vec<TextureSite>,
    extents: Handle<GlobalVariable>,
    first_fault: Handle<GlobalVariable>,
}

impl<'a> Pass<'a> {
    fn new(
        original: &'a Shader,
        declared: &'a Declared,
        specialization: &'a Specialization,
    ) -> Self {
        let mut module = original.module.clone();
        module.functions.clear();
        let inner = Scalar::U32.to_inner_scalar();
        let ty = (module.types).insert(naga::Type { name: None, inner }, Span::UNDEFINED);
        let private = |name: &str| GlobalVariable {
            name: Some(name.to_owned()),
            space: AddressSpace::Private,
            binding: None,
            ty,
            init: None,
            memory_decorations: naga::MemoryDecorations::empty(),
        };
        // Nothing will read a sampler, but `_ = sampler;` still names it.
        for &global in &declared.samplers {
            module.global_variables[global] = private("isogpu_sampler");
        }
        let [extents, first_fault] = [EXTENTS, FIRST_FAULT]
            .map(|name| (module.global_variables).append(private(name), Span::UNDEFINED));
        Self {
            original,
            declared,
            specialization,
            module,
            sites: Vec::new(),
            extents,
            first_fault,
        }
    }

    /// A function must come after those that it calls, so the libraries are linked before the kernel's own go back.
    fn run(&mut self) -> Result<()> {
        let Shader { module, info, .. } = self.original;
        let infos = module.functions.iter().map(|(handle, _)| &info[handle]);
        let finders = reflect::functions(module).zip(infos.chain([info.get_entry_point(0)]));
        let finders = Vec::from_iter(finders.map(|(function, info)| Finder {
            module,
            function,
            info,
        }));
        let uses = Vec::from_iter(finders.iter().flat_map(Finder::uses));

        // Linking is what makes a texture a buffer, so each has a library, however it is used.
        let textures = self.declared.textures.iter();
        let mut pairings =
            BTreeMap::from_iter(textures.map(|it| ((it.global, None, false), vec![])));
        for (number, used) in uses.iter().enumerate() {
            let pairing = (used.texture, used.sampler, used.clamps_to_edge);
            pairings.entry(pairing).or_default().push((number, used));
        }
        let mut callees = BTreeMap::new();
        for (pairing, uses) in pairings {
            let functions = self.link(pairing, uses.iter().map(|it| it.1))?;
            callees.extend(uses.iter().map(|it| it.0).zip(functions));
        }

        let mut callees = callees.into_values();
        let mut moved: Vec<Handle<Function>> = Vec::new();
        let mut handles = module.functions.iter().map(|(handle, _)| handle);
        for finder in finders {
            let mut function = finder.function.clone();
            renumber_calls(&mut function, &moved);
            finder.replace_uses(&mut function, |_| callees.next());
            match handles.next().map(|it| module.functions.get_span(it)) {
                Some(span) => moved.push(self.module.functions.append(function, span)),
                None => self.module.entry_points[0].function = self.naming_textures(function),
            }
        }
        Ok(())
    }

    /// Keeps a texture among the bindings even if only its size is asked for.
    fn naming_textures(&self, mut function: Function) -> Function {
        for texture in &self.declared.textures {
            let variable = Expression::GlobalVariable(texture.global);
            let value = function.expressions.append(variable, Span::UNDEFINED);
            (function.named_expressions).insert(value, "isogpu_texture".to_owned());
        }
        function
    }

    /// Adds the library for `pairing` to the module, and returns its function for each of `uses`.
    fn link<'b>(
        &mut self,
        pairing: Pairing,
        uses: impl Iterator<Item = &'b Use> + Clone,
    ) -> Result<Vec<Handle<Function>>> {
        let (texture, library) = self.library(pairing)?;
        let mut text = library.common();
        for (number, used) in uses.clone().enumerate() {
            text += &library.function(&format!("use_{number}"), used, self.sites.len());
            self.add_sites(texture, used);
        }
        let mut parsed = naga::front::wgsl::parse_str(&text).map_err(|error| {
            let cause = error.emit_to_string(&text);
            Error::internal(format!("the code for `{}` is wrong: {cause}", texture.name))
        })?;

        let mut linker = Linker::new(&mut self.module, &parsed, |name| match name {
            "extents" => self.extents,
            "first_fault" => self.first_fault,
            _ => texture.global,
        });
        let spans = Vec::from_iter(uses.map(|it| it.span));
        let mut functions = BTreeMap::new();
        for (_, function, _) in parsed.functions.drain() {
            let number = function
                .name
                .as_ref()
                .and_then(|it| it.strip_prefix("use_"));
            let number: Option<usize> = number.and_then(|it| it.parse().ok());
            let span = number.map_or(Span::UNDEFINED, |number| spans[number]);
            let handle = linker.add(&mut self.module, function, span);
            functions.extend(number.map(|number| (number, handle)));
        }
        Ok(functions.into_values().collect())
    }

    fn library(&self, (global, sampler, clamps): Pairing) -> Result<(&'a Texture, Library)> {
        let Specialization { textures, samplers } = self.specialization;
        let position = self
            .declared
            .textures
            .iter()
            .position(|it| it.global == global);
        let position = position.ok_or_else(|| Error::internal("a texture is not declared"))?;
        let rows_before = |end: usize| textures[..end].iter().map(|it| it.1).sum::<u32>();
        let mut declared_samplers = self.declared.samplers.iter();
        let sampler = declared_samplers
            .position(|&it| Some(it) == sampler)
            .map(|at| {
                let mut modes = samplers[at];
                if clamps {
                    modes.address = [AddressMode::ClampToEdge; 3];
                }
                (modes, rows_before(textures.len()) + at as u32)
            });
        let (texture, (format, levels)) = (&self.declared.textures[position], textures[position]);
        let library = Library {
            ty: texture.ty,
            format,
            levels,
            first_row: rows_before(position),
            rows: rows_before(textures.len()) + samplers.len() as u32,
            sampler,
            bounds: self.original.options.bounds,
        };
        Ok((texture, library))
    }

    /// The four sites that `wgsl/locate.wgsl` expects, if the use can be out of bounds.
    fn add_sites(&mut self, texture: &Texture, used: &Use) {
        let is_checked = match used.operation {
            Operation::Load | Operation::Store | Operation::Atomic(_) => true,
            Operation::Dimensions => used.takes("level"),
            _ => false,
        };
        if !is_checked || self.original.options.bounds != BoundsPolicy::Report {
            return;
        }
        let third = match texture.ty.is_array {
            true => (Axis::Layer, "layer"),
            false => (Axis::Z, "at"),
        };
        let axes = [
            (Axis::X, "at"),
            (Axis::Y, "at"),
            third,
            (Axis::Level, "level"),
        ];
        self.sites.extend(axes.map(|(axis, argument)| TextureSite {
            span: used.span,
            texture: texture.name.clone(),
            axis,
            is_signed: used.argument(argument).is_some_and(|it| it.is_signed),
        }));
    }
}
