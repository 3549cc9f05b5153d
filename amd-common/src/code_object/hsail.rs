//! Recognises HSAIL, so that it can be refused by name.

use object::elf::ELFMAG;

const BRIG_MAGIC: &[u8] = b"HSA BRIG";

/// Whether a file is HSAIL: BRIG, an ELF container for it, or its text form.
pub fn is_hsail(file: &[u8]) -> bool {
    if file.starts_with(&ELFMAG) {
        // `e_machine`, for 32-bit and 64-bit HSAIL.
        return matches!(file.get(18..20), Some([0x5a | 0x5b, 0xaf]));
    }
    // Text opens with `module &name:1:0:$full:$large:$default;`, or in older versions with `version`.
    let is_header = |line: &[u8]| {
        (line.starts_with(b"module &") || line.starts_with(b"version "))
            && line
                .split(|&byte| byte == b':')
                .any(|part| matches!(part.trim_ascii(), b"$full" | b"$base"))
    };
    file.starts_with(BRIG_MAGIC)
        || file.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).any(is_header)
}
