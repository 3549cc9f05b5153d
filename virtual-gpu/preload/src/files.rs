//! The C library's functions that take a path. The driver's paths are led into the installed directory.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;

use virtual_gpu::Model;

use crate::{installed, next, open_device, to_c};

type Path = *const c_char;
type Any = *mut c_void;

/// Where the stand-in for `path` is, if it has one.
///
/// # Safety
/// `path` is null or a string.
unsafe fn stand_in(path: Path) -> Option<CString> {
    // SAFETY: the caller's promise.
    let path = (!path.is_null())
        .then(|| unsafe { CStr::from_ptr(path) }.to_bytes())
        .filter(|path| Model::covers(path))?;
    CString::new([installed()?.as_os_str().as_bytes(), path].concat()).ok()
}

/// Defines exports that pass their arguments on, with `$path` led to its stand-in. Those that
/// end in `device` open the GPU itself where the path is a device's.
macro_rules! redirect {
    ($path:ident; $([$($name:ident)+] $arguments:tt -> $result:ty, $absent:expr $(, $device:ident)?;)*) => {
        $(redirect!(@each $path, [$($device)?], $result, $absent, $arguments, $($name)+);)*
    };
    (@each $path:ident, $device:tt, $result:ty, $absent:expr, $arguments:tt, $($name:ident)+) => {
        $(redirect!(@one $path, $device, $result, $absent, $name $arguments);)+
    };
    (@one $path:ident, [$($device:ident)?], $result:ty, $absent:expr, $name:ident($($argument:ident: $type:ty),*)) => {
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller passes a path.
            let stand_in = unsafe { stand_in($path) };
            // SAFETY: likewise.
            $(if let Some(file) = stand_in.as_deref().and_then(|stand_in| unsafe { $device($path, stand_in) }) {
                return file;
            })?
            let $path = stand_in.as_deref().map_or($path, CStr::as_ptr);
            next!($name($($argument: $type),*) -> $result, $absent)
        }
    };
}

/// Opens the GPU, if `path` is a device that exists.
///
/// # Safety
/// `path` is a string.
unsafe fn device(path: Path, stand_in: &CStr) -> Option<c_int> {
    // SAFETY: both are strings.
    let is_device = unsafe {
        Model::is_device(CStr::from_ptr(path).to_bytes())
            && libc::access(stand_in.as_ptr(), libc::F_OK) == 0
    };
    is_device.then(|| to_c(open_device))
}

redirect! {
    path;
    [open open64] (path: Path, flags: c_int, mode: c_uint) -> c_int, -1, device;
    [__open_2 __open64_2] (path: Path, flags: c_int) -> c_int, -1, device;
    [openat openat64] (dir: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int, -1, device;
    [fopen fopen64] (path: Path, mode: Path) -> Any, null_mut();
    [opendir] (path: Path) -> Any, null_mut();
    [access eaccess euidaccess] (path: Path, mode: c_int) -> c_int, -1;
    [faccessat] (dir: c_int, path: Path, mode: c_int, flags: c_int) -> c_int, -1;
    [stat stat64 lstat lstat64] (path: Path, status: Any) -> c_int, -1;
    [__xstat __xstat64 __lxstat __lxstat64] (version: c_int, path: Path, status: Any) -> c_int, -1;
    [fstatat fstatat64] (dir: c_int, path: Path, status: Any, flags: c_int) -> c_int, -1;
    [statx] (dir: c_int, path: Path, flags: c_int, mask: c_uint, status: Any) -> c_int, -1;
}
