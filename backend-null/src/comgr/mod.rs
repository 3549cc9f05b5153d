//! AMD's code object manager, which holds clang, lld and the device libraries.

mod action;
mod sys;
mod text;

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs, ptr};

pub(crate) use action::{Emit, Outcome};
use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use parking_lot::Mutex;

use self::sys::{Functions, Handle, Kind, SUCCESS};
use crate::error::Result;
use crate::{CompileError, TargetId};

const ISA_PREFIX: &str = "amdgcn-amd-amdhsa--";

/// LLVM's options are global, and version 2 has no lock of its own.
static IN_USE: Mutex<()> = Mutex::new(());

pub(crate) struct Comgr {
    functions: Functions,
    /// Only in version 3.
    set_device_lib_linking: Option<unsafe extern "C" fn(Handle, bool) -> c_int>,
    version: (usize, usize),
    /// The library's real path.
    pub path: Option<PathBuf>,
    /// The libLLVM that it is linked with, unless it has its own inside.
    pub llvm: Option<PathBuf>,
}

impl Comgr {
    /// Loads a comgr by its path or its soname, for good.
    pub fn load(name: &Path) -> Result<&'static Self> {
        static LOADED: Mutex<Vec<(PathBuf, &'static Comgr)>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock();
        if let Some(&(_, comgr)) = loaded.iter().find(|(known, _)| known == name) {
            return Ok(comgr);
        }
        let unusable = |why| CompileError::NoCompiler {
            reason: format!("{} is not usable ({why})", name.display()),
        };
        let comgr = Self::open(name).map_err(|error| unusable(error.to_string()))?;
        if !matches!(comgr.version.0, 2 | 3) {
            return Err(unusable(format!("it is {comgr}, and only versions 2 and 3 are known")));
        }
        let comgr = &*Box::leak(Box::new(comgr));
        loaded.push((name.into(), comgr));
        Ok(comgr)
    }

    fn open(name: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: comgr's constructors only register LLVM's options, and it stays loaded.
        unsafe {
            let library = ManuallyDrop::new(Library::open(Some(name), RTLD_LAZY | RTLD_LOCAL)?);
            let functions = Functions::find(&library)?;
            let mut version = (0, 0);
            (functions.get_version)(&mut version.0, &mut version.1);
            let in_llvm = library.get::<*const c_void>(b"LLVMContextCreate\0").ok();
            let path = file_holding(functions.get_version as *const c_void);
            let llvm = in_llvm
                .and_then(|symbol| file_holding(*symbol))
                .filter(|llvm| Some(llvm) != path.as_ref());
            let set_device_lib_linking =
                library.get(b"amd_comgr_action_info_set_device_lib_linking\0").ok().map(|set| *set);
            Ok(Self { functions, set_device_lib_linking, version, path, llvm })
        }
    }

    /// A data object with a copy of `bytes`.
    fn data(&self, kind: Kind, bytes: &[u8]) -> Result<Owned> {
        let f = &self.functions;
        // SAFETY: comgr copies the bytes.
        unsafe {
            let data = Owned::new(|out| (f.create_data)(kind, out), f.release_data)?;
            check((f.set_data)(data.handle, bytes.len(), bytes.as_ptr())).map(|()| data)
        }
    }

    /// # Safety
    /// `data` is a data object.
    unsafe fn contents(&self, data: &Owned) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the buffer has the size that comgr asked for.
        unsafe {
            check((self.functions.get_data)(data.handle, &mut size, ptr::null_mut()))?;
            let mut bytes = vec![0; size];
            check((self.functions.get_data)(data.handle, &mut size, bytes.as_mut_ptr()))
                .map(|()| bytes)
        }
    }

    /// Refuses a target that this comgr is too old or too new for.
    pub fn check_target(&self, target: TargetId) -> Result<()> {
        let (wanted, mut count) = (isa_name(TargetId::new(target.processor))?, 0);
        // SAFETY: each name is a constant of the library's.
        let known = unsafe {
            check((self.functions.get_isa_count)(&mut count))?;
            (0..count).any(|index| {
                let mut name = ptr::null();
                (self.functions.get_isa_name)(index, &mut name) == SUCCESS
                    && CStr::from_ptr(name) == &*wanted
            })
        };
        known.then_some(()).ok_or_else(|| CompileError::UnsupportedTarget {
            target: target.to_string(),
            compiler: self.to_string(),
        })
    }
}

impl fmt::Display for Comgr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "comgr {}.{}", self.version.0, self.version.1)
    }
}

/// One of comgr's objects, which is released when this is dropped.
struct Owned {
    handle: Handle,
    release: unsafe extern "C" fn(Handle) -> c_int,
}

impl Owned {
    /// # Safety
    /// If `create` succeeds, it has written a handle that `release` takes.
    unsafe fn new(
        create: impl FnOnce(*mut Handle) -> c_int,
        release: unsafe extern "C" fn(Handle) -> c_int,
    ) -> Result<Self> {
        let mut handle = 0;
        check(create(&mut handle)).map(|()| Self { handle, release })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { (self.release)(self.handle) };
    }
}

fn check(status: c_int) -> Result<()> {
    match status {
        SUCCESS => Ok(()),
        _ => Err(CompileError::System(format!("comgr failed with status {status}"))),
    }
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_bytes())
        .map_err(|_| CompileError::in_input(text.display(), "it has a NUL in it"))
}

fn isa_name(target: TargetId) -> Result<CString> {
    c_string(format!("{ISA_PREFIX}{target}"))
}

fn file_holding(address: *const c_void) -> Option<PathBuf> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: on success the loader has filled `info`, with the name of a library that stays loaded.
    let name = unsafe {
        (libc::dladdr(address, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
}
