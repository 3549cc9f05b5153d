//! A decoded instruction, in a form that does not depend on how it was encoded.

use crate::shape::Form;
use crate::{Encoding, Opcode, Operand};

/// One instruction. `Display` gives the text that `llvm-objdump` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    /// What it does.
    pub opcode: Opcode,
    /// Its length in bytes, with any literal.
    pub size: u8,
    /// Its operands and modifiers.
    pub body: Body,
    pub(crate) form: Form,
}

impl Inst {
    /// How it was encoded, which does not change what it means.
    pub fn encoding(&self) -> Encoding {
        self.form.encoding
    }
}

/// The operands of an instruction, by the unit that runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    /// Every SOP and VOP encoding.
    Alu(Alu),
    /// VOPD: two vector operations, which both read before either writes. The first has the instruction's opcode.
    Dual([DualHalf; 2]),
    /// SMEM.
    Smem(Smem),
    /// DS.
    Ds(Ds),
    /// FLAT, GLOBAL and SCRATCH.
    Flat(Flat),
    /// MUBUF and MTBUF.
    Buffer(Buffer),
    /// MIMG, which is printed by its name alone.
    Image(Image),
    /// Exports, interpolation and prefetches, which are known by name and length alone.
    Opaque,
}

impl Body {
    /// Whether the instruction's text leaves its operands out.
    pub fn is_printed_by_name(&self) -> bool {
        matches!(self, Self::Image(_) | Self::Opaque)
    }
}

/// A scalar or vector ALU instruction, or one that controls the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Alu {
    /// The result. For a vector compare it is the mask (`None` for `v_cmpx` from gfx10 on). Instructions that
    /// accumulate (`v_fmac`, `v_dot2c`, `s_addk`) also read it.
    pub dst: Option<Operand>,
    /// The carry out, or the flag of `v_div_scale`.
    pub sdst: Option<Operand>,
    /// The sources in assembly order, including a `vcc` or constant that the encoding implies.
    pub sources: Sources,
    /// The immediate of a scalar instruction, or the truth table of `v_bitop3`. It is not among the sources.
    /// A branch goes to `address + 4 + 4 * simm16`.
    pub simm16: i16,
    /// Saturate the result.
    pub clamp: bool,
    /// Scale the result.
    pub omod: Omod,
    /// Bit `i` picks the high half of source `i`: for the low result if the operation is packed.
    /// If it is not, bit 3 sends the result to the high half of `dst`. Some opcodes pick bytes with these bits.
    pub op_sel: u8,
    /// Packed: bit `i` picks the high half of source `i` for the high result.
    /// `v_fma_mix` and `v_mad_mix`: bit `i` says that source `i` is a half.
    pub op_sel_hi: u8,
    /// Packed: bit `i` negates source `i` for the low result. The mix instructions use [`Source::neg`].
    pub neg_lo: u8,
    /// Packed: bit `i` negates source `i` for the high result. The mix instructions use [`Source::abs`].
    pub neg_hi: u8,
    /// The part of `dst` that takes the result.
    pub dst_sel: Select,
    /// What happens to the rest of `dst`.
    pub dst_unused: DstUnused,
    /// Source 0 comes from other lanes.
    pub dpp: Option<Dpp>,
    /// The broadcast controls of a matrix instruction; zero elsewhere.
    pub mfma: Mfma,
}

/// One of the two operations of a VOPD instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DualHalf {
    /// What it does.
    pub opcode: Opcode,
    /// The result.
    pub dst: Operand,
    /// As in [`Alu::sources`].
    pub sources: Sources,
    pub(crate) shape_index: u16,
}

impl From<DualHalf> for Alu {
    fn from(DualHalf { dst, sources, .. }: DualHalf) -> Self {
        Self { dst: Some(dst), sources, ..Self::default() }
    }
}

/// Up to three sources. Dereferences to a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sources {
    items: [Source; 3],
    len: u8,
}

impl Sources {
    pub(crate) fn push(&mut self, source: Source) {
        self.items[usize::from(self.len)] = source;
        self.len += 1;
    }
}

impl Default for Sources {
    fn default() -> Self {
        Self { items: [Operand::Int(0).into(); 3], len: 0 }
    }
}

impl std::ops::Deref for Sources {
    type Target = [Source];

    fn deref(&self) -> &[Source] {
        &self.items[..usize::from(self.len)]
    }
}

