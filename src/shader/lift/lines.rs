//! Which line of the CUDA C an instruction came from.
//!
//! The IR has one number for a file and a line: a *place*. File 0 is the PTX itself.

use rustc_hash::FxHashMap;

use super::syntax::Module;
use crate::shader::{Files, Source};

const LINE_BITS: u32 = 22;
const MAX_FILES: usize = 1 << (32 - LINE_BITS);

pub(super) struct Lines {
    names: Vec<String>,
    /// For each `.file` that is not the toolkit's, its index in `names`.
    own: FxHashMap<u32, u32>,
}

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// An error inside `atomicAdd` or a cooperative group is shown where the author called it.
fn is_toolkit_header(path: &str) -> bool {
    const FOLDERS: [&str; 5] = ["crt", "cooperative_groups", "cub", "thrust", "cccl"];
    const STARTS: [&str; 12] = [
        "__nv",
        "__clang_cuda",
        "cooperative_groups.h",
        "cuda_fp",
        "cuda_bf16",
        "cuda_pipeline",
        "device_atomic_",
        "device_functions",
        "math_functions",
        "surface_",
        "texture_",
        "vector_functions",
    ];
    let (path, name) = (path.replace('\\', "/"), base_name(path));
    let is_in = |folder: &&str| path.contains(&format!("include/{folder}/"));
    STARTS.iter().any(|it| name.starts_with(it)) && !name.ends_with(".cu")
        || name.starts_with("sm_") && name.ends_with(".hpp")
        || FOLDERS.iter().any(is_in)
        || is_in(&"cuda") && !name.ends_with(".cuh")
}

impl Lines {
    pub fn new(source: &Source, module: &Module) -> Self {
        let mut lines = Self {
            names: vec![Self::name_of_ptx(source)],
            own: FxHashMap::default(),
        };
        let own = module.files.iter().filter(|it| !is_toolkit_header(&it.1));
        for (number, path) in own.take(MAX_FILES - 1) {
            lines.own.insert(*number, lines.names.len() as u32);
            let is_source = base_name(path) == base_name(&source.name);
            (lines.names).push(if is_source { &source.name } else { path }.clone());
        }
        lines
    }

    pub fn name_of_ptx(source: &Source) -> String {
        match source.name.ends_with(".cu") {
            true => format!("{} (as PTX)", source.name),
            false => source.name.clone(),
        }
    }

    /// The place of a line of the PTX.
    pub fn of_ptx(line: u32) -> u32 {
        line.min((1 << LINE_BITS) - 1)
    }

    /// The place that a `.loc` names, if it is a line that the author wrote.
    pub fn place(&self, file: u32, line: u32) -> Option<u32> {
        let file = self.own.get(&file)?;
        (1..1 << LINE_BITS)
            .contains(&line)
            .then_some(file << LINE_BITS | line)
    }

    /// The file and line of a place, unless it is in the PTX.
    pub fn in_source(&self, place: u32) -> Option<(&str, u32)> {
        (place >> LINE_BITS > 0).then(|| self.locate(place))
    }

    pub fn locate(&self, place: u32) -> (&str, u32) {
        let name = &self.names[(place >> LINE_BITS) as usize];
        (name, place & ((1 << LINE_BITS) - 1))
    }

    pub fn files(&self) -> Files {
        let starts = (0..self.names.len() as u32).map(|file| file << LINE_BITS);
        Files::new(starts.zip(self.names.iter().cloned()).collect())
    }
}
