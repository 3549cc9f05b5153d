//! Name expressions. Their addresses go into a table at the end of the source, and the compiler's
//! output shows which symbol each became.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};

const SECTION: &str = ".anyhip.names";

/// An expression for the address of what `expression` names, in which `&` is optional.
pub(crate) fn address_of(expression: &str) -> String {
    let expression = expression.trim();
    // A cast, which is how one of several overloads is named, is an address already.
    let is_address = expression.starts_with(['&', '(']) || expression.ends_with(')');
    format!("{}{expression}", if is_address { "" } else { "&" })
}

/// The text to append to the source.
pub(super) fn table(expressions: &[String]) -> String {
    if expressions.is_empty() {
        return String::new();
    }
    // Device code may not choose among overloaded kernels, so each address is first a constant of the host's.
    let constant = |(index, name): (_, &String)| {
        format!("static constexpr auto __anyhip_name{index} = {};\n", address_of(name))
    };
    let constants: String = expressions.iter().enumerate().map(constant).collect();
    let rows: String = (0..expressions.len())
        .map(|index| format!("(const void *)__anyhip_name{index}, "))
        .collect();
    format!(
        "\n\n#pragma clang diagnostic ignored \"-Weverything\"\n#line 1 \"name expressions\"\n{constants}\
         static __attribute__((device, used, section(\"{SECTION}\"))) const void *__anyhip_names[] = {{ {rows} }};\n"
    )
}

/// The table's symbols in a relocatable object.
pub(super) fn in_object(file: &[u8]) -> Option<Vec<String>> {
    let sections = FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    let symbols = sections.symbols(LE, file, elf::SHT_SYMTAB).ok()?;
    let (_, table) = sections.section_by_name(LE, format!(".rela{SECTION}").as_bytes())?;
    let mut rows = table.rela(LE, file).ok()??.0.to_vec();
    rows.sort_by_key(|row| row.r_offset(LE));
    let name = |row: &elf::Rela64<LE>| {
        let mut symbol = symbols.symbol(row.symbol(LE, false)?).ok()?;
        // A local symbol is given as a place in its section.
        if symbol.st_type() == elf::STT_SECTION {
            let place = (symbol.st_shndx(LE), row.r_addend(LE) as u64);
            let mut named = symbols
                .iter()
                .filter(|other| matches!(other.st_type(), elf::STT_FUNC | elf::STT_OBJECT));
            symbol = named.find(|other| (other.st_shndx(LE), other.st_value(LE)) == place)?;
        }
        Some(String::from_utf8_lossy(symbols.symbol_name(LE, symbol).ok()?).into())
    };
    rows.iter().map(name).collect()
}

/// The table's symbols in the text form of a module of bitcode.
pub(super) fn in_ir(text: &str) -> Option<Vec<String>> {
    let marker = format!("section \"{SECTION}\"");
    let table = text.lines().find(|line| line.starts_with('@') && line.contains(&marker))?;
    // The first global on the line is the table itself.
    table.split('@').skip(2).map(global_name).collect()
}

/// The name at the start of `text`, which LLVM quotes and escapes in hexadecimal if it is unusual.
fn global_name(text: &str) -> Option<String> {
    let Some(quoted) = text.strip_prefix('"') else {
        return text.split([' ', ',', ')', ']']).next().map(String::from);
    };
    let mut pieces = quoted.split('"').next()?.split('\\');
    let mut name = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        name.push(u8::from_str_radix(code, 16).ok()?);
        name.extend(rest.bytes());
    }
    String::from_utf8(name).ok()
}
