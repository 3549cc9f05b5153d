//! Metadata, descriptors, arguments, variables and relocations.

use std::ptr;

use amd_common::code_object::{CodeObject, FatBinary};
use amd_common::descriptor::{DenormalMode, RoundMode, UserSgpr};
use amd_common::isa::{Feature, Processor, TargetId};
use amd_common::kernel::{ArgumentKind, ArgumentsError, DeviceServices, Geometry, KernelMetadata};

use crate::{GFX90A, SOURCE, select, toolchain};

fn mixed(code: &CodeObject) -> KernelMetadata {
    code.kernel("mixed").unwrap().unwrap()
}

#[test]
fn the_isa_table_agrees_with_clang() {
    // LLVM has dropped these two.
    for processor in Processor::all().iter().filter(|p| !matches!(p.name, "gfx940" | "gfx941")) {
        let elf = toolchain::clang(SOURCE, processor.name, 6);
        let modes = (elf[49] & 3 != 0, elf[49] >> 2 & 3 != 0);
        assert_eq!(modes, (processor.supports_xnack, processor.supports_sramecc), "{processor}");
        assert_eq!(elf[51] != 0, processor.is_generic, "{processor}");

        let code = CodeObject::parse(elf).unwrap();
        assert_eq!(code.target(), TargetId::new(processor));
        let kernel = code.kernel("indirect").unwrap().unwrap();
        let (_, descriptor) = code.descriptor(&kernel).unwrap();
        assert_eq!([kernel.wave_size, descriptor.wave_size()], [processor.wave_size; 2]);
        let scratch_input = descriptor.enables(UserSgpr::PrivateSegmentBuffer);
        assert_eq!(scratch_input, !processor.architected_scratch, "{processor}");
        assert!(descriptor.vgpr_count(processor) >= kernel.vgpr_count, "{processor}");
        assert!(kernel.uses_dynamic_stack && descriptor.uses_dynamic_stack(), "{processor}");
    }
}

#[test]
fn reads_metadata_and_descriptors() {
    let code = CodeObject::parse(&GFX90A[..]).unwrap();
    let names: Vec<_> = code.kernels().unwrap().into_iter().map(|kernel| kernel.name).collect();
    assert_eq!(names, ["empty", "indirect", "mixed"]);
    assert_eq!(code.kernel("mix"), Ok(None));

    let kernel = mixed(&code);
    let places: Vec<_> = kernel.arguments.iter().map(|a| (a.offset, a.size)).collect();
    assert_eq!(places, [(0, 1), (8, 8), (16, 2), (32, 32)]);
    assert_eq!(kernel.arguments[1].kind, ArgumentKind::GlobalBuffer);
    assert_eq!((kernel.lds_bytes, kernel.max_workgroup_size, kernel.kernarg_align), (400, 128, 16));

    let (_, descriptor) = code.descriptor(&kernel).unwrap();
    assert_eq!(descriptor.group_segment_fixed_size(), 400);
    assert_eq!(descriptor.kernarg_size(), kernel.kernarg_size);
    assert_eq!(descriptor.enables_workgroup_ids(), [true, false, true]);
    assert_eq!(descriptor.workitem_id_count(), 2);
    assert_eq!(descriptor.round_mode_f32(), RoundMode::NearestEven);
    assert_eq!(descriptor.denormal_mode_f16_f64(), DenormalMode::Keep);
    assert!(descriptor.ieee_mode() && descriptor.dx10_clamp());
    let (last, first_register) = descriptor.user_sgprs().last().unwrap();
    assert_eq!(first_register + last.width(), descriptor.user_sgpr_count());
}

/// The argument segment of `mixed` from its hidden arguments on.
fn hidden_block(code: &CodeObject) -> Vec<u8> {
    let kernel = mixed(code);
    let arguments = kernel.pack_values(&[&[1], &[2; 8], &[3; 2], &[4; 32]]).unwrap();
    let geometry = Geometry { grid: [70, 8, 3], workgroup: [16, 4, 1], dynamic_lds_bytes: 0 };
    let services = DeviceServices { hostcall_buffer: 0xbb, heap: 0xcc, ..Default::default() };
    let mut segment = vec![0xff; kernel.kernarg_size as usize];
    kernel.write_kernarg(&mut segment, &arguments, &geometry, &services);
    let explicit = [&[1][..], &[0; 7], &[2; 8], &[3; 2], &[0; 14], &[4; 32]].concat();
    assert_eq!(segment[..64], explicit);
    segment.split_off(64)
}

