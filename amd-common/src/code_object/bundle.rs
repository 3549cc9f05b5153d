//! The table of contents of a clang offload bundle.

use std::io::{self, Read};

use super::error::{at_most, printable};
use super::{CodeError, MAX_BUNDLE_ENTRIES};
use crate::isa::TargetId;

pub(super) const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";

const MAX_ID_BYTES: u64 = 1024;
const TABLE: &str = "the bundle's table of contents";

/// One piece of device code in a [`FatBinary`](super::FatBinary).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What the code is for: a target id, or the whole bundle id if that holds none.
    pub label: String,
    /// The target, unless this is SPIR-V or for a processor that the ISA table lacks.
    pub target: Option<TargetId>,
    /// The size of the code, expanded.
    pub size: u64,
    pub(super) offset: u64,
}

/// Reads the table at the start of a plain bundle, leaving out the host's placeholder.
pub(super) fn read_entries(mut bundle: impl Read) -> Result<Vec<Entry>, CodeError> {
    if read_array(&mut bundle)? != *MAGIC {
        return Err(CodeError::corrupt("the offload bundle has a wrong magic number"));
    }
    let count = at_most(MAX_BUNDLE_ENTRIES, read_u64(&mut bundle)?, "entries in one bundle")?;
    let mut entries = Vec::new();
    for _ in 0..count {
        let (offset, size) = (read_u64(&mut bundle)?, read_u64(&mut bundle)?);
        let id_bytes = at_most(MAX_ID_BYTES, read_u64(&mut bundle)?, "bytes in a bundle id")?;
        let mut id = vec![0; id_bytes as usize];
        bundle.read_exact(&mut id).map_err(|error| read_error(&error, TABLE))?;
        if id.starts_with(b"host-") {
            continue;
        }
        // An id is `<kind>-<triple>-<target id>`, with a triple of three or four parts.
        let id = printable(&id);
        let label = id.find("-gfx").map_or(&*id, |dash| &id[dash + 1..]);
        if label != TargetId::PLACEHOLDER {
            entries.push(Entry { label: label.into(), target: label.parse().ok(), size, offset });
        }
    }
    Ok(entries)
}

/// Explains a failure to read `part` from an image or a decompressor.
pub(super) fn read_error(error: &io::Error, part: &'static str) -> CodeError {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => CodeError::Truncated(part),
        io::ErrorKind::OutOfMemory => CodeError::Unreadable(error.to_string().into()),
        _ => CodeError::corrupt(format_args!("{part} cannot be decoded ({error})")),
    }
}

fn read_u64(bundle: &mut impl Read) -> Result<u64, CodeError> {
    read_array(bundle).map(u64::from_le_bytes)
}

fn read_array<const N: usize>(bundle: &mut impl Read) -> Result<[u8; N], CodeError> {
    let mut bytes = [0; N];
    bundle.read_exact(&mut bytes).map_err(|error| read_error(&error, TABLE))?;
    Ok(bytes)
}
