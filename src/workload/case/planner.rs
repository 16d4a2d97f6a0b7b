//! Checks a case without a device, and makes its [`Plan`].

use std::collections::BTreeMap;

use toml::Value;

use super::Case;
use super::data::{Contents, MAX_DATA_BYTES, Maker};
use super::fibre::FibreOp;
use super::format::{self, Action, Bounds, Counts, Document, Lists, Step};
use super::plan::{BufferId, Declared, Event, FftOp, LaunchOp, Node, Op, Plan, ReadOp};
use crate::error::{Error, Result};
use crate::info::Profile;
use crate::io::{Array, DType, Shape, invalid_file};
use crate::shader::lift::is_ptx;
use crate::shader::{Twin, quoted_list};
use crate::workload::launch::{Extent, KernelSpec, PreparedKernel};

const MAX_WRITTEN_STEPS: usize = 10_000;
const MAX_EXECUTED_STEPS: u64 = 10_000_000;
/// Reads and expected errors, each of which a report holds.
const MAX_RECORDS: usize = 10_000;
const MAX_NESTING: usize = 8;
const MAX_LIST_LEN: usize = 1000;

impl Plan {
    /// Twins and unchecked kernels are refused unless `allow_native`.
    pub fn new(case: &Case, allow_native: bool) -> Result<Self> {
        let document = &case.document;
        let mut planner = Planner {
            document,
            maker: Maker::new(document, &case.attachments),
            allow_native,
            buffers: Vec::new(),
            current: BTreeMap::new(),
            forms: BTreeMap::new(),
            written: BTreeMap::new(),
            layouts: BTreeMap::new(),
            kernels: BTreeMap::new(),
            nodes: Vec::new(),
        };
        for name in document.sizes.keys() {
            planner.maker.sizes.evaluate(name)?;
        }
        planner.declare_buffers()?;
        if document.steps.is_empty() {
            return Err(invalid_file("the case has no steps"));
        }
        let top = planner.steps(&document.steps, "")?;
        let plan = Self {
            buffers: planner.buffers,
            nodes: planner.nodes,
            top,
            like: document.like.as_deref().map(named_profile).transpose()?,
            blocking: document.blocking,
            needs: document.needs.clone(),
            trace: document.trace,
            is_untouched: false,
        };
        plan.rehearse()?;
        Ok(plan)
    }

    fn executed_steps(&self, nodes: &[usize]) -> u64 {
        let steps = nodes.iter().map(|&node| match &self.nodes[node].op {
            Op::Repeat { rounds, turns, .. } => {
                let most = turns.iter().map(|body| self.executed_steps(body)).max();
                rounds.saturating_mul(most.unwrap_or(0).max(1))
            }
            _ => 1,
        });
        steps.fold(0, |sum, steps| sum.saturating_add(steps.max(1)))
    }

    /// Holds the case to its limits, and finds any use of a buffer that has been freed.
    fn rehearse(&self) -> Result<()> {
        let over =
            |what: &str, limit: u64| invalid_file(format!("over the limit of {limit} {what}"));
        if self.executed_steps(&self.top) > MAX_EXECUTED_STEPS {
            return Err(over("steps, counting each round", MAX_EXECUTED_STEPS));
        }
        let used = Vec::from_iter(self.nodes.iter().map(|node| node.op.used()));
        let mut is_freed = vec![false; self.buffers.len()];
        let (mut records, mut bytes) = (0, 0u64);
        self.walk(&mut |moment, event| {
            let node = &self.nodes[moment.node];
            match (event, &node.op) {
                (Event::RoundsDone(_), _) => return Ok(()),
                (Event::Outdated(buffer), _) => {
                    is_freed[buffer] = false;
                    return Ok(());
                }
                (Event::Read(buffer), Op::Read(_)) => {
                    bytes = bytes.saturating_add(self.buffers[buffer].contents.bytes() as u64);
                    records += 1;
                }
                (_, Op::Allocate(buffer)) => is_freed[*buffer] = false,
                (_, Op::Free(buffer)) => is_freed[*buffer] = true,
                _ => {}
            }
            records += usize::from(node.fails.is_some());
            let mistake = match used[moment.node].iter().find(|&&it| is_freed[it]) {
                Some(&it) => invalid_file(format!("`{}` has been freed", self.buffers[it].name)),
                None if records > MAX_RECORDS => over("reads and errors", MAX_RECORDS as u64),
                None if bytes > MAX_DATA_BYTES => over("bytes read", MAX_DATA_BYTES),
                None => return Ok(()),
            };
            Err(mistake.context(self.place(moment)))
        })
    }
}

