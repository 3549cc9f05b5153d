//! Words in memory by which streams and the host signal to each other.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU32, AtomicU64};

use amd_common::thread::Naps;

use crate::operation::Work;
use crate::{Allocation, Device, Extent, MemoryError, Operation, Place, Result, StreamKind};

/// An aligned word of memory that the runtime knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// The four bytes at this address.
    U32(u64),
    /// The eight bytes at this address.
    U64(u64),
}

impl Word {
    fn find(self, device: &Device) -> Result<(u64, usize, Allocation)> {
        let (address, size) = match self {
            Self::U32(address) => (address, 4),
            Self::U64(address) => (address, 8),
        };
        let memory =
            device.shared().allocations.find(address).ok_or(MemoryError::Unknown(address))?;
        let is_whole = address.is_multiple_of(size) && size <= memory.range().end - address;
        if is_whole {
            Ok((address, size as usize, memory))
        } else {
            Err(MemoryError::OutOfBounds(address).into())
        }
    }
}

impl Operation {
    /// Stores as much of `value` as the word holds.
    pub fn write_value(device: &Device, word: Word, value: u64) -> Result<Self> {
        let (address, size, memory) = word.find(device)?;
        Ok(Self::new(Work::Write {
            to: amd_common::device::Region::linear(address, memory.residence()),
            value,
            size,
        }))
    }

    /// Holds later work back until the word's value is `wanted`, or the device faults.
    pub fn wait_for_value(
        device: &Device,
        word: Word,
        is_wanted: impl Fn(u64) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let (address, size, memory) = word.find(device)?;
        let reader = (!memory.is_host_visible())
            .then(|| device.create_stream(StreamKind::NonBlocking))
            .transpose()?;
        let device = device.clone();
        let read = move || -> Result<u64> {
            let (place, mut value) =
                (ptr::with_exposed_provenance_mut::<u64>(address as usize), 0u64);
            // SAFETY: the word is aligned, and whoever queued the operation keeps it valid.
            unsafe {
                match (&reader, word) {
                    (None, Word::U32(_)) => {
                        value = AtomicU32::from_ptr(place.cast()).load(Acquire).into()
                    }
                    (None, Word::U64(_)) => value = AtomicU64::from_ptr(place).load(Acquire),
                    (Some(stream), _) => {
                        let to = Place::linear((&raw mut value).expose_provenance() as u64);
                        stream.submit(
                            Self::copy(&device, to, Place::linear(address), Extent::linear(size))?,
                            true,
                        )?;
                    }
                }
            }
            device.status().map(|()| value)
        };
        Ok(Self::new(Work::Poll(Arc::new(move || {
            let mut naps = Naps::new();
            while read().is_ok_and(|value| !is_wanted(value)) {
                naps.take();
            }
        }))))
    }
}
