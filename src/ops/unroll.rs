//! Loops over a thread's items, written out in the text of a kernel.

use std::fmt::Write;

use crate::info::{DeviceInfo, DeviceKind};

/// `source` with its loops as suits the device's compiler.
pub(super) fn over_items(info: &DeviceInfo, source: &str, items: u32) -> String {
    match info.kind {
        // A loop costs FXC more than a short body does when it is written out.
        _ if info.needs_small_kernels() => unroll(source, items, 1),
        // It has no registers to gain, and is slow to compile. lavapipe unrolls what it can count.
        DeviceKind::Software => source.to_owned(),
        _ => unroll(source, items, usize::MAX),
    }
}

/// Writes out each loop over a thread's items that has at most `most_lines`. Its arrays stay in registers only
/// under constant indices, and drivers do not reliably unroll a loop that holds barriers.
pub(super) fn unroll(source: &str, items: u32, most_lines: usize) -> String {
    const HEAD: &str = "for (var i = 0u; i < ITEMS; i++) {";
    let (mut text, mut lines) = (String::new(), source.split_inclusive('\n'));
    while let Some(line) = lines.next() {
        let Some(indent) = line.trim_end().strip_suffix(HEAD) else {
            text += line;
            continue;
        };
        let is_inside = |line: &&str| line.trim_end().strip_prefix(indent) != Some("}");
        let body: String = lines.by_ref().take_while(is_inside).collect();
        if body.lines().count() > most_lines {
            let _ = writeln!(text, "{line}{body}{indent}}}");
            continue;
        }
        for item in 0..items {
            let _ = write!(
                text,
                "{indent}{{\n{indent}    const i = {item}u;\n{body}{indent}}}\n"
            );
        }
    }
    text
}
