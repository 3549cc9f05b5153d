//! The 64-byte kernel descriptor: what the hardware needs to know to start a kernel's waves.

use crate::isa::Processor;

/// How floating-point results are rounded when a wave starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RoundMode {
    /// To nearest, ties to even.
    NearestEven,
    /// Towards positive infinity.
    Up,
    /// Towards negative infinity.
    Down,
    /// Towards zero.
    TowardZero,
}

/// What happens to denormal numbers when a wave starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DenormalMode {
    /// Inputs and results become zero.
    FlushBoth,
    /// Only results become zero.
    FlushResults,
    /// Only inputs become zero.
    FlushInputs,
    /// Denormals are kept.
    Keep,
}

/// An input that a kernel can ask for in its user SGPRs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UserSgpr {
    /// The buffer descriptor of the queue's scratch memory.
    PrivateSegmentBuffer,
    /// The address of the AQL dispatch packet.
    DispatchPointer,
    /// The address of the `amd_queue_t`.
    QueuePointer,
    /// The address of the kernel arguments.
    KernargPointer,
    /// The 64-bit index of the dispatch packet.
    DispatchId,
    /// The base of scratch memory, for flat addressing.
    FlatScratchInit,
    /// Private bytes per work-item.
    PrivateSegmentSize,
}

impl UserSgpr {
    /// All inputs, in the order in which the enabled ones are packed from `s0`.
    pub const ALL: [Self; 7] = [
        Self::PrivateSegmentBuffer,
        Self::DispatchPointer,
        Self::QueuePointer,
        Self::KernargPointer,
        Self::DispatchId,
        Self::FlatScratchInit,
        Self::PrivateSegmentSize,
    ];

    /// How many registers the input takes.
    pub const fn width(self) -> u32 {
        match self {
            Self::PrivateSegmentBuffer => 4,
            Self::PrivateSegmentSize => 1,
            _ => 2,
        }
    }
}

/// A kernel descriptor. Any 64 bytes parse; the accessors name its bit fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelDescriptor([u8; Self::SIZE]);

// Byte offsets of the words that hold bit fields.
const RSRC3: usize = 44;
const RSRC1: usize = 48;
const RSRC2: usize = 52;
const PROPERTIES: usize = 56;

impl KernelDescriptor {
    /// The size, and the alignment, of a descriptor.
    pub const SIZE: usize = 64;

    /// Wraps a descriptor's bytes.
    pub const fn from_bytes(bytes: &[u8; Self::SIZE]) -> Self {
        Self(*bytes)
    }

