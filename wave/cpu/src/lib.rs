//! Runs AMD GPU kernels on the CPU: a vectorised interpreter and an LLVM JIT.
