//! What the host does for a kernel.

use std::{mem, ptr};

use rustc_hash::FxHashMap;

use super::format::format;
use super::messages::{Messages, Progress};
use super::{Console, Slot, Stdio, Stream};

const FUNCTION_CALL: u32 = 1;
const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

/// Device `free` tells a slab's blocks from large ones by address, so alignment is part of the ABI.
const SLAB_BYTES: usize = 2 << 20;
const LARGE_BLOCK_ALIGN: usize = 4096;

/// A request that makes no sense, which is a fault of the kernel's. Each completes the sentence
/// "the kernel ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum HostcallError {
    #[error("asked the host for service {0}, which is not supported")]
    UnknownService(u32),
    #[error("continued a printf message that it had not begun")]
    UnknownMessage,
    #[error("asked the host to call a null function")]
    NullFunction,
    #[error("freed {0:#x}, which is not a live result of device malloc")]
    BadFree(u64),
    #[error("overwrote its hostcall buffer")]
    CorruptBuffer,
}

/// The backend's memory, for device-side `malloc`.
pub trait DeviceMemory {
    /// An allocation, which is freed when dropped.
    type Block;

    /// Allocates while kernels are running, and returns the block with its device address.
    fn allocate(&self, size: usize, align: usize) -> Option<(u64, Self::Block)>;
}

/// The services of one device. Dropping them frees all that kernels have allocated.
pub struct Services<M: DeviceMemory, C = Stdio> {
    memory: M,
    blocks: FxHashMap<u64, M::Block>,
    console: C,
    text: Vec<u8>,
}

impl<M: DeviceMemory, C: Console> Services<M, C> {
    /// Services that allocate from `memory` and print to `console`.
    ///
    /// # Safety
    /// The kernels that are served are trusted to name only proper host functions for calling.
    pub unsafe fn new(memory: M, console: C) -> Self {
        Self { memory, blocks: FxHashMap::default(), console, text: Vec::new() }
    }

    /// Pushes out what has been printed. Call it when a kernel ends or falls silent.
    pub fn flush(&mut self) {
        self.console.flush();
    }

    /// Frees all that kernels have allocated. Their heap state must not be used again.
    pub fn release_heap(&mut self) {
        self.blocks.clear();
    }

    /// Answers one lane.
    pub(super) fn call(
        &mut self,
        service: u32,
        request: &Slot,
        messages: &mut Messages,
    ) -> Result<[u64; 2], HostcallError> {
        let reply = match service {
            FUNCTION_CALL => return call_function(request),
            PRINTF => match messages.append(request)? {
                Progress::Partial(descriptor) => descriptor,
                Progress::Complete(message) => self.print(message).unwrap_or(u64::MAX),
                Progress::TooLong => u64::MAX,
            },
            DEVICE_MEMORY => match *request {
                [0, size, ..] => self.allocate(size as usize).unwrap_or(0),
                [address, ..] => self
                    .blocks
                    .remove(&address)
                    .map(|_| 0)
                    .ok_or(HostcallError::BadFree(address))?,
            },
            _ => return Err(HostcallError::UnknownService(service)),
        };
        Ok([reply, 0])
    }

    /// Prints a whole message, and returns the length of its text.
    fn print(&mut self, message: &[u8]) -> Option<u64> {
        let (control, message) = message.split_first_chunk()?;
        let stream = match u64::from_le_bytes(*control) {
            0 => Stream::Out,
            1 => Stream::Error,
            _ => return None,
        };
        self.text.clear();
        let formatted = format(message, &mut self.text);
        let written = self.console.write(stream, &self.text);
        formatted.filter(|()| written).map(|()| self.text.len() as u64)
    }

    fn allocate(&mut self, size: usize) -> Option<u64> {
        let align = if size == SLAB_BYTES { SLAB_BYTES } else { LARGE_BLOCK_ALIGN };
        let (address, block) = self.memory.allocate(size.max(1), align)?;
        self.blocks.insert(address, block);
        Some(address)
    }
}

fn call_function([function, inputs @ ..]: &Slot) -> Result<[u64; 2], HostcallError> {
    type HostFunction = unsafe extern "C" fn(*mut [u64; 2], *const [u64; 7]);
    let address: *const () = ptr::with_exposed_provenance(*function as usize);
    // SAFETY: the maker of the services trusts kernels to pass null or a function of this type.
    let function = unsafe { mem::transmute::<*const (), Option<HostFunction>>(address) };
    let mut outputs = [0; 2];
    // SAFETY: as above, and both arrays have the sizes that such a function expects.
    unsafe { function.ok_or(HostcallError::NullFunction)?(&mut outputs, inputs) };
    Ok(outputs)
}
