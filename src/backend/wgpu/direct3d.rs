//! Which of Microsoft's compilers serves each DX12 adapter.
//!
//! wgpu has one compiler for an instance. It prefers DXC, and then hides every adapter that lacks shader model 6.

use wgpu::{Adapter, Dx12Compiler, Features};

use super::survey;
use crate::backend::unavailable;
use crate::error::Result;
use crate::info::ShaderCompiler;

const VARIABLE: &str = "WGPU_DX12_COMPILER";

/// wgpu does not say which compiler it took, but offers these only with DXC. An adapter of shader model 6 that
/// had none of them would pass for FXC's, and only get smaller kernels than it could take.
const ONLY_WITH_DXC: Features = Features::SUBGROUP
    .union(Features::SHADER_INT64)
    .union(Features::SHADER_F16)
    .union(Features::MULTIVIEW);

/// `None` on other backends.
pub(super) fn compiler(adapter: &Adapter) -> Option<ShaderCompiler> {
    let compiler = match adapter.features().intersects(ONLY_WITH_DXC) {
        true => ShaderCompiler::Dxc,
        false => ShaderCompiler::Fxc,
    };
    (adapter.get_info().backend == wgpu::Backend::Dx12).then_some(compiler)
}

fn served_by(shader_compiler: Dx12Compiler) -> Vec<Adapter> {
    let mut options = wgpu::BackendOptions::default();
    options.dx12.shader_compiler = shader_compiler;
    survey::enumerate(wgpu::Backends::DX12, options)
}

/// Each adapter with the compiler that the environment names, or else with the best that can serve it.
pub(super) fn adapters() -> Result<Vec<Adapter>> {
    let is_set = std::env::var_os(VARIABLE).is_some_and(|value| !value.is_empty());
    match Dx12Compiler::from_env().filter(|_| is_set) {
        Some(Dx12Compiler::Fxc) => Ok(served_by(Dx12Compiler::Fxc)),
        Some(dxc @ Dx12Compiler::DynamicDxc { .. }) => only_with(dxc),
        // wgpu panics if it is asked for a static DXC that it lacks, and takes one that it has by itself.
        Some(Dx12Compiler::StaticDxc | Dx12Compiler::Auto) | None => Ok(with_the_best()),
    }
}

fn only_with(dxc: Dx12Compiler) -> Result<Vec<Adapter>> {
    let adapters = served_by(dxc);
    if adapters.is_empty()
        && let Some(hidden) = served_by(Dx12Compiler::Fxc).first()
    {
        return Err(unavailable(format!(
            "{VARIABLE} asks for DXC, but its library did not load, or {} lacks shader model 6; \
             FXC can serve it, with {VARIABLE}=fxc",
            hidden.get_info().name
        )));
    }
    Ok(adapters)
}

fn with_the_best() -> Vec<Adapter> {
    let mut adapters = served_by(Dx12Compiler::Auto);
    if adapters.first().and_then(compiler) != Some(ShaderCompiler::Fxc) {
        let model = |adapter: &Adapter| {
            let about = adapter.get_info();
            (about.vendor, about.device, about.name)
        };
        let mut older = served_by(Dx12Compiler::Fxc);
        older.retain(|old| adapters.iter().all(|new| model(new) != model(old)));
        adapters.extend(older);
    }
    adapters
}
