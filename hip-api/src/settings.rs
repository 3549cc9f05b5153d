//! The runtime's few switches. Each is a command-line option and an environment variable.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use crate::{BackendKind, Error, Result, TargetId, Tier, VectorIsa};

/// How a [`Runtime`](crate::Runtime) is set up.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The backend, or `None` for the best one that the machine has.
    pub backend: Option<BackendKind>,
    /// The AMD target that devices report, or `None` for one that the program has code for.
    pub arch: Option<TargetId>,
    /// How many devices the CPU appears as.
    pub devices: usize,
    /// Which of the backend's devices the runtime has, in order, or `None` for all. The list ends at the first
    /// that does not exist.
    pub visible_devices: Option<Vec<usize>>,
    /// Where compiled kernels are kept between runs, or `None` for nowhere.
    pub cache_dir: Option<PathBuf>,
    /// What a kernel's fault does to the process.
    pub on_fault: OnFault,
    /// How many threads run one kernel on the CPU, or 0 for one per core.
    pub threads: usize,
    /// Whether the CPU interprets kernels, compiles them, or decides for each.
    pub tier: Tier,
    /// The libLLVM that compiles kernels for the CPU, or `None` for the newest that the system has.
    pub llvm: Option<PathBuf>,
    /// The CPU's vector instructions to compile for, or `None` for its best.
    pub vectors: Option<VectorIsa>,
    /// The comgr library that compiles HIP source, or `None` for the one that the system has.
    pub comgr: Option<PathBuf>,
}

/// What happens once a kernel's fault has been printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFault {
    /// Calls on the device return the fault until it is reset.
    Error,
    /// The process aborts.
    Abort,
}

/// One field of [`Settings`], as users spell it.
pub struct Setting {
    /// The long option, without its dashes.
    pub option: &'static str,
    /// The environment variable.
    pub variable: &'static str,
    /// What the value looks like.
    pub value_name: &'static str,
    /// One line of help.
    pub help: &'static str,
    apply: fn(&mut Settings, &OsStr) -> Result<(), String>,
}

impl Setting {
    /// All of them.
    pub const ALL: &[Self] = &[
        Self {
            option: "backend",
            variable: "ANYHIP_BACKEND",
            value_name: "NAME",
            help: "What runs the kernels: auto, roc, pal-cpu, pal-nvidia or null",
            apply: |settings, text| {
                settings.backend = (text != "auto").then(|| parse(text)).transpose()?;
                Ok(())
            },
        },
        Self {
            option: "arch",
            variable: "ANYHIP_ARCH",
            value_name: "TARGET",
            help: "The AMD target that the device reports, such as gfx90a",
            apply: |settings, text| {
                settings.arch = (text != TargetId::PLACEHOLDER).then(|| parse(text)).transpose()?;
                Ok(())
            },
        },
        Self {
            option: "devices",
            variable: "ANYHIP_DEVICES",
            value_name: "N",
            help: "How many devices the CPU appears as",
            apply: |settings, text| count(text, 1..=64).map(|devices| settings.devices = devices),
        },
        Self {
            option: "cache-dir",
            variable: "ANYHIP_CACHE_DIR",
            value_name: "DIR",
            help: "Where compiled kernels are kept between runs",
            apply: |settings, text| absolute(text).map(|dir| settings.cache_dir = Some(dir)),
        },
        Self {
            option: "on-fault",
            variable: "ANYHIP_ON_FAULT",
            value_name: "ACTION",
            help: "What a kernel's fault does: error or abort",
            apply: |settings, text| parse(text).map(|action| settings.on_fault = action),
        },
        Self {
            option: "threads",
            variable: "ANYHIP_THREADS",
            value_name: "N",
            help: "How many threads run one kernel on the CPU",
            apply: |settings, text| count(text, 1..=1024).map(|threads| settings.threads = threads),
        },
        Self {
            option: "tier",
            variable: "ANYHIP_TIER",
            value_name: "TIER",
            help: "How the CPU runs kernels: auto, interpreter, jit or compare",
            apply: |settings, text| parse(text).map(|tier| settings.tier = tier),
        },
        Self {
            option: "llvm",
            variable: "ANYHIP_LLVM",
            value_name: "FILE",
            help: "The libLLVM that compiles kernels for the CPU",
            apply: |settings, text| {
                settings.llvm = Some(text.into());
                Ok(())
            },
        },
        Self {
            option: "vectors",
            variable: "ANYHIP_VECTORS",
            value_name: "ISA",
            help: "The vector instructions to compile for: avx2 or avx512",
            apply: |settings, text| parse(text).map(|vectors| settings.vectors = Some(vectors)),
        },
        Self {
            option: "comgr",
            variable: "ANYHIP_COMGR",
            value_name: "PATH",
            help: "The comgr library that compiles HIP source",
            apply: |settings, text| absolute(text).map(|path| settings.comgr = Some(path)),
        },
    ];
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            backend: None,
            arch: None,
            devices: 1,
            visible_devices: None,
            cache_dir: amd_common::cache::default_dir(),
            on_fault: OnFault::Error,
            threads: 0,
            tier: Tier::default(),
            llvm: None,
            vectors: None,
            comgr: None,
        }
    }
}

impl Settings {
    /// These settings, overridden by the `ANYHIP_*` variables and `HIP_VISIBLE_DEVICES`, where set and not empty.
    pub fn with_environment(self) -> Result<Self> {
        self.with_visible_devices().with(|setting| env::var_os(setting.variable))
    }

    /// These settings, overridden by `HIP_VISIBLE_DEVICES` alone.
    pub fn with_visible_devices(mut self) -> Self {
        if let Some(list) = env::var_os("HIP_VISIBLE_DEVICES").filter(|list| !list.is_empty()) {
            self.visible_devices = Some(
                list.to_string_lossy().split(',').map_while(|entry| entry.parse().ok()).collect(),
            );
        }
        self
    }

    /// These settings, overridden by each value that `lookup` finds and that is not empty.
    pub fn with(mut self, lookup: impl Fn(&Setting) -> Option<OsString>) -> Result<Self> {
        for setting in Setting::ALL {
            let Some(value) = lookup(setting).filter(|value| !value.is_empty()) else { continue };
            (setting.apply)(&mut self, &value).map_err(|reason| Error::Setting {
                option: setting.option,
                variable: setting.variable,
                value: value.to_string_lossy().into(),
                reason: reason.into(),
            })?;
        }
        Ok(self)
    }
}

impl FromStr for OnFault {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "error" => Ok(Self::Error),
            "abort" => Ok(Self::Abort),
            _ => Err("expected error or abort"),
        }
    }
}

fn parse<T: FromStr<Err: Display>>(text: &OsStr) -> Result<T, String> {
    text.to_string_lossy().parse().map_err(|error: T::Err| error.to_string())
}

fn absolute(text: &OsStr) -> Result<PathBuf, String> {
    std::path::absolute(text).map_err(|error| error.to_string())
}

fn count(text: &OsStr, allowed: RangeInclusive<usize>) -> Result<usize, String> {
    let number = parse(text).ok().filter(|number| allowed.contains(number));
    number.ok_or_else(|| format!("expected a number from {} to {}", allowed.start(), allowed.end()))
}
