//! comgr's C interface, as far as it is the same in versions 2 and 3.

use std::ffi::{c_char, c_int, c_void};

use libloading::os::unix::Library;

/// Any of comgr's objects: each is a struct of one 64-bit number.
pub type Handle = u64;

pub const SUCCESS: c_int = 0;

/// `amd_comgr_data_kind_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Kind {
    Source = 1,
    Log = 5,
    Bitcode = 6,
    Relocatable = 7,
    Executable = 8,
    Bytes = 9,
}

pub type ReadMemory = unsafe extern "C" fn(u64, *mut c_char, u64, *mut c_void) -> u64;
pub type PrintInstruction = unsafe extern "C" fn(*const c_char, *mut c_void);
pub type PrintAddress = unsafe extern "C" fn(u64, *mut c_void);

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            /// # Safety
            /// The library is comgr, and is never unloaded.
            pub unsafe fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of `amd_comgr.h`.
                Ok(unsafe {
                    Self { $($name: *library.get(concat!("amd_comgr_", stringify!($name), "\0").as_bytes())?,)* }
                })
            }
        }
    };
}

functions! {
    get_version(*mut usize, *mut usize);
    get_isa_count(*mut usize) -> c_int;
    get_isa_name(usize, *mut *const c_char) -> c_int;
    create_data(Kind, *mut Handle) -> c_int;
    release_data(Handle) -> c_int;
    set_data(Handle, usize, *const u8) -> c_int;
    set_data_name(Handle, *const c_char) -> c_int;
    get_data(Handle, *mut usize, *mut u8) -> c_int;
    create_data_set(*mut Handle) -> c_int;
    destroy_data_set(Handle) -> c_int;
    data_set_add(Handle, Handle) -> c_int;
    action_data_get_data(Handle, Kind, usize, *mut Handle) -> c_int;
    create_action_info(*mut Handle) -> c_int;
    destroy_action_info(Handle) -> c_int;
    action_info_set_isa_name(Handle, *const c_char) -> c_int;
    action_info_set_language(Handle, c_int) -> c_int;
    action_info_set_logging(Handle, bool) -> c_int;
    action_info_set_option_list(Handle, *const *const c_char, usize) -> c_int;
    do_action(c_int, Handle, Handle, Handle) -> c_int;
    demangle_symbol_name(Handle, *mut Handle) -> c_int;
    create_disassembly_info(*const c_char, ReadMemory, PrintInstruction, PrintAddress, *mut Handle) -> c_int;
    destroy_disassembly_info(Handle) -> c_int;
    disassemble_instruction(Handle, u64, *mut c_void, *mut u64) -> c_int;
}
