//! Truncated and corrupt input gives a one-line error: no panic, no stray read, no huge allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::{ptr, slice};

use amd_common::code_object::{CodeError, FatBinary};
use amd_common::kernel::{DeviceServices, Geometry};
use rand::prelude::*;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use crate::{BUNDLE, GFX90A, ZLIB, ZSTD, compress, select};

/// Ends the tests at any allocation that only a false claim about a size could explain.
struct Frugal;

#[global_allocator]
static ALLOCATOR: Frugal = Frugal;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Frugal {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > 256 << 20 {
            std::process::abort();
        }
        // SAFETY: the caller makes the same promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller makes the same promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Memory that is followed by as much that is inaccessible. It stays mapped until the tests end.
struct Cliff(&'static mut [u8]);

impl Cliff {
    fn new() -> Self {
        const SIZE: usize = 1 << 20;
        // SAFETY: the mapping is new, and its accessible part becomes the slice.
        unsafe {
            let start = mm::mmap_anonymous(
                ptr::null_mut(),
                2 * SIZE,
                ProtFlags::empty(),
                MapFlags::PRIVATE,
            );
            let start = start.unwrap();
            mm::mprotect(start, SIZE, MprotectFlags::READ | MprotectFlags::WRITE).unwrap();
            Self(slice::from_raw_parts_mut(start.cast(), SIZE))
        }
    }

    /// Uses `image` fully, by pointer, with its last byte at the edge.
    fn use_image(&mut self, image: &[u8]) -> Result<(), CodeError> {
        let start = self.0.len() - image.len();
        self.0[start..].copy_from_slice(image);
        // SAFETY: the memory does not change until this returns.
        use_fully(&unsafe { FatBinary::from_pointer(self.0[start..].as_ptr().cast()) }?)
    }
}

/// Does all that a runtime would do with a binary.
fn use_fully(binary: &FatBinary) -> Result<(), CodeError> {
    let code = select(binary, "gfx90a:xnack-")?;
    if code.image_size() < 1 << 20 {
        code.load_into(&mut vec![0; code.image_size()], 1 << 40)?;
    }
    code.variable("counter")?;
    code.kernel("mixed")?;
    let geometry = Geometry { grid: [1; 3], workgroup: [1; 3], dynamic_lds_bytes: 0 };
    for kernel in code.kernels()? {
        code.descriptor(&kernel)?;
        let mut segment = vec![0; kernel.kernarg_size as usize];
        let arguments = kernel.pack_buffer(&segment).unwrap();
        kernel.write_kernarg(&mut segment, &arguments, &geometry, &DeviceServices::default());
    }
    Ok(())
}

fn images() -> [Vec<u8>; 5] {
    let [first, second, third] =
        [(1, ZLIB), (2, ZSTD), (3, ZSTD)].map(|(v, m)| compress(&BUNDLE, v, m));
    [GFX90A.clone(), BUNDLE.clone(), first, second, third]
}

#[test]
fn truncation_is_called_truncation() {
    let mut cliff = Cliff::new();
    for image in images() {
        cliff.use_image(&image).unwrap();
        // The last bytes of a bundle can be padding or a checksum.
        for size in (0..300).chain((300..image.len() - 16).step_by(97)) {
            let by_length = FatBinary::parse(image[..size].to_vec()).and_then(|b| use_fully(&b));
            for outcome in [by_length, cliff.use_image(&image[..size])] {
                assert!(matches!(outcome, Err(CodeError::Truncated(_))), "{size}: {outcome:?}");
            }
        }
    }
}

#[test]
fn a_truncated_code_object_followed_by_other_data_is_refused() {
    let mut cliff = Cliff::new();
    for filler in [0, 0x55, 0xff] {
        let mut image = GFX90A.clone();
        image[GFX90A.len() / 2..].fill(filler);
        assert!(matches!(cliff.use_image(&image), Err(CodeError::Corrupt(_))), "{filler}");
    }
}

#[test]
fn mutated_images_work_or_fail_in_one_line() {
    let (mut rng, mut cliff) = (StdRng::seed_from_u64(4), Cliff::new());
    for (original, rounds) in images().into_iter().zip([20_000, 3000, 500, 500, 500]) {
        let mut refused = 0;
        for _ in 0..rounds {
            let mut image = original.clone();
            for _ in 0..rng.random_range(1..4) {
                // Headers are at the start, and section tables at the end.
                let end = image.len() - 8;
                let zone = [0..400, 0..end, end - 1200..end].choose(&mut rng).cloned().unwrap();
                let value =
                    *[0, 1, u64::MAX, 1 << 63, 0x7fff_ffff, rng.random()].choose(&mut rng).unwrap();
                let width = 1 << rng.random_range(0..4);
                let at = rng.random_range(zone) / width * width;
                image[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
            }
            let by_pointer = cliff.use_image(&image);
            let by_length =
                FatBinary::find_all(image).and_then(|all| all.iter().try_for_each(use_fully));
            for error in [by_pointer, by_length].into_iter().filter_map(Result::err) {
                assert!(!error.to_string().contains(char::is_control), "{error:?}");
                refused += 1;
            }
        }
        assert!(refused > rounds / 10);
    }
}

#[test]
fn a_compressed_bundle_is_held_to_its_hash_and_to_the_size_limit() {
    let message = |patch: fn(&mut [u8])| {
        let mut image = compress(&BUNDLE, 3, ZSTD);
        patch(&mut image);
        Cliff::new().use_image(&image).unwrap_err().to_string()
    };
    assert_eq!(
        message(|image| image[24] ^= 1),
        "the device code is corrupt: the compressed bundle does not match its hash"
    );
    assert_eq!(
        message(|image| image[16..24].copy_from_slice(&100_000_000_000u64.to_le_bytes())),
        "the device code claims 100000000000 bytes once expanded, but the limit is 8589934592"
    );
}

#[test]
fn wild_pointers_and_other_files_are_errors() {
    for address in [0, 8, 1 << 62, usize::MAX - 1] {
        // SAFETY: there is no image to keep alive.
        let binary = unsafe { FatBinary::from_pointer(ptr::without_provenance::<c_void>(address)) };
        assert!(matches!(binary, Err(CodeError::Truncated(_))), "{address:#x}");
    }
    assert_eq!(FatBinary::parse(&b".version 8.0"[..]).unwrap_err(), CodeError::UnknownFormat);
}
