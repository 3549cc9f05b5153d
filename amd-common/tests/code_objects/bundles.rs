//! Containers, and the choice of a target.

use amd_common::code_object::{CodeError, FatBinary};

use crate::{BUNDLE, GFX90A, SOURCE, ZLIB, ZSTD, compress, select, toolchain};

/// A plain bundle of these ids and payloads.
fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut table = [b"__CLANG_OFFLOAD_BUNDLE__", &entries.len().to_le_bytes()[..]].concat();
    let mut payloads = Vec::new();
    for (id, payload) in entries {
        table.extend(
            [4096 + payloads.len(), payload.len(), id.len()].map(usize::to_le_bytes).concat(),
        );
        table.extend(id.bytes());
        payloads.extend(*payload);
    }
    table.resize(4096, 0);
    [table, payloads].concat()
}

#[test]
fn selects_by_processor_and_mode() {
    let binary = FatBinary::parse(&BUNDLE[..]).unwrap();
    for device in ["gfx1030", "gfx90a:xnack+", "gfx90a:xnack-"] {
        assert_eq!(select(&binary, device).unwrap().target().to_string(), device);
    }
    assert_eq!(select(&binary, "gfx90a").unwrap().target().processor.name, "gfx90a");
    let second_choice = ["gfx906", "gfx1030", "gfx90a"].map(|name| name.parse().unwrap());
    assert_eq!(binary.select(&second_choice).unwrap().target(), second_choice[1]);
}

#[test]
fn names_the_targets_found_and_accepted() {
    let binary = FatBinary::parse(&BUNDLE[..]).unwrap();
    assert_eq!(
        select(&binary, "gfx1100").unwrap_err().to_string(),
        "the binary has device code for gfx1030, gfx90a:xnack+ and gfx90a:xnack-, \
         but this device accepts gfx1100 and gfx11-generic"
    );
}

#[test]
fn prefers_exact_code_to_generic_and_passes_over_what_it_does_not_know() {
    let [generic, exact] = ["gfx10-3-generic", "gfx1030"].map(|t| toolchain::clang(SOURCE, t, 6));
    let binary = FatBinary::parse(bundle(&[
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", b"spir-v"),
        ("hipv4-amdgcn-amd-amdhsa--gfx9999", b"from the future"),
        ("hipv4-amdgcn-amd-amdhsa--gfx10-3-generic", &generic),
        ("hip-amdgcn-amd-amdhsa-gfx1030", &exact),
    ]))
    .unwrap();
    assert_eq!((binary.entries().len(), binary.targets().count()), (4, 2));
    assert_eq!(select(&binary, "gfx1030").unwrap().bytes(), &exact);
    assert_eq!(select(&binary, "gfx1034").unwrap().bytes(), &generic);
}

#[test]
fn the_elf_header_overrules_a_bundle_id() {
    let binary = FatBinary::parse(bundle(&[("hip-amdgcn-amd-amdhsa--gfx906", &GFX90A)])).unwrap();
    assert!(matches!(select(&binary, "gfx906"), Err(CodeError::NoUsableTarget { .. })));
}

#[test]
fn every_compression_gives_the_same_code_with_or_without_a_length() {
    let expected = select(&FatBinary::parse(&BUNDLE[..]).unwrap(), "gfx90a:xnack-").unwrap();
    for (version, method) in (1..=3).flat_map(|version| [(version, ZLIB), (version, ZSTD)]) {
        let packed = compress(&BUNDLE, version, method);
        // SAFETY: `packed` outlives what is read from it.
        let unsized_binary = unsafe { FatBinary::from_pointer(packed.as_ptr().cast()) };
        for binary in [FatBinary::parse(packed.clone()).unwrap(), unsized_binary.unwrap()] {
            assert!(binary.is_compressed());
            assert_eq!(select(&binary, "gfx90a:xnack-").unwrap().bytes(), expected.bytes());
        }
    }
}

#[test]
fn a_large_bundle_is_expanded_only_as_far_as_the_chosen_code() {
    let filler: Vec<u8> = (0..2u32 << 20).flat_map(u32::to_le_bytes).collect();
    let plain =
        bundle(&[("hip--gfx906", &filler), ("hip--gfx90a", &GFX90A), ("hip--gfx908", &filler)]);
    let mut packed = compress(&plain, 3, ZSTD);
    packed.truncate(packed.len() * 3 / 4);
    let binary = FatBinary::parse(packed).unwrap();
    assert_eq!(select(&binary, "gfx90a").unwrap().bytes(), &*GFX90A);
    assert!(matches!(select(&binary, "gfx908"), Err(CodeError::Truncated(_))));
}

#[test]
fn a_bare_code_object_finds_its_own_end_and_can_outlive_its_memory() {
    let mut memory = [&GFX90A[..], &[0xaa; 100]].concat();
    // SAFETY: `memory` changes only after the code is detached.
    let binary = unsafe { FatBinary::from_pointer(memory.as_ptr().cast()) }.unwrap();
    let code = select(&binary, "gfx90a").unwrap().detach().unwrap();
    memory.fill(0);
    assert_eq!(code.bytes(), &*GFX90A);
}

#[test]
fn finds_each_bundle_of_a_library() {
    let directory = tempfile::tempdir().unwrap();
    let second = directory.path().join("second.hip");
    let source = "#include <hip/hip_runtime.h>\nextern \"C\" __global__ void second() {}";
    std::fs::write(&second, source).unwrap();
    let options = ["-shared", "-fPIC", "--offload-arch=gfx90a", second.to_str().unwrap()];
    let binaries = FatBinary::find_all(toolchain::hipcc(SOURCE, &options)).unwrap();
    let has = |binary, name| select(binary, "gfx90a").unwrap().kernel(name).unwrap().is_some();
    let found: Vec<_> = binaries.iter().map(|b| (has(b, "second"), has(b, "mixed"))).collect();
    assert_eq!(found, [(true, false), (false, true)]);

    let this_test = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    assert_eq!(FatBinary::find_all(this_test).unwrap_err(), CodeError::NoDeviceCode);
}

#[test]
fn finds_bundles_of_every_kind_in_a_row() {
    let mut section = Vec::new();
    for part in [compress(&BUNDLE, 1, ZLIB), BUNDLE.clone(), compress(&BUNDLE, 3, ZSTD)] {
        section.extend(part);
        section.resize(section.len().next_multiple_of(4096), 0);
    }
    let binaries = FatBinary::find_all(section).unwrap();
    let compressed: Vec<_> = binaries.iter().map(FatBinary::is_compressed).collect();
    assert_eq!(compressed, [true, false, true]);
    assert!(binaries.iter().all(|binary| select(binary, "gfx1030").is_ok()));
}
