//! A case that has been checked, and the order in which its steps happen.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::data::Contents;
use super::fibre::FibreOp;
use super::format::Fault;
use crate::error::{Error, ErrorKind, Result};
use crate::info::{Feature, Profile};
use crate::io::Array;
use crate::ops::fft::Norm;
use crate::workload::launch::{Extent, Images, Placement, PreparedKernel};
use crate::workload::tolerance::Tolerance;

/// A trace has each of a loop's first rounds, and then the powers of two.
const TRACED_ROUNDS: u64 = 16;
const MAX_TRACED_BYTES: usize = 1 << 30;
const MAX_TRACED_READS: usize = 1000;

/// One execution of one step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Place {
    /// Counted from 1. `3.2` is the second step inside the third. An array from a file has none.
    pub step: String,
    /// What the step does: `launch scale`.
    pub action: String,
    /// Inside a `repeat`, how many times the step has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<u64>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.step.is_empty() {
            return f.write_str(&self.action);
        }
        write!(f, "step {} ({})", self.step, self.action)?;
        (self.round).map_or(Ok(()), |round| write!(f, " in round {round}"))
    }
}

/// An index into [`Plan::buffers`].
pub(super) type BufferId = usize;

#[derive(Debug)]
pub(super) struct Declared {
    pub name: String,
    /// A name stands for another buffer under each set of sizes. This is the first of those.
    pub family: BufferId,
    pub contents: Contents,
    /// Set where a kernel's layout for it has padding or mixed types.
    pub padded: Option<Placement>,
}

#[derive(Debug)]
pub(super) struct LaunchOp {
    pub kernel: PreparedKernel,
    pub extent: Extent,
    pub storage: Vec<(String, BufferId)>,
    pub uniforms: Vec<(String, Vec<u8>)>,
    pub images: Images,
    pub written: Vec<BufferId>,
    pub is_strict: bool,
    /// The kernel multiplies the first by the second.
    pub product: Option<[BufferId; 2]>,
}

#[derive(Debug)]
pub(super) struct FftOp {
    pub from: BufferId,
    pub into: BufferId,
    /// That of the real side, if there is one.
    pub shape: Vec<usize>,
    pub axes: Vec<usize>,
    pub inverse: bool,
    pub is_real: bool,
    pub norm: Norm,
    pub is_strict: bool,
}

#[derive(Debug)]
pub(super) struct ReadOp {
    pub buffer: BufferId,
    pub every: u64,
    pub expect: Option<Arc<Array>>,
    pub tolerance: Option<Tolerance>,
}

#[derive(Debug)]
pub(super) enum Op {
    Allocate(BufferId),
    Free(BufferId),
    Copy {
        from: BufferId,
        into: BufferId,
    },
    Launch(Box<LaunchOp>),
    Sort {
        keys: BufferId,
        values: Option<BufferId>,
        descending: bool,
    },
    Fft(FftOp),
    Propagate(BufferId, Box<FibreOp>),
    Read(ReadOp),
    Sync,
    Inject(Fault, u64),
    /// An expected mistake that takes no device to find.
    Refuse(Error),
    Repeat {
        rounds: u64,
        flat_memory: bool,
        /// The rounds take these bodies in turn.
        turns: Vec<Vec<usize>>,
    },
}

impl Op {
    /// The buffers that have to exist. One that was never allocated is allocated then.
    pub fn used(&self) -> Vec<BufferId> {
        match self {
            Self::Copy { from, into } | Self::Fft(FftOp { from, into, .. }) => vec![*from, *into],
            Self::Launch(launch) => launch.storage.iter().map(|it| it.1).collect(),
            Self::Read(read) => vec![read.buffer],
            _ => self.written(),
        }
    }

    pub fn written(&self) -> Vec<BufferId> {
        match self {
            Self::Copy { into, .. } | Self::Fft(FftOp { into, .. }) => vec![*into],
            Self::Launch(launch) => launch.written.clone(),
            Self::Propagate(field, _) => vec![*field],
            Self::Sort { keys, values, .. } => std::iter::once(*keys).chain(*values).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Node {
    pub op: Op,
    /// A step has a node for each turn of the loops around it. This is the first.
    pub first: usize,
    pub number: String,
    pub action: String,
    pub fails: Option<ErrorKind>,
    pub fails_with: toml::Table,
    pub max_ms: Option<f64>,
}

/// A [`Place`], cheap enough to make for every step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Moment {
    pub node: usize,
    pub round: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// Anything but a read or a repeat.
    Step,
    /// By a read step, or for a trace.
    Read(BufferId),
    /// This many rounds of a repeat are over.
    RoundsDone(u64),
    /// The next step needs this buffer's name for one of other sizes.
    Outdated(BufferId),
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) buffers: Vec<Declared>,
    pub(super) nodes: Vec<Node>,
    pub(super) top: Vec<usize>,
    pub(super) like: Option<Profile>,
    pub(super) blocking: Option<bool>,
    pub(super) needs: Vec<Feature>,
    pub(super) trace: bool,
    pub(super) is_untouched: bool,
}

impl Plan {
    /// Has CUDA kernels run as their compiler left them. The caller must have the user's leave.
    pub fn untouched(mut self) -> Self {
        self.is_untouched = true;
        self
    }

