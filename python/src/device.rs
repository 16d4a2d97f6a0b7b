//! `isogpu.Device`.

use std::path::PathBuf;

use isogpu::{Device, DeviceBuilder, DeviceId, Faults, Profile};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::convert::Type;
use crate::errors::OrRaise;
use crate::runtime::{self, Held};

/// What a device is opened with. Python gives these as attributes of the same names.
#[derive(Clone, Default, PartialEq, FromPyObject)]
pub struct Settings {
    like: Option<PathBuf>,
    sanitize: bool,
    blocking: Option<bool>,
    faults: Option<Injected>,
}

#[derive(Clone, Copy, PartialEq, FromPyObject)]
pub struct Injected {
    fail_allocation: Option<u64>,
    limit_memory: Option<u64>,
    lose_device_at: Option<u64>,
    lose_device_at_launch: Option<u64>,
}

impl Injected {
    fn faults(self) -> Faults {
        type Setter = fn(Faults, u64) -> Faults;
        let settings: [(_, Setter); 4] = [
            (self.fail_allocation, Faults::fail_allocation),
            (self.limit_memory, Faults::limit_memory),
            (self.lose_device_at, Faults::lose_device_at),
            (self.lose_device_at_launch, Faults::lose_device_at_launch),
        ];
        let set = |faults, (value, set): (Option<u64>, Setter)| {
            value.map_or(faults, |it| set(faults, it))
        };
        settings.into_iter().fold(Faults::new(), set)
    }
}

impl Settings {
    /// For the devices that are named, or else for any.
    pub fn builder(&self, names: Option<&[String]>) -> isogpu::Result<DeviceBuilder> {
        let mut builder = Device::builder().sanitize(self.sanitize);
        if let Some(names) = names {
            let ids: isogpu::Result<Vec<DeviceId>> = names.iter().map(|it| it.parse()).collect();
            builder = builder.devices(ids?);
        }
        if let Some(profile) = &self.like {
            builder = builder.like(Profile::load(profile)?);
        }
        if let Some(blocking) = self.blocking {
            builder = builder.blocking(blocking);
        }
        Ok(builder.faults(self.faults.map(Injected::faults).unwrap_or_default()))
    }
}

/// Arrays of two `Device`s cannot meet, so one name with the same settings is one device.
static OPENED: Mutex<Vec<(Settings, Device)>> = Mutex::new(Vec::new());

pub fn opened() -> Vec<Device> {
    Vec::from_iter(OPENED.lock().iter().map(|it| it.1.clone()))
}

fn open(name: Option<String>, settings: Settings) -> isogpu::Result<Device> {
    let find = |opened: &[(Settings, Device)], id| {
        let found = opened
            .iter()
            .find(|it| it.0 == settings && it.1.info().id == id);
        found.map(|it| it.1.clone())
    };
    if let Some(name) = &name
        && let Some(known) = find(&OPENED.lock(), name.parse()?)
    {
        return Ok(known);
    }
    let gpu = settings
        .builder(name.map(|it| [it]).as_ref().map(|it| &it[..]))?
        .open()?;
    let mut opened = OPENED.lock();
    let known = find(&opened, gpu.info().id);
    // One that is to fail is nobody else's.
    if known.is_none() && settings.faults.is_none() {
        opened.push((settings, gpu.clone()));
    }
    drop(opened);
    Ok(known.unwrap_or(gpu))
}

/// A GPU, or the CPU in its place.
///
/// `name` is `"cuda:0"`, `"vulkan"`, `"cpu"` or the like. Without one it is `ISOGPU_DEVICE`, or else the best.
///
/// - `like` imposes the limits and features of a profile, such as `"jetson-nano"`, or of a file from
///   `isogpu devices --json`.
/// - `strict_float` gives the same bits on every device.
/// - `sanitize` has the CPU look for data races in kernels.
/// - `blocking` waits after each launch, so that a call raises its own fault.
/// - `faults` injects failures. Each such device is a new one; otherwise equal arguments give equal devices.
#[pyclass(name = "Device", module = "isogpu", frozen)]
pub struct PyDevice(Held<Device>);

