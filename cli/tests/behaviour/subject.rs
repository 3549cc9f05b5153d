//! What the cases can be run on.

use std::process::Command;
use std::sync::LazyLock;
use std::{env, fmt};

use hip_api::{BackendKind, Runtime, Settings};

use crate::ANYHIP;
use crate::case::Case;

/// Nothing is cached between runs, so that each one tests today's translator.
const NO_CACHE: &str = "--cache-dir=/dev/null/cache";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// The CPU platform, held to its interpreter.
    Interpreter,
    /// The CPU platform, held to its JIT.
    Jit,
    /// The ROCr backend, over the system's ROCr and one virtual GPU.
    Roc,
    /// The same with two virtual GPUs.
    RocPair,
    /// The ROCr backend on the machine's own GPU.
    RocHardware,
    /// AMD's runtime on a virtual GPU, as the judge of what the cases expect.
    Amd,
    /// The NVIDIA platform, on the machine's own GPU.
    Nvidia,
}

const NAMES: [(Subject, &str); 7] = [
    (Subject::Interpreter, "interpreter"),
    (Subject::Jit, "jit"),
    (Subject::Roc, "roc"),
    (Subject::RocPair, "roc-pair"),
    (Subject::RocHardware, "roc-hardware"),
    (Subject::Amd, "amd"),
    (Subject::Nvidia, "nvidia"),
];

pub static CHOSEN: LazyLock<Vec<Subject>> = LazyLock::new(|| {
    let names = env::var("SUBJECTS").unwrap_or("interpreter,jit,roc,roc-pair".into());
    names.split(',').map(Subject::named).collect()
});

/// What the programs are built for, and run as.
pub static TARGETS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    if !CHOSEN.contains(&Subject::RocHardware) {
        return env::var("TARGETS").unwrap_or("gfx90a,gfx1030".into()).leak().split(',').collect();
    }
    let settings = Settings { backend: Some(BackendKind::Roc), ..Settings::default() };
    let runtime = Runtime::new(settings).unwrap_or_else(|error| panic!("{error}"));
    vec![runtime.devices()[0].info().target.processor.name]
});

impl Subject {
    pub fn named(name: &str) -> Self {
        let found = NAMES.iter().find(|entry| entry.1 == name);
        found.unwrap_or_else(|| panic!("`{name}` is not one of {:?}", NAMES.map(|entry| entry.1))).0
    }

    pub fn is_cpu(self) -> bool {
        matches!(self, Self::Interpreter | Self::Jit)
    }

    /// Whether the case means anything here.
    pub fn takes(self, case: &Case) -> bool {
        let has_option = |start: &str| case.options.iter().any(|option| option.starts_with(start));
        match self {
            _ if case.is_for_virtual_gpu => matches!(self, Self::Roc | Self::RocPair),
            _ if self.is_cpu() => true,
            _ if case.is_for_cpu => false,
            Self::Nvidia => !case.faults,
            Self::RocHardware => !has_option("--devices") && !case.faults,
            // It has none of these options, and aborts at a fault.
            Self::Amd => {
                !case.is_not_for_amd
                    && !["--backend", "--comgr", "error"].into_iter().any(has_option)
            }
            _ => true,
        }
    }

    /// A command that lacks only the program and its arguments.
    pub fn command(self, case: &Case, target: &str) -> Command {
        let mut command = Command::new(ANYHIP);
        command.env("TARGET", target);
        if matches!(self, Self::Roc | Self::RocPair | Self::Amd) {
            let devices = if self == Self::RocPair { "--devices=2" } else { "--devices=" };
            command.args(["virtual-gpu", "--arch", target, devices, NO_CACHE]);
            let is_for_gpu = |option: &&[String]| matches!(&*option[0], "--devices" | "--threads");
            command.args(case.options.chunks(2).filter(is_for_gpu).flatten()).arg("--");
            if self == Self::Amd {
                // So that a stream that is held back does not hold others back too.
                command.envs([("ON_AMD", "1"), ("GPU_MAX_HW_QUEUES", "16")]);
                return command;
            }
            command.arg(ANYHIP);
        }
        command.args(["run", "--devices=", "--on-fault=", NO_CACHE]);
        match self {
            Self::Nvidia => command.args(["--backend=pal-nvidia", "--arch", target]),
            _ if self.is_cpu() => {
                command.args(["--backend=pal-cpu", "--arch", target, "--tier", &self.to_string()])
            }
            _ => command.args(["--backend=roc", "--arch="]),
        };
        command.args(&case.options).arg("--");
        command
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}
