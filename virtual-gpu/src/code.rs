//! Finds and translates the kernel behind a descriptor's address, which is all that a packet gives.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use amd_common::descriptor::KernelDescriptor;
use amd_common::isa::Processor;
use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, Rela64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::read::{ReadRef, StringTable};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wave_cpu::{Kernel, Source, TranslateError};

use crate::memory::{BadAddress, Space};

const PAGE: usize = 4096;

/// ROCr's own copy kernels are bare code after a descriptor, and none is longer than this.
const MAX_BARE_BYTES: usize = PAGE;

pub type Translation = Result<Arc<Kernel>, TranslateError>;

/// One GPU's translated kernels.
#[derive(Default)]
pub struct Translations {
    /// Counts the times that code may have changed.
    epoch: AtomicU64,
    /// By the address of the descriptor.
    kernels: Mutex<FxHashMap<u64, Entry>>,
    /// The hash of each image, by its address, as of some epoch.
    images: Mutex<FxHashMap<u64, (u64, blake3::Hash)>>,
}

#[derive(Clone)]
struct Entry {
    epoch: u64,
    image: (u64, blake3::Hash),
    kernel: Translation,
}

/// A loaded code object, or a bare kernel.
struct Image<'a> {
    bytes: &'a [u8],
    code: Range<usize>,
    dynamic: &'a [Dyn64<LE>],
}

impl Translations {
    /// As with an instruction cache, new code is only seen after this.
    pub fn invalidate(&self) {
        self.epoch.fetch_add(1, Relaxed);
    }

    pub fn get(
        &self,
        space: &Space,
        processor: &'static Processor,
        address: u64,
    ) -> Result<Translation, BadAddress> {
        let (epoch, known) = (self.epoch.load(Relaxed), self.kernels.lock().get(&address).cloned());
        if let Some(known) = known.as_ref().filter(|known| known.epoch == epoch) {
            return Ok(known.kernel.clone());
        }
        let buffer = space.extent(address)?;
        let size = buffer.end - buffer.start;
        // SAFETY: the buffer is mapped while `space` lives. Kernels change only its variables, which are not read.
        let bytes = unsafe {
            std::slice::from_raw_parts(
                space.locate(buffer.start, size, false)?.as_ptr(),
                size as usize,
            )
        };
        let (start, image) = Image::around(bytes, (address - buffer.start) as usize);
        let base = buffer.start + start as u64;

        // Loading one code object invalidates all, so those that are still the same keep their translations.
        let hashed =
            self.images.lock().get(&base).filter(|hashed| hashed.0 == epoch).map(|hashed| hashed.1);
        let hash = hashed.unwrap_or_else(|| blake3::hash(&image.bytes[..image.code.end]));
        self.images.lock().insert(base, (epoch, hash));
        let kernel = match known.filter(|known| known.image == (base, hash)) {
            Some(known) => known.kernel,
            None => image.translate(processor, base, (address - base) as usize),
        };
        self.kernels
            .lock()
            .insert(address, Entry { epoch, image: (base, hash), kernel: kernel.clone() });
        Ok(kernel)
    }
}

impl<'a> Image<'a> {
    /// The image in `buffer` that has a descriptor at this offset, and where it starts.
    fn around(buffer: &'a [u8], descriptor: usize) -> (usize, Self) {
        let mut pages = (0..=descriptor / PAGE).rev().map(|page| page * PAGE);
        let loaded = pages.find_map(|start| Some((start, Self::loaded(&buffer[start..])?)));
        loaded.filter(|(start, image)| descriptor - start < image.bytes.len()).unwrap_or_else(
            || {
                let bytes = &buffer[descriptor..buffer.len().min(descriptor + MAX_BARE_BYTES)];
                (
                    descriptor,
                    Self {
                        bytes,
                        code: KernelDescriptor::SIZE.min(bytes.len())..bytes.len(),
                        dynamic: &[],
                    },
                )
            },
        )
    }

