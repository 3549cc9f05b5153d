//! Lays a code object out in memory and relocates it.

use std::ops::Range;

use bytes::Bytes;
use object::elf::{self, ProgramHeader64, Rela64};
use object::read::elf::{ProgramHeader, Rela, SectionHeader, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex};

use super::elf::{Header, sections};
use super::error::{at_most, printable};
use super::{CodeError, CodeObject, MAX_LOADED_BYTES};

const R_AMDGPU_NONE: u32 = 0;
const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

/// Linkers write three or four; each may be as large as the file.
const MAX_SEGMENTS: u64 = 16;

/// The loadable segments of a code object.
#[derive(Debug)]
pub(super) struct Layout {
    /// Each segment's offset in the image, and the part of it that the file stores.
    segments: Vec<(usize, Bytes)>,
    size: usize,
    code: Range<usize>,
}

impl Layout {
    pub fn new(headers: &[ProgramHeader64<LE>], file: &Bytes) -> Result<Self, CodeError> {
        let mut layout = Self { segments: Vec::new(), size: 0, code: 0..0 };
        for header in headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD) {
            let stored =
                header.data(LE, &**file).map_err(|()| CodeError::Truncated("a segment"))?;
            let end = header.p_vaddr(LE).saturating_add(header.p_memsz(LE));
            let end = at_most(MAX_LOADED_BYTES, end, "bytes of memory once loaded")? as usize;
            let start = header.p_vaddr(LE) as usize;
            if start < layout.size || stored.len() > end - start {
                return Err(CodeError::corrupt("its segments overlap or overflow"));
            }
            if header.p_flags(LE) & elf::PF_X != 0 {
                let first = if layout.code.is_empty() { start } else { layout.code.start };
                layout.code = first..start + stored.len();
            }
            layout.segments.push((start, file.slice_ref(stored)));
            layout.size = end;
        }
        at_most(MAX_SEGMENTS, layout.segments.len() as u64, "segments")?;
        if layout.size == 0 {
            return Err(CodeError::corrupt("the code object has nothing to load"));
        }
        Ok(layout)
    }

    /// What the file stores from this offset in the image to the end of its segment.
    pub fn stored_at(&self, offset: usize) -> &[u8] {
        let mut segments = self.segments.iter().rev();
        let rest = segments.find_map(|(start, stored)| stored.get(offset.checked_sub(*start)?..));
        rest.unwrap_or_default()
    }
}

impl CodeObject {
    /// How much memory the loaded image takes.
    pub fn image_size(&self) -> usize {
        self.layout.size
    }

    /// The executable part of the image.
    pub fn code_range(&self) -> Range<usize> {
        self.layout.code.clone()
    }

    /// Writes the image into zeroed memory, relocated for the page-aligned device address `base`.
    /// Returns the offsets in [`code_range`](Self::code_range) that relocations point at, sorted:
    /// the functions that can be called through a stored pointer.
    ///
    /// # Panics
    /// If `image` is shorter than [`image_size`](Self::image_size).
    pub fn load_into(&self, image: &mut [u8], base: u64) -> Result<Vec<u64>, CodeError> {
        let image = &mut image[..self.layout.size];
        for (start, stored) in &self.layout.segments {
            image[*start..][..stored.len()].copy_from_slice(stored);
        }

        let file = &**self.bytes();
        let sections = sections(file)?;
        let symbols = sections.symbols(LE, file, elf::SHT_DYNSYM)?;
        let mut functions = Vec::new();
        let mut unread = file.len();
        // Sections that are not loaded hold what the linker has already applied.
        for section in sections.iter().filter(|s| s.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0) {
            let Some((relocations, _)) = section.rela(LE, file)? else { continue };
            unread = (unread.checked_sub(size_of_val(relocations)))
                .ok_or_else(|| CodeError::corrupt("its relocation sections overlap"))?;
            for relocation in relocations.iter().filter(|r| r.r_type(LE, false) != R_AMDGPU_NONE) {
                let target = relocate(relocation, &symbols, image, base)?.wrapping_sub(base);
                if self.layout.code.contains(&(target as usize)) {
                    functions.push(target);
                }
            }
        }
        functions.sort_unstable();
        functions.dedup();
        Ok(functions)
    }
}

/// Applies one relocation, and returns the address that it refers to.
fn relocate(
    relocation: &Rela64<LE>,
    symbols: &SymbolTable<Header>,
    image: &mut [u8],
    base: u64,
) -> Result<u64, CodeError> {
    let kind = relocation.r_type(LE, false);
    let stored_bytes = match kind {
        R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64 => 0..8,
        R_AMDGPU_ABS32 | R_AMDGPU_ABS32_LO => 0..4,
        R_AMDGPU_ABS32_HI => 4..8,
        _ => return Err(CodeError::unsupported(format!("relocation type {kind}"))),
    };
    let origin = match relocation.symbol(LE, false) {
        _ if kind == R_AMDGPU_RELATIVE64 => base,
        Some(index) => symbol_address(symbols, index, base)?,
        None => 0,
    };
    let address = origin.wrapping_add_signed(relocation.r_addend(LE));
    let place = image.get_mut(relocation.r_offset(LE) as usize..);
    place
        .and_then(|place| place.get_mut(..stored_bytes.len()))
        .ok_or_else(|| CodeError::corrupt("a relocation lies outside its segments"))?
        .copy_from_slice(&address.to_le_bytes()[stored_bytes]);
    Ok(address)
}

fn symbol_address(
    symbols: &SymbolTable<Header>,
    index: SymbolIndex,
    base: u64,
) -> Result<u64, CodeError> {
    let symbol = symbols.symbol(index)?;
    match symbol.st_shndx(LE) {
        elf::SHN_UNDEF if symbol.is_weak() => Ok(0),
        elf::SHN_UNDEF => {
            Err(CodeError::UndefinedSymbol(printable(symbols.symbol_name(LE, symbol)?).into()))
        }
        elf::SHN_ABS => Ok(symbol.st_value(LE)),
        _ => Ok(base.wrapping_add(symbol.st_value(LE))),
    }
}
