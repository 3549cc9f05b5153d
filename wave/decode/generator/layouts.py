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


def extensions(base: Layout, generation: int) -> list[Layout]:
    """The forms of a vector encoding with one more word: SDWA and DPP. A marker takes the place of source 0."""
    src0, extra = base.operands["Src0"], 8 * base.size

    def extend(suffix: str, marker: int, unprobed: int, operands: dict[str, Field]) -> Layout:
        return replace(
            base,
            name=base.name + suffix,
            size=base.size + 4,
            prefix=base.prefix | marker << src0.shift,
            prefix_mask=base.prefix_mask | src0.mask | unprobed << extra,
            operands=base.operands | operands,
        )

    sources = {"Src0": Field(32, 8, scalar_bit=1 << 55)}
    if "Src1" in base.operands:
        sources["Src1"] = Field(9, 8, scalar_bit=1 << 63)
    # The conversions from 8-bit floats can only write a whole register.
    sdwa = replace(extend("Sdwa", 249, 0, sources), trials=(0, 6 << 40))
    if base.name == "Vopc":
        sdwa = replace(sdwa, operands=sdwa.operands | {"Dst": Field(40, 7)}, trials=(1 << 47, 0))
    lanes = {"Src0": Field(extra, 8)}
    # 64-bit operations on gfx90a take no control but row_newbcast.
    trials = tuple(trial | 0x151 << extra + 8 for trial in base.trials)
    dpp = replace(extend("Dpp", 250, 0x1FF << 8, lanes), trials=trials)
    dpp8 = extend("Dpp8", 233, 0xFFFFFF << 8, lanes)
    if base.size == 8:
        return [dpp, dpp8] if generation >= 11 else []
    return {9: [sdwa, dpp], 10: [sdwa, dpp, dpp8]}.get(generation, [dpp, dpp8])


def vector_alu(generation: int) -> list[Layout]:
    dst, src0, src1, rdna = Field(17, 8), Field(0, 9), Field(9, 8), generation >= 10
    long = {"Dst": Field(0, 8), "Src0": Field(32, 9), "Src1": Field(41, 9), "Src2": Field(50, 9)}
    vop3 = layout("Vop3", 8, "110101" if rdna else "110100", Field(16, 10), Sdst=Field(8, 7), **long)
    vop3p = layout("Vop3p", 8, "110011000" if rdna else "110100111", Field(16, 7), **long)
    plain = [
        layout("Vop1", 4, "0111111", Field(9, 8), Dst=dst, Src0=src0),
        replace(layout("Vop2", 4, "0", Field(25, 6), Dst=dst, Src0=src0, Src1=src1), opcode_limit=62),
        layout("Vopc", 4, "0111110", Field(17, 8), Src0=src0, Src1=src1),
        replace(vop3, opcode_limit=1024 if rdna else 896, trials=(0, 126)),
        replace(vop3p, trials=(0, 3 << 59 | 1 << 14)),
    ]
    return [form for base in plain for form in (base, *extensions(base, generation))]


def dual() -> Layout:
    """The second half of VOPD, which has every opcode that the first has. The first is `v_dual_mov_b32 v1, s0`."""
    operands = {"Dst": Field(49, 7, scale=2), "Src0": Field(32, 9), "Src1": Field(41, 8)}
    vopd = layout("Vopd", 8, "1100101000", Field(17, 5), **operands)
    return replace(vopd, prefix=vopd.prefix | 1 << 56, prefix_mask=(1 << 64) - 1)


def scaled_product() -> Layout:
    """A matrix instruction after the two words that give it its scales."""
    operands = {"Dst": Field(64, 8), "Src0": Field(96, 9), "Src1": Field(105, 9), "Src2": Field(114, 9)}
    operands |= {"Scale0": Field(32, 9), "Scale1": Field(41, 9)}
    prefix, prefix_mask = 0xD3AC << 16 | 0x1A7 << 87, 0xFFFF << 16 | 0x1FF << 87
    return Layout("Vop3px", 16, prefix, prefix_mask, (Field(80, 7),), operands, (1 << 75 | 256 << 50, 1 << 75))


def segments(flat: Layout, shift: int, trials: tuple[int, ...]) -> list[Layout]:
    """FLAT and its kin, which differ in two bits."""
    mask = flat.prefix_mask | 3 << shift
    return [
        replace(flat, name=name, prefix=flat.prefix | segment << shift, prefix_mask=mask, trials=trials)
        for segment, name in enumerate(["Flat", "Scratch", "Global"])
    ]


