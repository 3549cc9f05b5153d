//! A virtual GPU: what AMD's kernel driver and the hardware behind it are to ROCr, inside the process.
//!
//! A [`Model`] writes the files that the driver would have in `/sys`. A [`Driver`] answers the requests
//! on `/dev/kfd`, keeps a page table for each GPU, and runs the queues on the CPU engine. The crate in
//! `preload/` puts both in a program's way.

#![warn(clippy::print_stdout, clippy::print_stderr)]

mod abi;
mod code;
mod driver;
mod events;
mod memory;
mod model;
mod queue;

pub use driver::Driver;
pub use model::{Model, ModelError};
pub use wave_cpu::Config;
