//! The process's one runtime. It starts at the first call that needs it and is never dropped, so
//! static destructors can still use it.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use hip_api::offline::NullDevice;
use hip_api::{BackendKind, Error, OnFault, Runtime, Settings, TargetId};

use crate::devices::Context;
use crate::registration;
use crate::status::Result;

pub struct Process {
    pub runtime: Runtime,
    /// One for each device, by ordinal.
    pub contexts: Box<[Context]>,
    id: u32,
}

/// What the process's devices are.
pub enum Devices {
    Online(Process),
    Null(Box<[NullDevice]>),
}

static MAJOR: AtomicU8 = AtomicU8::new(0);

static DEVICES: OnceLock<Result<Devices>> = OnceLock::new();

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

impl Devices {
    #[inline]
    pub fn get() -> Result<&'static Self> {
        DEVICES.get_or_init(Self::start).as_ref().map_err(|&status| status)
    }

    fn start() -> Result<Self> {
        let settings = settings()?;
        let carried = settings.arch.map_or_else(registration::carried_targets, |_| Vec::new());
        Ok(match settings.backend {
            Some(BackendKind::Null) => Self::Null(settings.null_devices(&carried).into()),
            _ => Self::Online(Process::start(settings, &carried)?),
        })
    }
}

impl Process {
    /// This is the one place where a null device is found to have no memory and no streams.
    #[inline]
    pub fn get() -> Result<&'static Self> {
        match Devices::get()? {
            Devices::Online(process) => Ok(process),
            Devices::Null(_) => Err(Error::Offline.into()),
        }
    }

    pub fn if_started() -> Option<&'static Self> {
        match DEVICES.get()? {
            Ok(Devices::Online(process)) => Some(process),
            _ => None,
        }
    }

    fn start(settings: Settings, carried: &[Vec<TargetId>]) -> Result<Self> {
        let runtime = Runtime::for_targets(settings, carried)?;
        registration::share_managed_variables(&runtime)?;
        // SAFETY: the library is never unloaded, so the handler stays callable.
        unsafe { libc::atexit(finish_queued_work) };
        let contexts = runtime.devices().iter().map(Context::new).collect();
        Ok(Self { runtime, contexts, id: std::process::id() })
    }

    /// Whether waiting for a device can ever end. It cannot if `exit` was called from a stream's
    /// callback, or in a forked child, which has none of the runtime's threads.
    pub fn can_wait(&self) -> bool {
        !IN_CALLBACK.get() && self.id == std::process::id()
    }
}

pub fn settings() -> hip_api::Result<Settings> {
    let on_fault = if major() < 7 { OnFault::Abort } else { OnFault::Error };
    Settings { on_fault, ..Settings::default() }.with_environment()
}

/// The library's major version.
pub fn major() -> u8 {
    MAJOR.load(Relaxed)
}

/// The constructor of `libamdhip64`, which runs before the program's own.
pub extern "C" fn on_load<const VERSION: u8>() {
    MAJOR.store(VERSION, Relaxed);
    let _ = std::panic::catch_unwind(|| settings().map(|settings| settings.preload()));
}

/// Runs one of the program's own functions on behalf of a stream.
pub fn call_back(function: impl FnOnce()) {
    IN_CALLBACK.set(true);
    function();
    IN_CALLBACK.set(false);
}

extern "C" fn finish_queued_work() {
    let Some(process) = Process::if_started().filter(|process| process.can_wait()) else { return };
    for device in process.runtime.devices() {
        // A fault is printed, and there is nobody left to return it to.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| device.drain()));
    }
}
