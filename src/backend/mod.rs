//! The drivers. They trust their arguments, which `Device` has checked, and report only what it
//! could not foresee.

pub(crate) mod cpu;
