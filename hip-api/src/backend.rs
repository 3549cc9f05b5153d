//! The only place that lists the backends.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use amd_common::device::OnlineDevice;
use backend_pal::{CpuConfig, PalBackend};
use backend_roc::RocBackend;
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
            Self::PalCpu => PalBackend::cpu(settings.cpu_config()).map(Backend::from),
            Self::Null => return Err(Error::Offline),
            Self::Roc => RocBackend::open().map(Backend::from),
            Self::PalNvidia => PalBackend::nvidia().map(Backend::from),
        };
        opened.map_err(|why| self.absent(why))
    }

    pub(crate) fn absent(self, why: impl ToString) -> Error {
        Error::BackendAbsent { backend: self, reason: why.to_string().into() }
    }
}

impl Settings {
    /// Whether a runtime with these settings would try an AMD GPU. Finding out loads nothing.
    pub fn may_use_roc(&self) -> bool {
        self.backend.is_none_or(|backend| backend == BackendKind::Roc) && RocBackend::has_driver()
    }

    /// Loads the driver library that a runtime would. Static objects are destroyed in
    /// reverse order, so only those that are made after this can still use a GPU in their destructors.
    pub fn preload(&self) {
        if self.may_use_roc() {
            RocBackend::preload();
        }
        if self.backend == Some(BackendKind::PalNvidia) {
            // CUDA arranges its own end when it starts. A failure is reported when the runtime opens.
            let _ = PalBackend::nvidia();
        }
    }

    /// The part of the settings that the CPU engine uses.
    pub fn cpu_config(&self) -> CpuConfig {
        CpuConfig {
            threads: self.threads,
            tier: self.tier,
            cache_dir: self.cache_dir.clone(),
            llvm: self.llvm.clone(),
            vectors: self.vectors,
            notify: |message| crate::notify(message),
        }
    }
}

/// The LLVM and the vector instructions that the CPU's JIT would use, or why kernels could only be interpreted.
pub fn jit_status(settings: &Settings) -> Result<String, String> {
    backend_pal::jit_status(&settings.cpu_config())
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
    Roc(RocBackend),
    Pal(PalBackend),
}

impl Backend {
    /// Opens the backend that the settings name, or else that of an AMD GPU that suits the program, or else the CPU's.
    pub fn choose(settings: &Settings, carried: &[Vec<TargetId>]) -> Result<(BackendKind, Self)> {
        let open = |kind: BackendKind| Ok((kind, kind.open(settings)?));
        if let Some(kind) = settings.backend {
            return open(kind);
        }
        if settings.may_use_roc() {
            match RocBackend::open()
                .and_then(|roc| check_gpus(roc, settings, carried).map(|()| roc))
            {
                Ok(roc) => return Ok((BackendKind::Roc, roc.into())),
                // Whoever has such a GPU expects it to be used.
                Err(why) => crate::notify(format_args!("no AMD GPU is used: {why}")),
            }
        }
        open(BackendKind::PalCpu)
    }
}

/// Checks that there are as many GPUs as the settings ask for, and that one runs the target that they name,
/// or else one of those carried.
fn check_gpus(
    roc: RocBackend,
    settings: &Settings,
    carried: &[Vec<TargetId>],
) -> Result<(), DeviceError> {
    let (devices, count) = (settings.devices, roc.targets().count());
    if devices > count {
        return Err(DeviceError::Unsupported(
            format!("{devices} devices are asked for, but ROCr finds {count}").into(),
        ));
    }
    let wanted = settings.arch.map_or_else(|| carried.concat(), |arch| vec![arch]);
    if wanted.is_empty() || roc.targets().any(|gpu| wanted.iter().any(|code| code.runs_on(&gpu))) {
        return Ok(());
    }
    let names = |targets: &mut dyn Iterator<Item = TargetId>| {
        Vec::from_iter(targets.map(|target| target.to_string()).collect::<BTreeSet<_>>()).join(", ")
    };
    let (wanted, found) = (names(&mut wanted.iter().copied()), names(&mut roc.targets()));
    Err(DeviceError::Unsupported(
        format!("code for {wanted} does not run on this machine's {found}").into(),
    ))
}

impl OpenDevices for RocBackend {
    fn open_devices(
        &self,
        settings: &Settings,
        _: &[Vec<TargetId>],
    ) -> Result<Vec<Box<dyn OnlineDevice>>, DeviceError> {
        check_gpus(*self, settings, &[])?;
        Ok(self.devices().map(|device| Box::new(device) as _).collect())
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
