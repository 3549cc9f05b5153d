//! Code objects, loaded by ROCr's loader.

use std::ffi::CString;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use amd_common::code_object::{CodeError, CodeObject};
use amd_common::descriptor::KernelDescriptor;
use amd_common::device::{DeviceError, Kernel, Launch, Program};
use amd_common::kernel::{HiddenKind, KernelInfo};
use parking_lot::Mutex;

use crate::agent::Gpu;
use crate::backend::System;
use crate::hsa::{Executable, Reader, Status, Symbol, fetch, hsa};

type Result<T> = std::result::Result<T, DeviceError>;

const VARIABLE_ADDRESS: u32 = 0x15;
const KERNEL_OBJECT: u32 = 0x16;

pub struct RocProgram(Arc<Loaded>);

struct Loaded {
    system: &'static System,
    gpu: &'static Gpu,
    /// ROCr goes on reading it, for debuggers.
    code: Arc<CodeObject>,
    reader: Reader,
    executable: Option<Executable>,
    /// The addresses of those that are in the ledger.
    variables: Mutex<Vec<u64>>,
}

impl RocProgram {
    pub fn load(system: &'static System, gpu: &'static Gpu, code: Arc<CodeObject>) -> Result<Self> {
        const DEFAULT_ROUNDING: u32 = 0;
        // ROCr's loader trusts its input.
        code.verify()?;
        let (hsa, bytes, no_options) = (hsa(), code.bytes(), ptr::null());
        // SAFETY: the bytes outlive the reader.
        let reader = fetch("read a code object", |out| unsafe {
            (hsa.hsa_code_object_reader_create_from_memory)(bytes.as_ptr(), bytes.len(), out)
        })?;
        let mut loaded =
            Loaded { system, gpu, code, reader, executable: None, variables: Mutex::default() };
        // SAFETY: it takes plain values.
        let executable = fetch("create an executable", |out| unsafe {
            (hsa.hsa_executable_create_alt)(gpu.profile, DEFAULT_ROUNDING, no_options, out)
        })?;
        loaded.executable = Some(executable);

        let check = |status| match status {
            Status::SUCCESS => Ok(()),
            Status::OUT_OF_RESOURCES => {
                Err(DeviceError::OutOfMemory { requested: loaded.code.image_size() })
            }
            _ => {
                Err(CodeError::corrupt(format_args!("ROCr's loader refuses it with {status}"))
                    .into())
            }
        };
        // SAFETY: all the handles are live.
        unsafe {
            check((hsa.hsa_executable_load_agent_code_object)(
                executable,
                gpu.agent,
                reader,
                no_options,
                ptr::null_mut(),
            ))?;
            check((hsa.hsa_executable_freeze)(executable, no_options))?;
        }
        Ok(Self(Arc::new(loaded)))
    }
}

impl Loaded {
    /// One of a symbol's addresses on this GPU, if ROCr has the symbol.
    fn address_of(&self, name: &str, attribute: u32) -> Option<u64> {
        let (executable, name) = (self.executable?, CString::new(name).ok()?);
        // SAFETY: the handles are live, and the name is a string.
        let symbol: Symbol = fetch("find a symbol", |out| unsafe {
            (hsa().hsa_executable_get_symbol_by_name)(
                executable,
                name.as_ptr(),
                &self.gpu.agent,
                out,
            )
        })
        .ok()?;
        // SAFETY: both attributes are a `u64`.
        let address = fetch("describe a symbol", |out: *mut u64| unsafe {
            (hsa().hsa_executable_symbol_get_info)(symbol, attribute, out.cast())
        });
        address.ok().filter(|&address| address != 0)
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: queues keep their kernels, and the layer above lets copies of variables finish.
        unsafe {
            self.variables.get_mut().iter().for_each(|&address| self.system.release(address));
            let _ = self.executable.map(|executable| (hsa().hsa_executable_destroy)(executable));
            let _ = (hsa().hsa_code_object_reader_destroy)(self.reader);
        }
    }
}

impl Program for RocProgram {
    fn code(&self) -> &Arc<CodeObject> {
        &self.0.code
    }

    fn kernel(&self, name: &str) -> Result<Option<Arc<dyn Kernel>>> {
        let Some(metadata) = self.0.code.kernel(name)? else { return Ok(None) };
        let (_, descriptor) = self.0.code.descriptor(&metadata)?;
        let Some(object) = self.0.address_of(&metadata.symbol, KERNEL_OBJECT) else {
            return Ok(None);
        };
        Ok(Some(Arc::new(RocKernel {
            may_call_host: metadata.uses(HiddenKind::HostcallBuffer),
            uses_heap: metadata.uses(HiddenKind::Heap),
            info: KernelInfo::native(self.0.gpu.info.clone(), metadata, &descriptor),
            descriptor,
            object,
            _loaded: self.0.clone(),
        })))
    }

    fn variable(&self, name: &str) -> Result<Option<Range<u64>>> {
        let found = self
            .0
            .code
            .variable(name)?
            .and_then(|offsets| Some((self.0.address_of(name, VARIABLE_ADDRESS)?, offsets)));
        let Some((address, offsets)) = found else { return Ok(None) };
        let (range, mut variables) =
            (address..address + (offsets.end - offsets.start), self.0.variables.lock());
        if let Err(place) = variables.binary_search(&address) {
            variables.insert(place, address);
            self.0.system.note_variable(self.0.gpu, range.clone());
        }
        Ok(Some(range))
    }
}

pub struct RocKernel {
    pub info: KernelInfo,
    pub descriptor: KernelDescriptor,
    /// The address of the descriptor.
    pub object: u64,
    pub may_call_host: bool,
    pub uses_heap: bool,
    _loaded: Arc<Loaded>,
}

impl Kernel for RocKernel {
    fn info(&self) -> &KernelInfo {
        &self.info
    }
}

impl RocKernel {
    /// Checks what the caller could not.
    pub fn check(&self, launch: &Launch) -> Result<()> {
        let device = self.info.device_info();
        if self.may_call_host && !device.host_native_atomics {
            return Err(launch.refusal(
                "may call the host, which takes PCIe atomics that this GPU's slot lacks",
            ));
        }
        launch.check_segments(&self.descriptor, (device.max_lds_bytes, device.max_private_bytes))
    }
}
