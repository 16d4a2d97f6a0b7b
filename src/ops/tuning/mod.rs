//! Timing a planner's candidates on the user's own device, and keeping the winners.
//!
//! A planner has a few [`Knob`]s, each with a short list of values. Nothing but those values can come out of the
//! cache, so a damaged file cannot make a plan that the planner would not.

mod search;
mod store;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::search::Start;
pub(super) use self::store::save;
use crate::device::Device;
use crate::error::Result;

/// A decision that a planner leaves to measurement.
pub(super) struct Knob {
    pub name: &'static str,
    /// The first is a poor one on a large GPU.
    pub values: &'static [u32],
}

/// The knobs that are not left to the planner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Choice(BTreeMap<String, u32>);

impl Choice {
    pub fn get(&self, knob: &Knob) -> Option<u32> {
        self.0
            .get(knob.name)
            .copied()
            .filter(|it| knob.values.contains(it))
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = Vec::from_iter(self.0.iter().map(|(name, value)| format!("{name}={value}")));
        f.write_str(&if parts.is_empty() {
            "default".to_owned()
        } else {
            parts.join(" ")
        })
    }
}

/// A kind of work that has one choice: a transform of one shape, or the sorts of one type and about one size.
pub(super) trait Subject: Send + Sync {
    fn name(&self) -> String;

    fn knobs(&self) -> &'static [Knob];

    /// The kernels and launches that `choice` comes to. A stored choice is stale once this has changed.
    fn describe(&self, gpu: &Device, choice: &Choice) -> Result<String>;

    /// Makes data, and finds the right result on the CPU.
    fn prepare<'a>(&'a self, gpu: &'a Device) -> Result<Box<Trial<'a>>>;
}

/// Runs a candidate, checks its result, and returns its time.
pub(super) type Trial<'a> = dyn FnMut(&Choice) -> Result<Duration> + 'a;

/// What tuning found for one kind of work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The work, such as `sort/u32+u32/large`. The wording may change between releases.
    pub name: String,
    /// The winning settings, in words.
    pub choice: String,
    /// How many different plans were timed.
    pub candidates: usize,
    /// The time of the plan that is used without tuning.
    pub before: Duration,
    /// The winner's time.
    pub after: Duration,
}

/// What a device keeps about tuning.
#[derive(Default)]
struct State {
    /// While [`Device::tune`] runs its closure.
    wanted: parking_lot::Mutex<Option<Vec<Arc<dyn Subject>>>>,
    /// Found by this device, so that they hold even where the cache cannot be written.
    found: parking_lot::Mutex<BTreeMap<String, Choice>>,
}

/// The choice for `subject`. It may read a file, so its caller keeps the result with [`Device::cached`].
pub(super) fn choice(gpu: &Device, subject: impl Subject + 'static) -> Choice {
    let (state, name) = (gpu.layer_state::<State>(), subject.name());
    let found = state.found.lock().get(&name).cloned();
    let choice = found
        .or_else(|| store::load(gpu, &subject))
        .unwrap_or_default();
    if let Some(wanted) = &mut *state.wanted.lock()
        && wanted.iter().all(|it| it.name() != name)
    {
        wanted.push(Arc::new(subject));
    }
    choice
}

impl Device {
    /// Runs `work` once, and then times other plans for each sort and transform that it planned or ran. Every
    /// result is verified. The winners are kept in the user's cache folder, and later plans on this kind of device
    /// use them, in any process. Nothing else ever tunes.
    ///
    /// ```no_run
    /// let gpu = isogpu::Device::best()?;
    /// let (mut keys, mut image) = (gpu.alloc::<f32>(1_000_000)?, gpu.alloc(1080 * 1920)?);
    /// let tuned = gpu.tune(|| {
    ///     gpu.sort(&mut keys)?;
    ///     gpu.fft::<f32>(&[1080, 1920]).plan()?.forward(&mut image)
    /// })?;
    /// for it in tuned {
    ///     println!("{}: {:?}, from {:?}", it.name, it.after, it.before);
    /// }
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    ///
    /// Strict transforms, and the CPU's own code, have nothing to tune. A [`Sequence`](crate::Sequence) keeps the
    /// plans that it was recorded with.
    pub fn tune(&self, work: impl FnOnce() -> Result<()>) -> Result<Vec<Tuned>> {
        self.tune_from(Start::Default, work)
    }

    pub(crate) fn tune_from(
        &self,
        start: Start,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Tuned>> {
        let state = self.layer_state::<State>();
        self.sync()?;
        *state.wanted.lock() = Some(Vec::new());
        // So that each plan asks for its choice again.
        self.forget_plans();
        let worked = work().and_then(|()| self.sync());
        let wanted = state.wanted.lock().take().unwrap_or_default();
        worked?;
        let tune = |subject: &Arc<dyn Subject>| {
            let (choice, tuned) = search::run(self, &**subject, start)?;
            save(self, &**subject, &choice);
            state.found.lock().insert(subject.name(), choice);
            Ok(tuned)
        };
        let tuned = wanted.iter().map(tune).collect();
        self.forget_plans();
        tuned
    }
}

/// The median time of `work` on the device's clock. `prepare` is queued before each run, untimed.
pub(super) fn time(
    gpu: &Device,
    mut prepare: impl FnMut() -> Result<()>,
    work: impl Fn() -> Result<()>,
) -> Result<Duration> {
    /// Runs go on until there are this many, or they have taken this long.
    const ENOUGH: (usize, Duration) = (15, Duration::from_millis(100));
    let mut times = Vec::new();
    while times.len() < 3 || times.len() < ENOUGH.0 && times.iter().sum::<Duration>() < ENOUGH.1 {
        prepare()?;
        times.push(gpu.time(&work)?);
    }
    times.sort_unstable();
    Ok(times[times.len() / 2])
}

/// Words that look random.
pub(super) fn noise(len: usize) -> impl Iterator<Item = u32> {
    let mut state = 0u64;
    (0..len).map(move |_| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (state >> 32) as u32
    })
}
