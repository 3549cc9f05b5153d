//! The table of processors.

use std::fmt;
use std::hash::{Hash, Hasher};

/// An instruction set version: gfx90a is 9.0.10.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The generation.
    pub major: u8,
    /// The family within the generation.
    pub minor: u8,
    /// The chip within the family.
    pub step: u8,
}

/// One entry of the ISA table: a chip, or a generic target that stands for a family of chips.
#[non_exhaustive]
pub struct Processor {
    /// LLVM's name, such as `gfx90a` or `gfx10-3-generic`.
    pub name: &'static str,
    /// The low byte of a code object's `e_flags`.
    pub elf_code: u8,
    /// The instruction set version.
    pub version: Version,
    /// Lanes in a wave unless the compiler is told otherwise. Each kernel's descriptor has its own.
    pub wave_size: u32,
    /// Whether the processor has an xnack mode.
    pub supports_xnack: bool,
    /// Whether the processor has an sramecc mode.
    pub supports_sramecc: bool,
    /// Whether this is a generic target rather than a chip.
    pub is_generic: bool,
    /// Whether the chip only exists as part of a CPU, whose memory it shares.
    pub is_integrated: bool,
    /// Work-item ids arrive as three 10-bit fields of `v0`, not in `v0`, `v1` and `v2`.
    pub packed_workitem_ids: bool,
    /// `FLAT_SCRATCH` arrives set, and the three scratch SGPR inputs do not exist.
    pub architected_scratch: bool,
    /// Workgroup ids arrive in `ttmp9` and `ttmp7`, and the wave index in `ttmp8`.
    pub architected_workgroup_ids: bool,
    /// Kernel arguments can be preloaded into user SGPRs.
    pub kernarg_preload: bool,
    /// Accumulation registers share the VGPR file, from the descriptor's accumulation offset.
    pub unified_register_file: bool,
    /// Each SIMD has half as many VGPRs again as is usual for the generation.
    pub large_register_file: bool,
    /// The ELF code of the generic target that covers this chip.
    family: Option<u8>,
}

impl Processor {
    /// Every known processor, chips first and oldest first.
    pub fn all() -> &'static [Processor] {
        PROCESSORS
    }

    /// Looks a processor up by LLVM's name for it.
    pub fn from_name(name: &str) -> Option<&'static Processor> {
        PROCESSORS.iter().find(|processor| processor.name == name)
    }

    /// Looks a processor up by the low byte of `e_flags`.
    pub fn from_elf_code(code: u8) -> Option<&'static Processor> {
        PROCESSORS.iter().find(|processor| processor.elf_code == code)
    }

    /// The generic target whose code also runs on this chip.
    pub fn generic_family(&self) -> Option<&'static Processor> {
        self.family.and_then(Self::from_elf_code)
    }

    const fn new(name: &'static str, elf_code: u8, [major, minor, step]: [u8; 3]) -> Self {
        let cdna3_or_later = major == 9 && minor >= 4;
        let cdna2_or_later = cdna3_or_later || (major == 9 && step == 10);
        Self {
            name,
            elf_code,
            version: Version { major, minor, step },
            wave_size: if major >= 10 { 32 } else { 64 },
            supports_xnack: matches!((major, minor, step), (8, 0, 1) | (8 | 10, 1, _) | (9, _, _)),
            supports_sramecc: cdna2_or_later || matches!((major, step), (9, 6 | 8)),
            is_generic: false,
            is_integrated: false,
            packed_workitem_ids: cdna2_or_later || major >= 11,
            architected_scratch: cdna3_or_later || major >= 11,
            architected_workgroup_ids: major >= 12,
            kernarg_preload: cdna2_or_later,
            unified_register_file: cdna2_or_later,
            large_register_file: matches!(
                (major, minor, step),
                (11, 0, 0 | 1) | (11, 5, 1) | (12, _, _)
            ),
            family: None,
        }
    }

    const fn within(self, family: u8) -> Self {
        Self { family: Some(family), ..self }
    }

    const fn generic(self) -> Self {
        // Some chips of gfx11 have the smaller register file, and generic code has to fit them all.
        Self { is_generic: true, large_register_file: self.version.major >= 12, ..self }
    }

    const fn integrated(self) -> Self {
        Self { is_integrated: true, ..self }
    }
}

const GFX9: u8 = 0x51;
const GFX9_4: u8 = 0x5f;
const GFX10_1: u8 = 0x52;
const GFX10_3: u8 = 0x53;
const GFX11: u8 = 0x54;
const GFX12: u8 = 0x59;

