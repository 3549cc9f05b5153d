//! The driver's functions, as in `cuda.h`, and the GPU that they are called for.

use std::ffi::{CStr, c_char, c_void};
use std::{fmt, ptr};

use amd_common::device::DeviceError;
use libloading::Library;

const LIBRARY: &str = "libcuda.so.1";

/// A context, stream, module or function.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Handle(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const ILLEGAL_ADDRESS: Self = Self(700);
    pub const MISALIGNED_ADDRESS: Self = Self(716);
    pub const INVALID_ADDRESS_SPACE: Self = Self(717);
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Attribute {
    Multiprocessors = 16,
    L2CacheBytes = 38,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
    HostNativeAtomics = 86,
    CooperativeLaunch = 95,
    MaxSharedBytes = 97,
    MaxBlocksPerMultiprocessor = 106,
    MaxThreadsPerMultiprocessor = 39,
}

/// One end of a `CUDA_MEMCPY2D`.
#[derive(Default)]
#[repr(C)]
pub struct Rows {
    pub start: [usize; 2],
    pub memory_type: u32,
    pub host: u64,
    pub device: u64,
    pub array: Handle,
    pub pitch: usize,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Copy2D {
    pub from: Rows,
    pub to: Rows,
    pub width: usize,
    pub height: usize,
}

type Parameters = *const *const c_void;

// Addresses that the host may not be able to follow are passed as `u64`.
amd_common::functions! {
    cuInit(u32) -> Status;
    cuDriverGetVersion(*mut u32) -> Status;
    cuGetErrorString(Status, *mut *const c_char) -> Status;
    cuDeviceGet(*mut i32, i32) -> Status;
    cuDeviceGetName(*mut u8, i32, i32) -> Status;
    cuDeviceGetAttribute(*mut u32, Attribute, i32) -> Status;
    cuDevicePrimaryCtxRetain(*mut Handle, i32) -> Status;
    cuCtxPushCurrent_v2(Handle) -> Status;
    cuCtxPopCurrent_v2(*mut Handle) -> Status;

    cuMemGetInfo_v2(*mut u64, *mut u64) -> Status;
    cuMemAlloc_v2(*mut u64, usize) -> Status;
    cuMemAllocManaged(*mut u64, usize, u32) -> Status;
    cuMemFree_v2(u64) -> Status;
    cuMemHostAlloc(*mut u64, usize, u32) -> Status;
    cuMemFreeHost(u64) -> Status;
    cuMemHostRegister_v2(u64, usize, u32) -> Status;
    cuMemHostGetDevicePointer_v2(*mut u64, u64, u32) -> Status;
    cuMemHostUnregister(u64) -> Status;

    cuStreamCreate(*mut Handle, u32) -> Status;
    cuStreamDestroy_v2(Handle) -> Status;
    cuStreamSynchronize(Handle) -> Status;
    cuMemcpyAsync(u64, u64, usize, Handle) -> Status;
    cuMemcpy2DAsync_v2(&Copy2D, Handle) -> Status;
    cuMemsetD2D8Async(u64, usize, u8, usize, usize, Handle) -> Status;
    cuMemsetD2D16Async(u64, usize, u16, usize, usize, Handle) -> Status;
    cuMemsetD2D32Async(u64, usize, u32, usize, usize, Handle) -> Status;

    cuModuleLoadDataEx(*mut Handle, *const u8, u32, *const u32, *mut usize) -> Status;
    cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> Status;
    cuModuleUnload(Handle) -> Status;
    cuFuncSetAttribute(Handle, u32, u32) -> Status;
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, Parameters, Parameters) -> Status;
    cuLaunchCooperativeKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, Parameters) -> Status;
}

