//! Code that the program loads itself.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use hip_api::{Error, FatBinary, Module};
use parking_lot::Mutex;

use crate::devices::Context;
use crate::kernels::Kernel;
use crate::params::{Address, Out, Text};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::status::Result;

/// A module, with the handles that were given out for its kernels.
pub struct ModuleObject {
    module: Module,
    kernels: Mutex<BTreeMap<CString, Handle>>,
}

handled!(ModuleObject, InvalidHandle);

impl Drop for ModuleObject {
    fn drop(&mut self) {
        for &kernel in self.kernels.get_mut().values() {
            let _ = Kernel::registry().remove(kernel);
        }
    }
}

fn add(module: Module) -> Handle {
    ModuleObject::registry().add(ModuleObject { module, kernels: Mutex::default() })
}

pub fn load_file(out: Out<Handle>, path: Text) -> Result {
    let path = OsStr::from_bytes(path.as_c_str().to_bytes());
    out.give(add(Module::load_file(Context::current()?, path)?))
}

/// This also serves `hipModuleLoadDataEx`, whose options are for a compiler that is not involved.
pub fn load_image(out: Out<Handle>, image: Address) -> Result {
    // SAFETY: the image lasts for the call, and the module takes a copy.
    let binary = unsafe { FatBinary::from_pointer(image.non_null()?.pointer()) };
    out.give(add(Module::load_detached(Context::current()?, &binary.map_err(Error::from)?)?))
}

pub fn unload(handle: Handle) -> Result {
    ModuleObject::registry().remove(handle).map(drop)
}

pub fn function(out: Out<Handle>, module: Ref<ModuleObject>, name: Text) -> Result {
    let mut kernels = module.kernels.lock();
    if let Some(&known) = kernels.get(name.as_c_str()) {
        return out.give(known);
    }
    let function = module.module.function(name.as_str()?)?;
    let handle = Kernel::registry().add(Kernel::Loaded { function, name: name.as_c_str().into() });
    kernels.insert(name.as_c_str().into(), handle);
    out.give(handle)
}

pub fn variable(
    address: Option<Out<Address>>,
    size: Option<Out<usize>>,
    module: Ref<ModuleObject>,
    name: Text,
) -> Result {
    let variable = module.module.variable(name.as_str()?)?;
    Out::offer(address, Address(variable.start));
    Out::offer(size, variable.size);
    Ok(())
}
