//! An ELF code object: its target, kernels and variables.

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};

use super::error::at_most;
use super::image::Image;
use super::loader::Layout;
use super::metadata::{self, bad_kernel};
use super::names::NameIndex;
use super::yaml;
use super::{BITCODE_MAGIC, CodeError, Entry, MAX_CODE_OBJECT_BYTES, is_hsail};
use crate::descriptor::KernelDescriptor;
use crate::hostcall::PrintfFormats;
use crate::isa::{Feature, Processor, TargetId};
use crate::kernel::KernelMetadata;

pub(super) type Header = FileHeader64<LE>;

const ELFOSABI_AMDGPU_HSA: u8 = 64;
/// The owner and the type of the metadata note, and of version 2's.
const METADATA: (&[u8], u32) = (b"AMDGPU", 32);
const YAML_METADATA: (&[u8], u32) = (b"AMD", 10);
/// The type of version 2's kernel symbols, which name a descriptor with the code after it.
const STT_AMDGPU_HSA_KERNEL: u8 = 10;

/// A code object of version 2 to 6. Offsets into its *image* count from where it is loaded.
#[derive(Debug)]
pub struct CodeObject {
    bytes: Bytes,
    version: u8,
    target: TargetId,
    pub(super) layout: Layout,
    notes: Vec<Bytes>,
    /// Version 2 has these in place of the notes.
    old_kernels: Vec<KernelMetadata>,
    kernels: OnceLock<Result<NameIndex<Bytes>, CodeError>>,
    /// Variables and kernel descriptors.
    objects: OnceLock<Result<NameIndex<Range<u64>>, CodeError>>,
    /// The symbols that are plain numbers.
    constants: OnceLock<Option<NameIndex<u64>>>,
}