/// A call that has failed.
pub struct Failure {
    pub status: Status,
    reason: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl Failure {
    /// `action` completes the sentence "CUDA cannot ...".
    pub fn cannot(self, action: &str) -> DeviceError {
        DeviceError::System(format!("CUDA cannot {action}: {self}").into())
    }
}

impl Functions {
    fn check(&self, status: Status) -> Result<(), Failure> {
        if status == Status::SUCCESS {
            return Ok(());
        }
        let mut text = ptr::null();
        // SAFETY: on success it gives a static string.
        let known = unsafe {
            ((self.cuGetErrorString)(status, &mut text) == Status::SUCCESS)
                .then(|| CStr::from_ptr(text))
        };
        let reason =
            known.map_or(format!("error {}", status.0), |text| text.to_string_lossy().into());
        Err(Failure { status, reason })
    }
}

fn refusal(why: String) -> DeviceError {
    DeviceError::System(why.into())
}

/// Loads the driver for good, without starting it.
fn load() -> Result<Functions, DeviceError> {
    // SAFETY: a library of this name is NVIDIA's driver, whose constructors are harmless.
    let library = unsafe { Library::new(LIBRARY) }
        .map_err(|error| refusal(format!("NVIDIA's driver cannot be loaded ({error})")))?;
    // SAFETY: as above.
    unsafe { Functions::find(Box::leak(Box::new(library))) }
        .map_err(|error| refusal(format!("NVIDIA's driver is too old: {error}")))
}

/// The first GPU that the driver shows.
pub struct Gpu {
    functions: Functions,
    device: i32,
    /// The primary one, which the rest of the process may be using too.
    context: Handle,
}

impl Gpu {
    /// Starts the GPU if it can run translated code.
    pub fn open() -> Result<Gpu, DeviceError> {
        let cuda = load()?;
        let (mut version, mut device) = (0, 0);
        // SAFETY: each writes only the number that it is given.
        let started = unsafe {
            cuda.check((cuda.cuInit)(0))
                .and_then(|()| cuda.check((cuda.cuDriverGetVersion)(&mut version)))
                .and_then(|()| cuda.check((cuda.cuDeviceGet)(&mut device, 0)))
        };
        started.map_err(|failure| failure.cannot("start"))?;

        let mut gpu = Gpu { functions: cuda, device, context: Handle::default() };
        let capability =
            [Attribute::CapabilityMajor, Attribute::CapabilityMinor].map(|it| gpu.attribute(it));
        let in_parts = |version: u32| [version / 1000, version % 1000 / 10];
        for (what, found, least) in [
            ("driver's CUDA version", in_parts(version), in_parts(wave_ptx::LEAST_DRIVER)),
            ("GPU's compute capability", capability, wave_ptx::LEAST_CAPABILITY),
        ] {
            if found < least {
                let [found, least] =
                    [found, least].map(|[major, minor]| format!("{major}.{minor}"));
                return Err(refusal(format!("the {what} is {found}, and {least} is needed")));
            }
        }
        // SAFETY: it writes only the handle.
        let status = unsafe { (gpu.functions.cuDevicePrimaryCtxRetain)(&mut gpu.context, device) };
        gpu.functions.check(status).map_err(|failure| failure.cannot("open the GPU"))?;
        Ok(gpu)
    }

    /// It is 0 if the driver does not know it.
    pub fn attribute(&self, attribute: Attribute) -> u32 {
        let mut value = 0;
        // SAFETY: it writes only the number.
        let _ =
            unsafe { (self.functions.cuDeviceGetAttribute)(&mut value, attribute, self.device) };
        value
    }

    pub fn name(&self) -> String {
        let mut name = [0; 256];
        // SAFETY: it is told of less room than there is.
        let _ = unsafe { (self.functions.cuDeviceGetName)(name.as_mut_ptr(), 255, self.device) };
        CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
    }

    /// Makes a call in the GPU's context, and leaves the thread's own context as it was.
    pub fn call(&self, call: impl FnOnce(&Functions) -> Status) -> Result<(), Failure> {
        let cuda = &self.functions;
        // SAFETY: the context is never released.
        cuda.check(unsafe { (cuda.cuCtxPushCurrent_v2)(self.context) })?;
        let status = call(cuda);
        // SAFETY: it writes only the handle.
        let _ = unsafe { (cuda.cuCtxPopCurrent_v2)(&mut Handle::default()) };
        cuda.check(status)
    }
}
