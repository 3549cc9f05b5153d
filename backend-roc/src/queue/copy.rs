//! Copies and fills. ROCr's copy engines only reach pinned memory, so any other goes through staging.

use std::{mem, ptr};

use amd_common::device::{Extent, Pattern, Region, Residence};

use super::Result;
use super::lane::Lane;
use crate::agent::Gpu;
use crate::hsa::{Pitched, hsa};
use crate::staging::Staging;

/// Large enough to keep a copy engine busy, and small enough to stay in the host's cache.
const PIECE_BYTES: usize = 2 << 20;

/// How much of a fill comes from the host. The GPU doubles it from there.
const SEED_BYTES: usize = 32 << 10;

impl Lane {
    /// # Safety
    /// Both boxes are valid until the copy is done.
    pub unsafe fn copy(&mut self, to: Region, from: Region, extent: Extent) -> Result {
        use Residence::{Device, Pageable};
        let extent = simplified(extent, &[to, from]);
        // SAFETY: the caller's promise.
        unsafe {
            match (to.residence, from.residence) {
                (Device, Pageable) => self.upload_pieces(to, from, extent),
                (Pageable, Device) => self.download_pieces(to, from, extent),
                (Device, _) | (_, Device) => self.copy_by_gpu(to, from, extent),
                _ => self.finish().map(|()| copy_by_host(to, from, extent)),
            }
        }
    }

    /// # Safety
    /// `to` is valid until the copy is done.
    pub unsafe fn upload(&mut self, to: Region, data: &[u8]) -> Result {
        // SAFETY: the caller's promise, and pageable memory is done with on return.
        unsafe {
            self.copy(
                to,
                Region::linear(data.as_ptr().expose_provenance() as u64, Residence::Pageable),
                Extent::linear(data.len()),
            )
        }
    }

    /// # Safety
    /// The box is valid until the fill is done.
    pub unsafe fn fill(&mut self, to: Region, pattern: Pattern, extent: Extent) -> Result {
        let extent = simplified(extent, &[to]);
        let repeat = |bytes: &mut [u8]| pattern.fill(bytes);
        if to.residence != Residence::Device {
            self.finish()?;
            to.rows(extent).for_each(|row| {
                // SAFETY: the caller's promise.
                repeat(unsafe { std::slice::from_raw_parts_mut(pointer(row), extent.width) })
            });
            return Ok(());
        }

        // ROCr's own fill makes its caller wait, and takes only whole words.
        let mut filled = Extent::linear(extent.width.min(SEED_BYTES));
        let seed = Region::linear(self.stage(filled.width, repeat)?, Residence::Shared);
        // SAFETY: the seed is staged, and each later copy lies within the box.
        unsafe { self.copy_by_gpu(to, seed, filled) }?;
        type Axis = fn(&mut Extent) -> &mut usize;
        let axes: [(Axis, _, _); 3] = [
            (|size| &mut size.width, extent.width, 1),
            (|size| &mut size.height, extent.height, to.row_pitch),
            (|size| &mut size.depth, extent.depth, to.slice_pitch),
        ];
        for (along, wanted, pitch) in axes {
            while *along(&mut filled) < wanted {
                let (done, mut part) = (*along(&mut filled), filled);
                *along(&mut part) = done.min(wanted - done);
                // SAFETY: as above.
                unsafe { self.copy_by_gpu(shifted(to, done * pitch), to, part) }?;
                *along(&mut filled) += *along(&mut part);
            }
        }
        Ok(())
    }

    /// The host packs each piece while the GPU takes the one before.
    unsafe fn upload_pieces(&mut self, to: Region, from: Region, extent: Extent) -> Result {
        for (to, from, piece) in pieces(to, from, extent) {
            let staged = packed(piece);
            let pack = |bytes: &mut [u8]| {
                // SAFETY: the caller's promise, and the bytes are of the packed size.
                unsafe {
                    copy_by_host(
                        shifted(staged, bytes.as_mut_ptr().expose_provenance()),
                        from,
                        piece,
                    )
                }
            };
            let address = self.stage(staged.slice_pitch, pack)?;
            let before = self.end()?;
            // SAFETY: the piece is staged.
            unsafe { self.copy_by_gpu(to, shifted(staged, address as usize), piece) }?;
            before
                .filter(|_| piece != extent)
                .iter()
                .for_each(|signal| self.epoch.wait_for(signal));
            self.epoch.status()?;
        }
        Ok(())
    }

