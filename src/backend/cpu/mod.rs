//! The CPU backend.

pub(crate) mod exec;
