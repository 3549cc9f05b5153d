//! HSA signals. Making one takes a system call, so they are reused.

use std::ptr;
use std::time::Duration;

use amd_common::device::DeviceError;
use parking_lot::Mutex;

use crate::agent::Gpu;
use crate::backend::System;
use crate::hsa::{self, fetch, hsa};

/// The driver has interrupts for only 4096 signals, and other libraries want some.
const MAX_SPARE: usize = 512;

const NOT_EQUAL: u32 = 1;
const LESS: u32 = 2;
/// ROCr spins for a moment, and then sleeps until the interrupt.
const BLOCKED: u32 = 0;

#[derive(Default)]
pub struct Signals(Mutex<Vec<hsa::Signal>>);

/// A signal that starts at 1, and is *done* at 0. Whatever names it to a GPU keeps it until that is over.
pub struct Signal {
    pub handle: hsa::Signal,
    system: &'static System,
}

impl Signal {
    pub fn new(system: &'static System) -> Result<Self, DeviceError> {
        let spare = system.signals.0.lock().pop();
        let handle = match spare {
            Some(handle) => {
                // SAFETY: the signal is live, and nothing waits for it.
                unsafe { (hsa().hsa_signal_silent_store_relaxed)(handle, 1) };
                handle
            }
            // SAFETY: with no list of consumers, any agent may be one.
            None => fetch("create a signal", |out| unsafe {
                (hsa().hsa_signal_create)(1, 0, ptr::null(), out)
            })?,
        };
        Ok(Self { handle, system })
    }

    pub fn value(&self) -> i64 {
        // SAFETY: the signal is live.
        unsafe { (hsa().hsa_signal_load_scacquire)(self.handle) }
    }

    pub fn is_done(&self) -> bool {
        self.value() <= 0
    }

    pub fn set(&self, value: i64) {
        // SAFETY: the signal is live.
        unsafe { (hsa().hsa_signal_store_screlease)(self.handle, value) }
    }

    /// Waits for about `patience` at most, and says whether the signal is done.
    pub fn wait_until_done(&self, patience: Duration) -> bool {
        let ticks = patience.as_secs_f64() * self.system.host.ticks_per_second as f64;
        // SAFETY: the signal is live.
        unsafe {
            (hsa().hsa_signal_wait_scacquire)(self.handle, LESS, 1, ticks as u64, BLOCKED) <= 0
        }
    }

    /// Waits until the value may differ from `seen`, and gives it.
    pub fn wait_for_change(&self, seen: i64) -> i64 {
        // SAFETY: the signal is live.
        unsafe {
            (hsa().hsa_signal_wait_scacquire)(self.handle, NOT_EQUAL, seen, u64::MAX, BLOCKED)
        }
    }

    /// When the packet that this signal completed ended, in nanoseconds.
    pub fn end_time(&self, gpu: &Gpu) -> Option<u64> {
        // SAFETY: the signal is live, and the result is two times.
        let [_, end] = fetch("time a packet", |out| unsafe {
            (hsa().hsa_amd_profiling_get_dispatch_time)(gpu.agent, self.handle, out)
        })
        .ok()?;
        Some(
            (u128::from(end) * 1_000_000_000 / u128::from(self.system.host.ticks_per_second))
                as u64,
        )
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // One that is not done was left behind by a fault, and the GPU might yet write to it.
        if !self.is_done() {
            return;
        }
        let mut spare = self.system.signals.0.lock();
        if spare.len() < MAX_SPARE {
            spare.push(self.handle);
        } else {
            // SAFETY: nothing names it any more.
            let _ = unsafe { (hsa().hsa_signal_destroy)(self.handle) };
        }
    }
}
