//! Device traits, ISA table, code objects, signals and hostcall services.

pub mod aql;
pub mod cache;
pub mod code_object;
pub mod descriptor;
pub mod device;
mod functions;
pub mod hostcall;
pub mod image;
pub mod isa;
pub mod kernel;
pub mod shared_file;
pub mod signal;
pub mod thread;
