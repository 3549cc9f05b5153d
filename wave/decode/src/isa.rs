//! The instruction sets, and what else has to be known to decode them.

/// An instruction set. Processors with the same encodings share one, which is named after one that has all their instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Isa {
    Gfx900,
    Gfx906,
    Gfx908,
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx1012,
    Gfx1030,
    Gfx1100,
    Gfx1150,
    Gfx1200,
}

impl Isa {
    /// Every instruction set, by generation.
    pub const ALL: [Self; 11] = {
        use Isa::*;
        [
            Gfx900, Gfx906, Gfx908, Gfx90a, Gfx942, Gfx950, Gfx1012, Gfx1030, Gfx1100, Gfx1150,
            Gfx1200,
        ]
    };

    /// LLVM's name for the processor that defines this instruction set.
    pub fn name(self) -> &'static str {
        [
            "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1012", "gfx1030",
            "gfx1100", "gfx1150", "gfx1200",
        ][self as usize]
    }

    /// The instruction set that [`Isa::name`] calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|isa| isa.name() == name)
    }

    /// The instruction set of the processor with this version, as in `gfx90a` = 9.0.10.
    pub fn of_version(major: u8, minor: u8, step: u8) -> Option<Self> {
        Some(match (major, minor, step) {
            (9, 0, 0 | 2 | 9 | 12) => Self::Gfx900,
            (9, 0, 4 | 6) => Self::Gfx906,
            (9, 0, 8) => Self::Gfx908,
            (9, 0, 10) => Self::Gfx90a,
            (9, 4, _) => Self::Gfx942,
            (9, 5, _) => Self::Gfx950,
            (10, 1, _) => Self::Gfx1012,
            (10, 3, _) => Self::Gfx1030,
            (11, 0, _) => Self::Gfx1100,
            (11, 5, _) => Self::Gfx1150,
            (12, 0, _) => Self::Gfx1200,
            _ => return None,
        })
    }

    /// Whether it is CDNA 2 or later, where memory instructions can name accumulation registers.
    pub fn is_cdna2_or_later(self) -> bool {
        self == Self::Gfx90a || self.is_cdna3_or_later()
    }

    /// Whether it is gfx942 or gfx950.
    pub fn is_cdna3_or_later(self) -> bool {
        matches!(self, Self::Gfx942 | Self::Gfx950)
    }

    /// The family, which fixes where the fields of each encoding lie.
    pub fn generation(self) -> Generation {
        use Isa::*;
        match self {
            Gfx900 | Gfx906 | Gfx908 | Gfx90a | Gfx942 | Gfx950 => Generation::Gfx9,
            Gfx1012 | Gfx1030 => Generation::Gfx10,
            Gfx1100 | Gfx1150 => Generation::Gfx11,
            Gfx1200 => Generation::Gfx12,
        }
    }
}

/// A family of instruction sets with the same field layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Generation {
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// How many lanes a wave has, and so how wide a lane mask is. On gfx9 it is always 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum WaveSize {
    Wave32,
    Wave64,
}
