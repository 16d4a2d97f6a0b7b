// Scales a picture to the size of the launch.
//
//   isogpu run examples/resize.wgsl --threads 320,240 --in photo=in.png --set smoothing.filter=linear --out resized=out.png

@group(0) @binding(0) var photo: texture_2d<f32>;
@group(0) @binding(1) var smoothing: sampler;
@group(0) @binding(2) var resized: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(16, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let size = textureDimensions(resized);
    if all(id.xy < size) {
        let centre = (vec2f(id.xy) + 0.5) / vec2f(size);
        textureStore(resized, id.xy, textureSampleLevel(photo, smoothing, centre, 0.0));
    }
}
