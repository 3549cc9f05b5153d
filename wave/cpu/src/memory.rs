//! Memory accesses lane by lane, with every check. The interpreter does all of its own here, and compiled code those
//! that its fast paths do not cover.

use std::arch::asm;
use std::arch::x86_64::__m128i;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use wave_ir::{Access, AtomicOp, Half, LDS_APERTURE, PRIVATE_APERTURE, Space, Width, eval_atomic};

use crate::dispatch::Alias;
use crate::group::{Group, LDS_BYTES};
use crate::guard::{self, Stop};

/// The lanes of `mask`, ascending.
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Where one lane's access goes.
enum Place {
    /// Memory that other threads may use.
    Shared(*mut u8),
    /// Memory of this workgroup alone.
    Local(*mut u8),
    /// Private memory at this address, across more than one word.
    Words(u32),
    /// LDS out of range.
    Nowhere,
}

/// One instruction's view of memory. It must only be used inside [`guard::catch`].
pub(crate) struct Memory<'g> {
    group: &'g Group,
    private: *mut u8,
    access: Access,
    /// The addresses last found safe to try.
    reachable: Range<usize>,
}

impl<'g> Memory<'g> {
    #[inline(always)]
    pub(crate) fn new(group: &'g Group, wave: u32, access: Access) -> Memory<'g> {
        let private = group.private.wrapping_add(wave as usize * group.private_stride as usize);
        let reachable = if group.aliases.is_empty() { group.arena.reservation() } else { 0..0 };
        Memory { group, private, access, reachable }
    }

    #[inline(always)]
    pub(crate) fn load(&mut self, lane: usize, address: u64) -> u64 {
        match self.locate(lane, address) {
            Place::Shared(place) if self.access.half.is_some() => {
                self.load_half(lane, address, place)
            }
            // SAFETY: `locate` gives only places that are safe to try.
            Place::Shared(place) | Place::Local(place) => unsafe { read(place, self.access.width) },
            Place::Words(address) => {
                self.private_bytes(lane, address).rev().fold(0, |value, place| {
                    // SAFETY: `locate` has checked every byte.
                    value << 8 | u64::from(unsafe { *place })
                })
            }
            Place::Nowhere => 0,
        }
    }

    #[inline(always)]
    pub(crate) fn store(&mut self, lane: usize, address: u64, value: u64) {
        match self.locate_for_writing(lane, address) {
            Place::Shared(place) if self.access.half.is_some() => {
                self.store_half(lane, place, value)
            }
            // SAFETY: `locate` gives only places that are safe to try.
            Place::Shared(place) | Place::Local(place) => unsafe {
                write(place, self.access.width, value)
            },
            Place::Words(address) => {
                // SAFETY: `locate` has checked every byte.
                self.private_bytes(lane, address)
                    .zip(value.to_le_bytes())
                    .for_each(|(place, byte)| unsafe { *place = byte });
            }
            Place::Nowhere => {}
        }
    }

    /// The lower half reads both, in one instruction.
    #[cold]
    fn load_half(&mut self, lane: usize, address: u64, place: *mut u8) -> u64 {
        if self.access.half == Some(Half::Upper) {
            return self.group.halves[lane].get();
        }
        self.locate(lane, address + 8);
        // SAFETY: both halves are safe to try, and the register holds plain bits.
        let [lower, upper]: [u64; 2] = unsafe {
            let both: __m128i;
            asm!("movdqu {}, [{}]", lateout(xmm_reg) both, in(reg) place, options(nostack, preserves_flags));
            std::mem::transmute(both)
        };
        self.group.halves[lane].set(upper);
        lower
    }

    /// The upper half writes both, in one instruction.
    #[cold]
    fn store_half(&self, lane: usize, place: *mut u8, value: u64) {
        if self.access.half == Some(Half::Lower) {
            return self.group.halves[lane].set(value);
        }
        // SAFETY: each half's place has been found safe to try, and the register takes any bits.
        unsafe {
            let both: __m128i = std::mem::transmute([self.group.halves[lane].get(), value]);
            asm!("movdqu [{} - 8], {}", in(reg) place, in(xmm_reg) both, options(nostack, preserves_flags));
        }
    }

    /// Gives what was there before.
    pub(crate) fn atomic(
        &mut self,
        lane: usize,
        address: u64,
        op: AtomicOp,
        data: u64,
        expected: u64,
    ) -> u64 {
        let width = self.access.width;
        let update = |old| eval_atomic(op, width.ty(), old, data, expected);
        let Place::Shared(place) = self.locate_for_writing(lane, address) else {
            let old = self.load(lane, address);
            self.store(lane, address, update(old));
            return old;
        };
        if !address.is_multiple_of(width.bytes().into()) {
            self.refuse(address);
        }
        // An update that changes nothing needs no lock.
        let changed = |old| Some(update(old)).filter(|&new| new != old);
        // SAFETY: the place is aligned and safe to try.
        unsafe {
            if width == Width::B64 {
                let (Ok(old) | Err(old)) =
                    AtomicU64::from_ptr(place.cast()).fetch_update(SeqCst, SeqCst, changed);
                old
            } else {
                let changed = |old: u32| changed(old.into()).map(|new| new as u32);
                let (Ok(old) | Err(old)) =
                    AtomicU32::from_ptr(place.cast()).fetch_update(SeqCst, SeqCst, changed);
                old.into()
            }
        }
    }

    #[inline(always)]
    fn locate_for_writing(&mut self, lane: usize, address: u64) -> Place {
        let place = self.locate(lane, address);
        if let (Some(journal), Place::Shared(place)) = (&self.group.journal, &place) {
            // SAFETY: `locate` gives only places that are safe to try.
            unsafe { journal.note(*place, self.access.width) };
        }
        place
    }

    #[inline(always)]
    fn locate(&mut self, lane: usize, address: u64) -> Place {
        let view = self.group.segments.view();
        let own =
            if self.access.space == Space::Flat { address.wrapping_sub(view) } else { address };
        let (low, bytes) = (own as u32, self.access.width.bytes());
        let space = match (self.access.space, (own >> 32) as u32) {
            (Space::Flat, LDS_APERTURE) => Space::Lds,
            (Space::Flat, PRIVATE_APERTURE) => Space::Private,
            (space, _) => space,
        };
        match space {
            Space::Lds if low < LDS_BYTES => {
                Place::Local(self.group.lds.wrapping_add(low as usize))
            }
            Space::Lds => Place::Nowhere,
            Space::Private
                if u64::from(low) + u64::from(bytes) > self.group.private_bytes.into() =>
            {
                self.refuse((u64::from(PRIVATE_APERTURE) << 32 | u64::from(low)).wrapping_add(view))
            }
            Space::Private if low % 4 + bytes > 4 => Place::Words(low),
            Space::Private => Place::Local(self.private_byte(lane, low)),
            Space::Global | Space::Flat => {
                let is_known = self.reachable.contains(&(address as usize));
                Place::Shared(ptr::with_exposed_provenance_mut(if is_known {
                    address
                } else {
                    self.find(address)
                } as usize))
            }
        }
    }

    /// Where a global address really is, if that is safe to try.
    #[cold]
    fn find(&mut self, address: u64) -> u64 {
        let (own, spare) = (
            address.wrapping_sub(self.group.segments.view()),
            self.access.width.bytes() as usize - 1,
        );
        let holds = |alias: &&Alias| {
            (alias.addresses.start..alias.addresses.end - spare as u64).contains(&own)
        };
        if let Some(alias) = self.group.aliases.iter().find(holds) {
            return alias.host + (own - alias.addresses.start);
        }
        let range = self.group.arena.range_around(address as usize);
        let range = range.map_or(0..0, |range| range.start..range.end.saturating_sub(spare));
        if !range.contains(&(address as usize)) {
            self.refuse(address);
        }
        // An alias lies inside the arena, and would be hidden from the next lane.
        if self.group.aliases.is_empty() {
            self.reachable = range;
        }
        address
    }

    fn private_byte(&self, lane: usize, address: u32) -> *mut u8 {
        let word = (address / 4 * self.group.wave_size) as usize + lane;
        self.private.wrapping_add(4 * word + address as usize % 4)
    }

    fn private_bytes(&self, lane: usize, address: u32) -> impl DoubleEndedIterator<Item = *mut u8> {
        (address..address + self.access.width.bytes())
            .map(move |address| self.private_byte(lane, address))
    }

    #[cold]
    fn refuse(&self, address: u64) -> ! {
        guard::stop(Stop::BadAddress { address, pc: Some(self.access.pc) })
    }
}

/// Any width at any alignment, in one instruction that the compiler knows nothing about: other threads may be writing,
/// and the page may be missing.
#[inline(always)]
pub(crate) unsafe fn read(place: *const u8, width: Width) -> u64 {
    let value;
    macro_rules! load {
        ($instruction:literal) => {
            // SAFETY: the caller vouches for the place.
            unsafe { asm!($instruction, place = in(reg) place, value = lateout(reg) value, options(nostack, preserves_flags)) }
        };
    }
    match width {
        Width::B8 => load!("movzx {value:e}, byte ptr [{place}]"),
        Width::B16 => load!("movzx {value:e}, word ptr [{place}]"),
        Width::B32 => load!("mov {value:e}, [{place}]"),
        Width::B64 => load!("mov {value:r}, [{place}]"),
    }
    value
}

/// The counterpart of [`read`].
#[inline(always)]
pub(crate) unsafe fn write(place: *mut u8, width: Width, value: u64) {
    macro_rules! store {
        ($instruction:literal) => {
            // SAFETY: the caller vouches for the place.
            unsafe { asm!($instruction, place = in(reg) place, value = in(reg) value, options(nostack, preserves_flags)) }
        };
    }
    match width {
        Width::B8 => store!("mov [{place}], {value:l}"),
        Width::B16 => store!("mov [{place}], {value:x}"),
        Width::B32 => store!("mov [{place}], {value:e}"),
        Width::B64 => store!("mov [{place}], {value:r}"),
    }
}

/// The real-time counter, at 100 MHz.
pub(crate) fn clock() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 100_000_000 + now.tv_nsec as u64 / 10
}
