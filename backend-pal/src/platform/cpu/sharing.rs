//! Virtual memory management, and memory that is shared between processes. Both rest on shared mappings.

use std::any::Any;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};

use amd_common::device::{Access, Backing, DeviceError, Ipc, IpcName, VirtualMemory};
use amd_common::shared_file::{self, FileName};
use amd_common::thread::Naps;
use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;
use rustix::mm::MprotectFlags;

use super::memory::{Allocator, PAGE, SharedPages, Span};
use super::{Cpu, WORKING, allocated};

type Result<T = ()> = std::result::Result<T, DeviceError>;

struct CpuBacking {
    pages: SharedPages,
    /// Only memory that can be exported takes one of the process's few descriptors.
    file: Option<File>,
    /// Where the memory is counted, unless it is another process's.
    allocator: Option<&'static Mutex<Allocator>>,
}

impl Backing for CpuBacking {
    fn size(&self) -> usize {
        self.pages.len()
    }

    fn export(&self) -> Result<OwnedFd> {
        let file =
            self.file.as_ref().ok_or(io::ErrorKind::Unsupported.into()).and_then(File::try_clone);
        file.map(OwnedFd::from).map_err(refused)
    }
}

impl Drop for CpuBacking {
    fn drop(&mut self) {
        self.allocator.inspect(|allocator| allocator.lock().refund(self.pages.len()));
    }
}

impl VirtualMemory for Cpu {
    fn granularity(&self) -> usize {
        PAGE
    }

    fn reserve(&self, size: usize, align: usize) -> Result<u64> {
        allocated(self.allocator.lock().pages().reserve(size, align), size)
    }

    unsafe fn unreserve(&self, range: Range<u64>) {
        self.allocator.lock().pages().unreserve(range.start as usize..range.end as usize);
    }

    fn create(&self, size: usize, is_shareable: bool) -> Result<Box<dyn Backing>> {
        self.allocator.lock().charge(size).ok_or(DeviceError::OutOfMemory { requested: size })?;
        let made = is_shareable.then(|| shared_file::create(size)).transpose().and_then(|file| {
            Ok(CpuBacking {
                pages: SharedPages::new(file.as_ref(), size)?,
                file,
                allocator: Some(self.allocator),
            })
        });
        Ok(Box::new(made.inspect_err(|_| self.allocator.lock().refund(size)).map_err(refused)?))
    }

    fn import(&self, file: BorrowedFd) -> Result<Box<dyn Backing>> {
        let file = File::from(file.try_clone_to_owned().map_err(refused)?);
        let pages =
            file.metadata().and_then(|found| SharedPages::new(Some(&file), found.len() as usize));
        Ok(Box::new(CpuBacking {
            pages: pages.map_err(refused)?,
            file: Some(file),
            allocator: None,
        }))
    }

    unsafe fn map(&self, range: Range<u64>, memory: &dyn Backing, offset: usize) -> Result {
        let memory = (memory as &dyn Any).downcast_ref::<CpuBacking>();
        let memory = memory
            .ok_or_else(|| DeviceError::Unsupported("the memory is another backend's".into()))?;
        // SAFETY: the caller has reserved the range.
        unsafe { Span::of(range) }.show(&memory.pages, offset).map_err(refused)
    }

    unsafe fn unmap(&self, range: Range<u64>) {
        // SAFETY: as in `map`.
        unsafe { Span::of(range) }.unmap();
    }

    /// The devices share one address space, so each gets the most that any is given.
    unsafe fn set_access(&self, range: Range<u64>, access: &[Access]) -> Result {
        let flags = match access.iter().max() {
            None | Some(Access::None) => MprotectFlags::empty(),
            Some(Access::Read) => MprotectFlags::READ,
            Some(Access::ReadWrite) => MprotectFlags::READ | MprotectFlags::WRITE,
        };
        // SAFETY: as in `map`.
        unsafe { Span::of(range) }.protect(flags).map_err(refused)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Exported {
    file: FileName,
    offset: u64,
    unused: u64,
}

impl Ipc for Cpu {
    fn export(&self, address: u64) -> Result<IpcName> {
        let (address, mut naps) = (address as usize, Naps::new());
        let known = self.allocator.lock().pages().exported(address);
        let (file, offset) = known.map_or_else(
            || {
                // The memory moves, so nothing may be writing to it. Queueing for the lock would hold back new commands,
                // for which a running kernel may be waiting.
                let _quiet = loop {
                    match WORKING.try_write() {
                        Some(quiet) => break quiet,
                        None => naps.take(),
                    }
                };
                self.allocator.lock().export(address).map_err(refused)
            },
            Ok,
        )?;
        Ok(bytemuck::cast(Exported { file, offset: offset as u64, unused: 0 }))
    }

    fn import(&self, name: &IpcName, size: usize) -> Result<Option<u64>> {
        let Exported { file, offset, .. } = bytemuck::cast(*name);
        let Ok(file) = file.open() else { return Ok(None) };
        let length = file.metadata().map_err(refused)?.len();
        if offset.saturating_add(size as u64) > length {
            return Ok(None);
        }
        let pages = SharedPages::new(Some(&file), length as usize).map_err(refused)?;
        allocated(self.allocator.lock().import(&pages, offset as usize), size).map(Some)
    }
}

fn refused(error: io::Error) -> DeviceError {
    DeviceError::System(format!("the system refused to share or map memory: {error}").into())
}