    /// Reads the descriptor at the start of `bytes`, if there are enough of them. It may also be the
    /// `amd_kernel_code_t` of code object version 2.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut descriptor = *bytes.first_chunk()?;
        // That has a machine kind of 1 and a generation here, where a later one has a much smaller size of arguments.
        if let [1, 0, 6..=10, 0] = descriptor[8..12] {
            // The entry, the two registers and the user SGPRs have kept their places.
            let has_dynamic_stack = descriptor[58] >> 4 & 1;
            descriptor[..12].copy_from_slice(
                &[bytes.get(64..68)?, bytes.get(60..64)?, bytes.get(72..76)?].concat(),
            );
            descriptor[24..48].fill(0);
            descriptor[56] &= 0x7f;
            descriptor[57] = descriptor[57] & 4 | has_dynamic_stack << 3;
            descriptor[58..].fill(0);
        }
        Some(Self(descriptor))
    }

    /// The descriptor as it is stored.
    pub const fn as_bytes(&self) -> &[u8; Self::SIZE] {
        &self.0
    }

    /// LDS bytes per workgroup, before any that the launch adds.
    pub fn group_segment_fixed_size(&self) -> u32 {
        self.word(0)
    }

    /// Private bytes per work-item, before any dynamic stack.
    pub fn private_segment_fixed_size(&self) -> u32 {
        self.word(4)
    }

    /// The size of the kernel arguments, or 0 if it is not stated.
    pub fn kernarg_size(&self) -> u32 {
        self.word(8)
    }

    /// The distance in bytes from the descriptor to the kernel's first instruction.
    pub fn entry_offset(&self) -> i64 {
        i64::from(self.word(20).cast_signed()) << 32 | i64::from(self.word(16))
    }

    /// The raw `COMPUTE_PGM_RSRC1` word.
    pub fn rsrc1(&self) -> u32 {
        self.word(RSRC1)
    }

    /// The raw `COMPUTE_PGM_RSRC2` word.
    pub fn rsrc2(&self) -> u32 {
        self.word(RSRC2)
    }

    /// The raw `COMPUTE_PGM_RSRC3` word.
    pub fn rsrc3(&self) -> u32 {
        self.word(RSRC3)
    }

    /// Whether the kernel asks for `input`.
    pub fn enables(&self, input: UserSgpr) -> bool {
        self.flag(PROPERTIES, input as u32)
    }

    /// The enabled inputs, each with its first register. Preloaded arguments follow the last.
    pub fn user_sgprs(&self) -> impl Iterator<Item = (UserSgpr, u32)> {
        UserSgpr::ALL.into_iter().filter(|&input| self.enables(input)).scan(0, |next, input| {
            let first = *next;
            *next += input.width();
            Some((input, first))
        })
    }

    /// Lanes per wave: 32 or 64.
    pub fn wave_size(&self) -> u32 {
        if self.flag(PROPERTIES, 10) { 32 } else { 64 }
    }

    /// Whether the stack may grow past the fixed private size.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.flag(PROPERTIES, 11)
    }

    /// How many dwords of the kernel arguments are preloaded into user SGPRs.
    pub fn kernarg_preload_length(&self) -> u32 {
        self.field(PROPERTIES, 16, 7)
    }

    /// The first preloaded dword of the kernel arguments.
    pub fn kernarg_preload_offset(&self) -> u32 {
        self.field(PROPERTIES, 23, 9)
    }

    /// VGPRs allocated per lane, accumulation registers included where they share the file.
    pub fn vgpr_count(&self, processor: &Processor) -> u32 {
        let block = if processor.unified_register_file || self.wave_size() == 32 { 8 } else { 4 };
        (self.field(RSRC1, 0, 6) + 1) * block
    }

    /// The encoded number of SGPR blocks; always 0 from gfx10.
    pub fn sgpr_blocks(&self) -> u32 {
        self.field(RSRC1, 6, 4)
    }

    /// Rounding of f32 results.
    pub fn round_mode_f32(&self) -> RoundMode {
        self.round_mode(12)
    }

    /// Rounding of f16 and f64 results.
    pub fn round_mode_f16_f64(&self) -> RoundMode {
        self.round_mode(14)
    }

    /// Handling of f32 denormals.
    pub fn denormal_mode_f32(&self) -> DenormalMode {
        self.denormal_mode(16)
    }

    /// Handling of f16 and f64 denormals.
    pub fn denormal_mode_f16_f64(&self) -> DenormalMode {
        self.denormal_mode(18)
    }

    /// Whether clamping turns NaN into zero (up to gfx11).
    pub fn dx10_clamp(&self) -> bool {
        self.flag(RSRC1, 21)
    }

    /// Whether signalling NaNs are quieted as IEEE 754 asks (up to gfx11).
    pub fn ieee_mode(&self) -> bool {
        self.flag(RSRC1, 23)
    }

    /// Whether f16 overflow gives the largest finite value rather than infinity.
    pub fn f16_overflow_clamp(&self) -> bool {
        self.flag(RSRC1, 26)
    }

    /// Whether a workgroup may span both compute units of a workgroup processor (from gfx10).
    pub fn workgroup_processor_mode(&self) -> bool {
        self.flag(RSRC1, 29)
    }

    /// Whether loads and samples complete in order (from gfx10).
    pub fn memory_ordered(&self) -> bool {
        self.flag(RSRC1, 30)
    }

    /// Whether waves are scheduled so that each makes progress (from gfx10).
    pub fn forward_progress(&self) -> bool {
        self.flag(RSRC1, 31)
    }

    /// Whether the wave gets scratch memory: its offset as the last system SGPR, or `FLAT_SCRATCH`
    /// where scratch is architected.
    pub fn enables_private_segment(&self) -> bool {
        self.flag(RSRC2, 0)
    }

    /// The register at which system SGPRs start. It may lie past the last enabled user SGPR.
    pub fn user_sgpr_count(&self) -> u32 {
        self.field(RSRC2, 1, 5)
    }

    /// Which of the workgroup ids x, y and z arrive in system SGPRs.
    pub fn enables_workgroup_ids(&self) -> [bool; 3] {
        [7, 8, 9].map(|bit| self.flag(RSRC2, bit))
    }

    /// Whether the workgroup information word follows the workgroup ids.
    pub fn enables_workgroup_info(&self) -> bool {
        self.flag(RSRC2, 10)
    }

    /// How many work-item ids are set up: 1 (x), 2 (x, y) or 3 (x, y, z).
    pub fn workitem_id_count(&self) -> u32 {
        (self.field(RSRC2, 11, 2) + 1).min(3)
    }

    /// The encoded LDS size. Compilers leave it 0: the dispatch packet has the real one.
    pub fn lds_blocks(&self) -> u32 {
        self.field(RSRC2, 15, 9)
    }

    /// The mask of arithmetic exceptions that trap.
    pub fn exception_enables(&self) -> u32 {
        self.field(RSRC2, 24, 7)
    }

    /// The VGPR that is the first accumulation register, where the file is unified.
    pub fn accumulation_offset(&self) -> u32 {
        (self.field(RSRC3, 0, 6) + 1) * 4
    }

    /// Whether a workgroup's waves may run on different compute units (gfx90a, gfx942).
    pub fn split_workgroups(&self) -> bool {
        self.flag(RSRC3, 16)
    }

    /// Blocks of VGPRs shared between the halves of a wave64 (gfx10, gfx11).
    pub fn shared_vgpr_blocks(&self) -> u32 {
        self.field(RSRC3, 0, 4)
    }

    fn round_mode(&self, low: u32) -> RoundMode {
        use RoundMode::*;
        [NearestEven, Up, Down, TowardZero][self.field(RSRC1, low, 2) as usize]
    }

    fn denormal_mode(&self, low: u32) -> DenormalMode {
        use DenormalMode::*;
        [FlushBoth, FlushResults, FlushInputs, Keep][self.field(RSRC1, low, 2) as usize]
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.0.as_chunks().0[offset / 4])
    }

    fn field(&self, word: usize, low: u32, width: u32) -> u32 {
        (self.word(word) >> low) & ((1 << width) - 1)
    }

    fn flag(&self, word: usize, bit: u32) -> bool {
        self.field(word, bit, 1) != 0
    }
}
