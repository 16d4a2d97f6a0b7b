//! Cuts a pass into launches that each stay within one binding.

use super::machine::Machine;
use super::method::Method;
use super::pass::{Action, FftPlace, FftStep, Form, Pass, Port, Scratch, pieces};
use super::tile::Tile;

pub(super) fn fit(machine: &Machine, pass: Pass, method: &Method, steps: &mut Vec<FftStep>) {
    let pass = pass.simplified();
    let limit = machine.binding_points;
    if widest(&pass).is_none_or(|(points, _)| points <= limit) {
        let tile = Tile::new(machine, &pass, method.clone());
        return steps.push(FftStep { pass, tile });
    }
    let one_line = (0..pass.counts.len()).fold(pass.clone(), |line, dim| line.part(dim, 0..1));
    let is_spread = |port: &Port| one_line.span(&port.operand).len() > limit / 2;
    let spectrum = (pass.spectrum()).map(|spectrum| one_line.span(spectrum).len());
    let is_packed = pass.source.operand.place == FftPlace::Scratch(Scratch::PackedLines);
    if pass.len > 1
        && !is_packed
        && (is_spread(&pass.source) || is_spread(&pass.target) || spectrum > Some(limit / 2))
    {
        for part in pass.parts(limit.min(machine.scratch_points) / pass.len) {
            pack(machine, part, method, steps);
        }
    } else {
        cut(machine, &pass, method, steps);
    }
}

/// The largest range that the pass binds, and the index into it.
fn widest(pass: &Pass) -> Option<(usize, &Form)> {
    let ports = [&pass.source, &pass.target];
    let data = ports.map(|port| (pass.port_span(port).len(), &port.operand.address));
    let chirps = ports.into_iter().filter_map(|port| {
        let (_, span) = pass.chirp_span(port)?;
        Some((span.len(), &port.edge.as_ref()?.position))
    });
    let spectrum =
        (pass.spectrum()).map(|spectrum| (pass.spectrum_span(spectrum).len(), &spectrum.address));
    (data.into_iter().chain(chirps).chain(spectrum)).max_by_key(|&(points, _)| points)
}

/// Cuts along the dimension that spreads the pass most.
fn cut(machine: &Machine, pass: &Pass, method: &Method, steps: &mut Vec<FftStep>) {
    let Some((_, form)) = widest(pass) else {
        return;
    };
    let reach = |dim: usize| form.dims[dim] * (pass.counts[dim] - 1);
    let dims = 0..pass.counts.len();
    let dim = dims.clone().max_by_key(|&dim| reach(dim)).unwrap_or(0);
    let others: usize = dims.filter(|&other| other != dim).map(reach).sum();
    let room = (machine.binding_points).saturating_sub(
        1 + usize::from(pass.pairing.is_some()) + others + form.point * (pass.len - 1),
    );
    let count = pass.counts[dim];
    let most = match room {
        0 => count.div_ceil(2),
        _ => (1 + room / form.dims[dim].max(1)).min(count - 1),
    };
    for range in pieces(count, most) {
        fit(machine, pass.part(dim, range), method, steps);
    }
}

/// Copies the lines side by side into scratch, transforms them there, and copies them to their target.
fn pack(machine: &Machine, pass: Pass, method: &Method, steps: &mut Vec<FftStep>) {
    let mut dims = vec![1];
    for count in &pass.counts {
        dims.push(dims[dims.len() - 1] * count);
    }
    let point = dims.pop().unwrap_or(1);
    let packed = |scratch| {
        let (offset, dims) = (0, dims.clone());
        Port::plain(
            FftPlace::Scratch(scratch),
            Form {
                offset,
                point,
                dims,
            },
        )
    };
    let copy = |source: &Port, target: &Port, steps: &mut Vec<FftStep>| {
        let mut copy = Pass {
            len: 1,
            counts: [&pass.counts[..], &[pass.len]].concat(),
            source: source.clone(),
            target: target.clone(),
            twist: None,
            pairing: None,
            action: Action::Forward,
        };
        for form in copy.forms_mut() {
            form.dims.push(std::mem::take(&mut form.point));
        }
        fit(machine, copy, &Method::copy(), steps);
    };

    let lines = packed(Scratch::PackedLines);
    copy(&pass.source, &lines, steps);
    let mut inner = Pass {
        source: lines.clone(),
        target: lines.clone(),
        ..pass.clone()
    };
    if let Action::Convolve(spectrum) = &mut inner.action {
        let spread = Port::plain(spectrum.place, spectrum.address.clone());
        let together = packed(Scratch::PackedSpectrum);
        copy(&spread, &together, steps);
        *spectrum = together.operand;
    }
    fit(machine, inner, method, steps);
    copy(&lines, &pass.target, steps);
}
