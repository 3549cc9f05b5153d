//! One run of a kernel over a grid, and the memory that describes it to the kernel.

use std::ops::Range;

use wave_ir::{GRID_BARRIERS, LDS_APERTURE, MAX_WORKGROUP_SIZE, PRIVATE_APERTURE, Segment};

use crate::arena::{Arena, BLOCK_BYTES, Block};
use crate::fault::FaultKind;
use crate::group::LDS_BYTES;

const PACKET: usize = 0;
const QUEUE: usize = 256;
const KERNARG: usize = QUEUE + GRID_BARRIERS.end as usize;
/// The most private memory that a lane may have.
const MAX_PRIVATE_BYTES: u32 = 1 << 20;

/// What to run a kernel over, and with what.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch<'a> {
    /// The work-items along each axis. The last workgroup along one may be partial.
    pub grid: [u32; 3],
    /// The work-items of a workgroup along each axis: at most 1,024 in all.
    pub workgroup: [u16; 3],
    /// The LDS of a workgroup, fixed and dynamic: at most 160 KiB.
    pub lds_bytes: u32,
    /// The private memory of a lane: at most 1 MiB.
    pub private_bytes: u32,
    /// The kernel's arguments, hidden ones included. They are copied.
    pub kernarg: &'a [u8],
}

/// How a [displaced](crate::Kernel::displaced) kernel sees memory, when its addresses are not the process's own.
#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    /// What is added to each of its addresses.
    pub offset: u64,
    /// Memory that is not at that distance. While there is any, the kernel is interpreted.
    pub aliases: &'a [Alias],
    /// Called now and then while a workgroup waits for something. `false` ends the dispatch.
    pub while_waiting: Option<&'a (dyn Fn() -> bool + Sync)>,
}

/// Host memory under another address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alias {
    /// The kernel's addresses for it.
    pub addresses: Range<u64>,
    /// Where it really starts.
    pub host: u64,
}

/// Where the blocks of memory that come with a dispatch are, each in the order of [`wave_ir::Segment`].
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Segments {
    /// For the kernel.
    pub(crate) addresses: [u64; 5],
    /// For the engine.
    pub(crate) contents: [u64; 4],
}

impl Segments {
    /// [`View::offset`].
    pub(crate) fn view(&self) -> u64 {
        self.addresses[Segment::View as usize]
    }
}

impl Dispatch<'_> {
    /// The most that [`Dispatch::kernarg`] can hold.
    pub const MAX_KERNARG_BYTES: usize = BLOCK_BYTES - KERNARG;

    pub(crate) fn check(&self) -> Result<(), FaultKind> {
        let items: u64 = self.workgroup.iter().map(|&extent| u64::from(extent)).product();
        let limits = [
            ("work-items in a workgroup", items, 1, u64::from(MAX_WORKGROUP_SIZE)),
            ("bytes of LDS", self.lds_bytes.into(), 0, LDS_BYTES.into()),
            ("private bytes", self.private_bytes.into(), 0, MAX_PRIVATE_BYTES.into()),
            ("bytes of arguments", self.kernarg.len() as u64, 0, Self::MAX_KERNARG_BYTES as u64),
        ];
        match limits.into_iter().find(|&(_, asked, least, most)| !(least..=most).contains(&asked)) {
            Some((what, asked, least, most)) => {
                Err(FaultKind::Unsupported(format!("{asked} {what} is not from {least} to {most}")))
            }
            None => Ok(()),
        }
    }

    /// Puts the dispatch packet, the queue and the arguments where the kernel can read them.
    pub(crate) fn publish(
        &self,
        arena: &'static Arena,
        image: u64,
        view: u64,
    ) -> Result<(Block, Segments), FaultKind> {
        let mut block = arena.lend_block().ok_or(FaultKind::OutOfMemory)?;
        let bytes = block.bytes();
        let [kernarg, packet, queue] = [KERNARG, PACKET, QUEUE]
            .map(|offset| (bytes.as_mut_ptr().expose_provenance() + offset) as u64);
        let contents = [kernarg, packet, queue, image];
        let [kernarg, packet, queue, image] = contents.map(|address| address.wrapping_sub(view));
        let mut put =
            |offset: usize, value: &[u8]| bytes[offset..][..value.len()].copy_from_slice(value);

        // A kernel dispatch packet of three dimensions.
        put(PACKET, &[2, 0, 3, 0]);
        for axis in 0..3 {
            put(PACKET + 4 + 2 * axis, &self.workgroup[axis].to_le_bytes());
            put(PACKET + 12 + 4 * axis, &self.grid[axis].to_le_bytes());
        }
        put(PACKET + 24, &self.private_bytes.to_le_bytes());
        put(PACKET + 28, &self.lds_bytes.to_le_bytes());
        put(PACKET + 40, &kernarg.to_le_bytes());
        put(QUEUE + 64, &LDS_APERTURE.to_le_bytes());
        put(QUEUE + 68, &PRIVATE_APERTURE.to_le_bytes());
        put(
            QUEUE + GRID_BARRIERS.start as usize,
            &[0; (GRID_BARRIERS.end - GRID_BARRIERS.start) as usize],
        );
        put(KERNARG, self.kernarg);
        Ok((block, Segments { addresses: [kernarg, packet, queue, image, view], contents }))
    }
}
