//! The system's LLVM, opened on first use and driven through its C API.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use parking_lot::Mutex;

/// The major versions to look for. The module's text is written for the oldest, which all later ones read.
const VERSIONS: std::ops::RangeInclusive<u32> = 15..=30;

/// Few and cheap: the module is already vectorised, and the GPU compiler has done the rest. `instcombine` would do harm,
/// by narrowing the masks that AVX2 wants wide.
pub(super) const PASSES: &CStr = c"function(sroa,early-cse,loop-mssa(licm),adce)";

type Ref = *mut c_void;
type Message = *mut c_char;

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[expect(non_snake_case)]
        struct Api {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            unsafe fn find_in(library: &Library) -> Result<Api, libloading::Error> {
                // SAFETY: the signatures are those of LLVM's C headers, which are stable.
                unsafe { Ok(Api { $($name: *library.get(concat!(stringify!($name), "\0").as_bytes())?,)* }) }
            }
        }
    };
}

api! {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMGetTargetFromTriple(*const c_char, *mut Ref, *mut Message) -> c_int;
    LLVMGetHostCPUName() -> Message;
    LLVMCreateTargetMachine(Ref, *const c_char, *const c_char, *const c_char, c_int, c_int, c_int) -> Ref;
    LLVMDisposeTargetMachine(Ref);
    LLVMContextCreate() -> Ref;
    LLVMContextDispose(Ref);
    LLVMCreateMemoryBufferWithMemoryRangeCopy(*const c_char, usize, *const c_char) -> Ref;
    LLVMParseIRInContext(Ref, Ref, *mut Ref, *mut Message) -> c_int;
    LLVMVerifyModule(Ref, c_int, *mut Message) -> c_int;
    LLVMCreatePassBuilderOptions() -> Ref;
    LLVMDisposePassBuilderOptions(Ref);
    LLVMRunPasses(Ref, *const c_char, Ref, Ref) -> Ref;
    LLVMGetErrorMessage(Ref) -> Message;
    LLVMDisposeErrorMessage(Message);
    LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_int, *mut Message, *mut Ref) -> c_int;
    LLVMGetBufferStart(Ref) -> *const u8;
    LLVMGetBufferSize(Ref) -> usize;
    LLVMDisposeMemoryBuffer(Ref);
    LLVMDisposeMessage(Message);
}

/// Something of LLVM's, with the function that frees it.
struct Owned<T: Copy>(T, unsafe extern "C" fn(T));

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: each is made with the function that LLVM documents for it, and freed once.
        unsafe { (self.1)(self.0) }
    }
}

impl Owned<Message> {
    fn text(&self) -> String {
        // SAFETY: a message is a C string.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy().trim_end().to_owned()
    }
}

/// How hard LLVM's code generator tries, by LLVM's own numbers.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    Least = 0,
    Usual = 1,
}

pub(super) struct Llvm {
    name: String,
    api: Api,
}

