"""Where each encoding keeps its opcode and operands. Everything else is found by probing."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Field:
    """A run of bits in an instruction."""

    shift: int
    width: int
    scale: int = 1  # The field holds a register number divided by this.
    scalar_bit: int = 0  # SDWA keeps the ninth bit of a source apart, and inverted.

    @property
    def mask(self) -> int:
        return ((1 << self.width) - 1) << self.shift | self.scalar_bit

    def set(self, bits: int, value: int) -> int:
        placed = (value // self.scale) % (1 << self.width) << self.shift
        return bits & ~self.mask | placed | (self.scalar_bit if value < 256 else 0)


@dataclass(frozen=True)
class Layout:
    """An encoding in one generation."""

    name: str  # A variant of `Encoding`.
    size: int
    prefix: int  # The bits that select the encoding...
    prefix_mask: int  # ...and where they lie, with any others that must not be probed.
    opcode: tuple[Field, ...]  # Low bits first.
    operands: dict[str, Field] = field(default_factory=dict)  # By variant of `Field`.
    trials: tuple[int, ...] = (0,)  # Bits to try setting, in turn, until LLVM accepts an opcode.
    opcode_limit: int = 1 << 10  # Higher numbers spell other encodings.

    def numbers(self) -> range:
        return range(min(self.opcode_limit, 1 << sum(part.width for part in self.opcode)))

    def encode(self, number: int) -> int:
        bits = self.prefix
        for part in self.opcode:
            bits = part.set(bits, number)
            number >>= part.width
        return bits


def layout(name: str, size: int, prefix: str, opcode: Field, **operands: Field) -> Layout:
    """A layout that is selected by the top bits of its first word, given in binary."""
    shift = 32 - len(prefix)
    return Layout(name, size, int(prefix, 2) << shift, (1 << 32) - (1 << shift), (opcode,), operands)


def scalar_alu() -> list[Layout]:
    dst, src0, src1, simm16 = Field(16, 7), Field(0, 8), Field(8, 8), Field(0, 16)
    return [
        replace(layout("Sop2", 4, "10", Field(23, 7), Dst=dst, Src0=src0, Src1=src1), opcode_limit=96),
        replace(layout("Sopk", 4, "1011", Field(23, 5), Dst=dst, Simm16=simm16), opcode_limit=29),
        layout("Sop1", 4, "101111101", Field(8, 8), Dst=dst, Src0=src0),
        layout("Sopc", 4, "101111110", Field(16, 7), Src0=src0, Src1=src1),
        layout("Sopp", 4, "101111111", Field(16, 7), Simm16=simm16),
    ]


def extensions(short: Layout, gfx10: bool) -> list[Layout]:
    """The SDWA and DPP forms of a 32-bit vector encoding."""

    def extend(suffix: str, marker: int, unprobed: int, operands: dict[str, Field]) -> Layout:
        return replace(
            short,
            name=short.name + suffix,
            size=8,
            prefix=short.prefix | marker,
            prefix_mask=short.prefix_mask | 0x1FF | unprobed,
            operands=short.operands | operands,
        )

    sources = {"Src0": Field(32, 8, scalar_bit=1 << 55)}
    if "Src1" in short.operands:
        sources["Src1"] = Field(9, 8, scalar_bit=1 << 63)
    # The conversions from 8-bit floats can only write a whole register.
    sdwa = replace(extend("Sdwa", 249, 0, sources), trials=(0, 6 << 40))
    if short.name == "Vopc":
        sdwa = replace(sdwa, operands=sdwa.operands | {"Dst": Field(40, 7)}, trials=(1 << 47, 0))
    lanes = {"Src0": Field(32, 8)}
    # 64-bit operations on gfx90a take no control but row_newbcast.
    dpp = replace(extend("Dpp", 250, 0x1FF << 40, lanes), trials=(0x151 << 40,))
    return [sdwa, dpp] + ([extend("Dpp8", 233, 0xFFFFFF << 40, lanes)] if gfx10 else [])


def vector_alu(gfx10: bool) -> list[Layout]:
    dst, src0, src1 = Field(17, 8), Field(0, 9), Field(9, 8)
    short = [
        layout("Vop1", 4, "0111111", Field(9, 8), Dst=dst, Src0=src0),
        replace(layout("Vop2", 4, "0", Field(25, 6), Dst=dst, Src0=src0, Src1=src1), opcode_limit=62),
        layout("Vopc", 4, "0111110", Field(17, 8), Src0=src0, Src1=src1),
    ]
    long = {"Dst": Field(0, 8), "Src0": Field(32, 9), "Src1": Field(41, 9), "Src2": Field(50, 9)}
    vop3 = layout("Vop3", 8, "110101" if gfx10 else "110100", Field(16, 10), Sdst=Field(8, 7), **long)
    vop3p = layout("Vop3p", 8, "110011000" if gfx10 else "110100111", Field(16, 7), **long)
    return [
        *(form for base in short for form in (base, *extensions(base, gfx10))),
        replace(vop3, opcode_limit=1024 if gfx10 else 896, trials=(0, 126)),
        replace(vop3p, trials=(0, 3 << 59 | 1 << 14)),
    ]


def memory(gfx10: bool) -> list[Layout]:
    address, data, dst = Field(32, 8), Field(40, 8), Field(56, 8)
    smem = layout("Smem", 8, "111101" if gfx10 else "110000", Field(18, 8), Data0=Field(6, 7))
    smem.operands.update(Base=Field(0, 6, scale=2), Soffset=Field(57, 7))
    ds = layout("Ds", 8, "110110", Field(18 if gfx10 else 17, 8), Dst=dst, Address=address, Data0=data)
    ds.operands.update(Data1=Field(48, 8))
    flat = layout("Flat", 8, "110111", Field(18, 7), Dst=dst, Address=address, Data0=data, Base=Field(48, 7))
    buffer = {"Address": address, "Data0": data, "Base": Field(48, 5, scale=4), "Soffset": Field(56, 8)}
    mubuf = layout("Mubuf", 8, "111000", Field(18, 8 if gfx10 else 7), **buffer)
    mtbuf = layout("Mtbuf", 8, "111010", Field(15, 4), **buffer)
    glc, offen, lds = 1 << 16, 1 << 12, 1 << 16
    segments = [
        replace(
            flat,
            name=name,
            prefix=flat.prefix | segment << 14,
            prefix_mask=flat.prefix_mask | 3 << 14,
            trials=(glc, glc | 125 << 48, 0, 125 << 48),
        )
        for segment, name in enumerate(["Flat", "Scratch", "Global"])
    ]
    return [
        replace(smem, trials=(0,) if gfx10 else (1 << 17 | 1 << 14, 0)),
        replace(ds, trials=(0, 1 << (17 if gfx10 else 16))),
        *segments,
        replace(mubuf, trials=(offen, offen | 1 << 14, 0, lds)),
        replace(mtbuf, trials=(offen,), opcode=(Field(16, 3), Field(53, 1)) if gfx10 else mtbuf.opcode),
    ]


def graphics(gfx10: bool) -> list[Layout]:
    mimg = layout("Mimg", 8, "111100", Field(18, 7))
    dmask, unorm_r128, msaa = 1 << 8, 1 << 12 | 1 << 15, 6 << 3
    return [
        replace(
            mimg,
            opcode=mimg.opcode + ((Field(0, 1),) if gfx10 else ()),
            trials=(dmask, 3 * dmask, 15 * dmask | unorm_r128, dmask | msaa),
        ),
        layout("Exp", 8, "111110" if gfx10 else "110001", Field(0, 0)),
        layout("Vintrp", 4, "110010" if gfx10 else "110101", Field(16, 2)),
    ]


def layouts(processor: str) -> list[Layout]:
    gfx10 = processor.startswith("gfx10")
    return scalar_alu() + vector_alu(gfx10) + memory(gfx10) + graphics(gfx10)
