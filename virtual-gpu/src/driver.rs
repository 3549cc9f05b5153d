//! The requests on `/dev/kfd`.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{ptr, slice};

use amd_common::isa::Feature;
use bytemuck::Pod;
use parking_lot::Mutex;
use rustix::io::{Errno, Result};
use rustix::time::{ClockId, clock_gettime};
use wave_cpu::{Arena, Config, Engine};
use wave_ir::{LDS_APERTURE, PRIVATE_APERTURE};

use crate::Model;
use crate::abi::{self, request};
use crate::code::Translations;
use crate::events::Events;
use crate::memory::{DOORBELLS_PER_GPU, Memory};
use crate::queue::Queue;

/// The first with event ages, which spare ROCr from polling.
const VERSION: [u32; 2] = [1, 14];

/// The driver's state for one process, and the GPUs under it.
pub struct Driver {
    pub(crate) model: Model,
    pub(crate) engine: Engine,
    pub(crate) memory: Memory,
    pub(crate) events: Events,
    /// For each GPU.
    pub(crate) translations: Vec<Translations>,
    pub(crate) notify: fn(&str),
    /// By id, which is also the queue's doorbell.
    queues: Mutex<BTreeMap<u32, Queue>>,
}

impl Driver {
    /// Powers the GPUs up. They take over the engine's arena, so a process has one driver at a time.
    pub fn new(model: Model, mut config: Config) -> io::Result<Self> {
        if config.threads == 0 {
            config.threads = Config::default().threads;
        }
        config.threads = config.threads.min(Model::MAX_THREADS);
        Ok(Self {
            model,
            notify: config.notify,
            memory: Memory::new(&model, Arena::global().map_err(io::Error::other)?)?,
            engine: Engine::new(config).map_err(io::Error::other)?,
            events: Events::default(),
            translations: (0..model.devices).map(|_| Translations::default()).collect(),
            queues: Mutex::default(),
        })
    }

    /// What the GPUs are.
    pub fn model(&self) -> Model {
        self.model
    }

    /// Opens `/dev/kfd` or a render node.
    pub fn open(&self) -> io::Result<OwnedFd> {
        self.memory.file().try_clone_to_owned()
    }

    /// Whether a descriptor came from [`open`](Self::open).
    pub fn owns(&self, file: BorrowedFd) -> bool {
        let identity =
            |file| rustix::fs::fstat(file).map(|status| (status.st_dev, status.st_ino)).ok();
        identity(file).is_some_and(|found| Some(found) == identity(self.memory.file()))
    }

    /// Serves one `ioctl`. What is not modelled fails as it does with a driver that is too old for it.
    ///
    /// # Safety
    /// `argument`, and all that it points to, is as the request's definition says.
    pub unsafe fn ioctl(&'static self, code: u32, argument: *mut c_void) -> io::Result<()> {
        let ([number, b'K', ..], size) = (code.to_le_bytes(), (code >> 16) as usize & 0x3fff)
        else {
            return Err(Errno::NOTTY.into());
        };
        let argument = ptr::NonNull::new(argument.cast()).ok_or(Errno::FAULT)?;
        // SAFETY: the caller's promise, and the code gives the size.
        Ok(unsafe { self.serve(number, slice::from_raw_parts_mut(argument.as_ptr(), size)) }?)
    }

