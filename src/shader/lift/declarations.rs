//! The names and types that CUDA C gives a kernel's parameters, and that PTX does not keep.
//!
//! They travel in a comment at the end of the PTX, so whatever holds a kernel's text has them too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) const MARKER: &str = "\n// isogpu-declarations-1 ";

/// What the source declares, by the symbols of the PTX.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Declarations {
    pub kernels: BTreeMap<String, Vec<Field>>,
    pub variables: BTreeMap<String, CType>,
}

/// A parameter, or a member of a struct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Field {
    pub name: String,
    /// Zero for a parameter.
    pub offset: u32,
    pub ty: CType,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CType {
    /// The name of a [`DType`](crate::DType).
    Scalar(String),
    Pointer {
        to: Box<CType>,
        is_const: bool,
    },
    /// Also a vector, such as `float4`.
    Array {
        element: Box<CType>,
        length: u32,
    },
    Struct {
        name: String,
        bytes: u32,
        fields: Vec<Field>,
    },
    /// Left to be inferred from the instructions.
    Unknown,
}

impl Declarations {
    pub fn annotate(&self, ptx: &mut String) {
        ptx.extend([MARKER, &serde_json::json!(self).to_string(), "\n"]);
    }
}
