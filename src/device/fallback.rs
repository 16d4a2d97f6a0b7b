//! Running work again on the next device when one fails.

use super::Device;
use super::builder::{DeviceBuilder, Skipped, none_left};
use super::health::Faults;
use crate::error::Result;

/// The result of work that ran with a fallback.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recovered<T> {
    /// What the work returned.
    pub value: T,
    /// The device that it succeeded on. [`Device::skipped`] lists those that did not even open.
    pub device: Device,
    /// The devices that it failed on first, and how.
    pub given_up: Vec<Skipped>,
}

impl DeviceBuilder {
    /// Runs `work` on the best device, and waits for it. If the device is at fault
    /// ([`ErrorKind::is_device_failure`](crate::ErrorKind::is_device_failure)), runs it again on the next:
    /// CUDA, then wgpu, then the CPU. The caller's own mistake is returned at once.
    ///
    /// ```
    /// # use isogpu::Device;
    /// let outcome = Device::builder().run(|gpu| gpu.upload(&[1.0f32, 2.0])?.download())?;
    /// for why in &outcome.given_up {
    ///     eprintln!("gave up on {why}");
    /// }
    /// assert_eq!(outcome.value, [1.0, 2.0]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn run<T>(&self, mut work: impl FnMut(&Device) -> Result<T>) -> Result<Recovered<T>> {
        let mut builder = self.clone();
        let (mut unopened, mut given_up) = (Vec::new(), Vec::new());
        for candidate in self.candidates()? {
            let device = match candidate.and_then(|info| builder.open_found(&info)) {
                Ok(device) => device.having_skipped(unopened.clone()),
                Err(why) => {
                    unopened.push(why.logged());
                    continue;
                }
            };
            builder.faults = Faults::new();
            match work(&device).and_then(|value| device.sync().map(|()| value)) {
                Ok(value) => {
                    return Ok(Recovered {
                        value,
                        device,
                        given_up,
                    });
                }
                Err(error) => {
                    let try_next = error.kind().is_device_failure();
                    if try_next {
                        tracing::warn!(device = %device.info().id, %error, "gave up on a device");
                    }
                    given_up.push(Skipped::new(device.info().id, error));
                    if !try_next {
                        break;
                    }
                }
            }
        }
        let last = given_up.pop().ok_or_else(|| none_left(unopened))?;
        Err(match given_up.is_empty() {
            true => last.error,
            false => last.error.with(
                "given_up",
                given_up.iter().map(Skipped::to_string).collect::<Vec<_>>(),
            ),
        })
    }
}
