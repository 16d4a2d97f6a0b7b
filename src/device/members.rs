//! A uniform that is set one member at a time.

use std::ops::Range;

use crate::shader::{Binding, Interface, Layout, SlotKind, quoted_list};

/// How many members a message spells out.
const LISTED: usize = 12;

/// A member of a uniform or an immediate.
pub(super) struct Found<'a> {
    /// Among the interface's bindings.
    pub index: usize,
    pub offset: u32,
    pub layout: &'a Layout,
}

/// The member called `params.dt`, or just `dt` where only one uniform has it. An error completes a sentence
/// that starts with the name.
pub(super) fn find<'a>(interface: &'a Interface, name: &str) -> Result<Found<'a>, String> {
    let bindings = interface.bindings.iter().enumerate();
    let uniforms = bindings.filter(|(_, it)| !matches!(it.kind, SlotKind::Storage { .. }));
    let in_uniform = |(index, uniform): (usize, &'a Binding), path| {
        let (offset, layout) = uniform.layout.find(path)?;
        Some(Found {
            index,
            offset,
            layout,
        })
    };
    if let Some((first, path)) = name.split_once('.')
        && let Some(owner) = uniforms.clone().find(|(_, it)| it.name == first)
    {
        let members = || offsets(&owner.1.layout);
        return in_uniform(owner, path).ok_or_else(|| format!("is not in `{first}`{}", members()));
    }
    let mut found = Vec::from_iter(uniforms.filter_map(|uniform| in_uniform(uniform, name)));
    if found.len() > 1 {
        let whole_name = |it: &Found<'_>| format!("{}.{name}", interface.bindings[it.index].name);
        let names = Vec::from_iter(found.iter().map(whole_name));
        return Err(format!("could be any of {}", quoted_list(&names)));
    }
    found
        .pop()
        .ok_or_else(|| "is not one of its bindings".to_owned())
}

/// For a message about a struct: " (`mass: f32` at offset 0, `position: vec3<f32>` at offset 16)".
pub(super) fn offsets(layout: &Layout) -> String {
    let members = layout.members();
    let listed = members.iter().take(LISTED).map(|it| {
        format!(
            "`{}: {}` at offset {}",
            it.name,
            it.layout.name(),
            it.offset
        )
    });
    let listed = listed.chain((members.len() > LISTED).then(|| "and more".to_owned()));
    match members {
        [] => String::new(),
        _ => format!(" ({})", Vec::from_iter(listed).join(", ")),
    }
}

#[derive(Debug)]
pub(super) struct Members {
    /// Padding stays zero.
    pub bytes: Vec<u8>,
    set: Vec<Range<usize>>,
}

impl Members {
    pub fn new(uniform: &Binding) -> Self {
        Self {
            bytes: vec![0; uniform.fixed_bytes as usize],
            set: Vec::new(),
        }
    }

    /// `value` has the member's size. Returns false if some of it was set before.
    pub fn set(&mut self, offset: u32, value: &[u8]) -> bool {
        let new = offset as usize..offset as usize + value.len();
        let is_new = (self.set.iter()).all(|old| old.end <= new.start || new.end <= old.start);
        self.bytes[new.clone()].copy_from_slice(value);
        self.set.push(new);
        is_new
    }

    /// The path and offset of the first member of `layout`, which starts at `offset`, that has no value.
    pub fn first_unset(&self, layout: &Layout, offset: u32) -> Option<(String, u32)> {
        let (start, size) = (offset as usize, layout.size() as usize);
        if (self.set.iter()).any(|set| set.start <= start && start + size <= set.end) {
            return None;
        }
        if layout.members().is_empty() {
            return Some((String::new(), offset));
        }
        layout.members().iter().find_map(|member| {
            let (path, offset) = self.first_unset(&member.layout, offset + member.offset)?;
            Some((format!(".{}{path}", member.name), offset))
        })
    }
}
