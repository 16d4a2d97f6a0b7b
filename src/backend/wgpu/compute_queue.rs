//! Opens a device on Vulkan's queue for compute alone, where wgpu would take the one for graphics.
//!
//! On that one an H100 runs as if a multiprocessor had 64 KiB of workgroup memory, where it has 228, and so holds
//! fewer workgroups at once.

/// `None` if the adapter has no such queue, or is not known to gain from it.
#[cfg(any(windows, target_os = "linux", target_os = "android"))]
pub(super) fn open(
    adapter: &wgpu::Adapter,
    descriptor: &wgpu::DeviceDescriptor<'_>,
) -> Option<(wgpu::Device, wgpu::Queue)> {
    const GRAPHICS: u32 = 1;
    const COMPUTE: u32 = 2;
    if adapter.get_info().vendor != super::survey::NVIDIA {
        return None;
    }
    // SAFETY: the features and limits are the adapter's own, and the device goes back to the adapter that made it.
    // wgpu allows another queue. No handle to this device leaves isogpu, which only computes and copies.
    unsafe {
        let vulkan = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = vulkan.shared_instance().raw_instance();
        let families =
            instance.get_physical_device_queue_family_properties(vulkan.raw_physical_device());
        let family = families.iter().position(|it| {
            it.queue_flags.as_raw() & (GRAPHICS | COMPUTE) == COMPUTE
                && it.timestamp_valid_bits >= families[0].timestamp_valid_bits
        })?;
        let opened = vulkan.open_with_callback(
            descriptor.required_features,
            &descriptor.required_limits,
            &descriptor.memory_hints,
            Some(Box::new(move |it| {
                it.queue_create_infos[0].queue_family_index = family as u32;
            })),
        );
        drop(vulkan);
        adapter
            .create_device_from_hal(opened.ok()?, descriptor)
            .ok()
    }
}

#[cfg(not(any(windows, target_os = "linux", target_os = "android")))]
pub(super) fn open(
    _: &wgpu::Adapter,
    _: &wgpu::DeviceDescriptor<'_>,
) -> Option<(wgpu::Device, wgpu::Queue)> {
    None
}
