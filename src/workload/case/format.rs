//! The keys of a case file. `docs/cases.md` is their manual.
//!
//! A key that has its default is never written, so that a later release can add keys without changing
//! the fingerprint of any case.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use toml::{Table, Value};

use crate::error::ErrorKind;
use crate::info::Feature;
use crate::ops::fft::Norm;
use crate::workload::propagate::Method;
use crate::workload::tolerance::Tolerance;

pub(super) const VERSION: i64 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a table in which every key is optional and no other key is allowed.
macro_rules! table {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $key:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        pub(crate) struct $name {
            $($(#[$note])* #[serde(skip_serializing_if = "is_default")] pub $key: $type,)*
        }
    };
}

table!(Document {
    version: Option<i64>,
    name: String,
    about: String,
    seed: u32,
    like: Option<String>,
    blocking: Option<bool>,
    needs: Vec<Feature>,
    /// Reads each buffer after a step that changes it.
    trace: bool,
    sizes: BTreeMap<String, Size>,
    kernels: BTreeMap<String, Kernel>,
    buffers: BTreeMap<String, Data>,
    steps: Vec<Step>,
    known: Vec<Known>,
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a whole number, or [least, most], or an expression in quotes"
)]
pub(crate) enum Size {
    Fixed(u64),
    /// The seed picks one, ends included.
    Between([u64; 2]),
    Formula(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a size's name")]
pub(crate) enum Count {
    Number(u64),
    /// A name, or an expression.
    Size(String),
}

impl Default for Count {
    fn default() -> Self {
        Self::Number(0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a whole number, a size's name, or a list of them"
)]
pub(crate) enum Counts {
    One(Count),
    Many(Vec<Count>),
}

impl Counts {
    pub fn of(numbers: impl IntoIterator<Item = u64>) -> Self {
        Self::Many(numbers.into_iter().map(Count::Number).collect())
    }

    pub fn as_mut_slice(&mut self) -> &mut [Count] {
        match self {
            Self::One(count) => std::slice::from_mut(count),
            Self::Many(counts) => counts,
        }
    }

    pub fn as_slice(&self) -> &[Count] {
        match self {
            Self::One(count) => std::slice::from_ref(count),
            Self::Many(counts) => counts,
        }
    }
}

/// A difference that is accepted, for as long as it lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Known {
    pub device: String,
    pub reason: String,
}

table!(Kernel {
    file: Option<String>,
    /// Where the file is on this machine.
    #[serde(skip)]
    path: Option<std::path::PathBuf>,
    /// WGSL or PTX. Loading puts here what `file` holds, or what CUDA C compiles to.
    source: Option<String>,
    cuda: Option<String>,
    /// Of the CUDA C that `source` was compiled from. Loading sets it, whatever the file says.
    digest: Option<String>,
    include: Vec<String>,
    define: Table,
    arch: Option<u32>,
    fast_math: bool,
    entry: Option<String>,
    block: Option<Counts>,
    shared: Option<Count>,
    out_of_bounds: Bounds,
    strict_float: bool,
    twin: Option<Twin>,
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Bounds {
    #[default]
    Report,
    Ignore,
    Unchecked,
}

table!(Twin {
    file: Option<String>,
    cuda: Option<String>,
    ptx: Option<String>,
    entry: Option<String>,
});

table!(
    /// A buffer's first contents, or the values that a read expects.
    Data {
        r#type: Option<String>,
        shape: Option<Counts>,
        file: Option<String>,
        column: Option<String>,
        values: Option<Value>,
        bits: Option<Value>,
        fill: Option<Value>,
        generate: Option<Generator>,
        seed: Option<u32>,
        low: Option<Value>,
        high: Option<Value>,
        start: Option<Value>,
        step: Option<Value>,
        period: Option<Count>,
        at: Option<Count>,
        width: Option<Value>,
    }
);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Generator {
    Uniform,
    Normal,
    Bits,
    Phase,
    Ramp,
    Impulse,
    Gaussian,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Step {
    #[serde(flatten)]
    pub action: Action,
    /// The error that this step is to be blamed for.
    #[serde(skip_serializing_if = "is_default")]
    pub fails: Option<ErrorKind>,
    /// Fields that the error is to have.
    #[serde(skip_serializing_if = "is_default")]
    pub fails_with: Table,
    /// The most time that the device may take over it.
    #[serde(skip_serializing_if = "is_default")]
    pub max_ms: Option<f64>,
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self {
            action,
            fails: None,
            fails_with: Table::new(),
            max_ms: None,
        }
    }
}

/// Each has one key that names it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Action {
    Allocate(Allocate),
    Free(Free),
    Copy(CopyTo),
    Launch(Launch),
    Sort(Sort),
    Fft(Fft),
    Propagate(Box<Propagate>),
    Read(Box<Read>),
    Sync(Wait),
    Inject(Inject),
    Repeat {
        repeat: Count,
        #[serde(skip_serializing_if = "is_default")]
        flat_memory: bool,
        #[serde(skip_serializing_if = "is_default")]
        each: Lists,
        steps: Vec<Step>,
    },
}

/// Names, and the value that each has in one round after another.
pub(crate) type Lists = BTreeMap<String, Vec<Value>>;

const VERBS: [&str; 11] = [
    "allocate",
    "free",
    "copy",
    "launch",
    "sort",
    "fft",
    "propagate",
    "read",
    "sync",
    "inject",
    "repeat",
];

table!(Allocate { allocate: String });
table!(Free { free: String });
table!(CopyTo {
    copy: String,
    into: String,
});
table!(Wait { sync: bool });

table!(Launch {
    launch: String,
    threads: Option<Counts>,
    workgroups: Option<Counts>,
    bind: BTreeMap<String, String>,
    set: Table,
    reference: Option<Product>,
});

table!(
    /// What a kernel does, so that the reference can follow it.
    Product {
        multiply: String,
        by: String,
    }
);

table!(Sort {
    sort: String,
    values: Option<String>,
    descending: bool,
});

table!(Fft {
    fft: String,
    into: Option<String>,
    inverse: bool,
    axes: Option<Vec<isize>>,
    norm: Norm,
    strict_float: bool,
});

table!(Propagate {
    propagate: String,
    betas: String,
    coupling: Option<String>,
    config: Fibre,
});

table!(Fibre {
    wavelength: f64,
    dt: f64,
    length: f64,
    steps: u64,
    raman_fraction: f64,
    self_steepening: bool,
    method: Method,
    planes: Option<usize>,
    tolerance: Option<f64>,
});

table!(Read {
    read: String,
    every: Option<u64>,
    expect: Option<Data>,
    tolerance: Option<Tolerance>,
});

table!(Inject {
    inject: Option<Fault>,
    after: u32,
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fault {
    DeviceLost,
    OutOfMemory,
}

table!(RepeatHead {
    repeat: Count,
    flat_memory: bool,
    each: Lists,
});

// By hand, since an error from serde's untagged enums names neither the key nor its line.
impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(StepVisitor)
    }
}

struct StepVisitor;

impl<'de> Visitor<'de> for StepVisitor {
    type Value = Step;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a step, which is a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Step, A::Error> {
        let (mut keys, mut steps) = (Table::new(), None);
        let (mut fails, mut fails_with, mut max_ms) = (None, Table::new(), None);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "fails" => fails = Some(map.next_value()?),
                "fails_with" => fails_with = map.next_value()?,
                "max_ms" => max_ms = Some(map.next_value()?),
                "steps" => steps = Some(map.next_value()?),
                _ => drop(keys.insert(key, map.next_value()?)),
            }
        }
        Ok(Step {
            action: action(keys, steps).map_err(de::Error::custom)?,
            fails,
            fails_with,
            max_ms,
        })
    }
}

fn action(keys: Table, steps: Option<Vec<Step>>) -> Result<Action, String> {
    fn parse<T: DeserializeOwned>(keys: Table) -> Result<T, String> {
        (keys.try_into()).map_err(|error| error.to_string().trim().replace('\n', " "))
    }
    let verbs = Vec::from_iter(VERBS.into_iter().filter(|&verb| keys.contains_key(verb)));
    let [verb] = verbs[..] else {
        return Err(format!(
            "a step needs exactly one of the keys {}; this one has {}",
            VERBS.join(", "),
            crate::shader::quoted_list(&Vec::from_iter(keys.keys()))
        ));
    };
    // Such a key would be left out when the case is written again, as it is for a worker.
    if keys[verb].as_str() == Some("") || keys[verb].as_bool() == Some(false) {
        return Err(format!("`{verb}` cannot be empty or false"));
    }
    Ok(match (verb, steps) {
        ("repeat", Some(steps)) => {
            let head: RepeatHead = parse(keys)?;
            Action::Repeat {
                repeat: head.repeat,
                flat_memory: head.flat_memory,
                each: head.each,
                steps,
            }
        }
        ("repeat", None) | (_, Some(_)) => return Err("`repeat` and `steps` go together".into()),
        ("allocate", _) => Action::Allocate(parse(keys)?),
        ("free", _) => Action::Free(parse(keys)?),
        ("copy", _) => Action::Copy(parse(keys)?),
        ("launch", _) => Action::Launch(parse(keys)?),
        ("sort", _) => Action::Sort(parse(keys)?),
        ("fft", _) => Action::Fft(parse(keys)?),
        ("propagate", _) => Action::Propagate(parse(keys)?),
        ("read", _) => Action::Read(parse(keys)?),
        ("sync", _) => Action::Sync(parse(keys)?),
        _ => Action::Inject(parse(keys)?),
    })
}

/// Visits every step, those inside a `repeat` included.
pub(super) fn for_each_step<E>(
    steps: &mut [Step],
    visit: &mut impl FnMut(&mut Step) -> Result<(), E>,
) -> Result<(), E> {
    steps.iter_mut().try_for_each(|step| {
        visit(step)?;
        match &mut step.action {
            Action::Repeat { steps, .. } => for_each_step(steps, visit),
            _ => Ok(()),
        }
    })
}