    unsafe fn serve(&'static self, number: u8, bytes: &mut [u8]) -> Result<()> {
        let device = |gpu_id| self.model.device_of(gpu_id).ok_or(Errno::INVAL);
        match number {
            request::GET_VERSION => *view(bytes)? = VERSION,
            // Caches are coherent, and the engine brings its own scratch memory and trap handling.
            request::ACQUIRE_VM
            | request::SET_MEMORY_POLICY
            | request::SET_SCRATCH_BACKING_VA
            | request::SET_TRAP_HANDLER
            | request::SET_CU_MASK => {}
            request::SET_XNACK_MODE => {
                let (wanted, mode) =
                    (view::<i32>(bytes)?, i32::from(self.model.target.xnack == Feature::On));
                if *wanted >= 0 && *wanted != mode {
                    return Err(Errno::PERM);
                }
                *wanted = mode;
            }
            // ROCr sets its image layouts up with this: four pipes, and no tables since gfx9.
            request::GET_TILE_CONFIG => {
                let request = view::<abi::TileConfig>(bytes)?;
                (request.table_sizes, request.address_config) = ([0; 2], 2);
            }
            request::GET_CLOCK_COUNTERS => {
                let (cpu, system) =
                    (nanoseconds(ClockId::MonotonicRaw), nanoseconds(ClockId::Boottime));
                *view(bytes)? = abi::ClockCounters {
                    gpu: gpu_clock(),
                    cpu,
                    system,
                    system_frequency: 1_000_000_000,
                };
            }
            // SAFETY: the caller's promise.
            request::GET_PROCESS_APERTURES => unsafe { self.apertures(view(bytes)?) },

            request::AVAILABLE_MEMORY => {
                let request = view::<abi::AvailableMemory>(bytes)?;
                request.bytes = self.memory.available(device(request.gpu_id)?);
            }
            request::ALLOC_MEMORY => {
                let request = view::<abi::Allocate>(bytes)?;
                // SAFETY: the caller's promise.
                unsafe { self.memory.allocate(device(request.gpu_id)?, request) }?;
            }
            request::FREE_MEMORY => {
                self.memory.free(*view(bytes)?)?;
                self.translations.iter().for_each(Translations::invalidate);
            }
            request::MAP_MEMORY | request::UNMAP_MEMORY => {
                let request = view::<abi::MapToGpus>(bytes)?;
                // SAFETY: the caller's promise.
                for &mut gpu_id in unsafe { array(request.gpu_ids, request.count) } {
                    self.memory.set_mapped(
                        request.handle,
                        device(gpu_id)?,
                        number == request::MAP_MEMORY,
                    )?;
                }
                request.done = request.count;
            }

            request::CREATE_EVENT => {
                let request = view::<abi::CreateEvent>(bytes)?;
                if request.page != 0 {
                    self.events.set_page(self.memory.pin(request.page)?)?;
                }
                self.events.create(request)?;
            }
            request::DESTROY_EVENT => self.events.destroy(*view(bytes)?)?,
            request::SET_EVENT => self.events.set(*view(bytes)?)?,
            request::RESET_EVENT => self.events.reset(*view(bytes)?)?,
            request::WAIT_EVENTS => {
                let request = view::<abi::WaitEvents>(bytes)?;
                let timeout = (request.timeout_ms != u32::MAX)
                    .then(|| Duration::from_millis(request.timeout_ms.into()));
                // SAFETY: the caller's promise.
                let events = unsafe { array(request.events, request.count) };
                request.result =
                    (!self.events.wait(events, request.wait_for_all != 0, timeout)?).into();
            }

            request::CREATE_QUEUE => {
                let (request, mut queues) = (view::<abi::CreateQueue>(bytes)?, self.queues.lock());
                let id = (0..DOORBELLS_PER_GPU as u32)
                    .find(|id| !queues.contains_key(id))
                    .ok_or(Errno::NOMEM)?;
                let device = device(request.gpu_id)?;
                let (doorbell, offset) = self.memory.doorbell(device, id as usize);
                queues.insert(id, Queue::start(self, device, request, doorbell)?);
                (request.queue_id, request.doorbell_offset) = (id, offset);
            }
            request::UPDATE_QUEUE => {
                let request = view::<abi::UpdateQueue>(bytes)?;
                // The rest of the word says which die the queue is for.
                self.queues
                    .lock()
                    .get(&request.queue_id)
                    .ok_or(Errno::INVAL)?
                    .suspend(request.percentage as u8 == 0);
            }
            request::DESTROY_QUEUE => {
                let queue = self.queues.lock().remove(view::<u32>(bytes)?);
                queue.ok_or(Errno::INVAL)?.stop();
            }
            _ => return Err(Errno::INVAL),
        }
        Ok(())
    }

    unsafe fn apertures(&self, request: &mut abi::GetApertures) {
        let aperture =
            |upper: u32| [u64::from(upper) << 32, u64::from(upper) << 32 | u64::from(u32::MAX)];
        let (window, room) = (self.memory.window(), request.count);
        request.count =
            if room == 0 { self.model.devices as u32 } else { room.min(self.model.devices as u32) };
        // SAFETY: the caller has room for so many.
        let entries = unsafe { array(request.apertures, room.min(request.count)) };
        for (device, entry) in entries.iter_mut().enumerate() {
            let (lds, scratch, gpu_vm) = (
                aperture(LDS_APERTURE),
                aperture(PRIVATE_APERTURE),
                [window.start, window.end - 1],
            );
            *entry = abi::Apertures { lds, scratch, gpu_vm, gpu_id: Model::gpu_id(device), pad: 0 };
        }
    }
}

/// The counter that times packets, which is the one that kernels read.
pub(crate) fn gpu_clock() -> u64 {
    nanoseconds(ClockId::Monotonic) / (1_000_000 / u64::from(Model::COUNTER_KHZ))
}

fn nanoseconds(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The start of a request's argument.
fn view<T: Pod>(bytes: &mut [u8]) -> Result<&mut T> {
    bytes
        .get_mut(..size_of::<T>())
        .and_then(|bytes| bytemuck::try_from_bytes_mut(bytes).ok())
        .ok_or(Errno::INVAL)
}

/// # Safety
/// Unless `count` is 0, that many values are at `address`, for as long as the result is used.
unsafe fn array<'a, T: Pod>(address: u64, count: u32) -> &'a mut [T] {
    if count == 0 {
        &mut []
    } else {
        // SAFETY: the caller's promise.
        unsafe {
            slice::from_raw_parts_mut(
                ptr::with_exposed_provenance_mut(address as usize),
                count as usize,
            )
        }
    }
}
