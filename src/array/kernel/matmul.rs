//! The tiled matrix product.
//!
//! A workgroup makes a square of the result, and each thread one or four blocks of 4 by 4 in registers. Slabs of both
//! factors pass through workgroup memory in *quads* of four rows or columns; the next is loaded while one is used. Each
//! element is summed in order of `k`, whatever the tile.

use super::fuse::{Fused, Step, Stream};
use super::launch::{Lanes, Output, Program, SINK_WORDS, Sink};
use super::wgsl::{call, carrier, emit, sink_arguments};
use super::{Engine, THREADS};
use crate::array::graph::Memory;
use crate::array::layout::{Layout, Shape};
use crate::{DType, Result};

/// Threads along each side of a workgroup.
const SIDE: usize = 16;
/// The terms that one launch adds to an element. lavapipe ends a thread's loops after 65,535 rounds.
const MAX_TERMS: usize = 1 << 14;
/// In one launch, which keeps it short of a driver's watchdog.
const MAX_PRODUCTS: usize = 1 << 37;

/// Stored matrices, whose layout has the batch's axes and then their own two.
pub(in crate::array) struct Factor {
    pub memory: Memory,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Product {
    /// A thread's blocks along `m` and along `n`.
    blocks: [usize; 2],
    /// The terms in a slab.
    depth: usize,
    /// For each factor, whether its neighbours in memory are along `k`.
    is_along_k: [bool; 2],
}

impl Product {
    /// Along a factor's side of the tile.
    fn quads(self, factor: usize) -> usize {
        SIDE * self.blocks[factor]
    }

    /// In a factor's slab. One more in each row keeps threads that store along `k` in different banks.
    fn slab_quads(self, factor: usize) -> usize {
        self.depth * (self.quads(factor) + 1)
    }

    /// There are two slabs of each factor.
    fn workgroup_quads(self) -> usize {
        2 * (self.slab_quads(0) + self.slab_quads(1))
    }

