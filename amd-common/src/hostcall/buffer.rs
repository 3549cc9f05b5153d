//! The packets and the two stacks that a kernel shares with the host.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use static_assertions::const_assert_eq;

use super::messages::Messages;
use super::{Console, DeviceMemory, HostcallError, Services};

/// The start of the buffer, as the device library knows it.
#[repr(C)]
struct Control {
    headers: AtomicU64,
    payloads: AtomicU64,
    doorbell: AtomicU64,
    free_stack: AtomicU64,
    ready_stack: AtomicU64,
    index_mask: AtomicU64,
}

#[repr(C)]
struct Header {
    /// A link: the next packet's index, under a counter that defeats ABA. 0 ends a stack.
    next: AtomicU64,
    active_lanes: AtomicU64,
    service: AtomicU32,
    control: AtomicU32,
}

/// Eight words for each of 64 lanes, in wave32 too.
type Payload = [[AtomicU64; 8]; 64];

const_assert_eq!(size_of::<Header>(), 24);
const_assert_eq!(size_of::<Payload>(), 4096);

const HEADERS_OFFSET: usize = HostcallBuffer::CONTROL_BYTES;
const WAITING_FOR_HOST: u32 = 1;

/// The host's end of a hostcall buffer.
///
/// A faulty kernel can overwrite all of the shared memory, so no address or size is read from it.
pub struct HostcallBuffer {
    memory: NonNull<u8>,
    packets: usize,
    messages: Messages,
}

// SAFETY: the memory belongs to no thread, and is accessed only through atomics.
unsafe impl Send for HostcallBuffer {}

impl HostcallBuffer {
    /// The alignment that the memory needs.
    pub const ALIGN: usize = 64;

    /// The room that a control block has.
    pub const CONTROL_BYTES: usize = 64;

    /// The bytes needed for `waves` resident waves. The device assumes a free packet for each.
    pub const fn size_for(waves: usize) -> usize {
        let packets = packets_for(waves);
        payloads_offset(packets) + packets * size_of::<Payload>()
    }

    /// Sets a buffer up, touching none of its payloads. `doorbell` is the address of a signal.
    ///
    /// # Safety
    /// `memory` is [aligned](Self::ALIGN), has [`size_for(waves)`](Self::size_for) initialised
    /// bytes, outlives the result, and is coherent with the device at the same address.
    pub unsafe fn new(memory: NonNull<u8>, waves: usize, doorbell: u64) -> Self {
        let buffer = Self { memory, packets: packets_for(waves), messages: Messages::default() };
        let mask = buffer.packets as u64 - 1;
        // Chained from packet 0, whose link needs a count of 1 to differ from the end of a stack.
        for (header, next) in buffer.headers().iter().zip(1..) {
            header.next.store(next & mask, Relaxed);
        }
        let control = buffer.control();
        control.headers.store(buffer.headers().as_ptr().addr() as u64, Relaxed);
        control.payloads.store(buffer.payloads().as_ptr().addr() as u64, Relaxed);
        control.doorbell.store(doorbell, Relaxed);
        control.index_mask.store(mask, Relaxed);
        control.ready_stack.store(0, Relaxed);
        control.free_stack.store(mask + 1, Release);
        buffer
    }

    /// Deals the packets of a new buffer out among `count` control blocks, for [`serve_counted`](Self::serve_counted). Each
    /// can stand for the buffer from any memory that the device reaches.
    pub fn split(&mut self, count: usize) -> Vec<[u64; Self::CONTROL_BYTES / 8]> {
        let Control { headers, payloads, doorbell, index_mask, .. } = self.control();
        let [headers, payloads, doorbell, mask] =
            [headers, payloads, doorbell, index_mask].map(|word| word.load(Relaxed));
        let share = self.packets / count;
        let control = |first: usize| {
            self.headers()[first + share - 1].next.store(0, Relaxed);
            [headers, payloads, doorbell, mask + 1 + first as u64, 0, mask, 0, 0]
        };
        (0..count * share).step_by(share).map(control).collect()
    }

