//! Whatever the bytes, the lifter gives valid IR or a sentence that says why not.

use std::collections::BTreeMap;

use amd_common::isa::Processor;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use wave_decode::{Generation, Isa, WaveSize, decode};
use wave_ir::{passes, verify};
use wave_lift::{LiftError, Lifted, Source, lift};

const DESCRIPTOR_BYTES: usize = 64;
const END: u32 = 0xbf81_0000;
const TARGETS: [(Isa, WaveSize); 3] = [
    (Isa::Gfx90a, WaveSize::Wave64),
    (Isa::Gfx1030, WaveSize::Wave32),
    (Isa::Gfx1030, WaveSize::Wave64),
];

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A descriptor, and straight after it the kernel's code.
fn image(wave_size: WaveSize, code: &[u32]) -> Vec<u8> {
    let mut descriptor = [0; DESCRIPTOR_BYTES / 4];
    descriptor[4] = DESCRIPTOR_BYTES as u32;
    // The usual float mode, and a few vector registers.
    descriptor[12] = 0x00af_0001;
    // Six user registers, for the private segment's resource and the arguments, and the workgroup's number.
    descriptor[13] = 0x8c;
    descriptor[14] = 0b1001 | u32::from(wave_size == WaveSize::Wave32) << 10;
    bytes(&[&descriptor, code].concat())
}

fn lift_image(processor: &str, image: &[u8]) -> Result<Lifted, LiftError> {
    let processor = Processor::from_name(processor).unwrap();
    lift(&Source {
        name: "sample",
        processor,
        device: processor,
        libraries: &[],
        marks_releases: false,
        image,
        code: DESCRIPTOR_BYTES..image.len(),
        function_pointers: &[DESCRIPTOR_BYTES as u64 + 8],
        descriptor: 0,
    })
}

/// Lifts and optimises, and says whether there was anything to optimise.
fn survives(isa: Isa, image: &[u8]) -> bool {
    let attempt = std::panic::catch_unwind(|| {
        let Ok(Lifted { function, .. }) = lift_image(isa.name(), image) else { return false };
        assert_eq!(verify(&function), Ok(()), "as lifted");
        assert_eq!(verify(&passes::expand(passes::optimise(function))), Ok(()));
        true
    });
    attempt.unwrap_or_else(|_| {
        let wave_size = if image[57] & 4 == 0 { WaveSize::Wave64 } else { WaveSize::Wave32 };
        let (mut code, mut listing) = (&image[DESCRIPTOR_BYTES..], String::new());
        while let Ok(inst) = decode(isa, wave_size, code) {
            listing += &format!("{:4x}: {inst}\n", image.len() - code.len());
            code = &code[inst.size.into()..];
        }
        panic!("{isa:?} {wave_size:?} fails on\n{listing}")
    })
}

/// A random word whose fields mostly name the first few registers, so that instructions feed each other.
fn random_word(rng: &mut StdRng, keeps_opcode: bool) -> u32 {
    let sparse = [!0, 0xfe06_0703, 0xffff_0303, 0xfc0f_fe03, 0xffc3_ff03, 0xffff_0002];
    let operands = [!0, 0x040e_0703, 0x0303_0303, 0x007f_0202, 0x0000_0303];
    rng.random::<u32>()
        & if keeps_opcode { sparse.choose(rng) } else { operands.choose(rng) }.unwrap()
}

/// Random instructions that the lifter accepts, a few of each opcode. Every one that decodes is tried on the way.
fn instructions(isa: Isa, wave_size: WaveSize, rng: &mut StdRng) -> Vec<Vec<u32>> {
    let (mut tries, mut accepted) = (BTreeMap::new(), Vec::new());
    for _ in 0..400_000 {
        let words = [
            random_word(rng, true),
            random_word(rng, false),
            rng.random(),
            rng.random(),
            rng.random(),
        ];
        let Ok(inst) = decode(isa, wave_size, &bytes(&words)) else { continue };
        let count = tries.entry((inst.opcode, inst.encoding() as u8)).or_insert(0);
        *count += 1;
        let words = &words[..usize::from(inst.size) / 4];
        if *count <= 4
            && survives(
                isa,
                &image(
                    wave_size,
                    &[
                        words,
                        &[if isa.generation() >= Generation::Gfx11 { 0xbfb0_0000 } else { END }],
                    ]
                    .concat(),
                ),
            )
        {
            accepted.push(words.to_vec());
        }
    }
    accepted
}

/// The instructions that give a program its shape, and make its results matter.
fn glue(isa: Isa, wave_size: WaveSize, rng: &mut StdRng) -> Vec<u32> {
    let gfx9 = isa == Isa::Gfx90a;
    let (register, pair) = (rng.random_range(0..4), 2 * rng.random_range(0..4));
    let (sop1, sop2) =
        (|opcode: u32| 0xbe80_0000 | opcode << 8, |opcode: u32| 0x8000_0000 | opcode << 23);
    let [save_exec, or, and_not] = match (gfx9, wave_size) {
        (true, _) => [sop1(32), sop2(15), sop2(19)],
        (false, WaveSize::Wave64) => [sop1(36), sop2(17), sop2(21)],
        (false, WaveSize::Wave32) => [sop1(60), sop2(16), sop2(20)],
    };
    let (vcc, exec) = (106, 126);
    match rng.random_range(0..6) {
        // s_and_saveexec, s_or and s_andn2, on EXEC.
        0 => vec![save_exec | pair << 16 | vcc],
        1 => vec![or | exec << 16 | pair << 8 | exec],
        2 => vec![and_not | exec << 16 | vcc << 8 | exec],
        // v_cmp_lt_u32, global_load_dword and global_store_dword.
        3 => vec![if gfx9 { 0x7d92_0100 } else { 0x7d82_0100 } | register << 9],
        4 => vec![if gfx9 { 0xdc50_8000 } else { 0xdc30_8000 }, register << 24 | 4 << 16],
        _ => vec![0xdc70_8000, 4 << 16 | register << 8],
    }
}

