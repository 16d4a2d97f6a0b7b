//! An application with a wgpu device of its own. isogpu sorts its particles from back to front, where they
//! lie, and it draws them with blending, off screen.
//!
//! `cargo run --example particles --features wgpu-31 -- particles.png`

use std::borrow::Cow;
use std::error::Error;

use isogpu::interop::wgpu_31;
use wgpu::BufferUsages as Usage;

const PARTICLES: u32 = 6000;
const SIDE: u32 = 512;
const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8UnormSrgb;

const DRAW: &str = "
struct Corner { @builtin(position) position: vec4f, @location(0) offset: vec2f, @location(1) depth: f32 }

@vertex fn corner(@builtin(vertex_index) index: u32, @location(0) centre: vec2f, @location(1) depth: f32) -> Corner {
    let offset = vec2f(f32(index & 1u), f32(index >> 1u)) * 2.0 - 1.0;
    return Corner(vec4f(centre + offset * (0.03 - 0.012 * depth), 0.0, 1.0), offset, depth);
}

@fragment fn colour(corner: Corner) -> @location(0) vec4f {
    let tint = mix(vec3f(1.0, 0.55, 0.1), vec3f(0.02, 0.08, 0.5), corner.depth * 0.5 + 0.5);
    let rim = dot(corner.offset, corner.offset);
    return vec4f(tint * (1.0 - 0.6 * rim), 0.9 * (1.0 - smoothstep(0.7, 1.0, rim)));
}";

/// A point on a tube around a trefoil knot: its place on the screen, and its depth.
fn particle(index: u32) -> ([f32; 2], f32) {
    let along = std::f32::consts::TAU * index as f32 / PARTICLES as f32;
    let around = 2.399_963 * index as f32;
    let radius = 2.0 + (3.0 * along).cos() + 0.35 * around.cos();
    let place = [(2.0 * along).cos(), (2.0 * along).sin()].map(|it| 0.27 * radius * it);
    (place, 0.7 * ((3.0 * along).sin() + 0.35 * around.sin()))
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args()
        .nth(1)
        .unwrap_or("particles.png".to_owned());
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: wgpu_31::useful_features(&adapter),
        required_limits: adapter.limits(),
        ..Default::default()
    }))?;
    let gpu = wgpu_31::adopt(&isogpu::Device::builder(), &device, &queue)?;

    // The places are in a buffer of the application's, and the depths in one of isogpu's.
    let (places, depths): (Vec<_>, Vec<_>) = (0..PARTICLES).map(particle).unzip();
    let usage = Usage::VERTEX | Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST;
    let vertices = buffer(&device, 8 * PARTICLES, usage);
    queue.write_buffer(&vertices, 0, bytemuck::cast_slice(&places));
    let mut wrapped = wgpu_31::wrap::<[f32; 2]>(&gpu, &vertices, places.len())?;
    let mut depths = gpu.upload(&depths)?;
    gpu.sorter()
        .descending(true)
        .sort_pairs(&mut depths, &mut wrapped)?;

    let pixels = draw(
        &device,
        &queue,
        [vertices.slice(..), wgpu_31::share(&depths)?],
    )?;
    assert!(depths.download()?.is_sorted_by(|far, near| far >= near));

    let mut encoder = png::Encoder::new(std::fs::File::create(&path)?, SIDE, SIDE);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header()?.write_image_data(&pixels)?;
    println!(
        "drew {PARTICLES} particles on {} to {path}",
        gpu.info().name
    );
    Ok(())
}

fn buffer(device: &wgpu::Device, bytes: u32, usage: Usage) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: bytes.into(),
        usage,
        mapped_at_creation: false,
    })
}

fn pipeline(device: &wgpu::Device) -> Result<wgpu::RenderPipeline, Box<dyn Error>> {
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Naga(Cow::Owned(naga::front::wgsl::parse_str(DRAW)?)),
    });
    let attributes = wgpu::vertex_attr_array![0 => Float32x2, 1 => Float32];
    let attributes = attributes.map(|it| [wgpu::VertexAttribute { offset: 0, ..it }]);
    let layouts = attributes.each_ref().map(|attributes| {
        Some(wgpu::VertexBufferLayout {
            array_stride: attributes[0].format.size(),
            step_mode: wgpu::VertexStepMode::Instance,
            attributes,
        })
    });
    Ok(
        device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module: &module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &layouts,
            },
            fragment: Some(wgpu::FragmentState {
                module: &module,
                entry_point: None,
                compilation_options: Default::default(),
                targets: &[Some(wgpu::ColorTargetState {
                    blend: Some(wgpu::BlendState::ALPHA_BLENDING),
                    ..FORMAT.into()
                })],
            }),
            primitive: wgpu::PrimitiveState {
                topology: wgpu::PrimitiveTopology::TriangleStrip,
                ..Default::default()
            },
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        }),
    )
}

/// Draws the particles in the order of their buffers, and returns the pixels.
fn draw(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    particles: [wgpu::BufferSlice<'_>; 2],
) -> Result<Vec<u8>, Box<dyn Error>> {
    let size = wgpu::Extent3d {
        width: SIDE,
        height: SIDE,
        depth_or_array_layers: 1,
    };
    let target = device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size,
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: FORMAT,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
        color_attachments: &[Some(wgpu::RenderPassColorAttachment {
            view: &target.create_view(&Default::default()),
            depth_slice: None,
            resolve_target: None,
            ops: wgpu::Operations {
                load: wgpu::LoadOp::Clear(wgpu::Color::BLACK),
                store: wgpu::StoreOp::Store,
            },
        })],
        ..Default::default()
    });
    pass.set_pipeline(&pipeline(device)?);
    for (slot, slice) in (0..).zip(particles) {
        pass.set_vertex_buffer(slot, slice);
    }
    pass.draw(0..4, 0..PARTICLES);
    drop(pass);

    let pixels = buffer(device, 4 * SIDE * SIDE, Usage::MAP_READ | Usage::COPY_DST);
    let rows = wgpu::TexelCopyBufferInfo {
        buffer: &pixels,
        layout: wgpu::TexelCopyBufferLayout {
            bytes_per_row: Some(4 * SIDE),
            ..Default::default()
        },
    };
    encoder.copy_texture_to_buffer(target.as_image_copy(), rows, size);
    encoder.map_buffer_on_submit(&pixels, wgpu::MapMode::Read, .., |_| ());
    queue.submit([encoder.finish()]);
    device.poll(wgpu::PollType::wait_indefinitely())?;
    Ok(pixels.get_mapped_range(..)?.to_vec())
}
