//! comgr's disassembler and demangler, which know all that its compiler writes.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use super::sys::{Kind, SUCCESS};
use super::{Comgr, IN_USE, Owned, isa_name};
use crate::TargetId;
use crate::error::Result;

/// What the callbacks share.
struct Cursor<'a> {
    code: &'a [u8],
    text: String,
}

impl Comgr {
    /// The C++ name of a symbol, or else the symbol.
    pub fn demangle(&self, symbol: &str) -> Result<String> {
        let (f, mangled) = (&self.functions, self.data(Kind::Bytes, symbol.as_bytes())?);
        // SAFETY: the result is a new data object.
        let name = unsafe {
            self.contents(&Owned::new(
                |out| (f.demangle_symbol_name)(mangled.handle, out),
                f.release_data,
            )?)
        }?;
        Ok(String::from_utf8_lossy(&name).into())
    }

    /// Each instruction's address and text. A word that is no instruction is given as data.
    pub fn disassemble(
        &self,
        target: TargetId,
        code: &[u8],
        address: u64,
    ) -> Result<Vec<(u64, String)>> {
        let (f, isa, _turn) = (&self.functions, isa_name(target)?, IN_USE.lock());
        // SAFETY: the callbacks have the signatures that comgr documents.
        let info = unsafe {
            let create =
                |out| (f.create_disassembly_info)(isa.as_ptr(), read, print, annotate, out);
            Owned::new(create, f.destroy_disassembly_info)?
        };
        let (mut lines, mut offset) = (Vec::new(), 0);
        while let Some(word) = code.get(offset..).and_then(<[u8]>::first_chunk) {
            let (mut cursor, mut size) = (Cursor { code, text: String::new() }, 0);
            // SAFETY: the cursor outlives the call, and only the callbacks use it meanwhile.
            let status = unsafe {
                (f.disassemble_instruction)(
                    info.handle,
                    offset as u64,
                    (&raw mut cursor).cast(),
                    &mut size,
                )
            };
            if status != SUCCESS || size == 0 {
                (cursor.text, size) = (format!(".long {:#010x}", u32::from_le_bytes(*word)), 4);
            }
            lines.push((address + offset as u64, cursor.text));
            offset += size as usize;
        }
        Ok(lines)
    }
}

unsafe extern "C" fn read(from: u64, to: *mut c_char, size: u64, cursor: *mut c_void) -> u64 {
    // SAFETY: comgr passes the cursor back, and has room for `size` bytes.
    unsafe {
        let code = (*cursor.cast::<Cursor>()).code;
        let rest = code.get(from as usize..).unwrap_or_default();
        let size = rest.len().min(size as usize);
        ptr::copy_nonoverlapping(rest.as_ptr(), to.cast(), size);
        size as u64
    }
}

unsafe extern "C" fn print(text: *const c_char, cursor: *mut c_void) {
    // SAFETY: comgr passes the cursor back, with a string.
    unsafe {
        (*cursor.cast::<Cursor>()).text = CStr::from_ptr(text).to_string_lossy().trim().into()
    }
}

extern "C" fn annotate(_branch_target: u64, _cursor: *mut c_void) {}
