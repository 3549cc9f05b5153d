//! The library that `anyhip virtual-gpu` preloads. It stands between a program and the C library for
//! the driver's files, and between it and libdrm for their descriptors. All else passes through.

#![allow(
    clippy::missing_safety_doc,
    reason = "each export has the contract of the function that it stands in for"
)]
#![warn(clippy::panic, clippy::print_stderr, clippy::print_stdout, clippy::unwrap_used)]

mod drm;
mod files;

use std::ffi::{CStr, c_int, c_ulong, c_void};
use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, PoisonError};

use hip_api::Settings;
use virtual_gpu::{Driver, Model};

/// The driver, with the process that it belongs to: a forked child has none of its threads.
static DRIVER: Mutex<Option<(u32, &'static Driver)>> = Mutex::new(None);

/// The directory of the driver's files, unless the program was not started by `anyhip virtual-gpu`.
fn installed() -> Option<&'static PathBuf> {
    static DIR: OnceLock<Option<PathBuf>> = OnceLock::new();
    DIR.get_or_init(|| std::env::var_os(Model::VARIABLE).map(PathBuf::from)).as_ref()
}

/// Opens `/dev/kfd` or a render node, which the first time powers the GPUs up.
fn open_device() -> io::Result<c_int> {
    let start = || -> Result<_, Box<dyn std::error::Error>> {
        let model = Model::read(installed().ok_or("its directory is not set")?)?;
        Ok(&*Box::leak(Box::new(Driver::new(
            model,
            Settings::default().with_environment()?.cpu_config(),
        )?)))
    };
    let mut slot = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    let driver = match slot.filter(|&(process, _)| process == std::process::id()) {
        Some((_, driver)) => driver,
        None => start().map_err(|error| {
            hip_api::notify(format_args!("the virtual GPU cannot start: {error}"));
            io::Error::from_raw_os_error(libc::ENODEV)
        })?,
    };
    *slot = Some((std::process::id(), driver));
    driver.open().map(IntoRawFd::into_raw_fd)
}

/// The driver, if `file` is one of its descriptors.
fn driver_of(file: c_int) -> Option<&'static Driver> {
    let (_, driver) = (*DRIVER.lock().unwrap_or_else(PoisonError::into_inner))?;
    // SAFETY: the descriptor is only asked what it is, which does no harm if it is closed.
    (file >= 0 && driver.owns(unsafe { BorrowedFd::borrow_raw(file) })).then_some(driver)
}

/// Runs `body`, and gives its result as a C function would.
fn to_c(body: impl FnOnce() -> io::Result<c_int>) -> c_int {
    let outcome =
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
    outcome.unwrap_or_else(|error| {
        // SAFETY: it is this thread's `errno`.
        unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
        -1
    })
}

/// The function of this name that the program would have had without us, or null.
fn find_next(name: &CStr, found: &AtomicPtr<c_void>) -> *mut c_void {
    if found.load(Relaxed).is_null() {
        // SAFETY: it only looks names up. libdrm is out of `RTLD_NEXT`'s sight if ROCr was opened by `dlopen`.
        let function = unsafe {
            let loaded = || {
                libc::dlopen(c"libdrm_amdgpu.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
            };
            match libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) {
                next if next.is_null() && !loaded().is_null() => {
                    libc::dlsym(loaded(), name.as_ptr())
                }
                next => next,
            }
        };
        found.store(function, Relaxed);
    }
    found.load(Relaxed)
}

/// Calls the function that an export stands in for, or gives `$absent` if there is none.
macro_rules! next {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty, $absent:expr) => {{
        static FOUND: std::sync::atomic::AtomicPtr<std::ffi::c_void> = std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
        const NAME: &std::ffi::CStr = match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
            Ok(name) => name,
            Err(_) => c"",
        };
        type Function = Option<unsafe extern "C" fn($($type),*) -> $result>;
        // SAFETY: it has the export's own signature, and gets the arguments that the export was trusted with.
        unsafe {
            let next = std::mem::transmute::<*mut std::ffi::c_void, Function>($crate::find_next(NAME, &FOUND));
            next.map_or_else(|| $absent, |next| next($($argument),*))
        }
    }};
}
pub(crate) use next;

/// On x86-64 a variadic argument arrives as a fixed one would.
#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    match ((request >> 8) as u8 == b'K').then(|| driver_of(file)).flatten() {
        // SAFETY: the caller's promise.
        Some(driver) => to_c(|| unsafe { driver.ioctl(request as u32, argument) }.map(|()| 0)),
        None => next!(ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int, -1),
    }
}
