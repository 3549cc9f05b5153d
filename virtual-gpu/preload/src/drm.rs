//! What ROCr asks libdrm about a GPU. The GPUs are all alike, so one handle serves for them all.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use virtual_gpu::Model;

use crate::{driver_of, files, next};

type Handle = *const c_void;

/// What the handle points to.
static DEVICE: OnceLock<Model> = OnceLock::new();

/// `struct amdgpu_gpu_info`, and the two of its words that are read.
type GpuInfo = [u32; 104];
const FAMILY: usize = 3;
const COUNTER_KHZ: usize = 18;

fn ours(handle: Handle) -> Option<&'static Model> {
    DEVICE.get().filter(|&device| ptr::addr_eq(device, handle))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn drmOpenRender(minor: c_int) -> c_int {
    let path = format!("/dev/dri/renderD{minor}");
    match CString::new(&*path) {
        // SAFETY: the path is a string.
        Ok(name) if Model::is_device(path.as_bytes()) => unsafe {
            files::open(name.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC, 0)
        },
        _ => next!(drmOpenRender(minor: c_int) -> c_int, -libc::ENODEV),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    file: c_int,
    major: *mut u32,
    minor: *mut u32,
    handle: *mut Handle,
) -> c_int {
    let Some(driver) = driver_of(file) else {
        return next!(amdgpu_device_initialize(file: c_int, major: *mut u32, minor: *mut u32, handle: *mut Handle) -> c_int, -libc::ENODEV);
    };
    // SAFETY: the caller has room for all three.
    unsafe {
        (*major, *minor, *handle) =
            (3, 57, ptr::from_ref(DEVICE.get_or_init(|| driver.model())).cast())
    };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_deinitialize(handle: Handle) -> c_int {
    ours(handle).map_or_else(
        || next!(amdgpu_device_deinitialize(handle: Handle) -> c_int, -libc::ENODEV),
        |_| 0,
    )
}

/// ROCr takes the result in place of the descriptor that it had.
#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_get_fd(handle: Handle) -> c_int {
    ours(handle).map_or_else(
        || next!(amdgpu_device_get_fd(handle: Handle) -> c_int, -1),
        |_| crate::to_c(crate::open_device),
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_get_marketing_name(handle: Handle) -> *const c_char {
    let theirs = || next!(amdgpu_get_marketing_name(handle: Handle) -> *const c_char, ptr::null());
    ours(handle).map_or_else(theirs, |_| c"anyhip virtual GPU".as_ptr())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(handle: Handle, info: *mut GpuInfo) -> c_int {
    const VEGA: u32 = 141;
    const NAVI: u32 = 143;
    let Some(model) = ours(handle) else {
        return next!(amdgpu_query_gpu_info(handle: Handle, info: *mut GpuInfo) -> c_int, -libc::ENODEV);
    };
    let mut words: GpuInfo = [0; _];
    words[FAMILY] = if model.target.processor.version.major < 10 { VEGA } else { NAVI };
    words[COUNTER_KHZ] = Model::COUNTER_KHZ;
    // SAFETY: the caller has room for it.
    unsafe { info.write(words) };
    0
}
