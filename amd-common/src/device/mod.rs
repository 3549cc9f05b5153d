//! The boundary between the HIP API and a backend.
//!
//! Backends are thin: they allocate, copy, load, launch and wait. The layer above checks every
//! argument, handle and limit first, which is why [`Queue::submit`] is `unsafe` and why
//! [`DeviceError`] holds only what no caller could have foreseen.
//!
//! Every [`Device`] describes itself. Only one of the [`Online`] kind can be an [`OnlineDevice`],
//! so asking an offline device for memory or a queue does not compile:
//!
//! ```compile_fail,E0599
//! use amd_common::device::{Device, MemoryKind, Offline, OnlineDevice};
//! fn allocate(device: &impl Device<Kind = Offline>) {
//!     let _ = device.allocate(MemoryKind::Device, 64);
//! }
//! ```
//!
//! Addresses are `u64`, because the host may not be able to reach them. All the devices of a
//! backend share one address space with the host.

mod command;
mod error;
mod info;
mod sharing;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

pub use command::{Callback, Command, Extent, Launch, Pattern, Region, Residence};
pub use error::{DeviceError, FaultKind};
pub use info::{DeviceInfo, MemoryUsage};
pub use sharing::{Access, Backing, Ipc, IpcName, VirtualMemory};

use crate::code_object::CodeObject;
use crate::image::Image;
use crate::isa::TargetId;
use crate::kernel::KernelInfo;

/// Whether a device executes anything: [`Online`] or [`Offline`].
pub trait Kind: sealed::Sealed {}

/// The kind of a device that has memory and runs kernels.
pub enum Online {}

/// The kind of a device that only stands for a target, to compile for and to inspect.
pub enum Offline {}

impl Kind for Online {}
impl Kind for Offline {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Online {}
    impl Sealed for super::Offline {}
}

/// What devices of both kinds can do.
pub trait Device: Send + Sync {
    /// [`Online`] or [`Offline`].
    type Kind: Kind;

    /// The device's fixed properties.
    fn info(&self) -> &DeviceInfo;

    /// The targets whose code the device takes, best first, for
    /// [`FatBinary::select`](crate::code_object::FatBinary::select).
    fn accepted_targets(&self) -> &[TargetId] {
        std::slice::from_ref(&self.info().target)
    }
}

/// Where an allocation lives. Kernels reach all three kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    /// On the device. The host must go through a queue to read or write it.
    Device,
    /// Pinned on the host, and coherent with running kernels.
    Host,
    /// Wherever it is used; the host reads and writes it directly.
    Managed,
}

/// A device that has memory and runs kernels.
pub trait OnlineDevice: Device<Kind = Online> {
    /// Allocates `size` bytes (not 0) with unspecified contents, aligned to at least 256.
    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<u64, DeviceError>;

    /// Frees an allocation, without waiting for any queue.
    ///
    /// # Safety
    /// `address` is a live result of [`allocate`](Self::allocate) on this device, and neither the
    /// host nor a queued command uses the memory again.
    unsafe fn free(&self, address: u64);

    /// Lets kernels reach some of the host's own memory, and returns its address for them.
    ///
    /// # Safety
    /// The memory stays mapped until it is unregistered, and kernels may read and write it.
    unsafe fn register_host(&self, range: Range<u64>) -> Result<u64, DeviceError>;

    /// Undoes one [`register_host`](Self::register_host) of the same range.
    fn unregister_host(&self, range: Range<u64>);

    /// How much device memory there is, and how much of it is free now.
    fn memory_usage(&self) -> MemoryUsage;

    /// Whether kernels here could be let into the memory of the backend's device with this ordinal.
    fn can_reach(&self, _peer: usize) -> bool {
        true
    }

    /// Lets them into all that such a peer has allocated and will allocate. Copies need no such leave.
    fn reach(&self, _peer: usize) -> Result<(), DeviceError> {
        Ok(())
    }