    /// A loaded code object still starts with its ELF headers, but has no sections.
    fn loaded(bytes: &'a [u8]) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(bytes)
            .ok()
            .filter(|header| header.e_machine(LE) == elf::EM_AMDGPU)?;
        let (mut image, mut end) = (Self { bytes, code: 0..0, dynamic: &[] }, 0);
        for segment in header.program_headers(LE, bytes).ok()? {
            let start = segment.p_vaddr(LE) as usize;
            let range = start..start.checked_add(segment.p_memsz(LE) as usize)?;
            let contents = bytes.get(range.clone())?;
            end = end.max(range.end);
            match segment.p_type(LE) {
                elf::PT_LOAD if segment.p_flags(LE) & elf::PF_X != 0 => image.code = range,
                elf::PT_DYNAMIC => {
                    image.dynamic = object::pod::slice_from_all_bytes(contents).ok()?
                }
                _ => {}
            }
        }
        Some(Self { bytes: &bytes[..end], ..image })
    }

    fn translate(
        &self,
        processor: &'static Processor,
        base: u64,
        descriptor: usize,
    ) -> Translation {
        let name = self
            .name_of(descriptor)
            .unwrap_or_else(|| format!("at {:#x}", base + descriptor as u64));
        let function_pointers = &self.function_pointers().unwrap_or_default();
        let source = Source {
            name: &name,
            processor,
            device: processor,
            libraries: &[],
            marks_releases: false,
            image: self.bytes,
            code: self.code.clone(),
            function_pointers,
            descriptor,
        };
        Kernel::translate(&source).map(|kernel| Arc::new(kernel.displaced()))
    }

    fn tag(&self, tag: u32) -> Option<u64> {
        self.dynamic
            .iter()
            .find(|entry| entry.d_tag.get(LE) == u64::from(tag))
            .map(|entry| entry.d_val.get(LE))
    }

    fn name_of(&self, descriptor: usize) -> Option<String> {
        let (symbols, strings) = (self.tag(elf::DT_SYMTAB)?, self.tag(elf::DT_STRTAB)?);
        // Nothing gives the number of symbols, but the next table follows them at once.
        let end = [elf::DT_GNU_HASH, elf::DT_HASH, elf::DT_STRTAB]
            .into_iter()
            .filter_map(|tag| self.tag(tag))
            .filter(|&start| start > symbols)
            .min()?;
        let symbols: &[Sym64<LE>] = self
            .bytes
            .read_slice_at(symbols, (end - symbols) as usize / size_of::<Sym64<LE>>())
            .ok()?;
        let strings = StringTable::new(self.bytes, strings, self.bytes.len() as u64);
        let mut here = symbols.iter().filter(|symbol| symbol.st_value.get(LE) == descriptor as u64);
        let name =
            here.find_map(|symbol| strings.get(symbol.st_name.get(LE)).ok()?.strip_suffix(b".kd"))?;
        Some(String::from_utf8_lossy(name).into())
    }

    /// The offsets in the code that the loader has stored addresses of.
    fn function_pointers(&self) -> Option<Vec<u64>> {
        let count = self.tag(elf::DT_RELASZ)? as usize / size_of::<Rela64<LE>>();
        let relocations: &[Rela64<LE>] =
            self.bytes.read_slice_at(self.tag(elf::DT_RELA)?, count).ok()?;
        let symbols = self.tag(elf::DT_SYMTAB)?;
        let target = |relocation: &Rela64<LE>| {
            let place = symbols.checked_add(
                u64::from(relocation.r_sym(LE, false)) * size_of::<Sym64<LE>>() as u64,
            )?;
            let symbol: &Sym64<LE> = self.bytes.read_at(place).ok()?;
            Some(symbol.st_value.get(LE).wrapping_add_signed(relocation.r_addend.get(LE)))
        };
        let mut functions: Vec<_> = relocations
            .iter()
            .filter_map(target)
            .filter(|&offset| self.code.contains(&(offset as usize)))
            .collect();
        functions.sort_unstable();
        functions.dedup();
        Some(functions)
    }
}