    /// The host unpacks each piece while the GPU brings the next.
    unsafe fn download_pieces(&mut self, to: Region, from: Region, extent: Extent) -> Result {
        let mut arriving = None;
        for next in pieces(to, from, extent).map(Some).chain([None]) {
            let next = next.map(|(to, from, piece)| {
                // SAFETY: the caller's promise.
                let (staged, staging) = unsafe { self.bring_to_host(from, piece) }?;
                Result::Ok((self.end()?, to, staged, piece, staging))
            });
            let arrived = mem::replace(&mut arriving, next.transpose()?);
            if let Some((signal, to, staged, piece, _staging)) = arrived {
                signal.iter().for_each(|signal| self.epoch.wait_for(signal));
                if let Err(fault) = self.epoch.status() {
                    self.keep(arriving.map(|(.., staging)| staging));
                    return Err(fault);
                }
                // SAFETY: the caller's promise.
                unsafe { copy_by_host(to, staged, piece) };
            }
        }
        Ok(())
    }

    /// Starts to copy a piece into staging, which the caller keeps until that is done.
    unsafe fn bring_to_host(&mut self, from: Region, piece: Extent) -> Result<(Region, Staging)> {
        let layout = packed(piece);
        let staging = Staging::new(self.epoch.system, layout.slice_pitch)?;
        let staged = shifted(layout, staging.address as usize);
        // SAFETY: the caller's promise.
        match unsafe { self.copy_by_gpu(staged, from, piece) } {
            Ok(()) => Ok((staged, staging)),
            Err(error) => {
                self.keep([staging]);
                Err(error)
            }
        }
    }

    /// Neither end is pageable, and at least one is on a GPU.
    unsafe fn copy_by_gpu(&mut self, to: Region, from: Region, extent: Extent) -> Result {
        let (system, here) = (self.epoch.system, self.epoch.gpu);
        let place = |region: Region| -> (Region, Option<&Gpu>) {
            match region.residence {
                Residence::Device => (region, Some(system.owner(region.address).unwrap_or(here))),
                _ => (Region { address: system.address_for_gpus(region.address), ..region }, None),
            }
        };
        let ((to, receiver), (from, sender)) = (place(to), place(from));
        let [to_agent, from_agent] =
            [receiver, sender].map(|gpu| gpu.map_or(system.host.agent, |gpu| gpu.agent));
        if let Some((receiver, sender)) = receiver.zip(sender).filter(|_| to_agent != from_agent)
            // Which of the two does the work is ROCr's choice.
            && !(system.try_admit(to.address, sender) && system.try_admit(from.address, receiver))
        {
            return pieces(to, from, extent).try_for_each(|(to, from, piece)| {
                let before = self.end()?;
                // SAFETY: the caller's promise, and the staging is kept.
                let (staged, staging) = unsafe { self.bring_to_host(from, piece) }?;
                // SAFETY: likewise.
                let outcome = unsafe { self.copy_by_gpu(to, staged, piece) };
                self.keep([staging]);
                before
                    .filter(|_| piece != extent)
                    .iter()
                    .for_each(|signal| self.epoch.wait_for(signal));
                outcome
            });
        }

        if let Some([to, from]) = rectangles([to, from], extent) {
            const HOST_TO_DEVICE: u32 = 1;
            const DEVICE_TO_HOST: u32 = 2;
            const DEVICE_TO_DEVICE: u32 = 3;
            let (agent, direction) = match (receiver, sender) {
                (_, None) => (to_agent, HOST_TO_DEVICE),
                (None, _) => (from_agent, DEVICE_TO_HOST),
                _ => (from_agent, DEVICE_TO_DEVICE),
            };
            let (origin, size) =
                ([0; 3], [extent.width, extent.height, extent.depth].map(|size| size as u32));
            // SAFETY: the caller's promise, and that GPU reaches both ends.
            let started = self.transfer(|before, done| unsafe {
                (hsa().hsa_amd_memory_async_copy_rect)(
                    &to,
                    &origin,
                    &from,
                    &origin,
                    &size,
                    agent,
                    direction,
                    before.is_some().into(),
                    before,
                    done,
                )
            });
            // ROCr refuses pitches that its engines cannot count, and all if they are switched off.
            if started.is_ok() {
                return started;
            }
        }
        to.rows(extent).zip(from.rows(extent)).try_for_each(|(to, from)| {
            self.epoch.status()?;
            // SAFETY: likewise.
            self.transfer(|before, done| unsafe {
                (hsa().hsa_amd_memory_async_copy)(
                    to,
                    to_agent,
                    from,
                    from_agent,
                    extent.width,
                    before.is_some().into(),
                    before,
                    done,
                )
            })
        })
    }
}