/// Never a file, which the machine of a remote worker would not have.
fn named_profile(name: &str) -> Result<Profile> {
    match Profile::NAMES.contains(&name) {
        true => Profile::load(name),
        false => Err(invalid_file(format!(
            "`like` is `{name}`, and has to be one of {}",
            Profile::NAMES.join(", ")
        ))),
    }
}

type Settings = Vec<(String, String)>;
/// A kernel's name, settings, block and dynamic shared memory.
type KernelKey = (String, Settings, Option<[u32; 3]>, Option<u32>);

struct Planner<'a> {
    document: &'a Document,
    maker: Maker<'a>,
    allow_native: bool,
    buffers: Vec<Declared>,
    /// What each name stands for under the sizes as they are now.
    current: BTreeMap<&'a str, BufferId>,
    /// What each name stands for under any sizes so far, by the numbers that those put into it.
    forms: BTreeMap<(&'a str, Vec<u64>), BufferId>,
    /// The first node of each step, by its number.
    written: BTreeMap<String, usize>,
    /// The padded type, or none, that each buffer has been used as.
    layouts: BTreeMap<BufferId, Option<String>>,
    kernels: BTreeMap<KernelKey, PreparedKernel>,
    nodes: Vec<Node>,
}

impl Planner<'_> {
    /// Makes each buffer whose sizes have values that it has not had.
    fn declare_buffers(&mut self) -> Result<()> {
        for (family, (name, data)) in self.document.buffers.iter().enumerate() {
            let about = |error: Error| error.context(format!("buffer `{name}`"));
            let form = (name.as_str(), self.maker.numbers_in(data).map_err(about)?);
            let buffer = *self.forms.entry(form).or_insert(self.buffers.len());
            if buffer == self.buffers.len() {
                self.buffers.push(Declared {
                    name: name.clone(),
                    family,
                    contents: self.maker.contents(name, data, None).map_err(about)?,
                    padded: None,
                });
            }
            self.current.insert(name, buffer);
        }
        Ok(())
    }

    /// A loop's steps, once for each place in its lists. The names keep the values of its last round.
    fn turns(
        &mut self,
        steps: &[Step],
        number: &str,
        lists: &Lists,
        rounds: u64,
    ) -> Result<Vec<Vec<usize>>> {
        let Some(len) = lists.values().next().map(Vec::len) else {
            return Ok(vec![self.steps(steps, &format!("{number}."))?]);
        };
        if !(1..=MAX_LIST_LEN).contains(&len) || lists.values().any(|it| it.len() != len) {
            return Err(invalid_file(format!(
                "step {number}: the lists of `each` are all of one length, from 1 to {MAX_LIST_LEN}"
            )));
        }
        let mut turns = Vec::new();
        for turn in 0..rounds.clamp(1, len as u64) as usize {
            self.maker.step_to(lists, turn);
            let body = self
                .declare_buffers()
                .and_then(|()| self.steps(steps, &format!("{number}.")));
            turns.push(
                body.map_err(|it| it.context(format!("round {} of step {number}", turn + 1)))?,
            );
        }
        self.maker
            .step_to(lists, (rounds.saturating_sub(1) % len as u64) as usize);
        self.declare_buffers()?;
        Ok(turns)
    }

    fn steps(&mut self, steps: &[Step], outer: &str) -> Result<Vec<usize>> {
        if outer.matches('.').count() > MAX_NESTING {
            return Err(invalid_file(format!(
                "step {outer}1: repeats nest deeper than the limit of {MAX_NESTING}"
            )));
        }
        let mut planned = Vec::new();
        for (step, number) in steps.iter().zip(1..) {
            let (number, action) = (format!("{outer}{number}"), describe(&step.action));
            let about = |error: Error| error.context(format!("step {number} ({action})"));
            let (rounds, turns) = match &step.action {
                Action::Repeat {
                    repeat,
                    each,
                    steps,
                    ..
                } => {
                    let rounds = self.maker.count(repeat).map_err(about)?;
                    (rounds, self.turns(steps, &number, each, rounds)?)
                }
                _ => (0, Vec::new()),
            };
            let op = self.op(step, rounds, turns).map_err(about)?;
            let first = *self
                .written
                .entry(number.clone())
                .or_insert(self.nodes.len());
            self.nodes.push(Node {
                op,
                first,
                number,
                action,
                fails: step.fails,
                fails_with: step.fails_with.clone(),
                max_ms: step.max_ms,
            });
            planned.push(self.nodes.len() - 1);
        }
        Ok(planned)
    }

    fn op(&mut self, step: &Step, rounds: u64, turns: Vec<Vec<usize>>) -> Result<Op> {
        if self.nodes.len() >= MAX_WRITTEN_STEPS {
            let message = format!("the case is over the limit of {MAX_WRITTEN_STEPS} steps");
            return Err(invalid_file(message));
        }
        if step.fails.is_none() && !step.fails_with.is_empty() {
            return Err(invalid_file("`fails_with` needs `fails`"));
        }
        let is_timed = matches!(
            step.action,
            Action::Launch(_)
                | Action::Sort(_)
                | Action::Fft(_)
                | Action::Propagate(_)
                | Action::Repeat { .. }
        );
        if step
            .max_ms
            .is_some_and(|most| !(is_timed && most > 0.0 && most.is_finite()))
        {
            return Err(invalid_file(
                "`max_ms` is a positive number, on a launch, a sort, a transform, a propagation or a repeat",
            ));
        }
        Ok(match &step.action {
            Action::Allocate(it) => Op::Allocate(self.buffer(&it.allocate)?),
            Action::Free(it) => Op::Free(self.buffer(&it.free)?),
            Action::Copy(it) => {
                let (from, into) = (self.plain(&it.copy)?, self.plain(&it.into)?);
                let [source, target] = [from, into].map(|it| &self.buffers[it].contents);
                if source.dtype != target.dtype {
                    return Err(invalid_file("the buffers are of different types"));
                }
                Op::Copy { from, into }
            }
            Action::Launch(launch) => match self.launch(launch, step.fails.is_some()) {
                Err(error) if step.fails == Some(error.kind()) => Op::Refuse(error),
                planned => Op::Launch(Box::new(planned?)),
            },
            Action::Sort(sort) => self.sort(sort)?,
            Action::Fft(fft) => Op::Fft(self.fft(fft)?),
            Action::Propagate(it) => {
                let field = self.plain(&it.propagate)?;
                let coupling = (it.coupling.as_ref().map(|it| self.constant(it))).transpose()?;
                let (contents, betas) = (&self.buffers[field].contents, self.constant(&it.betas)?);
                Op::Propagate(
                    field,
                    Box::new(FibreOp::new(contents, betas, coupling, &it.config)?),
                )
            }
            Action::Read(read) => Op::Read(self.read(read)?),
            Action::Sync(wait) if wait.sync => Op::Sync,
            Action::Sync(_) => return Err(invalid_file("`sync` can only be true")),
            Action::Inject(it) => Op::Inject(
                (it.inject).ok_or_else(|| invalid_file("`inject` names no fault"))?,
                it.after.into(),
            ),
            Action::Repeat { .. } if step.fails.is_some() => {
                return Err(invalid_file("`fails` belongs on a step inside the repeat"));
            }
            Action::Repeat { flat_memory, .. } => Op::Repeat {
                rounds,
                flat_memory: *flat_memory,
                turns,
            },
        })
    }

    fn buffer(&self, name: &str) -> Result<BufferId> {
        (self.current.get(name).copied())
            .ok_or_else(|| absent("buffer", name, &self.document.buffers))
    }

    /// A buffer whose first contents go to a step from the host.
    fn constant(&self, name: &str) -> Result<&Contents> {
        let buffer = self.buffer(name)?;
        match self
            .nodes
            .iter()
            .any(|it| it.op.written().contains(&buffer))
        {
            true => Err(invalid_file(format!(
                "`{name}` is a constant here, but an earlier step writes it"
            ))),
            false => Ok(&self.buffers[buffer].contents),
        }
    }

    /// A buffer whose bytes on the device are those of its array.
    fn plain(&mut self, name: &str) -> Result<BufferId> {
        let buffer = self.buffer(name)?;
        self.lay_out(buffer, None)?;
        Ok(buffer)
    }

    fn lay_out(&mut self, buffer: BufferId, padded_type: Option<&str>) -> Result<()> {
        let layout = padded_type.map(str::to_owned);
        match self.layouts.insert(buffer, layout.clone()) {
            Some(earlier) if earlier != layout => Err(invalid_file(format!(
                "`{}` is used as `{}`, which has padding or mixed types, and also as something else",
                self.buffers[buffer].name,
                earlier.or(layout).unwrap_or_default()
            ))),
            _ => Ok(()),
        }
    }

    /// Where the step `may_fail`, a missing binding is left for the device to refuse.
    fn launch(&mut self, launch: &format::Launch, may_fail: bool) -> Result<LaunchOp> {
        let mut settings = Vec::new();
        for (name, value) in &launch.set {
            self.flatten_setting(name, value, &mut settings)?;
        }
        let kernel = self.kernel(&launch.launch, settings)?;
        let (mut storage, mut uniforms) = (Vec::new(), kernel.set_uniforms()?);
        for (binding, name) in &launch.bind {
            let binding = &kernel.name_of(binding);
            if kernel.is_texture(binding) {
                storage.push((binding.clone(), self.plain(name)?));
                continue;
            }
            let buffer = self.buffer(name)?;
            let contents = &self.buffers[buffer].contents;
            match kernel.place(binding, contents.dtype, &contents.shape)? {
                Some(placed) if placed.is_storage() => {
                    self.lay_out(buffer, placed.padded_type())?;
                    self.buffers[buffer].padded = placed.padded_type().is_some().then_some(placed);
                    storage.push((binding.clone(), buffer));
                }
                Some(placed) => {
                    let packed = placed.pack(Array::clone(&*self.constant(name)?.array()?))?;
                    uniforms.push((binding.clone(), packed.bytes().to_vec()));
                }
                None => {}
            }
        }
        if !may_fail {
            let given = (storage.iter().map(|it| &*it.0)).chain(uniforms.iter().map(|it| &*it.0));
            kernel.require(&Vec::from_iter(given))?;
        }
        let writable = kernel.writable();
        let written = storage.iter().filter(|it| writable.contains(&it.0));
        let arrays = storage
            .iter()
            .map(|(name, it)| (name, &self.buffers[*it].contents));
        Ok(LaunchOp {
            images: kernel.images(arrays.map(|(name, it)| (&**name, it.dtype, &*it.shape)))?,
            extent: match (&launch.threads, &launch.workgroups) {
                (Some(threads), None) => Extent::Threads(self.extent(threads)?),
                (None, Some(workgroups)) => Extent::Workgroups(self.extent(workgroups)?),
                _ => return Err(invalid_file("give either `threads` or `workgroups`")),
            },
            written: written.map(|it| it.1).collect(),
            is_strict: self.document.kernels[&launch.launch].strict_float,
            product: (launch.reference.as_ref().map(|it| self.product(it))).transpose()?,
            kernel,
            storage,
            uniforms,
        })
    }

    /// Spells a value as `--set` does. A table sets the members of a struct.
    fn flatten_setting(&self, name: &str, value: &Value, settings: &mut Settings) -> Result<()> {
        match value {
            Value::Table(members) => members.iter().try_for_each(|(member, value)| {
                self.flatten_setting(&format!("{name}.{member}"), value, settings)
            }),
            _ => (self.maker.spell(value)).map(|text| settings.push((name.to_owned(), text))),
        }
    }

    fn kernel(&mut self, name: &str, settings: Settings) -> Result<PreparedKernel> {
        let kernels = &self.document.kernels;
        let declared = (kernels.get(name)).ok_or_else(|| absent("kernel", name, kernels))?;
        let block = (declared.block.as_ref().map(|it| self.extent(it))).transpose()?;
        let shared = (declared.shared.as_ref().map(|it| self.maker.count(it))).transpose()?;
        let shared = shared.map(|bytes| bytes.try_into().unwrap_or(u32::MAX));
        let key = (name.to_owned(), settings, block, shared);
        if let Some(kernel) = self.kernels.get(&key) {
            return Ok(kernel.clone());
        }
        let is_unchecked = declared.out_of_bounds == Bounds::Unchecked;
        if (is_unchecked || declared.twin.is_some()) && !self.allow_native {
            return Err(Error::invalid_argument(
                "no bounds check guards a twin or an unchecked kernel; pass --allow-native to run it",
            ));
        }
        let source = declared.source.clone();
        let extension = if source.as_deref().is_some_and(is_ptx) {
            "ptx"
        } else {
            "wgsl"
        };
        let mut kernel = PreparedKernel::new(&KernelSpec {
            name: (declared.file.clone()).unwrap_or_else(|| format!("{name}.{extension}")),
            block,
            shared,
            source: source.ok_or_else(|| invalid_file("the kernel needs `file` or `source`"))?,
            entry: declared.entry.clone(),
            settings: key.1.clone(),
            ignore_out_of_bounds: declared.out_of_bounds == Bounds::Ignore,
            strict_float: declared.strict_float,
            twin: declared.twin.as_ref().map(twin).transpose()?,
        })?;
        if is_unchecked {
            kernel = kernel.unchecked();
        }
        Ok(self.kernels.entry(key).or_insert(kernel).clone())
    }

    fn extent(&self, counts: &Counts) -> Result<[u32; 3]> {
        let wrong = || invalid_file("a launch takes one to three counts under 2^32");
        let counts = self.maker.counts(counts)?;
        let mut extent = [1; 3];
        for (axis, &count) in counts.iter().enumerate() {
            *extent.get_mut(axis).ok_or_else(wrong)? = count.try_into().map_err(|_| wrong())?;
        }
        (!counts.is_empty()).then_some(extent).ok_or_else(wrong)
    }

    fn product(&self, product: &format::Product) -> Result<[BufferId; 2]> {
        let buffers = [self.buffer(&product.multiply)?, self.buffer(&product.by)?];
        let [data, factors] = buffers.map(|it| &self.buffers[it].contents);
        match !data.dtype.is_integer() && data.len().is_multiple_of(factors.len()) {
            true => Ok(buffers),
            false => Err(invalid_file(
                "`multiply` has to hold floats, and a whole number of times as many as `by`",
            )),
        }
    }

    fn sort(&mut self, sort: &format::Sort) -> Result<Op> {
        use DType::*;
        let keys = self.plain(&sort.sort)?;
        let values = (sort.values.as_ref().map(|it| self.plain(it))).transpose()?;
        let dtype = |buffer: BufferId| self.buffers[buffer].contents.dtype;
        if !matches!(dtype(keys), U32 | I32 | F32 | U64 | I64 | F64) {
            return Err(invalid_file("keys are u32, i32, f32, u64, i64 or f64"));
        }
        if values.is_some_and(|it| it == keys || !matches!(dtype(it).size(), 4 | 8)) {
            return Err(invalid_file(
                "`values` is another buffer, with elements of 4 or 8 bytes",
            ));
        }
        Ok(Op::Sort {
            keys,
            values,
            descending: sort.descending,
        })
    }

    fn fft(&mut self, fft: &format::Fft) -> Result<FftOp> {
        let from = self.plain(&fft.fft)?;
        let into = self.plain(fft.into.as_ref().unwrap_or(&fft.fft))?;
        let sides = if fft.inverse {
            [into, from]
        } else {
            [from, into]
        };
        let [signal, spectrum] = sides.map(|it| &self.buffers[it].contents);
        if !spectrum.dtype.is_complex() || spectrum.dtype.real() != signal.dtype.real() {
            return Err(invalid_file(
                "a transform is of c64 or c128, or between f32 and c64, or between f64 and c128",
            ));
        }
        let rank = signal.shape.len() as isize;
        let mut axes = Vec::new();
        for &axis in fft.axes.as_deref().unwrap_or(&[-1]) {
            if !(-rank..rank).contains(&axis) || axes.contains(&(axis.rem_euclid(rank) as usize)) {
                return Err(invalid_file(format!(
                    "axis {axis} is repeated, or not one of {rank}"
                )));
            }
            axes.push(axis.rem_euclid(rank) as usize);
        }
        let last = *axes.last().ok_or_else(|| invalid_file("`axes` is empty"))?;
        let is_real = !signal.dtype.is_complex();
        let mut needed = signal.shape.clone();
        if is_real {
            needed[last] = needed[last] / 2 + 1;
        }
        if spectrum.shape != needed {
            let (needed, given) = (Shape(&needed), Shape(&spectrum.shape));
            return Err(invalid_file(format!(
                "the spectrum needs the shape {needed}, not {given}"
            )));
        }
        Ok(FftOp {
            from,
            into,
            shape: signal.shape.clone(),
            axes,
            inverse: fft.inverse,
            is_real,
            norm: fft.norm,
            is_strict: fft.strict_float,
        })
    }

    fn read(&mut self, read: &format::Read) -> Result<ReadOp> {
        let buffer = self.buffer(&read.read)?;
        let like = &self.buffers[buffer].contents;
        if read.tolerance.is_some_and(|it| !it.is_valid()) {
            return Err(invalid_file("a tolerance is finite, and not negative"));
        }
        if read.every == Some(0) {
            return Err(invalid_file("`every` is at least 1"));
        }
        if like.bytes() as u64 > MAX_DATA_BYTES {
            return Err(invalid_file(format!(
                "over the limit of {MAX_DATA_BYTES} bytes read"
            )));
        }
        let expect = (read.expect.as_ref())
            .map(|data| self.maker.contents(&read.read, data, Some(like))?.array());
        Ok(ReadOp {
            buffer,
            every: read.every.unwrap_or(1),
            expect: expect.transpose().map_err(|it| it.context("`expect`"))?,
            tolerance: read.tolerance,
        })
    }
}

