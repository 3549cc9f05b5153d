//! Decides when a kernel is worth compiling.
//!
//! Each step towards compiled code is taken once the interpreter's time, spent and still expected in the current
//! dispatch, exceeds what the step is expected to cost.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use crate::Kernel;
use crate::jit::{Code, Compiler, Module};

/// The time to write a kernel's module and look for it in the cache, for each of its IR instructions.
const LOOKUP_COST: Duration = Duration::from_micros(4);

/// Which of interpreter and JIT runs kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    /// Interpret at first, and compile when that will pay.
    #[default]
    Auto,
    /// Never compile.
    Interpreter,
    /// Compile before the first run, and fail if that cannot be done.
    Jit,
    /// As `Jit`, but first run some workgroups both ways, and fail if they write different things.
    Compare,
}

impl Tier {
    const NAMES: [(Tier, &str); 4] = [
        (Tier::Auto, "auto"),
        (Tier::Interpreter, "interpreter"),
        (Tier::Jit, "jit"),
        (Tier::Compare, "compare"),
    ];
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Tier::NAMES[*self as usize].1)
    }
}

impl FromStr for Tier {
    type Err = String;

    fn from_str(text: &str) -> Result<Tier, String> {
        let found = Tier::NAMES.iter().find(|(_, name)| *name == text);
        found
            .map(|(tier, _)| *tier)
            .ok_or_else(|| format!("`{text}` is not auto, interpreter, jit or compare"))
    }
}

enum Progress {
    NotBegun,
    /// The module is written, and was not in the cache.
    Written(Module),
    Compiled,
    Failed(String),
}

/// A kernel for one size of workgroup.
pub(crate) struct Variant {
    size: [u32; 3],
    code: OnceLock<Code>,
    progress: Mutex<Progress>,
    interpreted_ns: AtomicU64,
    /// What a workgroup took in the last dispatch, or 0.
    pub(crate) group_ns: AtomicU64,
    /// How many dispatches have come under [`Tier::Compare`].
    pub(crate) comparisons: AtomicU64,
}

impl Variant {
    pub(crate) fn new(size: [u32; 3]) -> Variant {
        let (interpreted_ns, group_ns, comparisons) = Default::default();
        Variant {
            size,
            code: OnceLock::new(),
            progress: Mutex::new(Progress::NotBegun),
            interpreted_ns,
            group_ns,
            comparisons,
        }
    }

    pub(crate) fn code(&self) -> Option<&Code> {
        self.code.get()
    }

    /// Compiles now, or says why that cannot be done.
    pub(crate) fn compile(&self, kernel: &Kernel, compiler: &Compiler) -> Result<(), String> {
        let mut progress = self.progress.lock();
        self.proceed(&mut progress, kernel, compiler, Duration::MAX);
        if let Progress::Failed(why) = &*progress { Err(why.clone()) } else { Ok(()) }
    }

    /// Notes that the interpreter took `spent`, and expects to take `to_come`. May compile before it returns.
    pub(crate) fn charge(
        &self,
        kernel: &Kernel,
        compiler: &Compiler,
        spent: Duration,
        to_come: Duration,
    ) {
        let earlier =
            Duration::from_nanos(self.interpreted_ns.fetch_add(spent.as_nanos() as u64, Relaxed));
        // While one thread compiles, the others go on interpreting.
        if let Some(mut progress) = self.progress.try_lock()
            && !matches!(*progress, Progress::Failed(_))
        {
            self.proceed(&mut progress, kernel, compiler, to_come.saturating_add(earlier + spent));
            if let Progress::Failed(why) = &*progress {
                compiler.report_once(why);
            }
        }
    }

    fn proceed(
        &self,
        progress: &mut Progress,
        kernel: &Kernel,
        compiler: &Compiler,
        at_stake: Duration,
    ) {
        let settle = |outcome: Result<Code, String>| match outcome {
            Ok(code) => {
                self.code.get_or_init(|| code);
                self.group_ns.store(0, Relaxed);
                Progress::Compiled
            }
            Err(why) => Progress::Failed(why),
        };
        if matches!(progress, Progress::NotBegun)
            && at_stake > LOOKUP_COST * kernel.function.values().len() as u32
        {
            *progress = match compiler.write(kernel, self.size) {
                Ok(module) => compiler
                    .find(&module)
                    .map_or(Progress::Written(module), |code| settle(Ok(code))),
                Err(why) => Progress::Failed(why),
            };
        }
        if let Progress::Written(module) = progress
            && at_stake > compiler.expected_cost(module)
        {
            *progress = settle(compiler.compile(module));
        }
    }
}