impl PyDevice {
    pub fn of(gpu: &Device) -> Self {
        Self(Held::new(gpu.clone()))
    }

    pub fn gpu(&self) -> &Device {
        &self.0
    }
}

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (name=None, *, like=None, strict_float=false, sanitize=false, blocking=None, faults=None))]
    fn new(
        py: Python<'_>,
        name: Option<String>,
        like: Option<PathBuf>,
        strict_float: bool,
        sanitize: bool,
        blocking: Option<bool>,
        faults: Option<Injected>,
    ) -> PyResult<Self> {
        runtime::note_drivers(py)?;
        let settings = Settings {
            like,
            sanitize,
            blocking,
            faults,
        };
        let gpu = runtime::detach(py, || open(name, settings)).or_raise(py)?;
        Ok(Self::of(&gpu.with_strict_float(strict_float)))
    }

    /// The name that opens it, such as `"cuda:0"`.
    #[getter]
    fn id(&self) -> String {
        self.0.info().id.to_string()
    }

    /// `"cuda"`, `"vulkan"`, `"metal"`, `"dx12"` or `"cpu"`.
    #[getter]
    fn backend(&self) -> &'static str {
        self.0.info().id.backend().name()
    }

    /// Whether its floats have the same bits as every other device's.
    #[getter]
    fn strict_float(&self) -> bool {
        self.0.has_strict_float()
    }

    /// `float64`, or `float32` on a device without that.
    #[getter]
    fn default_float(&self) -> Type {
        Type(isogpu::array::default_float(&self.0))
    }

    /// Its maker's name, driver, kind, features and limits, as `isogpu devices --json` has them.
    #[getter]
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let json = serde_json::json!(self.0.info()).to_string();
        py.import("json")?.call_method1("loads", (json,))
    }

    /// Why each better device was passed over.
    #[getter]
    fn skipped(&self) -> Vec<String> {
        Vec::from_iter(self.0.skipped().iter().map(ToString::to_string))
    }

    /// Waits for its queued work, and raises any fault in that.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        runtime::run_waiting(py, &self.0, || self.0.sync())
    }

    /// Gives the memory that it keeps for reuse back to the driver.
    fn trim(&self, py: Python<'_>) -> PyResult<()> {
        runtime::run_waiting(py, &self.0, || {
            self.0.trim();
            Ok(())
        })
    }

    fn _with_strict_float(&self, strict: bool) -> Self {
        Self::of(&self.0.with_strict_float(strict))
    }

    fn __eq__(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }

    fn __hash__(&self) -> u64 {
        std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, &*self.0)
    }

    fn __str__(&self) -> String {
        self.id()
    }

    fn __repr__(&self) -> String {
        let like = self
            .0
            .info()
            .like
            .as_ref()
            .map(|it| format!(", like={it:?}"));
        let strict = if self.strict_float() {
            ", strict_float=True"
        } else {
            ""
        };
        format!(
            "Device({:?}{}{strict})",
            self.id(),
            like.unwrap_or_default()
        )
    }
}

/// The default device of the process.
#[pyfunction]
pub fn best_device(py: Python<'_>) -> PyResult<Py<PyDevice>> {
    static BEST: pyo3::sync::PyOnceLock<Py<PyDevice>> = pyo3::sync::PyOnceLock::new();
    let open = || Py::new(py, PyDevice::new(py, None, None, false, false, None, None)?);
    Ok(BEST.get_or_try_init(py, open)?.clone_ref(py))
}

/// The name of each device, the best first.
#[pyfunction]
pub fn survey(py: Python<'_>) -> PyResult<Vec<String>> {
    runtime::note_drivers(py)?;
    let devices = runtime::detach(py, Device::list).devices;
    Ok(Vec::from_iter(devices.iter().map(|it| it.id.to_string())))
}
