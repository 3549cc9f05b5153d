//! Compares the disassembler with `llvm-mc`, on every opcode and on random changes to each.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{Seek, Write as _};
use std::process::{Command, Output};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wave_decode::{Body, DecodeError, Encoding, Generation, Inst, Isa, Opcode, WaveSize, decode};

/// How many random changes are made to each opcode in each encoding.
const STEPS: usize = 48;
/// Follows the words of every case, so that a literal, or more image addresses, can be read.
const LITERALS: [u32; 12] = [
    0,
    64,
    65,
    0x3c00,
    0x3118,
    0xfff0,
    0x1_4400,
    0x3e22_f983,
    0x3ff0_0000,
    0xc080_0000,
    0xffff_fff0,
    0x1234_5678,
];

#[derive(Clone, Copy)]
struct Case {
    bits: u128,
}

impl Case {
    fn bytes(self) -> [u8; 20] {
        let mut bytes = [0; 20];
        bytes[..16].copy_from_slice(&self.bits.to_le_bytes());
        bytes
    }

    /// Gives one run of the first `size` bytes a new value, and picks another literal.
    fn mutated(self, size: u8, rng: &mut StdRng) -> Self {
        let literal = LITERALS[rng.random_range(0..LITERALS.len())];
        let (width, size) = (rng.random_range(1..=12), u32::from(size.min(16)));
        let run = ((1_u128 << width) - 1) << rng.random_range(0..8 * size);
        let value = if rng.random_ratio(1, 5) { u128::MAX } else { rng.random() };
        let mut bits = self.bits & !run | value & run;
        if rng.random_ratio(1, 8) {
            // The constants, which would otherwise be rare.
            let shift = [0, 8, 32, 41, 50][rng.random_range(0..5)];
            bits = bits & !(0x1ff << shift) | [255, 255, 248, 240][rng.random_range(0..4)] << shift;
        }
        Self {
            bits: bits & u128::MAX >> (128 - 8 * size)
                | u128::from(literal).unbounded_shl(8 * size),
        }
    }
}

/// The opcode that a case is there for: of two, the second, which can be any.
fn subject(inst: &Inst) -> (Opcode, Encoding) {
    (
        if let Body::Dual([_, second]) = inst.body { second.opcode } else { inst.opcode },
        inst.encoding(),
    )
}

/// Whether a VOP3 instruction has `op_sel` set for something that is not one of its 16-bit operands.
fn has_stray_select(inst: &Inst, case: Case) -> bool {
    let is_vop3 =
        matches!(inst.encoding(), Encoding::Vop3 | Encoding::Vop3Dpp | Encoding::Vop3Dpp8);
    is_vop3 && matches!(inst.body, Body::Alu(alu) if u128::from(alu.op_sel) != case.bits >> 11 & 15)
}

/// Whether a literal is always part of the instruction.
fn has_constant(inst: &Inst) -> bool {
    let text = inst.to_string();
    ["ak_f", "mk_f", "imm32"].iter().any(|part| text.contains(part))
}

#[derive(Clone, Copy)]
struct Target(Isa, WaveSize);

impl Target {
    fn decode(self, case: Case) -> Result<Inst, DecodeError> {
        decode(self.0, self.1, &case.bytes())
    }

