//! The packet processor of a compute queue. It runs one packet at a time, which is always in order.

use std::convert::Infallible;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::SeqCst;

use amd_common::aql::{Barrier, Dispatch, Header, Packet};
use amd_common::descriptor::KernelDescriptor;
use amd_common::isa::Processor as Chip;
use amd_common::signal::RawSignal;
use wave_cpu::{FaultKind, View};

use super::{Halt, Processor, SILENT};
use crate::driver::gpu_clock;
use crate::memory::{BadAddress, Space};

// What the processor tells ROCr through the queue's inactive signal.
const SCRATCH_FOR_WAVE64: i64 = 1;
const BAD_DIMENSIONS: i64 = 2;
const TOO_MUCH_LDS: i64 = 4;
const BAD_CODE: i64 = 8;
const BAD_PACKET: i64 = 32;
const BAD_WORKGROUP: i64 = 64;
const BAD_VENDOR_PACKET: i64 = 256;
const DONE_WITH_SCRATCH: i64 = 512;
const SCRATCH_FOR_WAVE32: i64 = 0x400;
pub(super) const APERTURE_VIOLATION: i64 = 1 << 29;
pub(super) const ILLEGAL_INSTRUCTION: i64 = 1 << 30;
const TRAP: i64 = 1 << 31;

// Fields of `amd_queue_t`, by their distance past its read index.
const SCRATCH_PER_WAVE64_LANE: u64 = 48;
const PROPERTIES: u64 = 52;
const INACTIVE_SIGNAL: u64 = 64;

const PROFILING: u32 = 1 << 3;
const SCRATCH_IS_FOR_ONE_USE: u32 = 1 << 4;

// The formats of vendor packets.
const PM4_COMMANDS: u16 = 1;
const BARRIER_ON_VALUE: u16 = 2;

/// What is read of the arguments of a kernel that does not say how many it has.
const UNSTATED_KERNARG_BYTES: u64 = 4096;

impl Processor {
    pub(super) fn run_aql(&self) -> Result<Infallible, Halt> {
        let (ring, read_index) = (self.request.ring, self.request.read_index);
        let (mut index, mut announced, mut heard) =
            (self.space().word(read_index)?.load(SeqCst), 0, SILENT);
        loop {
            let slot =
                ring + (index * size_of::<Packet>() as u64) % u64::from(self.request.ring_bytes);
            // SAFETY: it is an atomic type.
            let set_or_get_header = |new: Option<u16>| unsafe {
                self.space().shared::<AtomicU16>(slot).map(|header| {
                    Header(new.map_or_else(|| header.load(SeqCst), |new| header.swap(new, SeqCst)))
                })
            };
            self.wait_until(|| {
                // With several writers a later ring may hide an earlier one, so each stands for all so far.
                let rung = self.doorbell.load(SeqCst);
                if std::mem::replace(&mut heard, rung) != rung {
                    announced = self.space().word(self.request.write_index)?.load(SeqCst);
                }
                Ok(index < announced && set_or_get_header(None)?.kind() != Header::INVALID)
            })?;
            let packet: Packet = self.space().read(slot)?;
            let consume = || -> Result<(), Halt> {
                set_or_get_header(Some(Header::INVALID.into()))?;
                self.space().word(read_index)?.store(index + 1, SeqCst);
                Ok(())
            };
            self.run_packet(packet, consume)?;
            index += 1;
        }
    }

