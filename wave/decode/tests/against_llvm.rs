//! Compares the disassembler with `llvm-mc`, on every opcode and on random changes to each.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{Seek, Write as _};
use std::process::{Command, Output};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wave_decode::{Body, DecodeError, Generation, Inst, Isa, Opcode, WaveSize, decode};

/// How many random changes are made to each opcode in each encoding.
const STEPS: usize = 48;
/// Follows the first two words of every case, so that a literal, or more image addresses, can be read.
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
    bits: u64,
    literal: u32,
}

impl Case {
    fn bytes(self) -> [u8; 20] {
        let mut bytes = [0; 20];
        bytes[..8].copy_from_slice(&self.bits.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.literal.to_le_bytes());
        bytes
    }

    /// Gives one run of bits a new value, or picks another literal.
    fn mutated(self, size: u8, rng: &mut StdRng) -> Self {
        let literal = LITERALS[rng.random_range(0..LITERALS.len())];
        let width = rng.random_range(1..=12);
        let run = ((1_u64 << width) - 1) << rng.random_range(0..8 * size.min(8));
        let value = if rng.random_ratio(1, 5) { u64::MAX } else { rng.random() };
        let mut bits = self.bits & !run | value & run;
        if rng.random_ratio(1, 8) {
            // The constants, which would otherwise be rare.
            let shift = [0, 8, 32, 41, 50][rng.random_range(0..5)];
            bits = bits & !(0x1ff << shift) | [255, 255, 248, 240][rng.random_range(0..4)] << shift;
        }
        if size == 4 {
            bits = bits & 0xffff_ffff | u64::from(literal) << 32;
        }
        Self { bits, literal }
    }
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
            let is_image = word >> 26 == 0b111100;
            // Markers of SDWA, DPP16 and DPP8; or the masks and dimensions that images insist on.
            let lows: &[u64] = if is_image {
                &[0x100, 0x300, 0x9f00, 0x131, 0x9f01]
            } else {
                &[0, 0xf9, 0xfa, 0xe9]
            };
            for &low in lows {
                let seconds: &[u64] = match low {
                    // row_newbcast, the one control that gfx90a allows on doubles.
                    0xfa => &[0x151 << 8, 0],
                    // A whole register as the result.
                    0xf9 => &[0, 0x600],
                    // Vector registers as sources; on gfx10, MTBUF's high opcode bit and FLAT's null base.
                    _ => &[0, 0x100, 0x0402_0100, 0x0402_0000, 0x0002_0000, 1 << 21, 125 << 16],
                };
                for &second in seconds {
                    let case = Case { bits: second << 32 | word | low, literal: 0 };
                    let Ok(inst) = self.decode(case) else { continue };
                    // We do not check the fields of opaque instructions, so LLVM gets every variant.
                    let variant = (inst.body.is_printed_by_name()).then_some((low, second));
                    if seen.insert((inst.opcode, inst.encoding(), variant)) {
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
                let next = current.mutated(seed.size, &mut rng);
                cases.push(next);
                if self.decode(next).is_ok_and(|inst| inst.opcode == seed.opcode) {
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
        let is_old_mix = self.0.generation() == Generation::Gfx10 && field(18, 14) == 0xd3a0 >> 2;
        let is_new_scratch = self.0 == Isa::Gfx1010
            && (field(26, 6), field(13, 3), field(48, 7)) == (0b110111, 3, 127);
        if is_old_mix || is_new_scratch {
            return true;
        }
        // It crashes when it looks for a literal that is not there, as after two words on gfx9.
        let names_literal = [0, 9, 32, 41, 50, 56].iter().any(|&shift| field(shift, 8) == 255);
        match self.decode(case) {
            Err(DecodeError::BadField { field, .. }) if field.starts_with("SDWA") => true,
            Err(_) => names_literal && self.0.generation() == Generation::Gfx9,
            Ok(Inst { body: Body::Image(_) | Body::Opaque, .. }) => names_literal,
            Ok(inst) => {
                let has_constant =
                    ["ak_f", "mk_f"].iter().any(|part| inst.opcode.name().contains(part));
                has_constant && is_constant_code(field(32, 32))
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
                Err(_) => writeln!(input, "{:?}", [&bytes[..8], &[0, 0, 0x80, 0xbf]].concat()),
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
        assert_eq!(groups.len(), cases.len(), "llvm-mc stopped early: {}", output.status);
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
            match self.decode(case) {
                Ok(inst) if lines.len() == 1 && matches(&inst, theirs) => {
                    agreed.push((inst.opcode, inst.encoding()))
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
            .flat_map(|opcode| opcode.encodings(self.0).map(move |encoding| (opcode, encoding)));
        let unchecked: Vec<_> = all.filter(|spelling| !agreed.contains(spelling)).collect();
        assert!(unchecked.is_empty(), "never compared with LLVM on {name}: {unchecked:?}");
    }
}

fn matches(inst: &Inst, theirs: &str) -> bool {
    let compared =
        if inst.body.is_printed_by_name() { theirs.split(' ').next() } else { Some(theirs) };
    compared == Some(&inst.to_string())
}

#[test]
fn gfx9_text_equals_llvms() {
    for isa in [Isa::Gfx900, Isa::Gfx906, Isa::Gfx908, Isa::Gfx90a, Isa::Gfx942] {
        Target(isa, WaveSize::Wave64).check();
    }
}

#[test]
fn gfx10_text_equals_llvms() {
    for isa in [Isa::Gfx1010, Isa::Gfx1030] {
        Target(isa, WaveSize::Wave32).check();
        Target(isa, WaveSize::Wave64).check();
    }
}