    /// One case for each opcode in each encoding, found by trying every value of the bits that hold opcodes.
    fn seeds(self) -> Vec<Case> {
        let high = (0..1 << 18).map(|bits| bits << 14);
        let vop1_and_sop1 =
            (0..512).flat_map(|bits| [0x7e00_0000 | bits << 8, 0xbe80_0000 | bits << 8]);
        let mut seen = HashSet::new();
        let mut seeds = Vec::new();
        for word in high.chain(vop1_and_sop1) {
            let generation = self.0.generation();
            let is_image = matches!(
                (word >> 26, generation),
                (0b111100, _) | (0b110100 | 0b111001, Generation::Gfx12)
            );
            let lows: &[u128] = match word >> 26 {
                // The masks and dimensions that images insist on.
                _ if is_image => {
                    &[0x100, 0x300, 0x9f00, 0x131, 0x9f01, 0x8f80, 0x118, 0, 1, 6, 0x10]
                }
                // The markers of SDWA, DPP16 and DPP8.
                0..0x20 => &[0, 0xf9, 0xfa, 0xe9, 0x100],
                // On gfx12, a null base and SMEM's low opcode bit.
                _ => &[0, 124, 0x2000],
            };
            for &low in lows {
                let rests: &[u128] = match (low, word >> 26) {
                    // row_newbcast, the one control that gfx90a allows on doubles.
                    (0xfa, _) => &[0x151 << 8, 0],
                    // A whole register as the result.
                    (0xf9, _) => &[0, 0x600],
                    (_, 0..0x20) => &[0],
                    // Vector registers as sources, MTBUF's high opcode bit on gfx10, FLAT's null base, the returning bit on
                    // gfx12, DPP after two words, and the two scaled products.
                    _ => &[
                        0,
                        0x100,
                        0x0402_0100,
                        0x0402_0000,
                        0x0002_0000,
                        0x1c02_0100,
                        1 << 21,
                        125 << 16,
                        124 << 16,
                        1 << 20,
                        0x0402_00fa,
                        0x0402_00e9,
                        0x1c02_00fa,
                        0x1c02_00e9,
                        0x2_00fa,
                        0x2_00e9,
                        0xfa,
                        0xe9,
                        0x0402_0100_d3ad_0800_0002_0100,
                        0x0402_0100_d3ae_0800_0002_0100,
                    ],
                };
                for &rest in rests {
                    let case = Case { bits: rest << 32 | word | low };
                    let Ok(inst) = self.decode(case) else { continue };
                    // We do not check the fields of opaque instructions, so LLVM gets every variant.
                    let dmask = if is_image { word >> 22 & 15 } else { 0 };
                    let variant = inst
                        .body
                        .is_printed_by_name()
                        .then_some((low, if is_image { dmask } else { rest }));
                    if seen.insert((subject(&inst), variant)) {
                        seeds.push(case);
                    }
                }
            }
        }
        seeds
    }

    /// Each seed and a random walk from it. A step is kept if the opcode stays, but is tested either way.
    fn cases(self) -> Vec<Case> {
        let mut rng = StdRng::seed_from_u64(self.0 as u64 * 2 + self.1 as u64);
        let mut cases = Vec::new();
        for mut current in self.seeds() {
            let seed = self.decode(current).unwrap();
            cases.push(current);
            for _ in 0..if seed.body.is_printed_by_name() { 4 } else { STEPS } {
                let next = current.mutated(seed.size - 4 * u8::from(has_constant(&seed)), &mut rng);
                cases.push(next);
                if self.decode(next).is_ok_and(|inst| subject(&inst).0 == subject(&seed).0) {
                    current = next;
                }
            }
        }
        cases.retain(|&case| !self.trips_llvm(case));
        cases
    }

