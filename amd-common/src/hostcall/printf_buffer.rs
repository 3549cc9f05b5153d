//! The other kind of device `printf`, which leaves records in a buffer for the host to print when the kernel has ended.

use rustc_hash::FxHashMap;

use super::format::format;
use super::{Console, Stream};

/// The offset of the next record, then the room for records.
const HEADER_BYTES: usize = 8;
const TO_STANDARD_ERROR: u32 = 1;
const HAS_KNOWN_FORMAT: u32 = 2;

/// The format strings that a code object's records name by their hashes.
#[derive(Debug, Default)]
pub struct PrintfFormats(FxHashMap<u64, Vec<u8>>);

impl PrintfFormats {
    /// From the metadata's entries, which are `0:0:HASH,FORMAT`.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let parse = |entry: &[u8]| {
            let (head, text) = entry.split_at(entry.iter().position(|&byte| byte == b',')?);
            let hash =
                u64::from_str_radix(str::from_utf8(head).ok()?.rsplit(':').next()?, 16).ok()?;
            // That is how a format comes when it is in the record.
            let mut padded = text[1..].to_vec();
            padded.resize(text.len().next_multiple_of(8), 0);
            Some((hash, padded))
        };
        Self(entries.into_iter().filter_map(parse).collect())
    }

    /// Makes `buffer` an empty one.
    pub fn prepare(buffer: &mut [u8]) {
        let room = (buffer.len() - HEADER_BYTES) as u32;
        buffer[..HEADER_BYTES].copy_from_slice(bytemuck::bytes_of(&[0, room]));
    }

    /// Prints the records in `buffer`. Returns `None` at one that makes no sense, and otherwise how much room was left.
    pub fn print(&self, buffer: &[u8], console: &mut impl Console) -> Option<usize> {
        let (header, all) = buffer.split_at(HEADER_BYTES);
        let mut records = all.get(..u32::from_le_bytes(*header.first_chunk()?) as usize)?;
        let (room, mut message, mut text) = (all.len() - records.len(), Vec::new(), Vec::new());
        while let Some(&control) = records.first_chunk() {
            let control = u32::from_le_bytes(control);
            let (record, rest) = records.split_at_checked(control as usize >> 2)?;
            let mut body = record.get(size_of::<u32>()..)?;
            message.clear();
            if control & HAS_KNOWN_FORMAT != 0 {
                let (hash, arguments) = body.split_first_chunk()?;
                message.extend_from_slice(self.0.get(&u64::from_le_bytes(*hash))?);
                body = arguments;
            }
            message.extend_from_slice(body);
            text.clear();
            format(&message, &mut text);
            console.write(
                if control & TO_STANDARD_ERROR != 0 { Stream::Error } else { Stream::Out },
                &text,
            );
            records = rest;
        }
        Some(room)
    }
}
