//! Writes offload bundles as clang's bundler does.

use std::io;

use bytes::BufMut;

use super::{bundle, compressed};
use crate::isa::TargetId;

const HOST_ID: &str = "host-x86_64-unknown-linux-gnu-";
const ALIGNMENT: usize = 4096;
const ZSTD_METHOD: u16 = 1;

/// Much of one target's code repeats another's, which only a window over both can see.
const ZSTD_WINDOW_LOG: u32 = 27;
const ZSTD_LEVEL: i32 = 9;

/// A plain bundle of each target's code object, or with `bitcode`, of each target's bitcode.
pub fn write_bundle(contents: &[(TargetId, &[u8])], bitcode: bool) -> Vec<u8> {
    let kind = if bitcode { "hip" } else { "hipv4" };
    let device = contents
        .iter()
        .map(|&(target, code)| (format!("{kind}-amdgcn-amd-amdhsa--{target}"), code));
    let entries: Vec<_> = [(HOST_ID.to_owned(), &[][..])].into_iter().chain(device).collect();

    let mut bundle = bundle::MAGIC.to_vec();
    bundle.put_u64_le(entries.len() as u64);
    let mut end =
        bundle.len() + entries.iter().map(|(id, _)| 3 * size_of::<u64>() + id.len()).sum::<usize>();
    for (id, code) in &entries {
        let offset = end.next_multiple_of(ALIGNMENT);
        [offset, code.len(), id.len()]
            .into_iter()
            .for_each(|field| bundle.put_u64_le(field as u64));
        bundle.put_slice(id.as_bytes());
        end = offset + code.len();
    }
    for (_, code) in entries {
        bundle.resize(bundle.len().next_multiple_of(ALIGNMENT), 0);
        bundle.put_slice(code);
    }
    bundle
}

/// Compresses a plain bundle in version 2 of the format, which the most runtimes read, or in
/// version 3 if it is too large for that.
pub fn compress_bundle(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
    compressor.long_distance_matching(true)?;
    compressor.window_log(ZSTD_WINDOW_LOG)?;
    let payload = compressor.compress(plain)?;

    let is_small = u32::try_from(plain.len().max(payload.len() + 24)).is_ok();
    let (version, header_size, size_width) = if is_small { (2, 24, 4) } else { (3, 32, 8) };
    let mut bundle = compressed::MAGIC.to_vec();
    bundle.put_u16_le(version);
    bundle.put_u16_le(ZSTD_METHOD);
    bundle.put_uint_le((header_size + payload.len()) as u64, size_width);
    bundle.put_uint_le(plain.len() as u64, size_width);
    bundle.put_slice(&md5::compute(plain)[..8]);
    bundle.put_slice(&payload);
    Ok(bundle)
}
