//! The code that moves points between registers and the tile in workgroup memory.
//!
//! Each access is written out, except for FXC, which gets a loop over an array. Its time grows with every access
//! that it sees, and it fails with an internal error on stores to neighbouring elements that come in the order
//! 0, 4, 1, 5, 2, 6, 3, 7.

use super::ports::Points;
use super::writer::Value;
use super::{Generator, plus, times};

/// Where a thread's points are in the tile.
pub(super) enum Elements {
    Strided {
        first: String,
        stride: usize,
    },
    /// At these offsets from `line`.
    Listed {
        line: String,
        offsets: Vec<String>,
    },
    /// At the offsets from `line` that every `step`th entry of `slots` gives.
    Tabled {
        line: String,
        first: String,
        step: usize,
    },
}

impl Generator<'_> {
    /// The elements of `points`, whose entries in `slots` start at `first`.
    pub(super) fn look_up(&mut self, line: String, first: String, points: &Points) -> Elements {
        let step = points.step;
        if self.loops_over_tile {
            return Elements::Tabled { line, first, step };
        }
        let offsets = (0..points.count).map(|index| {
            (self.out).bind(
                "slot",
                format_args!("slots[{}]", plus(&first, index * step)),
            )
        });
        let offsets = offsets.collect();
        Elements::Listed { line, offsets }
    }

    pub(super) fn element(&self, elements: &Elements, index: usize) -> String {
        self.in_tile(match elements {
            Elements::Strided { first, stride } => plus(first, index * stride),
            Elements::Listed { line, offsets } => format!("{line} + {}", offsets[index]),
            Elements::Tabled { line, first, step } => {
                format!("{line} + slots[{}]", plus(first, index * step))
            }
        })
    }

    /// Element `k`, if the accesses are to be a loop over that.
    fn element_in_loop(&self, elements: &Elements) -> Option<String> {
        let slot = match elements {
            Elements::Strided { first, stride } if self.loops_over_tile => {
                format!("{first} + {}", times("k", *stride))
            }
            Elements::Tabled { line, first, step } => {
                format!("{line} + slots[{first} + {}]", times("k", *step))
            }
            _ => return None,
        };
        Some(self.in_tile(slot))
    }

    fn in_tile(&self, index: String) -> String {
        match self.layout.swizzle {
            Some((shift, mask)) => format!("tile[({index}) ^ ((({index}) >> {shift}u) & {mask}u)]"),
            None => format!("tile[{index}]"),
        }
    }

    fn declare_array(&mut self, count: usize) -> String {
        let name = self.out.new_name("held");
        self.out
            .line(format_args!("var {name}: array<Complex, {count}>;"));
        name
    }

    fn repeat(&mut self, count: usize, statement: String) {
        self.out.line(format_args!(
            "for (var k = 0u; k < {count}u; k++) {{ {statement} }}"
        ));
    }

    pub(super) fn load_from_tile(&mut self, elements: &Elements, count: usize) -> Vec<Value> {
        let sources: Vec<String> = match self.element_in_loop(elements) {
            None => (0..count)
                .map(|index| self.element(elements, index))
                .collect(),
            Some(element) => {
                let held = self.declare_array(count);
                self.repeat(count, format!("{held}[k] = {element};"));
                (0..count).map(|index| format!("{held}[{index}]")).collect()
            }
        };
        sources.into_iter().map(|it| self.out.load(it)).collect()
    }

    /// Works the values out in `order`.
    pub(super) fn store_to_tile(
        &mut self,
        elements: &Elements,
        values: &[Value],
        order: impl Iterator<Item = usize>,
    ) {
        let in_loop = self.element_in_loop(elements);
        let in_loop = in_loop.map(|element| (element, self.declare_array(values.len())));
        for index in order {
            let target = match &in_loop {
                Some((_, held)) => format!("{held}[{index}]"),
                None => self.element(elements, index),
            };
            let value = self.out.print(values[index]);
            self.out.line(format_args!("{target} = {value};"));
        }
        if let Some((element, held)) = in_loop {
            self.repeat(values.len(), format!("{element} = {held}[k];"));
        }
    }
}
