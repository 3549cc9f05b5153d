//! The backend for AMD GPUs, over ROCr.
//!
//! It is written for discrete cards: the host never touches device memory, and whatever the host or
//! another engine is to see passes a fence of system scope.

#![warn(clippy::print_stdout, clippy::print_stderr)]

mod agent;
mod backend;
mod device;
mod epoch;
mod hsa;
mod image;
mod listener;
mod memory;
mod program;
mod queue;
mod ring;
mod signal;
mod staging;

pub use backend::RocBackend;
pub use device::RocDevice;