def scalar_memory_and_lds(generation: int) -> list[Layout]:
    rdna = generation >= 10
    opcode = Field(13, 6) if generation >= 12 else Field(18, 8)
    smem = layout("Smem", 8, "111101" if rdna else "110000", opcode, Data0=Field(6, 7))
    smem.operands.update(Base=Field(0, 6, scale=2), Soffset=Field(57, 7))
    ds = layout("Ds", 8, "110110", Field(18 if rdna else 17, 8), Dst=Field(56, 8), Address=Field(32, 8))
    ds.operands.update(Data0=Field(40, 8), Data1=Field(48, 8))
    return [
        replace(smem, trials=(0,) if rdna else (1 << 17 | 1 << 14, 0)),
        replace(ds, trials=(0, 1 << (17 if rdna else 16))),
    ]


def vector_memory(generation: int) -> list[Layout]:
    """Before gfx12."""
    address, data = Field(32, 8), Field(40, 8)
    flat = layout("Flat", 8, "110111", Field(18, 7), Dst=Field(56, 8), Address=address, Data0=data, Base=Field(48, 7))
    buffer = {"Address": address, "Data0": data, "Base": Field(48, 5, scale=4), "Soffset": Field(56, 8)}
    mubuf = layout("Mubuf", 8, "111000", Field(18, 7 if generation == 9 else 8), **buffer)
    mtbuf = layout("Mtbuf", 8, "111010", Field(15, 4), **buffer)
    glc, null, offen = (1 << 14, 124 << 48, 1 << 54) if generation == 11 else (1 << 16, 125 << 48, 1 << 12)
    return [
        *segments(flat, 16 if generation == 11 else 14, (glc, glc | null, 0, null)),
        replace(mubuf, trials=(offen, offen | 1 << 14, 0, 1 << 16)),
        replace(mtbuf, trials=(offen,), opcode=(Field(16, 3), Field(53, 1)) if generation == 10 else mtbuf.opcode),
    ]


def wide_vector_memory() -> list[Layout]:
    """From gfx12 on."""
    address, scalar, returns, null, offen = Field(64, 8), Field(0, 7), 1 << 52, 124, 1 << 62
    flat = layout("Flat", 12, "111011", Field(14, 8), Dst=Field(32, 8), Address=address, Data0=Field(55, 8), Base=scalar)
    buffer = {"Address": address, "Data0": Field(32, 8), "Base": Field(41, 7), "Soffset": scalar}
    untyped = replace(layout("Mubuf", 12, "110001", Field(14, 7), **buffer), trials=(offen, offen | returns, 0))
    untyped = replace(untyped, prefix_mask=untyped.prefix_mask | 1 << 21)
    return [
        *segments(flat, 24, (returns, returns | null, 0, null)),
        untyped,
        replace(untyped, name="Mtbuf", prefix=untyped.prefix | 1 << 21),
    ]


def images(generation: int) -> list[Layout]:
    if generation >= 12:
        trials = (1 << 22, 3 << 22, 15 << 22 | 1 << 4, 1 << 22 | 6, 15 << 22 | 6, 1 << 22 | 1)
        prefixes = {"Mimg": "110100", "Vsample": "111001"}
        return [replace(layout(name, 12, prefix, Field(14, 8)), trials=trials) for name, prefix in prefixes.items()]
    dmask, unorm, msaa = (1 << 8, 1 << 7, 6 << 2) if generation == 11 else (1 << 8, 1 << 12, 6 << 3)
    opcode = {9: (Field(18, 7),), 10: (Field(18, 7), Field(0, 1)), 11: (Field(18, 8),)}[generation]
    trials = (dmask, 3 * dmask, 15 * dmask | unorm | 1 << 15, dmask | msaa)
    return [replace(layout("Mimg", 8, "111100", opcode[0]), opcode=opcode, trials=trials)]


def graphics(generation: int) -> list[Layout]:
    export = layout("Exp", 8, "110001" if generation == 9 else "111110", Field(0, 0))
    if generation >= 11:
        interpolation = replace(layout("Vinterp", 8, "11001101", Field(16, 7)), trials=(0x04020100 << 32,))
        return [export, interpolation, layout("Ldsdir", 4, "11001110", Field(20, 2))]
    return [export, layout("Vintrp", 4, "110101" if generation == 9 else "110010", Field(16, 2))]


def generation_of(processor: str) -> int:
    return int(processor[3:-2])


def layouts(processor: str) -> list[Layout]:
    generation = generation_of(processor)
    return [
        *scalar_alu(),
        *vector_alu(generation),
        *([dual()] if generation >= 11 else []),
        *([scaled_product()] if processor == "gfx950" else []),
        *scalar_memory_and_lds(generation),
        *(wide_vector_memory() if generation >= 12 else vector_memory(generation)),
        *images(generation),
        *graphics(generation),
    ]
