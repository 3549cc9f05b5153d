//! Copies and fills.

use std::ops::Range;
use std::{ptr, thread};

use amd_common::device::{DeviceError, Extent, MemoryKind, Pattern, Region, Residence};

use super::cuda::{Copy2D, Rows};
use super::stream::Stream;
use super::{Card, Scratch};
use crate::platform::host_transfer;

/// The driver copies pageable memory through one thread. From this size on, it pays to start more.
const LEAST_STAGED_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 2 << 20;
/// These fill the bus.
const MAX_STAGING_THREADS: usize = 8;

/// # Safety
/// As for [`Platform::copy`](crate::platform::Platform::copy).
pub(super) unsafe fn copy(
    stream: &mut Stream,
    to: Region,
    from: Region,
    extent: Extent,
) -> Result<(), DeviceError> {
    let has = |residence| [to.residence, from.residence].contains(&residence);
    let is_linear = extent.height * extent.depth == 1;
    if has(Residence::Pageable) && !has(Residence::Device) {
        stream.finish()?;
        // SAFETY: the host reaches both, and the caller vouches for them.
        unsafe { host_transfer::copy(to, from, extent, stream.card.host_threads) };
        return Ok(());
    }
    if has(Residence::Pageable) && is_linear && extent.width >= LEAST_STAGED_BYTES {
        stream.finish()?;
        // SAFETY: the caller vouches for both.
        return unsafe { copy_in_stages(stream.card, to, from, extent.width) };
    }
    for slice in 0..extent.depth {
        let [to, from] = [to, from].map(|region| rows(region, slice));
        let copy = Copy2D { from, to, width: extent.width, height: extent.height };
        // SAFETY: the caller vouches for both. The driver is done with a pageable source when it returns.
        stream.submit("copy memory", |cuda, stream| unsafe {
            match extent.height {
                1 => (cuda.cuMemcpyAsync)(copy.to.device, copy.from.device, copy.width, stream),
                _ => (cuda.cuMemcpy2DAsync_v2)(&copy, stream),
            }
        })?;
    }
    // A later copy may read the result as soon as it is submitted.
    if to.residence == Residence::Pageable { stream.finish() } else { Ok(()) }
}

fn rows(region: Region, slice: usize) -> Rows {
    const HOST: u32 = 1;
    const UNIFIED: u32 = 4;
    let address = region.address + (slice * region.slice_pitch) as u64;
    let memory_type = if region.residence == Residence::Pageable { HOST } else { UNIFIED };
    Rows { memory_type, host: address, device: address, pitch: region.row_pitch, ..Rows::default() }
}

/// Shares a copy between pageable and device memory among threads.
unsafe fn copy_in_stages(
    card: &'static Card,
    to: Region,
    from: Region,
    bytes: usize,
) -> Result<(), DeviceError> {
    let threads = (bytes / (2 * CHUNK_BYTES)).clamp(1, card.host_threads.min(MAX_STAGING_THREADS));
    let edge = |part: usize| (bytes / threads * part).next_multiple_of(4096);
    let range = |part: usize| edge(part)..if part + 1 == threads { bytes } else { edge(part + 1) };
    // SAFETY: the ranges are parts of what the caller vouches for.
    let work = |part| unsafe { relay(card, to, from, range(part)) };
    thread::scope(|scope| {
        let start = |part| (part, thread::Builder::new().spawn_scoped(scope, move || work(part)));
        let helpers: Vec<_> = (1..threads).map(start).collect();
        helpers.into_iter().fold(work(0), |outcome, (part, helper)| {
            outcome.and(match helper {
                Ok(helper) => {
                    helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }
                Err(_) => work(part),
            })
        })
    })
}

/// Copies through two pinned buffers, so that the thread works on one while the GPU works on the other.
unsafe fn relay(
    card: &'static Card,
    to: Region,
    from: Region,
    range: Range<usize>,
) -> Result<(), DeviceError> {
    let stage = || {
        Ok::<_, DeviceError>((
            Stream::new(card)?,
            Scratch::new(card, MemoryKind::Host, CHUNK_BYTES)?,
        ))
    };
    let mut stages = [stage()?, stage()?];
    let on_host = |to: u64, from: u64, bytes| {
        let [to, from] =
            [to, from].map(|address| ptr::with_exposed_provenance_mut::<u8>(address as usize));
        // SAFETY: one is a stage that the GPU is done with, and the caller vouches for the other.
        unsafe { ptr::copy_nonoverlapping(from, to, bytes) }
    };
    let on_gpu = |stream: &mut Stream, to, from, bytes| {
        // SAFETY: as above.
        stream.submit("copy memory", |cuda, stream| unsafe {
            (cuda.cuMemcpyAsync)(to, from, bytes, stream)
        })
    };
    let chunks = range
        .clone()
        .step_by(CHUNK_BYTES)
        .map(|start| (start as u64, CHUNK_BYTES.min(range.end - start)));
    let mut downloading = None;
    for chunk in chunks.map(Some).chain([None]) {
        stages.swap(0, 1);
        let [(stream, buffer), (last_stream, last_buffer)] = &mut stages;
        if let Some((start, bytes)) = chunk {
            if from.residence == Residence::Pageable {
                stream.finish()?;
                on_host(buffer.address, from.address + start, bytes);
                on_gpu(stream, to.address + start, buffer.address, bytes)?;
                continue;
            }
            on_gpu(stream, buffer.address, from.address + start, bytes)?;
        }
        if let Some((start, bytes)) = std::mem::replace(&mut downloading, chunk) {
            last_stream.finish()?;
            on_host(to.address + start, last_buffer.address, bytes);
        }
    }
    stages.iter_mut().try_for_each(|(stream, _)| stream.finish())
}

/// # Safety
/// As for [`Platform::fill`](crate::platform::Platform::fill).
pub(super) unsafe fn fill(
    stream: &mut Stream,
    to: Region,
    pattern: Pattern,
    extent: Extent,
) -> Result<(), DeviceError> {
    if to.residence == Residence::Pageable {
        stream.finish()?;
        // SAFETY: the host reaches it, and the caller vouches for it.
        unsafe { host_transfer::fill(to, pattern, extent, stream.card.host_threads) };
        return Ok(());
    }
    let mut set = |start: u64, pitch: usize, pattern: Pattern, count: usize, rows: usize| {
        // SAFETY: these are rows of what the caller vouches for.
        stream.submit("fill memory", |cuda, stream| unsafe {
            match pattern {
                Pattern::U8(value) => {
                    (cuda.cuMemsetD2D8Async)(start, pitch, value, count, rows, stream)
                }
                Pattern::U16(value) => {
                    (cuda.cuMemsetD2D16Async)(start, pitch, value, count, rows, stream)
                }
                Pattern::U32(value) => {
                    (cuda.cuMemsetD2D32Async)(start, pitch, value, count, rows, stream)
                }
            }
        })
    };
    let (size, count) = (pattern.size(), extent.width / pattern.size());
    if to.rows(extent).all(|row| row.is_multiple_of(size as u64)) {
        let pitch = if extent.height == 1 { extent.width } else { to.row_pitch };
        let mut slices = to.rows(Extent { height: 1, ..extent });
        return slices.try_for_each(|slice| set(slice, pitch, pattern, count, extent.height));
    }
    // The driver wants a pattern aligned, so each of its bytes becomes a column.
    let mut bytes = [0; 4];
    pattern.fill(&mut bytes);
    to.rows(extent).try_for_each(|row| {
        (row..)
            .zip(&bytes[..size])
            .try_for_each(|(start, &byte)| set(start, size, Pattern::U8(byte), 1, count))
    })
}
