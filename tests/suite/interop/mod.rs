//! Sharing a device and its memory with an application.

mod cuda;
mod wgpu;
mod wgpu_textures;
