//! Results on disk, found by all that is known before compiling and checked against the files that were read.

mod fingerprint;

use amd_common::cache::Cache;
pub(crate) use fingerprint::Inputs;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{CompileError, Compiled, NullBackend};

/// Changes whenever this crate would make something else of the same request.
const REVISION: (&str, u32) = (env!("CARGO_PKG_VERSION"), 1);

/// The variables through which clang and comgr find headers and libraries.
const VARIABLES: [&str; 8] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "HIP_DEVICE_LIB_PATH",
    "HIP_PATH",
    "LLVM_PATH",
    "ROCM_PATH",
    "SOURCE_DATE_EPOCH",
];

#[derive(Serialize, Deserialize)]
struct Entry {
    inputs: Inputs,
    fingerprint: [u8; blake3::OUT_LEN],
    compiled: Compiled,
}

/// The place in the cache for the answer to one request.
pub(crate) struct Slot<'a> {
    cache: Option<&'a Cache>,
    key: blake3::Hash,
}

impl<'a> Slot<'a> {
    pub fn new(backend: &'a NullBackend, request: &impl Serialize) -> Result<Self> {
        let installation = backend.installation()?;
        let tools = [
            Some(&installation.comgr),
            installation.hip_include.as_ref(),
            installation.builtin.as_ref().map(|header| &header.library),
        ];
        let context = (
            REVISION,
            tools.map(|path| path.map(|path| path.as_os_str())),
            VARIABLES.map(std::env::var_os),
        );
        let mut hasher = blake3::Hasher::new();
        rmp_serde::encode::write(&mut hasher, &(context, request))
            .map_err(|error| CompileError::System(error.to_string()))?;
        Ok(Self { cache: backend.cache(), key: hasher.finalize() })
    }

    /// A name for the request that no other request has.
    pub fn key(&self) -> blake3::Hash {
        self.key
    }

    /// The answer, if there is one and nothing that went into it has changed.
    pub fn read(&self) -> Option<Compiled> {
        let entry: Entry = rmp_serde::from_slice(&self.cache?.read(&self.key)?).ok()?;
        (entry.inputs.fingerprint()? == entry.fingerprint).then_some(entry.compiled)
    }

    /// Keeps an answer, unless its inputs say that it cannot be trusted later.
    pub fn write(&self, inputs: Inputs, compiled: Compiled) -> Compiled {
        let Some((cache, fingerprint)) = self.cache.and_then(|cache| Some((cache, inputs.seal()?)))
        else {
            return compiled;
        };
        let entry = Entry { inputs, fingerprint: fingerprint.into(), compiled };
        if let Ok(bytes) = rmp_serde::to_vec(&entry) {
            cache.write(&self.key, &bytes);
        }
        entry.compiled
    }
}
