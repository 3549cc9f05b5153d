//! Compiles one source for one target.

mod command;
mod names;
mod precompiled;
mod scratch;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use amd_common::code_object::{CodeError, is_hsail};
pub(crate) use command::CommandLine;
use memchr::memmem;
pub(crate) use names::address_of;
pub(crate) use scratch::Scratch;

use crate::cache::{Inputs, Slot};
use crate::comgr::{Comgr, Emit, Outcome};
use crate::error::Result;
use crate::installation::{BuiltinHeader, Installation};
use crate::{CompileError, Compiled, NullBackend, Source, TargetId, link};

/// The largest source file.
const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// AMD's option for text that is to be compiled with the installed headers.
const NO_BUILTIN_HEADER: &str = "--hiprtc-no-builtin-header";
const RUNTIME_HEADER: &str = "hip/hip_runtime.h";
const SYSTEM_INCLUDE_DIRS: [&str; 2] = ["/usr/local/include", "/usr/include"];

/// A request that has been checked.
pub(crate) struct Job<'a> {
    backend: &'a NullBackend,
    source: &'a Source,
    pub target: TargetId,
    /// The source's own, or its file's.
    text: Vec<u8>,
    slot: Slot<'a>,
}

impl<'a> Job<'a> {
    pub fn new(backend: &'a NullBackend, source: &'a Source, target: TargetId) -> Result<Self> {
        let path = Path::new(&source.name);
        let text = match &source.text {
            Some(text) => text.to_vec(),
            None => read_source(path).map_err(|cause| CompileError::unreadable(path, cause))?,
        };
        if is_hsail(&text)
            || path.extension().is_some_and(|ending| ending == "hsail" || ending == "brig")
        {
            return Err(CompileError::in_input(path.display(), CodeError::Hsail));
        }
        let has_prefix = |prefix: &str| {
            source.options.iter().find(|option| option.as_bytes().starts_with(prefix.as_bytes()))
        };
        if let Some(option) = has_prefix("--offload-arch") {
            return Err(CompileError::in_input(
                option.display(),
                "the target is not given as an option",
            ));
        }
        // Debug information records the directory, and a relative name means another file in each.
        let directory =
            (source.text.is_none() || has_prefix("-g").is_some()).then(env::current_dir);
        let directory = directory.and_then(Result::ok).map(OsString::from);
        let slot = Slot::new(
            backend,
            &("compile", source, blake3::hash(&text).as_bytes(), target.to_string(), directory),
        )?;
        Ok(Self { backend, source, target, text, slot })
    }

    pub fn cached(&self) -> Option<Compiled> {
        self.slot.read()
    }

    /// Gives the cached result, or else compiles.
    pub fn finish(&self) -> Result<Compiled> {
        self.cached().map_or_else(|| self.compile(), Ok)
    }

    pub fn compile(&self) -> Result<Compiled> {
        let (installation, comgr) =
            (self.backend.installation()?, self.backend.comgr_for(self.target)?);
        let mut inputs = Inputs::begin(installation, comgr);
        let resources = installation.resource_dir(comgr);
        let session =
            Session { job: self, installation, comgr, resources, scratch: Scratch::new()? };
        let compiled = session.compile()?;
        session.note_inputs(&compiled, &mut inputs);
        Ok(self.slot.write(inputs, compiled))
    }
}

fn read_source(path: &Path) -> io::Result<Vec<u8>> {
    match fs::metadata(path)? {
        file if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        file if file.len() > MAX_SOURCE_BYTES => {
            Err(io::Error::other(format!("it is over the limit of {MAX_SOURCE_BYTES} bytes")))
        }
        _ => fs::read(path),
    }
}

/// A job that is being compiled.
struct Session<'a> {
    job: &'a Job<'a>,
    installation: &'a Installation,
    comgr: &'a Comgr,
    resources: Option<PathBuf>,
    scratch: Scratch,
}