    /// Whether LLVM 22 crashes on this case, or prints something that the instruction is not.
    fn trips_llvm(self, case: Case) -> bool {
        let field = |shift: u32, width: u32| case.bits >> shift & ((1 << width) - 1);
        // It takes the constant of v_fmaak and its kin, and the lanes of DPP8, for operand codes.
        let is_constant_code = |value| (128..256).contains(&value);
        if matches!(field(0, 9), 233 | 234) && is_constant_code(field(40, 24)) {
            return true;
        }
        // On gfx10 it also takes gfx906's v_fma_mix, and on gfx10.1 one of gfx10.3's scratch modes.
        let is_old_mix = self.0.generation() >= Generation::Gfx10 && field(18, 14) == 0xd3a0 >> 2;
        let is_new_scratch = self.0 == Isa::Gfx1012
            && (field(26, 6), field(13, 3), field(48, 7)) == (0b110111, 3, 127);
        if is_old_mix || is_new_scratch {
            return true;
        }
        // It loses a bit of the DPP control of v_fma_mixlo_f16 and v_fma_mixhi_f16.
        if matches!(field(16, 16), 0xcc21 | 0xcc22)
            && matches!(field(32, 9), 233 | 234 | 250)
            && field(79, 1) == 1
        {
            return true;
        }
        // It crashes on a literal as a barrier's number.
        if field(23, 9) == 0x17d && (78..=87).contains(&field(8, 8)) && field(0, 8) == 255 {
            return true;
        }
        // It crashes when it looks for a literal that is not there, as after two words on gfx9.
        let names_literal = [0, 9, 32, 41, 50, 56].iter().any(|&shift| field(shift, 8) == 255);
        match self.decode(case) {
            Err(DecodeError::BadField { field, .. }) if field.starts_with("SDWA") => true,
            // It is given only the first half of a scaled product that we refuse.
            Err(DecodeError::BadField { opcode, .. })
                if opcode.name().starts_with("v_mfma_scale") =>
            {
                true
            }
            Err(_) => names_literal && self.0.generation() == Generation::Gfx9,
            Ok(Inst { body: Body::Image(_) | Body::Opaque, .. }) => {
                names_literal || field(55, 8) == 255
            }
            // It takes a constant addend of a matrix instruction for a double.
            Ok(inst) if inst.opcode.name().starts_with("v_wmma") => {
                names_literal || field(50, 9) == 248
            }
            Ok(inst) => {
                has_constant(&inst) && is_constant_code(field(8 * u32::from(inst.size - 4), 32))
            }
        }
    }