impl Llvm {
    /// Opens `library`, or else the newest libLLVM that the system has.
    pub(super) fn find(library: Option<&Path>) -> Result<Llvm, String> {
        let advice = || {
            format!("install libLLVM {} or later, such as the package libllvm19", VERSIONS.start())
        };
        if let Some(library) = library {
            return Llvm::open(library).map_err(|error| format!("{error}; {}", advice()));
        }
        let names = |v| {
            [format!("libLLVM.so.{v}.1"), format!("libLLVM-{v}.so.1"), format!("libLLVM-{v}.so")]
        };
        let found = VERSIONS.rev().flat_map(names).find_map(|name| Llvm::open(name.as_ref()).ok());
        found.ok_or_else(|| format!("LLVM was not found; {}", advice()))
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    fn open(name: &Path) -> Result<Llvm, libloading::Error> {
        // LLVM's registry of targets has no lock of its own.
        static REGISTRY: Mutex<()> = Mutex::new(());
        let _alone = REGISTRY.lock();
        // SAFETY: LLVM's initialisers only set up its own state. Its symbols are versioned and stay local, so another
        // LLVM in the process is not disturbed. It is never closed, so the functions stay valid.
        unsafe {
            let library = ManuallyDrop::new(Library::open(Some(name), RTLD_LAZY | RTLD_LOCAL)?);
            let api = Api::find_in(&library)?;
            (api.LLVMInitializeX86TargetInfo)();
            (api.LLVMInitializeX86Target)();
            (api.LLVMInitializeX86TargetMC)();
            (api.LLVMInitializeX86AsmPrinter)();
            Ok(Llvm { name: name.display().to_string(), api })
        }
    }

    /// The object file for a module in text form.
    pub(super) fn compile(&self, text: &str, effort: Effort) -> Result<Vec<u8>, String> {
        // LLVM recurses deeply, and the caller's stack may be small.
        let thread = std::thread::Builder::new().name("anyhip-jit".into()).stack_size(64 << 20);
        std::thread::scope(|scope| {
            let compiling = thread
                .spawn_scoped(scope, || self.compile_here(text, effort))
                .map_err(|error| error.to_string())?;
            compiling.join().unwrap_or_else(|_| Err("the compiler panicked".into()))
        })
    }

    /// Makes a call that may fail with a message.
    fn checked(&self, call: impl FnOnce(*mut Message) -> c_int) -> Result<(), String> {
        let mut message = Owned(null_mut(), self.api.LLVMDisposeMessage);
        if call(&raw mut message.0) == 0 { Ok(()) } else { Err(message.text()) }
    }

    fn compile_here(&self, text: &str, effort: Effort) -> Result<Vec<u8>, String> {
        const TRIPLE: &CStr = c"x86_64-unknown-linux-gnu";
        const POSITION_INDEPENDENT: c_int = 2;
        const SMALL_CODE: c_int = 3;
        const ONLY_REPORT: c_int = 2;
        const OBJECT_FILE: c_int = 1;
        let api = &self.api;
        let (mut target, mut module, mut object) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the calls follow LLVM's C API. Parsing frees the source, and the context frees the module.
        unsafe {
            self.checked(|message| {
                (api.LLVMGetTargetFromTriple)(TRIPLE.as_ptr(), &mut target, message)
            })?;
            // The processor's name only tunes: the module's attributes say which instructions may be used.
            let processor = Owned((api.LLVMGetHostCPUName)(), api.LLVMDisposeMessage);
            let machine = (api.LLVMCreateTargetMachine)(
                target,
                TRIPLE.as_ptr(),
                c"x86-64".as_ptr(),
                c"".as_ptr(),
                effort as c_int,
                POSITION_INDEPENDENT,
                SMALL_CODE,
            );
            let machine = Owned(machine, api.LLVMDisposeTargetMachine);
            let context = Owned((api.LLVMContextCreate)(), api.LLVMContextDispose);
            let text =
                format!("{text}attributes #1 = {{ \"tune-cpu\"=\"{}\" }}\n", processor.text());
            let source = (api.LLVMCreateMemoryBufferWithMemoryRangeCopy)(
                text.as_ptr().cast(),
                text.len(),
                c"kernel".as_ptr(),
            );
            self.checked(|message| {
                (api.LLVMParseIRInContext)(context.0, source, &mut module, message)
            })?;
            self.checked(|message| (api.LLVMVerifyModule)(module, ONLY_REPORT, message))?;

            let options =
                Owned((api.LLVMCreatePassBuilderOptions)(), api.LLVMDisposePassBuilderOptions);

            let error = (api.LLVMRunPasses)(module, PASSES.as_ptr(), machine.0, options.0);
            if !error.is_null() {
                return Err(
                    Owned((api.LLVMGetErrorMessage)(error), api.LLVMDisposeErrorMessage).text()
                );
            }

            self.checked(|message| {
                (api.LLVMTargetMachineEmitToMemoryBuffer)(
                    machine.0,
                    module,
                    OBJECT_FILE,
                    message,
                    &mut object,
                )
            })?;
            let object = Owned(object, api.LLVMDisposeMemoryBuffer);
            Ok(std::slice::from_raw_parts(
                (api.LLVMGetBufferStart)(object.0),
                (api.LLVMGetBufferSize)(object.0),
            )
            .to_vec())
        }
    }
}
