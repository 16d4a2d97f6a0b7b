//! Enhances a dull picture, from bytes to bytes, with arrays and no kernel:
//! `cargo run --example image_pipeline [OUT.png]`.

use isogpu::array::{Array, Random, idx};
use isogpu::{DType, Device, Result};

const SIDE: usize = 512;

/// Makes rows of red, green and blue bytes grey, blurs their noise away, and stretches their contrast. The result
/// lacks the outermost pixels.
pub fn enhance(pixels: &Array) -> Result<Array> {
    let weights = Array::from_slice(pixels.device(), &[0.2126f32, 0.7152, 0.0722], &[3])?;
    // The conversion, the product and the sum are one kernel.
    let grey = (pixels * weights)?.sum(-1)?;

    let blur = |x: Array| (x.get(idx![..-2])? + x.get(idx![2..]) + (x.get(idx![1..-1])? * 2)?)? / 4;
    let smooth = blur(blur(grey)?.transpose())?.transpose();

    // The darkest and the brightest hundredth are clipped. These two numbers never leave the device.
    let ends = smooth.quantiles(&[0.01, 0.99], ..)?;
    let (low, high) = (ends.get(idx![0])?, ends.get(idx![1])?);
    let level = ((smooth - &low)? / (high - &low))?.clip(0, 1)?;
    (level.pow(0.8)? * 255)?.round()?.astype(DType::U8)
}

/// Faint rings under noise.
pub fn dull_picture(gpu: &Device, side: usize) -> Result<Array> {
    let x = Array::linspace(gpu, -8, 8, side, DType::F32)?;
    let rings = x.hypot(x.expand_dims(1))?.square()?.cos()?.expand_dims(2)?;
    let noise = Random::new(gpu, 1).uniform(&[side, side, 3], DType::F32)?;
    ((rings * 12)? + (noise * 20)?)?.add(100)?.astype(DType::U8)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).unwrap_or("enhanced.png".to_owned());
    let gpu = Device::best()?;
    let picture = enhance(&dull_picture(&gpu, SIDE)?)?;

    let side = picture.shape()[0] as u32;
    let encoder = png::Encoder::new(std::fs::File::create(&path)?, side, side);
    encoder
        .write_header()?
        .write_image_data(&picture.to_vec()?)?;
    println!("wrote {path}, from {}", gpu.info().name);
    Ok(())
}
