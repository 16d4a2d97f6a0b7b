//! `isogpu inspect`.

use std::fmt::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::console::{BOLD, DIM};
use super::run::BuildArgs;
use super::{Console, Status};
use crate::reflect::{Binding, BindingKind, Interface, Layout, Override};
use crate::shader::lift::is_ptx;
use crate::workload::launch::KernelSpec;
use crate::{DType, Result, Translator};

/// Print a WGSL or CUDA kernel's entry points, bindings, layouts and overrides. It needs no device
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  isogpu inspect examples/nbody.wgsl\n  isogpu inspect examples/matmul.wgsl --json",
    mut_arg("entry", |arg| arg.help("Show only this entry point")),
    mut_arg("settings", |arg| arg.help("Set an override")),
    mut_arg("ignore_out_of_bounds", |arg| arg.hide(true)),
    mut_arg("strict_float", |arg| arg.hide(true))
)]
pub(super) struct Args {
    /// The .wgsl, .cu or .ptx file
    kernel: PathBuf,

    #[command(flatten)]
    build: BuildArgs,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let spec = args.build.spec(&args.kernel)?;
    let is_cuda = is_ptx(&spec.source);
    let mut translator = args.build.translator(&args.kernel, &spec.source)?;
    let overrides = translator.overrides()?;
    let is_set = |it: &Override| {
        let mut names = args.build.settings.iter().map(|(name, _)| name);
        names.any(|name| name == it.name() || it.id().is_some_and(|id| *name == id.to_string()))
    };
    for unset in overrides
        .iter()
        .filter(|it| it.is_required() && !is_set(it))
    {
        let name = unset.name();
        console.notice(format_args!(
            "the override `{name}` has no default, so sizes are shown for {name}=1; --set gives it another value"
        ));
        translator = translator.set(name, 1);
    }

    let entries = translator.entry_points()?;
    let entries = match spec.entry.is_some() || entries.is_empty() {
        true => vec![spec.entry.clone()],
        false => entries.into_iter().map(Some).collect(),
    };
    let described = entries.into_iter().map(|entry| {
        let mut translator = entry.iter().fold(translator.clone(), Translator::entry);
        let kernel = KernelSpec {
            entry,
            ..spec.clone()
        }
        .cuda_entry()?;
        let takes_any_block =
            spec.block.is_none() && kernel.is_some_and(|it| it.workgroup_size.is_none());
        if takes_any_block {
            translator = translator.workgroup_size([1; 3]);
        }
        let interface = translator.interface()?;
        let block = (!takes_any_block).then(|| interface.workgroup_size());
        Ok((interface, block))
    });
    let interfaces = described.collect::<Result<Vec<_>>>()?;
    let mut structs = Vec::new();
    let bindings = interfaces.iter().flat_map(|it| it.0.bindings());
    for layout in bindings.filter_map(Binding::layout) {
        find_structs(layout, &mut structs);
    }

    let result = json!({
        "entry_points": Vec::from_iter(interfaces.iter().map(entry_as_json)),
        "structs": Vec::from_iter(structs.iter().copied().map(struct_as_json)),
        "overrides": Vec::from_iter(overrides.iter().map(override_as_json)),
    });
    console.result(&result, || {
        let blocks = (interfaces.iter().map(|it| entry_as_text(it, is_cuda)))
            .chain(structs.iter().copied().map(struct_as_text))
            .chain((!overrides.is_empty()).then(|| overrides_as_text(&overrides)));
        Vec::from_iter(blocks).join("\n")
    });
    Ok(Status::Success)
}

/// Adds each struct in `layout` once, the outer first.
fn find_structs<'a>(layout: &'a Layout, found: &mut Vec<&'a Layout>) {
    if let Some(element) = layout.element() {
        return find_structs(element, found);
    }
    if !layout.members().is_empty() && found.iter().all(|it| it.name() != layout.name()) {
        found.push(layout);
        for member in layout.members() {
            find_structs(member.layout(), found);
        }
    }
}

/// The bytes before any runtime-sized array, and the stride of that array or of the one that `layout` is.
fn sizes(layout: &Layout) -> (u32, Option<u32>) {
    match layout.runtime_sized_tail() {
        Some((offset, stride)) => (offset, Some(stride)),
        None => (layout.size(), layout.stride().filter(|_| !layout.is_vector)),
    }
}

fn sizes_as_text(layout: &Layout) -> String {
    match (sizes(layout), layout.runtime_sized_tail()) {
        ((0, Some(stride)), _) => format!("{stride} bytes an element"),
        ((bytes, Some(stride)), Some(_)) => format!("{bytes} bytes, and {stride} an element"),
        ((bytes, Some(stride)), None) => format!("{bytes} bytes, stride {stride}"),
        ((bytes, None), _) => format!("{bytes} bytes"),
    }
}

fn with_sizes(mut object: Value, layout: &Layout) -> Value {
    let (bytes, stride) = sizes(layout);
    object["bytes"] = bytes.into();
    object["stride"] = stride.into();
    object["runtime_sized"] = layout.runtime_sized_tail().is_some().into();
    object["dtype"] = layout.dtype().map(DType::name).into();
    object
}

/// An entry point, and its workgroup's size unless each launch chooses that.
type Entry = (Interface, Option<[u32; 3]>);

