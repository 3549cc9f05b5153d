//! Links bitcode into a code object.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::path::Path;

use amd_common::code_object::{BITCODE_MAGIC, Bytes, CodeError, FatBinary};
use memchr::memmem;
use object::read::archive::ArchiveFile;

use crate::cache::{Inputs, Slot};
use crate::comgr::{Comgr, Emit, Outcome};
use crate::compile::{CommandLine, Scratch};
use crate::error::Result;
use crate::{CompileError, Compiled, NullBackend, TargetId};

/// Something to link: LLVM bitcode or its text form, an offload bundle of bitcode, or an archive of those.
#[derive(Clone, Debug)]
pub struct LinkInput {
    name: String,
    bytes: Bytes,
}

impl LinkInput {
    /// Bytes, and what messages are to call them.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into().into() }
    }

    /// The contents of a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(|cause| CompileError::unreadable(path, cause))?;
        Ok(Self::new(path.to_string_lossy(), bytes))
    }

    /// The modules in here that are for `target`.
    fn modules(&self, target: TargetId) -> Result<Vec<Bytes>> {
        let refuse = |problem: &dyn Display| CompileError::in_input(&self.name, problem);
        let Ok(archive) = ArchiveFile::parse(&*self.bytes) else {
            return Ok(vec![unbundle(&self.bytes, target).map_err(|error| refuse(&error))?]);
        };
        let mut modules = Vec::new();
        for member in archive.members() {
            let member = member
                .and_then(|member| member.data(&*self.bytes))
                .map_err(|error| refuse(&error))?;
            match unbundle(&self.bytes.slice_ref(member), target) {
                Err(CodeError::NoUsableTarget { .. }) => {}
                module => modules.push(module.map_err(|error| refuse(&error))?),
            }
        }
        Ok(modules)
    }
}

fn unbundle(bytes: &Bytes, target: TargetId) -> Result<Bytes, CodeError> {
    let module = match FatBinary::parse(bytes.clone()) {
        Err(CodeError::UnknownFormat) => bytes.clone(),
        bundle => bundle.and_then(|bundle| bundle.contents(bundle.best_entry(&[target])?.0))?,
    };
    match module.starts_with(BITCODE_MAGIC) || str::from_utf8(&module).is_ok() {
        true => Ok(module),
        false => Err(CodeError::Unsupported(
            "a form other than LLVM bitcode for linking (compile with -fgpu-rdc)".into(),
        )),
    }
}

impl NullBackend {
    /// The target that some plain bitcode was compiled for, if it says.
    pub fn target_of(&self, input: &LinkInput) -> Result<Option<TargetId>> {
        if !input.bytes.starts_with(BITCODE_MAGIC) {
            return Ok(None);
        }
        let slot = Slot::new(self, &("target", blake3::hash(&input.bytes).as_bytes()))?;
        let known = match slot.read() {
            Some(known) => known,
            None => {
                let inputs = Inputs::begin(self.installation()?, self.comgr()?);
                let text = ir_text(self.comgr()?, &input.bytes)?.unwrap_or_default();
                slot.write(
                    inputs,
                    Compiled {
                        log: target_in_ir(&text).unwrap_or_default(),
                        ..Compiled::default()
                    },
                )
            }
        };
        Ok(known.log.parse().ok())
    }
}

fn target_in_ir(text: &str) -> Option<String> {
    let attributes = text
        .lines()
        .find(|line| line.starts_with("attributes") && line.contains("\"target-cpu\""))?;
    let mut target = attributes.split_once("\"target-cpu\"=\"")?.1.split('"').next()?.to_owned();
    for (mode, sign) in ["sramecc", "xnack"].into_iter().flat_map(|mode| [(mode, '+'), (mode, '-')])
    {
        if attributes.split([',', '"']).any(|feature| feature.strip_prefix(sign) == Some(mode)) {
            target += &format!(":{mode}{sign}");
        }
    }
    Some(target)
}

/// The text form of some bitcode, unless it is damaged.
pub(crate) fn ir_text(comgr: &Comgr, bitcode: &[u8]) -> Result<Option<String>> {
    let (scratch, mut line) = (Scratch::new()?, CommandLine::default());
    line.add(["--target=amdgcn-amd-amdhsa", "-nogpulib"]).cc1(["-disable-llvm-passes"]);
    line.input("ir", &scratch.write("module.bc", bitcode)?);
    Ok(comgr.clang(Emit::IrText, &line.0)?.output.map(|text| String::from_utf8_lossy(&text).into()))
}

pub(crate) fn link(
    backend: &NullBackend,
    inputs: &[LinkInput],
    options: &[OsString],
    target: TargetId,
) -> Result<Compiled> {
    let modules =
        inputs.iter().map(|input| input.modules(target)).collect::<Result<Vec<_>>>()?.concat();
    if modules.is_empty() {
        return Err(CompileError::Invalid(format!("there is no bitcode for {target} to link")));
    }
    let hashes: Vec<_> = modules.iter().map(|module| *blake3::hash(module).as_bytes()).collect();
    let slot = Slot::new(backend, &("link", hashes, options, target.to_string()))?;
    if let Some(linked) = slot.read() {
        return Ok(linked);
    }

    let comgr = backend.comgr_for(target)?;
    let mut read = Inputs::begin(backend.installation()?, comgr);
    let (scratch, mut steps) = (Scratch::new()?, Steps::new("the linked program", target));
    let mut joined = steps
        .take(comgr.link_bitcode(&modules.iter().map(|module| &**module).collect::<Vec<_>>())?)?;
    // Symbols stand in bitcode as plain text.
    if ["__ocml_", "__ockl_"]
        .iter()
        .any(|prefix| memmem::find(&joined, prefix.as_bytes()).is_some())
    {
        let is_wide = options.iter().any(|option| option == "-mwavefrontsize64");
        let libraries = comgr
            .libraries_for_bitcode(target, if is_wide { 64 } else { target.processor.wave_size })?;
        if !libraries.is_empty() {
            joined = steps.take(comgr.link_bitcode(
                &[&joined].into_iter().chain(&libraries).map(Vec::as_slice).collect::<Vec<_>>(),
            )?)?;
        }
    }
    let mut line =
        CommandLine::for_bitcode(target, backend.installation()?.resource_dir(comgr).as_deref());
    line.add(["-mllvm", "-amdgpu-internalize-symbols"]).add(options);
    read.add_options(&line.0);
    line.input("ir", &scratch.write("linked.bc", &joined)?);
    let object = steps.take(comgr.clang(Emit::ObjectFromIr, &line.0)?)?;
    let code = steps.take(comgr.link_executable(target, &object)?)?;
    Ok(slot.write(read, Compiled { code, log: steps.log, ..Compiled::default() }))
}

/// Tools that run one after another, and share a log.
pub(crate) struct Steps {
    name: String,
    target: TargetId,
    pub log: String,
}

impl Steps {
    pub fn new(name: impl Display, target: TargetId) -> Self {
        Self { name: name.to_string(), target, log: String::new() }
    }

    /// The output of one tool, or else the error with all that was printed so far.
    pub fn take(&mut self, outcome: Outcome) -> Result<Vec<u8>> {
        self.log += &outcome.log;
        let (name, target, log) = (&self.name, self.target, &self.log);
        outcome.output.ok_or_else(|| CompileError::Rejected {
            name: name.clone(),
            target: target.to_string(),
            log: log.clone(),
        })
    }
}
