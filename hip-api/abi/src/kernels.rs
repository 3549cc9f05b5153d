//! Kernels, and what can be asked about them.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::sync::{Arc, OnceLock};

use hip_api::{Device, Error, Function, KernelInfo, Operation};

use crate::devices::{self, AnyDevice};
use crate::params::{Out, Text, require};
use crate::process::Process;
use crate::registration::Binary;
use crate::registry::{Handle, Handled, Ref, handled};
use crate::shim::{Call, Param, Plain};
use crate::status::{Result, Status};

const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const PREFERRED_SHARED_CARVEOUT: u32 = 9;

/// What a launch names: a kernel's host address, or a `hipFunction_t`.
pub enum Kernel {
    /// A kernel of the program or of a library, with a slot for each device.
    Registered {
        key: Handle,
        binary: Arc<Binary>,
        name: Name,
        loaded: OnceLock<Box<[OnceLock<Function>]>>,
    },
    /// A kernel of a module, on that module's device.
    Loaded { key: Handle, function: Function, name: CString },
    /// A kernel of a module on a null device.
    Offline { info: KernelInfo, name: CString },
}

pub enum Name {
    /// One of the program's own strings.
    Registered(Text),
    Owned(CString),
}

impl Name {
    fn as_c_str(&self) -> &CStr {
        match self {
            Self::Registered(text) => text.as_c_str(),
            Self::Owned(text) => text,
        }
    }

    fn as_str(&self) -> Result<&str> {
        self.as_c_str().to_str().map_err(|_| Status::InvalidValue)
    }
}

handled!(Kernel, InvalidDeviceFunction, cached);

impl Kernel {
    pub(crate) fn registered(key: Handle, binary: Arc<Binary>, name: Name) -> Self {
        Self::Registered { key, binary, name, loaded: OnceLock::new() }
    }

    /// Notes on a launch what the program calls this kernel, for when it is read back from a graph.
    #[inline]
    pub(crate) fn label(&self, launch: Operation) -> Operation {
        match self {
            Self::Registered { key, .. } | Self::Loaded { key, .. } => launch.labelled([*key, 0]),
            Self::Offline { .. } => launch,
        }
    }

    /// The kernel as `device` runs it.
    #[inline]
    pub(crate) fn on(&self, device: &Device) -> Result<&Function> {
        let (binary, name, loaded) = match self {
            Self::Loaded { function, .. } => return Ok(function),
            Self::Offline { .. } => return Err(Error::Offline.into()),
            Self::Registered { binary, name, loaded, .. } => (binary, name, loaded),
        };
        if let Some(function) = loaded.get().and_then(|slots| slots[device.ordinal()].get()) {
            return Ok(function);
        }
        let (name, devices) = (name.as_str()?, &Process::get()?.contexts);
        let function = binary.find(device, Self::UNKNOWN, |module| module.function(name))?;
        let slots = loaded.get_or_init(|| devices.iter().map(|_| OnceLock::new()).collect());
        Ok(slots[device.ordinal()].get_or_init(|| function))
    }

    /// The kernel as the current device sees it.
    fn info(&self) -> Result<Cow<'_, KernelInfo>> {
        Ok(match (self, AnyDevice::current()?) {
            (Self::Offline { info, .. }, _) => Cow::Borrowed(info),
            (Self::Loaded { function, .. }, _) => Cow::Borrowed(function),
            (_, AnyDevice::Online(device)) => Cow::Borrowed(self.on(device)?),
            (Self::Registered { binary, name, .. }, AnyDevice::Null(ordinal, device)) => {
                Cow::Owned(binary.describe(ordinal, device, name.as_str()?)?.ok_or(Self::UNKNOWN)?)
            }
        })
    }

    pub(crate) fn name(&self) -> &CStr {
        match self {
            Self::Registered { name, .. } => name.as_c_str(),
            Self::Loaded { name, .. } | Self::Offline { name, .. } => name,
        }
    }
}

/// A `hipFunction_t`, which differs from a host address only in the status for a bad one.
pub struct FunctionArg(pub(crate) Ref<Kernel>);

impl Param for FunctionArg {
    type C = Handle;

    #[inline]
    unsafe fn from_c(handle: Handle, _: Call) -> Result<Self> {
        Kernel::registry().get(handle).map(Self).map_err(|_| Status::InvalidHandle)
    }
}

/// A kernel's host address serves as its `hipFunction_t` too.
pub fn by_address(out: Out<Handle>, address: Handle) -> Result {
    Kernel::registry().get(address)?.info()?;
    out.give(address)
}

pub fn name(kernel: Ref<Kernel>) -> Plain<*const c_char> {
    Plain(kernel.name().as_ptr())
}

