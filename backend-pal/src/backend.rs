//! The entry point: a platform, and the devices on it.

use std::cmp::Reverse;
use std::sync::Arc;

use amd_common::device::DeviceError;
use amd_common::isa::{Processor, TargetId};

use crate::platform::{AnyPlatform, Cpu, Nvidia};
use crate::{CpuConfig, PalDevice};

/// Among targets that a program carries equally, these win, best first. Wave32 code has half the
/// vector state per wave, and so compiles and diverges more cheaply.
const PREFERRED_PROCESSORS: [&str; 2] = ["gfx1030", "gfx90a"];

/// The PAL backend on one platform.
#[derive(Clone)]
pub struct PalBackend {
    platform: Arc<AnyPlatform>,
}

impl PalBackend {
    /// The backend on the host's processors. It starts no thread until there is work.
    pub fn cpu(config: CpuConfig) -> Result<Self, DeviceError> {
        Ok(Self { platform: Arc::new(Cpu::new(config)?.into()) })
    }

    /// The backend on the first NVIDIA GPU that CUDA shows.
    pub fn nvidia() -> Result<Self, DeviceError> {
        Ok(Self { platform: Arc::new(Nvidia::new()?.into()) })
    }

    /// The chips whose code the platform runs.
    pub fn processors(&self) -> impl Iterator<Item = &'static Processor> {
        Processor::all().iter().filter(|chip| !chip.is_generic && wave_lift::supports(chip))
    }

    /// The target to report when the user names none, given the targets of each of a program's fat
    /// binaries: the one that can run the most of them. It leaves xnack and sramecc unstated, since
    /// translated code behaves the same in either mode.
    pub fn choose_target(&self, binaries: &[Vec<TargetId>]) -> TargetId {
        let rank = |device: &TargetId| {
            let carrying = |wanted: &dyn Fn(&TargetId) -> bool| {
                binaries.iter().filter(|targets| targets.iter().any(wanted)).count()
            };
            let preference = PREFERRED_PROCESSORS.iter().position(|&n| n == device.processor.name);
            (
                carrying(&|code| code.runs_on(device)),
                carrying(&|code| code.processor == device.processor),
                preference.map(Reverse),
            )
        };
        let best = self.processors().map(TargetId::new).max_by_key(rank);
        best.unwrap_or(TargetId::new(&Processor::all()[0]))
    }

    /// A new device that reports `target`. Devices share the platform's processors and memory, but
    /// each has its own variables, heap and fault.
    pub fn device(&self, target: TargetId) -> Result<PalDevice, DeviceError> {
        if !wave_lift::supports(target.processor) {
            let names: Vec<_> = self.processors().map(|chip| chip.name).collect();
            let message =
                format!("code for {target} cannot be translated; choose from {}", names.join(", "));
            return Err(DeviceError::Unsupported(message.into()));
        }
        Ok(PalDevice::new(self.platform.clone(), target))
    }
}
