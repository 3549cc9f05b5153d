//! ROCr's functions, as in `hsa.h` and `hsa_ext_amd.h`.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;
use std::{fmt, ptr};

use amd_common::device::DeviceError;
use bytemuck::{Pod, Zeroable};
use libloading::Library;

/// The name that the loader knows it by, and then where AMD's own packages put it.
const LIBRARIES: [&str; 2] = ["libhsa-runtime64.so.1", "/opt/rocm/lib/libhsa-runtime64.so.1"];

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(pub u64);
    )*};
}
handles!(Agent, Pool, Isa, Signal, Reader, Executable, Symbol);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const MEMORY_APERTURE_VIOLATION: Self = Self(0x29);
    pub const ILLEGAL_INSTRUCTION: Self = Self(0x2a);
    pub const MEMORY_FAULT: Self = Self(0x2b);
    pub const INVALID_ALLOCATION: Self = Self(0x1003);
    pub const OUT_OF_RESOURCES: Self = Self(0x1008);
    pub const EXCEPTION: Self = Self(0x1016);

    /// `action` completes the sentence "ROCr cannot ...".
    pub fn or_cannot(self, action: &str) -> Result<(), DeviceError> {
        match self {
            Self::SUCCESS => Ok(()),
            _ => Err(DeviceError::System(format!("ROCr cannot {action}: {self}").into())),
        }
    }

    /// Like [`or_cannot`](Self::or_cannot), for a call that needs this many bytes.
    pub fn or_no_memory(self, requested: usize, action: &str) -> Result<(), DeviceError> {
        match self {
            Self::OUT_OF_RESOURCES | Self::INVALID_ALLOCATION => {
                Err(DeviceError::OutOfMemory { requested })
            }
            _ => self.or_cannot(action),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = ptr::null();
        // SAFETY: on success it gives a static string.
        let known = unsafe {
            ((hsa().hsa_status_string)(*self, &mut text) == Self::SUCCESS)
                .then(|| CStr::from_ptr(text))
        };
        match known.map(CStr::to_string_lossy) {
            // The name is followed by a paragraph.
            Some(text) => f.write_str(text.split(':').next().unwrap_or_default()),
            None => write!(f, "status {:#x}", self.0),
        }
    }
}

/// The start of `amd_queue_t`.
#[repr(C)]
pub struct Queue {
    kind_and_features: [u32; 2],
    pub packets: *mut amd_common::aql::Packet,
    pub doorbell: Signal,
    pub size: u32,
    reserved: [u32; 9],
    pub lds_aperture: u32,
    pub private_aperture: u32,
}

