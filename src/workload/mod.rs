//! Work as data, which any device can run.

#[cfg(feature = "cli")]
pub(crate) mod case;
#[cfg(feature = "cli")]
pub(crate) mod launch;
pub mod propagate;
pub mod random;
#[cfg(feature = "cli")]
pub(crate) mod suite;
pub(crate) mod tolerance;
