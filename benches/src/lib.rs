//! Benchmarks of anyhip beside its peers. `docs/performance.md` gives the commands and the method.
//!
//! A [`kernels::Kernel`] draws a [`case::Case`]: one launch and its right answer. Each
//! [`contender::Contender`] runs it in a [`worker::Worker`] process of its own, through a
//! [`runtime::Runtime`]. [`race`] gives the workers their turns, and [`report`] prints the times.

pub mod case;
pub mod contender;
pub mod kernels;
pub mod race;
pub mod report;
pub mod runtime;
pub mod toolchain;
pub mod worker;
