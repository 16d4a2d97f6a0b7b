//! Work as data, which any device can run.

pub(crate) mod launch;
pub mod propagate;
