//! How devices reach each other, and choosing among them.

use crate::devices::{self, AnyDevice, Context, Ordinal};
use crate::params::{Address, Out, require};
use crate::process::Process;
use crate::status::{Result, Status};

pub fn peer_attribute(out: Out<i32>, which: u32, from: Ordinal, to: Ordinal) -> Result {
    if from.ordinal() == to.ordinal() {
        return Err(Status::InvalidDevice);
    }
    let reaches = from.can_access(to);
    // All links have the same rank. The others are access, native atomics, and access to arrays.
    let answers = [false, reaches, reaches && from.info().host_native_atomics, reaches];
    out.give((*answers.get(which as usize).ok_or(Status::InvalidValue)?).into())
}

pub fn link(from: i32, to: i32, kind: Out<u32>, hops: Out<u32>) -> Result {
    const PCIE: u32 = 2;
    require(from != to && from >= 0 && to >= 0)?;
    // Only devices that are in one memory are known to be no further apart than that.
    if !(Context::at(from)?.info().integrated && Context::at(to)?.info().integrated) {
        return Err(Status::NotSupported);
    }
    kind.set(PCIE);
    hops.give(1)
}

/// Every device can always be used, so the first of the list is the one that is taken.
pub fn set_valid(list: Address, count: u32) -> Result {
    require(count as usize <= Process::get()?.contexts.len())?;
    // SAFETY: the C caller passes that many.
    let list = unsafe { list.slice::<i32>(count as usize) }?;
    list.iter().try_for_each(|&ordinal| Context::at(ordinal).map(drop))?;
    list.first().map_or(Ok(()), |&first| devices::set_current(AnyDevice::at(first as usize)?))
}