    /// Its virtual memory management, if it has any.
    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        None
    }

    /// Its way to share allocations between processes, if it has one.
    fn ipc(&self) -> Option<&dyn Ipc> {
        None
    }

    /// The descriptor by which kernels here know an image that is within the limits of [`image`](crate::image).
    fn describe_image(&self, image: &Image) -> Result<[u32; 12], DeviceError> {
        let target = self.info().target;
        let refusal =
            || DeviceError::Unsupported(format!("{target} cannot read such an image").into());
        image.descriptor(target.processor.version.major).ok_or_else(refusal)
    }

    /// Places a code object on the device, with a fresh copy of its variables. The caller launches
    /// its [`INIT_KERNEL`](crate::kernel::INIT_KERNEL), if it has one.
    fn load(&self, code: Arc<CodeObject>) -> Result<Arc<dyn Program>, DeviceError>;

    /// Creates a queue. This is cheap: a queue takes its resources at first use.
    fn create_queue(&self) -> Result<Box<dyn Queue>, DeviceError>;

    /// The fault that stopped the device, if any. From a fault until [`reset`](Self::reset), its
    /// queues skip their kernels, copies and fills, and every wait returns this error.
    fn status(&self) -> Result<(), DeviceError>;

    /// Forgets a fault and the device-side heap. The caller first lets all queues finish.
    fn reset(&self);
}

/// A code object on one device. It unloads when it and all its kernels have been dropped.
pub trait Program: Send + Sync {
    /// The code object that was loaded.
    fn code(&self) -> &Arc<CodeObject>;

    /// The kernel with this mangled name, if there is one. The caller keeps the result, because
    /// each handle is prepared on its own at its first launch.
    fn kernel(&self, name: &str) -> Result<Option<Arc<dyn Kernel>>, DeviceError>;

    /// The device memory of the variable with this mangled name, if there is one.
    fn variable(&self, name: &str) -> Result<Option<Range<u64>>, DeviceError>;
}

/// A kernel of a [`Program`], for launching on that device's queues.
pub trait Kernel: Any + Send + Sync {
    /// The kernel's signature, and how much of the device it needs.
    fn info(&self) -> &KernelInfo;
}

/// Runs commands in the order of their submission, concurrently with other queues.
///
/// Any thread may use a queue at any time. Dropping one does not wait, and lets its work finish.
pub trait Queue: Send + Sync {
    /// Queues a command, which will run with no further call. An error means that it was not
    /// queued: its kernel cannot be prepared, or the device has faulted.
    ///
    /// # Safety
    /// The memory that the command names is valid, with the stated [`Residence`], until the command
    /// has run. A launch is within the limits of [`DeviceInfo`] and of its kernel's metadata, and
    /// what the kernel does to host-visible memory breaks no invariant of the host's.
    unsafe fn submit(&self, command: Command) -> Result<(), DeviceError>;

    /// Submits a command and waits for it, which a backend may do faster than in two steps.
    ///
    /// # Safety
    /// As for [`submit`](Self::submit).
    unsafe fn submit_and_finish(&self, command: Command) -> Result<(), DeviceError> {
        // SAFETY: the caller makes the same promises.
        unsafe { self.submit(command) }?;
        self.finish()
    }

    /// Returns a fence that is reached when everything submitted so far has run. A `timed` one
    /// also notes when that happened.
    fn fence(&self, timed: bool) -> Result<Arc<dyn Fence>, DeviceError>;

    /// Whether everything submitted so far has run. Cheap enough to ask before every command.
    fn is_idle(&self) -> bool;

    /// Waits until everything submitted so far has run, and returns the device's status.
    fn finish(&self) -> Result<(), DeviceError>;
}

/// A point in a queue's work. It may outlive the queue.
pub trait Fence: Any + Send + Sync {
    /// Whether the queue has passed this point, by running or by skipping its commands.
    fn is_reached(&self) -> bool;

    /// Waits until the fence is reached, and returns the device's status.
    fn wait(&self) -> Result<(), DeviceError>;

    /// When a timed fence was reached, in nanoseconds on a clock that the device's queues share.
    fn timestamp(&self) -> Option<u64>;
}
