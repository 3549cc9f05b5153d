//! Turns a typed Rust function into a C entry point.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::errors;
use crate::status::{Result, Status};

/// What a handler can know about the export through which it was called.
#[derive(Clone, Copy)]
pub struct Call {
    /// The library's major version.
    pub major: u8,
    /// Whether this is an `_spt` export, whose default stream is the thread's own.
    pub per_thread: bool,
}

/// A handler's parameter.
pub trait Param: Sized {
    /// The C argument that it is made from, or `()` if it takes none.
    type C;

    /// # Safety
    /// `raw` is what HIP's documentation asks for, for as long as the call lasts.
    unsafe fn from_c(raw: Self::C, call: Call) -> Result<Self>;
}

/// A handler's result.
pub trait Reply {
    /// The C return type.
    type C;

    /// `outcome` is an error if an argument was refused or the handler panicked.
    fn into_c(outcome: Result<Self>) -> Self::C
    where
        Self: Sized;
}

impl Reply for Result {
    type C = Status;

    #[inline]
    fn into_c(outcome: Result<Self>) -> Status {
        let status = outcome.flatten().err().unwrap_or(Status::Success);
        errors::record(status);
        status
    }
}

/// The result of a function that has no way to fail, and leaves the last error alone.
pub struct Plain<T>(pub T);

impl<T: Default> Reply for Plain<T> {
    type C = T;

    fn into_c(outcome: Result<Self>) -> T {
        outcome.map(|plain| plain.0).unwrap_or_default()
    }
}

/// The address of a C function.
#[repr(transparent)]
pub struct Shim(*const ());

// SAFETY: it is the address of code.
unsafe impl Sync for Shim {}

/// A function whose parameters are all [`Param`]s and whose result is a [`Reply`].
pub trait Handler<Params, const MAJOR: u8, const PER_THREAD: bool> {
    const SHIM: Shim;
}

/// The C function that serves one export by calling `handler`.
pub const fn shim<const MAJOR: u8, const PER_THREAD: bool, F, Params>(_handler: &F) -> Shim
where
    F: Handler<Params, MAJOR, PER_THREAD>,
{
    assert!(size_of::<F>() == 0, "a handler is a function, not a closure or a pointer");
    F::SHIM
}

/// Implements [`Handler`] for functions with these parameters, and with every shorter tail of them.
macro_rules! handlers {
    () => {};
    ($($Param:ident $raw:ident),+) => {
        impl<F, R, $($Param),+, const MAJOR: u8, const PER_THREAD: bool>
            Handler<($($Param,)+), MAJOR, PER_THREAD> for F
        where
            F: Fn($($Param),+) -> R,
            R: Reply,
            $($Param: Param),+
        {
            const SHIM: Shim = {
                unsafe extern "C" fn entry<F, R, $($Param),+, const MAJOR: u8, const PER_THREAD: bool>(
                    $($raw: $Param::C),+
                ) -> R::C
                where
                    F: Fn($($Param),+) -> R,
                    R: Reply,
                    $($Param: Param),+
                {
                    let call = Call { major: MAJOR, per_thread: PER_THREAD };
                    // SAFETY: `shim` was shown a value of `F`, which has no bytes. The arguments
                    // come straight from the C caller.
                    let run = || unsafe { Ok(mem::zeroed::<F>()($($Param::from_c($raw, call)?),+)) };
                    R::into_c(catch_unwind(AssertUnwindSafe(run)).unwrap_or(Err(Status::Unknown)))
                }
                Shim(entry::<F, R, $($Param),+, MAJOR, PER_THREAD> as *const ())
            };
        }
        handlers!(@tail $($Param $raw),+);
    };
    (@tail $First:ident $first:ident $(, $Param:ident $raw:ident)*) => {
        handlers!($($Param $raw),*);
    };
}

handlers!(
    P1 p1, P2 p2, P3 p3, P4 p4, P5 p5, P6 p6, P7 p7,
    P8 p8, P9 p9, P10 p10, P11 p11, P12 p12, P13 p13
);
