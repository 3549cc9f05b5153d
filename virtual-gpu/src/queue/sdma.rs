//! The packet processor of a copy engine, for the packets that ROCr writes for gfx9 to gfx11.

use std::convert::Infallible;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::{ptr, slice};

use super::{Halt, Processor, SILENT};
use crate::driver::gpu_clock;
use crate::memory::{BadAddress, Space};

// Each is an operation, and in the second byte its variant.
const NOP: u16 = 0;
const COPY: u16 = 1;
const COPY_BOX: u16 = 1 | 4 << 8;
const FENCE: u16 = 5;
const TRAP: u16 = 6;
const POLL: u16 = 8;
const ATOMIC: u16 = 10;
const FILL: u16 = 11;
const TIMESTAMP: u16 = 13 | 2 << 8;
const FLUSH_CACHES: u16 = 17 | 1 << 8;

const ADD_64: u32 = 47;

/// The words of a packet, of which the longest has this many.
struct Words([u32; 13]);

impl Words {
    fn bits(&self, word: usize, lowest: u32, count: u32) -> u64 {
        u64::from(self.0[word]) >> lowest & ((1 << count) - 1)
    }

    fn pair(&self, word: usize) -> u64 {
        u64::from(self.0[word]) | u64::from(self.0[word + 1]) << 32
    }
}

impl Processor {
    pub(super) fn run_sdma(&self) -> Result<Infallible, Halt> {
        // Both indices count bytes, and the doorbell is given the new end.
        let mut index = self.space().word(self.request.read_index)?.load(SeqCst);
        loop {
            self.wait_until(|| {
                Ok(matches!(self.doorbell.load(SeqCst), end if end != SILENT && end > index))
            })?;
            let mut words = Words([0; _]);
            for (word, at) in words.0.iter_mut().zip((index..).step_by(size_of::<u32>())) {
                *word = self
                    .space()
                    .read(self.request.ring + at % u64::from(self.request.ring_bytes))?;
            }
            index += self.run_words(&words)? * size_of::<u32>() as u64;
            self.space().word(self.request.read_index)?.store(index, SeqCst);
        }
    }

    /// Runs one packet, and says how many words it has.
    fn run_words(&self, words: &Words) -> Result<u64, Halt> {
        // SAFETY: it is an atomic type.
        let with_word = |act: &dyn Fn(&AtomicU32) -> u32| unsafe {
            self.space().shared(words.pair(1)).map(act)
        };
        let [header, _, _, value, mask, ..] = words.0;
        Ok(match header as u16 {
            NOP => 1 + words.bits(0, 16, 14),
            COPY => copy(&self.space(), words.pair(5), words.pair(3), words.bits(1, 0, 30) + 1)
                .map(|()| 7)?,
            COPY_BOX => copy_box(&self.space(), words).map(|()| 13)?,
            FENCE => with_word(&|word| word.swap(value, SeqCst)).map(|_| 4)?,
            TRAP => {
                self.driver.events.interrupt();
                2
            }
            // With no memory to poll, it flushes the path from the host.
            POLL if header >> 31 == 0 => 6,
            POLL if words.bits(0, 28, 3) == 3 => self
                .wait_until(|| Ok(with_word(&|word| word.load(SeqCst))? & mask == value))
                .map(|()| 6)?,
            ATOMIC if header >> 25 == ADD_64 => {
                self.space().word(words.pair(1))?.fetch_add(words.pair(3), SeqCst);
                8
            }
            FILL if header >> 30 == 2 => {
                let (space, count) = (self.space(), words.bits(4, 0, 22) / 4 + 1);
                let place = space.locate(words.pair(1), 4 * count, true)?;
                // SAFETY: the bytes are mapped while `space` lives.
                unsafe { slice::from_raw_parts_mut(place.as_ptr().cast(), count as usize) }
                    .fill(value.to_le_bytes());
                5
            }
            TIMESTAMP => {
                self.space().word(words.pair(1))?.store(gpu_clock(), SeqCst);
                3
            }
            FLUSH_CACHES => 5,
            _ => {
                return Err(Halt::Error(
                    0,
                    format!("a copy engine's packet starts with the invalid word {header:#010x}"),
                ));
            }
        })
    }
}

fn copy(space: &Space, to: u64, from: u64, size: u64) -> Result<(), BadAddress> {
    let (to, from) = (space.locate(to, size, true)?, space.locate(from, size, false)?);
    // SAFETY: both are mapped while `space` lives.
    unsafe { ptr::copy(from.as_ptr(), to.as_ptr(), size as usize) };
    Ok(())
}

fn copy_box(space: &Space, words: &Words) -> Result<(), BadAddress> {
    // Positions and pitches count elements, and pitches and sizes are one short.
    let element = words.bits(0, 29, 3);
    let row_of = |first: usize, y: u64, z: u64| {
        let (x, y, z) = (
            words.bits(first + 2, 0, 14),
            y + words.bits(first + 2, 16, 14),
            z + words.bits(first + 3, 0, 11),
        );
        let (pitch, slice) = (words.bits(first + 3, 13, 19) + 1, words.bits(first + 4, 0, 28) + 1);
        words.pair(first).wrapping_add((x + y * pitch + z * slice) << element)
    };
    let width = (words.bits(11, 0, 14) + 1) << element;
    let mut rows =
        (0..=words.bits(12, 0, 11)).flat_map(|z| (0..=words.bits(11, 16, 14)).map(move |y| (y, z)));
    rows.try_for_each(|(y, z)| copy(space, row_of(6, y, z), row_of(1, y, z), width))
}
