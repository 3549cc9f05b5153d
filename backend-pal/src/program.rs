//! Loaded code objects, and their kernels, each translated at its first launch.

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
    pub descriptor: KernelDescriptor,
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
    /// The translated kernel. The first call does the work; a failure is remembered too.
    pub fn executable(&self, platform: &AnyPlatform) -> Result<&Executable, DeviceError> {
        let translate =
            || platform.translate(&self.image, &self.info.metadata().name, self.descriptor_offset);
        self.executable.get_or_init(translate).as_ref().map_err(Clone::clone)
    }

    /// Translates the kernel if need be, and checks what the caller could not.
    pub fn prepare(&self, platform: &AnyPlatform, launch: &Launch) -> Result<(), DeviceError> {
        launch.check_segments(
            &self.descriptor,
            platform.max_segment_sizes(self.image.code.target().processor),
        )?;
        self.executable(platform).map(drop)
    }
}
