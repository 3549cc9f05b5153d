//! What a program's static constructors tell the runtime about its device code. Registering only
//! takes notes: a binary is read, and loaded on a device, when that device first needs it.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::{mem, ptr};

use hip_api::offline::{NullDevice, NullModule};
use hip_api::{
    Allocation, Device, Error, FatBinary, KernelInfo, ManagedVariable, Module, Runtime, TargetId,
};
use parking_lot::Mutex;

use crate::kernels::{Kernel, Name};
use crate::params::{Address, In, Out, Text};
use crate::process::{self, Process};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::shim::Plain;
use crate::status::{Result, Status};

const WRAPPER_MAGIC: u32 = u32::from_be_bytes(*b"HIPF");
const WRAPPER_VERSION: u32 = 1;
const PAGE_BYTES: usize = 4096;

/// What the compiler emits to point at a bundle.
#[repr(C)]
pub struct Wrapper {
    magic: u32,
    version: u32,
    image: Address,
}

/// The device code of one translation unit, or of a whole program with `-fgpu-rdc`.
pub struct Binary {
    image: Image,
    contents: Mutex<Contents>,
}

enum Image {
    /// In the program, and not yet read.
    Registered(Address),
    Owned(FatBinary),
}

handled!(Binary, InvalidHandle);

#[derive(Default)]
struct Contents {
    kernel_keys: Vec<Handle>,
    variable_keys: Vec<Handle>,
    managed: Vec<ManagedStorage>,
    /// By device ordinal.
    modules: BTreeMap<usize, Module>,
    null_modules: BTreeMap<usize, NullModule>,
}

impl Binary {
    pub(crate) fn owning(binary: FatBinary) -> Self {
        Self { image: Image::Owned(binary), contents: Mutex::default() }
    }

    fn read(&self) -> hip_api::Result<FatBinary> {
        match &self.image {
            // SAFETY: the image is constant, and stays mapped until it has been unregistered.
            Image::Registered(image) => Ok(unsafe { FatBinary::from_pointer(image.pointer()) }?),
            Image::Owned(binary) => Ok(binary.clone()),
        }
    }

    /// Looks something up in the binary's module on `device`, which is loaded if need be.
    pub(crate) fn find<T>(
        &self,
        device: &Device,
        otherwise: Status,
        look_up: impl FnOnce(&Module) -> hip_api::Result<T>,
    ) -> Result<T> {
        let runtime = &Process::get()?.runtime;
        let Contents { managed, modules, .. } = &mut *self.contents.lock();
        let module = match modules.entry(device.ordinal()) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(slot) => {
                let managed = managed.iter().map(|m| Ok((m.name.as_str()?, m.share(runtime)?)));
                let managed = managed.collect::<Result<Vec<_>>>()?;
                slot.insert(Module::load_in_place(device, &self.read()?, &managed)?)
            }
        };
        look_up(module).map_err(|error| match error {
            Error::NotFound { .. } => otherwise,
            error => error.into(),
        })
    }

    /// One of the binary's kernels on a null device, if it has one of that name.
    pub(crate) fn describe(
        &self,
        ordinal: usize,
        device: &NullDevice,
        name: &str,
    ) -> hip_api::Result<Option<KernelInfo>> {
        Ok(match self.contents.lock().null_modules.entry(ordinal) {
            Entry::Occupied(loaded) => loaded.get().kernel(name),
            Entry::Vacant(slot) => slot.insert(device.load(&self.read()?)?).kernel(name),
        }?)
    }
}

/// A variable, under the address by which host code names it.
pub enum Variable {
    /// Each device has its own.
    PerDevice { binary: Arc<Binary>, name: Text },
    /// There is one, at that very address.
    Managed { address: u64 },
}

handled!(Variable, InvalidSymbol);

impl Variable {
    /// The address of `size` bytes of it.
    pub(crate) fn part(&self, device: &Device, size: usize, offset: usize) -> Result<Address> {
        let memory = self.memory(device)?;
        crate::params::require(offset.saturating_add(size) <= memory.size)?;
        Ok(Address(memory.start + offset as u64))
    }

    pub(crate) fn memory(&self, device: &Device) -> Result<Allocation> {
        match self {
            Self::PerDevice { binary, name } => {
                let name = name.as_str()?;
                binary.find(device, Self::UNKNOWN, |module| module.variable(name))
            }
            Self::Managed { address } => {
                Process::get()?.runtime.find_allocation(*address).ok_or(Self::UNKNOWN)
            }
        }
    }
}

/// What holds a `__managed__` variable, which host code may read before any call.
struct ManagedStorage {
    name: Text,
    address: u64,
    layout: Layout,
    /// If there is none, the memory is from the host's heap.
    allocated: Option<ManagedVariable>,
}

