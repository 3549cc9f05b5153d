//! The JIT: from IR to LLVM's text, through the system's LLVM to an object file, and from there into memory.

mod cache;
mod emit;
mod host;
mod llvm;
mod loader;
mod plan;
mod prefetch;

use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

pub(crate) use host::VectorIsa;

use wave_ir::{Function, passes};

use self::cache::Cache;
use self::llvm::{Effort, Llvm};
use self::loader::Executable;
use self::plan::Plan;
use crate::Kernel;
use crate::group::Group;

/// The LLVM and the vector instructions that the JIT uses, or why kernels can only be interpreted.
pub fn jit_status() -> Result<String, String> {
    let isa = vector_isa()?;
    Ok(format!("{}, {isa}", Llvm::get()?.name()))
}

fn vector_isa() -> Result<VectorIsa, String> {
    VectorIsa::of_host().ok_or_else(|| "the JIT needs a processor with AVX2, FMA and F16C".into())
}

/// How many lanes a slice has.
fn slice_lanes(function: &Function, size: [u32; 3], isa: VectorIsa) -> u32 {
    let mut widest = if isa == VectorIsa::Avx512 { 32 } else { 16 };
    if let Some(w) = std::env::var("W").ok().and_then(|w| w.parse().ok()) {
        widest = w;
    }
    // A slice that stays in one row of the workgroup has addresses that are evenly spaced.
    let row = if size[1] * size[2] == 1 { widest } else { 1 << size[0].trailing_zeros() };
    if row < 8 { widest } else { row.min(widest) }.min(function.wave_size())
}

/// A kernel as LLVM's text.
pub(crate) struct Module {
    kernel: String,
    text: String,
    lines: u32,
    frame_bytes: usize,
}

impl Module {
    /// Past some size LLVM's register allocator takes minutes, and only its quick mode stays linear.
    fn effort(&self) -> Effort {
        const MOST_LINES_TO_OPTIMISE: u32 = 50_000;
        if self.lines <= MOST_LINES_TO_OPTIMISE { Effort::Usual } else { Effort::Least }
    }

    /// How long LLVM is likely to take over it.
    pub(crate) fn expected_cost(&self) -> Duration {
        const PER_LINE: Duration = Duration::from_micros(60);
        const PER_MODULE: Duration = Duration::from_millis(4);
        const LOADING_LLVM: Duration = Duration::from_millis(30);
        let loading = if Llvm::was_sought() { Duration::ZERO } else { LOADING_LLVM };
        loading + PER_MODULE + PER_LINE * self.lines
    }
}

/// A kernel as machine code, for one size of workgroup.
pub(crate) struct Code {
    executable: Executable,
    frame_bytes: usize,
}

impl Code {
    pub(crate) fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }

    /// Runs one round of `group`, and says whether a wave yielded.
    ///
    /// # Safety
    ///
    /// The group has the size and the frames that this code was made for, and the caller is inside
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
            (group.lds, group.frames, group.private, group.segments[0] as *const u8);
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
    notify: fn(&str),
    notified: Once,
}

impl Compiler {
    pub(crate) fn new(cache_dir: Option<PathBuf>, notify: fn(&str)) -> Compiler {
        Compiler { cache: cache_dir.map(Cache::new), notify, notified: Once::new() }
    }

    pub(crate) fn report_once(&self, why: &str) {
        self.notified.call_once(|| {
            (self.notify)(&format!("kernels are being interpreted, which is slow: {why}"))
        });
    }

    /// The module of `kernel` for workgroups of `size`.
    pub(crate) fn write(&self, kernel: &Kernel, size: [u32; 3]) -> Result<Module, String> {
        let isa = vector_isa()?;
        let items = size.iter().product();
let mut function = passes::expand(passes::specialise(&kernel.function, size));
if std::env::var_os("NOPF").is_none() { function = prefetch::insert_prefetches(function, items); }
        let plan = Plan::new(&function, slice_lanes(&function, size, isa));
        let waves = u32::div_ceil(items, function.wave_size());
        let (text, lines) = emit::emit(&plan, waves, isa);
        if let Some(dir) = std::env::var_os("ANYHIP_DUMP") {
            let name = format!(
                "{}/{:.100}.w{}",
                dir.to_string_lossy(),
                kernel.name(),
                function.wave_size()
            );
            let _ = std::fs::write(format!("{name}.ir"), function.to_string());
            let _ = std::fs::write(format!("{name}.ll"), &text);
        }
        Ok(Module {
            kernel: kernel.name().to_owned(),
            text,
            lines,
            frame_bytes: plan.storage.frame_bytes as usize,
        })
    }

    /// The code for `module`, if it is in the cache.
    pub(crate) fn find(&self, module: &Module) -> Option<Code> {
        let object = self.cache.as_ref()?.read(&cache_key(module))?;
        Some(Code { executable: Executable::load(&object).ok()?, frame_bytes: module.frame_bytes })
    }

    pub(crate) fn compile(&self, module: &Module) -> Result<Code, String> {
        let failed = |why| format!("compiling kernel {} failed: {why}", module.kernel);
        let object = Llvm::get()?.compile(&module.text, module.effort()).map_err(failed)?;
        if let Some(dir) = std::env::var_os("ANYHIP_DUMP") {
            let _ = std::fs::write(
                format!("{}/{:.100}.o", dir.to_string_lossy(), module.kernel),
                &object,
            );
        }
        let executable = Executable::load(&object).map_err(failed)?;
        if let Some(cache) = &self.cache {
            cache.write(&cache_key(module), &object);
        }
        Ok(Code { executable, frame_bytes: module.frame_bytes })
    }
}

/// The text names the instructions that may be used, and all that the code assumes of the engine.
fn cache_key(module: &Module) -> blake3::Hash {
    blake3::Hasher::new()
        .update(env!("CARGO_PKG_VERSION").as_bytes())
        .update(llvm::PASSES.to_bytes())
        .update(module.text.as_bytes())
        .finalize()
}
