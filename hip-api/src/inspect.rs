//! What a HIP executable, shared library, bundle or code object holds. No device is needed.
//!
//! ```
//! use hip_api::inspect::Binary;
//! use hip_api::offline::{NullBackend, Source};
//!
//! let source = Source::text("zero.hip", "__global__ void zero(float *out) { out[threadIdx.x] = 0; }");
//! let compiler = NullBackend::default();
//! let binary = Binary::parse(compiler.device("gfx90a".parse()?).compile(&source)?.code)?;
//!
//! let target = &binary.targets()[0];
//! assert_eq!(target.label, "gfx90a");
//! let code = target.code_objects[0].open()?;
//! let kernel = &code.kernels()?[0];
//! assert_eq!(kernel.demangled_name(&compiler), "zero(float*)");
//! assert_eq!(kernel.occupancy.waves_per_simd, 8);
//! assert!(kernel.obstacles().is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use amd_common::code_object::{Bytes, CodeObject, Entry, map_file};
use amd_common::kernel::HiddenKind;
use wave_decode::WaveSize;
use wave_lift::{Cause, Source};

use crate::offline::NullBackend;
use crate::{
    CodeError, DeviceError, Error, FatBinary, KernelMetadata, Occupancy, Result, TargetId,
};

/// The device code in a file, of which only the tables of contents have been read.
pub struct Binary {
    bundles: Vec<FatBinary>,
}

/// All of a binary's code for one target.
pub struct Target<'a> {
    /// The target id, or the whole bundle id if it has none that is known.
    pub label: &'a str,
    /// The target, if it is in the ISA table.
    pub id: Option<TargetId>,
    /// One for each translation unit.
    pub code_objects: Vec<Stored<'a>>,
}

/// A code object in its bundle.
pub struct Stored<'a> {
    bundle: &'a FatBinary,
    entry: &'a Entry,
}

/// A code object that has been extracted.
pub struct Code {
    object: CodeObject,
    /// Its image with its function pointers, for the translator.
    loaded: OnceLock<Result<(Vec<u8>, Vec<u64>)>>,
}

/// A kernel of a [`Code`].
pub struct Kernel<'a> {
    code: &'a Code,
    descriptor: usize,
    /// What the compiler recorded.
    pub metadata: KernelMetadata,
    /// On the hardware that it was built for.
    pub occupancy: Occupancy,
}

/// Something that keeps a kernel from being translated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// The opcode, if that is what it is.
    pub opcode: Option<String>,
    /// Each place in the code object where it occurs.
    pub offsets: Vec<u32>,
    /// A sentence about the first.
    pub reason: String,
}

impl Binary {
    /// Maps a file, which must not be changed in place meanwhile.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // SAFETY: linkers and package managers replace such files, since running programs have them mapped.
        Self::parse(
            unsafe { map_file(path) }
                .map_err(|e| Error::File { path: path.into(), cause: e.kind() })?,
        )
    }

    /// Reads a file's contents.
    pub fn parse(file: impl Into<Bytes>) -> Result<Self> {
        Ok(Self { bundles: FatBinary::find_all(file)? })
    }

    /// The bundles, or the one bare code object.
    pub fn bundles(&self) -> &[FatBinary] {
        &self.bundles
    }

    /// The targets, in the order in which they first appear.
    pub fn targets(&self) -> Vec<Target<'_>> {
        let (mut targets, mut places) = (Vec::new(), BTreeMap::new());
        for bundle in &self.bundles {
            for entry in bundle.entries() {
                let place = *places.entry(&entry.label).or_insert_with(|| {
                    targets.push(Target {
                        label: &entry.label,
                        id: entry.target,
                        code_objects: Vec::new(),
                    });
                    targets.len() - 1
                });
                targets[place].code_objects.push(Stored { bundle, entry });
            }
        }
        targets
    }
}

impl Target<'_> {
    /// The size of the code objects, expanded.
    pub fn bytes(&self) -> u64 {
        self.code_objects.iter().fold(0, |sum, stored| sum.saturating_add(stored.entry.size))
    }

    /// Whether the translator knows the target's instruction set.
    pub fn is_translated(&self) -> bool {
        self.id.is_some_and(|id| wave_lift::supports(id.processor))
    }
}

impl Stored<'_> {
    /// Extracts the code object, and checks its headers.
    pub fn open(&self) -> Result<Code> {
        Ok(Code { object: self.bundle.extract(self.entry)?, loaded: OnceLock::new() })
    }
}

impl Code {
    /// The code object version.
    pub fn version(&self) -> u8 {
        self.object.version()
    }

