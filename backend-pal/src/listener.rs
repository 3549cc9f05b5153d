//! The active-wait hostcall listener.
//!
//! Translated kernels raise no interrupts, so a thread polls the doorbell while a kernel that may
//! call is in flight. It competes with that kernel for a core, and most such kernels only hold an
//! `assert` that never fails. So it spins, yielding, only when a call is likely: just after one,
//! or at the start of a kernel that called last time. Otherwise it naps, and with nothing in flight
//! it sleeps until woken.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use amd_common::device::{DeviceError, MemoryKind};
use amd_common::hostcall::{
    DeviceMemory, HEAP_STATE_BYTES, HostcallBuffer, HostcallError, Services, Stdio,
};
use amd_common::kernel::DeviceServices;
use amd_common::signal::RawSignal;
use parking_lot::Mutex;

use crate::platform::{AnyPlatform, Block, Platform};
use amd_common::thread::{Naps, spawn};

/// How long a likely call is awaited. One `printf` is several calls.
const SPIN: Duration = Duration::from_micros(200);

/// A device's hostcall services. They take no memory and no thread until a kernel needs them.
pub(crate) struct Listener(Arc<Mutex<State>>);

struct State {
    platform: Arc<AnyPlatform>,
    services: Services<HeapMemory>,
    heap: Option<Block>,
    /// One channel for each kernel in flight.
    open: Vec<Channel>,
    spare: Vec<Channel>,
    /// Whether a channel has been opened since the thread last looked.
    launched: bool,
    /// Whether a call has become likely since then.
    alerted: bool,
    thread: Option<Thread>,
    asleep: bool,
    closed: bool,
}

impl Listener {
    pub fn new(platform: Arc<AnyPlatform>) -> Self {
        Self(Arc::new(Mutex::new(State {
            // SAFETY: whoever submits a launch vouches for what its kernel does.
            services: unsafe { Services::new(HeapMemory(platform.clone()), Stdio::default()) },
            platform,
            heap: None,
            open: Vec::new(),
            spare: Vec::new(),
            launched: false,
            alerted: false,
            thread: None,
            asleep: false,
            closed: false,
        })))
    }

    /// The address of the state of device-side `malloc`.
    pub fn heap(&self) -> Result<u64, DeviceError> {
        let state = &mut *self.0.lock();
        let heap = match &mut state.heap {
            Some(heap) => heap,
            none => none.insert(Block::zeroed(
                &state.platform,
                MemoryKind::Device,
                HEAP_STATE_BYTES,
                Block::PAGE,
            )?),
        };
        Ok(heap.address())
    }

    pub fn release_heap(&self) {
        let mut state = self.0.lock();
        state.heap = None;
        state.services.release_heap();
    }

    /// Starts listening to one kernel, and gives it its buffer. `called` is the kernel's record of
    /// whether its last run made a call. For `shards`, see [`Platform::hostcall_shards`].
    pub fn open<'a>(
        &'a self,
        services: &mut DeviceServices,
        called: &'a AtomicBool,
        shards: u32,
    ) -> Result<Session<'a>, DeviceError> {
        let mut state = self.0.lock();
        state.alerted |= called.load(Relaxed);
        match &state.thread {
            Some(thread) if state.asleep || state.alerted => thread.unpark(),
            Some(_) => {}
            None => {
                let shared = self.0.clone();
                state.thread = Some(spawn("anyhip-hostcall", move || listen(&shared))?);
            }
        }
        let channel = match state.spare.iter().rposition(|channel| channel.shards == shards) {
            Some(index) => state.spare.swap_remove(index),
            None => Channel::new(&state.platform, shards)?,
        };
        let (buffer, doorbell) = (channel.buffer.address(), channel.heard);
        services.hostcall_buffer = channel.controls.as_ref().map_or(buffer, Block::address);
        state.open.push(channel);
        (state.launched, state.asleep) = (true, false);
        Ok(Session { listener: self, called, buffer, doorbell, completed: false })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.closed = true;
        state.thread.iter().for_each(Thread::unpark);
    }
}

/// The listener's attention to one kernel. Ending it, either way, flushes the kernel's output.
pub(crate) struct Session<'a> {
    listener: &'a Listener,
    called: &'a AtomicBool,
    buffer: u64,
    /// The doorbell's value at the start.
    doorbell: i64,
    completed: bool,
}

