//! The messages between `check` and a worker, and the worker's side of the exchange.
//!
//! A worker answers each request on standard input with one reply on standard output. It opens no file.

use std::io::{self, BufReader};
use std::sync::mpsc;

use serde::{Deserialize, Serialize};

use super::frame::{self, Arrays, Reader};
use super::report::Machine;
use crate::backend::cpu::exec::Settings;
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::info::{DeviceId, DeviceInfo, Profile};
use crate::shader::variation::Variation;
use crate::workload::case::run::Outcome;
use crate::workload::case::{Case, Place, Plan};

pub(super) const REQUEST: &str = "request";
pub(super) const REPLY: &str = "reply";

/// How kernels are to run. All but `untouched` is for the CPU backend, and others ignore it.
///
/// A key that the first release lacks is left out at its default, so that its workers can still serve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Manner {
    pub sanitize: bool,
    pub fuse: Option<bool>,
    pub flush_subnormals: bool,
    pub subgroup_size: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variation: Option<Variation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_rounds: Option<u64>,
    /// Built-in operations run as the kernels that GPUs have, so that the rest applies to them too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub portable_ops: bool,
    /// CUDA runs the PTX of CUDA kernels as it is. It needs `allow_native`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub untouched: bool,
}

impl Manner {
    pub fn of(settings: Settings) -> Self {
        Self {
            sanitize: settings.sanitize,
            fuse: settings.fuse,
            flush_subnormals: settings.flush_subnormals,
            subgroup_size: settings.subgroup_size,
            variation: settings.variation,
            most_rounds: settings.most_rounds,
            portable_ops: true,
            untouched: false,
        }
    }
}

/// A worker refuses a key that it does not know, rather than run something other than what was asked.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) enum Request {
    Survey,
    Run {
        device: DeviceId,
        like: Option<Box<Profile>>,
        manner: Box<Manner>,
        allow_native: bool,
        /// In the format of a case file.
        case: String,
        /// The names that the case has for the message's arrays.
        files: Vec<String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Reply {
    Survey {
        machine: Machine,
        devices: Vec<DeviceInfo>,
    },
    Ran {
        outcome: Outcome,
        /// The step and buffer of each of the message's arrays.
        reads: Vec<(Place, String)>,
    },
    Refused(Error),
}

/// Serves until standard input closes.
pub(crate) fn serve() -> Result<()> {
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let mut reader = Reader::new(BufReader::new(io::stdin()), None);
        while !reader.is_at_end() {
            let request = reader.read::<Request>(REQUEST);
            let is_broken = request.is_err();
            if sender.send(request).is_err() || is_broken {
                return;
            }
        }
        // Even in the middle of a case: over ssh, this is all that a hung worker hears of its deadline.
        exit_at_once();
    });
    let mut held = None;
    for request in requests {
        let answer = request.and_then(|(request, arrays)| answer(request, arrays, &mut held));
        let (reply, arrays) = answer.unwrap_or_else(|error| (Reply::Refused(error), Vec::new()));
        frame::write(&mut io::stdout().lock(), REPLY, &reply, &arrays)
            .map_err(|error| Error::new(ErrorKind::Io, format!("cannot reply: {error}")))?;
    }
    Err(Error::invalid_argument(
        "a worker takes its requests from `isogpu check`",
    ))
}

/// A driver's exit handlers may wait for a kernel that never ends, so they get a moment and no more.
fn exit_at_once() -> ! {
    std::thread::spawn(|| {
        std::thread::sleep(std::time::Duration::from_secs(2));
        std::process::abort();
    });
    std::process::exit(0)
}

/// Each case has a device of its own. The last one is `held`, so that the driver stays loaded.
pub(super) fn answer(
    request: Request,
    arrays: Arrays,
    held: &mut Option<Device>,
) -> Result<(Reply, Arrays)> {
    let Request::Run {
        device,
        like,
        manner,
        allow_native,
        case,
        files,
    } = request
    else {
        let survey = Device::list();
        let (machine, devices) = (Machine::this(survey.missing), survey.devices);
        return Ok((Reply::Survey { machine, devices }, Vec::new()));
    };
    let case = Case::parse(&case, files.into_iter().zip(arrays).collect())?;
    let mut plan = Plan::new(&case, allow_native)?;
    if manner.untouched {
        if !allow_native {
            return Err(Error::invalid_argument(
                "untouched PTX needs --allow-native",
            ));
        }
        plan = plan.untouched();
    }
    let mut builder = Device::builder().device(device).cpu_settings(Settings {
        sanitize: manner.sanitize,
        fuse: manner.fuse,
        flush_subnormals: manner.flush_subnormals,
        subgroup_size: manner.subgroup_size,
        variation: manner.variation,
        most_rounds: manner.most_rounds,
    });
    if manner.portable_ops {
        builder = builder.portable_ops(true);
    }
    if let Some(profile) = like {
        builder = builder.like(*profile);
    }
    let gpu = held.insert(plan.open(builder)?);
    let (outcome, readings) = plan.run_timed(gpu);
    gpu.trim();
    let (reads, arrays) = (readings.into_iter())
        .map(|it| ((it.place, it.buffer), it.values))
        .unzip();
    Ok((Reply::Ran { outcome, reads }, arrays))
}
