//! The application's own wgpu device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use isogpu::interop::wgpu_31::{adopt, share, useful_features, wrap};
use isogpu::{Complex, Device, ErrorKind};
use wgpu::BufferUsages as Usage;

use crate::common::{device_ids, skip};
use crate::faults::{STORE, store};

const STORAGE: Usage = Usage::STORAGE.union(Usage::COPY_SRC).union(Usage::COPY_DST);

pub struct App {
    adapter: wgpu::Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    errors: Arc<AtomicU32>,
}

impl App {
    fn new(adapter: &wgpu::Adapter, descriptor: &wgpu::DeviceDescriptor<'_>) -> Self {
        let (device, queue) = pollster::block_on(adapter.request_device(descriptor)).unwrap();
        let errors = Arc::<AtomicU32>::default();
        let counter = Arc::clone(&errors);
        device.on_uncaptured_error(Arc::new(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
        }));
        let adapter = adapter.clone();
        Self {
            adapter,
            device,
            queue,
            errors,
        }
    }

    pub fn buffer(&self, size: u64, usage: Usage) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    pub fn read(&self, slice: wgpu::BufferSlice<'_>) -> Vec<u32> {
        let staging = self.buffer(slice.size(), Usage::MAP_READ | Usage::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(slice.buffer(), slice.offset(), &staging, 0, slice.size());
        encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., Result::unwrap);
        self.queue.submit([encoder.finish()]);
        self.device
            .poll(wgpu::PollType::wait_indefinitely())
            .unwrap();
        bytemuck::pod_collect_to_vec(&staging.get_mapped_range(..).unwrap())
    }
}

/// Runs `body` with an application on each adapter under test, and checks that its handler heard nothing.
///
/// These devices are never destroyed, since some drivers crash if that meets another test's opening one.
pub fn each_app(features: fn(&wgpu::Adapter) -> wgpu::Features, body: impl Fn(&App, &Device)) {
    let listed = Device::list().devices;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    adapters.retain(|adapter| {
        let about = adapter.get_info();
        let is_it = |info: &&isogpu::DeviceInfo| {
            info.name == about.name && info.id.backend().to_string() == about.backend.to_str()
        };
        listed
            .iter()
            .filter(is_it)
            .any(|info| device_ids().contains(&info.id))
    });
    if adapters.is_empty() {
        skip("there is no wgpu device");
    }
    for adapter in &adapters {
        let descriptor = wgpu::DeviceDescriptor {
            required_features: features(adapter),
            ..Default::default()
        };
        let app = Box::leak(Box::new(App::new(adapter, &descriptor)));
        body(
            app,
            &adopt(&Device::builder().blocking(false), &app.device, &app.queue).unwrap(),
        );
        assert_eq!(app.errors.load(Ordering::Relaxed), 0);
        drop(app.buffer(4, Usage::empty()));
        assert_eq!(app.errors.load(Ordering::Relaxed), 1);
    }
}

#[test]
fn work_on_the_applications_buffer_takes_effect_in_the_programs_order() {
    for features in [useful_features, |_: &_| wgpu::Features::empty()] {
        each_app(features, |app, gpu| {
            assert_eq!(gpu.limits().binding_bytes, 128 << 20);
            let theirs = app.buffer(4 * 30_001, STORAGE | Usage::VERTEX);
            let mut keys = wrap::<u32>(gpu, &theirs, 30_000).unwrap();
            let reversed: Vec<u32> = (0..30_001).rev().collect();
            app.queue
                .write_buffer(&theirs, 0, bytemuck::cast_slice(&reversed));
            gpu.sort(&mut keys).unwrap();
            assert!(
                app.read(theirs.slice(..))
                    .into_iter()
                    .eq((1..30_001).chain([0]))
            );

            keys.fill(0).unwrap();
            app.queue.write_buffer(&theirs, 4, &[7, 0, 0, 0]);
            assert_eq!(keys.download().unwrap()[..3], [0, 7, 0]);

            let mut signal = gpu.upload(&[Complex::new(1f32, 0.0); 64]).unwrap();
            gpu.fft::<f32>(&[64])
                .plan()
                .unwrap()
                .forward(&mut signal)
                .unwrap();
            assert_eq!(signal.download().unwrap()[0], Complex::new(64.0, 0.0));
        });
    }
}