#[test]
fn packs_the_hidden_arguments_of_each_version() {
    for version in 4..=6 {
        let code = CodeObject::parse(toolchain::clang(SOURCE, "gfx1030", version)).unwrap();
        assert_eq!(code.version(), version);
        let mut expected = vec![0; if version == 4 { 56 } else { 256 }];
        let bytes: &[(usize, u8)] = match version {
            4 => &[(24, 0xbb)],
            _ => &[(0, 4), (4, 2), (8, 3), (12, 16), (14, 4), (16, 1), (18, 6), (64, 3)],
        };
        bytes.iter().for_each(|&(offset, value)| expected[offset] = value);
        if version > 4 {
            (expected[80], expected[96]) = (0xbb, 0xcc);
        }
        assert_eq!(hidden_block(&code), expected, "version {version}");
    }
}

#[test]
fn reads_version_3() {
    let version = toolchain::hipcc(
        "__clang_major__",
        &["-E", "-P", "--cuda-host-only", "--offload-arch=gfx906"],
    );
    let clang: u32 =
        String::from_utf8(version).unwrap().lines().last().unwrap().trim().parse().unwrap();
    let image = if clang < 18 {
        toolchain::hipcc(
            SOURCE,
            &["--genco", "--offload-arch=gfx906:xnack+", "-mcode-object-version=3"],
        )
    } else {
        // Newer compilers cannot write it, but it differs from version 4 only in the ELF header.
        let mut elf = toolchain::clang(SOURCE, "gfx906", 4);
        (elf[8], elf[49]) = (1, 1);
        elf
    };
    let code = select(&FatBinary::parse(image).unwrap(), "gfx906").unwrap();
    assert_eq!((code.version(), code.target().xnack), (3, Feature::On));
    assert_eq!(hidden_block(&code)[24], 0xbb);
}

#[test]
fn the_three_ways_to_pack_agree_and_check_their_input() {
    let kernel = mixed(&CodeObject::parse(&GFX90A[..]).unwrap());
    let values: [&[u8]; 4] = [&[1], &[2; 8], &[3; 2], &[4; 32]];
    let packed = kernel.pack_values(&values).unwrap();
    let mut pointers = values.map(|value| value.as_ptr().cast());
    // SAFETY: each pointer is null or points at a value of the right size.
    unsafe {
        assert_eq!(kernel.pack_pointers(pointers.as_ptr()).unwrap(), packed);
        pointers[2] = ptr::null();
        assert_eq!(kernel.pack_pointers(pointers.as_ptr()), Err(ArgumentsError::Null { index: 2 }));
        assert_eq!(kernel.pack_pointers(ptr::null()), Err(ArgumentsError::Null { index: 0 }));
    }
    assert_eq!(kernel.pack_buffer(&[packed.as_bytes(), &[9]].concat()).unwrap(), packed);

    use ArgumentsError::{Count, ShortBuffer, Size};
    assert_eq!(kernel.pack_buffer(&[0; 63]), Err(ShortBuffer { expected: 64, given: 63 }));
    assert_eq!(kernel.pack_values(&values[..3]), Err(Count { expected: 4, given: 3 }));
    assert_eq!(kernel.pack_values(&[values[0]; 4]), Err(Size { index: 1, expected: 8, given: 1 }));
}

#[test]
fn loads_variables_and_relocates_pointers() {
    const BASE: u64 = 0x7f12_3400_0000;
    let code = CodeObject::parse(&GFX90A[..]).unwrap();
    let mut image = vec![0; code.image_size()];
    let functions = code.load_into(&mut image, BASE).unwrap();
    let place = |name| code.variable(name).unwrap().unwrap();
    let bytes = |name| &image[place(name).start as usize..place(name).end as usize];

    assert_eq!(bytes("counter"), 42i32.to_le_bytes());
    assert_eq!(bytes("zeroes"), [0; 20_000]);
    assert_eq!(bytes("pointer"), (BASE + place("zeroes").start + 12).to_le_bytes());
    assert_eq!(functions.len(), 2);
    let table: Vec<_> = functions.iter().flat_map(|offset| (BASE + offset).to_le_bytes()).collect();
    assert_eq!(bytes("functions"), table);
    assert_eq!(code.variable("mixed"), Ok(None));

    let (offset, descriptor) = code.descriptor(&code.kernel("empty").unwrap().unwrap()).unwrap();
    let entry = (offset as i64 + descriptor.entry_offset()) as usize;
    assert_eq!(image[entry..][..4], 0xbf81_0000u32.to_le_bytes(), "s_endpgm");
}
