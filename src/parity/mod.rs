//! Compares results and errors across devices and machines, and says why they differ.

mod agreement;
mod difference;
mod functions;
mod lines;
mod spread;

pub use agreement::{
    Agreement, Comparable, Comparison, Disagreement, assert_devices_agree, assert_values_agree,
};

#[cfg(feature = "cli")]
mod causes;
#[cfg(feature = "cli")]
mod diagnose;
#[cfg(feature = "cli")]
pub(crate) mod dumps;
#[cfg(feature = "cli")]
mod frame;
#[cfg(feature = "cli")]
mod measure;
#[cfg(feature = "cli")]
mod probes;
#[cfg(feature = "cli")]
pub(crate) mod process;
#[cfg(feature = "cli")]
pub(crate) mod races;
#[cfg(feature = "cli")]
pub(crate) mod render;
#[cfg(feature = "cli")]
pub(crate) mod report;
#[cfg(feature = "cli")]
pub(crate) mod session;
#[cfg(feature = "cli")]
mod shrink;
#[cfg(feature = "cli")]
pub(crate) mod speed;
#[cfg(all(test, feature = "cli"))]
mod tests;
#[cfg(feature = "cli")]
pub(crate) mod verdict;
#[cfg(feature = "cli")]
pub(crate) mod worker;