#[test]
fn a_shared_buffer_is_up_to_date_and_never_becomes_another() {
    each_app(useful_features, |app, gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let mut ours = gpu.upload(&[1u32, 2, 3]).unwrap();
        assert_eq!(app.read(share(&ours.view(1..).unwrap()).unwrap()), [2, 3]);
        let kept = share(&ours).unwrap().buffer().clone();
        assert!(
            kept.usage()
                .contains(Usage::VERTEX | Usage::INDEX | Usage::INDIRECT)
        );
        store(&kernel, &mut ours, 0).unwrap();
        assert_eq!(app.read(kept.slice(..12)), [2, 2, 3]);

        store(&kernel, &mut ours, 3).unwrap();
        let fault = gpu.sync().unwrap_err();
        assert_eq!(share(&ours).unwrap_err(), fault);
        drop(ours);
        gpu.upload(&[9u32; 3]).unwrap().download().unwrap();
        assert_eq!(app.read(kept.slice(..12)), [2, 2, 3]);
    });
}

#[test]
fn a_wrong_buffer_is_refused_and_the_device_goes_on() {
    each_app(useful_features, |app, gpu| {
        let refused = |buffer: &wgpu::Buffer, len| wrap::<u32>(gpu, buffer, len).unwrap_err();
        let good = app.buffer(16, STORAGE);
        let small = refused(&good, 5);
        assert_eq!(
            (small.number("required"), small.number("given")),
            (Some(20), Some(16))
        );
        assert_eq!(
            refused(&good, usize::MAX).kind(),
            ErrorKind::InvalidArgument
        );
        let lacking = refused(&app.buffer(16, Usage::STORAGE | Usage::COPY_DST), 4);
        assert_eq!(lacking.text("usage"), Some("COPY_SRC"));

        let other = Box::leak(Box::new(App::new(&app.adapter, &Default::default())));
        let cpu = Device::open("cpu").unwrap();
        let wrong_devices = [
            refused(&other.buffer(16, STORAGE), 4),
            adopt(&Device::builder(), &app.device, &other.queue).unwrap_err(),
            wrap::<u32>(&cpu, &good, 4).unwrap_err(),
            share(&cpu.alloc::<u32>(1).unwrap()).unwrap_err(),
        ];
        assert_eq!(
            wrong_devices.map(|error| error.kind()),
            [ErrorKind::WrongDevice; 4]
        );

        let [mut keys, mut twin] = [(); 2].map(|()| wrap::<u32>(gpu, &good, 4).unwrap());
        let aliased = gpu.sort_pairs(&mut keys, &mut twin).unwrap_err();
        assert!(aliased.message().contains("share memory"), "{aliased}");
        assert_eq!(refused(&good, 3).kind(), ErrorKind::InvalidArgument);

        let bystander = gpu.upload(&[5u32]).unwrap();
        good.destroy();
        for outcome in [
            keys.write(0, &[1]),
            gpu.sort(&mut keys),
            keys.download().map(drop),
        ] {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidArgument);
        }
        assert_eq!(bystander.download().unwrap(), [5]);
    });
}

#[test]
fn the_applications_device_can_be_lost_under_a_wait() {
    let lose = |app: &App, gpu: &Device| {
        let doomed = App::new(&app.adapter, &Default::default());
        let adopted = adopt(&Device::builder(), &doomed.device, &doomed.queue).unwrap();
        let data = adopted.upload(&[1u32]).unwrap();
        doomed.device.destroy();
        assert_eq!(data.download().unwrap_err().kind(), ErrorKind::DeviceLost);
        assert_eq!(
            (doomed.errors.load(Ordering::Relaxed), gpu.sync()),
            (0, Ok(()))
        );
        std::mem::forget(doomed);
    };
    each_app(useful_features, lose);
}