fn entry_as_json((entry, block): &Entry) -> Value {
    let bindings = entry.bindings().iter().map(|it| {
        let object = json!({
            "name": it.name(),
            "group": it.group(),
            "binding": it.number(),
            "kind": it.kind().name(),
            "writable": it.is_writable(),
            "type": it.type_name(),
        });
        let mut object = it.layout().into_iter().fold(object, with_sizes);
        if it.is_optional() {
            object["optional"] = true.into();
        }
        object
    });
    json!({
        "name": entry.entry(),
        "workgroup_size": block,
        "workgroup_bytes": entry.workgroup_bytes(),
        "features": entry.features(),
        "bindings": Vec::from_iter(bindings),
    })
}

fn struct_as_json(layout: &Layout) -> Value {
    let members = layout.members().iter().map(|it| {
        let object =
            json!({ "name": it.name(), "offset": it.offset(), "type": it.layout().name() });
        with_sizes(object, it.layout())
    });
    let mut object = with_sizes(json!({ "name": layout.name() }), layout);
    object["members"] = members.collect();
    object
}

fn override_as_json(it: &Override) -> Value {
    json!({
        "name": it.name(),
        "id": it.id(),
        "type": it.dtype().name(),
        "required": it.is_required(),
        "default": it.default_value(),
    })
}

fn entry_as_text((entry, block): &Entry, is_cuda: bool) -> String {
    let size = block.map_or("any size".to_owned(), |[x, y, z]| {
        format!("{x} x {y} x {z}")
    });
    let mut heading = format!(
        "{BOLD}entry point {}{BOLD:#}: workgroups of {size}",
        entry.entry()
    );
    if entry.workgroup_bytes() > 0 {
        let _ = write!(
            heading,
            ", with {} bytes of memory",
            entry.workgroup_bytes()
        );
    }
    let features = Vec::from_iter(entry.features().iter().map(|it| it.name()));
    if !features.is_empty() {
        let _ = write!(heading, "; needs {}", features.join(", "));
    }
    if is_cuda {
        let rows = entry.bindings().iter().map(parameter_as_text);
        return table(&heading, ["position", "name", "kind", "type", "size"], rows);
    }
    let rows = entry.bindings().iter().map(|it| {
        let place = it.group().zip(it.number());
        let access = match (it.kind(), it.is_writable()) {
            (BindingKind::Storage, true) => ", read_write",
            (BindingKind::Storage, false) => ", read",
            _ => "",
        };
        [
            place.map_or(String::new(), |(group, number)| format!("{group}.{number}")),
            it.name().to_owned(),
            format!("{}{access}", it.kind().name()),
            it.type_name().to_owned(),
            it.layout().map(sizes_as_text).unwrap_or_default(),
        ]
    });
    table(&heading, ["binding", "name", "kind", "type", "size"], rows)
}

fn parameter_as_text(it: &Binding) -> [String; 5] {
    let kind = match (it.number(), it.kind()) {
        (None, _) => "variable",
        (_, BindingKind::Storage) => "pointer",
        _ => "value",
    };
    let written = if it.is_writable() { ", written" } else { "" };
    let unused = if it.is_optional() && it.number().is_some() {
        ", optional"
    } else {
        ""
    };
    [
        it.number().map(|it| it.to_string()).unwrap_or_default(),
        it.name().to_owned(),
        format!("{kind}{written}{unused}"),
        it.type_name().to_owned(),
        it.layout().map(sizes_as_text).unwrap_or_default(),
    ]
}

fn struct_as_text(layout: &Layout) -> String {
    let heading = format!(
        "{BOLD}struct {}{BOLD:#}: {}",
        layout.name(),
        sizes_as_text(layout)
    );
    let rows = layout.members().iter().map(|it| {
        let (name, ty) = (it.name().to_owned(), it.layout().name().to_owned());
        [
            it.offset().to_string(),
            name,
            ty,
            sizes_as_text(it.layout()),
        ]
    });
    table(&heading, ["offset", "name", "type", "size"], rows)
}

fn overrides_as_text(overrides: &[Override]) -> String {
    let rows = overrides.iter().map(|it| {
        let default = match (it.default_value(), it.dtype()) {
            (Some(value), DType::Bool) => (value != 0.0).to_string(),
            (Some(value), DType::F16 | DType::F32) => format!("{:?}", value as f32),
            (Some(value), DType::F64) => format!("{value:?}"),
            (Some(value), _) => value.to_string(),
            (None, _) if it.is_required() => "none: it must be set".to_owned(),
            (None, _) => "from other overrides".to_owned(),
        };
        let id = it.id().map(|id| id.to_string()).unwrap_or_default();
        [id, it.name().to_owned(), it.dtype().to_string(), default]
    });
    table(
        &format!("{BOLD}overrides{BOLD:#}"),
        ["id", "name", "type", "default"],
        rows,
    )
}

fn table<const N: usize>(
    heading: &str,
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = Vec::from_iter([columns.map(str::to_owned)].into_iter().chain(rows));
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter()
            .map(|row| row[at].chars().count())
            .fold(0, usize::max)
    });
    let mut lines = rows.iter().map(|row| {
        let cells = row.iter().zip(widths);
        let line =
            String::from_iter(cells.map(|(cell, width)| {
                format!("  {cell}{}", " ".repeat(width - cell.chars().count()))
            }));
        format!("{}\n", line.trim_end())
    });
    match (lines.next(), String::from_iter(lines)) {
        (Some(titles), body) if !body.is_empty() => {
            format!("{heading}\n{DIM}{titles}{DIM:#}{body}")
        }
        _ => format!("{heading}\n"),
    }
}
