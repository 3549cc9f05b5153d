//! HIP's C ABI, reached through a shared object that hipcc built.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, bail};
use libloading::Library;

use super::{Runtime, Value};
use crate::case::Launch;

/// A `dim3`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    fn from_axes(axes: &[usize]) -> Self {
        Self(std::array::from_fn(|axis| axes.get(axis).map_or(1, |&size| size as u32)))
    }
}

/// A `hipMemcpyKind`.
#[repr(C)]
pub enum Direction {
    /// `hipMemcpyHostToDevice`
    ToDevice = 1,
    /// `hipMemcpyDeviceToHost`
    ToHost = 2,
}

/// A device address, stream, event or kernel.
pub type Handle = *mut c_void;

/// Declares [`Hip`], with a method for each function that turns its status into a `Result`.
macro_rules! hip_functions {
    ($($method:ident = $symbol:ident($($parameter:ident: $type:ty),*);)+) => {
        /// A library of kernels, and the HIP runtime that the dynamic loader gave it.
        pub struct Hip {
            library: Library,
            error_string: unsafe extern "C" fn(c_int) -> *const c_char,
            $($method: unsafe extern "C" fn($($type),*) -> c_int,)+
        }

        impl Hip {
            /// Loads a library for the rest of the process's life.
            ///
            /// # Safety
            ///
            /// `path` must be a shared object that hipcc built from sound code.
            pub unsafe fn open(path: &Path) -> Result<&'static Self> {
                // SAFETY: the caller vouches for the constructors; the signatures are those of hip_runtime_api.h.
                unsafe {
                    let library = Library::new(path)?;
                    Ok(Box::leak(Box::new(Self {
                        error_string: *library.get(b"hipGetErrorString")?,
                        $($method: *library.get(stringify!($symbol).as_bytes())?,)+
                        library,
                    })))
                }
            }

            $(
                #[doc = concat!("Calls `", stringify!($symbol), "`.\n\n# Safety\n\nAs for that function.")]
                pub unsafe fn $method(&self, $($parameter: $type),*) -> Result<()> {
                    // SAFETY: passed on to the caller.
                    self.check(stringify!($symbol), unsafe { (self.$method)($($parameter),*) })
                }
            )+
        }
    };
}

hip_functions! {
    device_name = hipDeviceGetName(name: *mut c_char, length: c_int, device: c_int);
    malloc = hipMalloc(address: *mut Handle, bytes: usize);
    free = hipFree(address: Handle);
    memcpy = hipMemcpy(to: *mut c_void, from: *const c_void, bytes: usize, direction: Direction);
    launch = hipLaunchKernel(kernel: Handle, grid: Dim3, block: Dim3, arguments: *mut *mut c_void, shared: usize, stream: Handle);
    synchronize = hipStreamSynchronize(stream: Handle);
    event_create = hipEventCreate(event: *mut Handle);
    event_record = hipEventRecord(event: Handle, stream: Handle);
    event_synchronize = hipEventSynchronize(event: Handle);
}

impl Hip {
    /// The handle that `&name` gives in HIP source.
    pub fn kernel(&self, name: &str) -> Result<Handle> {
        // SAFETY: only the symbol's address is taken.
        let symbol = unsafe { self.library.get::<Handle>(name.as_bytes()) };
        Ok(*symbol.with_context(|| format!("no extern \"C\" kernel is named {name}"))?)
    }

    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: HIP has a static string for any status.
        let message = unsafe { CStr::from_ptr((self.error_string)(status)) };
        bail!("{function}: {}", message.to_string_lossy())
    }
}

/// Memory from `hipMalloc`.
pub struct Buffer {
    hip: &'static Hip,
    address: Handle,
    bytes: usize,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours. A failure follows a fault that was already reported.
        let _ = unsafe { self.hip.free(self.address) };
    }
}

/// The operands of `hipLaunchKernel`.
pub struct Kernel {
    handle: Handle,
    grid: Dim3,
    block: Dim3,
    /// Points into `_values`.
    arguments: Vec<*mut c_void>,
    /// Little-endian, so a 32-bit scalar starts where its slot does.
    _values: Vec<u64>,
}

impl Runtime for &'static Hip {
    type Buffer = Buffer;
    type Kernel = Kernel;

    fn describe(&self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the length is the array's.
        unsafe { self.device_name(name.as_mut_ptr().cast(), name.len() as c_int, 0) }?;
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned())
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let mut address = null_mut();
        // SAFETY: `address` is writable.
        unsafe { self.malloc(&raw mut address, bytes) }?;
        Ok(Buffer { hip: self, address, bytes })
    }

    fn write(&self, buffer: &mut Buffer, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= buffer.bytes);
        // SAFETY: both sides hold that many bytes.
        unsafe {
            self.memcpy(buffer.address, bytes.as_ptr().cast(), bytes.len(), Direction::ToDevice)
        }
    }

    fn read(&self, buffer: &Buffer, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= buffer.bytes);
        // SAFETY: both sides hold that many bytes.
        unsafe {
            self.memcpy(bytes.as_mut_ptr().cast(), buffer.address, bytes.len(), Direction::ToHost)
        }
    }

    fn bind(
        &self,
        name: &str,
        _opencl: &str,
        launch: &Launch,
        values: &[Value<Buffer>],
    ) -> Result<Kernel> {
        let slot = |value: &Value<Buffer>| match value {
            Value::Scalar(bits) => u64::from(*bits),
            Value::Buffer(buffer) => buffer.address as u64,
        };
        let mut values: Vec<u64> = values.iter().map(slot).collect();
        Ok(Kernel {
            handle: self.kernel(name)?,
            grid: Dim3::from_axes(&launch.grid),
            block: Dim3::from_axes(&launch.block),
            arguments: values.iter_mut().map(|value| std::ptr::from_mut(value).cast()).collect(),
            _values: values,
        })
    }

    unsafe fn run(&self, kernel: &mut Kernel, launches: u32) -> Result<()> {
        // SAFETY: the caller vouches for the arguments; null is the default stream.
        unsafe {
            for _ in 0..launches {
                self.launch(
                    kernel.handle,
                    kernel.grid,
                    kernel.block,
                    kernel.arguments.as_mut_ptr(),
                    0,
                    null_mut(),
                )?;
            }
            self.synchronize(null_mut())
        }
    }
}
