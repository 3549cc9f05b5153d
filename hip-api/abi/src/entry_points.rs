//! Finding this library's own functions by name.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use crate::params::{Address, Out, Text, require};
use crate::shim::{Call, Plain};
use crate::status::{Result, Status};

const PER_THREAD_STREAM: u64 = 2;
const FOUND: u32 = 0;
const NOT_FOUND: u32 = 1;

pub fn for_version(
    name: Text,
    out: Out<Address>,
    version: i32,
    flags: u64,
    outcome: Option<Out<u32>>,
) -> Result {
    let name = name.as_str()?;
    require(!name.is_empty() && flags <= PER_THREAD_STREAM)?;
    // The headers add these suffixes, and only to some names.
    let suffixes = [
        (flags == PER_THREAD_STREAM).then_some("_spt"),
        (version >= 600).then_some("R0600"),
        Some(""),
    ];
    let found = suffixes
        .into_iter()
        .flatten()
        .find_map(|suffix| own_function(&CString::new(format!("{name}{suffix}")).ok()?));
    out.set(found.unwrap_or(Address::NULL));
    Out::offer(outcome, if found.is_some() { FOUND } else { NOT_FOUND });
    found.map(drop).ok_or(Status::InvalidValue)
}

pub fn latest(
    name: Text,
    out: Out<Address>,
    flags: u64,
    outcome: Option<Out<u32>>,
    call: Call,
) -> Result {
    let flags = if flags == 0 && call.per_thread { PER_THREAD_STREAM } else { flags };
    for_version(name, out, i32::from(call.major) * 100, flags, outcome)
}

fn own_function(name: &CStr) -> Option<Address> {
    let ours = library_of(own_function as *const c_void)?;
    // SAFETY: this library is loaded, and is never unloaded.
    let function = unsafe {
        let library = std::ptr::NonNull::new(libc::dlopen(
            ours.dli_fname,
            libc::RTLD_LAZY | libc::RTLD_NOLOAD,
        ))?;
        libc::dlsym(library.as_ptr(), name.as_ptr())
    };
    // The search goes on into the libraries that this one needs.
    (library_of(function)?.dli_fbase == ours.dli_fbase).then_some(Address(function as u64))
}

fn library_of(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: it takes any address, and fills the result in if it succeeds.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}

/// The name of the function that tracing tools know by this number. The list has them in that order.
pub fn name_by_id(id: u32) -> Plain<*const c_char> {
    static NAMES: LazyLock<Vec<CString>> = LazyLock::new(|| {
        include_str!("api_names.txt").split_whitespace().flat_map(CString::new).collect()
    });
    Plain(NAMES.get(id as usize).map_or(c"unknown", CString::as_c_str).as_ptr())
}
