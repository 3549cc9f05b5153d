//! The built-in header, precompiled. Parsing it is most of the time that a small kernel takes, and a
//! program that generates kernels compiles many with the same options.

use std::ffi::OsString;
use std::path::Path;

use super::{CommandLine, Session};
use crate::Compiled;
use crate::cache::{Inputs, Slot};
use crate::comgr::Emit;
use crate::error::Result;

/// The compilation that precompiles takes half as long again. After so many others with the same
/// options, that is under 5% of them all, even if no more follow.
const PLAIN_USES: usize = 12;

impl Session<'_> {
    /// The header as `line` would parse it, once that is worth having.
    pub(super) fn precompiled_header(
        &self,
        line: &CommandLine,
        header: &Path,
    ) -> Result<Option<Vec<u8>>> {
        let (job, options) = (self.job, &self.job.source.options);
        let reads_or_records_files = |option: &OsString| {
            ["-include", "--include", "-imacros", "-g"]
                .iter()
                .any(|name| option.to_string_lossy().starts_with(name))
        };
        if job.backend.cache().is_none() || options.iter().any(reads_or_records_files) {
            return Ok(None);
        }
        let slot = Slot::new(job.backend, &("header", job.target.to_string(), options))?;
        // Until there is a header, the entry's log has a mark for each use.
        let mut entry = slot.read().unwrap_or_default();
        if entry.code.is_empty() {
            let mut inputs = Inputs::begin(self.installation, self.comgr);
            inputs.add_options(options);
            if entry.log.len() == PLAIN_USES {
                let mut line = line.clone();
                line.cc1(["-fmodules-embed-all-files"]).input("hip", header);
                let made = self.comgr.clang(Emit::PrecompiledHeader, &line.0)?;
                // A use would not repeat its warnings, or notice a change in the files that it read.
                let is_plain = made.log.is_empty()
                    && self.scratch.files_read().is_ok_and(|files| files.is_empty());
                entry.code = made.output.filter(|_| is_plain).unwrap_or_default();
            }
            if entry.log.len() <= PLAIN_USES {
                entry = slot.write(inputs, Compiled { log: entry.log + "x", ..entry });
            }
        }
        Ok(Some(entry.code).filter(|code| !code.is_empty()))
    }
}