static PROCESSORS: &[Processor] = &[
    Processor::new("gfx801", 0x28, [8, 0, 1]).integrated(),
    Processor::new("gfx802", 0x29, [8, 0, 2]),
    Processor::new("gfx803", 0x2a, [8, 0, 3]),
    Processor::new("gfx805", 0x3c, [8, 0, 5]),
    Processor::new("gfx810", 0x2b, [8, 1, 0]).integrated(),
    Processor::new("gfx900", 0x2c, [9, 0, 0]).within(GFX9),
    Processor::new("gfx902", 0x2d, [9, 0, 2]).within(GFX9).integrated(),
    Processor::new("gfx904", 0x2e, [9, 0, 4]).within(GFX9),
    Processor::new("gfx906", 0x2f, [9, 0, 6]).within(GFX9),
    Processor::new("gfx908", 0x30, [9, 0, 8]),
    Processor::new("gfx909", 0x31, [9, 0, 9]).within(GFX9).integrated(),
    Processor::new("gfx90a", 0x3f, [9, 0, 10]),
    Processor::new("gfx90c", 0x32, [9, 0, 12]).within(GFX9).integrated(),
    Processor::new("gfx940", 0x40, [9, 4, 0]),
    Processor::new("gfx941", 0x4b, [9, 4, 1]),
    Processor::new("gfx942", 0x4c, [9, 4, 2]).within(GFX9_4),
    Processor::new("gfx950", 0x4f, [9, 5, 0]).within(GFX9_4),
    Processor::new("gfx1010", 0x33, [10, 1, 0]).within(GFX10_1),
    Processor::new("gfx1011", 0x34, [10, 1, 1]).within(GFX10_1),
    Processor::new("gfx1012", 0x35, [10, 1, 2]).within(GFX10_1),
    Processor::new("gfx1013", 0x42, [10, 1, 3]).within(GFX10_1).integrated(),
    Processor::new("gfx1030", 0x36, [10, 3, 0]).within(GFX10_3),
    Processor::new("gfx1031", 0x37, [10, 3, 1]).within(GFX10_3),
    Processor::new("gfx1032", 0x38, [10, 3, 2]).within(GFX10_3),
    Processor::new("gfx1033", 0x39, [10, 3, 3]).within(GFX10_3).integrated(),
    Processor::new("gfx1034", 0x3e, [10, 3, 4]).within(GFX10_3),
    Processor::new("gfx1035", 0x3d, [10, 3, 5]).within(GFX10_3).integrated(),
    Processor::new("gfx1036", 0x45, [10, 3, 6]).within(GFX10_3).integrated(),
    Processor::new("gfx1100", 0x41, [11, 0, 0]).within(GFX11),
    Processor::new("gfx1101", 0x46, [11, 0, 1]).within(GFX11),
    Processor::new("gfx1102", 0x47, [11, 0, 2]).within(GFX11),
    Processor::new("gfx1103", 0x44, [11, 0, 3]).within(GFX11).integrated(),
    Processor::new("gfx1150", 0x43, [11, 5, 0]).within(GFX11).integrated(),
    Processor::new("gfx1151", 0x4a, [11, 5, 1]).within(GFX11).integrated(),
    Processor::new("gfx1152", 0x55, [11, 5, 2]).within(GFX11).integrated(),
    Processor::new("gfx1153", 0x58, [11, 5, 3]).within(GFX11).integrated(),
    Processor::new("gfx1200", 0x48, [12, 0, 0]).within(GFX12),
    Processor::new("gfx1201", 0x4e, [12, 0, 1]).within(GFX12),
    Processor::new("gfx9-generic", GFX9, [9, 0, 0]).generic(),
    Processor::new("gfx9-4-generic", GFX9_4, [9, 4, 0]).generic(),
    Processor::new("gfx10-1-generic", GFX10_1, [10, 1, 0]).generic(),
    Processor::new("gfx10-3-generic", GFX10_3, [10, 3, 0]).generic(),
    Processor::new("gfx11-generic", GFX11, [11, 0, 0]).generic(),
    Processor::new("gfx12-generic", GFX12, [12, 0, 0]).generic(),
];

impl PartialEq for Processor {
    fn eq(&self, other: &Self) -> bool {
        self.elf_code == other.elf_code
    }
}

impl Eq for Processor {}

impl Hash for Processor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.elf_code.hash(state);
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
