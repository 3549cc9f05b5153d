//! Benchmarks of anyhip beside its peers.
