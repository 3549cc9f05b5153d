//! The parameter types that all families of handlers share.

use std::ffi::{CStr, c_char};
use std::ptr::NonNull;
use std::slice;

use crate::shim::{Call, Param};
use crate::status::{Result, Status};

impl Param for Call {
    type C = ();

    unsafe fn from_c((): (), call: Call) -> Result<Self> {
        Ok(call)
    }
}

/// Makes parameters of types that reach the handler as they are.
macro_rules! by_value {
    ($($type:ty),*) => {$(
        impl $crate::shim::Param for $type {
            type C = Self;

            #[inline]
            unsafe fn from_c(raw: Self, _: $crate::shim::Call) -> $crate::status::Result<Self> {
                Ok(raw)
            }
        }
    )*};
}
pub(crate) use by_value;

by_value!(u8, u16, u32, u64, usize, i32, f32, Address, Dim3);

/// A pointer whose meaning is up to the handler.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Address(pub(crate) u64);

impl Address {
    pub(crate) const NULL: Self = Self(0);

    pub(crate) fn pointer<T>(self) -> *mut T {
        self.0 as *mut T
    }

    /// The address of some values, or null if there are none.
    pub(crate) fn of_slice<T>(values: &[T]) -> Self {
        values.first().map_or(Self::NULL, |_| Self(values.as_ptr().expose_provenance() as u64))
    }

    pub(crate) fn non_null(self) -> Result<Self> {
        require(self != Self::NULL).map(|()| self)
    }

    /// # Safety
    /// Unless it is null or `len` is 0, this is the address of `len` values that outlive the
    /// result.
    pub(crate) unsafe fn slice<'a, T>(self, len: usize) -> Result<&'a [T]> {
        if len == 0 {
            return Ok(&[]);
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { slice::from_raw_parts(self.non_null()?.pointer(), len) })
    }
}

/// `dim3`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dim3(pub(crate) [u32; 3]);

/// Where a result goes. A null pointer is refused, unless the parameter is an `Option`.
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    pub(crate) fn set(&self, value: T) {
        // SAFETY: the C caller gave room for a `T`.
        unsafe { self.0.write_unaligned(value) }
    }

    /// Sets the result as a handler's last act.
    pub(crate) fn give(self, value: T) -> Result {
        self.set(value);
        Ok(())
    }

    /// # Safety
    /// `list` is null or the address of `count` pointers, each of which is null or has room for a `T`.
    pub(crate) unsafe fn list(list: Address, count: usize) -> Result<Vec<Self>> {
        // SAFETY: the caller's promise.
        let pointers = unsafe { list.slice::<*mut T>(count) }?;
        pointers
            .iter()
            .map(|&pointer| NonNull::new(pointer).map(Self).ok_or(Status::InvalidValue))
            .collect()
    }

    /// Sets the result if the caller wants it.
    pub(crate) fn offer(out: Option<Self>, value: T) {
        if let Some(out) = out {
            out.set(value);
        }
    }

    /// # Safety
    /// The C caller gave room for a `U` here.
    pub(crate) unsafe fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    /// # Safety
    /// The C caller gave room for a `U` just after the `T`.
    pub(crate) unsafe fn next<U>(&self) -> Out<U> {
        // SAFETY: the caller's promise.
        Out(unsafe { self.0.add(1) }.cast())
    }

    /// # Safety
    /// The C caller also passes a value in through this pointer.
    pub(crate) unsafe fn get(&self) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0.read_unaligned() }
    }

    /// # Safety
    /// The C caller gave room for as many values as there are.
    pub(crate) unsafe fn set_each(&self, values: impl IntoIterator<Item = T>) {
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { self.0.add(index).write_unaligned(value) }
        }
    }
}

impl<T> Param for Option<Out<T>> {
    type C = *mut T;

    unsafe fn from_c(raw: *mut T, _: Call) -> Result<Self> {
        Ok(NonNull::new(raw).map(Out))
    }
}

impl<T> Param for Out<T> {
    type C = *mut T;

    unsafe fn from_c(raw: *mut T, _: Call) -> Result<Self> {
        NonNull::new(raw).map(Out).ok_or(Status::InvalidValue)
    }
}

/// A struct that is passed by a pointer, which must not be null.
pub struct In<T>(pub(crate) T);

impl<T> Param for In<T> {
    type C = *mut T;

    unsafe fn from_c(raw: *mut T, call: Call) -> Result<Self> {
        // SAFETY: the C caller passes a `T` there.
        Ok(Self(unsafe { Out::<T>::from_c(raw, call)?.get() }))
    }
}

impl<T> Param for Option<In<T>> {
    type C = *mut T;

    unsafe fn from_c(raw: *mut T, call: Call) -> Result<Self> {
        // SAFETY: the caller makes the same promise.
        (!raw.is_null()).then(|| unsafe { In::from_c(raw, call) }).transpose()
    }
}

/// Marks a call that a graph cannot hold, and which therefore spoils the captures that its thread has to heed.
pub struct Uncaptured;

impl Param for Uncaptured {
    type C = ();

    #[inline]
    unsafe fn from_c((): (), _: Call) -> Result<Self> {
        Ok(crate::process::Process::get()?.runtime.check_uncaptured().map(|()| Self)?)
    }
}

/// A C string, not null. It lives as long as the call, or as the binary that it is registered with.
#[derive(Clone, Copy)]
pub struct Text(NonNull<c_char>);

// SAFETY: nobody writes to the string.
unsafe impl Send for Text {}
// SAFETY: likewise.
unsafe impl Sync for Text {}

impl Text {
    pub(crate) fn as_c_str(&self) -> &CStr {
        // SAFETY: the C caller passed a string.
        unsafe { CStr::from_ptr(self.0.as_ptr()) }
    }

    pub(crate) fn as_str(&self) -> Result<&str> {
        self.as_c_str().to_str().map_err(|_| Status::InvalidValue)
    }
}

impl Param for Text {
    type C = *mut c_char;

    unsafe fn from_c(raw: *mut c_char, _: Call) -> Result<Self> {
        NonNull::new(raw).map(Self).ok_or(Status::InvalidValue)
    }
}

/// Refuses the call with `hipErrorInvalidValue` unless `valid`.
pub(crate) fn require(valid: bool) -> Result {
    if valid { Ok(()) } else { Err(Status::InvalidValue) }
}
