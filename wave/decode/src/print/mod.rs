//! The disassembler. Its text is that of LLVM 22, quirks included.

mod alu;
mod immediate;
mod memory;
mod operand;

use std::fmt::{self, Display, Formatter};

use crate::shape::Form;
use crate::{Body, Encoding, Inst};

impl Display for Inst {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let name = self.opcode.name();
        out.write_str(name)?;
        if self.form.shape().suffix {
            out.write_str(suffix(self.form.encoding))?;
        }
        let mut line = Line { out, form: self.form, separator: " " };
        match &self.body {
            Body::Alu(alu) => line.alu(alu, name),
            Body::Dual([first, second]) => {
                line.alu(&(*first).into(), name)?;
                write!(line, " :: {}", second.opcode.name())?;
                (line.form.shape_index, line.separator) = (second.shape_index, " ");
                line.alu(&(*second).into(), second.opcode.name())
            }
            Body::Smem(smem) => line.smem(smem, name),
            Body::Ds(ds) => line.ds(ds),
            Body::Flat(flat) => line.flat(flat, name),
            Body::Buffer(buffer) => line.buffer(buffer, name),
            Body::Image(_) | Body::Opaque => Ok(()),
        }
    }
}

fn suffix(encoding: Encoding) -> &'static str {
    match encoding {
        Encoding::Vop3 | Encoding::Vop3p => "_e64",
        _ if encoding.is_vop3() || encoding.is_vop3p() => "_e64_dpp",
        _ if encoding.is_sdwa() => "_sdwa",
        _ if encoding.is_dpp16() || encoding.is_dpp8() => "_dpp",
        _ => "_e32",
    }
}

/// The text after the mnemonic, being written.
struct Line<'a, 'b> {
    out: &'a mut Formatter<'b>,
    form: Form,
    separator: &'static str,
}

impl Line<'_, '_> {
    /// Starts the next operand.
    fn separate(&mut self) -> fmt::Result {
        self.out.write_str(std::mem::replace(&mut self.separator, ", "))
    }

    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> fmt::Result {
        self.out.write_fmt(arguments)
    }

    /// Writes the name of each flag that is set.
    fn flags(&mut self, flags: &[(&str, bool)]) -> fmt::Result {
        flags.iter().filter(|(_, set)| *set).try_for_each(|(name, _)| write!(self, " {name}"))
    }

    /// Writes `name:value`, unless the value is zero.
    fn number(&mut self, name: &str, value: impl Into<i32>) -> fmt::Result {
        match value.into() {
            0 => Ok(()),
            value => write!(self, " {name}:{value}"),
        }
    }

    fn join(&mut self, separator: &str, items: impl IntoIterator<Item: Display>) -> fmt::Result {
        let mut before = "";
        items.into_iter().try_for_each(|item| {
            write!(self, "{}{item}", std::mem::replace(&mut before, separator))
        })
    }

    /// Writes `name:[a,b,c]`.
    fn list(&mut self, name: &str, items: impl IntoIterator<Item: Display>) -> fmt::Result {
        write!(self, " {name}:[")?;
        self.join(",", items)?;
        write!(self, "]")
    }
}
