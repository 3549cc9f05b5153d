//! The thread's last error, and the names of errors.

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use crate::params::Out;
use crate::shim::{Call, Plain};
use crate::status::{Result, Status, describe};

thread_local! {
    static LAST: Cell<Status> = const { Cell::new(Status::Success) };
}

/// Up to HIP 6, every call replaces the last error, even with success.
#[inline]
pub(crate) fn record(status: Status) {
    LAST.set(status);
}

pub fn take_last(_: Call) -> Plain<Status> {
    Plain(LAST.take())
}

pub fn peek_last(_: Call) -> Plain<Status> {
    Plain(LAST.get())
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
