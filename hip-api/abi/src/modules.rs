//! Code that the program loads itself.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use hip_api::offline::NullModule;
use hip_api::{Device, Error, FatBinary, Module, read_binary};
use parking_lot::Mutex;

use crate::devices::AnyDevice;
use crate::kernels::Kernel;
use crate::params::{Address, Out, Text, require};
use crate::registry::{Handle, Handled, Ref, handled, new_handle};
use crate::status::{Result, Status};
use crate::textures::ModuleReference;

/// A module, with the handles that were given out for its kernels and texture references.
pub struct ModuleObject {
    module: Loaded,
    kernels: Mutex<BTreeMap<CString, Handle>>,
    textures: Mutex<BTreeMap<CString, Handle>>,
}

enum Loaded {
    Online(Module),
    Null(Box<NullModule>),
}

handled!(ModuleObject, InvalidHandle);

impl Drop for ModuleObject {
    fn drop(&mut self) {
        for &kernel in self.kernels.get_mut().values() {
            let _ = Kernel::registry().remove(kernel);
        }
        for &texture in self.textures.get_mut().values() {
            ModuleReference::remove(texture);
        }
    }
}

impl ModuleObject {
    fn online(&self) -> Result<&Module> {
        if let Loaded::Online(module) = &self.module {
            Ok(module)
        } else {
            Err(Error::Offline.into())
        }
    }
}

/// Loads `binary` on the current device, with `load` unless that is a null device.
fn add(
    binary: &FatBinary,
    load: impl FnOnce(&Device, &FatBinary) -> hip_api::Result<Module>,
) -> Result<Handle> {
    let module = match AnyDevice::current()? {
        AnyDevice::Online(device) => Loaded::Online(load(device, binary)?),
        AnyDevice::Null(_, device) => {
            Loaded::Null(device.load(binary).map_err(Error::from)?.into())
        }
    };
    Ok(ModuleObject::registry().add(ModuleObject {
        module,
        kernels: Mutex::default(),
        textures: Mutex::default(),
    }))
}

pub fn load_file(out: Out<Handle>, path: Text) -> Result {
    require(!path.as_c_str().is_empty())?;
    let binary = read_binary(OsStr::from_bytes(path.as_c_str().to_bytes()))?;
    out.give(add(&binary, |device, binary| Module::load_in_place(device, binary, &[]))?)
}

/// This also serves `hipModuleLoadDataEx`, whose options are for a compiler that is not involved.
pub fn load_image(out: Out<Handle>, image: Address) -> Result {
    // SAFETY: the image lasts for the call, and the module takes a copy.
    let binary = unsafe { FatBinary::from_pointer(image.non_null()?.pointer()) };
    out.give(add(&binary.map_err(Error::from)?, Module::load_detached)?)
}

pub fn unload(handle: Handle) -> Result {
    ModuleObject::registry()
        .remove(handle)
        .map(drop)
        .map_err(|null| if handle == 0 { null } else { Status::NotFound })
}

pub fn function(out: Out<Handle>, module: Ref<ModuleObject>, name: Text) -> Result {
    let mut kernels = module.kernels.lock();
    if let Some(&known) = kernels.get(name.as_c_str()) {
        return out.give(known);
    }
    let (wanted, kept) = (name.as_str()?, name.as_c_str().into());
    let handle = new_handle();
    Kernel::registry().add_as(
        handle,
        match &module.module {
            Loaded::Online(module) => {
                Kernel::Loaded { key: handle, function: module.function(wanted)?, name: kept }
            }
            Loaded::Null(module) => {
                let info = module.kernel(wanted).map_err(Error::from)?.ok_or(Status::NotFound)?;
                Kernel::Offline { info, name: kept }
            }
        },
    );
    kernels.insert(name.as_c_str().into(), handle);
    out.give(handle)
}

pub fn variable(
    address: Option<Out<Address>>,
    size: Option<Out<usize>>,
    module: Ref<ModuleObject>,
    name: Text,
) -> Result {
    let variable = module.online()?.variable(name.as_str()?)?;
    Out::offer(address, Address(variable.start));
    Out::offer(size, variable.size);
    Ok(())
}

pub fn texture(out: Out<Handle>, module: Ref<ModuleObject>, name: Text) -> Result {
    out.give(match module.textures.lock().entry(name.as_c_str().into()) {
        Entry::Occupied(known) => *known.get(),
        Entry::Vacant(slot) => {
            *slot.insert(ModuleReference::add(module.online()?.variable(name.as_str()?)?)?)
        }
    })
}

pub fn function_count(out: Out<u32>, module: Ref<ModuleObject>) -> Result {
    out.give(module.online()?.kernels()?.len() as u32)
}
