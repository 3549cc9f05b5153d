//! What is known about an address or a symbol.

use hip_api::{Allocation, AllocationKind, MemoryKind};

use crate::devices::Context;
use crate::memory::find;
use crate::params::{Address, Out, require};
use crate::process::Process;
use crate::registration::Variable;
use crate::registry::Ref;
use crate::shim::Call;
use crate::status::{Result, Status};

const INVALID_DEVICE: i32 = -2;

/// `hipMemoryType`, whose numbers changed in HIP 6.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MemoryType {
    Host,
    Device,
    Managed,
    Array,
    Unified,
}

impl MemoryType {
    const ALL: [Self; 5] = [Self::Host, Self::Device, Self::Managed, Self::Array, Self::Unified];

    fn of(allocation: &Allocation) -> Self {
        use AllocationKind::{Allocated, ManagedVariable, Registered, Variable};
        match allocation.kind {
            Allocated(MemoryKind::Device) | Variable => Self::Device,
            Allocated(MemoryKind::Host) | Registered => Self::Host,
            Allocated(MemoryKind::Managed) | ManagedVariable => Self::Managed,
        }
    }

    fn number(self, call: Call) -> u32 {
        (if call.major < 6 { [0, 1, 4, 2, 3] } else { [1, 2, 3, 10, 11] })[self as usize]
    }

    pub fn from_number(number: u32, call: Call) -> Result<Self> {
        Self::ALL.into_iter().find(|kind| kind.number(call) == number).ok_or(Status::InvalidValue)
    }
}

/// `hipPointerAttribute_t`.
#[derive(Default)]
#[repr(C)]
pub struct Attributes {
    memory_type: u32,
    device: i32,
    device_pointer: Address,
    host_pointer: Address,
    is_managed: u32,
    flags: u32,
}

impl Attributes {
    fn new(allocation: &Allocation, address: Address, call: Call) -> Self {
        let memory_type = MemoryType::of(allocation);
        Self {
            memory_type: memory_type.number(call),
            device: allocation.device as i32,
            device_pointer: Address(allocation.device_address + (address.0 - allocation.start)),
            host_pointer: if allocation.is_host_visible() { address } else { Address::NULL },
            is_managed: (memory_type == MemoryType::Managed).into(),
            flags: allocation.flags,
        }
    }
}

pub fn attributes(out: Out<Attributes>, address: Address, call: Call) -> Result {
    require(address != Address::NULL || call.major >= 7)?;
    if let Some(allocation) = Process::get()?.runtime.find_allocation(address.0) {
        return out.give(Attributes::new(&allocation, address, call));
    }
    require(call.major >= 6)?;
    out.give(Attributes { device: INVALID_DEVICE, ..Attributes::default() })
}

pub fn attribute(out: Out<u32>, which: u32, address: Address, call: Call) -> Result {
    const MEMORY_TYPE: u32 = 2;
    const DEVICE_POINTER: u32 = 3;
    const HOST_POINTER: u32 = 4;
    const BUFFER_ID: u32 = 7;
    const IS_MANAGED: u32 = 8;
    const DEVICE_ORDINAL: u32 = 9;
    const RANGE_START: u32 = 11;
    const RANGE_SIZE: u32 = 12;
    const MAPPED: u32 = 13;
    const LAST: u32 = 17;

    let allocation = find(address)?;
    let all = Attributes::new(&allocation, address, call);
    // AMD's runtime writes the id and the size as 32 bits, and programs give it no more room.
    let pointer = match which {
        MEMORY_TYPE => return out.give(all.memory_type),
        BUFFER_ID => return out.give(allocation.id as u32),
        IS_MANAGED => return out.give(all.is_managed),
        DEVICE_ORDINAL => return out.give(all.device as u32),
        RANGE_SIZE => return out.give(allocation.size as u32),
        MAPPED => return out.give(1),
        DEVICE_POINTER => all.device_pointer,
        HOST_POINTER => all.host_pointer.non_null()?,
        RANGE_START => Address(allocation.start),
        _ if (1..=LAST).contains(&which) => return Err(Status::NotSupported),
        _ => return Err(Status::InvalidValue),
    };
    // SAFETY: the C caller gives room for a pointer when it asks for one.
    unsafe { out.cast() }.give(pointer)
}

pub fn range(start: Option<Out<Address>>, size: Option<Out<usize>>, address: Address) -> Result {
    let allocation = find(address).map_err(|_| Status::NotFound)?;
    Out::offer(start, Address(allocation.start));
    Out::offer(size, allocation.size);
    Ok(())
}

pub fn size(address: Address, out: Out<usize>) -> Result {
    out.give(find(address)?.size)
}

pub fn for_device(out: Out<Address>, address: Address, flags: u32, call: Call) -> Result {
    require(flags == 0)?;
    out.give(Attributes::new(&find(address)?, address, call).device_pointer)
}

pub fn host_flags(out: Out<u32>, address: Address) -> Result {
    let allocation = find(address)?;
    require(allocation.is_host_visible())?;
    out.give(allocation.flags)
}

pub fn symbol_address(out: Out<Address>, symbol: Ref<Variable>) -> Result {
    out.give(Address(symbol.memory(Context::current()?)?.device_address))
}

pub fn symbol_size(out: Out<usize>, symbol: Ref<Variable>) -> Result {
    out.give(symbol.memory(Context::current()?)?.size)
}
