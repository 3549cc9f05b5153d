//! Queues. Each has a thread, which watches its doorbell: ringing one is a plain store.

mod aql;
mod sdma;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use amd_common::thread::Naps;
use rustix::io::Errno;

use crate::abi::CreateQueue;
use crate::memory::{BadAddress, Space};
use crate::{Driver, Model};

const SDMA: u32 = 1;
const AQL: u32 = 2;
const SDMA_BETWEEN_GPUS: u32 = 3;

/// What a doorbell holds until it is first rung.
const SILENT: u64 = u64::MAX;

/// How long a processor looks for what it awaits before it starts to nap.
const SPIN: Duration = Duration::from_micros(100);

pub struct Queue {
    control: Arc<Control>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Control {
    is_stopped: AtomicBool,
    is_suspended: AtomicBool,
}

/// Why a processor goes no further.
enum Halt {
    /// The queue is being destroyed.
    Stopped,
    /// A page is missing. The sentence says what wanted it, unless that was the processor itself.
    Memory(u64, Option<String>),
    /// A packet cannot be run: the code for ROCr, and a sentence.
    Error(i64, String),
}

impl From<BadAddress> for Halt {
    fn from(BadAddress(address): BadAddress) -> Self {
        Self::Memory(address, None)
    }
}

/// What both kinds of packet processor have.
struct Processor {
    driver: &'static Driver,
    device: usize,
    request: CreateQueue,
    doorbell: &'static AtomicU64,
    control: Arc<Control>,
}

impl Queue {
    pub fn start(
        driver: &'static Driver,
        device: usize,
        request: &CreateQueue,
        doorbell: &'static AtomicU64,
    ) -> Result<Self, Errno> {
        let space = driver.memory.space(device);
        let is_mapped = space.locate(request.ring, request.ring_bytes.into(), false).is_ok()
            && [request.read_index, request.write_index]
                .into_iter()
                .all(|index| space.word(index).is_ok());
        if !is_mapped
            || !request.ring_bytes.is_power_of_two()
            || request.ring_bytes < 64
            || !matches!(request.kind, SDMA | AQL | SDMA_BETWEEN_GPUS)
        {
            return Err(Errno::INVAL);
        }
        doorbell.store(SILENT, SeqCst);
        let control = Arc::new(Control::default());
        let processor =
            Processor { driver, device, request: *request, doorbell, control: control.clone() };
        let thread = thread::Builder::new()
            .name("anyhip-gpu".into())
            .stack_size(8 << 20)
            .spawn(move || processor.run());
        Ok(Self { control, thread: thread.map_err(|_| Errno::NOMEM)? })
    }

    pub fn suspend(&self, is_suspended: bool) {
        self.control.is_suspended.store(is_suspended, SeqCst);
    }

    /// Ends the processor. A kernel that is running is cut short only if it is waiting for something.
    pub fn stop(self) {
        self.control.is_stopped.store(true, SeqCst);
        self.thread.thread().unpark();
        let _ = self.thread.join();
    }
}

impl Processor {
    fn run(&self) {
        let is_aql = self.request.kind == AQL;
        let outcome =
            catch_unwind(AssertUnwindSafe(
                || if is_aql { self.run_aql() } else { self.run_sdma() },
            ));
        let Err(halt) = outcome.unwrap_or_else(|_| {
            Err(Halt::Error(aql::ILLEGAL_INSTRUCTION, "the packet processor panicked".into()))
        });
        // As a driver would log it, since ROCr passes next to nothing on.
        let say = |sentence: &str| {
            (self.driver.notify)(&format!("virtual GPU {}: {sentence}", self.device))
        };
        let (address, code) = match halt {
            Halt::Stopped => return,
            Halt::Memory(address, sentence) => {
                say(&sentence
                    .unwrap_or_else(|| format!("a packet names the invalid address {address:#x}")));
                (Some(address), aql::APERTURE_VIOLATION)
            }
            Halt::Error(code, sentence) => {
                say(&sentence);
                // A copy engine has no other way to tell.
                ((!is_aql).then_some(self.request.ring), code)
            }
        };
        if !address.is_some_and(|address| {
            self.driver.events.report_fault(Model::gpu_id(self.device), address)
        }) && is_aql
        {
            let _ = self.tell_runtime(code);
        }
    }

    fn space(&self) -> Space<'_> {
        self.driver.memory.space(self.device)
    }

    fn is_stopped(&self) -> bool {
        self.control.is_stopped.load(SeqCst)
    }

    /// Waits until `is_ready`, and the queue is not suspended.
    fn wait_until(&self, mut is_ready: impl FnMut() -> Result<bool, Halt>) -> Result<(), Halt> {
        let (mut naps, mut since) = (Naps::new(), None);
        loop {
            if self.is_stopped() {
                return Err(Halt::Stopped);
            }
            if !self.control.is_suspended.load(SeqCst) && is_ready()? {
                return Ok(());
            }
            match since.get_or_insert_with(Instant::now).elapsed() < SPIN {
                true => thread::yield_now(),
                false => naps.take(),
            }
        }
    }
}
