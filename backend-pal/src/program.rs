//! Loaded code objects, and their kernels, each translated at its first launch.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use amd_common::code_object::CodeObject;
use amd_common::descriptor::KernelDescriptor;
use amd_common::device::{DeviceError, DeviceInfo, Kernel, Launch, Program};
use amd_common::kernel::{HiddenKind, KernelInfo};

use crate::platform::{AnyPlatform, Block, Executable, Platform};

/// A code object, relocated in memory that kernels can reach.
pub(crate) struct Image {
    pub code: Arc<CodeObject>,
    pub memory: Block,
    pub function_pointers: Vec<u64>,
}

pub(crate) struct PalProgram {
    device: Arc<DeviceInfo>,
    image: Arc<Image>,
}

impl PalProgram {
    pub fn load(
        platform: &Arc<AnyPlatform>,
        device: Arc<DeviceInfo>,
        code: Arc<CodeObject>,
    ) -> Result<Self, DeviceError> {
        let mut memory = Block::zeroed(platform, code.image_size(), Block::PAGE)?;
        let base = memory.address();
        // SAFETY: no kernel knows the block yet.
        let function_pointers = code.load_into(unsafe { memory.bytes_mut() }, base)?;
        Ok(Self { device, image: Arc::new(Image { code, memory, function_pointers }) })
    }
}

impl Program for PalProgram {
    fn code(&self) -> &Arc<CodeObject> {
        &self.image.code
    }

    fn kernel(&self, name: &str) -> Result<Option<Arc<dyn Kernel>>, DeviceError> {
        let Some(metadata) = self.image.code.kernel(name)? else { return Ok(None) };
        let (descriptor_offset, descriptor) = self.image.code.descriptor(&metadata)?;
        Ok(Some(Arc::new(PalKernel {
            may_call_host: metadata.uses(HiddenKind::HostcallBuffer),
            called_host: false.into(),
            uses_heap: metadata.uses(HiddenKind::Heap),
            info: KernelInfo::translated(self.device.clone(), metadata),
            descriptor,
            descriptor_offset,
            executable: OnceLock::new(),
            image: self.image.clone(),
        })))
    }

    fn variable(&self, name: &str) -> Result<Option<Range<u64>>, DeviceError> {
        let base = self.image.memory.address();
        Ok(self.image.code.variable(name)?.map(|offsets| base + offsets.start..base + offsets.end))
    }
}

pub(crate) struct PalKernel {
    pub info: KernelInfo,
    pub may_call_host: bool,
    /// Whether its last run did.
    pub called_host: AtomicBool,
    pub uses_heap: bool,
    descriptor: KernelDescriptor,
    descriptor_offset: usize,
    executable: OnceLock<Result<Executable, DeviceError>>,
    image: Arc<Image>,
}

impl Kernel for PalKernel {
    fn info(&self) -> &KernelInfo {
        &self.info
    }
}

impl PalKernel {
    pub fn of(launch: &Launch) -> Result<&Self, DeviceError> {
        let kernel: &dyn Any = &*launch.kernel;
        kernel.downcast_ref().ok_or_else(|| {
            DeviceError::Unsupported("the kernel was loaded by another backend".into())
        })
    }

    /// The translated kernel. The first call does the work; a failure is remembered too.
    pub fn executable(&self, platform: &AnyPlatform) -> Result<&Executable, DeviceError> {
        self.executable.get_or_init(|| self.translate(platform)).as_ref().map_err(Clone::clone)
    }

    fn translate(&self, platform: &AnyPlatform) -> Result<Executable, DeviceError> {
        if self.info.metadata().uses(HiddenKind::PrintfBuffer) {
            return Err(self.refusal("uses buffered printf; build it with -mprintf-kind=hostcall"));
        }
        platform.translate(&self.image, &self.info.metadata().name, self.descriptor_offset)
    }

    /// The LDS bytes per workgroup and the private bytes per work-item that `launch` needs. As on
    /// hardware, the descriptor decides, whatever the metadata told the caller.
    pub fn segment_sizes(&self, launch: &Launch) -> (u32, u32) {
        let dynamic =
            self.info.metadata().uses_dynamic_stack || self.descriptor.uses_dynamic_stack();
        let stack = if dynamic { launch.stack_bytes } else { 0 };
        let lds = self.descriptor.group_segment_fixed_size();
        let private = self.descriptor.private_segment_fixed_size();
        (lds.saturating_add(launch.geometry.dynamic_lds_bytes), private.saturating_add(stack))
    }

    /// Translates the kernel if need be, and checks what the caller could not.
    pub fn prepare(&self, platform: &AnyPlatform, launch: &Launch) -> Result<(), DeviceError> {
        let (lds, private) = self.segment_sizes(launch);
        let (max_lds, max_private) = platform.max_segment_sizes();
        for (what, size, limit) in [("LDS", lds, max_lds), ("private", private, max_private)] {
            if size > limit {
                let needs =
                    format!("needs {size} bytes of {what} memory, but the limit is {limit}");
                return Err(self.refusal(&needs));
            }
        }
        self.executable(platform).map(drop)
    }

    fn refusal(&self, reason: &str) -> DeviceError {
        DeviceError::Unsupported(
            format!("the kernel {} {reason}", self.info.metadata().name).into(),
        )
    }
}