/// Both ends as a DMA engine takes them, if it does and there is more than one row.
fn rectangles(ends: [Region; 2], extent: Extent) -> Option<[Pitched; 2]> {
    let describe = |end: Region| {
        let row_pitch =
            if extent.height > 1 { end.row_pitch } else { extent.width.next_multiple_of(4) };
        let slice_pitch = if extent.depth > 1 { end.slice_pitch } else { 0 };
        let is_aligned = (end.address as usize | row_pitch | slice_pitch).is_multiple_of(4);
        is_aligned.then_some(Pitched { base: end.address, row_pitch, slice_pitch })
    };
    let [to, from] = ends.map(describe);
    let fits = [extent.width, extent.height, extent.depth]
        .into_iter()
        .all(|size| u32::try_from(size).is_ok());
    Some([to?, from?]).filter(|_| fits && extent != Extent::linear(extent.width))
}

/// Cuts a copy into rectangles that each fit [`PIECE_BYTES`] when packed.
fn pieces(
    to: Region,
    from: Region,
    extent: Extent,
) -> impl Iterator<Item = (Region, Region, Extent)> {
    let width = extent.width.min(PIECE_BYTES);
    let height = PIECE_BYTES / width.next_multiple_of(4);
    let corners = (0..extent.depth).flat_map(move |z| {
        (0..extent.height)
            .step_by(height)
            .flat_map(move |y| (0..extent.width).step_by(width).map(move |x| (x, y, z)))
    });
    corners.map(move |(x, y, z)| {
        let at =
            |region: Region| shifted(region, x + y * region.row_pitch + z * region.slice_pitch);
        (
            at(to),
            at(from),
            Extent {
                width: width.min(extent.width - x),
                height: height.min(extent.height - y),
                depth: 1,
            },
        )
    })
}

/// How a piece lies in staging at address 0.
fn packed(piece: Extent) -> Region {
    let row_pitch = piece.width.next_multiple_of(4);
    Region {
        address: 0,
        residence: Residence::Shared,
        row_pitch,
        slice_pitch: row_pitch * piece.height,
    }
}

/// One row, if the box has no gaps at any of its ends.
fn simplified(extent @ Extent { width, height, depth }: Extent, ends: &[Region]) -> Extent {
    let is_dense = |end: &Region| {
        (height == 1 || end.row_pitch == width) && (depth == 1 || end.slice_pitch == width * height)
    };
    if ends.iter().all(is_dense) { Extent::linear(width * height * depth) } else { extent }
}

fn shifted(region: Region, bytes: usize) -> Region {
    Region { address: region.address + bytes as u64, ..region }
}

unsafe fn copy_by_host(to: Region, from: Region, extent: Extent) {
    // SAFETY: the callers pass boxes that the host may touch.
    to.rows(extent)
        .zip(from.rows(extent))
        .for_each(|(to, from)| unsafe { ptr::copy(pointer(from), pointer(to), extent.width) });
}

fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}
