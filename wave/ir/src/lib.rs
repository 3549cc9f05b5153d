//! An SSA IR of wave-level values, with its passes.
