//! Memory, and each GPU's page table.
//!
//! ROCr gives every buffer one address, for the host and the GPUs alike, in a *window* that the driver
//! names. All buffers lie in one file in memory, at their distance from the window's start, and that
//! file is what `/dev/kfd` and the render nodes are. ROCr maps into the window only what the host may
//! touch. Each GPU has a *view* in the engine's arena, where just the buffers that were mapped to that
//! GPU appear, and its kernels run displaced into that view. So the processor's own page tables keep
//! the host out of device memory, and a GPU out of all that is not its to touch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

use bytemuck::Pod;
use parking_lot::{RwLock, RwLockReadGuard};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, ftruncate, memfd_create};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use wave_cpu::{Alias, Arena};

use crate::Model;
use crate::abi::Allocate;

type Result<T, E = Errno> = std::result::Result<T, E>;

/// ROCr takes a window only in the first tebibyte, of which a process uses next to nothing.
const WINDOW_START: u64 = 256 << 30;
const MAX_WINDOW_BYTES: u64 = 512 << 30;
const MIN_WINDOW_BYTES: u64 = 32 << 30;
const PAGE: u64 = 4096;

pub const DOORBELLS_PER_GPU: usize = 1024;
const DOORBELL_BYTES: u64 = (DOORBELLS_PER_GPU * size_of::<u64>()) as u64;

const VRAM: u32 = 1 << 0;
const USER_POINTER: u32 = 1 << 2;
const WRITABLE: u32 = 1 << 31;

/// An address that a GPU's page table does not have, or not for writing.
#[derive(Clone, Copy, Debug)]
pub struct BadAddress(pub u64);

pub struct Memory {
    file: OwnedFd,
    window: Range<u64>,
    first_view: u64,
    /// For each GPU.
    doorbells: Vec<&'static [AtomicU64]>,
    vram_bytes: u64,
    state: RwLock<State>,
}

struct State {
    /// By address, which is also the handle.
    buffers: BTreeMap<u64, Buffer>,
    gpus: Vec<Gpu>,
}

#[derive(Clone, Default)]
struct Gpu {
    vram_used: u64,
    aliases: Vec<Alias>,
}

struct Buffer {
    size: u64,
    is_writable: bool,
    /// The GPU whose memory it takes.
    owner: Option<usize>,
    /// The program's own memory, which cannot be mapped a second time.
    host: Option<u64>,
    /// A bit for each GPU that it is mapped to.
    mapped: u32,
}

impl Memory {
    pub fn new(model: &Model, arena: &Arena) -> Result<Self> {
        let room = arena.range();
        let window_bytes =
            ((room.len() / model.devices) as u64).min(MAX_WINDOW_BYTES) & !((1 << 30) - 1);
        if window_bytes < MIN_WINDOW_BYTES {
            return Err(Errno::NOMEM);
        }
        let file = memfd_create("anyhip-virtual-gpu", MemfdFlags::CLOEXEC)?;
        ftruncate(&file, doorbell_page(model.devices))?;
        // SAFETY: the arena's range is ours to use, and after a fork still has the parent's views.
        unsafe { clear(room.start as u64, room.len() as u64) }?;
        Ok(Self {
            doorbells: (0..model.devices)
                .map(|device| map_words(file.as_fd(), doorbell_page(device), DOORBELL_BYTES))
                .collect::<Result<_>>()?,
            file,
            window: WINDOW_START..WINDOW_START + window_bytes,
            first_view: room.start as u64,
            vram_bytes: model.vram_bytes(),
            state: RwLock::new(State {
                buffers: BTreeMap::new(),
                gpus: vec![Gpu::default(); model.devices],
            }),
        })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub fn window(&self) -> Range<u64> {
        self.window.clone()
    }

    /// What has to be added to an address to get into a GPU's view.
    pub fn view(&self, device: usize) -> u64 {
        (self.first_view + device as u64 * (self.window.end - self.window.start))
            .wrapping_sub(self.window.start)
    }

    /// One of a GPU's doorbells, with its offset in the file.
    pub fn doorbell(&self, device: usize, slot: usize) -> (&'static AtomicU64, u64) {
        (&self.doorbells[device][slot], doorbell_page(device) + (slot * size_of::<u64>()) as u64)
    }

    /// A mapping of a buffer that lasts as long as the process.
    pub fn pin(&self, handle: u64) -> Result<&'static [AtomicU64]> {
        let size = self
            .state
            .read()
            .buffers
            .get(&handle)
            .filter(|buffer| buffer.host.is_none())
            .ok_or(Errno::INVAL)?
            .size;
        map_words(self.file(), handle - self.window.start, size)
    }

