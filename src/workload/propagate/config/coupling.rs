//! The key `coupling`: a file, terms that are written in place, or 0.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::Value;

use super::super::PropagationBuilder;
use super::super::builder::refuse;
use super::{Reader, widen};
use crate::Result;
use crate::io::{Scalar, Shape};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InlineCoupling {
    gamma: Option<f64>,
    terms: Option<Vec<Term>>,
    /// Whether a term stands for every order of its indices.
    #[serde(default)]
    symmetric: bool,
}

/// p, l, m, n and S.
type Term = (usize, usize, usize, usize, f64);

fn indices(modes: usize) -> impl Iterator<Item = [usize; 4]> {
    (0..modes.pow(4)).map(move |at| [3, 2, 1, 0].map(|axis| at / modes.pow(axis) % modes))
}

impl Reader<'_> {
    pub(super) fn coupling(
        &mut self,
        builder: PropagationBuilder,
        modes: usize,
    ) -> Result<PropagationBuilder> {
        if let Some(path) = self.path("coupling") {
            return Ok(builder.coupling(&self.tensor_in(&path, modes)?));
        }
        match self.table.get("coupling") {
            Some(Value::Integer(0) | Value::Float(0.0)) => return Ok(builder),
            Some(Value::Integer(_) | Value::Float(_)) => {
                let problem = "is a bare number, which can only be 0; for one mode, write { gamma = … } in 1/(W·m)";
                return Err(refuse("coupling", problem));
            }
            _ => {}
        }
        let inline: InlineCoupling = self.required("coupling")?;
        match (inline.gamma, inline.terms) {
            (Some(gamma), None) => Ok(builder.gamma(gamma)),
            (None, Some(terms)) => {
                Ok(builder.coupling(&self.tensor_of(&terms, inline.symmetric, modes)?))
            }
            _ => Err(refuse("coupling", "needs either `gamma` or `terms`")),
        }
    }

    fn tensor_in(&mut self, path: &Path, modes: usize) -> Result<Vec<f64>> {
        let array = self.array("coupling", path, Some("SR"))?;
        let held = match *array.shape() {
            [p, l, m, n] if [l, m, n] == [p; 3] => p,
            // MATLAB drops trailing axes of length 1.
            _ if array.len() == 1 => 1,
            _ => 0,
        };
        self.check_modes("coupling", array.shape(), held, modes, Shape(&[modes; 4]))?;
        let dtype = array.dtype();
        let element = |index: [usize; 4]| {
            let at = index.iter().fold(0, |at, mode| at * held + mode);
            let bytes = &array.bytes()[at * dtype.size()..][..dtype.size()];
            let value = widen(Scalar::load(dtype, bytes));
            (value.im == 0.0).then_some(value.re)
        };
        let tensor: Option<_> = indices(modes).map(element).collect();
        tensor.ok_or_else(|| refuse("coupling", "must be real, and has an imaginary part"))
    }

    fn tensor_of(&mut self, terms: &[Term], is_symmetric: bool, modes: usize) -> Result<Vec<f64>> {
        let key = |mut index: [usize; 4]| {
            if is_symmetric {
                index.sort_unstable();
            }
            index
        };
        let (mut given, mut others) = (BTreeMap::new(), 0);
        for &(p, l, m, n, value) in terms {
            let index = [p, l, m, n];
            others += usize::from(index.iter().any(|&mode| mode >= modes));
            if others > 0 && self.modes.is_none() {
                let (index, last) = (Shape(&index), modes - 1);
                let problem = format!("has the index {index}, and the modes are 0 to {last}");
                return Err(refuse("coupling.terms", problem));
            }
            if given.insert(key(index), value).is_some() {
                let problem = format!("gives {} twice", Shape(&index));
                return Err(refuse("coupling.terms", problem));
            }
        }
        if others > 0 {
            self.notices.push(format!(
                "taking the first {modes} modes of `coupling`, which leaves out {others} of its terms"
            ));
        }
        let element = |index| given.get(&key(index)).copied().unwrap_or(0.0);
        Ok(indices(modes).map(element).collect())
    }
}
