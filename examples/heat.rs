//! Lets a hot spot spread, with the kernel in `stencil.wgsl`: `cargo run --example heat`.

use bytemuck::{Pod, Zeroable};
use isogpu::Device;

const SIDE: usize = 65;
const STEPS: usize = 200;

/// The kernel's `Grid`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Grid {
    width: u32,
    height: u32,
    rate: f32,
}

fn main() -> isogpu::Result<()> {
    let gpu = Device::best()?;
    let stencil = gpu.kernel(include_str!("stencil.wgsl"), "main")?;
    let grid = Grid {
        width: SIDE as u32,
        height: SIDE as u32,
        rate: 0.2,
    };

    let centre = SIDE * SIDE / 2;
    let mut before = gpu.alloc::<f32>(SIDE * SIDE)?;
    let mut after = gpu.alloc::<f32>(SIDE * SIDE)?;
    before.write(centre, &[1000.0])?;
    for _ in 0..STEPS {
        let call = stencil
            .call()
            .bind("before", &before)
            .bind_mut("after", &mut after);
        call.uniform("grid", grid).threads([SIDE, SIDE]).launch()?;
        std::mem::swap(&mut before, &mut after);
    }

    let heat = before.download()?;
    let (device, total) = (gpu.info().id, heat.iter().sum::<f32>());
    println!(
        "after {STEPS} steps on {device}, the centre holds {:.3} of {total:.1}",
        heat[centre]
    );
    Ok(())
}