    fn llvm_mc(self, action: &str, input: &str) -> Output {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_bytes()).unwrap();
        file.rewind().unwrap();
        let lanes = if self.1 == WaveSize::Wave32 { 32 } else { 64 };
        Command::new("llvm-mc-22")
            .args([action, "-triple=amdgcn-amd-amdhsa", "-mcpu", self.0.name()])
            .arg(format!("-mattr=+wavefrontsize{lanes}"))
            .args((self.0.generation() >= Generation::Gfx11).then_some("-mattr=+real-true16"))
            .stdin(file)
            .output()
            .expect("this test needs llvm-mc-22: install the package llvm-22")
    }

    /// The indices of the lines that LLVM's assembler refuses.
    fn refused<'a>(self, lines: impl Iterator<Item = &'a str>) -> HashSet<usize> {
        let output = self.llvm_mc("-assemble", &lines.collect::<Vec<_>>().join("\n"));
        let messages = String::from_utf8(output.stderr).unwrap();
        let errors = messages.lines().filter(|message| message.contains(": error: "));
        errors.map(|error| error.split(':').nth(1).unwrap().parse::<usize>().unwrap() - 1).collect()
    }

    /// LLVM's lines for each case. It is given just the bytes that we take the instruction to have.
    fn llvm(self, cases: &[Case]) -> Vec<Vec<String>> {
        const SEPARATOR: (&str, &str) = ("[0xff,0x00,0x00,0x80,0x70,0x7a,0xba,0x5e]", "0x5eba7a70");
        let mut input = String::new();
        for &case in cases {
            let bytes = case.bytes();
            let _ = match self.decode(case) {
                Ok(inst) => writeln!(input, "{:?}", &bytes[..inst.size.into()]),
                Err(_) => writeln!(
                    input,
                    "{:?}",
                    [
                        &bytes[..if self.0.generation() >= Generation::Gfx11 { 12 } else { 8 }],
                        &[0, 0, 0x80, 0xbf]
                    ]
                    .concat()
                ),
            };
            input += SEPARATOR.0;
            input += "\n";
        }
        let output = self.llvm_mc("-disassemble", &input);
        let text = String::from_utf8(output.stdout).unwrap();
        let lines: Vec<_> = text.lines().map(|line| line.trim().to_owned()).collect();
        let mut groups: Vec<_> =
            lines.split(|line| line.contains(SEPARATOR.1)).map(<[_]>::to_vec).collect();
        groups.pop();
        if groups.len() != cases.len() {
            // It loses its output when it crashes, so halve the cases until one is left.
            assert!(cases.len() > 1, "llvm-mc ends with {} on {:#x}", output.status, cases[0].bits);
            return cases
                .chunks(cases.len().div_ceil(2))
                .flat_map(|half| self.llvm(half))
                .collect();
        }
        groups
    }

    /// Panics if we differ from LLVM on anything that it accepts, or if it accepts no case of some opcode.
    fn check(self) {
        let cases = self.cases();
        let mut agreed = Vec::new();
        let mut differences = Vec::new();
        for (&case, lines) in cases.iter().zip(self.llvm(&cases)) {
            // LLVM marks most bad operands with a comment.
            let Some(line) = lines.first().filter(|line| !line.contains("/*")) else { continue };
            let theirs = line.split(';').next().unwrap().trim_end();
            let has_halves =
                |text: &str| [".l", ".h", "op_sel"].iter().any(|mark| text.contains(mark));
            match self.decode(case) {
                // Given `op_sel` for an operand that is not there, LLVM no longer shows the halves of the others.
                Ok(inst)
                    if has_stray_select(&inst, case)
                        && has_halves(&inst.to_string())
                        && !has_halves(theirs) => {}
                Ok(inst) if lines.len() == 1 && matches(&inst, theirs) => {
                    agreed.push(subject(&inst))
                }
                // LLVM reads a `v_nop` with a malformed second word as one word long.
                Err(_) if matches!(theirs, "v_nop" | "v_clrexcp" | "v_pipeflush") => {}
                ours => {
                    let ours = ours.map_or_else(|error| error.to_string(), |inst| inst.to_string());
                    let report = format!("{:#018x}: ours `{ours}`, LLVM's {lines:?}", case.bits);
                    differences.push((theirs.to_owned(), report));
                }
            }
        }
        // It also disassembles things that the processor lacks, such as v256, but will not assemble them.
        let refused = self.refused(differences.iter().map(|(theirs, _)| theirs.as_str()));
        let reports =
            differences.into_iter().enumerate().filter(|(index, _)| !refused.contains(index));
        let differences: Vec<_> = reports.map(|(_, (_, report))| report).collect();

        let name = self.0.name();
        println!("{name} {:?}: {} cases, {} accepted and equal", self.1, cases.len(), agreed.len());
        assert!(
            differences.is_empty(),
            "{} differences on {name}:\n{}",
            differences.len(),
            differences.join("\n")
        );

        let agreed: HashSet<_> = agreed.into_iter().collect();
        let all = Opcode::all()
            .flat_map(|opcode| opcode.encodings(self.0).map(move |encoding| (opcode, encoding)))
            .filter(|&(_, encoding)| encoding != Encoding::Vopd || self.1 == WaveSize::Wave32);
        let unchecked: Vec<_> = all.filter(|spelling| !agreed.contains(spelling)).collect();
        assert!(unchecked.is_empty(), "never compared with LLVM on {name}: {unchecked:?}");
    }
}

fn matches(inst: &Inst, theirs: &str) -> bool {
    let compared =
        if inst.body.is_printed_by_name() { theirs.split(' ').next() } else { Some(theirs) };
    compared == Some(&inst.to_string())
}

fn check_generation(generation: Generation) {
    for isa in Isa::ALL.into_iter().filter(|isa| isa.generation() == generation) {
        Target(isa, WaveSize::Wave64).check();
        if generation != Generation::Gfx9 {
            Target(isa, WaveSize::Wave32).check();
        }
    }
}

#[test]
fn gfx9_text_equals_llvms() {
    check_generation(Generation::Gfx9);
}

#[test]
fn gfx10_text_equals_llvms() {
    check_generation(Generation::Gfx10);
}

#[test]
fn gfx11_text_equals_llvms() {
    check_generation(Generation::Gfx11);
}

#[test]
fn gfx12_text_equals_llvms() {
    check_generation(Generation::Gfx12);
}
