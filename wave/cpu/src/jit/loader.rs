//! Loads an object file that LLVM made. It needs no LLVM, so a warm cache never loads that.

use object::read::elf::ElfFile64;
use object::{
    Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionFlags, elf,
};
use rustc_hash::FxHashMap;
use rustix::mm::MprotectFlags;

use crate::mapping::Mapping;

/// The name of the one function that a module exports.
pub(super) const ENTRY: &str = "round";

pub(super) struct Executable {
    mapping: Mapping,
    entry: usize,
}

impl Executable {
    pub(super) fn load(bytes: &[u8]) -> Result<Executable, String> {
        Executable::link(bytes).map_err(|error| error.to_string())
    }

    pub(super) fn entry(&self) -> *const u8 {
        self.mapping.as_ptr().wrapping_add(self.entry)
    }

    fn link(bytes: &[u8]) -> Result<Executable, Box<dyn std::error::Error>> {
        let file: ElfFile64<'_> = ElfFile64::parse(bytes)?;
        let is_loaded = |flags| matches!(flags, SectionFlags::Elf { sh_flags } if sh_flags & u64::from(elf::SHF_ALLOC) != 0);
        let sections = || file.sections().filter(|section| is_loaded(section.flags()));

        let mut image = Vec::new();
        let mut starts = FxHashMap::default();
        for section in sections() {
            image.resize(image.len().next_multiple_of(section.align().max(1) as usize), 0);
            starts.insert(section.index(), image.len());
            image.extend_from_slice(section.data()?);
        }
        let place = |symbol: object::read::elf::ElfSymbol64<'_, '_>| {
            let start = symbol.section_index().and_then(|section| starts.get(&section));
            let missing = || format!("the code needs `{}`", symbol.name().unwrap_or_default());
            start.map(|start| start + symbol.address() as usize).ok_or_else(missing)
        };
        for section in sections() {
            for (offset, relocation) in section.relocations() {
                let (
                    RelocationFlags::Elf { r_type: elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 },
                    RelocationTarget::Symbol(symbol),
                ) = (relocation.flags(), relocation.target())
                else {
                    return Err(
                        format!("the code has a relocation of {:?}", relocation.flags()).into()
                    );
                };
                let site = starts[&section.index()] + offset as usize;
                let distance = place(file.symbol_by_index(symbol)?)? as i64 + relocation.addend()
                    - site as i64;
                image[site..][..4].copy_from_slice(&i32::try_from(distance)?.to_le_bytes());
            }
        }
        let entry = place(file.symbol_by_name(ENTRY).ok_or("the code has no entry")?)?;

        let mapping = Mapping::writable(image.len())?;
        // SAFETY: the mapping is new, and as long as the image.
        unsafe { mapping.as_ptr().copy_from_nonoverlapping(image.as_ptr(), image.len()) };
        mapping.protect(0..image.len(), MprotectFlags::READ | MprotectFlags::EXEC)?;
        Ok(Executable { mapping, entry })
    }
}
