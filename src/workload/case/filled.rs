//! The case for a launch that the user has described only in part.

use super::Case;
use super::data::Random;
use super::format::Generator;
use crate::error::Result;
use crate::workload::launch::{Filling, KernelSpec, PreparedKernel, Request};

impl Case {
    /// As [`from_kernel`](Self::from_kernel), with seeded values for all that `request` leaves out. Also returns
    /// what those are.
    pub fn filled(
        name: &str,
        spec: &KernelSpec,
        request: &Request,
        seed: u32,
    ) -> Result<(Self, Vec<String>)> {
        let mut random = Random::new(seed, 0);
        let Filling {
            extent,
            settings,
            arrays,
            told,
        } = PreparedKernel::new(spec)?.fill(request, &mut || random.unit())?;
        let mut spec = spec.clone();
        spec.settings.extend(settings);
        let ranges = Vec::from_iter(
            arrays
                .iter()
                .filter_map(|it| Some((it.name.clone(), it.range?))),
        );
        // A made-up array has its shape already, with any axes that the user's left out.
        let mut shapes = request.shapes.to_vec();
        shapes.retain(|(name, _)| arrays.iter().all(|it| it.name != *name));
        let made_up = arrays.into_iter().map(|it| (it.name, it.array));
        let inputs = request.inputs.iter().cloned().chain(made_up).collect();
        let mut case = Self::from_kernel(name, &spec, extent, inputs, request.outputs, &shapes)?;

        // A generator follows the case's seed, so each repeat has other values.
        let buffers = &mut case.document.buffers;
        for (name, [low, high]) in ranges {
            if let Some(data) = buffers.get_mut(&name) {
                (data.file, data.generate) = (None, Some(Generator::Uniform));
                (data.low, data.high) = (Some(low.into()), Some(high.into()));
            }
        }
        (case.attachments)
            .retain(|file, _| buffers.values().any(|it| it.file.as_ref() == Some(file)));
        Ok((case, told))
    }
}