    pub fn available(&self, device: usize) -> u64 {
        self.vram_bytes - self.state.read().gpus[device].vram_used
    }

    /// # Safety
    /// A user pointer is to memory that the GPU may use until the buffer is freed.
    pub unsafe fn allocate(&self, device: usize, request: &mut Allocate) -> Result<()> {
        let Allocate { address, flags, mmap_offset: host, .. } = *request;
        let size = request.size.checked_next_multiple_of(PAGE).ok_or(Errno::NOMEM)?;
        let state = &mut *self.state.write();
        let owner = (flags & VRAM != 0).then_some(device);
        if owner.is_some() && size > self.vram_bytes - state.gpus[device].vram_used {
            return Err(Errno::NOMEM);
        }
        let fits =
            self.window.contains(&address) && (1..=self.window.end - address).contains(&size);
        let overlaps = || {
            state
                .buffers
                .range(..address + size)
                .next_back()
                .is_some_and(|(start, other)| start + other.size > address)
        };
        if !fits || !address.is_multiple_of(PAGE) || overlaps() {
            return Err(Errno::INVAL);
        }

        let is_user = flags & USER_POINTER != 0;
        if is_user && host == address {
            // SAFETY: only ROCr's own system memory has one address for both, and it has just mapped that afresh.
            unsafe { self.map_file(address, address, size, true) }?;
        }
        let host = (is_user && host != address).then_some(host);
        state.buffers.insert(
            address,
            Buffer { size, is_writable: flags & WRITABLE != 0, owner, host, mapped: 0 },
        );
        state.gpus[device].vram_used += owner.map_or(0, |_| size);
        (request.handle, request.mmap_offset) = (address, address - self.window.start);
        Ok(())
    }

    pub fn free(&self, handle: u64) -> Result<()> {
        let state = &mut *self.state.write();
        (0..state.gpus.len())
            .try_for_each(|device| self.set_mapped_in(state, handle, device, false))?;
        let buffer = state.buffers.remove(&handle).ok_or(Errno::INVAL)?;
        if let Some(owner) = buffer.owner {
            state.gpus[owner].vram_used -= buffer.size;
        }
        fallocate(
            &self.file,
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            handle - self.window.start,
            buffer.size,
        )
    }

    /// Enters a buffer in a GPU's page table, or takes it out.
    pub fn set_mapped(&self, handle: u64, device: usize, wanted: bool) -> Result<()> {
        self.set_mapped_in(&mut self.state.write(), handle, device, wanted)
    }

    fn set_mapped_in(
        &self,
        state: &mut State,
        address: u64,
        device: usize,
        wanted: bool,
    ) -> Result<()> {
        let buffer = state.buffers.get_mut(&address).ok_or(Errno::INVAL)?;
        if (buffer.mapped >> device & 1 != 0) == wanted {
            return Ok(());
        }
        let (aliases, place) =
            (&mut state.gpus[device].aliases, address.wrapping_add(self.view(device)));
        match buffer.host {
            Some(host) if wanted => {
                aliases.push(Alias { addresses: address..address + buffer.size, host })
            }
            Some(_) => aliases.retain(|alias| alias.addresses.start != address),
            None if wanted => {
                // SAFETY: the place is in a view, where a kernel that loses its memory only faults.
                unsafe { self.map_file(place, address, buffer.size, buffer.is_writable) }?
            }
            // SAFETY: likewise.
            None => unsafe { clear(place, buffer.size) }?,
        }
        buffer.mapped ^= 1 << device;
        Ok(())
    }

