//! Device traits, ISA table, code objects, signals and hostcall services.
