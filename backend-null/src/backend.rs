//! The entry point: a compiler, and the devices that use it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use amd_common::cache::{self, Cache};

use crate::comgr::Comgr;
use crate::error::Result;
use crate::installation::Installation;
use crate::{NullDevice, TargetId};

/// How the null backend compiles.
#[derive(Clone, Debug)]
pub struct Config {
    /// The comgr library, or `None` for the one that the system has.
    pub comgr: Option<PathBuf>,
    /// Where results are kept between runs, or `None` for nowhere.
    pub cache_dir: Option<PathBuf>,
    /// The HIP release whose built-in header is wanted, if several are installed; `None` for the newest.
    pub hip_major: Option<u8>,
    /// How many targets are compiled for at once, or 0 for one per core.
    pub jobs: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { comgr: None, cache_dir: cache::default_dir(), hip_major: None, jobs: 0 }
    }
}

/// The null backend. Making one reads and loads nothing, and clones share what it finds later.
#[derive(Clone, Debug)]
pub struct NullBackend(Arc<State>);

#[derive(Debug)]
struct State {
    config: Config,
    cache: Option<Cache>,
    installation: OnceLock<Result<Installation>>,
}

impl Default for NullBackend {
    fn default() -> Self {
        Self::new(Config::default())
    }
}

impl NullBackend {
    /// The backend with these settings.
    pub fn new(config: Config) -> Self {
        let cache = config.cache_dir.as_ref().map(|dir| Cache::new(dir.join("comgr")));
        Self(Arc::new(State { config, cache, installation: OnceLock::new() }))
    }

    /// The device that stands for `target`.
    pub fn device(&self, target: TargetId) -> NullDevice {
        NullDevice::new(self.clone(), target)
    }

    /// A device for each entry of the ISA table.
    pub fn devices(&self) -> impl Iterator<Item = NullDevice> {
        TargetId::all().map(|target| self.device(target))
    }

    /// Loads the compiler, and says which it is.
    pub fn compiler_status(&self) -> Result<String> {
        let comgr = self.comgr()?;
        Ok(format!("{comgr} ({})", self.installation()?.comgr.display()))
    }

    /// comgr's disassembly of `code`, which lies at `address`: each instruction's address and text.
    pub fn disassemble(
        &self,
        target: TargetId,
        code: &[u8],
        address: u64,
    ) -> Result<Vec<(u64, String)>> {
        self.comgr_for(target)?.disassemble(target, code, address)
    }

    /// The C++ name of a symbol as comgr gives it, which is the symbol itself if it makes no sense of it.
    pub fn demangle(&self, symbol: &str) -> Result<String> {
        self.comgr()?.demangle(symbol)
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn cache(&self) -> Option<&Cache> {
        self.0.cache.as_ref()
    }

    pub(crate) fn installation(&self) -> Result<&Installation> {
        let found = self.0.installation.get_or_init(|| Installation::find(self.config()));
        found.as_ref().map_err(Clone::clone)
    }

    pub(crate) fn comgr(&self) -> Result<&'static Comgr> {
        Comgr::load(&self.installation()?.comgr)
    }

    pub(crate) fn comgr_for(&self, target: TargetId) -> Result<&'static Comgr> {
        let comgr = self.comgr()?;
        comgr.check_target(target).map(|()| comgr)
    }
}