    /// As on hardware, the slot is given back by `consume` when a kernel starts, not when it ends.
    fn run_packet(
        &self,
        packet: Packet,
        consume: impl FnOnce() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let barrier @ Barrier { header, reserved: [format, ..], completion, .. } =
            bytemuck::cast(packet);
        let (start, value_of) = (gpu_clock(), |address| {
            Ok::<_, Halt>(signal(&self.space(), address)?.value.load(SeqCst))
        });
        let malformed = |code| {
            Halt::Error(
                code,
                format!("a packet starts with the invalid words {:#06x} {format:#06x}", header.0),
            )
        };
        match (header.kind(), format & 0xff) {
            _ if !header.has_valid_scopes() => return Err(malformed(BAD_PACKET)),
            (Header::DISPATCH, _) => self.dispatch(&bytemuck::cast(packet), consume)?,
            (kind @ (Header::BARRIER_AND | Header::BARRIER_OR), _) => {
                let mut waiting: Vec<_> =
                    barrier.dependencies.into_iter().filter(|&address| address != 0).collect();
                let enough =
                    if kind == Header::BARRIER_AND { 0 } else { waiting.len().saturating_sub(1) };
                self.wait_until(|| {
                    for index in (0..waiting.len()).rev() {
                        if value_of(waiting[index])? == 0 {
                            waiting.swap_remove(index);
                        }
                    }
                    Ok(waiting.len() <= enough)
                })?;
                consume()?;
            }
            // The only commands that ROCr sends this way are to invalidate caches.
            (Header::VENDOR, PM4_COMMANDS) => {
                self.driver.translations[self.device].invalidate();
                consume()?;
            }
            (Header::VENDOR, BARRIER_ON_VALUE) => {
                let [_, address, wanted, mask, condition, ..] = packet;
                let holds =
                    [i64::eq, i64::ne, i64::lt, i64::ge].get(condition as u32 as usize).copied();
                let holds = holds.ok_or_else(|| malformed(BAD_VENDOR_PACKET))?;
                self.wait_until(|| {
                    Ok(address == 0 || holds(&(value_of(address)? & mask as i64), &(wanted as i64)))
                })?;
                consume()?;
            }
            (Header::VENDOR, _) => return Err(malformed(BAD_VENDOR_PACKET)),
            _ => return Err(malformed(BAD_PACKET)),
        }
        if completion == 0 {
            return Ok(());
        }
        let is_timed = self.field(PROPERTIES)? & PROFILING != 0;
        self.change_signal(completion, |signal| {
            if is_timed {
                signal.start_time.store(start, SeqCst);
                signal.end_time.store(gpu_clock(), SeqCst);
            }
            signal.value.fetch_sub(1, SeqCst);
        })
    }

    fn dispatch(
        &self,
        packet: &Dispatch,
        consume: impl FnOnce() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let processor = self.driver.model.target.processor;
        check(packet, processor)?;
        let descriptor = KernelDescriptor::from_bytes(&bytemuck::cast(
            self.space().read::<Packet>(packet.descriptor)?,
        ));
        let kernel = self.driver.translations[self.device].get(
            &self.space(),
            processor,
            packet.descriptor,
        )?;
        let kernel = kernel.map_err(|error| Halt::Error(ILLEGAL_INSTRUCTION, error.to_string()))?;
        self.ask_for_scratch(packet.private_bytes, descriptor.wave_size())?;
        consume()?;

        let (kernarg, aliases) = {
            let space = self.space();
            (
                read_arguments(&space, packet.kernarg, descriptor.kernarg_size())?,
                space.aliases().to_vec(),
            )
        };
        // A wave that interrupts the host goes on to wait for the answer.
        let while_waiting = || {
            self.driver.events.interrupt();
            !self.is_stopped()
        };
        let view = View {
            offset: self.driver.memory.view(self.device),
            aliases: &aliases,
            while_waiting: Some(&while_waiting),
        };
        let Dispatch { grid, workgroup, lds_bytes, private_bytes, .. } = *packet;
        let dispatch =
            wave_cpu::Dispatch { grid, workgroup, lds_bytes, private_bytes, kernarg: &kernarg };
        // SAFETY: the arena and the aliases hold only what the program has mapped to a GPU.
        unsafe { self.driver.engine.run_in(&view, &kernel, &dispatch) }.map_err(
            |fault| match fault.kind {
                FaultKind::Cancelled => Halt::Stopped,
                FaultKind::BadAddress { address } => Halt::Memory(address, Some(fault.to_string())),
                FaultKind::Trap => Halt::Error(TRAP, fault.to_string()),
                _ => Halt::Error(ILLEGAL_INSTRUCTION, fault.to_string()),
            },
        )?;
        self.driver.events.interrupt();

        if self.field(PROPERTIES)? & SCRATCH_IS_FOR_ONE_USE != 0 {
            self.tell_runtime(DONE_WITH_SCRATCH)?;
            self.wait_until(|| Ok(self.field(PROPERTIES)? & SCRATCH_IS_FOR_ONE_USE == 0))?;
        }
        Ok(())
    }

