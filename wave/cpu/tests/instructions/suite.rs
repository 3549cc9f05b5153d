//! What a case is made of.
//!
//! | Registers | Contents |
//! |---|---|
//! | `v[0:1]`, `v[2:3]`, `v[4:5]`, `v[6:7]` | The lane's inputs `a`, `b`, `c` and `d`. Read-only |
//! | `v[8:11]` | The result. At first a copy of `v[12:15]`, which is [`Lane::old`] |
//! | `s[20:21]`, `s[22:23]`, `s[24:25]` | The first lane's `a`, `b` and `c`. Read-only |
//! | `$vcc`, `scc` | At first [`Wave::vcc`], and its lowest bit |
//! | `v16` | The lane's number in its wave |
//! | `v[18:19]`, or `s[6:7]` and `v17` | The address of [`CELL_BYTES`] of the lane's own in global memory |
//! | `v20` | The same in LDS |
//! | `s[0:3]`, `s[8:9]` | The resource of private memory, and the address of the first lane's inputs |
//! | `v[24:71]`, `a[0:31]`, `s[40:63]`, `$mask`, `m0` | Free. `$mask` is `s40` or `s[40:41]` |
//!
//! `$exec` is EXEC, and `$b` is `b32` or `b64`, by the size of the wave. `$none` is no scalar offset. A semicolon ends an instruction.

use std::fmt;

use wave_decode::{Generation, Isa, Opcode};

use crate::number::Float;
use crate::values::Values;

pub const CELL_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub struct Target {
    pub isa: Isa,
    pub lanes: usize,
}

impl Target {
    /// Those whose cases are compiled as well as interpreted come first.
    pub const ALL: [Target; 11] = [
        Target { isa: Isa::Gfx942, lanes: 64 },
        Target { isa: Isa::Gfx90a, lanes: 64 },
        Target { isa: Isa::Gfx1030, lanes: 32 },
        Target { isa: Isa::Gfx1030, lanes: 64 },
        Target { isa: Isa::Gfx1200, lanes: 32 },
        Target { isa: Isa::Gfx900, lanes: 64 },
        Target { isa: Isa::Gfx950, lanes: 64 },
        Target { isa: Isa::Gfx1100, lanes: 32 },
        Target { isa: Isa::Gfx1100, lanes: 64 },
        Target { isa: Isa::Gfx1150, lanes: 32 },
        Target { isa: Isa::Gfx1200, lanes: 64 },
    ];
    /// The others' IR has nothing new for the compiler.
    pub const COMPILED: &[Target] = Self::ALL.split_at(5).0;

    pub fn generation(self) -> u8 {
        9 + self.isa.generation() as u8
    }

    pub fn is_gfx9(self) -> bool {
        self.isa.generation() == Generation::Gfx9
    }

    pub fn has(self, opcode: Opcode) -> bool {
        opcode.encodings(self.isa).next().is_some()
    }

    /// `text` with this target's spelling of each placeholder, and an instruction on each line.
    pub fn spell(self, text: &str) -> String {
        let spellings = [
            ("$vcc", ["vcc_lo", "vcc"]),
            ("$exec", ["exec_lo", "exec"]),
            ("$mask", ["s40", "s[40:41]"]),
            ("$none", [if self.generation() >= 12 { "null" } else { "0" }; 2]),
            ("$b", ["b32", "b64"]),
            (";", ["\n", "\n"]),
        ];
        let is_scalar =
            text.contains("s_load") || text.contains("s_atomic") || text.contains("s_buffer");
        let text = match self.isa {
            Isa::Gfx942 | Isa::Gfx950 if !is_scalar => text.replace(" glc", " sc0"),
            Isa::Gfx1200 => text.replace(
                " glc",
                if is_scalar { " scope:SCOPE_SYS" } else { " th:TH_ATOMIC_RETURN" },
            ),
            _ => text.into(),
        };
        spellings.iter().fold(text, |text, (from, to)| text.replace(from, to[self.lanes / 64]))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} wave{}", self.isa.name(), self.lanes)
    }
}

/// What a wave is given.
pub struct Wave<'a> {
    pub exec: u64,
    pub vcc: u64,
    /// `a`, `b`, `c`, `d` and the old result of each lane.
    pub inputs: &'a [[u64; 6]],
}

impl<'a> Wave<'a> {
    pub fn lane(&'a self, id: usize) -> Lane<'a> {
        let [a, b, c, d, low, high] = self.inputs[id];
        let [on, flag] = [self.exec, self.vcc].map(|mask| mask >> id & 1 != 0);
        Lane { wave: self, id, on, flag, a, b, c, d, old: u128::from(high) << 64 | u128::from(low) }
    }
}

/// What a lane is given.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    pub wave: &'a Wave<'a>,
    pub id: usize,
    /// Its bit of EXEC.
    pub on: bool,
    /// Its bit of VCC.
    pub flag: bool,
    pub a: u64,
    pub b: u64,
    pub c: u64,
    pub d: u64,
    pub old: u128,
}

