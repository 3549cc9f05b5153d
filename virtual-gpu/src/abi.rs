//! The arguments of the requests on `/dev/kfd`, as in the kernel's `kfd_ioctl.h`. Each struct has only
//! the start that every version of ROCr passes.

use bytemuck::{Pod, Zeroable};

macro_rules! arguments {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type,)*
        }
    )*};
}

arguments! {
    CreateQueue {
        ring: u64, write_index: u64, read_index: u64, doorbell_offset: u64,
        ring_bytes: u32, gpu_id: u32, kind: u32, percentage: u32, priority: u32, queue_id: u32,
    }
    UpdateQueue { ring: u64, queue_id: u32, ring_bytes: u32, percentage: u32, priority: u32 }
    ClockCounters { gpu: u64, cpu: u64, system: u64, system_frequency: u64 }
    CreateEvent { page: u64, trigger: u32, kind: u32, auto_reset: u32, node: u32, event_id: u32, slot: u32 }
    WaitEvents { events: u64, count: u32, wait_for_all: u32, timeout_ms: u32, result: u32 }
    EventData { age_or_failure: [u64; 2], address: u64, gpu_id: u32, error: u32, extension: u64, event_id: u32, pad: u32 }
    GetApertures { apertures: u64, count: u32, pad: u32 }
    Apertures { lds: [u64; 2], scratch: [u64; 2], gpu_vm: [u64; 2], gpu_id: u32, pad: u32 }
    Allocate { address: u64, size: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32 }
    MapToGpus { handle: u64, gpu_ids: u64, count: u32, done: u32 }
    TileConfig { tables: [u64; 2], table_sizes: [u32; 2], gpu_id: u32, address_config: u32 }
    AvailableMemory { bytes: u64, gpu_id: u32, pad: u32 }
}

/// The numbers of the requests.
pub mod request {
    pub const GET_VERSION: u8 = 0x01;
    pub const CREATE_QUEUE: u8 = 0x02;
    pub const DESTROY_QUEUE: u8 = 0x03;
    pub const SET_MEMORY_POLICY: u8 = 0x04;
    pub const GET_CLOCK_COUNTERS: u8 = 0x05;
    pub const UPDATE_QUEUE: u8 = 0x07;
    pub const CREATE_EVENT: u8 = 0x08;
    pub const DESTROY_EVENT: u8 = 0x09;
    pub const SET_EVENT: u8 = 0x0a;
    pub const RESET_EVENT: u8 = 0x0b;
    pub const WAIT_EVENTS: u8 = 0x0c;
    pub const SET_SCRATCH_BACKING_VA: u8 = 0x11;
    pub const GET_TILE_CONFIG: u8 = 0x12;
    pub const SET_TRAP_HANDLER: u8 = 0x13;
    pub const GET_PROCESS_APERTURES: u8 = 0x14;
    pub const ACQUIRE_VM: u8 = 0x15;
    pub const ALLOC_MEMORY: u8 = 0x16;
    pub const FREE_MEMORY: u8 = 0x17;
    pub const MAP_MEMORY: u8 = 0x18;
    pub const UNMAP_MEMORY: u8 = 0x19;
    pub const SET_CU_MASK: u8 = 0x1a;
    pub const SET_XNACK_MODE: u8 = 0x21;
    pub const AVAILABLE_MEMORY: u8 = 0x23;
}
