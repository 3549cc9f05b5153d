//! AQL packets: what a runtime writes into a queue, and a packet processor reads.

use bytemuck::{Pod, Zeroable};
use static_assertions::assert_eq_size;

/// Any packet. The first two bytes are its [`Header`], which is written last.
pub type Packet = [u64; 8];

/// A packet's type, with how it is ordered against the packets before it and against memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Header(pub u16);

/// Whose view of memory a packet's fence brings up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// This GPU's.
    Agent = 1,
    /// The host's and every GPU's.
    System = 2,
}

#[allow(missing_docs, reason = "they are HSA's packet types")]
impl Header {
    pub const VENDOR: u8 = 0;
    pub const INVALID: u8 = 1;
    pub const DISPATCH: u8 = 2;
    pub const BARRIER_AND: u8 = 3;
    pub const BARRIER_OR: u8 = 5;

    /// The header of a packet that starts only when all before it are complete.
    pub const fn in_order(kind: u8, acquire: Scope, release: Scope) -> Self {
        Self(kind as u16 | 1 << 8 | (acquire as u16) << 9 | (release as u16) << 11)
    }

    /// The packet's type.
    pub const fn kind(self) -> u8 {
        self.0 as u8
    }

    /// Whether both fences have a scope that exists.
    pub const fn has_valid_scopes(self) -> bool {
        self.0 >> 9 & 3 != 3 && self.0 >> 11 & 3 != 3
    }
}

/// `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs, reason = "HSA's specification describes the fields")]
pub struct Dispatch {
    pub header: Header,
    pub dimensions: u16,
    pub workgroup: [u16; 3],
    pub reserved: u16,
    pub grid: [u32; 3],
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub descriptor: u64,
    pub kernarg: u64,
    pub reserved_too: u64,
    pub completion: u64,
}

/// `hsa_barrier_and_packet_t`, and the same with `or`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs, reason = "HSA's specification describes the fields")]
pub struct Barrier {
    pub header: Header,
    pub reserved: [u16; 3],
    pub dependencies: [u64; 5],
    pub reserved_too: u64,
    pub completion: u64,
}

assert_eq_size!(Packet, Dispatch, Barrier);
