//! The bytes of a fat binary, whose length may be unknown.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{ptr, slice};

use bytes::Bytes;
use rustix::pipe::{PipeFlags, pipe_with};

use super::CodeError;

/// Protection is the same throughout each aligned block of this size.
const PAGE: usize = 4096;

/// Maps a file, so that only the parts in use are ever read.
///
/// # Safety
/// Nobody changes the file while the result, or anything parsed from it, is alive.
pub unsafe fn map_file(path: &Path) -> io::Result<Bytes> {
    let file = File::open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    // SAFETY: the caller rules out changes to the file.
    Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&file) }?))
}

#[derive(Clone, Debug)]
pub(super) enum Image {
    Sized(Bytes),
    /// An address that HIP was given with no length. Whoever makes one promises that the memory
    /// there stays as it is. It is taken to end where readable memory does.
    Unsized(usize),
}

impl Image {
    /// The `len` bytes at `offset`, which hold `part`.
    pub fn slice(&self, offset: u64, len: u64, part: &'static str) -> Result<Bytes, CodeError> {
        let truncated = CodeError::Truncated(part);
        let Some(end) = offset.checked_add(len).and_then(|end| isize::try_from(end).ok()) else {
            return Err(truncated);
        };
        let (offset, end) = (offset as usize, end as usize);
        match self {
            Self::Sized(bytes) if end <= bytes.len() => Ok(bytes.slice(offset..end)),
            &Self::Unsized(base) if base.checked_add(end).is_some() => {
                let start = base + offset;
                match is_readable(start, base + end) {
                    // SAFETY: the range is mapped, and the maker of the image keeps it as it is.
                    Ok(true) => Ok(Bytes::from_static(unsafe {
                        slice::from_raw_parts(ptr::with_exposed_provenance(start), end - offset)
                    })),
                    Ok(false) => Err(truncated),
                    Err(error) => Err(CodeError::Unreadable(error.to_string().into())),
                }
            }
            _ => Err(truncated),
        }
    }

    /// Reads on from `offset` to the end of the image.
    pub fn reader(&self, offset: u64) -> ImageReader<'_> {
        ImageReader { image: self, offset, ahead: Bytes::new() }
    }
}

pub(super) struct ImageReader<'a> {
    image: &'a Image,
    /// Where the bytes after `ahead` start.
    offset: u64,
    ahead: Bytes,
}

impl Read for ImageReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() {
            let offset = self.offset as usize;
            let len = match self.image {
                Image::Sized(bytes) => bytes.len().saturating_sub(offset),
                Image::Unsized(base) => PAGE - base.wrapping_add(offset) % PAGE,
            } as u64;
            self.ahead = match self.image.slice(self.offset, len, "a page") {
                Err(CodeError::Unreadable(cause)) => return Err(io::Error::other(&*cause)),
                page => page.unwrap_or_default(),
            };
            self.offset += self.ahead.len() as u64;
        }
        let next = self.ahead.split_to(buffer.len().min(self.ahead.len()));
        // SAFETY: both have that many bytes. Past the real end of an image, its page may hold `buffer` itself.
        unsafe { ptr::copy(next.as_ptr(), buffer.as_mut_ptr(), next.len()) };
        Ok(next.len())
    }
}

/// Whether every page of `start..end` can be read. The kernel is asked to copy one byte of each
/// into a pipe, since it answers with an error where we would get a signal.
fn is_readable(start: usize, end: usize) -> io::Result<bool> {
    const BATCH: usize = libc::UIO_MAXIOV as usize;
    if start == 0 {
        return Ok(false);
    }
    let (drain, sink) = pipe_with(PipeFlags::CLOEXEC)?;
    let mut probes = (start - start % PAGE..end).step_by(PAGE).map(|page| libc::iovec {
        iov_base: ptr::with_exposed_provenance_mut(page.max(start)),
        iov_len: 1,
    });
    loop {
        let batch: Vec<_> = probes.by_ref().take(BATCH).collect();
        if batch.is_empty() {
            return Ok(true);
        }
        // SAFETY: `writev` only reads, and checks each address.
        let written = unsafe { libc::writev(sink.as_raw_fd(), batch.as_ptr(), batch.len() as i32) };
        if written != batch.len() as isize {
            return Ok(false);
        }
        rustix::io::read(&drain, &mut [0; BATCH])?;
    }
}
