//! A device's life up to a fault. A reset after one starts the next epoch, with new hardware queues.

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use amd_common::device::{DeviceError, FaultKind};
use parking_lot::Mutex;

use crate::agent::Gpu;
use crate::backend::System;
use crate::hsa::{self, Event, Status};
use crate::listener::Listener;
use crate::ring::Ring;
use crate::signal::Signal;

/// More hardware queues than this make the GPU's scheduler take turns among them, which is slow.
const MAX_RINGS: usize = 8;

/// After a fault the driver may have stopped the copy engines too, so their work gets only this long.
const GRACE: Duration = Duration::from_secs(1);

/// For ROCr's callbacks to find.
static LIVE: Mutex<Vec<Weak<Epoch>>> = Mutex::new(Vec::new());

pub struct Epoch {
    pub id: usize,
    pub system: &'static System,
    pub gpu: &'static Gpu,
    rings: Mutex<Vec<Arc<Ring>>>,
    pub listener: Listener,
    fault: OnceLock<(DeviceError, Instant)>,
}

impl Epoch {
    pub fn new(system: &'static System, gpu: &'static Gpu) -> Arc<Self> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let epoch = Arc::new_cyclic(|epoch| Self {
            id,
            system,
            gpu,
            rings: Mutex::default(),
            listener: Listener::new(epoch.clone(), system, gpu),
            fault: OnceLock::new(),
        });
        let mut live = LIVE.lock();
        live.retain(|epoch| epoch.strong_count() != 0);
        live.push(Arc::downgrade(&epoch));
        epoch
    }

    #[inline]
    pub fn status(&self) -> Result<(), DeviceError> {
        self.fault.get().map_or(Ok(()), |(error, _)| Err(error.clone()))
    }

    /// Stops the device, and lets go of all who wait for it. The first fault is the one that is kept.
    pub fn fail(self: &Arc<Self>, error: DeviceError) {
        if self.fault.set((error, Instant::now())).is_ok() {
            // Not on this thread, which may be ROCr's own or the one that a kernel is waiting for.
            let epoch = self.clone();
            let _ = amd_common::thread::spawn("anyhip-fault", move || {
                let rings = epoch.rings.lock().clone();
                rings.iter().for_each(|ring| ring.abandon());
            });
        }
    }

    /// A hardware queue with as few other users as can be.
    pub fn ring(&self) -> Result<Arc<Ring>, DeviceError> {
        let mut rings = self.rings.lock();
        self.status()?;
        let quietest = rings.iter().min_by_key(|ring| Arc::strong_count(ring));
        if let Some(ring) =
            quietest.filter(|ring| Arc::strong_count(ring) == 1 || rings.len() == MAX_RINGS)
        {
            return Ok(ring.clone());
        }
        match Ring::new(self).map(Arc::new) {
            Ok(ring) => {
                rings.push(ring.clone());
                Ok(ring)
            }
            Err(error) => quietest.cloned().ok_or(error),
        }
    }

    /// Whether there is no need to wait for a signal any longer.
    pub fn is_past(&self, signal: &Signal) -> bool {
        signal.is_done() || self.fault.get().is_some_and(|(_, when)| when.elapsed() > GRACE)
    }

    pub fn wait_for(&self, signal: &Signal) {
        while !self.is_past(signal) {
            signal.wait_until_done(GRACE);
        }
    }
}

fn fail_each(is_hit: impl Fn(&Epoch) -> bool, kind: FaultKind, what: &str) -> bool {
    let live: Vec<_> = LIVE.lock().iter().filter_map(Weak::upgrade).collect();
    let fail = |epoch: &Arc<Epoch>| {
        epoch.fail(DeviceError::Fault {
            kind,
            message: format!("device {} stopped: {what}", epoch.gpu.ordinal).into(),
        })
    };
    let was_ours = live.iter().filter(|epoch| is_hit(epoch)).map(fail).count() != 0;
    // The last owner of an epoch destroys its queues, which waits for the thread that called us.
    let _ = amd_common::thread::spawn("anyhip-fault", move || drop(live));
    was_ours
}

pub extern "C" fn on_queue_error(status: Status, _: *mut hsa::Queue, id: *mut c_void) {
    let (kind, what) = match status {
        Status::MEMORY_FAULT | Status::MEMORY_APERTURE_VIOLATION => {
            (FaultKind::BadAddress, "a kernel touched an invalid address")
        }
        Status::EXCEPTION => (FaultKind::Trap, "a kernel trapped"),
        Status::ILLEGAL_INSTRUCTION => {
            (FaultKind::IllegalInstruction, "a kernel reached an illegal instruction")
        }
        Status::OUT_OF_RESOURCES => {
            (FaultKind::Other, "there is no room for a kernel's private memory")
        }
        _ => (FaultKind::Other, "a launch was refused"),
    };
    fail_each(|epoch| epoch.id == id.addr(), kind, &format!("{what} ({status})"));
}

/// Success keeps ROCr from aborting.
pub extern "C" fn on_system_event(event: &Event, _: *mut c_void) -> Status {
    const MEMORY_FAULT: u32 = 0;
    const HARDWARE_EXCEPTION: u32 = 1;
    let (kind, what) = match event.kind {
        MEMORY_FAULT => {
            (FaultKind::BadAddress, format!("it touched the invalid address {:#x}", event.address))
        }
        HARDWARE_EXCEPTION => {
            (FaultKind::Other, "it hung or lost its memory, and the driver reset it".into())
        }
        _ => return Status::EXCEPTION,
    };
    if fail_each(|epoch| epoch.gpu.agent == event.agent, kind, &what) {
        Status::SUCCESS
    } else {
        Status::EXCEPTION
    }
}