impl Lane<'_> {
    /// `v0`, `v2` and `v4`.
    pub fn words(self) -> [u32; 3] {
        [self.a, self.b, self.c].map(|input| input as u32)
    }

    /// `v8` with `half` in place of its lower half.
    pub fn keeping_high(self, half: u64) -> u32 {
        self.old as u32 & 0xffff_0000 | half as u32 & 0xffff
    }
}

/// What the result should be.
#[derive(Clone, Copy, Debug)]
pub enum Want {
    Bits(u128),
    /// These bits, as floats side by side. Any NaN may stand for another.
    Floats(Float, u128),
    /// The lowest float is no farther from the first number than the second says.
    Near(Float, f64, f64),
    /// The manuals leave it open.
    Anything,
}

impl Want {
    pub fn accepts(self, words: u32, got: u128) -> bool {
        match self {
            Want::Bits(bits) => (bits ^ got) << (128 - 32 * words) == 0,
            Want::Floats(float, bits) => (0..32 * words).step_by(float.bits() as usize).all(|at| {
                let [want, got] = [bits, got].map(|all| (all >> at) as u64 & float.ones());
                want == got || float.value(want).is_nan() && float.value(got).is_nan()
            }),
            Want::Near(float, want, error) => (float.value(got as u64) - want).abs() <= error,
            Want::Anything => true,
        }
    }
}

/// What a model may return.
pub trait Outcome {
    fn want(self) -> Want;
}

impl<T: Into<u128>> Outcome for T {
    fn want(self) -> Want {
        Want::Bits(self.into())
    }
}

impl Outcome for Want {
    fn want(self) -> Want {
        self
    }
}

/// The float mode in a kernel's descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mode {
    pub flush: bool,
    /// Sets both the IEEE and the DX10 clamp bit.
    pub ieee: bool,
}

impl Mode {
    pub const DEFAULT: Mode = Mode { flush: false, ieee: true };
    pub const FLUSH: Mode = Mode { flush: true, ieee: true };
}

pub struct Case {
    pub values: Values,
    pub mode: Mode,
    pub is_compiled: bool,
    /// How many words the result has.
    pub words: u32,
    /// Three stages. Only the middle one runs with lanes switched off.
    pub code: [String; 3],
    pub model: Box<dyn Fn(Lane<'_>) -> Want>,
}

/// The cases for one target. Those with an instruction that it lacks are left out.
pub struct Suite {
    pub target: Target,
    pub cases: Vec<Case>,
    /// For the cases that are added from now on, like the next two.
    pub values: Values,
    pub mode: Mode,
    /// Whether to compile them as well as interpret them.
    pub is_compiled: bool,
    /// Whether all its 16-bit operands are written as halves of registers, such as `v0.h`.
    pub names_halves: bool,
}

impl Suite {
    /// The cases of `family` for `target`. They may use an instruction's first name, which LLVM still knows.
    pub fn new(target: Target, family: fn(&mut Suite)) -> Suite {
        let mut suite = Suite {
            target,
            cases: Vec::new(),
            values: Values::Integers(32),
            mode: Mode::DEFAULT,
            is_compiled: true,
            names_halves: false,
        };
        family(&mut suite);
        crate::assemble::drop_unsupported(&mut suite);
        suite
    }

    /// Adds a case in which lanes that are off keep their old result.
    pub fn add<T: Outcome>(
        &mut self,
        words: u32,
        code: &str,
        model: impl Fn(Lane<'_>) -> T + 'static,
    ) {
        self.add_staged(words, ["", code, ""], move |lane| {
            if lane.on { model(lane).want() } else { Want::Bits(lane.old) }
        });
    }

    /// Adds a case of three stages, whose model speaks for every lane.
    pub fn add_staged<T: Outcome>(
        &mut self,
        words: u32,
        code: [&str; 3],
        model: impl Fn(Lane<'_>) -> T + 'static,
    ) {
        let (code, model) = (
            code.map(|code| self.target.spell(code)),
            Box::new(move |lane: Lane<'_>| model(lane).want()),
        );
        let Suite { values, mode, is_compiled, .. } = *self;
        let is_compiled = is_compiled && Target::COMPILED.contains(&self.target);
        self.cases.push(Case { values, mode, is_compiled, words, code, model });
    }
}

/// The register or pair from `first` on that holds a value of `bits`.
pub fn register(file: char, first: u32, bits: u32) -> String {
    if bits == 64 { format!("{file}[{first}:{}]", first + 1) } else { format!("{file}{first}") }
}

/// `name` with the result and the first `sources` inputs as its operands, each `bits` wide.
pub fn instruction(name: &str, bits: u32, sources: usize) -> String {
    let operands = [8, 0, 2, 4].map(|first| register('v', first, bits));
    format!("{name} {}", operands[..=sources].join(", "))
}
