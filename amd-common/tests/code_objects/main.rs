//! Bundles and code objects that real compilers wrote, whole and damaged.

mod bundles;
mod damage;
mod kernels;
#[path = "../support/toolchain.rs"]
mod toolchain;

use std::io::Write;
use std::sync::LazyLock;

use amd_common::code_object::{CodeError, CodeObject, FatBinary};

const SOURCE: &str = include_str!("../fixtures/module.hip");

static GFX90A: LazyLock<Vec<u8>> = LazyLock::new(|| toolchain::clang(SOURCE, "gfx90a", 5));

static BUNDLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let targets =
        ["gfx90a:xnack+", "gfx90a:xnack-", "gfx1030"].map(|t| format!("--offload-arch={t}"));
    toolchain::hipcc(SOURCE, &["--genco", &targets[0], &targets[1], &targets[2]])
});

const ZLIB: u16 = 0;
const ZSTD: u16 = 1;

/// Wraps a plain bundle as clang's bundler does.
fn compress(bundle: &[u8], version: u16, method: u16) -> Vec<u8> {
    let payload = if method == ZSTD {
        zstd::encode_all(bundle, 1).unwrap()
    } else {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bundle).unwrap();
        encoder.finish().unwrap()
    };
    let (packed, plain) = (payload.len(), bundle.len());
    let sizes = match version {
        1 => (plain as u32).to_le_bytes().into(),
        2 => [24 + packed, plain].map(|size| (size as u32).to_le_bytes()).concat(),
        _ => [32 + packed, plain].map(usize::to_le_bytes).concat(),
    };
    let start = [version, method].map(u16::to_le_bytes).concat();
    [b"CCOB", &*start, &sizes, &md5::compute(bundle)[..8], &payload].concat()
}

fn select(binary: &FatBinary, device: &str) -> Result<CodeObject, CodeError> {
    binary.select(&[device.parse().unwrap()])
}
