//! The engine: its settings, its threads, and the start of a dispatch.

use std::path::PathBuf;

use parking_lot::Mutex;

use crate::arena::{Arena, ArenaError};
use crate::dispatch::{Dispatch, View};
use crate::fault::{Fault, FaultKind};
use crate::group::{MAX_WAVES, Workspace};
use crate::jit::{Compiler, VectorIsa};
use crate::launch::Launch;
use crate::pool::Pool;
use crate::{Kernel, Tier, guard};

/// How an [`Engine`] works.
#[derive(Clone, Debug)]
pub struct Config {
    /// How many threads work on a dispatch, the calling one included.
    pub threads: usize,
    /// Whether to interpret or compile.
    pub tier: Tier,
    /// Where to keep compiled kernels between runs.
    pub cache_dir: Option<PathBuf>,
    /// The libLLVM to compile with, or `None` for the newest that the system has.
    pub llvm: Option<PathBuf>,
    /// The vector instructions to compile for, or `None` for the processor's best. Those that it lacks are emulated.
    pub vectors: Option<VectorIsa>,
    /// Gets a sentence, at most once, if kernels that are worth compiling cannot be compiled; and one for each
    /// kernel under [`Tier::Compare`].
    pub notify: fn(&str),
}

impl Default for Config {
    /// A thread for each processor, no cache, and no notice.
    fn default() -> Config {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Config {
            threads,
            tier: Tier::Auto,
            cache_dir: None,
            llvm: None,
            vectors: None,
            notify: |_| {},
        }
    }
}

/// Runs kernels on the CPU.
pub struct Engine {
    pub(crate) arena: &'static Arena,
    pub(crate) threads: usize,
    pub(crate) tier: Tier,
    pub(crate) notify: fn(&str),
    pub(crate) compiler: Compiler,
    pub(crate) pool: Pool,
    /// Workspaces between dispatches: at most one for each thread.
    #[expect(clippy::vec_box, reason = "they are large, and change hands at each dispatch")]
    idle: Mutex<Vec<Box<Workspace>>>,
}

impl Engine {
    /// Makes an engine. Its threads start when first needed.
    pub fn new(config: Config) -> Result<Engine, ArenaError> {
        let threads = config.threads.max(1);
        Ok(Engine {
            arena: Arena::global()?,
            threads,
            tier: config.tier,
            notify: config.notify,
            compiler: Compiler::new(&config),
            pool: Pool::new(threads - 1),
            idle: Mutex::default(),
        })
    }

    /// The most waves that one dispatch can have under way.
    pub fn max_resident_waves(&self) -> usize {
        self.max_parked_waves() as usize + self.threads * MAX_WAVES
    }

    /// How many waves of one dispatch may be parked. A grid no larger than this is sure to be resident all at once, and
    /// so is the largest workgroup for each thread.
    pub(crate) fn max_parked_waves(&self) -> u32 {
        (self.threads * MAX_WAVES).max(1024) as u32
    }

    /// Runs the whole grid. The calling thread does the work, with any of the engine's that are idle, so each call
    /// makes progress whatever others wait for.
    ///
    /// # Safety
    ///
    /// The kernel may read and write anything in the arena, and any host memory that is registered with it.
    pub unsafe fn run(&self, kernel: &Kernel, dispatch: &Dispatch<'_>) -> Result<(), Fault> {
        // SAFETY: the caller makes the same promises.
        unsafe { self.run_in(&View::default(), kernel, dispatch) }
    }

    /// Like [`run`](Self::run), in another view of memory. Unless its offset is 0, the kernel has to be
    /// [displaced](Kernel::displaced).
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), and the kernel may also read and write the view's aliases.
    pub unsafe fn run_in(
        &self,
        view: &View<'_>,
        kernel: &Kernel,
        dispatch: &Dispatch<'_>,
    ) -> Result<(), Fault> {
        guard::install();
        dispatch.check().map_err(|kind| kernel.fault(kind))?;
        let (_block, segments) = dispatch
            .publish(self.arena, kernel.image, view.offset)
            .map_err(|kind| kernel.fault(kind))?;
        let variant = kernel.variant(dispatch.workgroup.map(u32::from));
        if matches!(self.tier, Tier::Jit | Tier::Compare) {
            variant
                .compile(kernel, &self.compiler)
                .map_err(|why| kernel.fault(FaultKind::Unsupported(why)))?;
        }
        let launch = Launch::new(self, kernel, &variant, dispatch, view, segments)?;
        if self.tier == Tier::Compare && view.aliases.is_empty() {
            launch.compare_tiers()?;
        }
        launch.run()
    }

    pub(crate) fn take_workspace(&self) -> Option<Box<Workspace>> {
        self.idle.lock().pop()
    }

    pub(crate) fn return_workspace(&self, workspace: Box<Workspace>) {
        let mut idle = self.idle.lock();
        if workspace.is_worth_keeping() && idle.len() < self.threads {
            idle.push(workspace);
        }
    }
}
