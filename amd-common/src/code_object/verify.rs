//! Checks a code object for ROCr's loader, which follows every index and offset without looking.

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf};

use super::elf::{Header, sections};
use super::{CodeError, CodeObject};

/// Linkers pad a segment to a page at most, and this is the largest that they use.
const MAX_PADDING: u64 = 64 << 10;

impl CodeObject {
    /// Checks that sections, symbols and relocations all stay within the file and the image.
    pub fn verify(&self) -> Result<(), CodeError> {
        let (file, size) = (&**self.bytes(), self.image_size() as u64);
        let (header, sections) = (Header::parse(file)?, sections(file)?);
        let require =
            |holds: bool, what: &str| if holds { Ok(()) } else { Err(CodeError::corrupt(what)) };
        let first = header
            .program_headers(LE, file)?
            .iter()
            .find(|segment| segment.p_type.get(LE) == elf::PT_LOAD);
        require(
            first.is_some_and(|first| first.p_vaddr.get(LE) == 0),
            "its first segment is not at address 0",
        )?;

        let mut end = 0;
        for (index, section) in sections.enumerate() {
            let kind = section.sh_type(LE);
            require((kind == elf::SHT_NULL) == (index.0 == 0), "a section has no type")?;
            require(
                section.sh_addralign(LE) <= u64::from(u32::MAX / 2),
                "a section has an impossible alignment",
            )?;
            sections.section_name(LE, section)?;
            section.data(LE, file)?;
            if section.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0 {
                end = section.sh_addr(LE).saturating_add(section.sh_size(LE)).max(end);
            }

            if let Some(symbols) = section.symbols(LE, file, &sections, index)? {
                for symbol in symbols.iter() {
                    symbols.symbol_name(LE, symbol)?;
                    if matches!(symbol.st_type(), elf::STT_OBJECT | elf::STT_FUNC)
                        && !symbol.is_undefined(LE)
                    {
                        let home =
                            sections.section(object::SectionIndex(symbol.st_shndx(LE).into()))?;
                        let offset = symbol.st_value(LE).checked_sub(home.sh_addr(LE));
                        require(
                            offset.is_some_and(|offset| {
                                offset.saturating_add(symbol.st_size(LE)) <= home.sh_size(LE)
                            }),
                            "a symbol lies outside its section",
                        )?;
                    }
                    require(symbol.st_type() <= elf::STT_FILE, "a symbol is of an unknown type")?;
                }
            }
            if let Some((relocations, link)) = section.rela(LE, file)? {
                let symbols = sections.symbol_table_by_index(LE, file, link)?;
                require(
                    (section.sh_info(LE) as usize) < sections.len(),
                    "some relocations are for no section",
                )?;
                require(
                    relocations
                        .iter()
                        .all(|entry| (entry.r_sym(LE, false) as usize) < symbols.len()),
                    "a relocation names no symbol",
                )?;
            }
        }
        require(
            end <= size && size - end <= MAX_PADDING,
            "its segments and its sections disagree",
        )?;
        self.load_into(&mut vec![0; self.image_size()], 0).map(drop)
    }
}
