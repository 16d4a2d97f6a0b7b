//! Puts a kernel's report of an access out of bounds into words.

use super::journal::{Journal, Origin};
use crate::error::{Error, ErrorKind};
use crate::shader::report::{LENGTH, ORIGIN, SITE, THREAD, WORDS};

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
        return super::count::describe(words, caller);
    }
    let index = site.index(words);
    let (variable, line, length) = (&site.variable, site.line, words[LENGTH]);
    let [x, y, z] = [0, 1, 2].map(|axis| words[THREAD + axis]);
    let [what, extent] = site.axis.map_or(["index", "length"], |it| it.words());
    let message = format!(
        "{what} {index} is out of bounds for `{variable}`, of {extent} {length}, in kernel `{}` at {}:{line}, \
         thread ({x}, {y}, {z}), launched at {caller}",
        label.kernel, site.file,
    );
    Error::new(ErrorKind::OutOfBounds, message)
        .with("kernel", label.kernel.as_str())
        .with("file", site.file.as_str())
        .with("line", line)
        .with("variable", variable.as_str())
        .with("index", serde_json::Number::from_i128(index))
        .with("length", length)
        .with("thread", vec![x, y, z])
        .with("caller", caller.to_string())
}
