//! Device code as compilers ship it: offload bundles, and the ELF code objects inside them.
//!
//! Each step reads only what it needs. [`FatBinary`] reads a bundle's table of contents;
//! [`FatBinary::select`] expands one entry and checks its ELF headers; [`CodeObject::kernel`]
//! indexes the metadata once and decodes one kernel's entry.
//!
//! No input is trusted. Whatever is truncated, corrupt or over the limits below is a [`CodeError`].

mod bundle;
mod bundler;
mod compressed;
mod elf;
mod error;
mod fat_binary;
mod hsail;
mod image;
mod loader;
mod metadata;
mod msgpack;
mod names;
mod verify;
mod yaml;

pub use bundle::Entry;
pub use bundler::{compress_bundle, write_bundle};
pub use bytes::Bytes;
pub use elf::{CodeObject, host_section};
pub use error::CodeError;
pub use fat_binary::FatBinary;
pub use hsail::is_hsail;
pub use image::map_file;

/// How LLVM bitcode starts.
pub const BITCODE_MAGIC: &[u8; 4] = b"BC\xc0\xde";

/// The most entries that a bundle may have.
pub const MAX_BUNDLE_ENTRIES: u64 = 4096;

/// The most bytes that a compressed bundle may expand to.
pub const MAX_EXPANDED_BYTES: u64 = 8 << 30;

/// The largest code object.
pub const MAX_CODE_OBJECT_BYTES: u64 = 2 << 30;

/// The most memory that a loaded code object, with its variables, may span.
pub const MAX_LOADED_BYTES: u64 = 64 << 30;
