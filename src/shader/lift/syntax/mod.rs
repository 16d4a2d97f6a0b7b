//! Reads PTX. A [`Module`] is an index of its functions and variables, and a [`Body`] is one kernel with
//! every call inlined. So nothing in a function that the kernel does not call can have it refused.

mod body;
mod calls;
mod copies;
mod instruction;
mod module;
mod operands;
mod tokens;
mod variables;

pub(super) use body::Body;
pub(super) use instruction::{Instruction, Kind, Modifiers, Operand, Reg, Scalar};
pub(super) use module::{Declaration, Function, Module, Space};
pub(super) use tokens::starts_with_version;
pub(super) use variables::Variable;
