//! Libraries: code that the program loads for all devices at once.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use hip_api::{Error, FatBinary, read_binary};

use crate::devices::Context;
use crate::kernels::{FunctionArg, Kernel, Name};
use crate::params::{Address, Out, Text};
use crate::registration::Binary;
use crate::registry::{Handle, Handled, Ref, handled, new_handle};
use crate::status::{Result, Status};

/// The handle of each kernel, by name.
pub struct Library(BTreeMap<CString, Handle>);

handled!(Library, InvalidValue);

impl Drop for Library {
    fn drop(&mut self) {
        self.0.values().for_each(|&kernel| drop(Kernel::registry().remove(kernel)));
    }
}

fn add(binary: FatBinary) -> Result<Handle> {
    let binary = Arc::new(Binary::owning(binary));
    let kernels =
        binary.find(Context::current()?, Status::InvalidImage, |module| module.kernels())?;
    let kernels =
        kernels.into_iter().filter_map(|kernel| CString::new(kernel.name).ok()).map(|name| {
            let handle = new_handle();
            Kernel::registry().add_as(
                handle,
                Kernel::registered(handle, binary.clone(), Name::Owned(name.clone())),
            );
            (name, handle)
        });
    Ok(Library::registry().add(Library(kernels.collect())))
}

/// The options of both loaders are for a compiler that is not involved.
pub fn load_image(out: Out<Handle>, image: Address) -> Result {
    // SAFETY: the image lasts for the call, and the library takes a copy.
    let binary = unsafe { FatBinary::from_pointer(image.non_null()?.pointer()) };
    out.give(add(binary.and_then(|binary| binary.detach()).map_err(Error::from)?)?)
}

pub fn load_file(out: Out<Handle>, path: Text) -> Result {
    out.give(add(read_binary(OsStr::from_bytes(path.as_c_str().to_bytes()))?)?)
}

pub fn unload(handle: Handle) -> Result {
    Library::registry().remove(handle).map(drop)
}

pub fn kernel(out: Out<Handle>, library: Ref<Library>, name: Text) -> Result {
    out.give(*library.0.get(name.as_c_str()).ok_or(Status::NotFound)?)
}

pub fn kernel_count(out: Out<u32>, library: Ref<Library>) -> Result {
    out.give(library.0.len() as u32)
}

pub fn kernels(out: Out<Handle>, room: u32, library: Ref<Library>) -> Result {
    // SAFETY: the C caller gives that much room.
    unsafe { out.set_each(library.0.values().copied().take(room as usize)) };
    Ok(())
}

pub fn of_kernel(out: Out<Handle>, kernel: Handle) -> Result {
    let found = Kernel::registry().get(kernel).map_err(|_| Status::InvalidValue)?;
    let has = |library: &Library, name: &CStr| library.0.get(name) == Some(&kernel);
    out.give(
        Library::registry()
            .all()
            .into_iter()
            .find(|(_, library)| has(library, found.name()))
            .ok_or(Status::InvalidValue)?
            .0,
    )
}

pub fn kernel_name(out: Out<*const c_char>, FunctionArg(kernel): FunctionArg) -> Result {
    out.give(kernel.name().as_ptr())
}