impl Session<'_> {
    fn compile(&self) -> Result<Compiled> {
        let Job { source, target, .. } = *self.job;
        let mut steps = link::Steps::new(source.name.display(), target);
        let mut code = steps.take(self.run_clang()?)?;
        let files = self.scratch.files_read().unwrap_or_default();
        let names = self.lowered_names(&code)?;
        if !source.is_relocatable() {
            code = steps.take(self.comgr.link_executable(target, &code)?)?;
        }
        let files = files.into_iter().map(|file| (self.is_system_header(&file), file));
        Ok(Compiled {
            code,
            log: steps.log,
            names,
            files: files.map(|(is_system, file)| (file.into(), is_system)).collect(),
        })
    }

    /// Text gets the built-in header and a file the installed ones, but each makes do with the other.
    fn run_clang(&self) -> Result<Outcome> {
        let source = self.job.source;
        let declined = source.options.iter().any(|option| option == NO_BUILTIN_HEADER);
        let builtin = self.installation.builtin.as_ref().filter(|_| !declined);
        let resources =
            self.resources.as_deref().filter(|_| self.installation.hip_include.is_some());
        match (builtin, resources) {
            (Some(header), _) if source.text.is_some() => self.with_builtin_header(header),
            (_, Some(resources)) => self.with_installed_headers(resources),
            (Some(header), None) => self.with_builtin_header(header),
            (None, None) => Err(CompileError::NoHeaders),
        }
    }

    fn with_builtin_header(&self, header: &BuiltinHeader) -> Result<Outcome> {
        let mut line = self.start_line()?;
        line.add_builtin_dialect(header);
        // The built-in header has all that this one would, so it may as well be empty where it is not installed.
        self.scratch.write(Path::new("fallback").join(RUNTIME_HEADER), b"")?;
        line.pair("-idirafter", self.scratch.path().join("fallback"));
        let header = self.scratch.write_source(
            scratch::BUILTIN_HEADER,
            "hiprtc_runtime.h".as_ref(),
            &header.text,
        )?;

        if let Some(precompiled) =
            self.precompiled_header(&self.with_user_options(&line), &header)?
        {
            let precompiled = self.scratch.write("builtin.pch", &precompiled)?;
            let mut line = line.clone();
            // The cache's key has checked all that clang would, and it would object to the paths.
            line.cc1(["-fno-validate-pch".into(), "-include-pch".into(), precompiled]);
            return self.finish_line(&line);
        }
        self.finish_line(line.pair("-include", header))
    }

    fn with_installed_headers(&self, resources: &Path) -> Result<Outcome> {
        let mut line = self.start_line()?;
        line.add_installed_dialect(resources);
        // Source that includes the runtime's header may set macros for it first, so it gets to try by itself.
        if memmem::find(&self.job.text, b"include").is_some() {
            let outcome = self.finish_line(&line)?;
            let lacked_it = self
                .scratch
                .files_read()
                .is_ok_and(|files| !files.iter().any(|file| file.ends_with(RUNTIME_HEADER)));
            if outcome.output.is_some() || !lacked_it {
                return Ok(outcome);
            }
        }
        self.finish_line(line.pair("-include", RUNTIME_HEADER))
    }

    fn start_line(&self) -> Result<CommandLine> {
        let mut line =
            CommandLine::for_hip(self.job.target, self.installation, self.resources.as_deref());
        line.pair("-I", self.scratch.write_headers(&self.job.source.headers)?);
        line.cc1(["-sys-header-deps", "-MT", "code", "-dependency-file"])
            .cc1([self.scratch.depfile()]);
        let mut map = OsString::from("-ffile-prefix-map=");
        map.extend([self.scratch.path().as_os_str(), "=.".as_ref()]);
        line.add([map]);
        Ok(line)
    }

    fn with_user_options(&self, line: &CommandLine) -> CommandLine {
        let mut line = line.clone();
        line.add(self.job.source.options.iter().filter(|&option| option != NO_BUILTIN_HEADER));
        line
    }

    /// Adds the source and its options to `line`, and runs it.
    fn finish_line(&self, line: &CommandLine) -> Result<Outcome> {
        let Job { source, text, slot, .. } = self.job;
        let input = match source.text.is_none() && source.name_expressions.is_empty() {
            true => source.name.clone().into(),
            false => {
                let text = [text, names::table(&source.name_expressions).as_bytes()].concat();
                self.scratch.write_source("source/input.hip", &source.name, &text)?
            }
        };
        // The unit's id ends up in a symbol. Only units that are linked together need to differ in it.
        let (emit, unit) = match source.is_relocatable() {
            true => (Emit::Bitcode, slot.key().to_string()),
            false => (Emit::ObjectFromHip, "anyhip".into()),
        };
        let mut line = line.clone();
        line.add([format!("-cuid={unit}")]);
        if source.text.is_none() && input != source.name {
            line.pair("-iquote", Path::new(".").join(&source.name).with_file_name(""));
        }
        self.comgr.clang(emit, &self.with_user_options(&line).input("hip", &input).0)
    }

    fn lowered_names(&self, code: &[u8]) -> Result<Vec<(String, String)>> {
        let source = self.job.source;
        let symbols = match source.name_expressions.len() {
            0 => Some(Vec::new()),
            _ if source.is_relocatable() => {
                link::ir_text(self.comgr, code)?.and_then(|text| names::in_ir(&text))
            }
            _ => names::in_object(code),
        };
        let symbols = symbols.filter(|symbols| symbols.len() == source.name_expressions.len());
        let symbols = symbols.ok_or_else(|| {
            CompileError::in_input(
                source.name.display(),
                "a name expression is not the address of a kernel or variable",
            )
        })?;
        Ok(source.name_expressions.iter().map(|name| address_of(name)).zip(symbols).collect())
    }

    fn is_system_header(&self, file: &Path) -> bool {
        let known = [self.resources.as_deref(), self.installation.hip_include.as_deref()];
        let mut dirs = known.into_iter().flatten().chain(SYSTEM_INCLUDE_DIRS.map(Path::new));
        fs::canonicalize(file)
            .is_ok_and(|real| dirs.any(|dir| real.starts_with(dir) || file.starts_with(dir)))
    }

    fn note_inputs(&self, compiled: &Compiled, inputs: &mut Inputs) {
        let source = self.job.source;
        // An option of the user's has sent the list elsewhere, or a header is missing from it.
        if !self.scratch.depfile().exists() {
            inputs.spoil();
        }
        inputs.add_options(&source.options);
        inputs.add_text(&self.job.text);
        source.headers.iter().for_each(|(_, text)| inputs.add_text(text));
        let named = ["CPATH", "CPLUS_INCLUDE_PATH"].into_iter().filter_map(env::var_os);
        let named: Vec<_> =
            named.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>()).collect();
        let system = SYSTEM_INCLUDE_DIRS.map(PathBuf::from);
        command::search_dirs(&source.options)
            .chain(named)
            .chain(system)
            .for_each(|dir| inputs.add_search_dir(&dir));
        for (file, is_system) in &compiled.files {
            let file = Path::new(file);
            inputs.add_file(file);
            // A name in quotes is first looked for beside the file that has it.
            if let Some(dir) = file.parent().filter(|_| !is_system) {
                inputs.add_search_dir(dir);
            }
        }
    }
}
