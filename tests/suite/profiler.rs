//! Each kernel's count and time.

use std::time::Duration;

use isogpu::{ErrorKind, Feature};
use serde_json::Value;

use crate::common::{each_device, skip};
use crate::faults::{STORE, store};
use crate::queue::keep_busy;

#[test]
fn every_launch_is_counted_and_timed() {
    each_device(|gpu| {
        if !gpu.info().has(Feature::Timestamps) {
            return skip("the device has no clock");
        }
        let (kernel, mut data) = (gpu.kernel(STORE, "store").unwrap(), gpu.alloc(1).unwrap());
        let sequence = gpu.record(|| store(&kernel, &mut data, 0)).unwrap();
        keep_busy(gpu, 1);

        let profiler = gpu.profiler().unwrap();
        assert_eq!(
            gpu.profiler().unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
        let mut line = 0;
        let whole = gpu.time(|| {
            keep_busy(
                gpu,
                if gpu.info().is_hardware() {
                    1 << 18
                } else {
                    256
                },
            );
            for _ in 0..150 {
                let launched;
                (launched, line) = (store(&kernel, &mut data, 0), line!());
                launched.and_then(|()| sequence.run())?;
            }
            Ok(())
        });
        let trace = profiler.finish().unwrap();
        assert_eq!(data.download().unwrap(), [300]);

        let of = |name| trace.kernels().iter().find(|it| it.name == name).unwrap();
        let (busy, stores) = (of("busy"), of("store"));
        assert_eq!(
            (trace.kernels().len(), busy.launches, stores.launches),
            (2, 1, 300)
        );
        assert!(
            busy.time > stores.time / 300 && stores.time > Duration::ZERO,
            "{trace}"
        );
        assert!(busy.time + stores.time <= whole.unwrap(), "{trace}");
        assert_eq!(trace.to_string().lines().count(), 3);

        let mut json = Vec::new();
        trace.write_chrome_trace(&mut json).unwrap();
        let json: Value = serde_json::from_slice(&json).unwrap();
        let spans = &json["traceEvents"].as_array().unwrap()[1..];
        let number = |span: &Value, field| span[field].as_f64().unwrap();
        assert_eq!(
            (spans.len(), spans[0]["name"].as_str()),
            (301, Some("busy"))
        );
        assert!(
            spans[1]["args"]["caller"]
                .as_str()
                .unwrap()
                .contains(&format!("{}:{line}:", file!()))
        );
        assert!(number(&spans[1], "ts") >= number(&spans[0], "dur") - 0.001);

        drop(gpu.profiler().unwrap());
        assert_eq!(gpu.profiler().unwrap().finish().unwrap().kernels(), []);
    });
}

#[cfg(feature = "cli")]
#[test]
fn a_command_prints_the_table_and_writes_the_trace() {
    let folder = crate::run_command::Folder::with_kernel(STORE);
    let line = "run k.wgsl --device cpu --threads 1 --set index=0 --out data=out.npy --profile";
    let remarks = folder
        .json(&format!("{line} trace.json"))
        .succeeds()
        .remarks;
    let mut rows = remarks.lines().map(|row| row.split_whitespace().take(2));
    assert!(rows.any(|row| row.eq(["store", "1"])), "{remarks}");
    let trace: Value =
        serde_json::from_slice(&std::fs::read(folder.path("trace.json")).unwrap()).unwrap();
    assert_eq!(trace["traceEvents"][1]["name"], "store");

    let outcome = folder.json(&format!("{line} absent/trace.json"));
    assert_eq!(outcome.json["error"]["kind"], "io");
}