    /// The engine has private memory of its own, but a runtime still has to find what hardware would need.
    fn ask_for_scratch(&self, private_bytes: u32, wave_size: u32) -> Result<(), Halt> {
        if u64::from(self.field(SCRATCH_PER_WAVE64_LANE)?) * 64
            >= u64::from(private_bytes) * u64::from(wave_size)
        {
            return Ok(());
        }
        let inactive = self.tell_runtime(if wave_size == 64 {
            SCRATCH_FOR_WAVE64
        } else {
            SCRATCH_FOR_WAVE32
        })?;
        self.wait_until(|| Ok(signal(&self.space(), inactive)?.value.load(SeqCst) == 0))
    }

    /// Sets the queue's inactive signal, and gives its address.
    pub(super) fn tell_runtime(&self, code: i64) -> Result<u64, Halt> {
        let inactive = self.space().read(self.request.read_index + INACTIVE_SIGNAL)?;
        self.change_signal(inactive, |signal| signal.value.store(code, SeqCst)).map(|()| inactive)
    }

    fn field(&self, offset: u64) -> Result<u32, BadAddress> {
        self.space().read(self.request.read_index + offset)
    }

    /// Changes a signal, and then wakes whoever waits for it.
    fn change_signal(&self, address: u64, change: impl FnOnce(&RawSignal)) -> Result<(), Halt> {
        let space = self.space();
        let signal = signal(&space, address)?;
        // Its owner may destroy it as soon as it has changed.
        let (mailbox, event_id) = (signal.mailbox.load(SeqCst), signal.event_id.load(SeqCst));
        change(signal);
        if mailbox != 0 {
            space.word(mailbox)?.store(event_id.into(), SeqCst);
            self.driver.events.interrupt();
        }
        Ok(())
    }
}

fn signal<'a>(space: &'a Space, address: u64) -> Result<&'a RawSignal, BadAddress> {
    // SAFETY: all its fields are atomic.
    unsafe { space.shared(address) }
}

fn check(packet: &Dispatch, chip: &Chip) -> Result<(), Halt> {
    let Dispatch { grid, workgroup, lds_bytes, descriptor, .. } = *packet;
    let (dimensions, items) =
        (packet.dimensions & 3, workgroup.map(u64::from).iter().product::<u64>());
    let (code, problem) = if dimensions == 0 {
        (BAD_DIMENSIONS, format!("a grid of {grid:?} with no dimensions"))
    } else if !(1..=Chip::MAX_WORKGROUP_SIZE.into()).contains(&items) {
        (BAD_WORKGROUP, format!("workgroups of {workgroup:?}"))
    } else if lds_bytes > chip.max_lds_bytes() {
        (TOO_MUCH_LDS, format!("{lds_bytes} bytes of LDS"))
    } else if descriptor == 0 || !descriptor.is_multiple_of(KernelDescriptor::SIZE as u64) {
        (BAD_CODE, format!("a kernel at {descriptor:#x}"))
    } else {
        return Ok(());
    };
    Err(Halt::Error(code, format!("a dispatch packet has {problem}")))
}

fn read_arguments(space: &Space, address: u64, stated: u32) -> Result<Vec<u8>, BadAddress> {
    let size = match stated {
        0 => space
            .extent(address)
            .map_or(0, |buffer| (buffer.end - address).min(UNSTATED_KERNARG_BYTES)),
        _ => stated.into(),
    };
    if size == 0 {
        return Ok(Vec::new());
    }
    // SAFETY: the bytes are mapped while `space` lives.
    Ok(unsafe {
        std::slice::from_raw_parts(space.locate(address, size, false)?.as_ptr(), size as usize)
    }
    .to_vec())
}
