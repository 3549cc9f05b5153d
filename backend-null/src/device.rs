//! A device that only stands for a target.

use std::ffi::OsString;
use std::sync::Arc;

use amd_common::code_object::{CodeError, CodeObject, FatBinary};
use amd_common::device::{Device, DeviceInfo, Kernel, Offline, OnlineDevice, Program};
use amd_common::kernel::{KernelInfo, KernelMetadata};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::error::Result;
use crate::{Compiled, LinkInput, NullBackend, Source, TargetId, compile, link};

/// An offline device, with the properties that all cards of its target share.
#[derive(Clone, Debug)]
pub struct NullDevice {
    backend: NullBackend,
    info: Arc<DeviceInfo>,
}

/// A code object on a null device: its kernels can be asked about, but not launched.
#[derive(Debug)]
pub struct NullModule {
    device: Arc<DeviceInfo>,
    code: CodeObject,
}

assert_impl_all!(NullDevice: Device<Kind = Offline>);
assert_not_impl_any!(NullDevice: OnlineDevice);
assert_not_impl_any!(NullModule: Program);
assert_not_impl_any!(KernelInfo: Kernel);

impl Device for NullDevice {
    type Kind = Offline;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }
}

impl NullDevice {
    pub(crate) fn new(backend: NullBackend, target: TargetId) -> Self {
        let info = DeviceInfo::of_target(format!("anyhip null device ({target})"), target);
        Self { backend, info: Arc::new(info) }
    }

    /// The device's fixed properties.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Compiles for this device: to a code object, or with `-fgpu-rdc` to bitcode for [`link`](Self::link).
    pub fn compile(&self, source: &Source) -> Result<Compiled> {
        compile::Job::new(&self.backend, source, self.info.target)?.finish()
    }

    /// Links bitcode, and the device libraries that it needs, into a code object. The `options` are
    /// clang's, for generating the code.
    pub fn link(&self, inputs: &[LinkInput], options: &[OsString]) -> Result<Compiled> {
        link::link(&self.backend, inputs, options, self.info.target)
    }

    /// Loads a copy of the code in `binary` that is for this device.
    pub fn load(&self, binary: &FatBinary) -> Result<NullModule, CodeError> {
        Ok(NullModule {
            device: self.info.clone(),
            code: binary.select(self.accepted_targets())?.detach()?,
        })
    }
}

impl NullModule {
    /// The code object.
    pub fn code(&self) -> &CodeObject {
        &self.code
    }

    /// The kernel with this mangled name, if there is one.
    pub fn kernel(&self, name: &str) -> Result<Option<KernelInfo>, CodeError> {
        self.code.kernel(name)?.map(|metadata| self.describe(metadata)).transpose()
    }

    /// All kernels.
    pub fn kernels(&self) -> Result<Vec<KernelInfo>, CodeError> {
        self.code.kernels()?.into_iter().map(|metadata| self.describe(metadata)).collect()
    }

    fn describe(&self, metadata: KernelMetadata) -> Result<KernelInfo, CodeError> {
        let (_, descriptor) = self.code.descriptor(&metadata)?;
        Ok(KernelInfo::native(self.device.clone(), metadata, &descriptor))
    }
}