    /// Why its kernels are not to run untouched.
    pub fn bar_to_untouched(&self) -> Option<&'static str> {
        let launches = Vec::from_iter(self.nodes.iter().filter_map(|node| match &node.op {
            Op::Launch(launch) if launch.kernel.is_cuda() => Some((node, launch)),
            _ => None,
        }));
        match launches
            .iter()
            .any(|(node, launch)| node.fails.is_some() || launch.kernel.ignores_overruns())
        {
            _ if launches.is_empty() => Some("the case launches no CUDA kernel"),
            true => Some("the case expects a fault, which nothing catches in untouched PTX"),
            false => None,
        }
    }

    pub(super) fn place(&self, moment: Moment) -> Place {
        let node = &self.nodes[moment.node];
        Place {
            step: node.number.clone(),
            action: node.action.clone(),
            round: node.number.contains('.').then_some(moment.round),
        }
    }

    /// For each launch as written, its grid and the lengths of its buffers.
    pub fn launches(&self) -> impl Iterator<Item = (Extent, Vec<usize>)> {
        self.nodes.iter().filter_map(|node| match &node.op {
            Op::Launch(launch) => {
                let lens = launch
                    .storage
                    .iter()
                    .map(|it| self.buffers[it.1].contents.len());
                Some((launch.extent, lens.collect()))
            }
            _ => None,
        })
    }

    /// Visits all that happens, in order, until `visit` fails.
    pub(super) fn walk<E>(
        &self,
        visit: &mut impl FnMut(Moment, Event) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut walk = Walk {
            plan: self,
            rounds: vec![0; self.nodes.len()],
            live: (self
                .buffers
                .iter()
                .enumerate()
                .any(|(at, it)| it.family != at))
            .then(|| (0..self.buffers.len()).collect()),
            traced_bytes: 0,
            traced_reads: 0,
        };
        walk.through(&self.top, visit)
    }
}

struct Walk<'a> {
    plan: &'a Plan,
    rounds: Vec<u64>,
    /// By family, the buffer that was named last. Only where sizes step.
    live: Option<Vec<BufferId>>,
    traced_bytes: usize,
    traced_reads: usize,
}

impl Walk<'_> {
    fn through<E>(
        &mut self,
        nodes: &[usize],
        visit: &mut impl FnMut(Moment, Event) -> Result<(), E>,
    ) -> Result<(), E> {
        for &node in nodes {
            let Node { op, first, .. } = &self.plan.nodes[node];
            self.rounds[*first] += 1;
            let round = self.rounds[*first];
            let moment = Moment { node, round };
            if let Some(live) = &mut self.live {
                let named = match *op {
                    Op::Allocate(buffer) | Op::Free(buffer) => vec![buffer],
                    _ => op.used(),
                };
                for buffer in named {
                    let last =
                        std::mem::replace(&mut live[self.plan.buffers[buffer].family], buffer);
                    if last != buffer {
                        visit(moment, Event::Outdated(last))?;
                    }
                }
            }
            match op {
                Op::Repeat { rounds, turns, .. } => {
                    for (done, body) in (1..=*rounds).zip(turns.iter().cycle()) {
                        self.through(body, visit)?;
                        visit(moment, Event::RoundsDone(done))?;
                    }
                }
                Op::Read(read) if round.is_multiple_of(read.every) => {
                    visit(moment, Event::Read(read.buffer))?
                }
                Op::Read(_) => {}
                op => {
                    visit(moment, Event::Step)?;
                    if self.plan.trace && (round <= TRACED_ROUNDS || round.is_power_of_two()) {
                        for buffer in op.written() {
                            if self.has_room_to_trace(buffer) {
                                visit(moment, Event::Read(buffer))?;
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn has_room_to_trace(&mut self, buffer: BufferId) -> bool {
        let bytes = self.plan.buffers[buffer].contents.bytes();
        self.traced_bytes = self.traced_bytes.saturating_add(bytes);
        self.traced_reads += 1;
        self.traced_bytes <= MAX_TRACED_BYTES && self.traced_reads <= MAX_TRACED_READS
    }
}
