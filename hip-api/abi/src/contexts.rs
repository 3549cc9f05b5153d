//! The driver-style context calls. As in AMD's runtime, a device has one context, which always exists.

use std::cell::RefCell;

use crate::devices::{self, AnyDevice, Context};
use crate::params::{Out, require};
use crate::registry::Handle;
use crate::shim::{Call, Param};
use crate::status::{Result, Status};

/// The first device's handle, which is neither an address nor in any registry.
const FIRST: Handle = 1 << 61;

thread_local! {
    static STACK: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

/// A `hipCtx_t` argument.
pub struct ContextArg(AnyDevice);

impl Param for ContextArg {
    type C = Handle;

    unsafe fn from_c(handle: Handle, _: Call) -> Result<Self> {
        Self::find(handle)
    }
}

impl ContextArg {
    pub(crate) fn find(handle: Handle) -> Result<Self> {
        find(handle).map(Self)
    }
}

fn find(handle: Handle) -> Result<AnyDevice> {
    AnyDevice::current()?;
    AnyDevice::at(handle.wrapping_sub(FIRST) as usize).map_err(|_| Status::InvalidContext)
}

fn handle_of(device: AnyDevice) -> Handle {
    FIRST + device.ordinal() as Handle
}

fn with_stack<T>(act: impl FnOnce(&mut Vec<Handle>) -> T) -> Result<T> {
    STACK.try_with(|stack| act(&mut stack.borrow_mut())).map_err(|_| Status::ContextIsDestroyed)
}

pub fn create(out: Out<Handle>, _flags: u32, ordinal: i32) -> Result {
    AnyDevice::current()?;
    let device = AnyDevice::at(ordinal as usize).map_err(|_| Status::InvalidValue)?;
    out.set(handle_of(device));
    push(ContextArg(device))
}

pub fn destroy(handle: Handle) -> Result {
    find(handle).map_err(|_| Status::InvalidValue)?;
    with_stack(|stack| stack.pop_if(|top| *top == handle)).map(drop)
}

pub fn push(ContextArg(device): ContextArg) -> Result {
    with_stack(|stack| stack.push(handle_of(device)))?;
    devices::set_current(device)
}

/// As in AMD's runtime, the current device stays what it is.
pub fn pop(out: Option<Out<Handle>>) -> Result {
    Out::offer(out, with_stack(Vec::pop)?.ok_or(Status::InvalidContext)?);
    Ok(())
}

pub fn set_current(handle: Handle) -> Result {
    let device = (handle != 0).then(|| find(handle)).transpose()?;
    with_stack(Vec::pop)?;
    device.map(ContextArg).map_or(Ok(()), push)
}

pub fn current(out: Out<Handle>) -> Result {
    out.give(handle_of(AnyDevice::current()?))
}

pub fn api_version(_: ContextArg, out: Out<i32>, call: Call) -> Result {
    devices::version(out, call)
}

pub fn enable_peer_access(ContextArg(peer): ContextArg, flags: u32) -> Result {
    devices::enable_peer_access(Context::at(peer.ordinal() as i32)?, flags)
}

pub fn disable_peer_access(ContextArg(peer): ContextArg) -> Result {
    devices::disable_peer_access(Context::at(peer.ordinal() as i32)?)
}

pub fn retain_primary(out: Out<Handle>, device: AnyDevice) -> Result {
    out.give(handle_of(device))
}

/// Releasing or resetting a primary context frees nothing, as in AMD's runtime.
pub fn keep_primary(_: AnyDevice) -> Result {
    Ok(())
}

pub fn primary_state(
    device: AnyDevice,
    flags: Option<Out<u32>>,
    is_active: Option<Out<i32>>,
) -> Result {
    Out::offer(flags, 0);
    Out::offer(is_active, matches!(device, AnyDevice::Online(_)).into());
    Ok(())
}

pub fn set_primary_flags(_: AnyDevice, flags: u32) -> Result {
    require(flags & !devices::ALL_DEVICE_FLAGS == 0).and(Err(Status::ContextAlreadyInUse))
}
