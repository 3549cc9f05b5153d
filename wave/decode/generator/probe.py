"""Finds an opcode's `Shape` (see src/shape.rs) by changing its bits and reading LLVM's text."""

import re
from dataclasses import dataclass
from functools import cached_property

from layouts import Field, Layout
from llvm import Disassembler

LITERAL = 0x12345678
REGISTER = 32  # Aligned for a tuple of any size.
PROBED_REGISTER = re.compile(r"\b([sva])(?:32\b|\[32:(\d+)\])")
HALF_REGISTER = re.compile(r"\bv\d+\.[lh]")
SUFFIX = re.compile(r"_(e32|e64|sdwa|dpp|e64_dpp)$")
ONE, HALF, INVERSE_TWO_PI, LITERAL_FOLLOWS, VGPR = 129, 240, 248, 255, 256  # Operand codes.

# SOPK has one register field. These instructions read it and do not write it.
SOPK_READERS = re.compile(r"s_(cmpk|setreg|waitcnt|cbranch)")

# Graphics, and hints about memory.
OPAQUE = re.compile(r"v_interp|s_atc_probe|s_(buffer_)?prefetch_")

# How LLVM prints the immediates 0, 4 and 0x1041, for each variant of `Immediate`.
IMMEDIATES = {
    r"0x0 0x4 0x1041": "Hex",
    r"0 4 4161": "Decimal",
    r" 4 4161": "Optional",
    r"0 4 0x(10)?41": "Small",
    r"vmcnt.*": "Waitcnt",
    r"hwreg.*": "Hwreg",
    r"sendmsg.*": "Sendmsg",
    r"gpr_idx.*": "GprIdx",
    r"depctr.*": "Depctr",
    r"UC_VERSION.*": "Version",
    r"0 instid0.*": "Delay",
}

# What shows in the text, with some bit flipped, for each variant of `Style`.
STYLES = {
    r"^v_s?mfma(?!_ld)": "Mfma",
    r"^v_(wmma|swmmac)": "Wmma",
    r"^v_\w+_mix": "Mix",
    r"^v_bitop3": "TruthTable",
    r"byte_sel:": "ByteSelect",
    r"^v_dot2_(f16_f16|bf16_bf16)": "Plain",
    r"^v_(pk_|dot|mfma_ld)": "Packed",
    r"^v_permlane": "Permlane",
    r"offset1:": "TwoOffsets",
    r"swizzle\(": "Swizzle",
}


@dataclass(frozen=True, order=True)
class Shape:
    slots: tuple[str, ...]
    style: str
    suffix: bool
    fixed_mask: int = 0
    fixed_bits: int = 0
    ignored: int = 0


def operands(text: str) -> list[str]:
    """The comma-separated operands, without LLVM's comments. Modifiers trail the last."""
    rest = re.sub(r"/\*.*?\*/", "", text).partition(" ")[2]
    return re.split(r", (?![^(]*\))", rest) if rest else []


def operand_at(text: str, position: int) -> str:
    return "".join(operands(text)[position:][:1])


def register_count(match: re.Match[str]) -> int:
    return int(match[2] or REGISTER) - REGISTER + 1


