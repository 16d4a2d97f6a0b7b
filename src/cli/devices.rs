//! `isogpu devices`.

use super::args::DeviceArgs;
use super::console::{BOLD, DIM};
use super::{Console, Status};
use crate::device::{Device, Survey};
use crate::info::{DeviceInfo, ShaderCompiler};
use crate::parity::render::printable;

/// List each device with its limits and features, and say why a backend is missing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  isogpu devices\n  \
        isogpu devices --device cuda:0 --json > jetson.json    # for --like on another machine",
    mut_arg("device", |arg| arg.help("List only this device"))
)]
pub(super) struct Args {
    #[command(flatten)]
    device: DeviceArgs,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let survey = if args.device.device.is_some() {
        Survey {
            devices: vec![args.device.builder()?.open()?.info().clone()],
            missing: Vec::new(),
        }
    } else {
        let profile = args.device.like.profile()?;
        let mut survey = Device::list();
        if let Some(profile) = profile {
            (survey.devices.iter_mut()).for_each(|info| *info = profile.impose(info));
        }
        survey
    };
    console.result(&survey, || {
        let mut blocks: Vec<String> = survey.devices.iter().map(describe).collect();
        let missing = (survey.missing.iter())
            .map(|why| format!("{BOLD}{}{BOLD:#} is missing: {}\n", why.device, why.error));
        blocks.push(missing.collect());
        blocks.join("\n")
    });
    Ok(Status::Success)
}

fn describe(info: &DeviceInfo) -> String {
    let limits = &info.limits;
    let features: Vec<&str> = info.features.iter().map(|feature| feature.name()).collect();
    let by = |[x, y, z]: [u32; 3]| format!("{x} x {y} x {z}");
    let subgroup = match limits.subgroup_size {
        [0, _] => None,
        [least, most] if least == most => Some(format!("{least} threads")),
        [least, most] => Some(format!("{least} to {most} threads")),
    };
    let buffers = format!(
        "{} each, {} in a binding",
        size(limits.buffer_bytes),
        size(limits.binding_bytes)
    );
    let together = limits.buffers.map(|most| format!(", {most} in all"));
    let bindings = format!(
        "{} storage, {} uniform of {}{}",
        limits.storage_buffers,
        limits.uniform_buffers,
        size(limits.uniform_bytes.into()),
        together.unwrap_or_default()
    );
    let compiler = info.compiler.map(|compiler| match compiler {
        ShaderCompiler::Fxc => format!("{compiler} (DXC needs dxcompiler.dll and shader model 6)"),
        ShaderCompiler::Dxc => compiler.to_string(),
    });
    let workgroup = format!(
        "{} threads within {}, {} of memory",
        limits.workgroup_threads,
        by(limits.workgroup_size),
        size(limits.workgroup_bytes.into())
    );
    let rows = [
        ("like", info.like.as_deref().map(printable)),
        ("driver", Some(info.driver.clone())),
        ("compiler", compiler),
        ("memory", limits.memory_bytes.map(size)),
        ("cores", limits.compute_units.map(|units| units.to_string())),
        ("buffers", Some(buffers)),
        ("bindings", Some(bindings)),
        ("workgroup", Some(workgroup)),
        ("grid", Some(by(limits.workgroups) + " workgroups")),
        ("subgroup", subgroup),
        ("features", Some(features.join(" "))),
    ];
    let title = format!("{BOLD}{}{BOLD:#}  {} ({})\n", info.id, info.name, info.kind);
    let lines = (rows.into_iter())
        .filter_map(|(label, value)| Some(format!("  {DIM}{label:<10}{DIM:#} {}\n", value?)));
    std::iter::once(title).chain(lines).collect()
}

/// Bytes in the largest binary unit that fits, to one decimal place.
fn size(bytes: u64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let amount = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    format!("{} {}", amount.trim_end_matches(".0"), UNITS[power])
}
