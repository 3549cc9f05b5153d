//! The runtimes that are compared, and how each is started.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::kernels::HIP_SOURCE;
use crate::toolchain::{self, Artifact};

/// A runtime under test.
pub struct Contender {
    /// As in the report.
    pub name: &'static str,
    kind: Kind,
}

enum Kind {
    Anyhip {
        backend: &'static str,
        target: &'static str,
    },
    /// The HIP source, built by `nvcc`.
    Cuda,
    /// A conda environment that `scripts/peers` made under the contender's name.
    Peer {
        threads_variable: &'static str,
    },
}

/// The contenders on the CPU, in the order of the report.
pub const CONTENDERS: &[Contender] = &[
    Contender {
        name: "anyhip-gfx90a",
        kind: Kind::Anyhip { backend: "pal-cpu", target: "gfx90a" },
    },
    Contender {
        name: "anyhip-gfx1030",
        kind: Kind::Anyhip { backend: "pal-cpu", target: "gfx1030" },
    },
    Contender { name: "pocl", kind: Kind::Peer { threads_variable: "POCL_CPU_MAX_CU_COUNT" } },
    Contender {
        name: "intel",
        kind: Kind::Peer { threads_variable: "CL_CONFIG_CPU_TBB_NUM_WORKERS" },
    },
];

/// The contenders on an NVIDIA GPU.
pub const NVIDIA_CONTENDERS: &[Contender] = &[
    Contender {
        name: "anyhip-gfx90a",
        kind: Kind::Anyhip { backend: "pal-nvidia", target: "gfx90a" },
    },
    Contender {
        name: "anyhip-gfx1030",
        kind: Kind::Anyhip { backend: "pal-nvidia", target: "gfx1030" },
    },
    Contender { name: "cuda", kind: Kind::Cuda },
];

/// What all contenders of a run share.
pub struct Venue {
    /// How many threads each runs a kernel on.
    pub threads: usize,
    peers: PathBuf,
    /// Starts empty, so that anyhip never runs code that an earlier build compiled.
    cache: TempDir,
}

impl Venue {
    /// `peers` is the directory that `scripts/peers` filled.
    pub fn new(peers: PathBuf, threads: usize) -> Result<Self> {
        Ok(Self { threads, peers: std::path::absolute(peers)?, cache: TempDir::new()? })
    }
}

impl Contender {
    /// Whether this is one of the runtimes that anyhip is measured against.
    pub fn is_peer(&self) -> bool {
        !matches!(self.kind, Kind::Anyhip { .. })
    }

    /// The command that starts its worker, or `None` for a peer that is not installed.
    pub fn command(&self, venue: &Venue) -> Result<Option<Command>> {
        match self.kind {
            Kind::Anyhip { backend, target } => {
                let mut command = toolchain::anyhip_run(backend, target)?;
                command.arg(env::current_exe()?).args(["worker", "--hip"]);
                command.arg(toolchain::hipcc(HIP_SOURCE, Artifact::Library)?);
                command.env("ANYHIP_THREADS", venue.threads.to_string());
                if env::var_os("ANYHIP_CACHE_DIR").is_none() {
                    command.env("ANYHIP_CACHE_DIR", venue.cache.path());
                }
                Ok(Some(command))
            }
            Kind::Cuda if which::which("nvcc").is_err() => Ok(None),
            Kind::Cuda => {
                let mut command = Command::new(env::current_exe()?);
                command
                    .args(["worker", "--hip"])
                    .arg(toolchain::nvcc(HIP_SOURCE, venue.cache.path())?);
                Ok(Some(command))
            }
            Kind::Peer { threads_variable } => {
                let prefix = venue.peers.join(self.name);
                let vendors = prefix.join("etc/OpenCL/vendors");
                if !vendors.is_dir() {
                    return Ok(None);
                }
                let mut command = Command::new(env::current_exe()?);
                command
                    .arg("worker")
                    .env("OPENCL_DYLIB_PATH", prefix.join("lib/libOpenCL.so.1"))
                    .env("OCL_ICD_VENDORS", vendors)
                    .env(threads_variable, venue.threads.to_string());
                Ok(Some(command))
            }
        }
    }
}
