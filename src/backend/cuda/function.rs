//! PTX that the driver has compiled.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use cudarc::driver::sys::CUfunction_attribute::{self, *};
use cudarc::driver::sys::CUjit_option::{
    CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
};
use cudarc::driver::sys::{CUdeviceptr, CUfunction, CUmodule, CUstream};

use super::api::Status;
use super::context::{Context, Garbage};
use super::dependent::Config;
use super::memory::DeviceMemory;
use super::untouched::Untouched;
use crate::backend::too_many_registers;
use crate::error::{Error, ErrorKind, Result};
use crate::shader::Slot;
use crate::shader::ptx::{Passing, Ptx};

/// The shared memory that a kernel may use without asking.
const PLAIN_SHARED_BYTES: u32 = 48 << 10;

pub(super) struct Function {
    context: Arc<Context>,
    module: CUmodule,
    handle: CUfunction,
    workgroup_size: [u32; 3],
    dynamic_shared_bytes: u32,
    /// The most blocks worth launching along x.
    most_blocks: u32,
    pub registers: u32,
    /// Device memory for each uniform that is too large to be a parameter, by argument.
    pub large_uniforms: Vec<(usize, DeviceMemory)>,
    /// Whether it may be started [before the last has ended](super::dependent).
    pub waits_first: bool,
    /// Set for a user's own PTX.
    pub untouched: Option<Untouched>,
}

// SAFETY: the driver's handles work from any thread on which their context is current.
unsafe impl Send for Function {}
// SAFETY: the driver is thread-safe, and nothing here changes after loading.
unsafe impl Sync for Function {}

impl Function {
    /// The context must be current.
    pub fn load(
        context: &Arc<Context>,
        ptx: &Ptx,
        workgroup_size: [u32; 3],
        slots: &[Slot],
        workgroup_registers: u32,
    ) -> Result<Self> {
        let api = context.api;
        let mut function = Self {
            context: Arc::clone(context),
            module: compile(context, &ptx.text)?,
            handle: null_mut(),
            workgroup_size,
            dynamic_shared_bytes: ptx.dynamic_shared_bytes,
            most_blocks: u32::MAX,
            registers: 0,
            large_uniforms: Vec::new(),
            waits_first: false,
            untouched: None,
        };
        let entry = c_string(&ptx.entry)?;
        // SAFETY: the module is loaded, and the pointers are to locals.
        let status =
            unsafe { (api.module_function)(&mut function.handle, function.module, entry.as_ptr()) };
        accepted(context, status, &format!("no entry `{}`", ptx.entry))?;

        function.registers = function.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?;
        let threads = workgroup_size.iter().product();
        if threads > function.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? {
            return Err(too_many_registers(
                threads,
                function.registers,
                workgroup_registers,
            ));
        }
        let declared = function.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        if declared.saturating_add(ptx.dynamic_shared_bytes) > PLAIN_SHARED_BYTES {
            let (attribute, bytes) = (
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                ptx.dynamic_shared_bytes,
            );
            // SAFETY: the function is loaded.
            let status =
                unsafe { (api.function_set_attribute)(function.handle, attribute, bytes as i32) };
            accepted(context, status, &format!("{bytes} bytes of shared memory"))?;
        }
        for (index, slot) in slots.iter().enumerate() {
            if Passing::of(slot) == Passing::Address {
                function
                    .large_uniforms
                    .push((index, DeviceMemory::allocate(context, slot.bytes.into())?));
            }
        }
        Ok(function)
    }

    /// For PTX that takes its workgroups in rounds: launches no more blocks than `multiprocessors` run
    /// at once. One that had to wait for room would hold back workgroups that others may be waiting for.
    pub fn limit_to_resident_blocks(&mut self, multiprocessors: u32) -> Result<()> {
        let threads: u32 = self.workgroup_size.iter().product();
        let (mut each, shared_bytes) = (0, self.dynamic_shared_bytes as usize);
        // SAFETY: the function is loaded, and the pointer is to a local.
        let status = unsafe {
            (self.context.api.resident_blocks)(&mut each, self.handle, threads as i32, shared_bytes)
        };
        self.context.check(status)?;
        self.most_blocks = (each as u32 * multiprocessors).max(1);
        Ok(())
    }

    /// The address and size of one of the module's variables, unless the driver has dropped it.
    pub fn variable(&self, symbol: &str) -> Result<Option<(CUdeviceptr, usize)>> {
        let (symbol, mut address, mut bytes) = (c_string(symbol)?, 0, 0);
        // SAFETY: the module is loaded, and the pointers are to locals.
        match unsafe {
            (self.context.api.module_variable)(
                &mut address,
                &mut bytes,
                self.module,
                symbol.as_ptr(),
            )
        } {
            Status::NOT_FOUND => Ok(None),
            status => self.context.check(status).map(|()| Some((address, bytes))),
        }
    }

    fn attribute(&self, attribute: CUfunction_attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the function is loaded, and the pointer is to a local.
        let status =
            unsafe { (self.context.api.function_attribute)(&mut value, attribute, self.handle) };
        self.context.check(status)?;
        Ok(value.max(0) as u32)
    }

    /// # Safety
    /// `parameters` must point to a value for each of the kernel's parameters.
    pub unsafe fn launch(
        &self,
        stream: CUstream,
        grid: [u32; 3],
        parameters: &mut [*mut c_void],
    ) -> Status {
        let grid = [grid[0].min(self.most_blocks), grid[1], grid[2]];
        // Drivers before 12.3 cannot capture such a launch in a graph.
        if let Some(launch) = self.context.api.launch_dependent
            && self.waits_first
            && stream == self.context.compute
        {
            let config = Config::new(grid, self.workgroup_size, self.dynamic_shared_bytes, stream);
            // SAFETY: as below, and the kernel touches no memory until all earlier work has ended.
            return unsafe { launch(&config, self.handle, parameters.as_mut_ptr(), null_mut()) };
        }
        let [x, y, z] = self.workgroup_size;
        // SAFETY: the function is loaded, and the caller vouches for the parameters.
        unsafe {
            (self.context.api.launch)(
                self.handle,
                grid[0],
                grid[1],
                grid[2],
                x,
                y,
                z,
                self.dynamic_shared_bytes,
                stream,
                parameters.as_mut_ptr(),
                null_mut(),
            )
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        self.context.discard(Garbage::Module(self.module));
    }
}

fn compile(context: &Context, text: &str) -> Result<CUmodule> {
    let text = c_string(text)?;
    let mut log = [0u8; 4096];
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [
        log.as_mut_ptr().cast(),
        without_provenance_mut(log.len() - 1),
    ];
    let mut module = null_mut();
    // SAFETY: the text ends in a zero, each option has its value, and the log's size is given.
    let status = unsafe {
        (context.api.module_load)(
            &mut module,
            text.as_ptr().cast(),
            2,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        )
    };
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
    accepted(context, status, log.to_string_lossy().trim())?;
    Ok(module)
}

/// A failure that is neither the device's loss nor a lack of memory is the driver's verdict on the kernel.
fn accepted(context: &Context, status: Status, about: &str) -> Result<()> {
    context.check(status).map_err(|error| match error.kind() {
        ErrorKind::Internal => {
            Error::new(ErrorKind::KernelRejected, "the driver rejected the kernel")
                .with_detail(format!("{}: {about}", context.api.describe(status)))
        }
        _ => error,
    })
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| Error::new(ErrorKind::InvalidKernel, "the PTX holds a zero byte"))
}