    /// How many workgroups should fit a multiprocessor, so that one computes while another waits at its barrier.
    pub fn resident_workgroups(self) -> Option<u32> {
        (self.blocks == [2, 2]).then_some(2)
    }
}

impl Engine {
    /// The products, in row-major order. No axis may be empty, and `dtype` must have 32 bits or more.
    pub fn matmul(&self, dtype: DType, left: Factor, right: Factor) -> Result<Memory> {
        let batch = left.layout.shape.len() - 2;
        let mut shape = left.layout.shape.clone();
        shape[batch + 1] = right.layout.shape[batch + 1];
        let result = Layout::contiguous(&shape);
        let memory = self.allocate(dtype, result.len())?;
        shape.push(left.layout.shape[batch + 1]);

        // The loops are the batch's, and then `m`, `n` and `k`.
        let stream = |memory: &Memory, own: &Layout, places: [usize; 2]| {
            let mut strides = own.strides.clone();
            strides.truncate(batch);
            strides.resize(batch + 3, 0);
            for (place, &stride) in places.iter().zip(&own.strides[batch..]) {
                strides[batch + place] = stride;
            }
            let (shape, offset) = (shape.clone(), own.offset);
            Stream::of(
                memory,
                dtype,
                Layout {
                    shape,
                    strides,
                    offset,
                },
            )
        };
        let mut fused = Fused {
            shape: shape.clone(),
            steps: vec![(Step::Stream(0), dtype)],
            streams: vec![
                stream(&left.memory, &left.layout, [0, 2]),
                stream(&right.memory, &right.layout, [2, 1]),
                stream(&memory, &result, [0, 1]),
            ],
            roots: vec![0],
            ..Fused::default()
        };
        let m = fused.arrange(&[
            &(0..batch).collect::<Shape>(),
            &[batch],
            &[batch + 1],
            &[batch + 2],
        ]);
        let (n, k) = (m + 1, m + 2);

        let distance =
            |stream: usize, axis: usize| fused.streams[stream].layout.strides[axis].unsigned_abs();
        let groups = |shape: &[usize], blocks: [usize; 2]| {
            let along = |axis: usize| shape[axis].div_ceil(4 * SIDE * blocks[axis - m]);
            shape[..m].iter().product::<usize>() * along(m) * along(n)
        };
        // Large tiles need many registers, and enough of them to go round.
        let is_large = dtype.size() == 4
            && fused.shape[m].min(fused.shape[n]) > 64
            && groups(&fused.shape, [2, 2]) >= 64;
        let mut product = Product {
            blocks: if is_large { [2, 2] } else { [1, 1] },
            depth: 8,
            is_along_k: [
                distance(0, k) < distance(0, m),
                distance(1, k) < distance(1, n),
            ],
        };
        while product.depth > 1
            && 4 * product.workgroup_quads() * dtype.size()
                > self.gpu.limits().workgroup_bytes as usize
        {
            product.depth /= 2;
        }
        let mut piece = fused.shape.clone();
        piece[k] = piece[k].min(MAX_TERMS);
        let piece = fused.fit_within(piece, self.machine.binding_bytes, MAX_PRODUCTS);
        let plan = (
            Sink::Product(product),
            Lanes { count: 4, axis: n },
            Output::Vectors,
        );
        self.launch(&fused, plan, &piece, |piece| {
            let mut words = [0; SINK_WORDS];
            words[0] = usize::from(piece.origin[k] > 0);
            (groups(&piece.shape, product.blocks), words)
        })?;
        Ok(memory)
    }
}

impl Program {
    /// Functions of the coordinates: `left` and `right` load a quad, `put` stores one, and `madd` is `a * b + c`.
    fn quad_functions(&self, out: &mut String) {
        let (dtype, ty) = (self.dtype(0), carrier(self.dtype(0)));
        let [m, n] = [3, 2].map(|back| self.rank - back);
        let quad = |value: &dyn Fn(usize) -> String| {
            format!("Quad({})", [0, 1, 2, 3].map(value).join(", "))
        };
        let (quad_type, sum) = match ty.starts_with("vec") {
            true => {
                let term = |at| call("multiply", dtype, &["a", &format!("b[{at}]")]);
                (
                    format!("array<{ty}, 4>"),
                    quad(&|at| call("add", dtype, &[&term(at), &format!("c[{at}]")])),
                )
            }
            false => (format!("vec4<{ty}>"), "a * b + c".to_owned()),
        };
        emit!(
            out,
            "alias Quad = {quad_type};\nfn madd(a: {ty}, b: Quad, c: Quad) -> Quad {{ return {sum}; }}"
        );

        let coordinates: Vec<_> = (0..self.rank).map(|axis| format!("c{axis}: u32")).collect();
        let coordinates = coordinates.join(", ");
        let binding = self.streams[0].binding.unwrap_or_default();
        let row = |at| {
            format!(
                "read{binding}(at + min({at}u, {} - 1u - c{m}) * {})",
                self.extent(m),
                self.stride(0, m)
            )
        };
        emit!(
            out,
            "fn left({coordinates}) -> Quad {{\n    let at = {};",
            self.address(0, 0..self.rank)
        );
        emit!(
            out,
            "    return {};\n}}\nfn right({coordinates}) -> Quad {{",
            quad(&row)
        );
        self.load(out, 1);
        emit!(
            out,
            "    return {};\n}}",
            quad(&|lane| format!("s1_{lane}"))
        );

        let [continues] = sink_arguments();
        emit!(out, "fn put({coordinates}, sums: Quad) {{");
        emit!(
            out,
            "    if (c{m} >= {}) | (c{n} >= {}) {{ return; }}",
            self.extent(m),
            self.extent(n)
        );
        emit!(out, "    var all = sums;\n    if {continues} != 0u {{");
        self.load(out, 2);
        let total = |lane| {
            call(
                "add",
                dtype,
                &[&format!("s2_{lane}"), &format!("sums[{lane}]")],
            )
        };
        emit!(out, "    all = {};\n    }}", quad(&total));
        self.store(out, "0u", |lane| format!("all[{lane}]"));
        emit!(out, "}}");
    }

