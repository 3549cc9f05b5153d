//! OpenCL, for the peers. The process's environment picks the implementation.

use std::iter::zip;
use std::ptr::{null, null_mut};

use anyhow::{Context as _, Result, anyhow};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, Device, get_all_devices};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use super::{Runtime, Value};
use crate::case::Launch;

/// An in-order queue on the first CPU device.
pub struct OpenCl {
    queue: CommandQueue,
    context: Context,
    device: Device,
}

impl OpenCl {
    /// Opens the device.
    pub fn open() -> Result<Self> {
        let device = Device::new(
            *get_all_devices(CL_DEVICE_TYPE_CPU)?.first().context("no OpenCL CPU device")?,
        );
        let context = Context::from_device(&device)?;
        Ok(Self { queue: CommandQueue::create_default(&context, 0)?, context, device })
    }
}

/// The operands of `clEnqueueNDRangeKernel`.
pub struct Kernel {
    kernel: opencl3::kernel::Kernel,
    global: Vec<usize>,
    local: Vec<usize>,
}

impl Runtime for OpenCl {
    type Buffer = Buffer<u8>;
    type Kernel = Kernel;

    fn describe(&self) -> Result<String> {
        let device = &self.device;
        let (name, version, units) =
            (device.name()?, device.driver_version()?, device.max_compute_units()?);
        Ok(format!("{}, version {version}, {units} compute units", name.trim()))
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer<u8>> {
        // SAFETY: no host pointer is given.
        Ok(unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, null_mut()) }?)
    }

    fn write(&self, buffer: &mut Buffer<u8>, bytes: &[u8]) -> Result<()> {
        // SAFETY: the copy ends before the borrow does, and OpenCL checks its length.
        unsafe { self.queue.enqueue_write_buffer(buffer, CL_BLOCKING, 0, bytes, &[]) }?;
        Ok(())
    }

    fn read(&self, buffer: &Buffer<u8>, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as in `write`.
        unsafe { self.queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, bytes, &[]) }?;
        Ok(())
    }

    fn bind(
        &self,
        name: &str,
        opencl: &str,
        launch: &Launch,
        values: &[Value<Buffer<u8>>],
    ) -> Result<Kernel> {
        let program = Program::create_and_build_from_source(&self.context, opencl, "")
            .map_err(|log| anyhow!(log))?;
        let kernel = opencl3::kernel::Kernel::create(&program, name)?;
        for (index, value) in zip(0.., values) {
            // SAFETY: OpenCL checks each size, and nothing runs before `run`.
            unsafe {
                match value {
                    Value::Scalar(bits) => kernel.set_arg(index, bits),
                    Value::Buffer(buffer) => kernel.set_arg(index, &buffer.get()),
                }
            }?;
        }
        let global =
            zip(&launch.grid, &launch.block).map(|(blocks, threads)| blocks * threads).collect();
        Ok(Kernel { kernel, global, local: launch.block.clone() })
    }

    unsafe fn run(
        &self,
        Kernel { kernel, global, local }: &mut Kernel,
        launches: u32,
    ) -> Result<()> {
        let axes = global.len() as u32;
        for _ in 0..launches {
            // SAFETY: the caller vouches for the arguments, and both shapes have `axes` sizes.
            unsafe {
                self.queue.enqueue_nd_range_kernel(
                    kernel.get(),
                    axes,
                    null(),
                    global.as_ptr(),
                    local.as_ptr(),
                    &[],
                )
            }?;
        }
        Ok(self.queue.finish()?)
    }
}