fn absent<T>(what: &str, name: &str, declared: &BTreeMap<String, T>) -> Error {
    let names = quoted_list(&Vec::from_iter(declared.keys().take(20)));
    invalid_file(format!("there is no {what} `{name}`; the case has {names}"))
}

fn twin(declared: &format::Twin) -> Result<Twin> {
    let twin = match (&declared.file, &declared.cuda, &declared.ptx) {
        (None, Some(cuda), None) => Twin::cuda_c(cuda),
        (None, None, Some(ptx)) => Twin::ptx(ptx),
        _ => return Err(invalid_file("a twin has one of `file`, `cuda` and `ptx`")),
    };
    Ok(declared.entry.iter().fold(twin, Twin::entry))
}

fn describe(action: &Action) -> String {
    match action {
        Action::Allocate(it) => format!("allocate {}", it.allocate),
        Action::Free(it) => format!("free {}", it.free),
        Action::Copy(it) => format!("copy {}", it.copy),
        Action::Launch(it) => format!("launch {}", it.launch),
        Action::Sort(it) => format!("sort {}", it.sort),
        Action::Fft(it) if it.inverse => format!("inverse fft {}", it.fft),
        Action::Fft(it) => format!("fft {}", it.fft),
        Action::Propagate(it) => format!("propagate {}", it.propagate),
        Action::Read(it) => format!("read {}", it.read),
        Action::Sync(_) => "sync".to_owned(),
        Action::Inject(_) => "inject".to_owned(),
        Action::Repeat { .. } => "repeat".to_owned(),
    }
}
