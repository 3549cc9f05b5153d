"""LLVM's AMDGPU disassembler, the one behind llvm-mc and llvm-objdump, called through its C API."""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p

from layouts import generation_of

LIBRARY = ctypes.CDLL("libLLVM.so.22.1")
for part in ("TargetInfo", "TargetMC", "Disassembler"):
    getattr(LIBRARY, f"LLVMInitializeAMDGPU{part}")()

create = LIBRARY.LLVMCreateDisasmCPUFeatures
create.argtypes = [c_char_p, c_char_p, c_char_p, c_void_p, c_int, c_void_p, c_void_p]
create.restype = c_void_p
disassemble = LIBRARY.LLVMDisasmInstruction
disassemble.argtypes = [c_void_p, c_char_p, c_uint64, c_uint64, c_char_p, c_size_t]
disassemble.restype = c_size_t


class Disassembler:
    """Disassembles single instructions for one processor and wave size."""

    def __init__(self, processor: str, lanes: int) -> None:
        generation = generation_of(processor)
        # Without the second, LLVM 22 does not show which half of a register gfx12 means.
        features = f"+wavefrontsize{lanes}{',+real-true16' if generation >= 11 else ''}".encode()
        self.context = create(b"amdgcn-amd-amdhsa", processor.encode(), features, None, 0, None, None)
        self.buffer = ctypes.create_string_buffer(1024)
        self.longest = 20 if generation >= 10 else 8

    def text(self, bits: int, size: int, literal: int) -> str:
        """The text of the `size` bytes in `bits`, followed by `literal`; empty if LLVM refuses them.

        Of two operations in one instruction, it is that of the second.
        """
        code = bits.to_bytes(size, "little") + literal.to_bytes(4, "little") + bytes(16)
        used = disassemble(self.context, code, len(code), 0, self.buffer, len(self.buffer))
        return self.buffer.value.decode().rpartition(" :: ")[2].strip() if used >= size else ""
