//! What compiling gives.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use amd_common::code_object::{BITCODE_MAGIC, CodeError, FatBinary, compress_bundle, write_bundle};
use serde::{Deserialize, Serialize};

use crate::TargetId;
use crate::compile::address_of;

/// The result for one target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compiled {
    /// A code object, or bitcode.
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// The compiler's warnings and remarks.
    pub log: String,
    /// Each name expression, as an address, with its symbol.
    pub(crate) names: Vec<(String, String)>,
    /// Each file that was read, and whether it is one of the system's.
    pub(crate) files: Vec<(OsString, bool)>,
}

impl Compiled {
    /// Whether [`code`](Self::code) is bitcode, which has to be linked before it can be loaded.
    pub fn is_bitcode(&self) -> bool {
        self.code.starts_with(BITCODE_MAGIC)
    }

    /// The code, ready to load.
    pub fn fat_binary(&self) -> Result<FatBinary, CodeError> {
        FatBinary::parse(self.code.clone())
    }

    /// The symbol that one of the source's [name expressions](crate::Source::name_expression) stands for.
    pub fn lowered_name(&self, expression: &str) -> Option<&str> {
        let wanted = address_of(expression);
        self.names.iter().find_map(|(address, symbol)| (*address == wanted).then_some(&**symbol))
    }
}

/// The results for several targets.
#[derive(Clone, Debug)]
pub struct Build {
    /// In the order in which the targets were given.
    pub targets: Vec<(TargetId, Compiled)>,
}

impl Build {
    /// All the code, as a clang offload bundle.
    pub fn bundle(&self) -> Vec<u8> {
        let contents: Vec<_> =
            self.targets.iter().map(|(target, one)| (*target, &*one.code)).collect();
        write_bundle(&contents, self.targets.iter().any(|(_, one)| one.is_bitcode()))
    }

    /// The [`bundle`](Self::bundle), compressed. AMD's runtime reads these from ROCm 6.2 on.
    pub fn compressed_bundle(&self) -> io::Result<Vec<u8>> {
        compress_bundle(&self.bundle())
    }

    /// The source file and each header that it included, the system's only if `with_system`.
    pub fn dependencies(&self, with_system: bool) -> impl Iterator<Item = &Path> {
        let mut seen = BTreeSet::new();
        let files = self.targets.iter().flat_map(|(_, compiled)| &compiled.files);
        let wanted =
            files.filter(move |(path, is_system)| (with_system || !is_system) && seen.insert(path));
        wanted.map(|(path, _)| Path::new(path))
    }
}
