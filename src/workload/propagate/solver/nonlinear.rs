//! The nonlinear term, for any number of points, from the library's transforms.

use super::coupling::Coupling;
use super::kernels::{Float, Kernels, source};
use crate::{Buffer, Complex, Device, Kernel, Result};

/// The rows of V that one thread of `couple` computes.
const BLOCK: usize = 8;

/// Turns spectra into the spectra of their polarisations, Δz·(n₂ω₀/c)·Σ A_l·(response ∗ V_pl).
pub(super) struct Nonlinearity<T> {
    gpu: Device,
    modes: usize,
    points: usize,
    rows: usize,
    /// V can be larger than a binding, so it is made and used this many rows at a time.
    slab_rows: usize,
    most_planes: usize,
    couple: Kernel,
    polarise: Kernel,
    blocks: Buffer<[u32; 4]>,
    pairs: Buffer<[u32; 2]>,
    weights: Buffer<T>,
    row_of: Buffer<u32>,
    response: Option<Buffer<Complex<T>>>,
    field: Buffer<Complex<T>>,
    potential: Buffer<Complex<T>>,
}

impl<T: Float> Nonlinearity<T> {
    /// Takes `planes` at once, or as many of them as fit.
    pub fn new(kernels: &Kernels<T>, coupling: &Coupling, planes: usize) -> Result<Self> {
        let Kernels { gpu, model, .. } = *kernels;
        let (modes, points, rows) = (model.modes(), model.points(), coupling.rows.len());
        let fitting_rows = kernels.scratch_len() / points;
        let slab_rows = (fitting_rows / BLOCK).max(1) * BLOCK;
        let fitting_planes = (fitting_rows / rows.max(modes)).max(1);
        let most_planes = planes.div_ceil(planes.div_ceil(fitting_planes));

        let (mut blocks, mut pairs, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for block in coupling.rows.chunks(BLOCK) {
            let (start, mut real_terms) = (pairs.len() as u32, 0);
            for (at, term) in coupling.terms.iter().enumerate() {
                if block.iter().any(|row| row[at] != 0.0) {
                    pairs.push(term.modes.map(|mode| (mode * points) as u32));
                    weights.extend((0..BLOCK).map(|row| block.get(row).map_or(0.0, |row| row[at])));
                    real_terms += u32::from(!term.is_imaginary);
                }
            }
            blocks.push([start, start + real_terms, pairs.len() as u32, 0]);
        }
        // `convolve` transforms forward first, and a spectrum here is an inverse transform.
        let response = model.response()?.map(|mut response| {
            response[1..].reverse();
            kernels.upload_complex(&response)
        });
        Ok(Self {
            gpu: gpu.clone(),
            modes,
            points,
            rows,
            slab_rows,
            most_planes,
            couple: kernels.build(&source!("couple.wgsl"), "couple", &[])?,
            polarise: kernels.build(&source!("polarise.wgsl"), "polarise", &[])?,
            blocks: gpu.upload(&blocks)?,
            pairs: gpu.upload(&pairs)?,
            weights: kernels.upload_real(weights.len(), weights)?,
            row_of: gpu.upload(&coupling.row_of)?,
            response: response.transpose()?,
            field: gpu.alloc(most_planes * modes * points)?,
            potential: gpu.alloc(most_planes * slab_rows.min(rows) * points)?,
        })
    }

    /// The planes that [`evaluate`](Self::evaluate) takes at once.
    pub fn most_planes(&self) -> usize {
        self.most_planes
    }

    /// Works in place, on whole planes.
    pub fn evaluate(&mut self, spectra: &mut Buffer<Complex<T>>) -> Result<()> {
        if self.rows == 0 {
            return spectra.fill(Complex::default());
        }
        let (modes, points) = (self.modes, self.points);
        let planes = spectra.len() / (modes * points);
        let plan = |rows: usize| self.gpu.fft::<T>(&[points]).batch(planes * rows).plan();
        let fft = plan(modes)?;
        let mut field = self.field.view_mut(..spectra.len())?;
        fft.forward_into(spectra, &mut field)?;
        for first_row in (0..self.rows).step_by(self.slab_rows) {
            let rows = self.slab_rows.min(self.rows - first_row);
            let slab = [first_row as u32, rows as u32];
            let mut potential = self.potential.view_mut(..planes * rows * points)?;
            (self.couple.call())
                .bind("field", &field)
                .bind("blocks", &self.blocks)
                .bind("pairs", &self.pairs)
                .bind("weights", &self.weights)
                .bind_mut("potential", &mut potential)
                .uniform("slab", slab)
                .threads([points, rows.div_ceil(BLOCK), planes])
                .launch()?;
            if let Some(response) = &self.response {
                plan(rows)?.convolve(&mut potential, response)?;
            }
            (self.polarise.call())
                .bind("field", &field)
                .bind("potential", &potential)
                .bind("row_of", &self.row_of)
                .bind_mut("polarisation", spectra)
                .uniform("slab", slab)
                .threads([points, modes, planes])
                .launch()?;
        }
        fft.inverse(spectra)
    }
}