    pub(super) fn product(&self, out: &mut String, product: Product) {
        let Product {
            blocks,
            depth,
            is_along_k,
        } = product;
        let (slab, both) = (product.slab_quads(0), product.workgroup_quads());
        let [m, n, k] = [3, 2, 1].map(|back| self.rank - back);
        self.quad_functions(out);
        emit!(out, "var<workgroup> slabs: array<Quad, {both}>;");
        self.entry(out, "array_matmul");
        emit!(
            out,
            "    let tile = min(group, {} - 1u);",
            super::wgsl::argument(2)
        );
        self.coordinates(out, "tile", 0..k, |axis| {
            if axis < m {
                1
            } else {
                4 * product.quads(axis - m)
            }
        });
        let batch: String = (0..m).map(|axis| format!("c{axis}, ")).collect();
        // A warp takes 4 rows of threads by 8 columns, so that it reads few different quads.
        emit!(out, "    let row = thread / 64u * 4u + thread % 32u / 8u;");
        emit!(
            out,
            "    let column = thread / 32u % 2u * 8u + thread % 8u;"
        );
        emit!(out, "    let terms = {};", self.extent(k));
        let sums =
            || (0..4 * blocks[0]).flat_map(|row| (0..blocks[1]).map(move |block| (row, block)));
        sums().for_each(|(row, block)| emit!(out, "    var sum{row}_{block} = Quad();"));

        // Each of the quads that a thread moves: its name, and how it is loaded and stored.
        let (mut fetch, mut stash) = (String::new(), String::new());
        for (factor, (function, axis)) in [("left", m), ("right", n)].into_iter().enumerate() {
            let quads = product.quads(factor);
            for part in 0..(quads * depth).div_ceil(THREADS) {
                let (name, number) = (
                    format!("{function}{part}"),
                    format!("(thread + {}u)", part * THREADS),
                );
                let (term, quad) = match is_along_k[factor] {
                    true => (
                        format!("{number} % {depth}u"),
                        format!("{number} / {depth}u"),
                    ),
                    false => (
                        format!("{number} / {quads}u"),
                        format!("{number} % {quads}u"),
                    ),
                };
                let last = format!("({} - 1u) & ~3u", self.extent(axis));
                emit!(
                    out,
                    "    let {name}_at = min(c{axis} + {quad} * 4u, {last});\n    var {name} = Quad();"
                );
                let place = if axis == m {
                    format!("{name}_at, 0u")
                } else {
                    format!("0u, {name}_at")
                };
                emit!(fetch, "    {name} = Quad();");
                emit!(
                    fetch,
                    "    if first + {term} < terms {{ {name} = {function}({batch}{place}, first + {term}); }}"
                );
                let store = format!(
                    "slabs[side + {}u + {term} * {}u + {quad}] = {name};",
                    factor * slab,
                    quads + 1
                );
                match quads * depth < THREADS {
                    true => emit!(stash, "    if thread < {}u {{ {store} }}", quads * depth),
                    false => emit!(stash, "    {store}"),
                }
            }
        }
        emit!(
            out,
            "    var first = 0u;\n    var side = 0u;\n{fetch}    while first < terms {{"
        );
        emit!(
            out,
            "{stash}    workgroupBarrier();\n    first += {depth}u;\n{fetch}"
        );
        for term in 0..depth {
            for (factor, (name, own)) in [("a", "row"), ("b", "column")].into_iter().enumerate() {
                for block in 0..blocks[factor] {
                    let at = factor * slab + term * (product.quads(factor) + 1) + block * SIDE;
                    emit!(
                        out,
                        "    let {name}{term}_{block} = slabs[side + {own} + {at}u];"
                    );
                }
            }
            for (row, block) in sums() {
                let factors = format!("a{term}_{}[{}], b{term}_{block}", row / 4, row % 4);
                emit!(
                    out,
                    "    sum{row}_{block} = madd({factors}, sum{row}_{block});"
                );
            }
        }
        emit!(
            out,
            "    side = {}u - side;\n    }}\n    if !is_launched {{ return; }}",
            both / 2
        );
        for (row, block) in sums() {
            let (down, across) = (row / 4 * 4 * SIDE + row % 4, block * 4 * SIDE);
            emit!(
                out,
                "    put({batch}c{m} + row * 4u + {down}u, c{n} + column * 4u + {across}u, 0u, sum{row}_{block});"
            );
        }
        emit!(out, "}}");
    }
}
