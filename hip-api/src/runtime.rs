//! A backend's devices, and the address space that they share.

use std::sync::{Arc, OnceLock};

use crate::allocations::Allocations;
use crate::backend::{Backend, OpenDevices};
use crate::device::WeakDevice;
use crate::graph::{Captures, GraphMemory};
use crate::offline::NullBackend;
use crate::virtual_memory::Mappings;
use crate::{
    Allocation, AllocationKind, BackendKind, Device, Error, MemoryError, OnFault, Result, Settings,
    TargetId,
};

/// The devices of one backend.
pub struct Runtime {
    backend: BackendKind,
    devices: Vec<Device>,
    shared: Arc<Shared>,
}

/// What the devices of a runtime have in common.
pub(crate) struct Shared {
    pub on_fault: OnFault,
    pub allocations: Allocations,
    pub mappings: Mappings,
    pub captures: Captures,
    pub devices: OnceLock<Box<[WeakDevice]>>,
    pub compiler: NullBackend,
}

impl Runtime {
    /// Opens the devices that `settings` ask for.
    pub fn new(settings: Settings) -> Result<Self> {
        Self::for_targets(settings, &[])
    }

    /// Like [`new`](Self::new), given the [targets](crate::FatBinary::targets) of each fat binary
    /// that will be loaded. A device that can be any target becomes one that they carry.
    pub fn for_targets(settings: Settings, carried: &[Vec<TargetId>]) -> Result<Self> {
        let (backend, opened) = Backend::choose(&settings, carried)?;
        let shared = Arc::new(Shared {
            on_fault: settings.on_fault,
            allocations: Allocations::default(),
            mappings: Mappings::default(),
            captures: Captures::default(),
            devices: OnceLock::new(),
            compiler: NullBackend::new(settings.offline_config()),
        });
        let all = opened.open_devices(&settings, carried).map_err(Error::Device)?;
        let (count, mut all) = (all.len(), Vec::from_iter(all.into_iter().map(Some)));
        let visible = settings.visible_devices.unwrap_or_else(|| (0..count).collect());
        let visible = visible.into_iter().take_while(|&place| place < count);
        let devices: Vec<_> =
            visible.filter_map(|place| Some((place, all[place].take()?))).collect();
        if devices.is_empty() {
            return Err(backend.absent(format!("none of its {count} devices is visible")));
        }
        let devices = devices
            .into_iter()
            .enumerate()
            .map(|(ordinal, (place, device))| Device::new(ordinal, place, device, shared.clone()));
        let devices: Vec<_> = devices.collect::<Result<_>>()?;
        shared.devices.get_or_init(|| devices.iter().map(Device::downgrade).collect());
        Ok(Self { backend, devices, shared })
    }

    /// The backend in use.
    pub fn backend(&self) -> BackendKind {
        self.backend
    }

    /// All devices, by ordinal.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The device with this ordinal.
    pub fn device(&self, ordinal: usize) -> Result<&Device> {
        self.devices.get(ordinal).ok_or(Error::NoSuchDevice { ordinal, count: self.devices.len() })
    }

    /// The allocation, registration or variable that contains `address`.
    pub fn find_allocation(&self, address: u64) -> Option<Allocation> {
        let found = self.shared.allocations.find(address)?;
        if found.kind == AllocationKind::Reserved {
            self.shared.mappings.find(address).or(Some(found))
        } else {
            Some(found)
        }
    }

    /// Fails if a call that a graph cannot hold, such as one that allocates, would surprise a capture that the calling
    /// thread has to [heed](crate::CaptureMode). That capture is then invalid. HIP's C API checks this; this crate does not.
    #[inline]
    pub fn check_uncaptured(&self) -> Result {
        Ok(self.shared.captures.forbid_by_mode()?)
    }

    /// Waits for the device that owns a result of [`Device::allocate`] or what a graph has allocated, and frees it.
    ///
    /// # Safety
    /// Nothing uses the memory again, and no [`Buffer`](crate::Buffer) owns it.
    pub unsafe fn free(&self, address: u64) -> Result {
        let allocated = |kind| {
            matches!(
                kind,
                AllocationKind::Allocated(_) | AllocationKind::Graph | AllocationKind::Imported
            )
        };
        // SAFETY: the caller makes the same promises.
        unsafe { self.release(address, allocated, MemoryError::NotAllocated(address)) }
    }

    /// Waits for the device, and undoes [`Device::register_host`].
    ///
    /// # Safety
    /// No work that is queued later uses the memory as registered memory.
    pub unsafe fn unregister_host(&self, address: u64) -> Result {
        use AllocationKind::{ManagedVariable, Registered};
        let registered = |kind| matches!(kind, Registered | ManagedVariable);
        // SAFETY: the caller makes the same promises.
        unsafe { self.release(address, registered, MemoryError::NotRegistered(address)) }
    }

    unsafe fn release(
        &self,
        address: u64,
        fits: fn(AllocationKind) -> bool,
        otherwise: MemoryError,
    ) -> Result {
        let found = self.find_allocation(address);
        let found = found.filter(|found| found.start == address && fits(found.kind));
        let found = found.ok_or(otherwise)?;
        let device = self.device(found.device)?;
        if found.kind == AllocationKind::Graph {
            return device.drain().and(GraphMemory::find(device, address)?.free());
        }
        // SAFETY: the callers promise that the memory is done with.
        unsafe { device.release(&found) }
    }
}