    /// The value of the [hidden argument](crate::kernel::HiddenKind::HostcallBuffer).
    pub fn address(&self) -> u64 {
        self.memory.addr().get() as u64
    }

    /// Answers every packet that is ready, oldest first. A request that fails is answered with
    /// zeroes so that its wave can go on, and the first such failure is returned.
    pub fn serve(
        &mut self,
        services: &mut Services<impl DeviceMemory, impl Console>,
    ) -> Result<(), HostcallError> {
        let (ready, outcome) = self.take_ready();
        outcome.and(self.answer(ready.into_iter().rev(), services))
    }

    /// Like [`serve`](Self::serve), for a device whose atomic operations are not atomic against the host's.
    ///
    /// The stacks are left to the device. A wave marks its packet before it fills it, and rings the doorbell after. So the
    /// marked packets are all complete when there are as many as there have been `rings` since the last answers. Until
    /// then this gives `None`; waves that wait take no more packets, so the time comes.
    pub fn serve_counted(
        &mut self,
        rings: u64,
        services: &mut Services<impl DeviceMemory, impl Console>,
    ) -> Option<Result<(), HostcallError>> {
        let is_marked =
            |&index: &usize| self.headers()[index].control.load(Acquire) & WAITING_FOR_HOST != 0;
        let marked: Vec<_> = (0..self.packets).filter(is_marked).collect();
        (marked.len() as u64 == rings).then(|| self.answer(marked.into_iter(), services))
    }

    fn answer(
        &mut self,
        packets: impl Iterator<Item = usize>,
        services: &mut Services<impl DeviceMemory, impl Console>,
    ) -> Result<(), HostcallError> {
        let (mut messages, mut outcome) = (std::mem::take(&mut self.messages), Ok(()));
        for index in packets {
            let header = &self.headers()[index];
            let (service, lanes) =
                (header.service.load(Relaxed), header.active_lanes.load(Relaxed));
            for (lane, words) in self.payloads()[index].iter().enumerate() {
                if lanes >> lane & 1 == 0 {
                    continue;
                }
                let request = words.each_ref().map(|word| word.load(Relaxed));
                let reply = services.call(service, &request, &mut messages);
                for (word, value) in words.iter().zip(reply.unwrap_or_default()) {
                    word.store(value, Relaxed);
                }
                outcome = outcome.and(reply.map(drop));
            }
            header.control.fetch_and(!WAITING_FOR_HOST, Release);
        }
        self.messages = messages;
        outcome
    }

    /// Empties the ready stack, newest first. A wave reuses its packet's link once it is answered,
    /// so all links are followed before any answer.
    fn take_ready(&self) -> (Vec<usize>, Result<(), HostcallError>) {
        let mut ready = Vec::new();
        let mut link = self.control().ready_stack.swap(0, Acquire);
        while link != 0 {
            if ready.len() == self.packets {
                ready.sort_unstable();
                ready.dedup();
                return (ready, Err(HostcallError::CorruptBuffer));
            }
            let index = link as usize & (self.packets - 1);
            ready.push(index);
            link = self.headers()[index].next.load(Relaxed);
        }
        (ready, Ok(()))
    }

    fn control(&self) -> &Control {
        &self.part(0, 1)[0]
    }

    fn headers(&self) -> &[Header] {
        self.part(HEADERS_OFFSET, self.packets)
    }

    fn payloads(&self) -> &[Payload] {
        self.part(payloads_offset(self.packets), self.packets)
    }

    fn part<T>(&self, offset: usize, count: usize) -> &[T] {
        // SAFETY: the three callers name aligned parts of the memory promised to `new`, with types
        // made only of atomics.
        unsafe { &*ptr::slice_from_raw_parts(self.memory.as_ptr().add(offset).cast(), count) }
    }
}

/// A power of two, so that any masked link is a packet.
const fn packets_for(waves: usize) -> usize {
    waves.next_power_of_two()
}

const fn payloads_offset(packets: usize) -> usize {
    (HEADERS_OFFSET + packets * size_of::<Header>()).next_multiple_of(size_of::<Payload>())
}