impl CodeObject {
    /// Checks a code object's headers. Its metadata and symbols are read when first needed.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, CodeError> {
        let bytes = bytes.into();
        let Entry { label, target, .. } = describe(&Image::Sized(bytes.clone()))?;
        let target = target.ok_or_else(|| CodeError::unsupported(label))?;
        let header = Header::parse(&*bytes)?;
        let version = match header.e_ident.abi_version {
            abi @ 0..=4 => abi + 2,
            abi => {
                let version = u32::from(abi) + 2;
                return Err(CodeError::unsupported(format!("code object version {version}")));
            }
        };
        if header.e_type(LE) != elf::ET_DYN {
            return Err(CodeError::unsupported("an ELF object that has not been linked"));
        }
        let layout = Layout::new(header.program_headers(LE, &*bytes)?, &bytes)?;
        let (notes, old_kernels) = match version {
            2 => (
                Vec::new(),
                metadata_notes(&bytes, YAML_METADATA)?
                    .iter()
                    .map(|note| yaml::parse_kernels(note))
                    .collect::<Result<Vec<_>, _>>()?
                    .concat(),
            ),
            _ => (metadata_notes(&bytes, METADATA)?, Vec::new()),
        };
        let (kernels, objects, constants) = Default::default();
        Ok(Self { bytes, version, target, layout, notes, old_kernels, kernels, objects, constants })
    }

    /// A copy that no longer depends on the memory or the file that this one was read from.
    pub fn detach(&self) -> Result<Self, CodeError> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(self.bytes.len())
            .map_err(|error| CodeError::Unreadable(error.to_string().into()))?;
        copy.extend_from_slice(&self.bytes);
        Self::parse(copy)
    }

    /// The ELF file.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The code object version, 2 to 6.
    pub fn version(&self) -> u8 {
        self.version
    }

    /// What the code was built for.
    pub fn target(&self) -> TargetId {
        self.target
    }

    /// The kernel with this mangled name, if there is one.
    pub fn kernel(&self, name: &str) -> Result<Option<KernelMetadata>, CodeError> {
        let index =
            self.kernels.get_or_init(|| metadata::list_kernels(&self.notes).map(NameIndex::new));
        let entry = index.as_ref().map_err(Clone::clone)?.get(name);
        let old = || self.old_kernels.iter().find(|kernel| kernel.name == name).cloned().map(Ok);
        entry.map(|entry| metadata::parse_kernel(entry)).or_else(old).transpose()
    }

    /// All kernels, in the order of the metadata.
    pub fn kernels(&self) -> Result<Vec<KernelMetadata>, CodeError> {
        let entries = metadata::list_kernels(&self.notes)?;
        entries
            .iter()
            .map(|(_, entry)| metadata::parse_kernel(entry))
            .chain(self.old_kernels.iter().cloned().map(Ok))
            .collect()
    }

    /// The format strings of its kernels that use buffered `printf`.
    pub fn printf_formats(&self) -> Result<PrintfFormats, CodeError> {
        metadata::list_printf_formats(&self.notes).map(PrintfFormats::new)
    }

    /// Where in the image the variable with this mangled name lies, if there is one.
    pub fn variable(&self, name: &str) -> Result<Option<Range<u64>>, CodeError> {
        let index = self.objects.get_or_init(|| index_objects(&self.bytes));
        match index.as_ref().map_err(Clone::clone)?.get(name) {
            Some(range) if range.end > self.image_size() as u64 => Err(CodeError::corrupt(
                format_args!("the symbol `{}` lies outside its segments", name.escape_debug()),
            )),
            range => Ok(range.cloned()),
        }
    }

    /// A kernel's descriptor with its offset in the image. Its entry point is checked to be code.
    pub fn descriptor(
        &self,
        kernel: &KernelMetadata,
    ) -> Result<(usize, KernelDescriptor), CodeError> {
        let missing = || bad_kernel(kernel, "has no descriptor");
        let offset = self.variable(&kernel.symbol)?.ok_or_else(missing)?.start as usize;
        let descriptor =
            KernelDescriptor::parse(self.layout.stored_at(offset)).ok_or_else(missing)?;
        let entry = offset.checked_add_signed(descriptor.entry_offset() as isize);
        if !entry.is_some_and(|entry| entry % 4 == 0 && self.code_range().contains(&entry)) {
            return Err(bad_kernel(kernel, "starts outside the executable code"));
        }
        Ok((offset, descriptor))
    }

    /// The vector registers that a kernel uses, without its accumulation registers. The metadata has only
    /// what both take together, so unless a recent clang left the count as a symbol, it may be too high.
    pub fn vgprs(&self, kernel: &KernelMetadata) -> u32 {
        if kernel.agpr_count == 0 {
            return kernel.vgpr_count;
        }
        let constants = self.constants.get_or_init(|| index_constants(&self.bytes).ok()).as_ref();
        let stated =
            constants.and_then(|constants| constants.get(&format!("{}.num_vgpr", kernel.name)));
        let shared =
            if self.target.processor.unified_register_file { kernel.agpr_count } else { 0 };
        stated.map_or(kernel.vgpr_count.saturating_sub(shared), |&count| count as u32)
    }

    /// The offset of a kernel's first instruction, and its code up to the end of its function.
    pub fn kernel_code(&self, kernel: &KernelMetadata) -> Result<(usize, &[u8]), CodeError> {
        let (offset, descriptor) = self.descriptor(kernel)?;
        let entry = offset.wrapping_add_signed(descriptor.entry_offset() as isize);
        let code = self.layout.stored_at(entry);
        if self.version == 2 {
            let end = self.variable(&kernel.symbol)?.map_or(0, |symbol| symbol.end as usize);
            return Ok((entry, code.get(..end.wrapping_sub(entry)).unwrap_or(code)));
        }
        let symbols = sections(&self.bytes)?.symbols(LE, &*self.bytes, elf::SHT_DYNSYM)?;
        // Hand-written kernels may state no size, and then end where the next one starts.
        let ends = symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC).filter_map(
            |symbol| {
                let distance = symbol.st_value(LE).checked_sub(entry as u64)?;
                Some(if distance == 0 { symbol.st_size(LE) } else { distance })
                    .filter(|&end| end != 0)
            },
        );
        Ok((entry, &code[..ends.fold(code.len() as u64, u64::min) as usize]))
    }
}

/// Describes a bare code object as a bundle would, finding its size from its own tables.
pub(super) fn describe(image: &Image) -> Result<Entry, CodeError> {
    let start = image.slice(0, size_of::<Header>() as u64, "the ELF header")?;
    if !start.starts_with(&elf::ELFMAG) {
        return Err(match start.starts_with(BITCODE_MAGIC) {
            true => CodeError::unsupported("LLVM bitcode that has not been linked"),
            false => CodeError::corrupt("the code object is not an ELF file"),
        });
    }
    if is_hsail(&start) {
        return Err(CodeError::Hsail);
    }
    let header = Header::parse(&*start)?;
    if header.e_machine(LE) != elf::EM_AMDGPU {
        return Err(CodeError::UnknownFormat);
    }
    if header.e_ident.os_abi != ELFOSABI_AMDGPU_HSA {
        return Err(CodeError::unsupported("an ABI other than amdhsa"));
    }

    let table_size = u64::from(header.e_shnum(LE)) * size_of::<SectionHeader64<LE>>() as u64;
    let table = image.slice(header.e_shoff(LE), table_size, "the ELF section table")?;
    let sections: &[SectionHeader64<LE>] =
        object::pod::slice_from_all_bytes(&table).unwrap_or_default();
    // In an image with no length, this is how other data in place of the table shows.
    if !sections.iter().any(|section| section.sh_type(LE) == elf::SHT_DYNSYM)
        && header.e_type(LE) == elf::ET_DYN
    {
        return Err(CodeError::corrupt("its ELF section table is cut off or lists no symbols"));
    }
    let size = sections
        .iter()
        .filter_map(|section| section.file_range(LE))
        .map(|(offset, size)| offset.saturating_add(size))
        .fold(header.e_shoff(LE) + table_size, u64::max);
    at_most(MAX_CODE_OBJECT_BYTES, size, "bytes in one code object")?;

    let target = target_of(header);
    let unknown = || format!("the unknown processor {:#04x}", header.e_flags(LE) & 0xff);
    let label = target.map_or_else(unknown, |target| target.to_string());
    Ok(Entry { label, target, size, offset: 0 })
}

