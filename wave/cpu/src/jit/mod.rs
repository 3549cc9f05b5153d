//! The JIT: from IR to LLVM's text, through the system's LLVM to an object file, and from there into memory.

mod emit;
mod host;
mod llvm;
mod loader;
mod plan;
mod prefetch;
mod width;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Once, OnceLock};
use std::time::Duration;

use amd_common::cache::Cache;
use wave_ir::passes;

use self::emit::Emitted;
pub use self::host::VectorIsa;
use self::llvm::{Effort, Llvm};
use self::loader::Executable;
use self::plan::Plan;
use crate::group::Group;
use crate::{Arena, Config, Kernel};

/// Beyond this, LLVM takes a gigabyte and up to minutes.
const MAX_LINES: u32 = 300_000;

/// The LLVM and the vector instructions that the JIT would use, or why kernels could only be interpreted.
pub fn jit_status(config: &Config) -> Result<String, String> {
    let compiler = Compiler::new(config);
    let isa = compiler.vectors.unwrap_or(host_isa()?);
    Ok(format!("{}, {isa}", compiler.llvm()?.name()))
}

fn host_isa() -> Result<VectorIsa, String> {
    if !Arena::global().is_ok_and(Arena::has_guards) {
        return Err(
            "the JIT needs 3 TiB of address space; lift the limit that `ulimit -v` shows".into()
        );
    }
    VectorIsa::of_host().ok_or_else(|| "the JIT needs a processor with AVX2, FMA and F16C".into())
}

/// What compiled code needs of a workspace.
#[derive(Clone, Copy)]
pub(crate) struct Demands {
    pub(crate) frame_bytes: usize,
    pub(crate) stack_bytes: usize,
    /// A dispatch that gives its lanes less private memory than this has to be interpreted.
    pub(crate) private_bytes: u64,
}

/// A kernel as LLVM's text.
pub(crate) struct Module {
    kernel: String,
    text: String,
    lines: u32,
    demands: Demands,
}

impl Module {
    /// Past some size LLVM's register allocator takes minutes, and only its quick mode stays linear.
    fn effort(&self) -> Effort {
        const MOST_LINES_TO_OPTIMISE: u32 = 50_000;
        if self.lines <= MOST_LINES_TO_OPTIMISE { Effort::Usual } else { Effort::Least }
    }

    /// The text names the instructions that may be used, and all that the code assumes of the engine.
    fn cache_key(&self) -> blake3::Hash {
        let parts =
            [env!("CARGO_PKG_VERSION").as_bytes(), llvm::PASSES.to_bytes(), self.text.as_bytes()];
        parts.into_iter().fold(&mut blake3::Hasher::new(), blake3::Hasher::update).finalize()
    }
}

/// A kernel as machine code, for one size of workgroup.
pub(crate) struct Code {
    executable: Executable,
    pub(crate) demands: Demands,
}

impl Code {
    /// Runs one round of `group` or more, and says whether a wave yielded.
    ///
    /// # Safety
    ///
    /// The group has the size that this code was made for and meets its demands, and the caller is inside
    /// [`crate::guard::catch`].
    pub(crate) unsafe fn round(&self, group: &mut Group) -> bool {
        type Round = unsafe extern "C" fn(
            *mut Group,
            *mut u8,
            *mut u8,
            *mut u8,
            *const u8,
            &host::Services,
        ) -> bool;
        let (lds, frames, private, kernarg) =
            (group.lds, group.frames, group.private, group.segments.contents[0] as *const u8);
        // SAFETY: every module's entry has this signature.
        unsafe {
            std::mem::transmute::<*const u8, Round>(self.executable.entry())(
                group,
                lds,
                frames,
                private,
                kernarg,
                &host::SERVICES,
            )
        }
    }
}

pub(crate) struct Compiler {
    cache: Option<Cache>,
    vectors: Option<VectorIsa>,
    library: Option<PathBuf>,
    llvm: OnceLock<Result<Llvm, String>>,
    notify: fn(&str),
    notified: Once,
}

impl Compiler {
    pub(crate) fn new(config: &Config) -> Compiler {
        Compiler {
            cache: config.cache_dir.as_ref().map(|dir| Cache::new(dir.join("cpu"))),
            vectors: config.vectors,
            library: config.llvm.clone(),
            llvm: OnceLock::new(),
            notify: config.notify,
            notified: Once::new(),
        }
    }

    fn llvm(&self) -> Result<&Llvm, String> {
        self.llvm.get_or_init(|| Llvm::find(self.library.as_deref())).as_ref().map_err(Clone::clone)
    }

    pub(crate) fn report_once(&self, why: &str) {
        self.notified.call_once(|| {
            (self.notify)(&format!("kernels are being interpreted, which is slow: {why}"))
        });
    }

    /// The module of `kernel` for workgroups of `size`.
    pub(crate) fn write(&self, kernel: &Kernel, size: [u32; 3]) -> Result<Module, String> {
        let host = host_isa()?;
        // The interpreter can still run a kernel that trips the JIT up.
        catch_unwind(AssertUnwindSafe(|| self.write_for(host, kernel, size)))
            .map_err(|_| format!("compiling kernel {} failed on a fault in anyhip", kernel.name()))
    }

    fn write_for(&self, host: VectorIsa, kernel: &Kernel, size: [u32; 3]) -> Module {
        let items = size.iter().product();
        let isa = self.vectors.unwrap_or(host);
        let function = prefetch::insert_prefetches(
            passes::expand(passes::specialise(&kernel.function, size)),
            items,
        );
        let plan = Plan::new(&function, width::slice_lanes(&function, size, isa));
        let Emitted { text, lines, private_bytes } =
            emit::emit(&plan, items.div_ceil(function.wave_size()), isa, host);
        // At worst each line's result has a place of its own, and few are wider than 32 lanes of 64 bits.
        let stack_bytes = lines as usize * 256;
        Module {
            kernel: kernel.name().to_owned(),
            text,
            lines,
            demands: Demands {
                frame_bytes: plan.storage.frame_bytes as usize,
                stack_bytes,
                private_bytes,
            },
        }
    }

    /// The code for `module`, if it is in the cache.
    pub(crate) fn find(&self, module: &Module) -> Option<Code> {
        let object = self.cache.as_ref()?.read(&module.cache_key())?;
        Some(Code { executable: Executable::load(&object).ok()?, demands: module.demands })
    }

    /// How long [`Compiler::compile`] is likely to take.
    pub(crate) fn expected_cost(&self, module: &Module) -> Duration {
        const PER_LINE: Duration = Duration::from_micros(60);
        const PER_MODULE: Duration = Duration::from_millis(4);
        const LOADING_LLVM: Duration = Duration::from_millis(30);
        let loading = if self.llvm.get().is_some() { Duration::ZERO } else { LOADING_LLVM };
        loading + PER_MODULE + PER_LINE * module.lines
    }

    pub(crate) fn compile(&self, module: &Module) -> Result<Code, String> {
        let failed = |why| format!("compiling kernel {} failed: {why}", module.kernel);
        if module.lines > MAX_LINES {
            return Err(failed(format!("it needs more than {MAX_LINES} lines of LLVM IR")));
        }
        let object = self.llvm()?.compile(&module.text, module.effort()).map_err(failed)?;
        let executable = Executable::load(&object).map_err(failed)?;
        if let Some(cache) = &self.cache {
            cache.write(&module.cache_key(), &object);
        }
        Ok(Code { executable, demands: module.demands })
    }
}