    /// # Safety
    /// Nothing minds that whatever is at `place` is replaced.
    unsafe fn map_file(
        &self,
        place: u64,
        address: u64,
        size: u64,
        is_writable: bool,
    ) -> Result<()> {
        let protection =
            if is_writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        let (place, flags) =
            (ptr::with_exposed_provenance_mut(place as usize), MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the caller's promise.
        unsafe {
            mmap(place, size as usize, protection, flags, &self.file, address - self.window.start)
        }
        .map(drop)
    }

    /// A GPU's memory. Nothing is mapped or unmapped while the result lives.
    pub fn space(&self, device: usize) -> Space<'_> {
        Space { state: self.state.read(), device, view: self.view(device) }
    }
}

/// Memory as one GPU's packet processors see it.
pub struct Space<'a> {
    state: RwLockReadGuard<'a, State>,
    device: usize,
    view: u64,
}

impl Space<'_> {
    pub fn aliases(&self) -> &[Alias] {
        &self.state.gpus[self.device].aliases
    }

    fn buffer_at(&self, address: u64) -> Result<(u64, &Buffer), BadAddress> {
        let (&start, buffer) =
            self.state.buffers.range(..=address).next_back().ok_or(BadAddress(address))?;
        let is_there = address - start < buffer.size && buffer.mapped >> self.device & 1 != 0;
        is_there.then_some((start, buffer)).ok_or(BadAddress(address))
    }

    /// The addresses of the buffer that holds `address`.
    pub fn extent(&self, address: u64) -> Result<Range<u64>, BadAddress> {
        self.buffer_at(address).map(|(start, buffer)| start..start + buffer.size)
    }

    /// Where `size` bytes of one buffer really are.
    pub fn locate(
        &self,
        address: u64,
        size: u64,
        for_writing: bool,
    ) -> Result<NonNull<u8>, BadAddress> {
        let (start, buffer) = self.buffer_at(address)?;
        if size > start + buffer.size - address {
            return Err(BadAddress(start + buffer.size));
        }
        let place =
            buffer.host.map_or(address.wrapping_add(self.view), |host| host + (address - start));
        let place = NonNull::new(ptr::with_exposed_provenance_mut(place as usize));
        place.filter(|_| buffer.is_writable || !for_writing).ok_or(BadAddress(address))
    }

    pub fn read<T: Pod>(&self, address: u64) -> Result<T, BadAddress> {
        // SAFETY: the bytes are mapped while `self` lives, and any are a valid `T`.
        Ok(unsafe {
            self.locate(address, size_of::<T>() as u64, false)?.cast::<T>().read_unaligned()
        })
    }

    /// Memory that others may be using too, as one of the atomic types or a struct of them.
    ///
    /// # Safety
    /// `T` is such a type.
    pub unsafe fn shared<T>(&self, address: u64) -> Result<&T, BadAddress> {
        let place = self.locate(address, size_of::<T>() as u64, true)?.cast::<T>();
        if !place.is_aligned() {
            return Err(BadAddress(address));
        }
        // SAFETY: it is aligned, mapped while `self` lives, and takes any bits and any sharing.
        Ok(unsafe { place.as_ref() })
    }

    pub fn word(&self, address: u64) -> Result<&AtomicU64, BadAddress> {
        // SAFETY: it is an atomic type.
        unsafe { self.shared(address) }
    }
}

/// Where a GPU's doorbells are in the file. Older ROCr takes the low 32 bits for a doorbell's place among them.
fn doorbell_page(device: usize) -> u64 {
    MAX_WINDOW_BYTES + ((device as u64) << 32)
}

/// Makes some of the arena inaccessible again.
///
/// # Safety
/// Only kernels use the range.
unsafe fn clear(place: u64, size: u64) -> Result<()> {
    let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
    // SAFETY: the caller's promise.
    unsafe {
        mmap_anonymous(
            ptr::with_exposed_provenance_mut(place as usize),
            size as usize,
            ProtFlags::empty(),
            flags,
        )
    }
    .map(drop)
}

fn map_words(file: BorrowedFd, offset: u64, size: u64) -> Result<&'static [AtomicU64]> {
    // SAFETY: the mapping is new and never removed, and atomics take any bits.
    unsafe {
        let start = mmap(
            ptr::null_mut(),
            size as usize,
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::SHARED,
            file,
            offset,
        )?;
        Ok(std::slice::from_raw_parts(start.cast(), size as usize / size_of::<u64>()))
    }
}