    /// All its kernels.
    pub fn kernels(&self) -> Result<Vec<Kernel<'_>>> {
        let kernel = |metadata| -> Result<_, CodeError> {
            let (offset, descriptor) = self.object.descriptor(&metadata)?;
            let occupancy = Occupancy::of(self.object.target().processor, &metadata, &descriptor);
            Ok(Kernel { code: self, descriptor: offset, metadata, occupancy })
        };
        Ok(self.object.kernels()?.into_iter().map(kernel).collect::<Result<_, _>>()?)
    }

    fn load(&self) -> Result<(Vec<u8>, Vec<u64>)> {
        let requested = self.object.image_size();
        let image = bytemuck::allocation::try_zeroed_vec(requested);
        let mut image =
            image.map_err(|()| Error::Device(DeviceError::OutOfMemory { requested }))?;
        let function_pointers = self.object.load_into(&mut image, 0)?;
        Ok((image, function_pointers))
    }
}

impl Kernel<'_> {
    /// The name with its parameter types, as in C++. One that is not mangled is left as it is. `compiler`
    /// is only loaded for the newest manglings, which stay as they are without it.
    pub fn demangled_name(&self, compiler: &NullBackend) -> String {
        // A demangler would take a C name such as `f` for a type.
        let symbol = Some(&self.metadata.name).filter(|name| name.starts_with("_Z"));
        let own = symbol.and_then(|symbol| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
        own.or_else(|| compiler.demangle(symbol?).ok())
            .unwrap_or_else(|| self.metadata.name.clone())
    }

    /// The vector registers in use, without the accumulation registers.
    pub fn vgprs(&self) -> u32 {
        self.code.object.vgprs(&self.metadata)
    }

    /// All that keeps the kernel, or something that it may call, from running on translated code.
    pub fn obstacles(&self) -> Vec<Obstacle> {
        let whole = |reason: String| Obstacle { opcode: None, offsets: Vec::new(), reason };
        let mut found = Vec::new();
        if self.metadata.uses(HiddenKind::PrintfBuffer) {
            found.push(whole("buffered printf is not supported".into()));
        }
        let surveyed = self.source().map_err(|error| error.to_string());
        let surveyed = surveyed
            .and_then(|source| wave_lift::survey(&source).map_err(|reason| reason.to_string()));
        for gap in surveyed.map_err(|reason| found.push(whole(reason))).unwrap_or_default() {
            let opcode = match &gap.cause {
                Cause::Unsupported(text) => {
                    text.split(' ').next().filter(|word| word.contains('_'))
                }
                _ => None,
            };
            let reason = gap.cause.to_string();
            let is_same = |other: &&mut Obstacle| {
                other.opcode.as_deref() == opcode && (opcode.is_some() || other.reason == reason)
            };
            match found.iter_mut().find(is_same) {
                Some(other) => other.offsets.push(gap.offset),
                None => found.push(Obstacle {
                    opcode: opcode.map(String::from),
                    offsets: vec![gap.offset],
                    reason,
                }),
            }
        }
        found
    }

    /// Each of the kernel's own instructions, with its offset in the code object. `compiler` is only
    /// loaded for a target that the translator does not know.
    pub fn disassembly(&self, compiler: &NullBackend) -> Result<Vec<(u64, String)>> {
        let target = self.code.object.target();
        let (entry, code) = self.code.object.kernel_code(&self.metadata)?;
        let Some(isa) = wave_lift::isa(target.processor) else {
            return Ok(compiler.disassemble(target, code, entry as u64)?);
        };
        let wave_size =
            if self.metadata.wave_size == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
        let (mut lines, mut offset) = (Vec::new(), 0);
        while let Some(word) = code[offset..].first_chunk() {
            let (text, size) = match wave_decode::decode(isa, wave_size, &code[offset..]) {
                Ok(inst) => (inst.to_string(), inst.size.into()),
                Err(_) => (format!(".long {:#010x}", u32::from_le_bytes(*word)), word.len()),
            };
            lines.push(((entry + offset) as u64, text));
            offset += size;
        }
        Ok(lines)
    }

    /// The optimised wave IR of the kernel and all that it may call, as text.
    pub fn ir(&self) -> Result<String> {
        let unsupported = |error: wave_lift::LiftError| {
            Error::Device(DeviceError::Unsupported(error.to_string().into()))
        };
        Ok(wave_ir::passes::optimise(
            wave_lift::lift(&self.source()?).map_err(unsupported)?.function,
        )
        .to_string())
    }

    fn source(&self) -> Result<Source<'_>> {
        let (image, function_pointers) =
            self.code.loaded.get_or_init(|| self.code.load()).as_ref().map_err(Clone::clone)?;
        Ok(Source::new(
            &self.code.object,
            image,
            function_pointers,
            &self.metadata.name,
            self.descriptor,
        ))
    }
}
