//! Memory that is apart from its addresses, and memory that is shared between processes.

use std::any::Any;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};

use super::DeviceError;

type Result<T = ()> = std::result::Result<T, DeviceError>;

/// What a device may do with mapped memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Nothing.
    #[default]
    None,
    /// Read it.
    Read,
    /// Read and write it.
    ReadWrite,
}

/// Device memory with no address. It lasts until it is dropped and no longer mapped.
pub trait Backing: Any + Send + Sync {
    /// Its size in bytes.
    fn size(&self) -> usize;

    /// A file descriptor for [`VirtualMemory::import`], if the memory was made to be shared.
    fn export(&self) -> Result<OwnedFd>;
}

/// Reserves addresses and maps memory to them. Every address, size and offset is a multiple of the granularity.
pub trait VirtualMemory: Send + Sync {
    /// The unit of all of it, in bytes.
    fn granularity(&self) -> usize;

    /// Reserves addresses for all the backend's devices. `align` is a power of two.
    fn reserve(&self, size: usize, align: usize) -> Result<u64>;

    /// # Safety
    /// The range was reserved as a whole, and nothing is mapped in it.
    unsafe fn unreserve(&self, range: Range<u64>);

    /// Takes memory from this device.
    fn create(&self, size: usize, is_shareable: bool) -> Result<Box<dyn Backing>>;

    /// Opens memory that any process has [exported](Backing::export).
    fn import(&self, file: BorrowedFd) -> Result<Box<dyn Backing>>;

    /// Makes part of `memory` appear in `range`, with no access for any device.
    ///
    /// # Safety
    /// The range is reserved and not mapped, and that part lies inside the memory.
    unsafe fn map(&self, range: Range<u64>, memory: &dyn Backing, offset: usize) -> Result;

    /// # Safety
    /// The range was mapped as a whole, and no queued copy or fill names it.
    unsafe fn unmap(&self, range: Range<u64>);

    /// Gives each of the backend's devices, by ordinal, its access. Those past the end get none.
    ///
    /// # Safety
    /// The range is mapped, and no queued copy or fill needs more access than is left.
    unsafe fn set_access(&self, range: Range<u64>, access: &[Access]) -> Result;
}

/// What names an allocation to another process.
pub type IpcName = [u8; 32];

/// Shares ordinary device allocations between processes.
pub trait Ipc: Send + Sync {
    /// Names the allocation that starts at `address`, for as long as it lives.
    fn export(&self, address: u64) -> Result<IpcName>;

    /// Gives the address of `size` bytes that another process has named, which [`free`](super::OnlineDevice::free) closes.
    /// `None` means that the name is of nothing so large.
    fn import(&self, name: &IpcName, size: usize) -> Result<Option<u64>>;
}
