//! The code of one module for all its targets, and the choice among them.

use std::cmp::Reverse;
use std::ffi::c_void;
use std::io::Read;

use bytes::Bytes;
use object::elf::ELFMAG;

use super::compressed::{self, Compression};
use super::error::at_most;
use super::image::Image;
use super::{CodeError, CodeObject, Entry, MAX_CODE_OBJECT_BYTES, bundle, elf, is_hsail};
use crate::isa::TargetId;

/// Enough of an unknown file to get past the licence at the top of HSAIL text.
const HSAIL_PROBE_BYTES: u64 = 16 << 10;

/// A plain bundle, a compressed bundle or a bare code object, of which only the list of targets has
/// been read.
#[derive(Clone, Debug)]
pub struct FatBinary {
    image: Image,
    compression: Option<Compression>,
    entries: Vec<Entry>,
}

impl FatBinary {
    /// Reads the bundle or code object at the start of `bytes`.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, CodeError> {
        Self::new(Image::Sized(bytes.into()))
    }

    /// Reads a bundle or code object in place, given only its address. Whatever its headers claim,
    /// nothing is read from memory that is not mapped, so even a wild pointer is just an error.
    ///
    /// # Safety
    /// The image is neither changed nor unmapped while the result, or a code object taken from it
    /// and not [detached](CodeObject::detach), is in use.
    pub unsafe fn from_pointer(image: *const c_void) -> Result<Self, CodeError> {
        Self::new(Image::Unsized(image.expose_provenance()))
    }

    /// Finds all the device code in a file: one bundle per translation unit in an executable or
    /// library, or whatever [`parse`](Self::parse) takes.
    pub fn find_all(file: impl Into<Bytes>) -> Result<Vec<Self>, CodeError> {
        let mut rest = file.into();
        if elf::is_host_binary(&rest) {
            rest = elf::host_section(&rest, b".hip_fatbin")?.ok_or(CodeError::NoDeviceCode)?;
        }
        let mut found = Vec::new();
        loop {
            let binary = Self::parse(rest.clone())?;
            let end = binary.known_size();
            found.push(binary);
            let Some(after) = usize::try_from(end).ok().and_then(|end| rest.get(end..)) else {
                return Err(CodeError::Truncated("a bundle"));
            };
            match (0..after.len()).find(|&at| starts_bundle(&after[at..])) {
                Some(padding) => rest = rest.slice_ref(&after[padding..]),
                None => return Ok(found),
            }
        }
    }

    fn new(image: Image) -> Result<Self, CodeError> {
        let magic = image.slice(0, 4, "its magic number")?;
        let mut compression = None;
        let entries = if *magic == ELFMAG {
            vec![elf::describe(&image)?]
        } else if *magic == *compressed::MAGIC {
            bundle::read_entries(compression.insert(Compression::parse(&image)?).expand(&image)?)?
        } else if bundle::MAGIC.starts_with(&magic) {
            bundle::read_entries(image.reader(0))?
        } else {
            let mut start = Vec::new();
            let _ = image.reader(0).take(HSAIL_PROBE_BYTES).read_to_end(&mut start);
            return Err(if is_hsail(&start) { CodeError::Hsail } else { CodeError::UnknownFormat });
        };
        Ok(Self { image, compression, entries })
    }

    /// How many bytes, at least one, certainly belong to this binary.
    fn known_size(&self) -> u64 {
        let ends = self.entries.iter().map(|entry| entry.offset.saturating_add(entry.size));
        match &self.compression {
            Some(compression) => compression.total_size.unwrap_or(1),
            None => ends.fold(1, u64::max),
        }
    }

    /// A copy that no longer depends on the memory that this one was read from.
    pub fn detach(&self) -> Result<Self, CodeError> {
        Self::parse(self.image.slice(0, self.known_size(), "the binary")?.to_vec())
    }

    /// Whether this is a compressed bundle.
    pub fn is_compressed(&self) -> bool {
        self.compression.is_some()
    }

    /// The device code, in the order in which it is stored.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The known targets that there is code for.
    pub fn targets(&self) -> impl Iterator<Item = TargetId> {
        self.entries.iter().filter_map(|entry| entry.target)
    }

    /// The entry that best fits the first of the `accepted` targets that any entry fits, with that target.
    pub fn best_entry(&self, accepted: &[TargetId]) -> Result<(&Entry, TargetId), CodeError> {
        let best_for = |device: &TargetId| {
            let fitting = self.entries.iter().filter_map(|e| Some((e, e.target?.fit(device)?)));
            Some((fitting.min_by_key(|&(_, fit)| Reverse(fit))?.0, *device))
        };
        let found = || self.entries.iter().map(|entry| entry.label.clone()).collect();
        accepted.iter().find_map(best_for).ok_or_else(|| no_usable_target(found(), accepted))
    }

    /// Extracts the code of the [`best_entry`](Self::best_entry).
    pub fn select(&self, accepted: &[TargetId]) -> Result<CodeObject, CodeError> {
        let (entry, device) = self.best_entry(accepted)?;
        let code = self.extract(entry)?;
        // Old bundle ids leave out modes that the ELF header states.
        match code.target() {
            target if target.runs_on(&device) => Ok(code),
            target => Err(no_usable_target([target.to_string()].into(), accepted)),
        }
    }

    /// Extracts one of [`entries`](Self::entries). Uncompressed code is not copied.
    pub fn extract(&self, entry: &Entry) -> Result<CodeObject, CodeError> {
        CodeObject::parse(self.contents(entry)?)
    }

    /// The bytes of one of [`entries`](Self::entries), which may be bitcode as well as a code object.
    pub fn contents(&self, entry: &Entry) -> Result<Bytes, CodeError> {
        at_most(MAX_CODE_OBJECT_BYTES, entry.size, "bytes in one code object")?;
        match &self.compression {
            Some(compression) => compression.extract(&self.image, entry),
            None => self.image.slice(entry.offset, entry.size, "the code object"),
        }
    }
}

fn starts_bundle(bytes: &[u8]) -> bool {
    // The version and method make a chance match inside compressed data all but impossible.
    bytes.starts_with(bundle::MAGIC)
        || matches!(bytes.strip_prefix(compressed::MAGIC), Some([_, 0, _, 0, ..]))
}

fn no_usable_target(found: Box<[String]>, devices: &[TargetId]) -> CodeError {
    let mut accepted: Vec<_> = devices.iter().map(TargetId::to_string).collect();
    for family in devices.iter().filter_map(|device| device.processor.generic_family()) {
        if !accepted.iter().any(|name| name == family.name) {
            accepted.push(family.name.into());
        }
    }
    CodeError::NoUsableTarget { found, accepted: accepted.into() }
}