impl ManagedStorage {
    fn new(name: Text, layout: Layout) -> Self {
        // An AMD GPU may see the host's own pages at another address, so for one the runtime has to start now.
        let process = if process::settings().is_ok_and(|settings| settings.may_use_roc()) {
            Process::get().ok()
        } else {
            None
        };
        let allocated = process.and_then(|process| {
            ManagedVariable::new(process.runtime.device(0).ok()?, layout.size()).ok()
        });
        let allocated = allocated
            .filter(|memory| memory.allocation().start.is_multiple_of(layout.align() as u64));
        // SAFETY: the layout is not empty.
        let from_heap = || unsafe { alloc::alloc_zeroed(layout.pad_to_align()) } as u64;
        match allocated.as_ref().map_or_else(from_heap, |memory| memory.allocation().start) {
            0 => alloc::handle_alloc_error(layout),
            address => Self { name, address, layout, allocated },
        }
    }

    /// Lets kernels reach the storage, unless they already can.
    fn share(&self, runtime: &Runtime) -> Result<Allocation> {
        if let Some(shared) = runtime.find_allocation(self.address) {
            return Ok(shared);
        }
        // SAFETY: dropping the storage unregisters it first.
        Ok(unsafe {
            runtime.device(0)?.register_managed_variable(self.address, self.layout.size())
        }?)
    }
}

impl Drop for ManagedStorage {
    fn drop(&mut self) {
        if self.allocated.is_some() {
            return;
        }
        // SAFETY: the binary's kernels are gone, and this is the layout that was allocated.
        unsafe {
            if let Some(process) = Process::if_started() {
                let _ = process.runtime.unregister_host(self.address);
            }
            alloc::dealloc(self.address as *mut u8, self.layout.pad_to_align());
        }
    }
}

/// The targets of each registered binary. One that cannot be read is reported when it is used.
pub(crate) fn carried_targets() -> Vec<Vec<TargetId>> {
    let binaries = Binary::registry().all().into_iter();
    binaries.filter_map(|(_, binary)| Some(binary.read().ok()?.targets().collect())).collect()
}

/// Lets every kernel reach the managed variables so far, whichever binary it is from.
pub(crate) fn share_managed_variables(runtime: &Runtime) -> Result {
    for (_, binary) in Binary::registry().all() {
        for storage in &binary.contents.lock().managed {
            storage.share(runtime)?;
        }
    }
    Ok(())
}

pub fn binary(In(wrapper): In<Wrapper>) -> Plain<Handle> {
    let Wrapper { magic, version, image } = wrapper;
    if (magic, version) != (WRAPPER_MAGIC, WRAPPER_VERSION) {
        hip_api::notify(format_args!(
            "device code in an unknown wrapper (magic {magic:#x}, version {version}) is ignored"
        ));
        return Plain(0);
    }
    Plain(
        Binary::registry()
            .add(Binary { image: Image::Registered(image), contents: Mutex::default() }),
    )
}

pub fn function(binary: Ref<Binary>, key: Handle, _: Address, name: Text) -> Plain<()> {
    if Kernel::registry()
        .add_as(key, Kernel::registered(key, binary.share(), Name::Registered(name)))
    {
        binary.contents.lock().kernel_keys.push(key);
    }
    Plain(())
}

pub fn variable(binary: Ref<Binary>, key: Handle, _: Address, name: Text) -> Plain<()> {
    add_variable(&binary, key, Variable::PerDevice { binary: binary.share(), name });
    Plain(())
}

fn add_variable(binary: &Binary, key: Handle, variable: Variable) {
    if Variable::registry().add_as(key, variable) {
        binary.contents.lock().variable_keys.push(key);
    }
}

pub fn managed_variable(
    binary: Ref<Binary>,
    slot: Out<Address>,
    initial: Address,
    name: Text,
    size: usize,
    align: u32,
) -> Plain<()> {
    let Ok(layout) = Layout::from_size_align(size.max(1), PAGE_BYTES.max(align as usize)) else {
        return Plain(());
    };
    let storage @ ManagedStorage { address, .. } = ManagedStorage::new(name, layout);
    // SAFETY: the compiler passes an initial value of `size` bytes.
    unsafe { ptr::copy_nonoverlapping(initial.pointer(), address as *mut u8, size) };
    slot.set(Address(address));
    if let Some(process) = Process::if_started() {
        // Loading the binary tries again, and can return the error.
        let _ = storage.share(&process.runtime);
    }
    binary.contents.lock().managed.push(storage);
    add_variable(&binary, address, Variable::Managed { address });
    Plain(())
}

pub fn unregister(handle: Handle) -> Plain<()> {
    let Ok(binary) = Binary::registry().remove(handle) else { return Plain(()) };
    if Process::if_started().is_some_and(|process| !process.can_wait()) {
        mem::forget(binary);
        return Plain(());
    }
    let Contents { kernel_keys, variable_keys, managed, modules, .. } =
        mem::take(&mut *binary.contents.lock());
    kernel_keys.into_iter().for_each(|key| drop(Kernel::registry().remove(key)));
    variable_keys.into_iter().for_each(|key| drop(Variable::registry().remove(key)));
    // The modules' destructors may still use the managed variables.
    drop(modules);
    drop(managed);
    Plain(())
}
