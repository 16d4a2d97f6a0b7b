//! Puts a kernel's report of an access out of bounds, or of a failed assertion, into words.

use super::journal::{Journal, Origin};
use crate::error::{Error, ErrorKind};
use crate::shader::report::{ASSERTED, LENGTH, ORIGIN, SITE, THREAD, WORDS};
use crate::shader::{Reach, Site};

pub(super) fn describe(words: &[u32; WORDS], journal: &Journal) -> Error {
    let found = journal
        .origin(words[ORIGIN])
        .and_then(|origin| Some((origin, origin.label.sites.get(words[SITE] as usize)?)));
    let Some((Origin { label, caller, .. }, site)) = found else {
        return Error::new(
            ErrorKind::OutOfBounds,
            "an unchecked kernel wrote outside its buffers",
        );
    };
    if label.kernel == super::count::CHECK {
        return super::count::describe(words, *caller);
    }
    if label.kernel.starts_with(super::ARRAY_KERNEL) && site.message.is_some() {
        return super::layer::describe_index(ASSERTED.map(|at| words[at]), caller);
    }
    let (line, [x, y, z]) = (site.line, [0, 1, 2].map(|axis| words[THREAD + axis]));
    let place = format!(
        "in kernel `{}` at {}:{line}, thread ({x}, {y}, {z}), launched at {caller}",
        label.kernel, site.file,
    );
    let located = |kind, what: String| {
        Error::new(kind, format!("{what}, {place}"))
            .with("kernel", label.kernel.as_str())
            .with("file", site.file.as_str())
            .with("line", line)
    };
    let error = if let Some(message) = &site.message {
        let condition = message.condition.as_deref().unwrap_or_default();
        let text = message.text(&ASSERTED.map(|at| words[at]));
        let colon = if text.is_empty() { "" } else { ": " };
        let what = match condition {
            "" => text,
            _ => format!("the assertion `{condition}` failed{colon}{text}"),
        };
        located(ErrorKind::AssertionFailed, what).with("condition", condition)
    } else if let Some(reach) = site.reach {
        through_pointer(site, reach, words, located)
    } else {
        let (index, variable, length) = (site.index(words), &site.variable, words[LENGTH]);
        let [along, extent] = site.axis.map_or(["index", "length"], |it| it.words());
        let what =
            format!("{along} {index} is out of bounds for `{variable}`, of {extent} {length}");
        located(ErrorKind::OutOfBounds, what)
            .with("variable", variable.as_str())
            .with("index", serde_json::Number::from_i128(index))
            .with("length", length)
    };
    error
        .with("thread", vec![x, y, z])
        .with("caller", caller.to_string())
}

/// No index of 32 bits gets this far from a pointer, so the address never was one into that allocation.
const WILD_OFFSET: u64 = 1 << 39;

fn through_pointer(
    site: &Site,
    reach: Reach,
    words: &[u32; WORDS],
    located: impl Fn(ErrorKind, String) -> Error,
) -> Error {
    let Reach { verb, bytes, .. } = reach;
    let offset =
        ((site.index(words) as u64).wrapping_mul(reach.scale) as i64).wrapping_add(reach.constant);
    let (variable, length) = (site.variable.as_str(), words[LENGTH]);
    let access = format!(
        "{verb} of {bytes} byte{}",
        if bytes == 1 { "" } else { "s" }
    );
    if variable.is_empty() || site.wide && offset.unsigned_abs() >= WILD_OFFSET {
        let address = reach.base.wrapping_add(offset as u64);
        let what = format!("{access} at address {address:#x} is in no allocation");
        return located(ErrorKind::OutOfBounds, what)
            .with("address", address)
            .with("bytes", bytes);
    }
    let name = if reach.is_named {
        format!("`{variable}`")
    } else {
        variable.to_owned()
    };
    let error = match (0..=i64::from(length) - i64::from(bytes)).contains(&offset) {
        true => located(
            ErrorKind::MisalignedAccess,
            format!("{access} at offset {offset} of {name} is misaligned"),
        ),
        false => {
            let what = format!(
                "{access} at offset {offset} is out of bounds for {name}, of {length} bytes"
            );
            located(ErrorKind::OutOfBounds, what)
        }
    };
    (error.with("variable", variable).with("offset", offset))
        .with("bytes", bytes)
        .with("length", length)
}
