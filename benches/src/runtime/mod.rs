//! The two APIs that kernels are launched through.

pub mod hip;
pub mod opencl;

use std::iter::zip;

use anyhow::Result;
use serde_bytes::ByteBuf;

use crate::case::{Argument, Launch};

/// What the benchmark needs of HIP or OpenCL.
pub trait Runtime {
    /// Device memory, freed when dropped.
    type Buffer;
    /// A kernel with its shape and arguments.
    type Kernel;

    /// The device's name, and what else tells this runtime from another.
    fn describe(&self) -> Result<String>;
    /// Allocates `bytes` of device memory.
    fn allocate(&self, bytes: usize) -> Result<Self::Buffer>;
    /// Copies to the device, and waits.
    fn write(&self, buffer: &mut Self::Buffer, bytes: &[u8]) -> Result<()>;
    /// Copies from the device, and waits.
    fn read(&self, buffer: &Self::Buffer, bytes: &mut [u8]) -> Result<()>;
    /// Finds the kernel `name`, and gives it the shape of `launch` and the arguments `values`.
    fn bind(
        &self,
        name: &str,
        opencl: &str,
        launch: &Launch,
        values: &[Value<Self::Buffer>],
    ) -> Result<Self::Kernel>;
    /// Launches so many times, and waits.
    ///
    /// # Safety
    ///
    /// The bound values must be alive, match the kernel's parameters, and hold all that it touches.
    unsafe fn run(&self, kernel: &mut Self::Kernel, launches: u32) -> Result<()>;
}

/// An [`Argument`] on the device.
pub enum Value<Buffer> {
    /// The bits of an `int` or a `float`.
    Scalar(u32),
    /// A pointer.
    Buffer(Buffer),
}

/// A launch whose data is on the device.
pub struct Loaded<'r, R: Runtime> {
    runtime: &'r R,
    kernel: R::Kernel,
    values: Vec<Value<R::Buffer>>,
    launch: Launch,
}

impl<'r, R: Runtime> Loaded<'r, R> {
    /// Uploads the arguments of `launch`.
    ///
    /// # Safety
    ///
    /// The arguments must match the kernel's parameters and hold all that it touches.
    pub unsafe fn new(runtime: &'r R, name: &str, opencl: &str, launch: Launch) -> Result<Self> {
        let upload = |argument: &Argument| match argument {
            Argument::Scalar(bits) => Ok(Value::Scalar(*bits)),
            Argument::Input(bytes) | Argument::Output(bytes) => {
                let mut buffer = runtime.allocate(bytes.len())?;
                runtime.write(&mut buffer, bytes)?;
                Ok(Value::Buffer(buffer))
            }
        };
        let values = launch.arguments.iter().map(upload).collect::<Result<Vec<_>>>()?;
        let kernel = runtime.bind(name, opencl, &launch, &values)?;
        Ok(Self { runtime, kernel, values, launch })
    }

    /// Launches so many times, and waits.
    pub fn run(&mut self, launches: u32) -> Result<()> {
        // SAFETY: `self` owns the values, and the caller of `new` vouched for them.
        unsafe { self.runtime.run(&mut self.kernel, launches) }
    }

    /// Puts the outputs back as they began, launches once, and reads them.
    pub fn compute(&mut self) -> Result<Vec<ByteBuf>> {
        let runtime = self.runtime;
        self.outputs().try_for_each(|(initial, buffer)| runtime.write(buffer, initial))?;
        self.run(1)?;
        let download = |(initial, buffer): (&ByteBuf, &mut R::Buffer)| {
            let mut bytes = vec![0; initial.len()];
            runtime.read(buffer, &mut bytes)?;
            Ok(bytes.into())
        };
        self.outputs().map(download).collect()
    }

    fn outputs(&mut self) -> impl Iterator<Item = (&ByteBuf, &mut R::Buffer)> {
        zip(&self.launch.arguments, &mut self.values).filter_map(|pair| match pair {
            (Argument::Output(initial), Value::Buffer(buffer)) => Some((initial, buffer)),
            _ => None,
        })
    }
}
