//! Compressed offload bundles, expanded as a stream and only as far as they are needed.

use std::io::{self, Read};

use bytes::{Buf, Bytes};

use super::bundle::{Entry, read_error};
use super::error::at_most;
use super::image::Image;
use super::{CodeError, MAX_EXPANDED_BYTES};

pub(super) const MAGIC: &[u8; 4] = b"CCOB";

/// Bundles that expand to no more than this are checked against their hash. That takes expanding
/// and hashing the code of every target, which would dominate the loading of a large library.
const MAX_VERIFIED_BYTES: u64 = 4 << 20;

const HEADER: &str = "the compressed bundle's header";
const PAYLOAD: &str = "the compressed bundle's payload";

#[derive(Clone, Copy, Debug)]
enum Method {
    Zlib,
    Zstd,
}

/// The header of a compressed bundle.
#[derive(Clone, Debug)]
pub(super) struct Compression {
    method: Method,
    header_size: u64,
    /// Header and payload together. Version 1 does not say.
    pub total_size: Option<u64>,
    expanded_size: u64,
    /// The first eight bytes of the expanded bundle's MD5.
    hash: [u8; 8],
}

impl Compression {
    pub fn parse(image: &Image) -> Result<Self, CodeError> {
        let mut start = image.slice(4, 4, HEADER)?;
        let (version, method) = (start.get_u16_le(), start.get_u16_le());
        let (header_size, size_width) = match version {
            1 => (20, 4),
            2 => (24, 4),
            3 => (32, 8),
            _ => {
                return Err(CodeError::unsupported(format!(
                    "bundle compression version {version}"
                )));
            }
        };
        let method = match method {
            0 => Method::Zlib,
            1 => Method::Zstd,
            _ => return Err(CodeError::unsupported(format!("bundle compression method {method}"))),
        };
        let mut fields = image.slice(8, header_size - 8, HEADER)?;
        let total_size = (version > 1).then(|| fields.get_uint_le(size_width));
        if total_size.is_some_and(|total| total <= header_size) {
            return Err(CodeError::corrupt("the compressed bundle is no larger than its header"));
        }
        let expanded_size =
            at_most(MAX_EXPANDED_BYTES, fields.get_uint_le(size_width), "bytes once expanded")?;
        let hash = fields.get_u64_le().to_le_bytes();
        Ok(Self { method, header_size, total_size, expanded_size, hash })
    }

    /// A reader of the plain bundle.
    pub fn expand<'a>(&self, image: &'a Image) -> Result<impl Read + 'a, CodeError> {
        let payload_size = self.total_size.map_or(u64::MAX, |total| total - self.header_size);
        let payload = image.reader(self.header_size).take(payload_size);
        let decoder: Box<dyn Read> = match self.method {
            Method::Zlib => Box::new(flate2::read::ZlibDecoder::new(payload)),
            Method::Zstd => Box::new(zstd::Decoder::new(payload).map_err(failed)?.single_frame()),
        };
        Ok(decoder.take(self.expanded_size))
    }

    /// Expands one entry, keeping none of the others.
    pub fn extract(&self, image: &Image, entry: &Entry) -> Result<Bytes, CodeError> {
        if entry.offset.saturating_add(entry.size) > self.expanded_size {
            return Err(CodeError::corrupt("a bundle entry lies outside its bundle"));
        }
        let plain = self.expand(image)?;
        if self.expanded_size > MAX_VERIFIED_BYTES {
            return read_range(plain, entry.offset, entry.size);
        }
        let bundle = read_range(plain, 0, self.expanded_size)?;
        if md5::compute(&bundle)[..8] != self.hash {
            return Err(CodeError::corrupt("the compressed bundle does not match its hash"));
        }
        Ok(Bytes::copy_from_slice(&bundle[entry.offset as usize..][..entry.size as usize]))
    }
}

/// Memory grows with what really arrives, never with what a header claims.
fn read_range(mut stream: impl Read, offset: u64, len: u64) -> Result<Bytes, CodeError> {
    io::copy(&mut stream.by_ref().take(offset), &mut io::sink()).map_err(failed)?;
    let mut bytes = Vec::new();
    stream.take(len).read_to_end(&mut bytes).map_err(failed)?;
    if (bytes.len() as u64) < len {
        return Err(CodeError::Truncated(PAYLOAD));
    }
    bytes.shrink_to_fit();
    Ok(bytes.into())
}

fn failed(error: io::Error) -> CodeError {
    read_error(&error, PAYLOAD)
}
