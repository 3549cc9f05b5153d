//! The thread's last error, and the names of errors.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::thread::LocalKey;

use crate::params::Out;
use crate::shim::{Call, Plain};
use crate::status::{Result, Status, describe};

thread_local! {
    static LAST_STATUS: Cell<Status> = const { Cell::new(Status::Success) };
    static LAST_FAILURE: Cell<Status> = const { Cell::new(Status::Success) };
}

#[inline]
pub(crate) fn record(status: Status) {
    LAST_STATUS.set(status);
    if !matches!(status, Status::Success | Status::NotReady) {
        LAST_FAILURE.set(status);
    }
}

/// Up to HIP 6, every call replaces the last error, even with success.
fn last(call: Call) -> &'static LocalKey<Cell<Status>> {
    if call.major < 7 { &LAST_STATUS } else { &LAST_FAILURE }
}

pub fn take_last(call: Call) -> Plain<Status> {
    Plain(last(call).take())
}

pub fn peek_last(call: Call) -> Plain<Status> {
    Plain(last(call).get())
}

pub fn take_last_status(_: Call) -> Plain<Status> {
    Plain(LAST_STATUS.take())
}

pub fn name(code: i32) -> Plain<*const c_char> {
    Plain(describe_any(code).0.as_ptr())
}

pub fn text(code: i32) -> Plain<*const c_char> {
    Plain(describe_any(code).1.as_ptr())
}

pub fn checked_name(code: i32, out: Out<*const c_char>) -> Result {
    out.give(describe(code).ok_or(Status::InvalidValue)?.0.as_ptr())
}

pub fn checked_text(code: i32, out: Out<*const c_char>) -> Result {
    out.give(describe(code).ok_or(Status::InvalidValue)?.1.as_ptr())
}

fn describe_any(code: i32) -> (&'static CStr, &'static CStr) {
    describe(code).or_else(|| describe(Status::Unknown as i32)).unwrap_or_default()
}
