//! Tuning, and its cache.

use std::fs;
use std::path::{Path, PathBuf};

use isogpu::{Complex, Device, Result, Tuned};
use serde_json::Value;

use crate::common::each_device_id;

fn executor(folder: &Path) -> Device {
    let builder = Device::builder().device("cpu".parse().unwrap());
    builder
        .portable_ops(true)
        .cache_folder(folder)
        .open()
        .unwrap()
}

fn transform(gpu: &Device) -> Result<()> {
    let mut data = gpu.upload(&[Complex::ONE; 4 * 64])?;
    gpu.fft::<f32>(&[64]).batch(4).plan()?.forward(&mut data)?;
    assert_eq!(data.download()?[64..66], [64.0.into(), Complex::ZERO]);
    Ok(())
}

fn plan(gpu: &Device) -> String {
    let fft = gpu.fft::<f32>(&[64]).batch(4).plan().unwrap();
    fft.describe().unwrap().to_string()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = fs::read_dir(folder.join("tuning")).into_iter().flatten();
    listed.map(|it| it.unwrap().path()).collect()
}

fn tuned_entry(folder: &Path) -> (PathBuf, Value) {
    let tuned = executor(folder);
    let [
        Tuned {
            candidates,
            before,
            after,
            ..
        },
    ] = &tuned.tune(|| transform(&tuned)).unwrap()[..]
    else {
        panic!("one transform is one subject");
    };
    assert!(*candidates > 2 && after <= before);
    let [path] = &entries(folder)[..] else {
        panic!("one subject is one file");
    };
    (
        path.clone(),
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap(),
    )
}

#[test]
fn nothing_tunes_unasked_and_a_bad_entry_is_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let usual = plan(&executor(folder));
    transform(&executor(folder)).unwrap();
    assert_eq!(entries(folder), [] as [PathBuf; 0]);

    let (path, entry) = tuned_entry(folder);
    let changed = |pointer: &str, value: Value| {
        let mut entry = entry.clone();
        entry["choice"]["radix"] = 4.into();
        *entry.pointer_mut(pointer).unwrap() = value;
        entry.to_string()
    };
    for text in [
        changed("/checksum", 1.into()),
        changed("/version", 2.into()),
        changed("/key/driver", "another".into()),
        changed(
            "/choice",
            serde_json::json!({"radix": 0, "threads": 1u32 << 31}),
        ),
        entry.to_string()[..40].to_owned(),
        String::new(),
    ] {
        fs::write(&path, &text).unwrap();
        let gpu = executor(folder);
        assert_eq!(plan(&gpu), usual, "{text}");
        transform(&gpu).unwrap();
    }
}

#[test]
fn a_cache_that_cannot_be_written_or_is_written_twice_at_once_does_no_harm() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file");
    fs::write(&file, "").unwrap();
    std::thread::scope(|scope| {
        for folder in [folder.path(), folder.path(), &file] {
            scope.spawn(move || {
                let gpu = executor(folder);
                assert_eq!(gpu.tune(|| transform(&gpu)).unwrap().len(), 1);
                transform(&gpu).unwrap();
            });
        }
    });
    let [path] = &entries(folder.path())[..] else {
        panic!("{:?}", entries(folder.path()));
    };
    serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
}

#[test]
fn a_tuned_sort_sorts_and_strict_transforms_are_left_alone() {
    each_device_id(|id| {
        let folder = tempfile::tempdir().unwrap();
        let open = || {
            Device::builder()
                .device(id)
                .cache_folder(folder.path())
                .open()
                .unwrap()
        };
        let sort = |gpu: &Device| {
            let mut keys = gpu.upload(&Vec::from_iter((0..20_000u32).rev()))?;
            gpu.sort(&mut keys)?;
            assert!(keys.download()?.into_iter().eq(0..20_000));
            transform(&gpu.with_strict_float(true))
        };
        let gpu = open();
        let names = Vec::from_iter(
            gpu.tune(|| sort(&gpu))
                .unwrap()
                .into_iter()
                .map(|it| it.name),
        );
        match id.backend() {
            isogpu::Backend::Cpu => assert_eq!(names, [] as [&str; 0]),
            _ => assert_eq!(names, ["sort/u32/small"]),
        }
        sort(&open()).unwrap();
    });
}