/// An operand and its input modifiers, which apply in the order `select`, `abs`, `neg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    /// Where the value comes from.
    pub operand: Operand,
    /// The part of it to use, moved down to bit 0.
    pub select: Select,
    /// Extend that part with its sign, not with zeros.
    pub sext: bool,
    /// Clear the floating-point sign.
    pub abs: bool,
    /// Flip the floating-point sign.
    pub neg: bool,
}

impl From<Operand> for Source {
    fn from(operand: Operand) -> Self {
        Self { operand, select: Select::Dword, sext: false, abs: false, neg: false }
    }
}

/// A part of a register (SDWA).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Select {
    Byte0,
    Byte1,
    Byte2,
    Byte3,
    Word0,
    Word1,
    #[default]
    Dword,
}

/// What fills the bits of the destination outside [`Alu::dst_sel`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DstUnused {
    /// Zeros.
    #[default]
    Pad,
    /// The sign above, zeros below.
    Sext,
    /// The old contents.
    Preserve,
}

/// A factor on a floating-point result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Omod {
    #[default]
    None,
    Mul2,
    Mul4,
    Div2,
}

/// The lane shuffle of a DPP16 or DPP8 instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dpp {
    /// Which lane each lane reads.
    pub control: DppControl,
    /// Bit `i` lets row `i` (16 lanes) write. All ones for DPP8.
    pub row_mask: u8,
    /// Bit `i` lets lanes `4i..4i + 4` of each row write. All ones for DPP8.
    pub bank_mask: u8,
    /// A lane with no valid source reads zero, where otherwise it would not write. False for DPP8.
    pub bound_ctrl: bool,
    /// Inactive lanes are valid sources (from gfx10 on).
    pub fetch_inactive: bool,
}

/// Which lane each lane reads. A row is 16 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DppControl {
    /// Lane `i` of each four reads lane `[i]` of them.
    QuadPerm([u8; 4]),
    /// Lane `i` reads lane `i + n` of its row.
    RowShl(u8),
    /// Lane `i` reads lane `i - n` of its row.
    RowShr(u8),
    /// Lane `i` reads lane `(i - n) mod 16` of its row.
    RowRor(u8),
    /// Lane `i` reads lane `i + 1`.
    WaveShl,
    /// Lane `i` reads lane `(i + 1) mod 64`.
    WaveRol,
    /// Lane `i` reads lane `i - 1`.
    WaveShr,
    /// Lane `i` reads lane `(i - 1) mod 64`.
    WaveRor,
    /// Reverses each row.
    RowMirror,
    /// Reverses each eight lanes.
    RowHalfMirror,
    /// Each row reads the last lane of the row before.
    RowBcast15,
    /// Rows 2 and 3 read lane 31.
    RowBcast31,
    /// Each lane reads lane `n` of its row: `row_share` on gfx10, `row_newbcast` on gfx90a.
    RowShare(u8),
    /// Lane `i` reads lane `i ^ n` of its row.
    RowXmask(u8),
    /// DPP8: lane `i` of each eight reads lane `[i]` of them.
    Dpp8([u8; 8]),
}

/// The broadcast controls of a matrix instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mfma {
    /// One block of A is broadcast to `2^cbsz` blocks. Where the name leaves the formats open, this is that of A.
    pub cbsz: u8,
    /// Which block of A that is.
    pub abid: u8,
    /// The lane pattern applied to B. For doubles from gfx942 on, bit `i` negates source `i`. Or else the format of B.
    pub blgp: u8,
    /// The exponents by which A and B are scaled. Bit `i` of [`Alu::op_sel`] and of [`Alu::op_sel_hi`] picks the byte.
    pub scales: Option<[Operand; 2]>,
}

/// How a memory instruction treats the caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Before gfx12. From gfx942 on, `glc`, `slc` and `scc` are called `sc0`, `nt` and `sc1`.
    Bits {
        /// Globally coherent; an atomic returns the old value.
        glc: bool,
        /// System-level coherent.
        slc: bool,
        /// Device-level coherent (from gfx10 on).
        dlc: bool,
        /// System coherent (from gfx90a on).
        scc: bool,
    },
    /// From gfx12 on.
    Scoped {
        /// How soon the data will be wanted again. With bit 0 an atomic returns the old value.
        hint: u8,
        /// Who must see the access: the compute unit (0), the shader engine, the device, or the system (3).
        scope: u8,
    },
}

