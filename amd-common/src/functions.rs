//! Tables of the functions of a vendor's library.

/// Declares `Functions`, with a pointer to each of these, and `Functions::find`, which looks them up in a
/// `libloading::Library`.
#[macro_export]
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case, reason = "the library has chosen the names")]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            /// # Safety
            /// Each function has its declared type in this library.
            unsafe fn find(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the caller vouches for the types.
                Ok(unsafe { Self { $($name: *library.get(concat!(stringify!($name), "\0").as_bytes())?,)* } })
            }
        }
    };
}
