//! The entry point: ROCr, and the GPUs that it finds.

use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use amd_common::device::DeviceError;
use amd_common::isa::TargetId;

use crate::agent::{Gpu, Host, discover};
use crate::memory::Ledger;
use crate::signal::Signals;
use crate::staging::StagingPool;
use crate::{RocDevice, epoch, hsa};

/// The kernel driver's file, and the one that takes its place under WSL.
const DRIVERS: [&str; 2] = ["/dev/kfd", "/dev/dxg"];

/// ROCr, started. It is never shut down, since other libraries and static destructors may still need it.
#[derive(Clone, Copy)]
pub struct RocBackend(&'static System);

/// What all devices in the process share.
pub(crate) struct System {
    pub host: Host,
    pub gpus: Vec<Gpu>,
    pub ledger: Ledger,
    pub signals: Signals,
    pub staging: StagingPool,
}

impl RocBackend {
    /// Whether the machine has a driver for ROCr to use. Finding out loads nothing.
    pub fn has_driver() -> bool {
        DRIVERS.iter().any(|path| Path::new(path).exists())
    }

    /// Loads ROCr without starting it. Its static objects then outlive all that are made afterwards.
    pub fn preload() {
        let _ = hsa::load();
    }

    /// Starts ROCr, or says why it has no GPU to offer.
    pub fn open() -> Result<Self, DeviceError> {
        static SYSTEM: OnceLock<Result<System, DeviceError>> = OnceLock::new();
        SYSTEM.get_or_init(System::start).as_ref().map(Self).map_err(Clone::clone)
    }

    /// What each GPU runs.
    pub fn targets(self) -> impl Iterator<Item = TargetId> {
        self.0.gpus.iter().map(|gpu| gpu.info.target)
    }

    /// A new device for each GPU, in ROCr's order.
    pub fn devices(self) -> impl Iterator<Item = RocDevice> {
        self.0.gpus.iter().map(move |gpu| RocDevice::new(self.0, gpu))
    }
}

impl System {
    fn start() -> Result<Self, DeviceError> {
        let hsa = hsa::load()?;
        let no_gpu = |why: &str| DeviceError::System(format!("ROCr finds no GPU{why}").into());
        if !RocBackend::has_driver() {
            return Err(no_gpu(
                ": there is no /dev/kfd, so the amdgpu driver is not loaded or not shared with this container",
            ));
        }
        // SAFETY: it takes nothing.
        unsafe { (hsa.hsa_init)() }.or_cannot("start").map_err(|error| {
            match std::fs::File::options().read(true).write(true).open(DRIVERS[0]) {
                Err(cause) => no_gpu(&format!(
                    ": /dev/kfd cannot be opened ({cause}); that usually takes the group `render`"
                )),
                Ok(_) => error,
            }
        })?;
        let (host, gpus) = discover()?;
        if gpus.is_empty() {
            return Err(no_gpu(""));
        }
        // SAFETY: the handler needs no data.
        unsafe {
            (hsa.hsa_amd_register_system_event_handler)(epoch::on_system_event, ptr::null_mut())
        }
        .or_cannot("report faults")?;
        Ok(Self {
            host,
            ledger: Ledger::new(gpus.len()),
            gpus,
            signals: Signals::default(),
            staging: StagingPool::default(),
        })
    }
}