impl Policy {
    /// Whether an atomic operation returns the old value.
    pub fn returns(self) -> bool {
        match self {
            Self::Bits { glc, .. } => glc,
            Self::Scoped { hint, .. } => hint & 1 != 0,
        }
    }

    /// Whether a load must see what other compute units have stored.
    pub fn is_coherent(self) -> bool {
        match self {
            // With the first two bits set, a load only asks not to be cached.
            Self::Bits { glc, slc, scc, .. } => scc || glc && !slc,
            Self::Scoped { scope, .. } => scope != 0,
        }
    }
}

/// A scalar memory instruction. The address is `base + soffset + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Smem {
    /// The registers loaded, stored or (for an atomic) both.
    pub data: Option<Operand>,
    /// A 64-bit address, or a 128-bit buffer resource.
    pub base: Option<Operand>,
    /// A register that holds a byte offset. Never `null`.
    pub soffset: Option<Operand>,
    /// A byte offset.
    pub offset: i32,
    /// How it treats the caches.
    pub policy: Policy,
}

/// An LDS or GDS instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ds {
    /// The registers loaded or returned.
    pub vdst: Option<Operand>,
    /// The byte address.
    pub address: Option<Operand>,
    /// The first value.
    pub data0: Option<Operand>,
    /// The second value.
    pub data1: Option<Operand>,
    /// A byte offset, or the pattern of `ds_swizzle`. Instructions with two addresses split it into
    /// [`Ds::offset0`] and [`Ds::offset1`].
    pub offset: u16,
    /// Use the global data share.
    pub gds: bool,
}

impl Ds {
    /// The first offset of a two-address instruction, in elements.
    pub fn offset0(&self) -> u8 {
        self.offset.to_le_bytes()[0]
    }

    /// The second offset of a two-address instruction, in elements.
    pub fn offset1(&self) -> u8 {
        self.offset.to_le_bytes()[1]
    }
}

/// A flat, global or scratch instruction. The address is `saddr + address + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flat {
    /// The registers loaded, or returned by an atomic whose policy says so.
    pub vdst: Option<Operand>,
    /// The registers stored, or the operand of an atomic.
    pub data: Option<Operand>,
    /// Per lane: a 64-bit address, or an unsigned 32-bit offset if there is `saddr` or this is scratch.
    pub address: Option<Operand>,
    /// The scalar base, `None` if it is `off`.
    pub saddr: Option<Operand>,
    /// A byte offset.
    pub offset: i32,
    /// How it treats the caches.
    pub policy: Policy,
    /// Load into LDS; there is no `vdst`.
    pub lds: bool,
}

/// A buffer instruction, typed or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The registers loaded, stored or (for an atomic that returns) both.
    pub data: Option<Operand>,
    /// The index if `idxen`, then the byte offset if `offen`.
    pub address: Option<Operand>,
    /// The 128-bit buffer resource. Only cache operations lack it.
    pub resource: Option<Operand>,
    /// A byte offset, in a register or an inline constant. Only cache operations lack it.
    pub soffset: Option<Operand>,
    /// A byte offset.
    pub offset: i32,
    /// The raw 7-bit format of a typed instruction.
    pub format: Option<u8>,
    /// `address` holds a byte offset.
    pub offen: bool,
    /// `address` holds an index.
    pub idxen: bool,
    /// How it treats the caches.
    pub policy: Policy,
    /// Load into LDS; there is no `data`.
    pub lds: bool,
    /// The last register of `data` takes a fault status.
    pub tfe: bool,
}

/// An image instruction. How many registers each operand has follows from its name, `dmask` and the image's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// The first register that is loaded or stored.
    pub data: Operand,
    /// The vector register of each word of the address, for as many words as there can be.
    pub address: [u8; 13],
    /// The first of the scalar registers that describe the image.
    pub resource: u8,
    /// Likewise for the sampler, if the instruction samples.
    pub sampler: u8,
    /// A bit for each channel that is loaded or stored.
    pub dmask: u8,
    /// The axes, as a descriptor's type less 8. Before gfx10 only the descriptor tells.
    pub dim: Option<u8>,
    /// Coordinates count texels, whatever the sampler says.
    pub unorm: bool,
    /// How it treats the caches.
    pub policy: Policy,
    /// Two channels share each data register.
    pub d16: bool,
    /// Any of the bits for 16-bit addresses, short descriptors and fault status is set.
    pub is_unusual: bool,
}
