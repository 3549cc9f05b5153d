//! The only place that lists the backends.

use std::fmt;
use std::str::FromStr;

use amd_common::device::OnlineDevice;
use backend_pal::{CpuConfig, PalBackend};
use enum_dispatch::enum_dispatch;

use crate::{DeviceError, Error, Result, Settings, TargetId};

/// What runs a runtime's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    /// An AMD GPU, through ROCr.
    Roc,
    /// An NVIDIA GPU, on translated code.
    PalNvidia,
    /// The CPU, on translated code.
    PalCpu,
    /// Nothing: [devices](crate::offline) that only stand for targets, and so make no [`Runtime`](crate::Runtime).
    Null,
}

impl BackendKind {
    /// All backends, in the order of preference.
    pub const ALL: [Self; 4] = [Self::Roc, Self::PalNvidia, Self::PalCpu, Self::Null];

    /// The name that `--backend` takes.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Roc => "roc",
            Self::PalNvidia => "pal-nvidia",
            Self::PalCpu => "pal-cpu",
            Self::Null => "null",
        }
    }

    /// Finds out whether this backend works here, and if not, why.
    pub fn probe(self, settings: &Settings) -> Result {
        if self == Self::Null { Ok(()) } else { self.open(settings).map(drop) }
    }

    fn open(self, settings: &Settings) -> Result<Backend> {
        let opened = match self {
            Self::PalCpu => PalBackend::cpu(cpu_config(settings)).map(Backend::from),
            Self::Null => return Err(Error::Offline),
            Self::Roc | Self::PalNvidia => {
                Err(DeviceError::Unsupported("this version of anyhip does not include it".into()))
            }
        };
        opened.map_err(|why| Error::BackendAbsent { backend: self, reason: why.to_string().into() })
    }
}

fn cpu_config(settings: &Settings) -> CpuConfig {
    CpuConfig {
        threads: settings.threads,
        tier: settings.tier,
        cache_dir: settings.cache_dir.clone(),
        llvm: settings.llvm.clone(),
        vectors: settings.vectors,
        notify: |message| crate::notify(message),
    }
}

/// The LLVM and the vector instructions that the CPU's JIT would use, or why kernels could only be interpreted.
pub fn jit_status(settings: &Settings) -> Result<String, String> {
    backend_pal::jit_status(&cpu_config(settings))
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for BackendKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|kind| kind.name() == text);
        known.ok_or_else(|| format!("expected auto, {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[enum_dispatch]
pub(crate) trait OpenDevices {
    /// Opens the backend's devices, for a program whose fat binaries carry these lists of targets.
    fn open_devices(
        &self,
        settings: &Settings,
        carried: &[Vec<TargetId>],
    ) -> Result<Vec<Box<dyn OnlineDevice>>, DeviceError>;
}

#[enum_dispatch(OpenDevices)]
pub(crate) enum Backend {
    Pal(PalBackend),
}

impl Backend {
    /// Opens the backend that the settings name, or else a GPU's, or else the CPU's.
    pub fn choose(settings: &Settings) -> Result<(BackendKind, Self)> {
        let open = |kind: BackendKind| Ok((kind, kind.open(settings)?));
        match settings.backend {
            Some(kind) => open(kind),
            None => open(BackendKind::Roc)
                .or_else(|_| open(BackendKind::PalNvidia))
                .or_else(|_| open(BackendKind::PalCpu)),
        }
    }
}

impl OpenDevices for PalBackend {
    fn open_devices(
        &self,
        settings: &Settings,
        carried: &[Vec<TargetId>],
    ) -> Result<Vec<Box<dyn OnlineDevice>>, DeviceError> {
        let target = settings.arch.unwrap_or_else(|| self.choose_target(carried));
        (0..settings.devices).map(|_| Ok(Box::new(self.device(target)?) as _)).collect()
    }
}
