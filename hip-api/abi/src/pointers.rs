//! What is known about an address or a symbol.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hip_api::{Allocation, AllocationKind, MemoryKind};
use parking_lot::Mutex;

use crate::arrays::ArrayObject;
use crate::devices::Context;
use crate::memory::find;
use crate::params::{Address, In, Out, require};
use crate::process::{Process, major};
use crate::registration::Variable;
use crate::registry::{Handled, Ref};
use crate::shim::Call;
use crate::status::{Result, Status};

const INVALID_DEVICE: i32 = -2;
const SYNCHRONOUS: u32 = 6;

/// The ids of the allocations that have that attribute.
static SYNCHRONOUS_MEMORY: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
static ANY_SYNCHRONOUS: AtomicBool = AtomicBool::new(false);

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
        match allocation.kind {
            AllocationKind::Allocated(MemoryKind::Managed) | AllocationKind::ManagedVariable => {
                Self::Managed
            }
            _ if allocation.is_host_visible() => Self::Host,
            _ => Self::Device,
        }
    }

    pub fn number(self) -> u32 {
        (if major() < 6 { [0, 1, 4, 2, 3] } else { [1, 2, 3, 10, 11] })[self as usize]
    }

    pub fn from_number(number: u32) -> Result<Self> {
        Self::ALL.into_iter().find(|kind| kind.number() == number).ok_or(Status::InvalidValue)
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
    fn new(allocation: &Allocation, address: Address) -> Self {
        let memory_type = MemoryType::of(allocation);
        Self {
            memory_type: memory_type.number(),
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
        return out.give(Attributes::new(&allocation, address));
    }
    require(call.major >= 6)?;
    out.give(Attributes { device: INVALID_DEVICE, ..Attributes::default() })
}

pub fn attribute(out: Out<u32>, which: u32, address: Address) -> Result {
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

    if which == MEMORY_TYPE && ArrayObject::registry().get(address.0).is_ok() {
        return out.give(MemoryType::Array.number());
    }
    let allocation = find(address)?;
    let all = Attributes::new(&allocation, address);
    // AMD's runtime writes the id and the size as 32 bits, and programs give it no more room.
    let pointer = match which {
        MEMORY_TYPE => return out.give(all.memory_type),
        BUFFER_ID => return out.give(allocation.id as u32),
        IS_MANAGED => return out.give(all.is_managed),
        DEVICE_ORDINAL => return out.give(all.device as u32),
        RANGE_SIZE => return out.give(allocation.size as u32),
        SYNCHRONOUS => return out.give(SYNCHRONOUS_MEMORY.lock().contains(&allocation.id).into()),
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

/// An attribute that the memory lacks is left as it is.
pub fn several_attributes(count: u32, which: Address, outs: Address, address: Address) -> Result {
    require(count != 0 && address != Address::NULL)?;
    // SAFETY: the C caller passes that many of each, and each of the second is where a result goes.
    let (which, outs) = unsafe { (which.slice(count as usize)?, Out::list(outs, count as usize)?) };
    which
        .iter()
        .zip(outs)
        .for_each(|(&which, out)| attribute(out, which, address).unwrap_or_default());
    Ok(())
}

/// The one attribute that can be set makes blocking copies and fills wait even where the host could not tell.
pub fn set_attribute(In(value): In<u32>, which: u32, address: Address) -> Result {
    require(which == SYNCHRONOUS)?;
    let allocation = find(address.non_null()?).map_err(|_| Status::InvalidDevicePointer)?;
    let mut synchronous = SYNCHRONOUS_MEMORY.lock();
    if value != 0 {
        synchronous.insert(allocation.id)
    } else {
        synchronous.remove(&allocation.id)
    };
    ANY_SYNCHRONOUS.store(!synchronous.is_empty(), Relaxed);
    Ok(())
}

/// Whether the program has asked that blocking calls on this memory always wait.
#[inline]
pub(crate) fn is_synchronous(address: u64) -> bool {
    ANY_SYNCHRONOUS.load(Relaxed)
        && find(Address(address)).is_ok_and(|found| SYNCHRONOUS_MEMORY.lock().contains(&found.id))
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

pub fn for_device(out: Out<Address>, address: Address, flags: u32) -> Result {
    require(flags == 0)?;
    out.give(Attributes::new(&find(address)?, address).device_pointer)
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
