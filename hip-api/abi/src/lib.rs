//! The C ABI of HIP, over [`hip_api`].
//!
//! `hip-api/exports/exports.txt` names the function here that serves each export. Such a handler is
//! an ordinary safe function. Its parameter types say how the C arguments are checked and
//! converted, and [`shim`] wraps it to stop panics and record the thread's last error.
//!
//! Only a shim can make a value of the types that stand for C pointers, and each such value carries
//! the promise that HIP's documentation asks of the caller. That is what the `unsafe` blocks rest
//! on.

#![allow(missing_docs, reason = "HIP's reference documents the handlers, under their C names")]
#![warn(clippy::panic, clippy::print_stderr, clippy::print_stdout, clippy::unwrap_used)]

pub mod advice;
pub mod arrays;
pub mod contexts;
pub mod cooperative;
pub mod copies;
pub mod devices;
pub mod entry_points;
pub mod errors;
pub mod events;
pub mod graphs;
pub mod helpers;
pub mod ipc;
pub mod kernels;
pub mod launches;
pub mod libraries;
pub mod linking;
pub mod memory;
pub mod missing;
pub mod modules;
pub mod pointers;
pub mod pools;
pub mod properties;
pub mod registration;
pub mod rtc;
pub mod streams;
pub mod textures;
pub mod topology;
pub mod values;
pub mod virtual_memory;

mod params;
mod process;
mod registry;
mod shim;
mod status;

pub use copies::{Async, Blocking, BlockingOn};
pub use process::on_load;
pub use properties::{R0000, R0600};
pub use shim::{Shim, shim};