fn target_of(header: &Header) -> Option<TargetId> {
    let flags = header.e_flags(LE);
    let processor = Processor::from_elf_code(flags as u8)?;
    let feature = |supported: bool, v3_bit: u32, v4_low: u32| {
        let state = match header.e_ident.abi_version {
            // Version 2 says "on" for code that runs either way, and code for "on" runs with it off.
            0 => 0,
            1 => 2 + (flags >> v3_bit & 1),
            _ => flags >> v4_low & 3,
        };
        match state {
            2 if supported => Feature::Off,
            3 if supported => Feature::On,
            _ => Feature::Any,
        }
    };
    Some(TargetId {
        processor,
        xnack: feature(processor.supports_xnack, 8, 8),
        sramecc: feature(processor.supports_sramecc, 9, 10),
    })
}

pub(super) fn sections(file: &[u8]) -> Result<SectionTable<'_, Header>, CodeError> {
    Ok(Header::parse(file)?.sections(LE, file)?)
}

fn metadata_notes(file: &Bytes, kind: (&[u8], u32)) -> Result<Vec<Bytes>, CodeError> {
    let mut found = Vec::new();
    let mut unread = file.len() as u64;
    for section in sections(file)?.iter() {
        let Some(notes) = section.notes(LE, &**file)? else { continue };
        unread = (unread.checked_sub(section.sh_size(LE)))
            .ok_or_else(|| CodeError::corrupt("its note sections overlap"))?;
        for note in notes {
            let note = note?;
            if (note.name(), note.n_type(LE)) == kind {
                found.push(file.slice_ref(note.desc()));
            }
        }
    }
    if found.is_empty() {
        return Err(CodeError::corrupt("the code object has no metadata note"));
    }
    Ok(found)
}

fn index_objects(file: &Bytes) -> Result<NameIndex<Range<u64>>, CodeError> {
    let sections = sections(file)?;
    let mut objects = Vec::new();
    // `static` variables are only in the full table, which stripping removes.
    for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
        let table = sections.symbols(LE, &**file, kind)?;
        let wanted = |symbol: &&elf::Sym64<LE>| {
            matches!(symbol.st_type(), elf::STT_OBJECT | STT_AMDGPU_HSA_KERNEL)
                && !symbol.is_undefined(LE)
                && (kind == elf::SHT_DYNSYM || symbol.is_local())
        };
        for symbol in table.iter().filter(wanted) {
            let start = symbol.st_value(LE);
            let name = file.slice_ref(table.symbol_name(LE, symbol)?);
            objects.push((name, start..start.saturating_add(symbol.st_size(LE))));
        }
    }
    Ok(NameIndex::new(objects))
}

fn index_constants(file: &Bytes) -> Result<NameIndex<u64>, CodeError> {
    let table = sections(file)?.symbols(LE, &**file, elf::SHT_SYMTAB)?;
    let constants = table.iter().filter(|symbol| symbol.is_absolute(LE));
    let named = constants
        .map(|symbol| Ok((file.slice_ref(table.symbol_name(LE, symbol)?), symbol.st_value(LE))));
    named.collect::<Result<Vec<_>, _>>().map(NameIndex::new)
}

pub(super) fn is_host_binary(file: &[u8]) -> bool {
    Header::parse(file).is_ok_and(|header| {
        header.e_machine(LE) != elf::EM_AMDGPU && !is_hsail(&file[..size_of::<Header>()])
    })
}

/// The contents of a host binary's section, if it has any.
pub fn host_section(file: &Bytes, name: &[u8]) -> Result<Option<Bytes>, CodeError> {
    let section = sections(file)?.section_by_name(LE, name);
    let data = section.map(|(_, section)| section.data(LE, &**file)).transpose()?;
    Ok(data.filter(|data| !data.is_empty()).map(|data| file.slice_ref(data)))
}
