//! Device traits, ISA table, code objects, signals and hostcall services.

pub mod descriptor;
pub mod isa;
pub mod kernel;