impl Session<'_> {
    /// Ends the session of a kernel that ran to its end, and says whether its calls made sense.
    pub fn complete(mut self) -> Result<(), HostcallError> {
        self.completed = true;
        self.close(true)
    }

    fn close(&self, reusable: bool) -> Result<(), HostcallError> {
        let state = &mut *self.listener.0.lock();
        let index = state.open.iter().position(|channel| channel.buffer.address() == self.buffer);
        let Some(mut channel) = index.map(|index| state.open.swap_remove(index)) else {
            return Ok(());
        };
        channel.poll(&mut state.services);
        state.services.flush();
        self.called.store(channel.heard != self.doorbell, Relaxed);
        let outcome = channel.outcome;
        if reusable && outcome.is_ok() {
            state.spare.push(channel);
        }
        outcome
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.completed {
            // The kernel's own fault is what gets reported. Its waves may still hold packets.
            let _ = self.close(false);
        }
    }
}

/// A hostcall buffer with its doorbell, which lies just before it.
struct Channel {
    buffer: HostcallBuffer,
    memory: Block,
    /// The doorbell's value when the buffer was last served.
    heard: i64,
    /// On a remote platform, the buffer's stacks. They are in device memory, and the host leaves them alone.
    controls: Option<Block>,
    shards: u32,
    outcome: Result<(), HostcallError>,
}

impl Channel {
    fn new(platform: &Arc<AnyPlatform>, shards: u32) -> Result<Self, DeviceError> {
        let waves = platform.max_resident_waves();
        let size = size_of::<RawSignal>() + HostcallBuffer::size_for(waves);
        let memory = Block::zeroed(platform, MemoryKind::Host, size, Block::PAGE)?;
        let doorbell = memory.pointer().cast::<RawSignal>();
        // SAFETY: the block is new, has room and alignment for both, and outlives the buffer.
        let mut buffer = unsafe {
            doorbell.write(RawSignal::polled(0));
            HostcallBuffer::new(doorbell.add(1).cast(), waves, memory.address())
        };
        let mut controls = None;
        if platform.is_remote() {
            let table = buffer.split(shards as usize);
            let (bytes, size) = (bytemuck::cast_slice(&table), size_of_val(&table[..]));
            let block = Block::zeroed(
                platform,
                MemoryKind::Device,
                size,
                size.next_power_of_two().max(Block::PAGE),
            )?;
            controls.insert(block).upload(bytes)?;
        }
        Ok(Self { buffer, memory, heard: 0, controls, shards, outcome: Ok(()) })
    }

    /// Serves the buffer if the doorbell has rung, and says whether it had.
    fn poll(&mut self, services: &mut Services<HeapMemory>) -> bool {
        // SAFETY: `new` put a signal there, and all its fields are atomic.
        let doorbell = unsafe { self.memory.pointer().cast::<RawSignal>().as_ref() };
        let value = doorbell.value.load(Acquire);
        if value == self.heard {
            return false;
        }
        let served = match self.controls.is_some() {
            true => self.buffer.serve_counted(value.abs_diff(self.heard), services),
            false => Some(self.buffer.serve(services)),
        };
        if let Some(outcome) = served {
            (self.heard, self.outcome) = (value, self.outcome.and(outcome));
        }
        true
    }
}

fn listen(shared: &Mutex<State>) {
    let (mut naps, mut spin_until) = (Naps::new(), Instant::now());
    loop {
        let mut guard = shared.lock();
        let state = &mut *guard;
        if state.closed {
            return;
        }
        for channel in &mut state.open {
            state.alerted |= channel.poll(&mut state.services);
        }
        if std::mem::take(&mut state.alerted) {
            (naps, spin_until) = (Naps::new(), Instant::now() + SPIN);
        }
        if !state.open.is_empty() && Instant::now() < spin_until {
            drop(guard);
            thread::yield_now();
            continue;
        }
        state.services.flush();
        let busy = std::mem::take(&mut state.launched) || !state.open.is_empty();
        state.asleep = !busy && naps.are_longest();
        let asleep = state.asleep;
        drop(guard);
        if asleep {
            thread::park();
            naps = Naps::new();
        } else {
            naps.take();
        }
    }
}

struct HeapMemory(Arc<AnyPlatform>);

impl DeviceMemory for HeapMemory {
    type Block = Block;

    fn allocate(&self, size: usize, align: usize) -> Option<(u64, Block)> {
        Block::zeroed(&self.0, MemoryKind::Device, size, align)
            .ok()
            .map(|block| (block.address(), block))
    }
}
