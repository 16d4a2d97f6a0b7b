//! Text that looks like a table and is not one: its numbers mean something else than they say.

use super::number::{Marks, is_number};
use super::rows::Row;
use super::{at_line, excerpt};
use crate::error::Result;

/// Words after `# type:` in Octave's text files, where the lines below are not plain rows.
const OTHER_OCTAVE_TYPES: [&str; 7] = [
    "range",
    "sparse",
    "diagonal",
    "permutation",
    "string",
    "struct",
    "cell",
];

/// Refuses the first row that shows what the text really is.
pub(super) fn check<'a>(rows: impl Iterator<Item = Row<'a>>) -> Result<()> {
    let (mut first_variable, mut name) = (None, None);
    for row in rows {
        let refuse = |cause: String| Err(at_line(row.line, cause));
        let text = row.text.trim();
        let factor = (text.strip_suffix('*')).or(text.strip_prefix("Common scale factor is"));
        if factor.is_some_and(|factor| is_number(factor.trim(), Marks::Either)) {
            return refuse(format!(
                "`{}` is a common factor from MATLAB's display, which rounds the numbers below it; save them with `save` or `writematrix`",
                excerpt(text)
            ));
        }
        if text.starts_with("%%MatrixMarket") {
            return refuse("it is a Matrix Market file, not a table; convert it to .npy".into());
        }
        // Octave writes these two lines above each variable.
        let named = std::mem::replace(&mut name, text.strip_prefix("# name: "));
        if let (Some(variable), Some(kind)) = (named, text.strip_prefix("# type: ")) {
            let variable = excerpt(variable);
            if let Some(first) = first_variable.replace(variable.clone()) {
                return refuse(format!(
                    "`{variable}` is a second Octave variable, after `{first}`; save them with `save -v7`, and pick one as FILE.mat:NAME"
                ));
            }
            if OTHER_OCTAVE_TYPES.iter().any(|it| kind.contains(it)) {
                return refuse(format!(
                    "`{variable}` is an Octave {}, not rows of numbers; save it as a full matrix, with `save -v7`",
                    excerpt(kind)
                ));
            }
        }
        if first_variable.is_some() && text.starts_with("# ndims: ") {
            return refuse(
                "Octave wrote this array as its shape and then one column; save it with `save -v7`"
                    .into(),
            );
        }
    }
    Ok(())
}
