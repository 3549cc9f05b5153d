//! What serves the exports that are not implemented, by their return type. Each is passed the
//! export's name in place of the caller's arguments.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};

use parking_lot::Mutex;

use crate::errors;
use crate::status::Status;

/// The export's name, which lies beside its code.
#[repr(transparent)]
pub struct Name(*const c_char);

fn announce(name: Name) {
    static ANNOUNCED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    if ANNOUNCED.lock().insert(name.0.addr()) {
        // SAFETY: only the generated exports make a `Name`, from a string constant.
        let name = unsafe { CStr::from_ptr(name.0) }.to_string_lossy();
        hip_api::notify(format_args!("{name} is not implemented"));
    }
}

pub extern "C" fn status(name: Name) -> Status {
    announce(name);
    errors::record(Status::NotSupported);
    Status::NotSupported
}

/// For a function whose first argument is something that only an unimplemented one could have made.
pub extern "C" fn invalid(name: Name) -> Status {
    announce(name);
    errors::record(Status::InvalidValue);
    Status::InvalidValue
}

pub extern "C" fn text(name: Name) -> *const c_char {
    announce(name);
    c"unknown".as_ptr()
}

/// For a function that returns a number, a `bool` or nothing.
pub extern "C" fn zero(name: Name) -> usize {
    announce(name);
    0
}
