//! Runs AMD GPU kernels on the CPU: a vectorised interpreter and an LLVM JIT.
//!
//! A [`Kernel`] is translated once. An [`Engine`] spreads each dispatch's workgroups over its threads, interprets them
//! at first, and moves to compiled code once that is expected to pay. All memory that kernels may touch lies in the
//! [`Arena`], or has been registered with it; any other address is a [`Fault`].

#![warn(clippy::print_stdout, clippy::print_stderr)]

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("the CPU engine needs x86-64 Linux");

mod arena;
mod dispatch;
mod engine;
mod fault;
mod group;
mod guard;
mod interpreter;
mod jit;
mod journal;
mod kernel;
mod launch;
mod mapping;
mod memory;
mod pool;
mod product;
mod slots;
mod tiering;

pub use arena::{Arena, ArenaError};
pub use dispatch::{Alias, Dispatch, View};
pub use engine::{Config, Engine};
pub use fault::{Fault, FaultKind};
pub use jit::{VectorIsa, jit_status};
pub use kernel::Kernel;
pub use tiering::Tier;
pub use wave_ir::{CLOCK_KHZ, CYCLE_KHZ};
pub use wave_lift::{Library, LiftError as TranslateError, Source, isa, supports};