/// Instructions from `pool`, with branches between them.
fn program(isa: Isa, wave_size: WaveSize, pool: &[Vec<u32>], rng: &mut StdRng) -> Vec<u32> {
    let (mut code, mut starts, mut branches) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rng.random_range(4..60) {
        starts.push(code.len());
        match rng.random_range(0..6) {
            0 => {
                branches.push(code.len());
                code.push(0xbf80_0000 | [2, 4, 5, 6, 7, 8, 8, 9, 9].choose(rng).unwrap() << 16);
            }
            1..4 => code.extend(glue(isa, wave_size, rng)),
            _ => code.extend(pool.choose(rng).unwrap()),
        }
    }
    starts.push(code.len());
    code.push(END);
    for branch in branches {
        code[branch] |= starts.choose(rng).unwrap().wrapping_sub(branch + 1) as u32 & 0xffff;
    }
    code
}

#[test]
fn random_and_damaged_programs_give_valid_ir_or_an_error() {
    const PROGRAMS: usize = 1500;
    let mut rng = StdRng::seed_from_u64(1);
    for (isa, wave_size) in TARGETS {
        let pool = instructions(isa, wave_size, &mut rng);
        let mut lifted = 0;
        for _ in 0..PROGRAMS {
            let mut image = image(wave_size, &program(isa, wave_size, &pool, &mut rng));
            lifted += usize::from(survives(isa, &image));
            for _ in 0..rng.random_range(1..4) {
                let byte = rng.random_range(0..image.len());
                image[byte] ^= 1 << rng.random_range(0..8);
            }
            survives(isa, &image);
        }
        assert!(pool.len() > 1000 && lifted > PROGRAMS / 2, "{} and {lifted}", pool.len());
    }
}

#[test]
fn every_later_instruction_gives_valid_ir_or_an_error() {
    let mut rng = StdRng::seed_from_u64(2);
    for (isa, wave_size) in [
        (Isa::Gfx950, WaveSize::Wave64),
        (Isa::Gfx1150, WaveSize::Wave64),
        (Isa::Gfx1200, WaveSize::Wave32),
    ] {
        assert!(instructions(isa, wave_size, &mut rng).len() > 1000);
    }
}

fn assert_refused(processor: &str, image: &[u8], reason: &str) {
    let error = lift_image(processor, image).err().map(|error| error.to_string());
    assert_eq!(error, Some(format!("kernel sample cannot be translated: {reason}")));
}

#[test]
fn an_unknown_opcode_is_named_with_its_place() {
    let image = image(WaveSize::Wave64, &[0xbf80_0000, 0xbfff_0000, END]);
    assert_refused(
        "gfx90a",
        &image,
        "at offset 0x44, gfx90a has no SOPP opcode 127 (word 0xbfff0000)",
    );
}

#[test]
fn an_unsupported_instruction_is_shown_as_assembly() {
    for (code, text) in [
        ([0xd937_0000, 0x0000_0000], "ds_gws_sema_br v0 gds"),
        ([0xe000_0000, 0x8000_0100], "buffer_load_format_x v1, off, s[0:3], 0"),
        ([0xd1f0_0000, 0x0002_0300], "v_cvt_pkaccum_u8_f32 v0, v0, v1"),
    ] {
        let reason = format!("at offset 0x40, the instruction `{text}` is not supported");
        assert_refused("gfx90a", &image(WaveSize::Wave64, &[code[0], code[1], END]), &reason);
    }
}

#[test]
fn the_global_data_share_is_not_taken_for_lds() {
    let reason = "at offset 0x40, the instruction `ds_write_b32 v0, v1 gds` is not supported";
    assert_refused("gfx1030", &image(WaveSize::Wave32, &[0xd836_0000, 0x100, END]), reason);
}

#[test]
fn a_corrupt_descriptor_is_refused() {
    let good = image(WaveSize::Wave64, &[END]);
    let mut entry_outside = good.clone();
    entry_outside[17] = 1;
    for image in [&good[..40], &entry_outside, &image(WaveSize::Wave32, &[END])] {
        assert_refused("gfx90a", image, "its descriptor is corrupt");
    }
}

#[test]
fn running_off_the_code_is_a_trap() {
    // s_nop with nothing after it, and s_branch to before the start.
    for (word, offset) in [(0xbf80_0000, 0x44), (0xbf82_fffe, 0x3c)] {
        let Lifted { function, .. } =
            lift_image("gfx90a", &image(WaveSize::Wave64, &[word])).unwrap();
        assert!(function.to_string().contains(&format!("trap.bad_jump@{offset:#x}")), "{function}");
    }
}

#[test]
fn another_processor_is_refused() {
    assert_refused("gfx803", &image(WaveSize::Wave64, &[END]), "code for gfx803 is not supported");
}
