use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::error::Result;

fn file(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

fn read(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Loaded> {
    read_array(&file(&TempDir::new().unwrap(), name, bytes), options)
}

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    with_header(
        &format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n"),
        data,
    )
}

fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u16).to_le_bytes();
    [&npy::MAGIC[..], &[1, 0], &length, header.as_bytes(), data].concat()
}

#[test]
fn big_endian_fortran_order_becomes_native_c_order() {
    let bytes = npy(
        "'>u2'",
        "True",
        "(2L, 3L)",
        &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0],
    );
    let array = read("a.npy", bytes, &ReadOptions::default()).unwrap().array;
    assert_eq!(array.shape(), [2, 3]);
    assert_eq!(array.as_slice::<u16>().unwrap(), [1, 2, 3, 4, 5, 256]);
}

#[test]
fn bad_npy_files_are_refused_by_cause() {
    let cases = [
        (npy("'|O'", "False", "(1,)", &[0; 8]), "object array"),
        (npy("'<U3'", "False", "(1,)", &[0; 12]), "strings"),
        (
            npy("[('a', '<f4'), ('b', '<f4')]", "False", "(1,)", &[0; 8]),
            "structured",
        ),
        (
            npy("'<f4'", "False", "(1000000000000,)", &[0; 8]),
            "promises 4000000000000 bytes",
        ),
        (
            npy("'<f4'", "False", "(4294967296, 4294967296)", &[]),
            "too large",
        ),
        (
            npy("'<f4'", "False", "(-1,)", &[]),
            "not a tuple of lengths",
        ),
        (
            npy("'<f4'", "False", &"(".repeat(5000), &[]),
            "not a Python dictionary",
        ),
        (
            npy(
                "'<f4'",
                "False",
                &format!("({}1,)", "-".repeat(60_000)),
                &[],
            ),
            "header",
        ),
        (
            npy("'<f4'", "False", &format!("({})", "1,".repeat(65)), &[0; 4]),
            "limit of 64",
        ),
        (b"PK\x03\x04 and so on".to_vec(), "zip archive"),
        (Vec::new(), "empty"),
    ];
    for (bytes, cause) in cases {
        let error = read("a.npy", bytes, &ReadOptions::default()).unwrap_err();
        let message = error.message();
        assert!(
            message.contains(cause) && message.contains("a.npy"),
            "{message}"
        );
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = npy("'<u4'", "False", "(3,)", &[7; 12]);
    for len in 0..whole.len() {
        let error = read("a.npy", &whole[..len], &ReadOptions::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidFile, "{len}: {error}");
    }
    let longer = read(
        "a.npy",
        [&whole[..], b"more"].concat(),
        &ReadOptions::default(),
    );
    assert!(longer.unwrap().notices[0].contains("4 bytes after"));
}

#[test]
fn text_saved_on_windows_reads_the_same() {
    let text = "\u{feff}Länge\r\n1,5\r\n-2\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let files = [
        text.as_bytes().to_vec(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        b"L\xe4nge\r1,5\r-2".to_vec(),
    ];
    for bytes in files {
        let array = read("A.CSV", bytes, &ReadOptions::default()).unwrap().array;
        assert_eq!(array.as_slice::<f64>().unwrap(), [1.5, -2.0]);
    }
}

#[test]
fn raw_bytes_need_a_type_and_a_size_that_fits() {
    let bytes = [1, 0, 2, 0, 3, 0, 4, 0];
    let options = |dtype, shape: &[usize]| ReadOptions {
        dtype: Some(dtype),
        shape: Some(shape.to_vec()),
        ..ReadOptions::default()
    };
    let array = read("a.dat", bytes, &options(DType::U16, &[2, 2]))
        .unwrap()
        .array;
    assert_eq!(array, Array::from_slice(&[2, 2], &[1u16, 2, 3, 4]).unwrap());
    for (options, cause) in [
        (ReadOptions::default(), "--dtype"),
        (options(DType::U16, &[3]), "4 elements"),
        (options(DType::C128, &[1]), "8 bytes"),
    ] {
        let error = read("a.bin", bytes, &options).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn conversion_loses_nothing_or_names_the_element() {
    let array = Array::from_slice(&[3], &[1i64, 1 << 24, (1 << 24) + 1]).unwrap();
    let narrow = array.clone().convert(DType::U32).unwrap();
    assert_eq!(
        narrow.as_slice::<u32>().unwrap(),
        [1, 1 << 24, (1 << 24) + 1]
    );
    let error = array.convert(DType::F32).unwrap_err();
    assert!(error.message().contains("element 2 is 16777217"), "{error}");
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    let path = file(&folder, "out.npy", "old");
    let error = write_file(&path, |writer| {
        writer.write_all(&[0; 1 << 20])?;
        Err(io::ErrorKind::StorageFull.into())
    });
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Io);
    drop(Staged::write(&path, |writer| writer.write_all(b"never committed")).unwrap());
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
