//! The backend on its CPU platform, through the device traits.

mod kernels;
mod queues;
#[path = "../../../amd-common/tests/support/toolchain.rs"]
#[allow(dead_code, reason = "these tests need only one of the compilers")]
mod toolchain;

use std::sync::atomic::AtomicU32;
use std::{ptr, slice};

use amd_common::device::{Command, Device, DeviceError, MemoryKind, OnlineDevice, Queue};
use amd_common::isa::TargetId;
use backend_pal::{CpuConfig, PalBackend, PalDevice};

fn backend(threads: usize) -> PalBackend {
    let config = CpuConfig { threads, ..CpuConfig::default() };
    PalBackend::cpu(config).unwrap()
}

fn device() -> PalDevice {
    backend(0).device("gfx90a".parse().unwrap()).unwrap()
}

/// Zeroed words that host and device share. They stay allocated until the tests end.
fn words(device: &PalDevice, count: usize) -> &'static [AtomicU32] {
    let address = device.allocate(MemoryKind::Host, 4 * count).unwrap();
    let start: *mut AtomicU32 = ptr::with_exposed_provenance_mut(address as usize);
    // SAFETY: the allocation has that many words, and is never freed.
    unsafe {
        start.write_bytes(0, count);
        slice::from_raw_parts(start, count)
    }
}

fn address(words: &[AtomicU32]) -> u64 {
    words.as_ptr().expose_provenance() as u64
}

fn submit(queue: &dyn Queue, command: Command) -> Result<(), DeviceError> {
    // SAFETY: the tests' commands name only memory that outlives them, or that the engine guards.
    unsafe { queue.submit(command) }
}

#[test]
fn describes_itself_truthfully() {
    let device = backend(3).device("gfx1030".parse().unwrap()).unwrap();
    let info = device.info();
    assert!(info.name.starts_with("anyhip CPU"));
    assert_eq!(
        (info.target.processor.name, info.wave_size, info.compute_units),
        ("gfx1030", 32, 3)
    );

    let usage = device.memory_usage();
    assert!(0 < usage.free && usage.free <= usage.total && usage.total == info.total_memory);
    let requested = usage.total as usize + 1;
    let refusal = device.allocate(MemoryKind::Device, requested);
    assert_eq!(refusal, Err(DeviceError::OutOfMemory { requested }));
}

#[test]
fn chooses_a_target_that_the_program_carries() {
    let choose = |binaries: &[&str]| {
        let parse = |list: &&str| list.split(' ').map(|t| t.parse::<TargetId>().unwrap()).collect();
        backend(1).choose_target(&binaries.iter().map(parse).collect::<Vec<_>>()).to_string()
    };
    assert_eq!(choose(&[]), "gfx1030");
    assert_eq!(choose(&["gfx803 gfx90a:xnack+"]), "gfx90a");
    assert_eq!(choose(&["gfx90a gfx1030"]), "gfx1030");
    assert_eq!(choose(&["gfx90a gfx1030", "gfx90a"]), "gfx90a");
    assert_eq!(choose(&["gfx10-3-generic"]), "gfx1030");
}