/// `hipFuncAttributes`.
#[repr(C)]
pub struct Attributes {
    binary_version: u32,
    cache_mode: u32,
    constant_bytes: usize,
    local_bytes: usize,
    max_dynamic_shared_bytes: u32,
    max_threads_per_block: u32,
    registers: u32,
    preferred_shared_carveout: u32,
    ptx_version: u32,
    shared_bytes: usize,
}

impl Attributes {
    fn of(kernel: &Kernel) -> Result<Self> {
        let function = kernel.info()?;
        let metadata = function.metadata();
        let version = function.device_info().target.processor.version;
        let version = u32::from(version.major) * 10 + u32::from(version.minor);
        Ok(Self {
            binary_version: version,
            cache_mode: 0,
            constant_bytes: 0,
            local_bytes: metadata.private_bytes as usize,
            max_dynamic_shared_bytes: function.max_shared_bytes(),
            max_threads_per_block: function.max_block_size(),
            registers: metadata.vgpr_count,
            preferred_shared_carveout: 0,
            ptx_version: version,
            shared_bytes: metadata.lds_bytes as usize,
        })
    }
}

pub fn attributes(out: Out<Attributes>, kernel: Ref<Kernel>) -> Result {
    out.give(Attributes::of(&kernel)?)
}

pub fn attribute(out: Out<u32>, which: u32, FunctionArg(kernel): FunctionArg) -> Result {
    let all = Attributes::of(&kernel)?;
    let by_number = [
        all.max_threads_per_block,
        all.shared_bytes as u32,
        all.constant_bytes as u32,
        all.local_bytes as u32,
        all.registers,
        all.ptx_version,
        all.binary_version,
        all.cache_mode,
        all.max_dynamic_shared_bytes,
        all.preferred_shared_carveout,
    ];
    out.give(*by_number.get(which as usize).ok_or(Status::InvalidValue)?)
}

/// Every kernel may use all of LDS without asking, so a request only has to be within that.
pub fn set_attribute(kernel: Ref<Kernel>, which: u32, value: i32) -> Result {
    let most = kernel.info()?.max_shared_bytes();
    require(match which {
        MAX_DYNAMIC_SHARED_BYTES => u32::try_from(value).is_ok_and(|bytes| bytes <= most),
        PREFERRED_SHARED_CARVEOUT => (-1..=100).contains(&value),
        _ => false,
    })
}

pub fn prefer_cache(_: Ref<Kernel>, preference: u32) -> Result {
    devices::prefer_cache(preference)
}

pub fn prefer_bank_size(_: Ref<Kernel>, preference: u32) -> Result {
    devices::prefer_bank_size(preference)
}

pub fn active_blocks(
    out: Out<u32>,
    kernel: Ref<Kernel>,
    block: i32,
    shared_bytes: usize,
) -> Result {
    require(block > 0)?;
    out.give(kernel.info()?.blocks_per_compute_unit(block as u32, shared_bytes))
}

pub fn best_block_size(
    grid: Out<u32>,
    block: Out<u32>,
    kernel: Ref<Kernel>,
    shared_bytes: usize,
    limit: i32,
) -> Result {
    let function = kernel.info()?;
    let size =
        function.best_block_size(shared_bytes, if limit > 0 { limit as u32 } else { u32::MAX });
    let blocks = function.blocks_per_compute_unit(size, shared_bytes);
    grid.set(blocks * function.device_info().compute_units);
    block.give(size)
}

/// The most dynamic shared memory with which so many blocks are still in progress together.
pub fn available_shared_bytes(
    out: Out<usize>,
    kernel: Ref<Kernel>,
    blocks: i32,
    block: i32,
) -> Result {
    require(blocks > 0 && block > 0)?;
    let function = kernel.info()?;
    let blocks = function.blocks_per_compute_unit(block as u32, 0).min(blocks as u32).max(1);
    out.give(
        (function.device_info().max_lds_bytes / blocks)
            .saturating_sub(function.metadata().lds_bytes) as usize,
    )
}

/// The one flag is about a cache that AMD's GPUs do not have.
pub fn active_blocks_with_flags(
    out: Out<u32>,
    kernel: Ref<Kernel>,
    block: i32,
    shared_bytes: usize,
    flags: u32,
) -> Result {
    require(flags <= 1).and_then(|()| active_blocks(out, kernel, block, shared_bytes))
}

pub fn best_block_size_with_flags(
    grid: Out<u32>,
    block: Out<u32>,
    kernel: Ref<Kernel>,
    shared_bytes: usize,
    limit: i32,
    flags: u32,
) -> Result {
    require(flags <= 1).and_then(|()| best_block_size(grid, block, kernel, shared_bytes, limit))
}
