//! From PTX to the scalar IR.
#![allow(dead_code, unused_imports)]

mod declarations;

pub(crate) use declarations::{CType, Declarations, Field};
