//! Programs and their kernels, each translated at its first launch.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};

use amd_common::code_object::CodeObject;
use amd_common::descriptor::KernelDescriptor;
use amd_common::device::{DeviceError, DeviceInfo, Kernel, Launch, Program};
use amd_common::kernel::{HiddenKind, KernelInfo};
use parking_lot::Mutex;
use wave_lift::Source;

use crate::device::DeviceState;
use crate::images::Image;
use crate::platform::{Executable, Platform};

pub(crate) struct PalProgram {
    device: Arc<DeviceInfo>,
    image: Arc<Image>,
}

impl PalProgram {
    pub fn load(
        state: &DeviceState,
        device: Arc<DeviceInfo>,
        code: Arc<CodeObject>,
    ) -> Result<Self, DeviceError> {
        Ok(Self { device, image: state.images.load(&state.platform, code)? })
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
            hostcall_argument: metadata.offset_of(HiddenKind::HostcallBuffer),
            called_host: false.into(),
            uses_heap: metadata.uses(HiddenKind::Heap),
            info: KernelInfo::translated(self.device.clone(), metadata),
            descriptor,
            descriptor_offset,
            alone: OnceLock::new(),
            linked: Mutex::default(),
            image: self.image.clone(),
        })))
    }

    fn variable(&self, name: &str) -> Result<Option<Range<u64>>, DeviceError> {
        let base = self.image.memory.address();
        Ok(self.image.code.variable(name)?.map(|offsets| base + offsets.start..base + offsets.end))
    }
}

type Linked = (Vec<Weak<Image>>, Arc<Executable>);

pub(crate) struct PalKernel {
    pub info: KernelInfo,
    /// It has one if it may call the host.
    pub hostcall_argument: Option<u32>,
    /// Whether its last run did.
    pub called_host: AtomicBool,
    pub uses_heap: bool,
    pub descriptor: KernelDescriptor,
    descriptor_offset: usize,
    /// Its translation with no other code object.
    alone: OnceLock<Result<Executable, DeviceError>>,
    /// If it calls through pointers, its last translation with others, and which those were.
    linked: Mutex<Option<Linked>>,
    image: Arc<Image>,
}

impl Kernel for PalKernel {
    fn info(&self) -> &KernelInfo {
        &self.info
    }
}

impl PalKernel {
    /// Calls `user` with the translated kernel. The first call does the work; a failure is remembered too.
    pub fn with_executable<T>(
        &self,
        device: &DeviceState,
        user: impl FnOnce(&Executable) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        let translate = |others: &[Arc<Image>]| {
            let libraries: Vec<_> =
                others.iter().map(|other| other.as_library_of(&self.image)).collect();
            let source = self.image.source(&self.info.metadata().name, self.descriptor_offset);
            device.platform.translate(
                &Source { device: device.target.processor, libraries: &libraries, ..source },
                self.image.memory.address(),
            )
        };
        let alone = self.alone.get_or_init(|| translate(&[])).as_ref().map_err(Clone::clone)?;
        let others = if alone.calls_pointers() {
            device.images.libraries_of(&self.image)
        } else {
            Vec::new()
        };
        if others.is_empty() {
            return user(alone);
        }
        let mut linked = self.linked.lock();
        let is_current =
            |(known, _): &Linked| known.iter().map(Weak::as_ptr).eq(others.iter().map(Arc::as_ptr));
        let (_, executable) = match linked.take().filter(is_current) {
            Some(current) => linked.insert(current),
            None => linked
                .insert((others.iter().map(Arc::downgrade).collect(), translate(&others)?.into())),
        };
        let executable = executable.clone();
        drop(linked);
        user(&executable)
    }

    /// Translates the kernel if need be, and checks what the caller could not.
    pub fn prepare(&self, device: &DeviceState, launch: &Launch) -> Result<(), DeviceError> {
        launch.check_segments(
            &self.descriptor,
            device.platform.max_segment_sizes(device.target.processor),
        )?;
        let (size, limit) =
            (self.info.metadata().kernarg_size as usize, device.platform.max_kernarg_bytes());
        if size > limit {
            return Err(
                launch.refusal(&format!("has {size} bytes of arguments, but the limit is {limit}"))
            );
        }
        self.with_executable(device, |_| Ok(()))
    }
}