class Probe:
    """One opcode of one encoding. If `name` is empty there is no such opcode."""

    def __init__(self, llvm: Disassembler, wave32: Disassembler, layout: Layout, number: int) -> None:
        self.llvm, self.wave32, self.layout = llvm, wave32, layout
        trials = [layout.encode(number) | trial for trial in layout.trials]
        self.base = next((bits for bits in trials if self.text(bits)), trials[0])
        self.mnemonic = self.text(self.base).partition(" ")[0]
        self.name = SUFFIX.sub("", self.mnemonic)
        for name, _ in self.registers.values() if self.name else ():
            if layout.operands[name].width == 9:  # Some modifiers show only on a vector register.
                self.base = layout.operands[name].set(self.base, VGPR)

    def text(self, bits: int, literal: int = LITERAL) -> str:
        return self.llvm.text(bits, self.layout.size, literal)

    def operand(self, field: Field, value: int, position: int, literal: int = LITERAL) -> str:
        """The operand at `position` when `field` holds `value`; empty if LLVM objects to that."""
        text = self.text(field.set(self.base, value), literal)
        marked = operands(re.sub(r"/\*.*?\*/", "!", text))
        if not text.startswith(self.mnemonic + " ") or position >= len(marked):
            return ""
        operand = marked[position].split(" ")[0]
        return "" if "!" in operand else operand

    def wave32_operand(self, field: Field, value: int, position: int) -> str:
        return operand_at(self.wave32.text(field.set(self.base, value), self.layout.size, LITERAL), position)

    def constant(self, name: str, code: int, position: int, literal: int = LITERAL) -> str:
        """Like `operand`, for a constant. LLVM crashes on a literal past the longest instruction, or as a barrier."""
        crashes = self.layout.size + 4 > self.llvm.longest or "barrier" in self.name
        if (crashes and code == LITERAL_FOLLOWS) or not name.startswith(("Src", "Soffset", "Scale")):
            return ""
        return self.operand(self.layout.operands[name], code, position, literal)

    @cached_property
    def flips(self) -> dict[int, str]:
        """The text with each bit flipped in turn."""
        bits = (1 << shift for shift in range(8 * self.layout.size))
        taken = self.layout.prefix_mask | sum(part.mask for part in self.layout.opcode)
        for field in self.registers.values():
            taken |= self.layout.operands[field[0]].mask
        return {bit: self.text(self.base ^ bit) for bit in bits if not bit & taken}

    @cached_property
    def registers(self) -> dict[int, tuple[str, int]]:
        """The field and register count of each operand that can name a register, by position."""
        found = {}
        for name, field in self.layout.operands.items():
            for code in (REGISTER, VGPR + REGISTER) if name != "Simm16" else ():
                for position, text in enumerate(operands(self.text(field.set(self.base, code)))):
                    if match := PROBED_REGISTER.search(text):
                        found[position] = (name, register_count(match))
        return found

    def accepts(self, name: str, position: int) -> str:
        field = self.layout.operands[name]
        files = {self.operand(field, code, position)[:1].upper() for code in (REGISTER, VGPR + REGISTER)}
        for bit, text in self.flips.items():
            # An `acc` bit moves an operand between the vector and accumulation registers.
            moved = operand_at(self.text(field.set(self.base ^ bit, VGPR + REGISTER)), position)
            if match := PROBED_REGISTER.match(moved):
                files.add(match[1].upper())
            if operand_at(text, position).startswith("sext("):
                files.add("X")
        if self.operand(field, VGPR + REGISTER, position).endswith(".l"):
            files.add("H")
        if self.constant(name, ONE, position) == "1":
            files.add("C")
        if self.constant(name, LITERAL_FOLLOWS, position).startswith("0x"):
            files.add("L")
        return " | ".join(letter for letter in "SVACLXH" if letter in files)

    def type(self, name: str, position: int, count: int) -> str:
        field = self.layout.operands[name]
        narrow = self.wave32_operand(field, VGPR + REGISTER, position)
        if count == 2 and re.search(r"\bs32\b", self.wave32_operand(field, REGISTER, position)):
            return "Mask"
        if (match := PROBED_REGISTER.search(narrow)) and match[1] == "v" and register_count(match) != count:
            return f"Matrix({register_count(match)}, {count})"
        if count > 1 and self.constant(name, INVERSE_TWO_PI, position) == "0.15915494309189532":
            is_float = self.constant(name, LITERAL_FOLLOWS, position, 0x3FF00000) == "1.0"
            return f"F64({count})" if is_float else f"I64({count})"
        if self.constant(name, HALF, position) == "0x3800":
            return "I16"
        if self.constant(name, LITERAL_FOLLOWS, position, 0x3C00) == "lit(0x3c00)":
            return "F16" if self.constant(name, LITERAL_FOLLOWS, position) == "0x5678" else "PackedF16"
        if self.constant(name, LITERAL_FOLLOWS, position, 0x3C003C00) == "lit(0x3c003c00)":
            return "SplatF16"
        if self.constant(name, LITERAL_FOLLOWS, position, 0x3F80) == "lit(0x3f80)":
            return "Bf16" if self.constant(name, LITERAL_FOLLOWS, position, 0xFFF0) == "lit(0xfff0)" else "PackedBf16"
        return f"B32({count})"

    def immediate(self, position: int) -> str:
        for name in self.layout.operands.keys() & {"Simm16", "Src0", "Src1"}:
            field = self.layout.operands[name]
            texts = (self.text(field.set(self.base, value)) for value in (0, 4, 0x1041))
            printed = " ".join(operand_at(text, position) for text in texts)
            for pattern, style in IMMEDIATES.items():
                if re.fullmatch(pattern, printed):
                    return f"Imm({style})"
        raise ValueError(f"{self.mnemonic}: unknown operand {position} in '{self.text(self.base)}'")

    def slot(self, position: int, text: str) -> str:
        if position in self.registers:
            name, count = self.registers[position]
            field = "Src0" if self.layout.name == "Sopk" and SOPK_READERS.match(self.name) else name
            return f"Op({field}, {self.accepts(name, position)}, {self.type(name, position, count)})"
        if text.split(" ")[0] == "vcc":
            return f"Op({['VccDst', 'VccSdst', 'VccSrc'][min(position, 2)]}, S, Mask)"
        if text == "off":
            return "Op(Address, V, B32(1))"  # Scratch takes a scalar or a vector address, not both.
        if text == hex(LITERAL):
            return "Op(Constant, L, B32(1))"
        return self.immediate(position)

    def has_lost_halves(self, text: str) -> bool:
        """Given `op_sel` for an operand that is not there, LLVM falls back on a form that names whole registers."""
        had_halves = HALF_REGISTER.search(self.text(self.base))
        return bool(had_halves) and text.startswith(self.mnemonic + " ") and not HALF_REGISTER.search(text)

    def shape(self) -> Shape:
        suffix = self.mnemonic != self.name
        if not self.layout.operands or OPAQUE.match(self.name):
            return Shape((), "Opaque", suffix)
        base = self.text(self.base)
        texts = operands(base)
        if not self.registers:
            # What follows is a modifier, unless it is an immediate. s_endpgm hides a zero one.
            texts = operands(self.text(self.base | 1)) if self.layout.name == "Sopp" else texts
            texts = texts if self.layout.name in ("Sopp", "Sopk") else []
        slots = tuple(self.slot(position, text) for position, text in enumerate(texts))
        seen = [base, *self.flips.values()]
        styles = (style for pattern, style in STYLES.items() if any(re.search(pattern, text) for text in seen))
        fixed = sum(bit for bit, text in self.flips.items() if text.partition(" ")[0] != self.mnemonic)
        ignored = sum(bit for bit, text in self.flips.items() if text == base or self.has_lost_halves(text))
        if "off" in texts:
            ignored &= ~self.layout.operands["Address"].mask
        if self.name.startswith("v_cmpx") and self.base & fixed:
            # LLVM only warns if the unused destination is not exec_lo, and older versions left it zero.
            unused = self.layout.operands["Dst"].mask
            fixed, ignored = fixed & ~unused, ignored | unused
        return Shape(slots, next(styles, "Plain"), suffix, fixed, self.base & fixed, ignored)
