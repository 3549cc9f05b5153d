//! A safe HIP runtime API, and the C ABI over it.
