//! MATLAB's level-5 files, which `save -v6` and `save -v7` write.
//!
//! After a header, a file is a run of elements: a type, a length and the data, padded to eight bytes.
//! A variable is an element of the type `MATRIX`, or one of the type `COMPRESSED` that inflates to
//! that. In it are further elements: its class and flags, its shape, its name, and then its values in
//! column-major order, or for a struct or a cell array a `MATRIX` for each part.
//!
//! The crates for this format load every variable and inflate without a bound, and `matfile` has no structs.

mod element;
mod read;
mod write;

pub(super) use self::read::{Contents, list, read};
pub(super) use self::write::{check_holds, check_name, write};
use super::DType;

const HEADER_BYTES: u64 = 128;

const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;

const IS_COMPLEX: u32 = 1 << 11;
const IS_LOGICAL: u32 = 1 << 9;

/// Each type with its code as an array's class, and as an element's type.
const CODES: [(DType, u32, u32); 10] = [
    (DType::F64, 6, 9),
    (DType::F32, 7, 7),
    (DType::I8, 8, 1),
    (DType::U8, 9, 2),
    (DType::I16, 10, 3),
    (DType::U16, 11, 4),
    (DType::I32, 12, 5),
    (DType::U32, 13, 6),
    (DType::I64, 14, 12),
    (DType::U64, 15, 13),
];