/// `hsa_pitched_ptr_t`.
#[repr(C)]
pub struct Pitched {
    pub base: u64,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

/// The start of `hsa_amd_event_t`.
#[repr(C)]
pub struct Event {
    pub kind: u32,
    pub agent: Agent,
    /// Only of a memory fault.
    pub address: u64,
}

type Any = *mut c_void;
type Dim3 = *const [u32; 3];
type Visit<T> = unsafe extern "C" fn(T, Any) -> Status;

// Addresses that the host may not be able to follow are passed as `u64`.
amd_common::functions! {
    hsa_init() -> Status;
    hsa_status_string(Status, *mut *const c_char) -> Status;
    hsa_system_get_info(u32, Any) -> Status;
    hsa_amd_register_system_event_handler(unsafe extern "C" fn(&Event, Any) -> Status, Any) -> Status;

    hsa_iterate_agents(Visit<Agent>, Any) -> Status;
    hsa_agent_get_info(Agent, u32, Any) -> Status;
    hsa_isa_get_info_alt(Isa, u32, Any) -> Status;
    hsa_amd_agent_iterate_memory_pools(Agent, Visit<Pool>, Any) -> Status;
    hsa_amd_memory_pool_get_info(Pool, u32, Any) -> Status;
    hsa_amd_agent_memory_pool_get_info(Agent, Pool, u32, Any) -> Status;

    hsa_amd_memory_pool_allocate(Pool, usize, u32, *mut u64) -> Status;
    hsa_amd_memory_pool_free(u64) -> Status;
    hsa_amd_agents_allow_access(u32, *const Agent, *const u32, u64) -> Status;
    hsa_amd_memory_lock_to_pool(u64, usize, *const Agent, i32, Pool, u32, *mut u64) -> Status;
    hsa_amd_memory_unlock(u64) -> Status;
    hsa_amd_memory_fill(u64, u32, usize) -> Status;
    hsa_amd_memory_async_copy(u64, Agent, u64, Agent, usize, u32, Option<&Signal>, Signal) -> Status;
    hsa_amd_memory_async_copy_rect(&Pitched, Dim3, &Pitched, Dim3, Dim3, Agent, u32, u32, Option<&Signal>, Signal) -> Status;

    hsa_signal_create(i64, u32, *const Agent, *mut Signal) -> Status;
    hsa_signal_destroy(Signal) -> Status;
    hsa_signal_load_scacquire(Signal) -> i64;
    hsa_signal_store_screlease(Signal, i64);
    hsa_signal_silent_store_relaxed(Signal, i64);
    hsa_signal_wait_scacquire(Signal, u32, i64, u64, u32) -> i64;

    hsa_queue_create(Agent, u32, u32, extern "C" fn(Status, *mut Queue, Any), Any, u32, u32, *mut *mut Queue) -> Status;
    hsa_queue_inactivate(*mut Queue) -> Status;
    hsa_queue_destroy(*mut Queue) -> Status;
    hsa_queue_load_read_index_scacquire(*const Queue) -> u64;
    hsa_queue_store_write_index_screlease(*const Queue, u64);
    hsa_amd_profiling_set_profiler_enabled(*mut Queue, i32) -> Status;
    hsa_amd_profiling_get_dispatch_time(Agent, Signal, *mut [u64; 2]) -> Status;

    hsa_ext_image_create_with_layout(Agent, &crate::image::Shape, u64, u32, u32, usize, usize, *mut u64) -> Status;
    hsa_ext_image_destroy(Agent, u64) -> Status;

    hsa_code_object_reader_create_from_memory(*const u8, usize, *mut Reader) -> Status;
    hsa_code_object_reader_destroy(Reader) -> Status;
    hsa_executable_create_alt(u32, u32, *const c_char, *mut Executable) -> Status;
    hsa_executable_load_agent_code_object(Executable, Agent, Reader, *const c_char, Any) -> Status;
    hsa_executable_freeze(Executable, *const c_char) -> Status;
    hsa_executable_destroy(Executable) -> Status;
    hsa_executable_get_symbol_by_name(Executable, *const c_char, &Agent, *mut Symbol) -> Status;
    hsa_executable_symbol_get_info(Symbol, u32, Any) -> Status;
}

static LOADED: OnceLock<Result<Functions, String>> = OnceLock::new();

/// Loads ROCr for good, without starting it.
pub fn load() -> Result<&'static Functions, DeviceError> {
    let load = || {
        // SAFETY: a library of this name is ROCr, whose constructors are harmless.
        let open = |name| unsafe { Library::new(name) };
        let library = open(LIBRARIES[0]).or_else(|first| open(LIBRARIES[1]).map_err(|_| first));
        let library = library.map_err(|error| {
            format!("ROCr cannot be loaded ({error}); it is in the package libhsa-runtime64-1")
        })?;
        // SAFETY: as above.
        unsafe { Functions::find(Box::leak(Box::new(library))) }
            .map_err(|error| format!("ROCr is too old: {error}"))
    };
    LOADED.get_or_init(load).as_ref().map_err(|why| DeviceError::System(why.as_str().into()))
}

/// ROCr, for whoever has one of its handles.
pub fn hsa() -> &'static Functions {
    match LOADED.get() {
        Some(Ok(functions)) => functions,
        _ => unreachable!("a handle comes from the loaded library"),
    }
}

/// Gives a call somewhere to write its result.
pub fn fetch<T: Pod>(action: &str, call: impl FnOnce(*mut T) -> Status) -> Result<T, DeviceError> {
    let mut value = T::zeroed();
    call(&mut value).or_cannot(action).map(|()| value)
}

/// Gathers what one of the iterating functions visits.
pub fn gather<T>(
    action: &str,
    iterate: impl FnOnce(Visit<T>, Any) -> Status,
) -> Result<Vec<T>, DeviceError> {
    unsafe extern "C" fn push<T>(item: T, list: Any) -> Status {
        // SAFETY: it is the list below.
        unsafe { &mut *list.cast::<Vec<T>>() }.push(item);
        Status::SUCCESS
    }
    let mut list = Vec::new();
    iterate(push::<T>, (&raw mut list).cast()).or_cannot(action).map(|()| list)
}
