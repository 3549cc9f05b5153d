//! Modules: device code loaded on one device.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use amd_common::code_object::CodeObject;
use amd_common::device::Program;
use amd_common::kernel::{FINI_KERNEL, HiddenKind, INIT_KERNEL, KernelMetadata};
use parking_lot::Mutex;

use crate::{
    Allocation, AllocationKind, Device, Error, Extent, FatBinary, Function, LaunchShape, Operation,
    Place, Result, StreamKind,
};

/// Kernels, and a copy of their variables, on one device. Dropping it waits for the device.
pub struct Module {
    device: Device,
    program: Arc<dyn Program>,
    /// The variables that have been looked up, and so are known to copies.
    variables: Mutex<Vec<Allocation>>,
}

/// Reads a file that holds a code object, or a plain or compressed bundle.
pub fn read_binary(path: impl AsRef<Path>) -> Result<FatBinary> {
    let path = path.as_ref();
    let image = fs::read(path).map_err(|e| Error::File { path: path.into(), cause: e.kind() })?;
    Ok(FatBinary::parse(image)?)
}

impl Module {
    /// Loads a code object, or the code for this device from a plain or compressed bundle.
    pub fn load(device: &Device, image: impl Into<Vec<u8>>) -> Result<Self> {
        Self::load_in_place(device, &FatBinary::parse(image.into())?, &[])
    }

    /// Like [`load`](Self::load), from a file.
    pub fn load_file(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_in_place(device, &read_binary(path)?, &[])
    }

    /// Loads a copy of the device's code, so that the memory behind `binary` is free afterwards.
    pub fn load_detached(device: &Device, binary: &FatBinary) -> Result<Self> {
        Self::new(device, binary.select(device.backend().accepted_targets())?.detach()?, &[])
    }

    /// Loads the device's code without copying it. `managed` gives the name of each `__managed__`
    /// variable with its storage.
    pub fn load_in_place(
        device: &Device,
        binary: &FatBinary,
        managed: &[(&str, Allocation)],
    ) -> Result<Self> {
        Self::new(device, binary.select(device.backend().accepted_targets())?, managed)
    }

    fn new(device: &Device, code: CodeObject, managed: &[(&str, Allocation)]) -> Result<Self> {
        device.status()?;
        let program = device.check(device.backend().load(Arc::new(code)))?;
        let module = Self { device: device.clone(), program, variables: Mutex::default() };
        for (name, storage) in managed {
            let pointer = storage.device_address.to_le_bytes();
            let to = Place::linear(module.variable(name)?.start);
            let from = Place::linear(pointer.as_ptr() as u64);
            module.run_now(Operation::copy(device, to, from, Extent::linear(pointer.len()))?)?;
        }
        module.run_if_present(INIT_KERNEL)?;
        Ok(module)
    }

    /// The kernel with this mangled name. Keep it: each lookup is prepared anew at its first
    /// launch.
    pub fn function(&self, name: &str) -> Result<Function> {
        let kernel = self.device.check(self.program.kernel(name))?;
        let kernel = kernel.ok_or_else(|| Error::NotFound { what: "kernel", name: name.into() })?;
        let formats = kernel
            .info()
            .metadata()
            .uses(HiddenKind::PrintfBuffer)
            .then(|| self.program.code().printf_formats());
        Ok(Function {
            device: self.device.clone(),
            kernel,
            formats: formats.transpose()?.map(Arc::new),
        })
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// What the compiler recorded about each of its kernels.
    pub fn kernels(&self) -> Result<Vec<KernelMetadata>> {
        let all = self.program.code().kernels()?.into_iter();
        Ok(all.filter(|kernel| ![INIT_KERNEL, FINI_KERNEL].contains(&&*kernel.name)).collect())
    }

    /// The memory of the variable with this mangled name, which lasts as long as the module.
    pub fn variable(&self, name: &str) -> Result<Allocation> {
        let range = self.device.check(self.program.variable(name))?;
        let range = range.ok_or_else(|| Error::NotFound { what: "variable", name: name.into() })?;
        let mut variables = self.variables.lock();
        if let Some(known) = self.device.shared().allocations.find(range.start) {
            return Ok(known);
        }
        let variable =
            self.device.track(range.clone(), range.start, AllocationKind::Variable, 0)?;
        variables.push(variable);
        Ok(variable)
    }

    /// Runs the module's constructors or destructors.
    fn run_if_present(&self, kernel: &str) -> Result {
        let function = match self.function(kernel) {
            Err(Error::NotFound { .. }) => return Ok(()),
            found => found?,
        };
        self.run_now(function.operation(LaunchShape::blocks([1; 3], [1; 3]), function.pack(&[])?)?)
    }

    /// Runs an operation on a stream of its own, so that nothing the program queued can hold it up.
    fn run_now(&self, operation: Operation) -> Result {
        let stream = self.device.create_stream(StreamKind::NonBlocking)?;
        // SAFETY: these operations touch only the module, and memory that outlives the wait.
        unsafe { stream.submit(operation, true) }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // A fault has been printed by now, and stays on the device for the next call to return.
        let _ = self.device.drain().and_then(|()| self.run_if_present(FINI_KERNEL));
        for variable in self.variables.get_mut() {
            // SAFETY: the device is idle, and variables last only as long as their module.
            unsafe { self.device.discard(variable) };
        }
    }
}
