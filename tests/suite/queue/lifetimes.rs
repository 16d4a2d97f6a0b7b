//! What a device keeps, and what it says in its log.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use isogpu::{Device, Faults};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::common::{each_device_id, in_child_process};
use crate::faults::{STORE, allocation_loop, store};

#[test]
fn dropped_kernels_are_freed_and_still_blamed() {
    each_device_id(|id| {
        let gpu = Device::builder().device(id).blocking(false).open().unwrap();
        let kernel = |number: u32| {
            gpu.kernel(&format!("{STORE} // {number}"), "store")
                .unwrap()
        };
        let (held, mut data) = (kernel(0), gpu.alloc(1).unwrap());
        let recorded = gpu.record(|| store(&kernel(1), &mut data, 0)).unwrap();
        store(&kernel(2), &mut gpu.alloc(1).unwrap(), 9).unwrap();
        (3..40).for_each(|number| drop(kernel(number)));

        let kept = gpu.built_kernels();
        assert_eq!(kept.len(), 17);
        assert!(kept.iter().any(|kernel| kernel.wgsl() == held.wgsl()));
        assert_eq!(gpu.sync().unwrap_err().text("variable"), Some("data"));
        recorded.run().unwrap();
        assert_eq!(data.download().unwrap(), [1]);
    });
}

struct Log(Arc<Mutex<String>>);

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("isogpu")
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = self.0.lock().unwrap();
        event.record(
            &mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
                write!(text, "{field}={value:?} ").unwrap();
            },
        );
        text.push('\n');
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// What isogpu logs during `work`, a line for each event. It takes over the process's logging.
pub fn log_of(work: impl FnOnce()) -> String {
    let text = Arc::<Mutex<String>>::default();
    tracing::subscriber::set_global_default(Log(Arc::clone(&text))).unwrap();
    work();
    text.lock().unwrap().clone()
}

#[test]
fn the_device_its_compilations_and_a_fallback_are_logged() {
    in_child_process(
        |_| true,
        || {
            let ids = ["metal:9", "cpu", "cpu"].map(|name| name.parse().unwrap());
            let builder = Device::builder()
                .devices(ids)
                .faults(Faults::new().fail_allocation(1));
            let log = log_of(|| drop(builder.run(|gpu| allocation_loop(gpu, 1, None)).unwrap()));
            for expected in [
                r#"passed over a device device="metal:9""#,
                "opened a device device=cpu",
                r#"compiled a kernel kernel="store""#,
                "gave up on a device device=cpu error=the device has no room",
            ] {
                assert!(log.contains(expected), "{expected}\n{log}");
            }
        },
    );
}
